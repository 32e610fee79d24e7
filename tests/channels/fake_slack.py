"""A strict fake of Slack's Socket Mode and Web API. `just interop` checks it with slack_sdk."""

import itertools
import json
import re
import ssl
import time
from html import escape

from apps import CASES, App, AppWorld, Message, Refusal, a_revoked_key, check, failing_store, problem, restart
from suite import Bot, conform, eventually
from wire import WebSocket, respond
from world import Chat, Shown

from rig import require, scratch, serve_tls
from server import Exchange, Json

BOT_TOKEN, APP_TOKEN = "xoxb-1-fake-bot-token", "xapp-1-fake-app-token"
BOT, OWNER, STRANGER, GROUP = "U0000PEA1", "U00001001", "U00002002", "C00004001"
ROOMS = {OWNER: "D00005001", STRANGER: "D00005002"}
SECTIONS = ("rich_text_section", "rich_text_quote", "rich_text_preformatted")


def read(arguments: Json) -> Shown:
    blocks, text = arguments.get("blocks") or [], arguments.get("text") or ""
    blocks = json.loads(blocks) if isinstance(blocks, str) else blocks
    check(blocks or text, "no_text")
    check(len(text) <= 4000, "msg_too_long")
    lines, buttons, pings = [], {}, bool(re.search("<[!@]", text))
    for block in blocks:
        check(block["type"] in ("rich_text", "actions") and block["elements"], "invalid_blocks")
        for part in block["elements"]:
            if block["type"] == "actions":
                check(len(block["elements"]) <= 25 and len(part["text"]["text"]) <= 75, "invalid_blocks")
                buttons[part["text"]["text"]] = part["value"]
                continue
            elements = part["elements"]
            check(part["type"] in SECTIONS and elements and all(it.get("text") for it in elements), "invalid_blocks")
            pings |= any(it["type"] not in ("text", "link") for it in elements)
            lines.append("".join(it["text"] for it in elements))
    shown = Shown("\n".join(lines) or text, buttons, pings=pings)
    unfurls = [arguments.get(name) for name in ("unfurl_links", "unfurl_media")] != ["false", "false"]
    check(not (unfurls and "://" in shown.text), "it would fetch a link")
    return shown


class Slack(App):
    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.numbers = itertools.count(1)
        self.sockets: list[WebSocket] = []
        self.tickets: set[str] = set()
        self.unacknowledged: dict[str, Json] = {}
        # The promised length of each upload.
        self.lengths: dict[str, int] = {}
        # How long the next message is told to wait, and when that ends.
        self.retry_after, self.wait_end = 0, 0.0
        super().__init__(tls)

    def timestamp(self) -> str:
        return f"1767225600.{next(self.numbers):06}"

    def push(self, kind: str, payload: Json, attempt: int = 0) -> None:
        with self.lock:
            id = f"envelope-{next(self.numbers)}"
            envelope = {"envelope_id": id, "type": kind, "payload": payload, "accepts_response_payload": False}
            self.unacknowledged[id] = envelope = envelope | {"retry_attempt": attempt, "retry_reason": ""}
            for socket in self.sockets[-1:]:
                socket.send(json.dumps(envelope))

    def event(self, event: Json) -> None:
        wrapper = {"type": "event_callback", "team_id": "T1", "event_id": f"Ev{next(self.numbers)}"}
        self.push("events_api", {**wrapper, "event": event})

    def serve(self, exchange: Exchange) -> None:
        token, route = exchange.headers.get("Authorization", "").removeprefix("Bearer "), exchange.route
        if route == "/link/":
            return self.converse(exchange)
        if route.startswith("/files-pri/"):
            return respond(exchange, 200, self.files[route]) if token == BOT_TOKEN else respond(exchange, 302)
        if route.startswith("/upload/v1/"):
            self.files[route.removeprefix("/upload/v1/")] = exchange.raw
            return respond(exchange, 200, b"OK - %d" % len(exchange.raw))
        method = route.removeprefix("/api/")
        if self.is_revoked or token != (APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN):
            return respond(exchange, 200, {"ok": False, "error": "invalid_auth"})
        try:
            with self.lock:
                if method == "chat.postMessage" and (wait := self.retry_after):
                    self.retry_after, self.wait_end = 0, time.monotonic() + wait
                    return respond(exchange, 429, {"ok": False, "error": "ratelimited"}, {"Retry-After": str(wait)})
                is_json = "json" in exchange.headers.get("Content-Type", "")
                check(not (is_json and method in ("users.info", "files.getUploadURLExternal")), "invalid_arguments")
                respond(exchange, 200, {"ok": True, **self.call(method, exchange.params())})
        except Refusal as refusal:
            self.refused.append(f"{method}: {refusal.code}")
            respond(exchange, 200, {"ok": False, "error": refusal.code})

    def call(self, method: str, arguments: Json) -> Json:
        room, id = arguments.get("channel") or arguments.get("channel_id"), f"F{next(self.numbers)}"
        check(room in (None, GROUP, *ROOMS.values()), "channel_not_found")
        match method:
            case "auth.test":
                return {"user": "pea", "user_id": BOT, "team": "Home", "team_id": "T1", "bot_id": "B1"}
            case "apps.connections.open":
                self.tickets.add(id)
                return {"url": f"{self.url.replace('http', 'ws')}/link/?ticket={id}&app_id=A1"}
            case "users.info":
                return {"user": {"id": arguments["user"], "name": "anna", "real_name": "Anna A"}}
            case "conversations.open":
                check(arguments["users"] in ROOMS, "user_not_found")
                return {"channel": {"id": ROOMS[arguments["users"]]}}
            case "chat.postMessage":
                check(time.monotonic() >= self.wait_end, "a call before Retry-After")
                return {"channel": room, "ts": self.post(str(room), read(arguments), arguments.get("thread_ts"))}
            case "chat.update":
                self.find(arguments["ts"], "message_not_found").shown = read(arguments)
            case "chat.delete":
                self.messages.remove(self.find(arguments["ts"], "message_not_found"))
            case "reactions.add":
                check(arguments["name"].isascii(), "invalid_name")
                self.find(arguments["timestamp"], "message_not_found").reactions.append(arguments["name"])
            case "reactions.remove":
                self.find(arguments["timestamp"], "message_not_found").reactions.remove(arguments["name"])
            case "files.getUploadURLExternal":
                check(arguments.get("filename") and int(arguments["length"]), "invalid_arguments")
                self.lengths[id] = int(arguments["length"])
                return {"file_id": id, "upload_url": f"{self.url}/upload/v1/{id}"}
            case "files.completeUploadExternal":
                (file,) = json.loads(arguments["files"])
                check(len(self.files.get(file["id"], b"")) == self.lengths.pop(file["id"], None), "file_not_found")
                self.post(str(room), Shown("", file=self.files[file["id"]]), arguments.get("thread_ts"))
                return {"files": [file]}
            case _:
                raise Refusal("unknown_method")
        return {}

    def post(self, room: str, shown: Shown, thread: str | None) -> str:
        self.messages.append(Message(ts := self.timestamp(), room, shown, thread))
        self.event({"type": "message", "user": BOT, "bot_id": "B1", "channel": room, "ts": ts, "text": shown.text})
        return ts

    def converse(self, exchange: Exchange) -> None:
        with self.lock:
            if (ticket := exchange.params().get("ticket")) not in self.tickets:
                self.refused.append("a ticket was used twice")
                return respond(exchange, 401)
            self.tickets.remove(ticket)
            self.sockets.append(socket := WebSocket(exchange))
            hello = {"type": "hello", "num_connections": len(self.sockets), "connection_info": {"app_id": "A1"}}
            socket.send(json.dumps(hello))
            # The real retries come by the clock, and only for events.
            for id in list(self.unacknowledged) if len(self.sockets) == 1 else []:
                envelope = self.unacknowledged.pop(id)
                if envelope["type"] == "events_api":
                    self.push("events_api", envelope["payload"], envelope["retry_attempt"] + 1)
        while (frame := socket.receive()) is not None:
            with self.lock:
                self.unacknowledged.pop(json.loads(frame)["envelope_id"], None)
        with self.lock:
            self.sockets = [it for it in self.sockets if it is not socket]

    def drop(self) -> None:
        with self.lock:
            self.sockets = []
            super().drop()


class SlackWorld(AppWorld):
    service: Slack
    channel, owner, group, secret, thumb = "slack", OWNER, GROUP, "app_token", "+1"
    rooms = {Chat.OWNER: ROOMS[OWNER], Chat.STRANGER: ROOMS[STRANGER], Chat.GROUP: GROUP}

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.service = Slack(tls)
        self.keys = {"bot_token": BOT_TOKEN, "app_token": APP_TOKEN, "api_root": f"{self.service.url}/api"}

    def message(self, chat: Chat, text: str) -> Json:
        who, kind = STRANGER if chat is Chat.STRANGER else OWNER, "channel" if chat is Chat.GROUP else "im"
        place = {"channel": self.rooms[chat], "channel_type": kind, "ts": self.service.timestamp()}
        return {"type": "message", "user": who, "text": escape(text, quote=False), **place}

    def say(self, chat: Chat, text: str, mention: bool = False) -> None:
        # Slack's apps send nothing that begins with a slash.
        message = self.message(chat, re.sub("^/", "!", text))
        if mention:
            message["text"] = f"<@{BOT}> {message['text']}"
            self.service.event(
                {key: it for key, it in message.items() if key != "channel_type"} | {"type": "app_mention"}
            )
        self.service.event(message)

    def send_file(self, name: str, content: bytes, caption: str, host: str | None = None) -> None:
        path = f"/files-pri/T1-F1/{name}"
        self.service.files[path] = content
        file = {"id": "F1", "name": name, "mimetype": "application/octet-stream"}
        files = [{**file, "url_private": (host or self.service.url) + path}]
        self.service.event(self.message(Chat.OWNER, caption) | {"subtype": "file_share", "files": files})

    def press(self, on: Shown, label: str) -> None:
        action = {"type": "button", "action_id": "a", "value": on.buttons[label], "action_ts": self.service.timestamp()}
        place = {"user": {"id": OWNER}, "channel": {"id": ROOMS[OWNER]}, "message": {"user": BOT, "bot_id": "B1"}}
        self.service.push("interactive", {"type": "block_actions", **place, "actions": [action]})


def acknowledged_only_when_stored(bot: Bot, world: SlackWorld) -> None:
    def waiting() -> str:
        with world.service.lock:
            return json.dumps(world.service.unacknowledged)

    eventually(lambda: waiting() == "{}", "an envelope was never acknowledged")
    with failing_store(bot):
        world.say(Chat.OWNER, "ping-unstored")
        world.service.event({"type": "team_join"})
        eventually(lambda: "team_join" not in waiting(), "it stopped reading")
        require("ping-unstored" in waiting(), "a message was acknowledged and not stored")
    bot.expect(Chat.OWNER, "pong-unstored.")
    eventually(lambda: waiting() == "{}", "an envelope was never acknowledged")


def retries_and_twins_count_once(bot: Bot, world: SlackWorld) -> None:
    require(len(bot.showing(Chat.GROUP, "a guest here")) == 1, "both twins of a mention were answered")
    message = world.message(Chat.OWNER, "ping-retried")
    world.service.event(message)
    bot.expect(Chat.OWNER, "pong-retried.")
    bot.settle()
    restart(bot)
    world.service.event(message)
    bot.ping("later")
    require(len(bot.showing(Chat.OWNER, "pong-retried")) == 1, "a retry was answered")


def threads_and_reactions(bot: Bot, world: SlackWorld) -> None:
    (parent,) = world.service.holding("pong-group.")
    item = {"type": "message", "channel": ROOMS[OWNER], "ts": world.service.holding("pong-later.")[0].id}
    world.service.event(world.message(Chat.GROUP, "ping-thread") | {"thread_ts": parent.id, "parent_user_id": BOT})
    (answer,) = eventually(lambda: world.service.holding("pong-thread."), "a reply in our thread had no answer")
    require((answer.room, answer.thread) == (GROUP, parent.id), f"the answer is {answer}")
    world.service.event({"type": "reaction_added", "user": OWNER, "reaction": "tada", "item": item, "event_ts": "1.1"})
    bot.ping("reacted")
    require("Anna A (U00001001) reacted with :tada:" in bot.model.requests[-1].said, "the reaction was not told")


def a_refresh_leaves_no_gap(bot: Bot, world: SlackWorld) -> None:
    service, log = world.service, len(bot.log.read_text())
    (old,) = service.sockets
    old.send(json.dumps({"type": "disconnect", "reason": "warning"}))
    # This one is never sent again, so it must be read from the connection that is ending.
    last = {"type": "event_callback", "event": world.message(Chat.OWNER, "ping-old")}
    old.send(json.dumps({"envelope_id": "last", "type": "events_api", "payload": last}))
    old.send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))
    bot.expect(Chat.OWNER, "pong-old.")
    eventually(lambda: len(service.sockets) == 1 and old not in service.sockets, "it kept the old connection")
    bot.ping("new")
    require("listening" not in bot.log.read_text()[log:], "a refresh counted as an outage")


def retry_after(bot: Bot, world: SlackWorld) -> None:
    bot.settle()
    world.service.retry_after = 2
    bot.ping("waited")
    require(world.service.wait_end, "it was never told to wait")


def the_token_stays_at_slack(bot: Bot, world: SlackWorld) -> None:
    other = Slack()
    world.send_file("linked.bin", b"data", "", other.url)
    bot.expect(Chat.OWNER, "it is not kept at Slack")
    require(other.connections == 0, "it called another host")


def socket_mode_turned_off(bot: Bot, world: SlackWorld) -> None:
    bot.settle()
    world.service.sockets[-1].send(json.dumps({"type": "disconnect", "reason": "link_disabled"}))
    eventually(lambda: "Socket Mode is off" in problem(bot), "the cause was not named")
    restart(bot)


def a_socket_over_tls(bot: Bot, world: SlackWorld) -> None:
    with scratch() as folder:
        secure = Bot(bot.binary, SlackWorld(serve_tls(folder)), folder)
        try:
            secure.start()
            secure.world.say(Chat.OWNER, "ping-records " + "长" * 9000)
            secure.expect(Chat.OWNER, "pong-records.")
            secure.settle()
            secure.world.drop()
            secure.ping("again")
        finally:
            secure.kill()


if __name__ == "__main__":
    own = [acknowledged_only_when_stored, retries_and_twins_count_once, threads_and_reactions, a_refresh_leaves_no_gap]
    own += [retry_after, the_token_stays_at_slack, socket_mode_turned_off, a_revoked_key, a_socket_over_tls]
    conform(SlackWorld(), *CASES, *own)
