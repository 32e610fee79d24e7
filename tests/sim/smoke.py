"""Has a binary answer a Telegram message by running a confined command, over each model API, plain and over TLS."""

import argparse
import itertools
import shlex
import subprocess
from pathlib import Path

from model import Api, Model
from rig import OWNERS, PATIENCE, Provider, require, running, scratch, serve_tls
from telegram import Telegram


def probe(outside: Path) -> str:
    """A command that computes something, shows its seccomp mode and tries a file that anybody may read."""
    return f"echo sum=$((6 * 7)); grep Seccomp: /proc/self/status; cat {outside} 2>/dev/null || echo outside=denied"


def check_confined(telegram: Telegram, model: Model, folder: Path) -> str:
    outside = folder / "outside.txt"
    outside.write_text("outside=readable\n")
    outside.chmod(0o644)
    model.command = probe(outside)
    unconfined = subprocess.run(["sh", "-c", model.command], capture_output=True, text=True, check=True).stdout
    require("outside=readable" in unconfined, f"the probe fails even without a sandbox: {unconfined}")

    shown = ask(telegram, "run-smoke")
    for needle in ("sum=42", "Seccomp: 2", "outside=denied"):
        require(needle in shown, f"no {needle!r} in the answer: {shown}")
    return shown


def ask(telegram: Telegram, text: str) -> str:
    telegram.say(OWNERS[0], text)
    reply = telegram.expect("pong-smoke.", OWNERS[0], PATIENCE)
    require(reply, f"no answer; the chat shows {[message.text for message in telegram.sent]}")
    return " ".join(reply.text.split()) if reply else ""


def smoke(program: list[str], api: Api, secure: bool, commands: bool) -> str:
    with scratch() as folder:
        tls = serve_tls(folder) if secure else None
        telegram, model = Telegram(tls), Model(tls)
        with running(program, folder, Provider(api, model.url), telegram):
            shown = check_confined(telegram, model, folder) if commands else ask(telegram, "ping-smoke")
        require({request.api for request in model.requests} == {api}, "the gateway used another API")
        require(not telegram.refused + model.refused, f"the simulators refused {telegram.refused + model.refused}")
        return shown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--emulator", default="", help="run under user-mode QEMU, which cannot confine: chat only")
    args = parser.parse_args()
    program = [*shlex.split(args.emulator), str(args.binary.resolve())]
    for api, secure in itertools.product(Api, (False, True)):
        shown = smoke(program, api, secure, commands=not args.emulator)
        print(f"ok  {api:16} {'TLS' if secure else 'plain':5}  nothing refused  {shown}", flush=True)


if __name__ == "__main__":
    main()
