"""The fake Telegram of `bot_api.py` on a loopback port."""

import ssl
from typing import Any

import bot_api
from bot_api import BOT_NAME, BotApi, Refused, Sent
from server import Exchange, Json, Service

TOKEN = bot_api.TOKEN


class Telegram(BotApi, Service):
    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        # What users have sent, by file id, and what the bot has, by message id.
        self.files: dict[str, bytes] = {}
        self.uploads: dict[int, bytes] = {}
        BotApi.__init__(self)
        Service.__init__(self, tls)

    def push(self, update: Json) -> None:
        with self.changed:
            super().push(update)
            self.changed.notify_all()

    def say(self, chat: int, text: str) -> None:
        """A message in a user's private chat or, with a negative id, a mention in a group."""
        self.post(chat, abs(chat), {"text": text if chat > 0 else f"@{BOT_NAME} {text}"})

    def send_file(self, user: int, kind: str, content: bytes, caption: str = "") -> None:
        """`kind` is the message's field, such as `voice` or `document`."""
        file = self.host(len(content))
        self.files[file["file_id"]] = content
        self.post(user, abs(user), {kind: file, "caption": caption})

    def expect(self, needle: str, chat: int, timeout: float) -> Sent | None:
        """The newest message in the chat that shows `needle`, once there is one."""
        return self.wait(
            lambda: next((m for m in reversed(self.sent) if m.chat == chat and needle in m.text), None), timeout
        )

    def handle(self, exchange: Exchange) -> None:
        bot, _, method = exchange.route.replace("%3A", ":").rpartition("/")
        if bot == f"/file/bot{TOKEN}/files":
            return exchange.send(self.files[method])
        params = exchange.params()
        try:
            if bot != f"/bot{TOKEN}":
                raise Refused("Unauthorized", 401)
            with self.changed:
                result = self._answer(method, params)
                self.changed.notify_all()
        except Refused as refusal:
            self.refused.append(f"{method}: {refusal.description}")
            exchange.answer(refusal.code, refusal.body())
        else:
            exchange.answer(200, {"ok": True, "result": result})

    def _answer(self, method: str, params: Json) -> Any:
        for field, content in params.items():
            if isinstance(content, bytes):
                message = self.upload(method, params, field, f"[{len(content)} bytes]", len(content))
                self.uploads[message["message_id"]] = content
                return message
        if method.lower() != "getupdates":
            return self.call(method, params)
        number = self.begin_poll(params)
        self.changed.notify_all()
        return self.changed.wait_for(lambda: self.poll(number, params), min(float(params.get("timeout") or 0), 50))
