"""Stands in for public sites inside the network namespace, so that scripts run with their real addresses."""

import ctypes
import io
import json
import os
import re
import ssl
import subprocess
import tarfile
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from rig import require

ADDRESS = "203.0.113.1"
CLONE_NEWNS = 0x20000
PROGRAMS = Path(os.environ["PROGRAMS"])
# By host and path. Anything but bytes is sent as JSON.
pages: dict[str, Any] = {}
# Each request's host, path and query, its Authorization header and its body.
heard: list[tuple[str, str, bytes]] = []


class Site(BaseHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        url = self.headers["Host"].split(":")[0] + unquote(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        heard.append((url, self.headers.get("Authorization", ""), body))
        page = pages.get(url, pages.get(url.split("?")[0]))
        page = page() if callable(page) else page
        data = page if isinstance(page, bytes) else json.dumps(page).encode()
        self.send_response(404 if page is None else 200)
        self.send_header("Content-Type", "text/html" if isinstance(page, bytes) else "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET


def run(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def build(folder: Path, *hosts: str) -> ssl.SSLContext:
    """Call it before any thread starts. The names and their authority exist only in this process's own mounts."""
    require(len(json.loads(run("ip", "-j", "route", "show"))) == 0, "this needs a network namespace with no route out")
    require(ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0, "this needs root")
    run("mount", "--make-rprivate", "/")
    # With another source address, it does not look like one of the gateway's own.
    run("ip", "route", "add", "local", ADDRESS, "dev", "lo", "src", "127.0.0.1")
    (folder / "hosts").write_text(f"127.0.0.1 localhost\n{ADDRESS} {' '.join(hosts)}\n")
    (folder / "certs").mkdir()
    authority, names = "certs/ca-certificates.crt", ",".join(f"DNS:{host}" for host in hosts)
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for options in (
        f"-subj /CN=Authority -keyout ca.key -out {authority} -addext keyUsage=keyCertSign",
        f"-subj /CN=Sites -keyout site.key -out site.pem -CA {authority} -CAkey ca.key "
        f"-addext subjectAltName={names} -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{new} {options}".split(), cwd=folder, check=True, capture_output=True)
    run("mount", "--bind", folder / "hosts", "/etc/hosts")
    run("mount", "--bind", folder / "certs", "/etc/ssl/certs")

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "site.pem", folder / "site.key")
    secure, plain = (ThreadingHTTPServer(("", port), Site, bind_and_activate=False) for port in (443, 8123))
    secure.socket = tls.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
    for server in (secure, plain):
        server.socket.bind(server.server_address)
        server.socket.listen(128)
        threading.Thread(target=server.serve_forever, daemon=True).start()
    return tls


def packed(files: dict[str, Path], keep: Callable[[str], bool] = lambda _: True) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        for name, path in files.items():
            archive.add(path, name, filter=lambda member: member if keep(member.name) else None)
    return buffer.getvalue()


def mirror_pypi() -> None:
    for wheel in (PROGRAMS / "wheels").iterdir():
        index = "pypi.org/simple/{}/".format(re.sub(r"[_.]", "-", wheel.name.split("-")[0].lower()))
        pages[index] = f"<!DOCTYPE html><a href='https://files.pythonhosted.org/{wheel.name}'>wheel</a>".encode()
        pages[f"files.pythonhosted.org/{wheel.name}"] = wheel.read_bytes
