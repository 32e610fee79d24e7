"""Runs the real binary in a folder of its own, set up for the simulators."""

import json
import os
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from model import Api
from telegram import TOKEN, Telegram

OWNERS = range(1001, 1011)
KB, MB, MIB = 1000, 1000 * 1000, 1024 * 1024
# Generous, since a busy machine must not fail a check.
PATIENCE = 120


def require(condition: object, complaint: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {complaint}")


@dataclass
class Figure:
    """A row of a report: values that are held to the budget, and then those that stand beside them."""

    name: str
    values: Sequence[float]
    budget: float | None = None
    beside: Sequence[float | None] = ()

    @property
    def missed(self) -> bool:
        return self.budget is not None and max(self.values) > self.budget


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def report(columns: Sequence[str], figures: Sequence[Figure]) -> list[str]:
    """Prints a Markdown table, and returns the names of the figures that are over budget."""
    rows = [["figure", *columns, "budget"], ["---"] * (len(columns) + 2)]
    for figure in figures:
        values = [*figure.values, *figure.beside, *[None] * len(columns)][: len(columns)]
        rows.append([figure.name, *map(number, values), number(figure.budget) + " MISSED" * figure.missed])
    if all(figure.budget is None for figure in figures):
        rows = [row[:-1] for row in rows]
    print("", *(f"| {' | '.join(row)} |" for row in rows), sep="\n", flush=True)
    return [figure.name for figure in figures if figure.missed]


def judge(missed: Sequence[str]) -> None:
    require(not missed, f"over budget: {'; '.join(missed)}")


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
    name: str = "local"
    model: str = "model"


def write_settings(
    folder: Path, provider: Provider, telegram: Telegram | None = None, tables: str = "", owners: range = OWNERS
) -> Path:
    """Everything that is not named here keeps its default."""
    base_url = provider.url if provider.api is Api.ANTHROPIC else f"{provider.url}/v1"
    values = {
        "state_dir": str(folder / "state"),
        "agent.model": f"{provider.name}/{provider.model}",
        "agent.max_output_tokens": provider.max_output_tokens,
        f"providers.{provider.name}.api": provider.api,
        f"providers.{provider.name}.base_url": base_url,
        f"providers.{provider.name}.api_key": "simulated-model-key",
        f"providers.{provider.name}.context_tokens": provider.context_tokens,
    }
    if telegram:
        values |= {"telegram.token": TOKEN, "telegram.api_root": telegram.url}
    lines = [f"{key} = {json.dumps(value)}" for key, value in values.items() if value is not None]
    if telegram:
        lines.append(f"telegram.allow_from = {list(owners)}")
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


class Gateway:
    """A program that polls Telegram."""

    def __init__(self, command: Sequence[str], folder: Path, telegram: Telegram) -> None:
        self.command, self.folder, self.telegram = command, folder, telegram
        self.variables = environment(folder)
        self.log = folder / "gateway.log"

    @property
    def pid(self) -> int:
        return self.process.pid

    def start(self) -> None:
        """Returns at its first poll."""
        polls = self.telegram.polls
        with self.log.open("a") as log:
            known, start = len(polls), time.monotonic()
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self.variables, cwd=self.folder
            )
        require(self.telegram.wait(lambda: len(polls) > known, PATIENCE), "the gateway never polled")
        self.seconds_to_poll = polls[known] - start

    def stop(self) -> None:
        self.process.terminate()
        require(self.process.wait(PATIENCE) == 0, f"the gateway ended with status {self.process.returncode}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    @contextmanager
    def running(self) -> Iterator["Gateway"]:
        """Its log is printed if anything fails, a clean stop included."""
        try:
            self.start()
            yield self
            self.stop()
        except BaseException:
            print(f"The gateway's log:\n{self.log.read_text()[-8000:]}", file=sys.stderr)
            raise
        finally:
            self.kill()


def running(
    program: Sequence[str], folder: Path, provider: Provider, telegram: Telegram, tables: str = ""
) -> AbstractContextManager[Gateway]:
    """`peaclaw run`, from its first poll on."""
    settings = write_settings(folder, provider, telegram, tables)
    return Gateway([*program, "--config", str(settings), "run"], folder, telegram).running()


def terminal(binary: Path, folder: Path, *arguments: str) -> str:
    """The output of a command, with the folder's settings."""
    command = [str(binary), "--config", str(folder / "peaclaw.toml"), *arguments]
    done = subprocess.run(command, env=environment(folder), capture_output=True, text=True, check=False)
    require(done.returncode == 0, f"{arguments[0]} failed: {done.stdout}{done.stderr}")
    return done.stdout
