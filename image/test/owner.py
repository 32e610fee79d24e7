"""What an owner can do with a device: fill in its card, chat and log in. Telegram and the model are simulators."""

import socket
import threading
import time
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from machine import PATIENCE, SSH_PORT, Card, Lab, output

from bot_api import Sent, echo
from model import Model, Reply
from rig import require
from server import Json
from telegram import TOKEN, Telegram

OWNER = 1001
PHRASE, MODEL_KEY = "seven herons on a wire", "key-for-the-simulator"
STARTED = time.monotonic()


def passed(what: str) -> None:
    print(f"ok {time.monotonic() - STARTED:5.0f} s  {what}", flush=True)


def has(text: str, *needles: str) -> None:
    for needle in needles:
        require(needle in text, f"no {needle!r} in {text}")


def from_guest(url: str) -> str:
    return url.replace("127.0.0.1", "10.0.2.2")


class Downloads(SimpleHTTPRequestHandler):
    """Serves the bundles. /stalls/NAME sends the first 30 MB and then waits."""

    stalled = threading.Event()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        if not self.path.startswith("/stalls/"):
            # A device that refuses a bundle stops reading it.
            with suppress(ConnectionError):
                super().do_GET()
            return
        self.path = self.path.removeprefix("/stalls")
        if bundle := self.send_head():
            self.wfile.write(bundle.read(30_000_000))
            self.stalled.set()
            threading.Event().wait()


class Owner:
    def __init__(self, lab: Lab, image: Path) -> None:
        self.lab, self.card = lab, Card(image, lab.folder / "card")
        self.telegram, self.model = Telegram(), Model()
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Downloads, directory=str(lab.folder)))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.downloads = f"http://10.0.2.2:{server.server_port}"
        # The id of the last message that was there before the owner spoke.
        self._read = 0
        self._tags: list[str] = []

    # The card

    def answer_boot_file(self, name: str = "peaclaw.txt", encoding: str = "utf-8", **answers: str) -> None:
        """Fills in peaclaw.txt and saves it as `name`."""
        lines = self.card.read("peaclaw.txt").decode().splitlines()
        for key, answer in answers.items():
            lines = [line for line in lines if not line.startswith(f"{key} =")] + [f"{key} = {answer}"]
        self.card.write(name, "\r\n".join(lines).encode(encoding))

    def usual_answers(self) -> dict[str, str]:
        model = {"model": "sim", "model_key": MODEL_KEY, "model_url": from_guest(self.model.url) + "/v1"}
        return {"telegram_token": TOKEN, "claim_phrase": PHRASE, **model}

    def write_settings(self, more: str = "") -> None:
        """The boot file has no line for another Telegram."""
        self.card.write("peaclaw.toml", f'telegram.api_root = "{from_guest(self.telegram.url)}"\n{more}'.encode())

    def fill_in_card(self, **more: str) -> None:
        self.answer_boot_file(**self.usual_answers(), timezone="Europe/Paris", **more)
        self.write_settings()

    def await_status_file(self) -> None:
        """Of the latest start."""

        def is_written() -> bool:
            return "wrote the status" in self.lab.console.read_text(errors="replace").rpartition("starting slot")[2]

        self.lab.eventually(is_written, "no status file was written")

    # The chat

    def _unread(self, chat: int) -> list[Sent]:
        return [message for message in self.telegram.sent if message.id > self._read and message.chat == chat]

    def _mark_read(self) -> None:
        self._read = max((message.id for message in self.telegram.sent), default=0)

    def hear(self, *needles: str, chat: int = OWNER) -> Sent:
        """The first message that shows one of them, since the owner last spoke."""

        def found() -> list[Sent]:
            return [message for message in self._unread(chat) if any(needle in message.text for needle in needles)]

        try:
            self.lab.eventually(found, f"nobody said any of {needles}")
        except SystemExit:
            print("The chat since:", *(message.text for message in self._unread(chat)), sep="\n- ")
            raise
        return found()[0]

    def say(self, text: str, chat: int = OWNER) -> None:
        self._mark_read()
        self.telegram.say(chat, text)

    def ask(self, text: str, needle: str, chat: int = OWNER) -> str:
        self.say(text, chat)
        return self.hear(needle, chat=chat).text

    def press(self, message: Sent, label: str) -> None:
        offered = [data for shown, data in message.buttons if label in shown]
        require(offered, f"no button {label!r} in {message.buttons}, under {message.text}")
        self._mark_read()
        self.telegram.press(echo(message), offered[0], OWNER)

    def claim(self) -> None:
        passed(f"claimed: {self.ask(PHRASE, 'You are my owner now.')}")

    def converse(self, tag: str) -> None:
        """Gets an answer, and checks that the model was shown each earlier one."""
        self.ask(f"ping-{tag}", f"pong-{tag}.")
        history = "\n".join(step.text for step in self.model.requests[-1].steps)
        require(all(f"pong-{old}." in history for old in self._tags), f"the conversation lost some of {self._tags}")
        passed(f"answered ping-{tag}, remembering {self._tags or 'nothing yet'}")
        self._tags.append(tag)

    def use(self, tool: str, arguments: Json, answer: str = "") -> str:
        """Has the model call a tool, and gives the result."""
        self.model.script += [Reply(call=(tool, arguments)), Reply(f"I have used it.\n{answer}")]
        self.ask(f"Use {tool}.", "I have used it.")
        return self.model.requests[-1].results[-1]

    def run(self, command: str, answer: str = "") -> str:
        """However slow the guest is, the command stays out of the background."""
        return self.use("exec", {"command": command, "yieldMs": PATIENCE * 1000}, answer)

    # SSH

    def new_ssh_key(self) -> str:
        key = self.lab.folder / "ssh-key"
        key.unlink(missing_ok=True)
        output("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        return key.with_suffix(".pub").read_text().strip()

    @staticmethod
    def ssh_answers() -> bool:
        with socket.create_connection(("127.0.0.1", SSH_PORT), timeout=PATIENCE) as connection:
            try:
                return connection.recv(4) == b"SSH-"
            except ConnectionResetError:
                return False

    def await_ssh(self) -> None:
        self.lab.eventually(self.ssh_answers, "SSH is off in spite of a key")

    def ssh(self, script: str) -> str:
        options = ["-F", "none", "-oUserKnownHostsFile=/dev/null", "-oStrictHostKeyChecking=no", "-oLogLevel=ERROR"]
        key = self.lab.folder / "ssh-key"
        command = ["ssh", *options, "-i", str(key), "-p", str(SSH_PORT), "root@127.0.0.1", "sh"]
        return output(*command, stdin=script.encode()).decode().strip()

    def check(self, what: str, script: str, expected: str) -> None:
        found = self.ssh(script)
        require(found == expected, f"{what}: {found!r}, not {expected!r}")
        passed(f"{what}: {found}")

    def await_output(self, what: str, script: str) -> None:
        """Waits inside the guest, since a login for each look would keep it busy."""
        found = self.ssh(f"for try in $(seq 60); do {script} | grep . && break; sleep 1; done")
        require(found, f"{what}: nothing came of {script}")
        passed(f"{what}: {found}")
