"""A Telegram Bot API that refuses what the real one refuses."""

import html
import itertools
import json
import re
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from server import Exchange, Json, Service

TOKEN = "123456789:AAsimulatedTokenForLoopbackOnly_0001"
BOT = {"id": 123456789, "is_bot": True, "first_name": "Sim", "username": "sim_bot"}
TAGS = {
    *("b", "strong", "i", "em", "u", "ins", "s", "strike", "del", "span"),
    *("a", "code", "pre", "blockquote", "tg-spoiler", "tg-emoji", "tg-time"),
}
ACKNOWLEDGED = {"sendchataction", "answercallbackquery", "setmessagereaction", "deletemycommands", "deletewebhook"}


class Refused(Exception):
    def __init__(self, description: str, code: int = 400) -> None:
        self.description, self.code = description, code


@dataclass
class Sent:
    """One of the bot's messages, as the user sees it now."""

    id: int
    chat: int
    text: str
    source: tuple[str, Any]
    at: float


def units(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def decoded(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def without_tags(markup: str) -> str:
    shown: list[str] = []
    open_tags: list[str] = []
    for piece in re.split(r"(<[^<>]*>)", markup):
        if not (tag := re.fullmatch(r"<(/?)([^\s<>]*)[^<>]*>", piece)):
            if "<" in piece:
                raise Refused("Bad Request: can't parse entities: Unsupported start tag")
            shown.append(re.sub(r"&(lt|gt|amp|quot|#\d+|#x[0-9a-fA-F]+);", lambda m: html.unescape(m[0]), piece))
        elif tag[1]:
            if not open_tags or open_tags.pop() != tag[2].lower():
                raise Refused("Bad Request: can't parse entities: Unmatched end tag")
        elif tag[2].lower() in TAGS:
            open_tags.append(tag[2].lower())
        else:
            raise Refused(f"Bad Request: can't parse entities: Unsupported start tag {tag[2]}")
    if open_tags:
        raise Refused("Bad Request: can't parse entities: Can't find end tag corresponding to start tag")
    return "".join(shown)


def visible(params: Json) -> str:
    """What the user sees of a message. Only HTML is parsed; other modes pass unchecked."""
    text: str = params.get("text") or ""
    if (params.get("parse_mode") or "").lower() == "html":
        text = without_tags(text)
    if not text.strip():
        raise Refused("Bad Request: message text is empty")
    if units(text) > 4096:
        raise Refused("Bad Request: message is too long")
    rows = (decoded(params.get("reply_markup")) or {}).get("inline_keyboard", [])
    if any(len(button.get("callback_data", "").encode()) > 64 for row in rows for button in row):
        raise Refused("Bad Request: BUTTON_DATA_INVALID")
    return text


def source(params: Json) -> tuple[str, Any]:
    return params["text"], decoded(params.get("reply_markup"))


def private_chat(chat: int) -> Json:
    return {"id": chat, "type": "private", "first_name": f"User{chat}"}


def chat_of(chat: int) -> Json:
    return private_chat(chat) if chat > 0 else {"id": chat, "type": "group", "title": f"Group{-chat}"}


class Telegram(Service):
    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.sent: list[Sent] = []
        self.polls: list[float] = []
        self.files: dict[str, bytes] = {}
        self._updates: list[Json] = []
        self._next_update = 700_000
        self._message_ids = itertools.count(1)
        self._methods: dict[str, Callable[[Json], Any]] = {
            "getme": lambda _: BOT,
            "getwebhookinfo": lambda _: {"url": "", "has_custom_certificate": False, "pending_update_count": 0},
            "getupdates": self._get_updates,
            "setmycommands": self._set_commands,
            "sendmessage": self._send,
            "sendmessagedraft": self._draft,
            "editmessagetext": self._edit,
            "deletemessage": self._delete,
            "getfile": lambda params: {"file_path": params["file_id"]},
            "senddocument": self._send_document,
        }
        super().__init__(tls)

    # The user's side

    def say(self, chat: int, text: str) -> None:
        """A message in a user's private chat or, with a negative id, a mention in a group."""
        mention = f"@{BOT['username']}"
        entities = [{"type": "mention", "offset": 0, "length": len(mention)}]
        self._post(chat, {"text": text} if chat > 0 else {"text": f"{mention} {text}", "entities": entities})

    def send_file(self, user: int, kind: str, content: bytes, caption: str = "") -> None:
        """`kind` is the message's field, such as `voice` or `document`."""
        file_id = f"file{len(self.files)}"
        self.files[file_id] = content
        self._post(user, {kind: {"file_id": file_id, "file_size": len(content)}, "caption": caption})

    def _post(self, chat: int, fields: Json) -> None:
        user = abs(chat)
        sender = {"id": user, "is_bot": False, "first_name": f"User{user}", "username": f"user{user}"}
        message = {"message_id": next(self._message_ids), "date": int(time.time()), **fields}
        with self.changed:
            self._updates.append(
                {"update_id": self._next_update, "message": {**message, "chat": chat_of(chat), "from": sender}}
            )
            self._next_update += 1
            self.changed.notify_all()

    def expect(self, needle: str, chat: int, timeout: float) -> Sent | None:
        """The newest message in the chat that shows `needle`, once there is one."""
        return self.wait(
            lambda: next((m for m in reversed(self.sent) if m.chat == chat and needle in m.text), None), timeout
        )

    # The bot's side

    def handle(self, exchange: Exchange) -> None:
        bot, _, method = exchange.route.replace("%3A", ":").rpartition("/")
        if bot == f"/file/bot{TOKEN}":
            return exchange.send(self.files[method])
        params = exchange.params()
        try:
            if bot != f"/bot{TOKEN}":
                raise Refused("Unauthorized", 401)
            with self.changed:
                result = self._call(method.lower(), params)
                self.changed.notify_all()
        except Refused as refusal:
            self.refused.append(f"{method}: {refusal.description}")
            exchange.answer(refusal.code, {"ok": False, "error_code": refusal.code, "description": refusal.description})
        else:
            exchange.answer(200, {"ok": True, "result": result})

    def _call(self, method: str, params: Json) -> Any:
        if method in ACKNOWLEDGED:
            return True
        if method not in self._methods:
            raise Refused("Not Found", 404)
        return self._methods[method](params)

    def _get_updates(self, params: Json) -> list[Json]:
        offset = int(params.get("offset") or 0)
        if offset < 0:
            self._updates = self._updates[offset:]
        elif offset <= self._next_update + 10:  # An offset further ahead confirms nothing.
            self._updates = [update for update in self._updates if update["update_id"] >= offset]
        self.polls.append(time.monotonic())
        mine = len(self.polls)
        self.changed.notify_all()
        timeout = min(float(params.get("timeout") or 0), 50)
        self.changed.wait_for(lambda: bool(self._updates) or len(self.polls) != mine, timeout)
        if len(self.polls) != mine:
            raise Refused("Conflict: terminated by other getUpdates request", 409)
        return self._updates[: min(int(params.get("limit") or 100), 100)]

    def _set_commands(self, params: Json) -> bool:
        commands = decoded(params["commands"])
        valid = (re.fullmatch(r"[a-z0-9_]{1,32}", c["command"]) and 0 < len(c["description"]) <= 256 for c in commands)
        if len(commands) > 100 or not all(valid):
            raise Refused("Bad Request: BOT_COMMAND_INVALID")
        return True

    def _send(self, params: Json) -> Json:
        message = Sent(
            next(self._message_ids), int(params["chat_id"]), visible(params), source(params), time.monotonic()
        )
        self.sent.append(message)
        return self._echo(message)

    def _send_document(self, params: Json) -> Json:
        """It shows as its size."""
        return self._send({"chat_id": params["chat_id"], "text": f"[{len(params['document'])} bytes]"})

    def _draft(self, params: Json) -> bool:
        if params.get("text"):
            visible(params)
        return True

    def _edit(self, params: Json) -> Json:
        message, text = self._find(params), visible(params)
        if source(params) == message.source:
            raise Refused("Bad Request: message is not modified")
        message.text, message.source, message.at = text, source(params), time.monotonic()
        return self._echo(message)

    def _delete(self, params: Json) -> bool:
        self.sent.remove(self._find(params))
        return True

    def _find(self, params: Json) -> Sent:
        key = (int(params["chat_id"]), int(params["message_id"]))
        if not (message := next((m for m in self.sent if (m.chat, m.id) == key), None)):
            raise Refused("Bad Request: message not found")
        return message

    @staticmethod
    def _echo(message: Sent) -> Json:
        chat = chat_of(message.chat)
        return {"message_id": message.id, "date": int(time.time()), "chat": chat, "from": BOT, "text": message.text}
