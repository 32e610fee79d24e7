"""What the counterparts' scripts share: a gateway whose model makes the calls that it is told to."""

import itertools
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from model import Api, Model, Reply
from rig import OWNERS, PATIENCE, Provider, require, running, scratch
from server import Json
from telegram import Telegram


@dataclass
class Assistant:
    pid: int
    workspace: Path
    model: Model
    telegram: Telegram
    numbers: Iterator[int] = field(default_factory=itertools.count)

    def call(self, tool: str, arguments: Json) -> str:
        """What the model gets back. Each call has a new conversation, so that none grows until it is compacted."""
        resets = self._resets()
        self.telegram.say(OWNERS[0], "/new")
        require(self.telegram.wait(lambda: self._resets() > resets, PATIENCE), "/new was not answered")
        done = f"done-{next(self.numbers)}."
        self.model.script += [Reply(call=(tool, arguments)), Reply(done)]
        self.telegram.say(OWNERS[0], "go on")
        require(self.telegram.expect(done, OWNERS[0], PATIENCE), f"{tool} {arguments} never ended")
        return self.model.requests[-1].results[-1]

    def _resets(self) -> int:
        return sum("New conversation" in message.text for message in self.telegram.sent)

    def peak_kb(self) -> int:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0])

    def children(self) -> list[str]:
        """Those not yet reaped count too."""
        return Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()


@contextmanager
def assistant(settings: str) -> Iterator[Assistant]:
    """The binary that the script was given, with these tables added to its settings."""
    with scratch() as folder:
        telegram, model = Telegram(), Model()
        provider = Provider(Api.OPENAI, model.url, context_tokens=200_000)
        with running([sys.argv[1]], folder, provider, telegram, settings) as gateway:
            yield Assistant(gateway.pid, folder / "state" / "workspace", model, telegram)
        require(not telegram.refused + model.refused, f"the simulators refused {telegram.refused + model.refused}")


def serve(handler: Callable[..., BaseHTTPRequestHandler]) -> str:
    """Serves on loopback until the script ends, and returns host:port."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"127.0.0.1:{server.server_port}"


def eventually(condition: Callable[[], object], complaint: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        require(time.monotonic() < deadline, complaint)
        time.sleep(0.1)


def has(text: str, *fragments: str) -> None:
    for fragment in fragments:
        require(fragment in text, f"no {fragment!r} in:\n{text[:4000]}")


def ok(what: str) -> None:
    print(f"ok  {what}", flush=True)


@contextmanager
def listening(command: list[str], port: int, variables: dict[str, str]) -> Iterator[None]:
    """Someone else's server, from when it accepts connections."""

    def accepts() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    environment, quiet = {"PATH": os.environ["PATH"], **variables}, subprocess.DEVNULL
    process = subprocess.Popen(command, env=environment, stdout=quiet, stderr=quiet, start_new_session=True)
    try:
        eventually(accepts, f"{command[0]} never listened")
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


ADDRESS, KEY = "127.0.0.1:18789", "the-token-of-the-port"


@contextmanager
def with_port(settings: str = "") -> Iterator[Assistant]:
    with assistant(f"[gateway]\nlisten = '{ADDRESS}'\ntoken = '{KEY}'\n{settings}") as bot:
        log = bot.workspace.parents[1] / "gateway.log"
        eventually(lambda: "the port is open" in log.read_text(), "the port never opened")
        yield bot
