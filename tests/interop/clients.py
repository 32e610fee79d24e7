"""OpenClaw's own `gateway call` and `tui`, in a version for each protocol."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import termios
import time
from pathlib import Path

from harness import ADDRESS, KEY, Assistant, eventually, has, ok, with_port

from model import Reply
from rig import environment, require, scratch
from server import Json

# OpenClaw takes minutes to start on a busy machine.
PATIENCE = 300
WHERE = ["--url", f"ws://{ADDRESS}", "--token", KEY]


def check_calls(openclaw: list[str], home: Path, bot: Assistant) -> None:
    def call(method: str, params: Json, *flags: str) -> str:
        command = [*openclaw, "gateway", "call", method, "--json", "--params", json.dumps(params), *WHERE, *flags]
        command += ["--timeout", "60000"]
        done = subprocess.run(command, env=environment(home), capture_output=True, text=True, timeout=PATIENCE)
        return done.stdout + done.stderr

    has(call("agent", {"message": "ping-a", "idempotencyKey": "a"}, "--expect-final"), "pong-a.")
    has(call("chat.send", {"sessionKey": "main", "message": "ping-b", "idempotencyKey": "b"}), '"started"')
    eventually(lambda: "ping-b" in bot.model.requests[-1].said, "the message never reached the model")
    has(call("chat.history", {"sessionKey": "main"}), "pong-a.", "pong-b.")
    job = {"name": "Tea", "schedule": {"kind": "every", "everyMs": 3_600_000}, "payload": {"text": "Tea"}}
    has(call("cron.add", job), '"nextRunAtMs"')
    has(call("node.list", {}), "unknown method: node.list")


def check_tui(openclaw: list[str], home: Path, bot: Assistant) -> None:
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (50, 160))
    variables = {**environment(home), "TERM": "xterm-256color"}
    tui = subprocess.Popen(
        [*openclaw, "tui", *WHERE], env=variables, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True
    )

    def expect(fragment: str) -> None:
        raw, screen, deadline = b"", "", time.monotonic() + PATIENCE
        # It goes on until the screen is still, so that nothing is typed while the last turn is ending.
        while (ready := select.select([ours], [], [], 1.5)[0]) or fragment not in screen:
            require(time.monotonic() < deadline and tui.poll() is None, f"no {fragment!r} in:\n{screen[-3000:]}")
            raw += os.read(ours, 65536) if ready else b""
            screen = re.sub(r"\x1b(\[[0-?]*[ -/]*[@-~]|[\]_].*?\x07)", "", raw.decode(errors="replace"))
        require("failed" not in screen, f"it complained:\n{screen[-3000:]}")

    def enter(line: str, answer: str) -> None:
        os.write(ours, line.encode())
        expect(line[-1])
        # The first may only take the completion that is on offer.
        for _ in range(2):
            os.write(ours, b"\r")
            time.sleep(0.5)
        expect(answer)

    try:
        expect("pong-b.")
        bot.model.script += [Reply("Let me see.", ("exec", {"command": "sleep 1; echo ran"})), Reply("It is done.")]
        enter("go on", "It is done.")
        has(json.dumps(bot.model.requests[-1].body), "pong-a.", "ran")
        enter("/think high", "thinking set to high")
        enter("/new", "new session")
        enter("ping-d", "pong-d.")
        require("pong-a" not in json.dumps(bot.model.requests[-1].body), "/new kept the conversation")
    finally:
        os.killpg(tui.pid, signal.SIGKILL)
        tui.wait()


def main() -> None:
    for version in ("2026.3.31", "2026.9.6"):
        script = f"{os.environ['OPENCLAWS']}/openclaw-{version}/node_modules/openclaw/openclaw.mjs"
        with with_port() as bot, scratch() as home:
            check_calls([os.environ["NODE"], script], home, bot)
            ok(f"openclaw {version} gateway call: a conversation, its history, a job and an unknown method")
            check_tui([os.environ["NODE"], script], home, bot)
            ok(f"openclaw {version} tui: that conversation carried on, a tool call, /think and /new")


if __name__ == "__main__":
    main()
