"""The fake Telegram as a world for the conformance suite."""

from suite import conform
from world import Chat, Shown, World

from bot_api import BOT_ID, BOT_NAME, message_of
from telegram import TOKEN, Telegram

IDS = {Chat.OWNER: 1001, Chat.STRANGER: 2002, Chat.GROUP: -4001}


class TelegramWorld(World):
    channel, owner = "telegram", str(IDS[Chat.OWNER])
    has_buttons = uploads_by_http = True

    def __init__(self) -> None:
        self.service = Telegram()

    def settings(self) -> str:
        connection = f"token = '{TOKEN}'\napi_root = '{self.service.url}'\npreview = false"
        return f"[telegram]\n{connection}\nallow_from = {self.owner}\ngroups = {IDS[Chat.GROUP]}"

    def say(self, chat: Chat, text: str, mention: bool = False) -> None:
        sender = IDS[Chat.OWNER if chat is Chat.GROUP else chat]
        self.service.post(IDS[chat], sender, {"text": f"@{BOT_NAME} {text}" if mention else text})

    def shown(self, chat: Chat) -> list[Shown]:
        # Telegram has no way to alert a room. A link to a user alerts that user.
        return [
            Shown(it.text, dict(it.buttons), self.service.uploads.get(it.id), '"tg:' in it.source)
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
        self.service.press(message_of(1, IDS[Chat.OWNER], BOT_ID), on.buttons[label], IDS[Chat.OWNER])


if __name__ == "__main__":
    conform(TelegramWorld())
