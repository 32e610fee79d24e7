"""A strict fake of Feishu's long connection and open API. `just interop` checks it with lark-oapi."""

import itertools
import json
import re
import time
from collections.abc import Iterator
from typing import Any

from apps import CASES, App, AppWorld, Message, Refusal, a_lost_answer, a_revoked_key, check, failing_store, use
from suite import Bot, conform, eventually
from wire import WebSocket, respond
from world import Chat, Shown

from model import Reply
from rig import require
from server import Exchange, Json

APP, SECRET, SERVICE = "cli_a1b2c3", "fake-feishu-app-secret", 33554678
BOT, OWNER, STRANGER, GROUP = "ou_bot", "ou_1001", "ou_2002", "oc_4001"
ROOMS = {OWNER: "oc_5001", STRANGER: "oc_5002"}
PNG = b"\x89PNG\r\n\x1a\n" + bytes(100)
CONFIG = {"ReconnectCount": -1, "ReconnectInterval": 120, "ReconnectNonce": 30, "PingInterval": 120}


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def encode(*fields: tuple[int, int | bytes]) -> bytes:
    return b"".join(
        varint(key << 3) + varint(it) if isinstance(it, int) else varint(key << 3 | 2) + varint(len(it)) + it
        for key, it in fields
    )


def decode(data: bytes) -> Iterator[tuple[int, Any]]:
    rest = iter(data)

    def number(first: int) -> int:
        return first if first < 0x80 else first & 0x7F | number(next(rest)) << 7

    for first in rest:
        key, value = number(first), number(next(rest))
        yield key >> 3, bytes(itertools.islice(rest, value)) if key & 7 == 2 else value


def frame(number: int, method: int, headers: Json, payload: bytes) -> bytes:
    pairs = [(5, encode((1, key.encode()), (2, str(value).encode()))) for key, value in headers.items()]
    return encode((1, number), (2, 1 << 62), (3, SERVICE), (4, method), *pairs, (8, payload), (9, b"log"))


class Feishu(App):
    def __init__(self) -> None:
        self.numbers = itertools.count(1)
        self.socket: WebSocket | None = None
        self.unacknowledged: dict[str, bytes] = {}
        self.ping_interval, self.pings = 120, 0
        # When each tenant token ends, how long the next lasts, and how many calls came with one that had ended.
        self.tokens: dict[str, float] = {}
        self.token_life, self.stale_calls = 7200, 0
        self.uuids: dict[str, Json] = {}
        # What it could take for an address in a post, and fetch for a preview.
        self.fetched: list[str] = []
        # Every message, as the API gives it.
        self.known: dict[str, Json] = {}
        # How long the next message is told to wait, and when that ends.
        self.reset, self.wait_end = 0, 0.0
        # How many of the next connections end as soon as they are open.
        self.flaps = 0
        super().__init__()

    def push(self, kind: str, event: Json) -> None:
        with self.lock:
            id = f"event-{next(self.numbers)}"
            header = {"event_id": id, "event_type": kind, "create_time": "1767225600000", "token": "", "app_id": APP}
            self.unacknowledged[id] = json.dumps({"schema": "2.0", "header": header, "event": event}).encode()
            self.offer(id)

    def offer(self, id: str) -> None:
        """A long event goes in fragments, the last one first."""
        payload = self.unacknowledged[id]
        pieces = [payload[at : at + 2000] for at in range(0, len(payload), 2000)]
        for place, piece in reversed(list(enumerate(pieces))):
            headers = {"type": "event", "message_id": id, "trace_id": id, "sum": len(pieces), "seq": place}
            if self.socket:
                self.socket.send(frame(next(self.numbers), 1, headers, piece))

    def converse(self, exchange: Exchange) -> None:
        with self.lock:
            self.socket = socket = WebSocket(exchange)
            if self.flaps:
                self.flaps -= 1
                return
            # The real retries come by the clock.
            for id in list(self.unacknowledged):
                self.offer(id)
        while (data := socket.receive()) is not None:
            fields = dict(decode(data))
            pairs = [dict(decode(value)) for key, value in decode(data) if key == 5]
            headers = {pair[1].decode(): pair[2].decode() for pair in pairs}
            with self.lock:
                if not fields.keys() >= {1, 2, 3, 4} or fields[3] != SERVICE:
                    self.refused.append(f"a frame with {fields}")
                elif (fields[4], headers["type"]) == (0, "ping"):
                    self.pings += 1
                    config = json.dumps(CONFIG | {"PingInterval": self.ping_interval}).encode()
                    socket.send(frame(0, 0, {"type": "pong"}, config))
                elif fields[4] == 1 and json.loads(fields[8])["code"] == 200:
                    self.unacknowledged.pop(headers["message_id"], None)
                else:
                    self.refused.append(f"a frame with {fields}")

    def serve(self, exchange: Exchange) -> None:
        if exchange.route == "/ws/v2":
            return self.converse(exchange)
        # lark-oapi gives a form's file no name, and its login no content type.
        exchange.raw = exchange.raw.replace(b' name="file"\r\n', b' name="file"; filename=""\r\n', 1)
        body, token = exchange.params(), exchange.headers.get("Authorization", "").removeprefix("Bearer ")
        body |= json.loads(exchange.raw) if exchange.raw.startswith(b"{") else {}
        login = [body.get(key) for key in (("AppID", "AppSecret") if "AppID" in body else ("app_id", "app_secret"))]
        if exchange.route in ("/callback/ws/endpoint", "/open-apis/auth/v3/tenant_access_token/internal"):
            if self.is_revoked or login != [APP, SECRET]:
                return respond(exchange, 200, {"code": 10014, "msg": "app secret invalid"})
            if "AppID" in body:
                url = f"{self.url.replace('http', 'ws')}/ws/v2?fpid=493&device_id=7&service_id={SERVICE}&ticket=t"
                return respond(exchange, 200, {"code": 0, "msg": "", "data": {"URL": url, "ClientConfig": CONFIG}})
            self.tokens[token := f"t-{next(self.numbers)}"] = time.monotonic() + self.token_life
            return respond(exchange, 200, {"code": 0, "tenant_access_token": token, "expire": self.token_life})
        if self.is_revoked or self.tokens.get(token, 0) < time.monotonic():
            self.stale_calls += 1
            return respond(exchange, 400, {"code": 99991663, "msg": "Invalid access token for authorization"})
        try:
            with self.lock:
                self.route(exchange, body)
        except Refusal as refusal:
            self.refused.append(f"{exchange.command} {exchange.route}: {refusal.why}")
            respond(exchange, 400, {"code": refusal.code, "msg": refusal.why})

    def route(self, exchange: Exchange, body: Json) -> None:
        data: Json = {}
        match exchange.command, *exchange.route.removeprefix("/open-apis/").removeprefix("im/v1/").split("/"):
            case "GET", "bot", "v3", "info":
                return respond(exchange, 200, {"code": 0, "msg": "ok", "bot": {"app_name": "pea", "open_id": BOT}})
            case "GET", "contact", "v3", "users", _:
                return respond(exchange, 400, {"code": 99991672, "msg": "Access denied. A scope is required"})
            case "POST", "messages", *reply if reply[1:] in ([], ["reply"]):
                if wait := self.reset:
                    self.reset, self.wait_end = 0, time.monotonic() + wait
                    limit = {"code": 99991400, "msg": "request trigger frequency limit"}
                    return respond(exchange, 429, limit, {"x-ogw-ratelimit-reset": str(wait)})
                check(time.monotonic() >= self.wait_end, 99991400, "a call before the reset")
                check(len(exchange.raw) <= 30_000, 230025, "over 30 KB")
                data = self.create(body, reply[0] if reply else None)
                if self.has_lost(exchange):
                    return
            case "GET", "messages", id:
                check(id in self.known, 230001, "no such message")
                data = {"items": [self.known[id]]}
            case "PUT", "messages", id:
                self.find(id, 230001).shown = self.read(body)
            case "DELETE", "messages", id:
                self.messages.remove(self.find(id, 230001))
            case "POST", "messages", id, "reactions":
                self.find(id, 230001).reactions.append(emoji := body["reaction_type"]["emoji_type"])
                data = {"reaction_id": f"of-{emoji}"}
            case "DELETE", "messages", id, "reactions", reaction:
                self.find(id, 230001).reactions.remove(reaction.removeprefix("of-"))
            case "GET", "messages", id, "resources", key:
                check(key in self.known[id]["body"]["content"] and key.startswith(body["type"]), 234003, "not its file")
                return respond(exchange, 200, self.files[key], {"Content-Disposition": 'attachment; filename="a"'})
            case "POST", ("files" | "images") as kinds:
                kind = kinds.removesuffix("s")
                check(body[f"{kind}_type"] in ("message", "stream", "opus") and body[kind], 234001, "bad parameter")
                check(kind == "image" or body["file_name"], 234001, "no name")
                self.files[key := f"{kind}_{next(self.numbers)}"] = body[kind]
                data = {f"{kind}_key": key}
            case _:
                raise Refusal(404, "no such route")
        respond(exchange, 200, {"code": 0, "msg": "success", "data": data})

    def create(self, body: Json, parent: str | None) -> Json:
        uuid = body.get("uuid") or str(next(self.numbers))
        check(len(uuid) <= 50, 230001, "the uuid is too long")
        if uuid not in self.uuids:
            if parent:
                room = self.known[parent]["chat_id"]
            else:
                rooms = {"open_id": ROOMS, "chat_id": {it: it for it in (GROUP, *ROOMS.values())}}
                check(room := rooms[body["receive_id_type"]].get(body["receive_id"]), 230001, "invalid receive_id")
            self.uuids[uuid] = message = self.note(room, APP, body["msg_type"], body["content"])
            thread = parent if body.get("reply_in_thread") else None
            self.messages.append(Message(message["message_id"], room, self.read(body), thread))
        return self.uuids[uuid]

    def note(self, room: str, sender: str, kind: str, content: str) -> Json:
        id = f"om_{next(self.numbers)}"
        about = {"message_id": id, "chat_id": room, "msg_type": kind}
        self.known[id] = {**about, "sender": {"id": sender}, "body": {"content": content}}
        return self.known[id]

    def read(self, body: Json) -> Shown:
        content = json.loads(body["content"])
        match body["msg_type"]:
            case "text":
                return Shown(content["text"], pings="<at " in content["text"])
            case "post":
                paragraphs = content["zh_cn"]["content"]
                check(paragraphs and all(paragraphs), 230001, "an empty paragraph")
                words = [it for paragraph in paragraphs for it in paragraph if it["tag"] != "code_block"]
                pings = any(it["tag"] not in ("text", "a") or "<at " in it["text"] for it in words)
                check(set(content) == {"zh_cn"}, 230001, "an unknown language")
                self.fetched += [it["href"] for it in words if it["tag"] == "a"]
                self.fetched += re.findall(r"https?://\S+|\w+\.\w+[./]\w+", "".join(it["text"] for it in words))
                text = "\n".join("".join(it["text"] for it in line) for line in paragraphs)
                return Shown(text.replace("\u200b.", ".").replace("\u200b:", ":"), pings=pings)
            case "interactive":
                buttons = [button for element in content["elements"] for button in element["actions"]]
                return Shown("", {it["text"]["content"]: it.get("url") or json.dumps(it["value"]) for it in buttons})
            case kind:
                key = content.get("image_key" if kind == "image" else "file_key")
                check(key in self.files, 230001, "no such file")
                return Shown(f"[{kind}]", file=self.files[key])


class FeishuWorld(AppWorld):
    service: Feishu
    channel, owner, group, secret, thumb = "feishu", OWNER, GROUP, "app_secret", "THUMBSUP"
    rooms = {Chat.OWNER: ROOMS[OWNER], Chat.STRANGER: ROOMS[STRANGER], Chat.GROUP: GROUP}
    long_reply_words = 4000

    def __init__(self) -> None:
        self.service = Feishu()
        self.keys = {"app_id": APP, "app_secret": SECRET, "domain": self.service.url}

    def write(self, chat: Chat, kind: str, content: Json, **more: object) -> Json:
        who, room = STRANGER if chat is Chat.STRANGER else OWNER, self.rooms[chat]
        id = self.service.note(room, who, kind, json.dumps(content))["message_id"]
        message = {"message_id": id, "chat_id": room, "chat_type": "group" if chat is Chat.GROUP else "p2p"}
        message |= {"message_type": kind, "content": json.dumps(content), **more}
        event = {"sender": {"sender_id": {"open_id": who}, "sender_type": "user"}, "message": message}
        self.service.push("im.message.receive_v1", event)
        return event

    def say(self, chat: Chat, text: str, mention: bool = False) -> None:
        mentions = [{"key": "@_user_1", "id": {"open_id": BOT}, "name": "pea"}] if mention else []
        self.write(chat, "text", {"text": f"@_user_1 {text}" if mention else text}, mentions=mentions)

    def send_file(self, name: str, content: bytes, caption: str) -> None:
        """A file has no caption there, so that follows it."""
        self.service.files["file_in"] = content
        self.write(Chat.OWNER, "file", {"file_key": "file_in", "file_name": name})
        self.say(Chat.OWNER, caption)

    def press(self, on: Shown, label: str) -> None:
        def card() -> list[Shown]:
            """It follows its message."""
            shown = self.shown(Chat.OWNER)
            return [it for it in shown[next(at for at, it in enumerate(shown) if it is on) :] if it.buttons]

        action = {"tag": "button", "value": json.loads(eventually(card, "no card came")[0].buttons[label])}
        context = {"open_message_id": "om_0", "open_chat_id": ROOMS[OWNER]}
        self.service.push("card.action.trigger", {"operator": {"open_id": OWNER}, "action": action, "context": context})


def acknowledged_only_when_stored(bot: Bot, world: FeishuWorld) -> None:
    def waiting() -> bytes:
        with world.service.lock:
            return b"".join(world.service.unacknowledged.values())

    eventually(lambda: not waiting(), "an event was never acknowledged")
    with failing_store(bot):
        world.say(Chat.OWNER, "ping-unstored")
        world.service.push("im.message.message_read_v1", {})
        eventually(lambda: b"message_read" not in waiting(), "it stopped reading")
        require(b"ping-unstored" in waiting(), "a message was acknowledged and not stored")
    bot.expect(Chat.OWNER, "pong-unstored.")
    eventually(lambda: not waiting(), "an event was never acknowledged")


def fragments_and_a_repeat(bot: Bot, world: FeishuWorld) -> None:
    text = "ping-fragments " + "长" * 2000
    event = world.write(Chat.OWNER, "text", {"text": text})
    bot.expect(Chat.OWNER, "pong-fragments.")
    require(text in bot.model.requests[-1].said, "the fragments were not joined")
    world.service.push("im.message.receive_v1", event)
    bot.ping("later")
    require(len(bot.showing(Chat.OWNER, "pong-fragments")) == 1, "a repeat was answered")


def topics_and_replies(bot: Bot, world: FeishuWorld) -> None:
    (root,) = world.service.holding("pong-group.")
    world.write(Chat.GROUP, "text", {"text": "ping-topic"}, root_id=root.id, parent_id=root.id, thread_id="omt_1")
    (answer,) = eventually(lambda: world.service.holding("pong-topic."), "a reply to us had no answer")
    require((answer.room, answer.thread) == (GROUP, root.id), f"the answer is {answer}")
    (guests,) = world.service.holding("pong-guest.")
    use(bot, "astray", {"action": "send", "target": f"{GROUP}:topic:{guests.id}", "message": "outside"})
    require(world.service.rooms_of("outside") == [GROUP], "a topic's id led into another chat")


def a_picture_each_way(bot: Bot, world: FeishuWorld) -> None:
    world.service.files["image_in"] = PNG
    post = [[{"tag": "text", "text": "ping-picture"}], [{"tag": "img", "image_key": "image_in"}]]
    world.write(Chat.OWNER, "post", {"title": "", "content": post})
    bot.expect(Chat.OWNER, "pong-picture.")
    require(PNG in [path.read_bytes() for path in bot.workspace.glob("media/inbound/*")], "it was not saved")
    (bot.workspace / "out.png").write_bytes(PNG)
    bot.model.script.append(Reply("MEDIA:out.png"))
    world.say(Chat.OWNER, "send it")
    require(bot.expect(Chat.OWNER, "[image]").file == PNG, "it is another picture")


def no_address_is_there_to_fetch(bot: Bot, world: FeishuWorld) -> None:
    links = ["https://a.example/one", "https://b.example/two?x=1"]
    bot.model.script.append(Reply(f"[Look]({links[0]}), `{links[1]}`\n\ndata.c.**example**\n\nd.example/data"))
    world.say(Chat.OWNER, "links, please")
    require(f"Look ({links[0]})" in bot.expect(Chat.OWNER, "d.example/data").text, "the address is not shown")
    eventually(lambda: any(list(it.buttons.values()) == links for it in world.shown(Chat.OWNER)), "no buttons came")
    require(not world.service.fetched, f"Feishu could fetch {world.service.fetched}")


def the_token_is_renewed(bot: Bot, world: FeishuWorld) -> None:
    service = world.service
    bot.settle()
    service.tokens, service.token_life = {}, 2
    bot.ping("withdrawn")
    bot.settle()
    service.token_life, service.stale_calls = 7200, 0
    eventually(lambda: max(service.tokens.values()) < time.monotonic(), "the token never ended")
    bot.ping("expired")
    require(service.stale_calls == 0, "it used a token that had ended")


def a_rate_limit(bot: Bot, world: FeishuWorld) -> None:
    bot.settle()
    world.service.reset = 2
    bot.ping("waited")
    require(world.service.wait_end, "it was never told to wait")


def pings_as_the_pong_asks(bot: Bot, world: FeishuWorld) -> None:
    bot.settle()
    world.service.ping_interval, pings = 1, world.service.pings
    world.drop()
    eventually(lambda: world.service.pings >= pings + 3, "it did not ping")
    world.service.ping_interval = 120


def connections_that_end_at_once(bot: Bot, world: FeishuWorld) -> None:
    """None is a recovery, so the pauses grow: half a second, one and two."""
    bot.ping("steady")
    bot.settle()
    world.service.flaps, start = 2, time.monotonic()
    world.drop()
    bot.ping("flapped")
    require(time.monotonic() - start >= 3.5, "it took each for a recovery")


if __name__ == "__main__":
    own = [acknowledged_only_when_stored, fragments_and_a_repeat, topics_and_replies, a_picture_each_way, a_lost_answer]
    own += [the_token_is_renewed, a_rate_limit, pings_as_the_pong_asks, connections_that_end_at_once, a_revoked_key]
    conform(FeishuWorld(), *CASES, no_address_is_there_to_fetch, *own)
