"""The HTTP interface of a signal-cli daemon, after its manual and its source."""

import base64
import itertools
import json
import re
from urllib.parse import parse_qs, urlsplit

from apps import a_full_disk
from suite import Bot, Case, conform, eventually
from wire import Fake, respond
from world import Chat, Shown, World

from model import Reply
from rig import require
from server import Exchange, Json

ACCOUNT, OWNER = "+12025550100", "+12025550101"
UUIDS = {Chat.OWNER: "11111111-1111-4111-8111-111111111111", Chat.STRANGER: "abcdef22-2222-4222-8222-222222222222"}
GROUP = base64.b64encode(b"\xfb\xff" * 16).decode()
CHATS = {OWNER: Chat.OWNER, UUIDS[Chat.STRANGER]: Chat.STRANGER, GROUP: Chat.GROUP}
TARGET = {"recipient", "groupId"}
PARAMETERS = {
    "send": TARGET | {"message", "textStyle", "attachment", "quoteTimestamp", "quoteAuthor", "editTimestamp"},
    "sendTyping": TARGET,
    "sendReaction": TARGET | {"emoji", "targetAuthor", "targetTimestamp", "remove"},
    "remoteDelete": TARGET | {"targetTimestamp"},
    "getAttachment": {"id"},
    "listGroups": set(),
}


class Daemon(Fake):
    def __init__(self) -> None:
        self.events: list[Json] = []
        self.calls: list[tuple[str, Chat, Json]] = []
        self.files: dict[str, bytes] = {}
        # How the next sends fail.
        self.failures: list[Json] = []
        self.clock = itertools.count(1_700_000_000_000)
        super().__init__()

    def serve(self, exchange: Exchange) -> None:
        if (exchange.command, exchange.route) == ("GET", "/api/v1/events"):
            return self.stream(exchange)
        try:
            assert (exchange.command, exchange.route) == ("POST", "/api/v1/rpc"), exchange.route
            assert exchange.headers["Content-Type"].startswith("application/json")
            request = json.loads(exchange.raw)
            assert request["jsonrpc"] == "2.0" and request["params"].pop("account") == ACCOUNT
            outcome = self.call(request["method"], request["params"])
            exchange.answer(200, {"jsonrpc": "2.0", **outcome, "id": request["id"]})
        except (AssertionError, LookupError, ValueError) as error:
            self.refused.append(f"{error!r} in {exchange.raw[:300]!r}")
            respond(exchange, 400)

    def call(self, method: str, params: Json) -> Json:
        assert params.keys() <= PARAMETERS[method], "an unknown parameter"
        if method == "listGroups":
            return {"result": [{"id": GROUP, "name": "Family"}]}
        if method == "getAttachment":
            if params["id"] not in self.files:
                return {"error": {"code": -1, "message": "Could not find attachment", "data": None}}
            return {"result": {"data": base64.b64encode(self.files[params["id"]]).decode()}}
        (to,) = params.get("recipient", []) + ([params["groupId"]] if "groupId" in params else [])
        assert (to == GROUP) == ("groupId" in params)
        if method == "send":
            text = params.get("message", "")
            assert (text or "attachment" in params) and len(text.encode()) <= 2000, "empty, or too long"
            for style in params.get("textStyle", []):
                start, length, name = style.split(":")
                assert name in ("BOLD", "ITALIC", "STRIKETHROUGH", "MONOSPACE")
                assert int(length) and 2 * (int(start) + int(length)) <= len(text.encode("utf-16-le"))
            assert re.fullmatch(r"data:\w+/[\w-]+;filename=[^;,]+;base64,\S+|", params.get("attachment", ""))
            assert len(params.get("attachment", "")) <= 20_000_000, "Jackson reads no string this long"
            if "filename=refused" in params.get("attachment", ""):
                return {"error": {"code": -32603, "message": "Failed to send message: [413] Response", "data": None}}
            if self.failures:
                data = {"response": {"results": [self.failures.pop(0)], "timestamp": next(self.clock)}}
                return {"error": {"code": -1, "message": "Failed to send message", "data": data}}
        self.calls.append((method, CHATS[to], params | {"timestamp": (timestamp := next(self.clock))}))
        return {"result": {"results": [{"type": "SUCCESS"}], "timestamp": timestamp}}

    def stream(self, exchange: Exchange) -> None:
        exchange.close_connection = True
        if parse_qs(urlsplit(exchange.path).query) != {"account": [ACCOUNT]}:
            return respond(exchange, 400)
        last = exchange.headers["Last-Event-ID"]
        at = len(self.events) if last is None else int(last.removeprefix("77-"))
        exchange.wfile.write(
            b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
        )
        while True:
            with self.changed:
                if at == len(self.events):
                    self.changed.wait(1)
            chunk = b":\n"
            if at < len(self.events):
                chunk = f"id:77-{at + 1}\nevent:receive\ndata:{json.dumps(self.events[at])}\n\n".encode()
                at += 1
            exchange.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def push(self, sender: Chat, more: Json | None = None, **content: Json) -> None:
        # The stranger hides their number, as Signal does by default.
        number = OWNER if sender is Chat.OWNER else None
        source = {"source": number or UUIDS[sender], "sourceNumber": number, "sourceUuid": UUIDS[sender]}
        with self.changed:
            event = {"envelope": {**source, "sourceName": "Zoë", **content}, "account": ACCOUNT}
            self.events.append(event | (more or {}))
            self.changed.notify_all()


class SignalWorld(World):
    uploads_by_http = True
    channel, owner = "signal", OWNER

    def __init__(self) -> None:
        self.daemon = Daemon()

    def settings(self) -> str:
        return f"[signal]\naccount = '{ACCOUNT}'\nurl = '{self.daemon.url}'\nallow_from = '{OWNER}'\ngroups = '{GROUP}'"

    def write(self, chat: Chat, data: Json) -> int:
        data = {"timestamp": (timestamp := next(self.daemon.clock)), "message": None, "expiresInSeconds": 0, **data}
        if chat is Chat.GROUP:
            data["groupInfo"] = {"groupId": GROUP, "type": "DELIVER"}
        sender = Chat.OWNER if chat is Chat.GROUP else chat
        self.daemon.push(sender, typingMessage={"action": "STARTED", "timestamp": timestamp})
        self.daemon.push(sender, dataMessage=data)
        return timestamp

    def say(self, chat: Chat, text: str, mention: bool = False) -> None:
        us = {"name": ACCOUNT, "number": ACCOUNT, "uuid": "0", "start": 0, "length": 1}
        self.write(chat, {"message": f"\ufffc {text}", "mentions": [us]} if mention else {"message": text})

    def calls(self, method: str, chat: Chat = Chat.OWNER) -> list[Json]:
        return [params for name, to, params in list(self.daemon.calls) if (name, to) == (method, chat)]

    def shown(self, chat: Chat) -> list[Shown]:
        def file(params: Json) -> bytes | None:
            return base64.b64decode(params["attachment"].partition(",")[2]) if "attachment" in params else None

        # Only the `mention` parameter alerts anyone, and the daemon complains of it.
        return [Shown(params.get("message", ""), file=file(params)) for params in self.calls("send", chat)]

    def drop(self) -> None:
        self.daemon.drop()

    def complaints(self) -> list[str]:
        return self.daemon.refused

    def send_file(self, name: str, content: bytes, caption: str) -> None:
        self.daemon.files["Ab-1.bin"] = content
        file = {"contentType": "application/octet-stream", "filename": name, "id": "Ab-1.bin", "size": len(content)}
        self.write(Chat.OWNER, {"message": caption, "attachments": [file]})

    def cases(self) -> list[Case]:
        def styles(bot: Bot, _: World) -> None:
            bot.model.script.append(Reply("🙂 **bold** [a link](https://example.org/) `code`"))
            self.say(Chat.OWNER, "in style")
            bot.expect(Chat.OWNER, "🙂 bold a link (https://example.org/) code")
            sent = self.calls("send")[-1]
            require(sent["textStyle"] == ["3:4:BOLD", "38:4:MONOSPACE"], str(sent))

        def reactions(bot: Bot, _: World) -> None:
            ours = {"targetAuthorNumber": ACCOUNT, "targetSentTimestamp": self.calls("send")[-1]["timestamp"]}
            bot.settle()
            self.write(Chat.OWNER, {"reaction": {"emoji": "🎉", "isRemove": False, **ours}})
            bot.model.script.append(Reply(call=("message", {"action": "react", "emoji": "👍"})))
            timestamp = self.write(Chat.OWNER, {"message": "ping-react"})
            bot.expect(Chat.OWNER, "pong-react.")
            require("reacted with 🎉 to your message" in bot.model.requests[-1].said, bot.model.requests[-1].said)
            (sent,) = self.calls("sendReaction")
            require((sent["targetTimestamp"], sent["targetAuthor"]) == (timestamp, UUIDS[Chat.OWNER]), str(sent))

        def a_reply_in_the_group(bot: Bot, _: World) -> None:
            ben = {"name": "Ben", "number": None, "uuid": UUIDS[Chat.STRANGER], "start": 0, "length": 1}
            quote = {"id": 1, "authorNumber": ACCOUNT, "text": "what I said"}
            self.write(Chat.GROUP, {"message": "\ufffc ping-reply", "mentions": [ben], "quote": quote})
            bot.expect(Chat.GROUP, "pong-reply.")
            said = bot.model.requests[-1].said
            require("@Ben ping-reply" in said and "what I said" in said, said)

        def what_cannot_be_read(bot: Bot, _: World) -> None:
            self.write(Chat.OWNER, {"sticker": {"packId": "ab", "stickerId": 1}})
            bot.expect(Chat.OWNER, "I cannot read stickers")
            self.write(Chat.OWNER, {"attachments": [{"contentType": "image/png", "filename": None, "id": "gone.png"}]})
            bot.expect(Chat.OWNER, "Could not find attachment")

        def sends_that_fail(bot: Bot, _: World) -> None:
            bot.settle()
            self.daemon.failures += [
                {"type": "NETWORK_FAILURE"},
                {"type": "RATE_LIMIT_FAILURE", "retryAfterSeconds": 1},
            ]
            bot.ping("third")
            self.daemon.failures.append({"type": "IDENTITY_FAILURE"})
            self.say(Chat.STRANGER, "ping-untrusted")
            eventually(lambda: "signal-cli trust" in bot.log.read_text(), "the remedy was not named")

        def a_file_that_is_too_large(bot: Bot, _: World) -> None:
            for name, size, why in (("big.bin", 15_000_000, "no file over 14.9 MB"), ("refused.bin", 9, "too large")):
                (bot.workspace / name).write_bytes(bytes(size))
                bot.model.script.append(Reply(f"MEDIA:{name}"))
                self.say(Chat.OWNER, "send it")
                require(why in bot.expect(Chat.OWNER, f"I could not send {name}").text, "the reason is missing")
            require(not bot.showing(Chat.OWNER, "could not tell whether"), "it was tried again")

        def what_is_left_out_is_told(bot: Bot, _: World) -> None:
            self.daemon.push(Chat.OWNER, {"account": "+12025550199"}, dataMessage={"timestamp": 1, "message": "ping-x"})
            bot.expect(Chat.OWNER, "I ignore messages to +12025550199")
            self.daemon.push(Chat.STRANGER, {"exception": {"message": "", "type": "UntrustedIdentityException"}})
            bot.expect(Chat.OWNER, "withholds the messages")
            self.say(Chat.OWNER, "ping-x " * 200_000)
            bot.expect(Chat.OWNER, "over 1 MiB")
            bot.ping("after")
            require(not bot.showing(Chat.OWNER, "pong-x"), "it was answered")

        messages: list[Case] = [styles, reactions, a_reply_in_the_group, what_cannot_be_read]
        return [*messages, sends_that_fail, a_file_that_is_too_large, a_full_disk, what_is_left_out_is_told]


if __name__ == "__main__":
    signal = SignalWorld()
    conform(signal, *signal.cases())
