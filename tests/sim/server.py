"""A small loopback HTTP server, shared by both simulators."""

import json
import socket
import ssl
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlsplit

Json = dict[str, Any]
T = TypeVar("T")


class Exchange(BaseHTTPRequestHandler):
    """One request and its answer."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Listener"
    route: str
    raw: bytes
    # Above this, a request gets a proxy's error page before its body is read, and the connection is closed.
    largest_body = sys.maxsize

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def serve(self) -> None:
        self.route = urlsplit(self.path).path
        if int(self.headers.get("Content-Length") or 0) > self.largest_body:
            self.close_connection = True
            return self.send(b"<html><h1>413 Request Entity Too Large</h1></html>", 413, "text/html")
        self.raw = self._body()
        try:
            self.server.service.handle(self)
        except OSError:
            self.close_connection = True

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def _body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            return self.rfile.read(int(self.headers.get("Content-Length") or 0))
        body = b""
        while size := int(self.rfile.readline().split(b";")[0], 16):
            body += self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()
        return body

    def params(self) -> Json:
        """Query, JSON and form parameters, merged. A file is given as bytes."""
        found: Json = dict(parse_qsl(urlsplit(self.path).query))
        kind = self.headers.get("Content-Type", "")
        if "json" in kind and self.raw:
            found.update(json.loads(self.raw))
        elif kind.startswith("multipart/form-data"):
            for part in self.raw.split(b"--" + kind.partition("boundary=")[2].encode())[1:-1]:
                head, _, content = part.removesuffix(b"\r\n").partition(b"\r\n\r\n")
                found[head.split(b'"')[1].decode()] = content if b"filename=" in head else content.decode()
        elif self.raw:
            found.update(parse_qsl(self.raw.decode()))
        return found

    def _head(self, status: int, kind: str, framing: str) -> bytes:
        return f"HTTP/1.1 {status} {self.responses[status][0]}\r\nContent-Type: {kind}\r\n{framing}\r\n\r\n".encode()

    def answer(self, status: int, body: Json) -> None:
        data = json.dumps(body, separators=(",", ":")).encode()
        self.wfile.write(self._head(status, "application/json", f"Content-Length: {len(data)}") + data)

    def send(self, content: bytes, status: int = 200, kind: str = "application/octet-stream") -> None:
        self.wfile.write(self._head(status, kind, f"Content-Length: {len(content)}") + content)

    def stream(self, events: Iterable[bytes]) -> None:
        """Sends server-sent events, one HTTP chunk each, in a single write."""
        chunks = b"".join(b"%x\r\n%s\r\n" % (len(event), event) for event in events)
        self.wfile.write(self._head(200, "text/event-stream", "Transfer-Encoding: chunked") + chunks + b"0\r\n\r\n")


class Listener(ThreadingHTTPServer):
    request_queue_size = 512
    service: "Service"

    def process_request(self, request: Any, client_address: Any) -> None:
        self.service.connections += 1
        self.service.open_connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self.service.open_connections.discard(request)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


class Service:
    """Serves on a free loopback port until the process ends. `refused` lists what the real service would refuse."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self.changed = threading.Condition()
        self.connections = 0
        self.open_connections: set[socket.socket] = set()
        self.refused: list[str] = []
        listener = Listener(("127.0.0.1", 0), Exchange)
        listener.service = self
        if tls:
            listener.socket = tls.wrap_socket(listener.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{listener.server_port}"
        threading.Thread(target=listener.serve_forever, daemon=True).start()

    def handle(self, exchange: Exchange) -> None:
        raise NotImplementedError

    def drop(self) -> None:
        """Cuts every connection, with no goodbye."""
        for connection in list(self.open_connections):
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def wait(self, probe: Callable[[], T], timeout: float) -> T:
        """The first true value of `probe()`, or a false one at the time-out."""
        with self.changed:
            return self.changed.wait_for(probe, timeout)
