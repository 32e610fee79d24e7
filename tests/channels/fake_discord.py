"""A strict fake of Discord's gateway and REST API. `just interop` checks it with discord.py."""

import itertools
import json
import re
import time
from dataclasses import dataclass, field
from urllib.parse import unquote

from apps import CASES, App, AppWorld, Message, Refusal, a_full_disk, a_lost_answer, a_revoked_key, check, restart, use
from suite import Bot, conform, eventually
from wire import WebSocket, respond
from world import Chat, Shown

from model import Reply
from rig import require
from server import Exchange, Json

TOKEN = "MTAwMA.fake-discord.token"
BOT, OWNER, STRANGER, GUILD = "900000000000001000", "900000000000001001", "900000000000002002", "3000"
GROUP, THREAD, ELSEWHERE = "4001", "4002", "4003"
ROOMS = {OWNER: "5001", STRANGER: "5002"}
CHANNELS = {GROUP: (0, "4000"), THREAD: (11, GROUP), ELSEWHERE: (0, "4000")}
OWN_ROLE, OTHER_ROLE = "6001", "6002"
MESSAGE_INTENTS = 1 << 9 | 1 << 12 | 1 << 15


def user(id: str) -> Json:
    name = {BOT: "pea", OWNER: "anna"}.get(id, "ben")
    return {"id": id, "username": name, "global_name": None, "discriminator": "0", "avatar": None, "bot": id == BOT}


def channel(id: str) -> Json:
    if id in CHANNELS:
        return {"id": id, "type": CHANNELS[id][0], "parent_id": CHANNELS[id][1], "guild_id": GUILD}
    return {"id": id, "type": 1, "recipients": [user(who) for who, room in ROOMS.items() if room == id]}


def rendered(content: str) -> str:
    """Without its markup, as the apps show it."""
    marks = r"```(?:[\w+#.-]*\n)?(.+?)\n?```|`([^`]+)`|\\([^\w\s]|_)|<(https?://[^\s>]+)>|\*|~~|\|\|"
    return re.sub(marks, lambda it: "".join(it.groups("")), content, flags=re.S).replace("\u200b", "")


@dataclass
class Session:
    id: str
    socket: WebSocket
    events: list[str] = field(default_factory=list)

    def dispatch(self, name: str, data: Json) -> None:
        self.events.append(json.dumps({"op": 0, "t": name, "s": len(self.events) + 1, "d": data}))
        self.socket.send(self.events[-1])


class Discord(App):
    def __init__(self) -> None:
        self.ids = map(str, itertools.count(1_300_000_000_000_000_000))
        self.session: Session | None = None
        self.logins: list[str] = []
        self.identified = -60.0
        self.identifies_left = 1000
        self.has_intent = True
        self.heartbeat_ms, self.heartbeats = 41_250, 0
        # A connection that has died without a word.
        self.dead: WebSocket | None = None
        self.presses: set[str] = set()
        self.nonces: dict[str, Json] = {}
        self.polls: list[Json] = []
        # Messages to a channel in a second, and for each channel when its second ends and its count.
        self.allowance = 1000
        self.buckets: dict[str, tuple[float, int]] = {}
        # How long the next message is told to wait for the global limit, and when that ends.
        self.global_wait, self.global_end = 0.0, 0.0
        super().__init__()
        self.gateway = self.url.replace("http", "ws")

    def dispatch(self, name: str, data: Json) -> None:
        with self.lock:
            if self.session:
                self.session.dispatch(name, data)

    def message(self, room: str, author: str, content: str) -> Json:
        mentions = [user(id) for id in re.findall(r"<@!?(\d+)>", content)]
        return {
            **{"id": next(self.ids), "channel_id": room, "author": user(author), "content": content, "type": 0},
            **{"mentions": mentions, "mention_roles": [], "mention_everyone": False, "attachments": [], "embeds": []},
            **{"timestamp": "2026-01-01T00:00:00+00:00", "edited_timestamp": None, "tts": False, "pinned": False},
            **({"guild_id": GUILD} if room in CHANNELS else {}),
        }

    def serve(self, exchange: Exchange) -> None:
        if exchange.headers.get("Upgrade", "").lower() == "websocket":
            return self.converse(exchange)
        if exchange.route in self.files:
            if "Authorization" in exchange.headers:
                self.refused.append("the token went to the CDN")
            return respond(exchange, 200, self.files[exchange.route])
        is_press = exchange.route.startswith("/api/v10/interactions/")
        if not is_press and (self.is_revoked or exchange.headers["Authorization"] != f"Bot {TOKEN}"):
            return respond(exchange, 401, {"message": "401: Unauthorized", "code": 0})
        try:
            with self.lock:
                check(
                    is_press or exchange.headers["User-Agent"].startswith("DiscordBot ("), 40333, "no valid User-Agent"
                )
                self.route(exchange)
        except Refusal as refusal:
            self.refused.append(f"{exchange.command} {exchange.route}: {refusal.why}")
            respond(exchange, 400, {"message": refusal.why, "code": refusal.code})

    def route(self, exchange: Exchange) -> None:
        body, answer = exchange.params(), None
        match exchange.command, *map(unquote, exchange.route.removeprefix("/api/v10/").split("/")):
            case "GET", "users", "@me":
                answer = user(BOT)
            case "GET", "oauth2", "applications", "@me":
                answer = {"id": BOT, "name": "pea", "description": "", "icon": None, "verify_key": "", "flags": 0}
                answer |= {"bot_public": False, "bot_require_code_grant": False, "owner": user(OWNER)}
            case "GET", "gateway", "bot":
                limit = {"total": 1000, "remaining": self.identifies_left, "reset_after": 3600000, "max_concurrency": 1}
                answer = {"url": self.gateway, "shards": 1, "session_start_limit": limit}
            case "POST", "users", "@me", "channels":
                check(str(body["recipient_id"]) in ROOMS, 50033, "invalid recipient")
                answer = channel(ROOMS[str(body["recipient_id"])])
            case "GET", "guilds", "3000", "roles":
                return respond(exchange, 200, [{"id": OTHER_ROLE}, {"id": OWN_ROLE, "tags": {"bot_id": BOT}}])
            case "GET", "channels", room:
                answer = channel(room)
            case "POST", "channels", _, "typing":
                pass
            case "POST", "channels", room, "messages":
                return self.limited(exchange, room, body)
            case "PATCH", "channels", room, "messages", id:
                self.find(id, 10008).shown = self.read(body)
                answer = self.message(room, BOT, body["content"]) | {"id": id}
            case "DELETE", "channels", _, "messages", id:
                self.messages.remove(self.find(id, 10008))
            case "PUT", "channels", _, "messages", id, "reactions", emoji, "@me":
                self.find(id, 10008).reactions.append(emoji)
            case "DELETE", "channels", _, "messages", id, "reactions", emoji, "@me":
                self.find(id, 10008).reactions.remove(emoji)
            case "POST", "interactions", id, token, "callback":
                check(id in self.presses and token == f"token-{id}" and body["type"] == 6, 10062, "unknown interaction")
                self.presses.remove(id)
                answer = {"interaction": {"id": id, "type": 3}} if body.get("with_response") else None
            case _:
                raise Refusal(0, "no such route")
        respond(exchange, 200 if answer else 204, answer)

    def limited(self, exchange: Exchange, room: str, body: Json) -> None:
        now = time.monotonic()
        check(now >= self.global_end, 0, "a call while the global limit held")
        if wait := self.global_wait:
            self.global_wait, self.global_end = 0, now + wait
            return respond(
                exchange, 429, {"message": "You are being rate limited.", "retry_after": wait, "global": True}
            )
        end, count = bucket if (bucket := self.buckets.get(room, (0.0, 0)))[0] > now else (now + 1, 0)
        check(count < self.allowance, 0, "a call on an empty bucket")
        self.buckets[room] = end, count + 1
        limits = {"Limit": self.allowance, "Remaining": self.allowance - count - 1, "Bucket": "abcd1234"}
        limits |= {"Reset-After": f"{end - now + 0.001:.3f}", "Reset": time.time() + end - now}
        message = self.create(room, body)
        if not self.has_lost(exchange):
            respond(exchange, 200, message, {f"X-RateLimit-{name}": str(value) for name, value in limits.items()})

    def create(self, room: str, form: Json) -> Json:
        body = json.loads(form["payload_json"]) if "payload_json" in form else form
        nonce = str(body.get("nonce", ""))
        check(room in CHANNELS or room in ROOMS.values(), 10003, "unknown channel")
        check(len(nonce) <= 25, 50035, "the nonce is too long")
        if body.get("enforce_nonce") and nonce in self.nonces:
            return self.nonces[nonce]
        shown = self.read(body)
        shown.file = form.get("files[0]")
        check(shown.text.strip() or shown.file is not None or body.get("poll"), 50006, "an empty message")
        self.polls += [body["poll"]] if body.get("poll") else []
        self.nonces[nonce] = message = self.message(room, BOT, body.get("content") or "")
        self.messages.append(Message(message["id"], room, shown))
        self.dispatch("MESSAGE_CREATE", message)
        return message

    def read(self, body: Json) -> Shown:
        content, rows = body.get("content") or "", [row["components"] for row in body.get("components") or []]
        buttons = [button for row in rows for button in row]
        check(len(content) <= 2000, 50035, "over 2000 characters")
        check(len(rows) <= 5 and all(len(row) <= 5 for row in rows), 50035, "too many buttons")
        check(all(len(it["label"]) <= 80 and len(it["custom_id"]) <= 100 for it in buttons), 50035, "a long button")
        check(len({it["custom_id"] for it in buttons}) == len(buttons), 50035, "a custom_id is there twice")
        check("://" not in content or body.get("flags", 0) & 4, 0, "Discord would fetch a link")
        pings = bool(re.search("@(everyone|here)|<@", content)) and body.get("allowed_mentions") != {"parse": []}
        return Shown(rendered(content), {it["label"]: it["custom_id"] for it in buttons}, pings=pings)

    def converse(self, exchange: Exchange) -> None:
        query, socket = exchange.params(), WebSocket(exchange)
        if (query.get("v"), query.get("encoding")) != ("10", "json"):
            return socket.close(4012)
        socket.send(json.dumps({"op": 10, "d": {"heartbeat_interval": self.heartbeat_ms}, "s": None, "t": None}))
        while (frame := socket.receive()) is not None:
            with self.lock:
                if code := socket is not self.dead and self.obey(socket, exchange.route, json.loads(frame)):
                    return socket.close(code)

    def obey(self, socket: WebSocket, route: str, frame: Json) -> int | None:
        """Gives the code to close with."""
        op, data, session = frame["op"], frame["d"], self.session
        if op == 1:
            self.heartbeats += 1
            socket.send(json.dumps({"op": 11}))
        elif op not in (2, 6):
            self.refused.append(f"opcode {op}")
            return 4001
        elif self.is_revoked or data["token"] != TOKEN:
            return 4004
        elif op == 2:
            return self.identify(socket, data)
        elif not session or data["session_id"] != session.id or route.strip("/") != "resume":
            socket.send(json.dumps({"op": 9, "d": False}))
        elif data["seq"] > len(session.events):
            self.refused.append("a sequence number from the future")
            return 4007
        else:
            session.socket = socket
            for event in session.events[data["seq"] :]:
                socket.send(event)
            session.dispatch("RESUMED", {})
            self.logins.append("resume")
        return None

    def identify(self, socket: WebSocket, data: Json) -> int | None:
        if not self.has_intent:
            return 4014
        if time.monotonic() - self.identified < 4 or self.identifies_left < 5:
            self.refused.append("an identify over the limit")
        if data["intents"] & MESSAGE_INTENTS != MESSAGE_INTENTS or "os" not in data["properties"]:
            self.refused.append(f"an identify with {data}")
        self.identified, self.session = time.monotonic(), Session(next(self.ids), socket)
        ready = {"v": 10, "user": user(BOT), "guilds": [], "application": {"id": BOT, "flags": 0}}
        self.dispatch("READY", {**ready, "session_id": self.session.id, "resume_gateway_url": f"{self.gateway}/resume"})
        self.logins.append("identify")
        return None


class DiscordWorld(AppWorld):
    service: Discord
    channel, owner, group, secret, thumb = "discord", OWNER, GROUP, "token", "👍"
    rooms = {Chat.OWNER: ROOMS[OWNER], Chat.STRANGER: ROOMS[STRANGER], Chat.GROUP: GROUP}

    def __init__(self) -> None:
        self.service = Discord()
        self.keys = {"token": TOKEN, "api_root": f"{self.service.url}/api"}

    def write(self, room: str, text: str, who: str = OWNER, **more: object) -> None:
        self.service.dispatch("MESSAGE_CREATE", self.service.message(room, who, text) | more)

    def say(self, chat: Chat, text: str, mention: bool = False) -> None:
        self.write(
            self.rooms[chat], f"<@{BOT}> {text}" if mention else text, STRANGER if chat is Chat.STRANGER else OWNER
        )

    def send_file(self, name: str, content: bytes, caption: str) -> None:
        path = f"/attachments/{name}"
        self.service.files[path] = content
        url = f"{self.service.url}{path}?ex=1&hm=2"
        file = {"id": "1", "filename": name, "size": len(content), "url": url, "proxy_url": url}
        self.write(ROOMS[OWNER], caption, attachments=[file])

    def press(self, on: Shown, label: str) -> None:
        id, room = next(self.service.ids), ROOMS[OWNER]
        self.service.presses.add(id)
        press = {"id": id, "application_id": BOT, "type": 3, "token": f"token-{id}", "version": 1, "user": user(OWNER)}
        press |= {"channel_id": room, "channel": channel(room), "message": self.service.message(room, BOT, on.text)}
        press |= {"data": {"custom_id": on.buttons[label], "component_type": 2}, "attachment_size_limit": 20 << 20}
        self.service.dispatch("INTERACTION_CREATE", press)
        eventually(lambda: id not in self.service.presses, "the press was never answered")

    def next_login(self, frame: Json | None = None) -> str:
        """After a frame from the gateway, or else a cut."""
        logins, session = len(self.service.logins), self.service.session
        if frame and session:
            session.socket.send(json.dumps(frame))
        else:
            self.drop()
        return eventually(lambda: self.service.logins[logins:], "it never logged in again")[0]


def one_session_through_a_cut_and_a_restart(bot: Bot, world: DiscordWorld) -> None:
    require(world.service.logins == ["identify", "resume", "resume"], f"it logged in by {world.service.logins}")
    require(world.next_login({"op": 7, "d": None}) == "resume", "a request to reconnect ended the session")


def threads_and_replies(bot: Bot, world: DiscordWorld) -> None:
    world.write(THREAD, "ping-bot", mentions=[user(BOT)], author=user(STRANGER) | {"bot": True})
    world.write(THREAD, "ping-thread", type=19, referenced_message=world.service.message(THREAD, BOT, "said before"))
    (answer,) = eventually(lambda: world.service.holding("pong-thread."), "a reply in a thread had no answer")
    require(answer.room == THREAD and "said before" in bot.model.requests[-1].said, f"the answer is {answer}")
    require(not world.service.holding("pong-bot"), "another bot was heard")
    use(bot, "thread", {"action": "send", "target": f"channel:{GROUP}:topic:{THREAD}", "message": "inside"})
    use(bot, "astray", {"action": "send", "target": f"channel:{GROUP}:topic:{ELSEWHERE}", "message": "outside"})
    rooms = [world.service.rooms_of(word) for word in ("inside", "outside")]
    require(rooms == [[THREAD], []], f"they went to {rooms}")


def a_mention_of_its_role(bot: Bot, world: DiscordWorld) -> None:
    answers = len(bot.showing(Chat.GROUP, "a guest here"))
    for role, text in [(OTHER_ROLE, "ping-others"), (OWN_ROLE, "!whoami")]:
        world.write(GROUP, f"<@&{role}> {text}", mention_roles=[role])
    eventually(lambda: bot.showing(Chat.GROUP, "a guest here")[answers:], "its role did not count")
    bot.settle()
    require(not world.service.holding("pong-others"), "another role counted")


def an_id_is_no_path(bot: Bot, world: DiscordWorld) -> None:
    use(bot, "path", {"action": "delete", "messageId": ".."})
    require(not world.complaints(), f"it asked Discord: {world.complaints()}")


def a_new_channel_is_offered(bot: Bot, world: DiscordWorld) -> None:
    world.write(ELSEWHERE, f"<@{BOT}> hello")
    world.press(bot.expect(Chat.OWNER, "Shall I work in the group"), "Guests")
    bot.expect(Chat.OWNER, "is now a group of guests")
    world.write(ELSEWHERE, f"<@!{BOT}> ping-added")
    eventually(lambda: world.service.rooms_of("pong-added.") == [ELSEWHERE], "it does not work there")


def a_poll_and_a_reaction_to_it(bot: Bot, world: DiscordWorld) -> None:
    use(bot, "poll", {"action": "poll", "message": "Tea?", "options": ["Yes", "No"]})
    require([it["question"]["text"] for it in world.service.polls] == ["Tea?"], "there is no poll")
    bot.settle()
    reaction = {"user_id": OWNER, "channel_id": ROOMS[OWNER], "message_id": world.service.messages[-1].id}
    world.service.dispatch("MESSAGE_REACTION_ADD", {**reaction, "emoji": {"id": None, "name": "🎉"}})
    bot.ping("reacted")
    require("reacted with 🎉" in bot.model.requests[-1].said, "the model was not told of the reaction")


def rate_limits(bot: Bot, world: DiscordWorld) -> None:
    """The fake complains of any call that comes too soon."""
    bot.settle()
    world.service.buckets, world.service.allowance, world.service.global_wait = {}, 2, 1.5
    bot.model.script.append(Reply("word " * 1800 + "end-limited"))
    world.say(Chat.OWNER, "a lot")
    eventually(lambda: not world.service.global_wait, "nothing was sent")
    eventually(lambda: "waiting as discord asks" in bot.log.read_text(), "it did not wait")
    bot.ping("held", Chat.GROUP)
    bot.expect(Chat.OWNER, "end-limited")
    world.service.allowance = 1000


def heartbeats_find_a_dead_connection(bot: Bot, world: DiscordWorld) -> None:
    service = world.service
    service.heartbeat_ms = 1000
    world.next_login()
    beats, logins = service.heartbeats, len(service.logins)
    eventually(lambda: service.heartbeats >= beats + 2, "there were no heartbeats")
    service.heartbeat_ms, service.dead = 41_250, service.session.socket if service.session else None
    require(eventually(lambda: service.logins[logins:], "it stayed on") == ["resume"], "it did not resume")


def an_invalid_session(bot: Bot, world: DiscordWorld) -> None:
    world.service.session = None
    require(world.next_login() == "identify", "it did not log in anew")
    # At once a second time, which must wait its turn.
    require(world.next_login({"op": 9, "d": False}) == "identify", "it did not log in anew")
    bot.ping("anew")
    require("is lost" in bot.log.read_text(), "the gap was not logged")


def refused_logins_are_explained(bot: Bot, world: DiscordWorld) -> None:
    service = world.service
    for left, has_intent, remedy in [(3, True, "few more logins"), (1000, False, "Message Content Intent")]:
        bot.settle()
        bot.kill()
        service.identifies_left, service.has_intent, service.session = left, has_intent, None
        bot.fails_to_listen(remedy)
    service.has_intent, service.identified = True, -60
    restart(bot)


if __name__ == "__main__":
    own = [threads_and_replies, a_new_channel_is_offered, a_poll_and_a_reaction_to_it, a_lost_answer, rate_limits]
    own += [a_mention_of_its_role, an_id_is_no_path, a_full_disk]
    own += [heartbeats_find_a_dead_connection, an_invalid_session, refused_logins_are_explained, a_revoked_key]
    conform(DiscordWorld(), one_session_through_a_cut_and_a_restart, *CASES, *own)
