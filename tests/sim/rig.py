"""Runs the real binary in a folder of its own, set up for the simulators."""

import json
import os
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from model import Api
from telegram import TOKEN, Telegram

OWNERS = range(1001, 1011)
# Generous, since a busy machine must not fail a check.
PATIENCE = 120


def require(condition: object, complaint: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {complaint}")


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder on a real disk (/tmp is often memory) that a gateway can still enter after it gives up root."""
    with tempfile.TemporaryDirectory(prefix="peaclaw-", dir="/var/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def serve_tls(folder: Path) -> ssl.SSLContext:
    """A server's TLS for 127.0.0.1, signed by a new authority whose certificate goes into the folder as ca.pem."""
    new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]
    authority = ["-subj", "/CN=Simulators", "-keyout", "ca.key", "-out", "ca.pem"]
    server = ["-subj", "/CN=127.0.0.1", "-keyout", "server.key", "-out", "server.pem", "-CA", "ca.pem"]
    server += ["-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    for arguments in (authority, server):
        subprocess.run([*new, *arguments], cwd=folder, check=True, capture_output=True)
    (folder / "ca.pem").chmod(0o644)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    return context


@dataclass
class Provider:
    api: Api
    url: str
    context_tokens: int | None = None
    max_output_tokens: int | None = None


def write_settings(folder: Path, provider: Provider, telegram: Telegram | None = None, tables: str = "") -> Path:
    """Everything that is not named here keeps its default."""
    base_url = f"{provider.url}/v1" if provider.api is Api.OPENAI else provider.url
    values = {
        "state_dir": str(folder / "state"),
        "agent.model": "local/model",
        "agent.max_output_tokens": provider.max_output_tokens,
        "providers.local.api": provider.api,
        "providers.local.base_url": base_url,
        "providers.local.api_key": "simulated-model-key",
        "providers.local.context_tokens": provider.context_tokens,
    }
    if telegram:
        values |= {"telegram.token": TOKEN, "telegram.api_root": telegram.url}
    lines = [f"{key} = {json.dumps(value)}" for key, value in values.items() if value is not None]
    if telegram:
        lines.append(f"telegram.allow_from = {list(OWNERS)}")
    path = folder / "peaclaw.toml"
    path.write_text("\n".join([*lines, tables]))
    path.chmod(0o600)
    return path


def environment(folder: Path) -> dict[str, str]:
    """None of the caller's keys or proxies, so that the gateway can reach only the simulators."""
    variables = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    if (folder / "ca.pem").exists():
        variables["SSL_CERT_FILE"] = str(folder / "ca.pem")
    return variables


@dataclass
class Gateway:
    pid: int
    seconds_to_poll: float


@contextmanager
def running(
    program: Sequence[str], folder: Path, provider: Provider, telegram: Telegram, tables: str = ""
) -> Iterator[Gateway]:
    """`peaclaw run`, from its first poll on. Its log is printed if anything fails, a clean stop included."""
    command = [*program, "--config", str(write_settings(folder, provider, telegram, tables)), "run"]
    log = folder / "gateway.log"
    with log.open("w") as output:
        start = time.monotonic()
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment(folder), cwd=folder
        )
    try:
        require(telegram.wait(lambda: telegram.polls, PATIENCE), "the gateway never polled")
        yield Gateway(process.pid, telegram.polls[0] - start)
        process.terminate()
        require(process.wait(PATIENCE) == 0, f"the gateway ended with status {process.returncode}")
    except BaseException:
        print(f"The gateway's log:\n{log.read_text()[-8000:]}", file=sys.stderr)
        raise
    finally:
        process.kill()
        process.wait()
