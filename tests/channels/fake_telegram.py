"""The Telegram simulator as a world for the conformance suite."""

import re
from typing import Any

from suite import conform
from wire import Fake
from world import Chat, Shown, World

from server import Exchange, Json
from telegram import BOT, TOKEN, Telegram, private_chat

IDS = {Chat.OWNER: 1001, Chat.STRANGER: 2002, Chat.GROUP: -4001}


class Simulator(Fake, Telegram):
    def __init__(self) -> None:
        self.uploads: dict[int, bytes] = {}
        super().__init__()

    def serve(self, exchange: Exchange) -> None:
        Telegram.handle(self, exchange)

    def push(self, update: Json) -> None:
        with self.changed:
            self._updates.append({"update_id": self._next_update, **update})
            self._next_update += 1
            self.changed.notify_all()

    def _send_document(self, params: Json) -> Json:
        message = super()._send_document(params)
        self.uploads[message["message_id"]] = params["document"]
        return message


class TelegramWorld(World):
    channel, owner = "telegram", str(IDS[Chat.OWNER])
    has_buttons = True

    def __init__(self) -> None:
        self.service = Simulator()

    def settings(self) -> str:
        connection = f"token = '{TOKEN}'\napi_root = '{self.service.url}'\npreview = false"
        return f"[telegram]\n{connection}\nallow_from = {self.owner}\ngroups = {IDS[Chat.GROUP]}"

    def say(self, chat: Chat, text: str, mention: bool = False) -> None:
        if chat is not Chat.GROUP:
            return self.service.say(IDS[chat], text)
        name = f"@{BOT['username']}"
        message = {
            "message_id": 1,
            "chat": {"id": IDS[chat], "type": "supergroup", "title": "Family"},
            "from": private_chat(IDS[Chat.OWNER]),
            "text": f"{name} {text}" if mention else text,
            "entities": [{"type": "mention", "offset": 0, "length": len(name)}] if mention else [],
        }
        self.service.push({"message": message})

    def shown(self, chat: Chat) -> list[Shown]:
        def buttons(markup: Any) -> dict[str, str]:
            return {it["text"]: it["callback_data"] for row in (markup or {}).get("inline_keyboard", []) for it in row}

        # Telegram has no way to alert a room. A link to a user alerts that user.
        return [
            Shown(
                it.text, buttons(it.source[1]), self.service.uploads.get(it.id), bool(re.search('"tg:', it.source[0]))
            )
            for it in list(self.service.sent)
            if it.chat == IDS[chat]
        ]

    def drop(self) -> None:
        self.service.drop()

    def complaints(self) -> list[str]:
        # The poll of a connection that was cut is ended by the next one.
        return [it for it in self.service.refused if "Conflict" not in it]

    def send_file(self, name: str, content: bytes, caption: str) -> None:
        self.service.send_file(IDS[Chat.OWNER], "document", content, caption)

    def press(self, on: Shown, label: str) -> None:
        owner = private_chat(IDS[Chat.OWNER])
        query = {"id": "1", "from": owner, "message": {"message_id": 1, "chat": owner}, "data": on.buttons[label]}
        self.service.push({"callback_query": query})


if __name__ == "__main__":
    conform(TelegramWorld())
