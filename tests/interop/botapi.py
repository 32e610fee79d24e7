"""Telegram's Bot API as two libraries type it: every kind of message comes in, and what goes out is validated."""

import importlib
import itertools
import os
import re
import sys
import typing
from datetime import datetime
from pathlib import Path
from typing import Any

from harness import ok

from bot_api import echo
from model import Api, Model, Reply
from rig import OWNERS, PATIENCE, Provider, require, running, scratch
from server import Json
from telegram import Telegram

aiogram: Any = importlib.import_module("aiogram")
OWNER = OWNERS[0]
# Fields that hold what a person wrote, which must reach the model.
WRITTEN = {"text", "title", "question", "description", "address", "phone_number", "option_text", "prize_description"}
WRITTEN |= {"summary", "credit", "expression", "alternative_text", "url", "label"}
numbers = itertools.count()


class Recorder(Telegram):
    def __init__(self) -> None:
        self.calls: list[tuple[str, Json]] = []
        super().__init__()

    def _answer(self, method: str, params: Json) -> Any:
        self.calls.append((method, params))
        return super()._answer(method, params)


class Samples:
    """Makes values of aiogram's types, and keeps the words that it put in."""

    def __init__(self, telegram: Telegram) -> None:
        self.telegram = telegram
        self.words: list[str] = []

    def of(self, kind: Any, name: str = "") -> Any:
        origin, arguments = typing.get_origin(kind), [it for it in typing.get_args(kind) if it is not type(None)]
        if hasattr(kind, "__value__"):
            return self.of(kind.__value__, name)
        if origin is typing.Literal:
            return getattr(arguments[0], "value", arguments[0])
        if origin is list:
            return [self.of(arguments[0], name)]
        if origin:
            return self.of(str if str in arguments else arguments[0], name)
        if hasattr(kind, "model_fields"):
            wanted = {key: it for key, it in kind.model_fields.items() if it.is_required() or key in {*WRITTEN, "type"}}
            # A chat's title and a sticker's fields are not what the sender wrote.
            inner = Samples(self.telegram) if name in ("chat", "chats") else self
            return {it.alias or key: inner.of(it.annotation, key) for key, it in wanted.items()}
        if name == "file_id":
            file_id = self.telegram.host(4)["file_id"]
            self.telegram.files[file_id] = b"data"
            return file_id
        if kind in (bool, int, float, datetime):
            return {bool: True, float: 1.5}.get(kind, 1)
        self.words += [word := f"w{next(numbers)}w"] * (name in WRITTEN)
        return word


def outcome(telegram: Telegram, model: Model, fields: Json) -> tuple[str, list[str]]:
    """What the model was given, and what the chat was told apart from its answers."""
    requests, sent, tag = len(model.requests), len(telegram.sent), next(numbers)
    telegram.post(OWNER, OWNER, fields)
    telegram.say(OWNER, f"ping-{tag}")
    require(telegram.expect(f"pong-{tag}.", OWNER, PATIENCE), f"nothing was answered after {fields}")
    said = "\n".join(request.said for request in model.requests[requests:])
    told = [message.text for message in telegram.sent[sent:] if "I cannot" in message.text]
    telegram.say(OWNER, "/new")
    require(telegram.wait(lambda: "New conversation" in telegram.sent[-1].text, PATIENCE), "/new was not answered")
    return said, told


def every_kind(telegram: Telegram, model: Model) -> None:
    grammy = (Path(os.environ["GRAMMY_TYPES"]) / "message.d.ts").read_text()
    body = grammy.partition("export interface Message extends")[2].partition("\n}")[0]
    kinds = set(re.findall(r"^    (\w+)\?:", body, re.M)) | {it.value for it in aiogram.enums.ContentType}
    kinds -= {"unknown", "any", "entities"}
    require(len(kinds) > 70, f"only {len(kinds)} kinds were found")
    # grammY calls these service messages, and some have no type of their own there.
    notices = set(re.findall(r'= ServiceMessage & MsgWith<"(\w+)">', grammy))
    notices |= {"community_chat_added", "community_chat_removed"}
    fates: dict[str, list[str]] = {"read": [], "a sentence": [], "a notice": []}
    for kind in [*sorted(kinds), "not_invented_yet"]:
        samples, field = Samples(telegram), aiogram.types.Message.model_fields.get(kind)
        fields = {kind: samples.of(field.annotation, kind) if field else {}}
        # Telegram sends a venue's place beside it.
        fields |= {"location": fields[kind]["location"]} if kind == "venue" else {}
        said, told = outcome(telegram, model, fields)
        is_read = "[" in re.sub(r"\[[^\]]*\d\d:\d\d[^\]]*\]", "", said) or any(it in said for it in samples.words)
        lost = [word for word in samples.words if word not in said]
        require(not (is_read and lost), f"of {fields}, the model was given only {said!r}")
        require(is_read or len(told) == 1 or kind in notices, f"{kind} was met with silence")
        fates["read" if is_read else "a sentence" if told else "a notice"].append(kind)
    for fate, its_kinds in fates.items():
        ok(f"{len(its_kinds)} kinds, {fate}: {' '.join(its_kinds)}")


def every_rich_node(telegram: Telegram, model: Model) -> None:
    nodes = [name for name in dir(aiogram.types) if re.fullmatch(r"Rich(Block|Text)\w+(?<!Union)", name)]
    nodes = [name for name in nodes if "type" in getattr(aiogram.types, name).model_fields]
    require(len(nodes) > 40, f"only {len(nodes)} kinds were found")
    for name in nodes:
        samples = Samples(telegram)
        node = samples.of(getattr(aiogram.types, name))
        blocks = [node if "Block" in name else {"type": "paragraph", "text": node}, {"type": "footer", "text": "end"}]
        said, _ = outcome(telegram, model, {"rich_message": {"blocks": blocks}})
        require(all(word in said for word in samples.words), f"of {node}, the model was given only {said!r}")
    ok(f"the words of {len(nodes)} kinds of rich block and span reach the model")


def unknown_fields(value: Any) -> list[str]:
    if isinstance(value, list):
        return [name for item in value for name in unknown_fields(item)]
    if not hasattr(value, "model_extra"):
        return []
    return [*value.model_extra, *unknown_fields([getattr(value, name) for name in value.model_fields_set])]


def what_goes_out(telegram: Recorder, model: Model, workspace: Path) -> None:
    def turn(*replies: Reply) -> None:
        model.script += [*replies[:-1], Reply(f"{replies[-1].text}\n\n{(done := f'done-{next(numbers)}')}")]
        telegram.say(OWNER, "go on")
        require(telegram.expect(done, OWNER, PATIENCE), f"{replies} never ended")

    table = "> *q*\n\n|a|b|c|\n|-|:-:|-:|\n|**1** `x`|~~2~~<br>3||\n\n```sh\nls\n```"
    (workspace / "a.bin").write_bytes(b"data")
    turn(Reply(f"[[reply_to_current]]{table}"))
    target = str(telegram.sent[-1].id)
    for action in (
        {"action": "edit", "messageId": target, "message": f"Again\n\n{table}"},
        {"action": "edit", "messageId": target, "message": "plain"},
        {"action": "react", "messageId": target, "emoji": "👍"},
        {"action": "delete", "messageId": target},
        {"action": "poll", "pollQuestion": "Tea?", "pollOption": ["yes", "no"]},
        {"action": "send", "message": "Choose", "buttons": [[{"text": "A", "callback_data": "a"}]]},
    ):
        turn(Reply(call=("message", action)), Reply("so"))
    question = next(message for message in reversed(telegram.sent) if message.buttons)
    model.script.append(Reply("MEDIA:a.bin"))
    telegram.press(echo(question), question.buttons[0][1], OWNER)
    require(telegram.expect("[4 bytes]", OWNER, PATIENCE), "the file never came")
    for method, params in telegram.calls:
        given = {name: "file" if isinstance(value, bytes) else value for name, value in params.items()}
        unknown = unknown_fields(getattr(aiogram.methods, method[0].upper() + method[1:]).model_validate(given))
        require(not unknown, f"{method} has no {unknown}")
    methods = {method for method, _ in telegram.calls}
    wanted = {"sendRichMessage", "editMessageText", "setMessageReaction", "deleteMessage", "sendPoll", "sendDocument"}
    require(wanted <= methods, f"never called: {wanted - methods}")
    ok(f"{len(telegram.calls)} calls fit aiogram's types: {' '.join(sorted(methods))}")


def main() -> None:
    with scratch() as folder:
        telegram, model = Recorder(), Model()
        provider = Provider(Api.OPENAI, model.url, context_tokens=200_000)
        with running([sys.argv[1]], folder, provider, telegram, "telegram.preview = false"):
            every_kind(telegram, model)
            every_rich_node(telegram, model)
            what_goes_out(telegram, model, folder / "state" / "workspace")
        require(not telegram.refused + model.refused, f"the simulators refused {telegram.refused + model.refused}")


if __name__ == "__main__":
    main()
