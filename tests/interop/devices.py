"""OpenClaw's node host, and a phone made of its client library. The host's desktop programs are stand-ins."""

import base64
import json
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Assistant, eventually, has, ok, with_port

from bot_api import Sent, echo
from model import Reply
from rig import OWNERS, PATIENCE, environment, require, scratch
from server import Json

# OpenClaw takes minutes to start on a busy machine.
START_PATIENCE = 300
OWNER = OWNERS[0]
DESKTOP = {
    "notify-send": 'echo "$@" >"$(dirname "$0")/notified"',
    "where-am-i": r"printf 'Latitude: 48.25\nLongitude: 16.5\nAccuracy: 20 meters\n'",
    "ffmpeg": "exit 1",
}


class Owner:
    def __init__(self, bot: Assistant) -> None:
        self.bot, self.seen = bot, 0

    def sees(self, needle: str, patience: float = PATIENCE) -> Sent:
        """The next message that has it."""
        telegram = self.bot.telegram
        found: Sent | None = telegram.wait(
            lambda: next((it for it in telegram.sent if it.id > self.seen and needle in it.text), None), patience
        )
        assert found, f"no {needle!r} in {[it.text for it in telegram.sent[-5:]]}"
        self.seen = found.id
        return found

    def says(self, text: str, answer: str) -> Sent:
        self.bot.telegram.say(OWNER, text)
        return self.sees(answer)

    def presses(self, on: Sent, label: str) -> None:
        self.bot.telegram.press(echo(on), dict(on.buttons)[label], OWNER)

    def setup_code(self) -> str:
        return self.says("/devices add", "setup code").text.split()[-1]

    def allows(self, name: str) -> None:
        question = self.sees("asks to be paired", START_PATIENCE)
        has(question.text, name)
        self.presses(question, "Allow")
        self.sees(f"{name} is paired")

    def unpairs(self, name: str) -> None:
        self.presses(self.says("/devices", name), f"Unpair 1. {name}")
        self.sees(f"{name} is unpaired")

    def orders(self, arguments: Json, asked: str = "", meanwhile: Callable[[], None] = lambda: None) -> str:
        """What the model gets from `nodes`, once the owner has said yes to the question `asked`."""
        self.bot.model.script += [Reply(call=("nodes", arguments)), Reply("That is all.")]
        self.bot.telegram.say(OWNER, "go on")
        if asked:
            self.presses(self.sees(asked), "Allow once")
        meanwhile()
        self.sees("That is all.")
        return self.bot.model.requests[-1].results[-1]

    def has_nodes_tool(self) -> bool:
        self.says("ping-a", "pong-a.")
        return any(tool["function"]["name"] == "nodes" for tool in self.bot.model.requests[-1].body["tools"])


@contextmanager
def node_host(home: Path, *flags: str) -> Iterator[None]:
    script = f"{os.environ['OPENCLAWS']}/openclaw-2026.9.6/node_modules/openclaw/openclaw.mjs"
    variables = {**environment(home), "PATH": f"{home}/bin:{os.environ['PATH']}", "OPENCLAW_NO_AUTO_UPDATE": "1"}
    with (home / "log").open("w") as log:
        command = [os.environ["NODE"], script, "node", "run", *flags]
        host = subprocess.Popen(command, env=variables, stdout=log, stderr=log, start_new_session=True)
    try:
        yield
    except BaseException:
        print((home / "log").read_text()[-3000:])
        raise
    finally:
        if host.poll() is None:
            os.killpg(host.pid, signal.SIGKILL)
        host.wait()


def check_node_host(owner: Owner, home: Path) -> None:
    (home / "bin").mkdir()
    for name, script in DESKTOP.items():
        (home / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (home / "bin" / name).chmod(0o755)
    abilities = {"config": {"camera": {"enabled": True}, "location": {"enabled": True}}}
    (home / ".openclaw").mkdir()
    (home / ".openclaw/openclaw.json").write_text(json.dumps({"plugins": {"entries": {"linux-node": abilities}}}))

    def await_log(words: str) -> None:
        eventually(lambda: words in (home / "log").read_text(), f"the node host never said {words!r}")

    require(not owner.has_nodes_tool(), "nodes is offered with no device")
    with node_host(home, "--pair", owner.setup_code(), "--display-name", "Desk"):
        owner.allows("Desk")
        await_log("gateway connected")
        require(owner.has_nodes_tool(), "nodes is not offered")
        has(owner.orders({"action": "status"}), "Desk: connected", "notify", "camera_snap", "location_get")
        ok("node host: paired by a setup code and a button, and only then is the model offered nodes")
        has(owner.orders({"action": "notify", "title": "Tea", "body": "is ready"}), "has taken the notification")
        has((home / "bin/notified").read_text(), "Tea is ready")
        has(owner.orders({"action": "location_get"}, "May I look up the location on Desk?"), '"lat":48.25')
        has(owner.orders({"action": "camera_snap"}, "May I take a photo"), "no V4L2 camera")
        has(owner.orders({"action": "invoke", "invokeCommand": "system.run"}), "No app runs programs")
        ok("node host: a notification unasked, the location and a missing camera after a yes, and no programs")
    with node_host(home):
        await_log("gateway connected")
        has(owner.orders({"action": "camera_list"}), '"devices":[]')
        owner.unpairs("Desk")
        await_log("reconnect paused")
    require(not owner.has_nodes_tool(), "nodes is still offered")
    ok("node host: back after a restart by its key alone, and it stops trying when it is unpaired")


class Phone:
    def __init__(self, home: Path) -> None:
        command = [os.environ["NODE"], str(Path(__file__).with_suffix(".mjs")), os.environ["GATEWAY_CLIENT"]]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, env=environment(home), stdin=pipe, stdout=pipe, text=True)
        self.heard: list[Json] = []
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        for line in self.process.stdout or []:
            self.heard.append(json.loads(line))

    def order(self, role: str, **fields: object) -> None:
        print(json.dumps({"role": role, **fields}), file=self.process.stdin, flush=True)

    def start(self, role: str, **options: object) -> None:
        app = {"clientName": "openclaw-android", "clientDisplayName": "Pixel", "platform": "android"}
        self.order(role, start={**app, "mode": "node" if role == "node" else "ui", **options})

    def hears(self, role: str, kind: str, **fields: object) -> Json:
        def find() -> Json | None:
            kinds = (it for it in self.heard if (it["role"], it["kind"]) == (role, kind))
            return next((it for it in kinds if fields.items() <= it["body"].items()), None)

        eventually(find, f"the {role} heard no {kind} {fields} after {self.heard[-5:]}")
        found = find() or {}
        self.heard.remove(found)
        body: Json = found["body"]
        return body

    def asks(self, role: str, method: str, params: Json) -> str:
        self.order(role, method=method, params=params)
        return json.dumps(self.hears(role, method))


def check_phone(owner: Owner, phone: Phone) -> None:
    code = json.loads(base64.urlsafe_b64decode(owner.setup_code() + "=="))
    phone.start("node", **code, scopes=[], commands=["camera.snap"])
    phone.hears("node", "refused", code="PAIRING_REQUIRED")
    owner.allows("Pixel")
    phone.hears("node", "hello")
    phone.start("operator", url=code["url"])
    phone.hears("operator", "hello", scopes=["operator.approvals", "operator.write", "operator.read"])
    has(phone.asks("operator", "sessions.reset", {"key": "main"}), "missing scope: operator.admin")
    has(phone.asks("node", "chat.history", {}), "unknown method")
    ok("client library: one code pairs both roles, each within its scopes")

    picture = b"\xff\xd8\xff\xe0" + os.urandom(2_000_000)

    def snap() -> None:
        asked = phone.hears("node", "node.invoke.request", command="camera.snap")
        photo = json.dumps({"format": "jpg", "base64": base64.b64encode(picture).decode()})
        result = {"id": asked["id"], "nodeId": asked["nodeId"], "ok": True, "payloadJSON": photo}
        has(phone.asks("node", "node.invoke.result", result), '"result"')

    saved = owner.orders({"action": "camera_snap", "facing": "back"}, "with the back camera on Pixel?", snap)
    path = owner.bot.workspace / saved.splitlines()[0].removeprefix("Saved as ")
    require(path.read_bytes() == picture, "the photo changed on its way")
    ok("client library: a photo of 2 MB, after a yes")

    wait = "until [ -e go ]; do sleep 0.1; done"
    owner.bot.model.script += [Reply(call=("exec", {"command": wait, "yieldMs": 100_000})), Reply("You missed this.")]
    message = {"sessionKey": "phone", "message": "go on", "idempotencyKey": "away"}
    has(phone.asks("operator", "chat.send", message), "started")
    phone.order("operator")
    phone.hears("operator", "stopped")
    (owner.bot.workspace / "go").touch()
    eventually(lambda: not owner.bot.model.script, "the turn never went on")
    phone.start("operator", url=code["url"])
    has(json.dumps(phone.hears("operator", "chat", runId="away", state="final")), "You missed this.")
    ok("client library: the ending of a turn that it left")

    owner.unpairs("Pixel")
    for role in ("node", "operator"):
        phone.hears(role, "paused")
    ok("client library: unpaired, both connections end and it stops trying")


def main() -> None:
    with with_port() as bot, scratch() as home:
        phone = Phone(home)
        try:
            check_phone(Owner(bot), phone)
        finally:
            phone.process.kill()
            phone.process.wait()
    with with_port() as bot, scratch() as home:
        check_node_host(Owner(bot), home)


if __name__ == "__main__":
    main()
