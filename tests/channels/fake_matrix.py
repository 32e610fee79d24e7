"""A strict Matrix homeserver: as much of the client-server API as the bot and the tests use. It keeps no keys."""

import json
import time
from urllib.parse import parse_qsl, unquote, urlsplit

from matrix_world import BOT, CASES, ENCRYPTION, PASSWORD, MatrixWorld
from suite import Bot, conform, eventually
from wire import Fake, respond
from world import Chat, World

from rig import require
from server import Exchange, Json

MEMBER = "m.room.member"


class Refusal(Exception):
    def __init__(self, status: int, code: str, **more: int) -> None:
        self.status, self.body = status, {"errcode": code, "error": code.lower(), **more}


def passes(event: Json, only: Json) -> bool:
    is_wanted = event["type"] in only.get("types", [event["type"]]) and "*" not in only.get("not_types", [])
    return is_wanted and event["sender"] in only.get("senders", [event["sender"]])


class Homeserver(Fake):
    """A token of the stream is `s` and a count of events."""

    def __init__(self) -> None:
        self.events: list[Json] = []
        self.states: dict[str, dict[tuple[str, str], Json]] = {}
        # Each with its user and device.
        self.tokens: dict[str, tuple[str, str]] = {}
        self.data: dict[tuple[str, ...], Json] = {}
        self.transactions: dict[tuple[str, ...], Json] = {}
        self.files: list[bytes] = []
        # A wait begins at a message's first try, so that even a slow bot meets it.
        self.is_limiting = False
        self.free_at: float | None = None
        super().__init__()

    def serve(self, exchange: Exchange) -> None:
        path = [unquote(step) for step in exchange.route.split("/")[1:]]
        token = exchange.headers.get("Authorization", "").removeprefix("Bearer ")
        answer: Json | list[Json]
        try:
            with self.changed:
                match path:
                    case ["store", number]:
                        if token:
                            self.refused.append("a token went to the file store")
                        return respond(exchange, 200, self.files[int(number)])
                    case ["_matrix", "client", "v3", "register" | "login"]:
                        answer = self.log_in(json.loads(exchange.raw))
                    case _ if token not in self.tokens:
                        raise Refusal(401, "M_UNKNOWN_TOKEN")
                    case ["_matrix", "client", "v1", "media", "download", "matrix.test", number]:
                        if self.tokens[token][0] != BOT:
                            return respond(exchange, 200, self.files[int(number)])
                        return respond(exchange, 307, None, {"Location": f"{self.url}/store/{number}"})
                    case ["_matrix", "media", "v3", "upload"]:
                        self.files.append(exchange.raw)
                        answer = {"content_uri": f"mxc://matrix.test/{len(self.files) - 1}"}
                    case _:
                        answer = self.answer(exchange, path[1:], *self.tokens[token])
            respond(exchange, 200, answer)
        except Refusal as refusal:
            if refusal.status in (400, 413):
                self.refused.append(f"{refusal.body['errcode']}: {exchange.command} {exchange.path}")
            respond(exchange, refusal.status, refusal.body)

    def log_in(self, wish: Json) -> Json:
        user = f"@{wish.get('username') or wish['identifier']['user']}:matrix.test"
        if wish["password"] != PASSWORD:
            raise Refusal(403, "M_FORBIDDEN")
        token = f"token-{time.monotonic_ns()}"
        self.tokens[token] = user, wish.get("device_id", token)
        return {"user_id": user, "access_token": token}

    def answer(self, exchange: Exchange, path: list[str], user: str, device: str) -> Json | list[Json]:
        query, body = dict(parse_qsl(urlsplit(exchange.path).query)), json.loads(exchange.raw or "{}")
        match exchange.command, *path[1:]:
            case "GET", "v3", "account", "whoami":
                return {"user_id": user}
            case "GET", "v1", "media", "config":
                return {"m.upload.size": 400_000}
            case "GET", "v3", "sync":
                return self.sync(user, query)
            case "GET", "v3", "joined_rooms":
                return {"joined_rooms": [room for room in self.states if self.membership(room, user) == "join"]}
            case "PUT", "v3", "profile" | "user", owner, *rest if owner == user:
                self.data[user, *(rest if path[2] == "user" else [])] = body
                return {}
            case "GET", "v3", "profile" | "user", owner, *rest if owner == user:
                if (user, *rest) not in self.data:
                    raise Refusal(404, "M_NOT_FOUND")
                return self.data[user, *rest]
            case "POST", "v3", "createRoom":
                self.states[room := f"!Room{len(self.states)}:matrix.test"] = {}
                self.add(room, user, MEMBER, {"membership": "join"}, user)
                self.add(room, user, "m.room.join_rules", {"join_rule": "invite"}, "")
                for event in body.get("initial_state", []):
                    self.add(room, user, event["type"], event["content"], "")
                # As in Synapse, a sync can see the room before anyone is invited.
                self.changed.wait_for(lambda: user != BOT, 0.3)
                for invited in body["invite"]:
                    self.add(room, user, MEMBER, {"membership": "invite"}, invited)
                return {"room_id": room}
            case "POST", "v3", "join", room if self.membership(room, user) in ("invite", "join"):
                return self.add(room, user, MEMBER, {"membership": "join"}, user)
            case _, _, "join" | "rooms", room, *_ if self.membership(room, user) != "join":
                raise Refusal(403, "M_FORBIDDEN")
            case "PUT", "v3", "rooms", room, "send" | "redact" as verb, subject, _:
                if (key := (user, device, *path)) not in self.transactions:
                    self.transactions[key] = self.post(room, user, verb, subject, body)
                return self.transactions[key]
            case "PUT", "v3", "rooms", _, "typing", typist if typist == user:
                return {}
            case "POST", "v3", "rooms", room, "invite":
                return self.add(room, user, MEMBER, {"membership": "invite"}, body["user_id"])
            case "GET", "v3", "rooms", room, "state":
                return list(self.states[room].values())
            case "PUT", "v3", "rooms", room, "state", kind, "":
                return self.add(room, user, kind, body, "")
            case "GET", "v3", "rooms", room, "state", kind, "":
                if (kind, "") not in self.states[room]:
                    raise Refusal(404, "M_NOT_FOUND")
                return dict(self.states[room][kind, ""]["content"])
            case "GET", "v3", "rooms", _, "event", event_id:
                return self.events[int(event_id[1:])]
            case "GET", "v3", "rooms", room, "messages" if query["dir"] == "b":
                start, end = int(query.get("to", "s0")[1:]), int(query.get("from", f"s{len(self.events)}")[1:])
                chunk = self.timeline(room, start, end, json.loads(query["filter"]))[::-1][: int(query["limit"])]
                return {"chunk": chunk} | ({"end": f"s{chunk[-1]['event_id'][1:]}"} if chunk else {})
            case "GET", "v1", "rooms", room, "relations", event_id, "m.annotation":
                reactions = self.timeline(room, 0, len(self.events), {"types": ["m.reaction"]})
                return {"chunk": [it for it in reactions if f'"{event_id}"' in json.dumps(it["content"])]}
        raise Refusal(400, "M_UNRECOGNIZED")

    def post(self, room: str, user: str, verb: str, subject: str, content: Json) -> Json:
        if user == BOT and self.is_limiting:
            self.free_at = self.free_at or time.monotonic() + 1
            if (wait := self.free_at - time.monotonic()) > 0:
                raise Refusal(429, "M_LIMIT_EXCEEDED", retry_after_ms=int(wait * 1000))
            self.free_at = None
        if len(json.dumps(content, ensure_ascii=False).encode()) > 64_000:
            raise Refusal(413, "M_TOO_LARGE")
        if subject == "m.room.message" and not {"body", "msgtype"} <= content.keys():
            raise Refusal(400, "M_BAD_JSON")
        if verb == "redact":
            self.events[int(subject[1:])]["content"] = {}
        return self.add(room, user, subject if verb == "send" else "m.room.redaction", content)

    def add(self, room: str, sender: str, kind: str, content: Json, state_key: str | None = None) -> Json:
        event: Json = {"event_id": f"${len(self.events)}", "room_id": room, "sender": sender, "type": kind}
        event |= {"content": content, "origin_server_ts": len(self.events)}
        if state_key is not None:
            before = self.states[room].get((kind, state_key))
            event |= {"state_key": state_key, "unsigned": {"prev_content": before["content"]} if before else {}}
            self.states[room][kind, state_key] = event
        self.events.append(event)
        self.changed.notify_all()
        return {"event_id": event["event_id"]}

    def membership(self, room: str, user: str) -> str | None:
        event = self.states.get(room, {}).get((MEMBER, user))
        return event["content"]["membership"] if event else None

    def timeline(self, room: str, start: int, end: int, only: Json) -> list[Json]:
        return [it for it in self.events[start:end] if it["room_id"] == room and passes(it, only)]

    def sync(self, user: str, query: dict[str, str]) -> Json:
        since, only = int(query.get("since", "s0")[1:]), json.loads(query["filter"])["room"]["timeline"]
        self.changed.wait_for(lambda: len(self.events) > since, int(query["timeout"]) / 1000)
        rooms: Json = {"join": {}, "invite": {}}
        for room, state in self.states.items():
            if not (ours := state.get((MEMBER, user))):
                continue
            is_new = int(ours["event_id"][1:]) >= since
            if ours["content"]["membership"] == "invite" and is_new:
                rooms["invite"][room] = {"invite_state": {"events": [ours]}}
            # A room that was just joined comes with its history.
            events = self.timeline(room, 0 if is_new else since, len(self.events), only)
            if ours["content"]["membership"] == "join" and (latest := events[-only.get("limit", 10) :]):
                limited, before = is_new or latest != events, f"s{latest[0]['event_id'][1:]}"
                rooms["join"][room] = {"timeline": {"events": latest, "limited": limited, "prev_batch": before}}
        return {"next_batch": f"s{len(self.events)}", "rooms": rooms}


class FakeWorld(MatrixWorld):
    uploads_by_http = True

    def __init__(self) -> None:
        self.server = Homeserver()
        super().__init__(urlsplit(self.server.url).port or 0)

    def complaints(self) -> list[str]:
        return self.server.refused

    def limit_rate(self, is_on: bool) -> None:
        self.server.is_limiting, self.server.free_at = is_on, None


def too_much_at_once(bot: Bot, world: World) -> None:
    bot.settle()
    bot.kill()
    for _ in range(12):
        world.say(Chat.GROUP, "x" * 60_000)
    world.say(Chat.OWNER, "ping-flooded")
    bot.start()
    bot.expect(Chat.OWNER, "pong-flooded.")


def an_encrypted_room_and_no_keys(bot: Bot, world: World) -> None:
    assert isinstance(world, FakeWorld)
    room = world.anna.make_room(BOT, is_direct=True, initial_state=[ENCRYPTION])
    notice = eventually(lambda: world.anna.from_bot(room), "no notice came")[0]["content"]["body"]
    require("I cannot read this encrypted room" in notice, f"the notice: {notice}")
    world.anna.send(room, {"algorithm": "m.megolm.v1.aes-sha2", "ciphertext": "AwgA"}, "m.room.encrypted")
    bot.ping("unencrypted")
    require(len(world.anna.from_bot(room)) == 1, "the notice came twice, or the room was used")


def a_login_that_ends(bot: Bot, world: World) -> None:
    assert isinstance(world, FakeWorld)
    with world.server.changed:
        world.server.tokens = {token: it for token, it in world.server.tokens.items() if it[1] != "PEACLAW"}
    bot.ping("again")
    bot.settle()
    world.login = "user = 'pea'\npassword = 'not-this'"
    bot.fails_to_listen("check matrix.user and matrix.password")
    world.login = "access_token = 'expired'"
    bot.fails_to_listen("renew matrix.access_token")
    require(PASSWORD not in bot.log.read_text(), "the password is in the log")


def previews_are_turned_off(_: Bot, world: World) -> None:
    """Here the bot may change any room's settings."""
    assert isinstance(world, FakeWorld)
    path = f"rooms/{world.room(Chat.OWNER)}/state/org.matrix.room.preview_urls/"
    require(world.anna.call("GET", path) == {"disable": True}, "links are previewed in the owner's room")


if __name__ == "__main__":
    own = previews_are_turned_off, too_much_at_once, an_encrypted_room_and_no_keys, a_login_that_ends
    conform(FakeWorld(), *CASES, *own)
