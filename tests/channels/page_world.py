"""The built-in page, spoken to as its script does it."""

import itertools
import json
import socket
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlencode

from suite import conform
from world import Chat, Shown, World

from rig import PATIENCE, require

TOKEN = "the-token-of-the-port"


class PageWorld(World):
    channel, owner = "page", "owner"
    has_buttons, has_groups, has_strangers = True, False, False
    # Its script keeps what is written meanwhile, which the browser tests try.
    replays_after_restart = False

    def __init__(self) -> None:
        # Holds the number, since a free one could be taken meanwhile.
        self.held = socket.socket()
        self.held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.held.bind(("127.0.0.1", 0))
        self.port: int = self.held.getsockname()[1]
        self.numbers = itertools.count()

    def settings(self) -> str:
        return f"[gateway]\nlisten = '127.0.0.1:{self.port}'\ntoken = '{TOKEN}'"

    def request(self, verb: str, body: bytes | None, **query: str) -> bytes:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        method = "GET" if body is None else "POST"
        connection.request(method, f"/page/{verb}?{urlencode(query)}", body, {"Authorization": f"Bearer {TOKEN}"})
        answer = connection.getresponse()
        content = answer.read()
        connection.close()
        require(answer.status == 200, f"{verb} gave {answer.status}: {content!r}")
        return content

    def call(self, verb: str, **body: Any) -> Any:
        return json.loads(self.request(verb, json.dumps(body).encode()))

    def is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def say(self, chat: Chat, text: str, mention: bool = False) -> None:
        self.call("say", id=f"m{next(self.numbers)}", text=text)

    def send_file(self, name: str, content: bytes, caption: str) -> None:
        message = f"m{next(self.numbers)}"
        self.request("upload", content, id=message, place="0", name=name)
        self.call("say", id=message, text=caption, names=[name])

    def press(self, on: Shown, label: str) -> None:
        self.call("press", id=f"m{next(self.numbers)}", text=on.buttons[label])

    def shown(self, chat: Chat) -> list[Shown]:
        if chat is not Chat.OWNER:
            return []
        stored = self.call("news")["stored"]
        self.call("read", names=stored["unread_ids"])
        stretches = [stored["stretch"]]
        while stretches[0]["has_earlier"]:
            stretches.insert(0, self.call("earlier", number=stretches[0]["from"]))
        items = (item for stretch in stretches for item in stretch["items"])
        return [self.as_seen(item) for item in items if item["kind"] not in ("user", "files", "command", "tool")]

    def as_seen(self, item: Any) -> Shown:
        text = "".join(piece for piece in item["body"] if isinstance(piece, str))
        file = self.request("file", None, path=item["files"][0]) if item["files"] else None
        return Shown(text, {button["label"]: button["data"] for button in item["buttons"]}, file)

    def drop(self) -> None:
        """A request for news that is never waited for."""
        mark = self.call("news")["mark"]
        connection = HTTPConnection("127.0.0.1", self.port)
        body = json.dumps({"number": 0, "mark": mark})
        connection.request("POST", "/page/news", body, {"Authorization": f"Bearer {TOKEN}"})
        connection.close()

    def complaints(self) -> list[str]:
        return []


if __name__ == "__main__":
    conform(PageWorld())
