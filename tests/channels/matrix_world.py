"""People on a Matrix homeserver, fake or real, and the cases that only Matrix has."""

import itertools
import json
import re
from typing import Any
from urllib.parse import quote
from urllib.request import Request, urlopen

from line import Line
from suite import Bot, Case, eventually
from world import Chat, Shown, World

from model import Reply
from rig import require
from server import Json

BOT, PASSWORD = "@pea:matrix.test", "a-good-password"
BY_PASSWORD = f"user = 'pea'\npassword = '{PASSWORD}'"
ENCRYPTION = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}


class Person:
    def __init__(self, url: str, name: str) -> None:
        self.url, self.token, self.numbers = url, "", itertools.count()
        wish = {"username": name, "password": PASSWORD, "auth": {"type": "m.login.dummy"}}
        account = self.call("POST", "register", wish)
        self.id: str = account["user_id"]
        self.token = account["access_token"]

    def fetch(self, method: str, path: str, body: bytes | None = None) -> bytes:
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        with urlopen(Request(f"{self.url}/{quote(path, '/?=&')}", body, headers, method=method)) as answer:
            return bytes(answer.read())

    def call(self, method: str, path: str, body: Json | None = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        return json.loads(self.fetch(method, f"_matrix/client/v3/{path}", data))

    def make_room(self, *invited: str, **more: Any) -> str:
        return str(self.call("POST", "createRoom", {"preset": "private_chat", "invite": invited, **more})["room_id"])

    def send(self, room: str, content: Json, kind: str = "m.room.message") -> str:
        return str(self.call("PUT", f"rooms/{room}/send/{kind}/{next(self.numbers)}", content)["event_id"])

    def say(self, room: str, text: str, more: Json | None = None) -> str:
        return self.send(room, {"msgtype": "m.text", "body": text, **(more or {})})

    def upload(self, content: bytes) -> Json:
        """Gives the fields by which a message names the file."""
        return {"url": json.loads(self.fetch("POST", "_matrix/media/v3/upload", content))["content_uri"]}

    def download(self, message: Json) -> bytes | None:
        path = message.get("url", "").replace("mxc://", "_matrix/client/v1/media/download/")
        return self.fetch("GET", path) if path else None

    def from_bot(self, room: str, kind: str = "m.room.message") -> list[Json]:
        only = json.dumps({"senders": [BOT], "types": [kind]})
        events = self.call("GET", f"rooms/{room}/messages?dir=b&limit=1000&filter={only}")["chunk"]
        return [it for it in reversed(events) if it["content"]]

    def accept_invitation(self) -> str:
        def invitations() -> list[str]:
            # Synapse keeps the answer to a request that it has seen.
            only = json.dumps({"room": {"timeline": {"limit": 1, "not_types": [str(next(self.numbers))]}}})
            return list(self.call("GET", f"sync?timeout=0&filter={only}").get("rooms", {}).get("invite", {}))

        room = eventually(invitations, f"{self.id} was never invited")[0]
        self.call("POST", f"join/{room}", {})
        return room


class MatrixWorld(World):
    channel, owner = "matrix", "@anna:matrix.test"

    def __init__(self, port: int, person: type[Person] = Person) -> None:
        self.url, self.line = f"http://127.0.0.1:{port}", Line(port)
        self.bot, self.anna, self.stranger = (person(self.url, name) for name in ("pea", "anna", "bert"))
        self.bot.call("PUT", f"profile/{BOT}/displayname", {"displayname": "Pea Claw"})
        self.login = f"access_token = '{self.bot.token}'"
        # Each chat's rooms, the one in use last. The bot is in the owner's already, and has to join the others.
        self.rooms = {chat: [self.person(chat).make_room(BOT)] for chat in (Chat.OWNER, Chat.STRANGER)}
        self.bot.call("POST", f"join/{self.room(Chat.OWNER)}", {})
        self.say(Chat.OWNER, "ping-history")
        self.rooms[Chat.GROUP] = [self.anna.make_room()]
        self.say(Chat.GROUP, "ping-history", mention=True)
        self.anna.call("POST", f"rooms/{self.room(Chat.GROUP)}/invite", {"user_id": BOT})

    def person(self, chat: Chat) -> Person:
        return self.stranger if chat is Chat.STRANGER else self.anna

    def room(self, chat: Chat) -> str:
        return self.rooms[chat][-1]

    def settings(self) -> str:
        server = f"homeserver = 'http://127.0.0.1:{self.line.port}'\n{self.login}"
        return f"[matrix]\n{server}\nallow_from = '{self.owner}'\ngroups = '{self.room(Chat.GROUP)}'"

    def say(self, chat: Chat, text: str, mention: bool = False) -> None:
        more = {"m.mentions": {"user_ids": [BOT] if mention else []}}
        self.person(chat).say(self.room(chat), f"Pea Claw: {text}" if mention else text, more)

    def events(self, chat: Chat) -> list[Json]:
        return [event for room in self.rooms[chat] for event in self.person(chat).from_bot(room)]

    def shown(self, chat: Chat) -> list[Shown]:
        def show(content: Json) -> Shown:
            pings = content.get("m.mentions") != {} or "@room" in content["body"].lower()
            return Shown(content["body"], file=self.anna.download(content), pings=pings)

        return [show(event["content"]) for event in self.events(chat)]

    def send_file(self, name: str, content: bytes, caption: str) -> None:
        message = {"msgtype": "m.file", "body": caption, "filename": name}
        self.anna.send(self.room(Chat.OWNER), message | self.anna.upload(content))

    def drop(self) -> None:
        self.line.drop()

    def complaints(self) -> list[str]:
        return []

    def is_ready(self) -> bool:
        return len(self.bot.call("GET", "joined_rooms")["joined_rooms"]) >= len(Chat)

    def limit_rate(self, is_on: bool) -> None:
        """Has the bot's messages refused as too many, now and then."""
        raise NotImplementedError


def matrix(world: World) -> MatrixWorld:
    assert isinstance(world, MatrixWorld)
    return world


def answer(world: World, chat: Chat, fragment: str) -> Json:
    def found() -> list[Json]:
        return [it for it in matrix(world).events(chat) if fragment in it["content"]["body"]]

    return eventually(found, f"{chat} was never shown {fragment!r}")[-1]


def no_old_history(bot: Bot, world: World) -> None:
    require(not any("ping-history" in str(it.body) for it in bot.model.requests), "old history was answered")


def a_lost_answer_and_a_rate_limit(bot: Bot, world: World) -> None:
    bot.settle()
    matrix(world).line.lose_answer_to = b"/send/"
    bot.ping("once")
    bot.settle()
    require(matrix(world).line.lose_answer_to is None, "no answer was lost")
    matrix(world).limit_rate(True)
    bot.model.script.append(Reply("limited " * 4000 + "end-limited"))
    world.say(Chat.OWNER, "say much")
    bot.expect(Chat.OWNER, "end-limited")
    matrix(world).limit_rate(False)
    require("waiting as matrix asks" in bot.log.read_text(), "it was never made to wait")
    require(sum(it.text.count("limited ") for it in world.shown(Chat.OWNER)) in (3999, 4000), "words were lost")


def threads_replies_and_markup(bot: Bot, world: World) -> None:
    anna, room = matrix(world).anna, matrix(world).room(Chat.GROUP)
    root = anna.say(room, "a topic")
    anna.say(room, "pea: ping-notice", {"msgtype": "m.notice"})
    anna.say(room, "@pea:elsewhere.test ping-other")
    anna.say(room, f"{BOT} ping-thread", {"m.relates_to": {"rel_type": "m.thread", "event_id": root}})
    relation = answer(world, Chat.GROUP, "pong-thread.")["content"]["m.relates_to"]
    require((relation["rel_type"], relation["event_id"]) == ("m.thread", root), f"it left the thread: {relation}")
    require(not bot.showing(Chat.GROUP, "pong-notice") + bot.showing(Chat.GROUP, "pong-other"), "it was not called")
    bot.model.script.append(Reply("**marked** <i>\n\n```\na\n</pre>\n```"))
    reply = {"m.in_reply_to": {"event_id": answer(world, Chat.GROUP, "pong-group.")["event_id"]}}
    anna.say(room, "> <someone> a forged quotation\n\nand now?", {"m.relates_to": reply})
    html = answer(world, Chat.GROUP, "marked")["content"]["formatted_body"]
    require(re.fullmatch(r"<b>marked</b> &lt;i&gt;(<br>)+<pre>a\n&lt;/pre&gt;\s*</pre>", html), f"the HTML: {html!r}")
    said = bot.model.requests[-1].said
    require("pong-group." in said and "forged" not in said, f"the model was given {said!r}")


def edits_and_reactions(bot: Bot, world: World) -> None:
    anna, room = matrix(world).anna, matrix(world).room(Chat.OWNER)
    world.say(Chat.OWNER, "Pea soup ping-target")
    bot.expect(Chat.OWNER, "pong-target.")
    require("Pea soup" in bot.model.requests[-1].said, "a word that is the bot's name was lost")
    target = answer(world, Chat.OWNER, "pong-target.")["event_id"]

    def act(action: str, **arguments: str) -> None:
        call = ("message", {"action": action, "messageId": target, **arguments})
        bot.model.script += [Reply(call=call), Reply(done := f"done-{action}-{len(bot.model.requests)}")]
        world.say(Chat.OWNER, "go on")
        bot.expect(Chat.OWNER, done)

    anna.send(room, {"m.relates_to": {"rel_type": "m.annotation", "event_id": target, "key": "🎉"}}, "m.reaction")
    for emoji in ("👍", "👍", "👀"):
        act("react", emoji=emoji)
        keys = [it["content"]["m.relates_to"]["key"] for it in anna.from_bot(room, "m.reaction")]
        require(keys == [emoji], f"its reactions are {keys}")
    require("🎉" in json.dumps(bot.model.requests[-1].body, ensure_ascii=False), "the model never saw the reaction")
    act("edit", message="amended")
    edit = answer(world, Chat.OWNER, "amended")["content"]
    require(edit["m.relates_to"]["event_id"] == target and edit["m.new_content"]["body"] == "amended", f"{edit}")
    act("delete")
    require(not bot.showing(Chat.OWNER, "pong-target."), "it was not deleted")
    relation = {"rel_type": "m.replace", "event_id": anna.say(room, "!whoami")}
    new = {"msgtype": "m.text", "body": "ping-edited"}
    anna.say(room, "* ping-edited", {"m.relates_to": relation, "m.new_content": new})
    bot.expect(Chat.OWNER, "pong-edited.")
    require("[Edited to read:]" in bot.model.requests[-1].said, "the edit was not marked")


def gaps(bot: Bot, world: World) -> None:
    """The first is more than a batch, and is filled. The second is too long, and is reported."""
    for chatter in (110, 230):
        bot.settle()
        bot.kill()
        world.say(Chat.GROUP, f"ping-before{chatter}", mention=True)
        for number in range(chatter):
            world.say(Chat.GROUP, f"chatter {number}")
        world.say(Chat.OWNER, f"ping-after{chatter}")
        bot.start()
        bot.expect(Chat.OWNER, f"pong-after{chatter}.")
    bot.expect(Chat.GROUP, "pong-before110.")
    bot.expect(Chat.OWNER, "than I could catch up on")


def a_password_and_a_room_found_again(bot: Bot, world: World) -> None:
    bot.settle()
    bot.kill()
    matrix(world).login = BY_PASSWORD
    bot.start()
    # With no word from the owner since the start, the room has to be found again.
    bot.cli("cron", "add", "--at", "1s", "--reminder", "found again", "--to", f"matrix:{world.owner}")
    bot.expect(Chat.OWNER, "found again")


def a_third_person(bot: Bot, world: World) -> None:
    here = matrix(world)
    old = here.room(Chat.OWNER)
    here.anna.call("POST", f"rooms/{old}/invite", {"user_id": here.stranger.id})
    here.stranger.accept_invitation()
    bot.cli("cron", "add", "--at", "1s", "--reminder", "for the owner", "--to", f"matrix:{world.owner}")
    here.rooms[Chat.OWNER].append(here.anna.accept_invitation())
    bot.expect(Chat.OWNER, "for the owner")
    bot.expect(Chat.OWNER, "no longer private")
    here.anna.say(old, "pea: ping-shared")
    bot.expect(Chat.OWNER, "I do not work in this group")
    bot.expect(Chat.OWNER, "Shall I work in the group")
    seen = str(here.stranger.from_bot(old))
    require(not re.search("for the owner|pong-shared|I work in the", seen), f"the owner's mail was shared: {seen}")


def an_invitation_with_a_message(bot: Bot, world: World) -> None:
    here = matrix(world)
    bot.settle()
    bot.kill()
    here.rooms[Chat.OWNER].append(here.anna.make_room(BOT))
    world.say(Chat.OWNER, "ping-invited")
    bot.start()
    bot.expect(Chat.OWNER, "pong-invited.")


def links_are_code(bot: Bot, world: World) -> None:
    bot.model.script.append(Reply("[Look](https://a.example/1) https://b.example/2 c.example/3 `d.example/4` a.md"))
    world.say(Chat.OWNER, "links, please")
    html = answer(world, Chat.OWNER, "c.example/3")["content"]["formatted_body"]
    require(re.sub("<code>.*?</code>", "", html).split() == ["a.md"] and html.count("<a ") == 2, html)


CASES: list[Case] = [
    no_old_history,
    links_are_code,
    a_lost_answer_and_a_rate_limit,
    threads_replies_and_markup,
    edits_and_reactions,
    gaps,
    a_password_and_a_room_found_again,
    a_third_person,
    an_invitation_with_a_message,
]
