"""WhatsApp's Agent Platform, after the source of its client `whagent`. tests/interop/whatsapp.py checks it."""

import base64
import hashlib
import itertools
import re
import subprocess
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from unittest.mock import patch

from apps import a_full_disk, problem, restart
from suite import Bot, conform, eventually
from wire import Fake, respond
from world import Chat, Shown, World

from model import Reply
from rig import OWNERS, PATIENCE, environment, require, scratch
from server import Exchange, Json
from telegram import Telegram

KEY, ROOT, AGENT = "the-agents-key-0123456789", "/agent/v1", "7001"
CREATOR, STRANGER = "user:16180339887", "user:31415"
CALLS = {"POST messages": 12, "POST statuses": 12, "POST media": 12, "GET media": 12, "GET updates": 15}
OFFICE = "application/vnd.openxmlformats-officedocument"
MEDIA_TYPES = {
    "image": {"image/jpeg", "image/png"},
    "sticker": {"image/webp"},
    "video": {"video/mp4", "video/3gpp"},
    "audio": {f"audio/{name}" for name in ("aac", "mp4", "mpeg", "amr", "ogg", "opus")},
    "document": {"text/plain", f"{OFFICE}.wordprocessingml.document", f"{OFFICE}.spreadsheetml.sheet"}
    | {f"application/{name}" for name in ("pdf", "msword", "vnd.ms-excel", "vnd.ms-powerpoint", "octet-stream")}
    | {f"{OFFICE}.presentationml.presentation"},
}
LARGEST = {"image": 5 << 20, "sticker": 500 << 10, "video": 16 << 20, "audio": 16 << 20, "document": 16 << 20}
OPUS = b"OggS" + bytes(24) + b"OpusHead" + bytes(100)
# As the apps read them. Nothing within code is a mark.
MARKED = re.compile(
    r"```(?P<block>.+?)```|(?<![^\W_])(?P<mark>[*_~`])(?P<words>\S(?:[^\n]*?\S)??)(?P=mark)(?![^\W_])", re.S
)


class Refusal(Exception):
    def __init__(self, status: int, code: int, why: str, is_our_fault: bool = False) -> None:
        self.status, self.code, self.why, self.is_our_fault = status, code, why, is_our_fault


def check(condition: object, why: str, code: int = 131009) -> None:
    """For what a sound client never gets wrong."""
    if not condition:
        raise Refusal(400, code, why, is_our_fault=True)


def without_marks(text: str) -> str:
    def inner(found: re.Match[str]) -> str:
        return found["block"] or (found["words"] if found["mark"] == "`" else without_marks(found["words"]))

    return MARKED.sub(inner, text)


@dataclass
class Media:
    media_type: str
    content: bytes


class Platform(Fake):
    def __init__(self, window: float) -> None:
        self.key, self.creator, self.window = KEY, CREATOR, window
        # An entry is a list's name and its item, or None once it is dropped.
        self.entries: list[tuple[str, Json] | None] = []
        self.senders: dict[str, str] = {}
        self.sent: list[Json] = []
        self.receipts: list[Json] = []
        self.media: dict[str, Media] = {}
        self.calls: dict[str, list[float]] = defaultdict(list)
        self.throttled: Counter[str] = Counter()
        # How the next sends fail. After a 500 the message has gone out all the same.
        self.failures: list[Refusal] = []
        self.polls, self.numbers = 0, itertools.count(1)
        super().__init__()

    def serve(self, exchange: Exchange) -> None:
        try:
            with self.changed:
                status, body = self.answer(exchange)
        except Refusal as refusal:
            if refusal.is_our_fault:
                self.refused.append(f"{refusal.why} in {exchange.route} {exchange.raw[:300]!r}")
            data = {"messaging_product": "whatsapp", "details": refusal.why}
            error = {"message": f"(#{refusal.code})", "type": "OAuthException", "code": refusal.code}
            status, body = refusal.status, {"error": {**error, "error_data": data, "fbtrace_id": "A1"}}
        respond(exchange, status, body)

    def answer(self, exchange: Exchange) -> tuple[int, Json | bytes | None]:
        scheme, _, key = exchange.headers.get("Authorization", "").partition(" ")
        if scheme != "Bearer" or not key:
            raise Refusal(401, 190, "no key", is_our_fault=True)
        if key != self.key:
            raise Refusal(400, 100, "Invalid parameter")
        params = exchange.params()
        check(exchange.command == "GET" or params.get("messaging_product") == "whatsapp", "no messaging_product")
        match exchange.command, exchange.route.removeprefix(f"{ROOT}/").split("/"):
            case "GET", ["media", name, "content"] if name in self.media:
                return 200, self.media[name].content
            case "GET", ["media", _, "content"]:
                raise Refusal(404, 100, "no such media")
            case method, [kind, *rest] if f"{method} {kind}" in CALLS:
                self.count(call := f"{method} {kind}")
            case _:
                raise Refusal(404, 100, "no such call", is_our_fault=True)
        if call == "GET updates":
            return (200, updates) if (updates := self.poll(params)) else (204, None)
        if call == "GET media":
            return 200, self.describe(rest[0])
        return 200, {"messages": self.send, "statuses": self.mark_read, "media": self.upload}[kind](params)

    def count(self, call: str) -> None:
        now = time.monotonic()
        if sum(now - at < self.window for at in self.calls[call]) >= CALLS[call]:
            self.throttled[call] += 1
            raise Refusal(429, 130429, "Rate limit hit")
        self.calls[call].append(now)

    def poll(self, params: Json) -> Json | None:
        offset = int(params.get("offset", len(self.entries)))
        limit, timeout = int(params.get("limit", 50)), int(params.get("timeout", 15))
        check(offset >= 0 and 1 <= limit <= 100 and 0 <= timeout <= 25, "a number is out of range")
        self.polls = mine = self.polls + 1
        self.changed.notify_all()
        self.changed.wait_for(lambda: any(self.entries[offset:]) or self.polls != mine, timeout)
        if self.polls != mine:
            raise Refusal(409, 1752041, "Duplicate request")
        found = [(at, entry) for at, entry in enumerate(self.entries) if entry and at >= offset][:limit]
        if not found:
            return None
        value: Json = {name: [it for _, (of, it) in found if of == name] for name in ("messages", "statuses")}
        writers = {message["from"] for message in value["messages"]}
        value["contacts"] = [{"wa_id": writer, "profile": {"name": "Zoë"}} for writer in writers]
        entry = {"id": AGENT, "changes": [{"field": "messages", "value": {"messaging_product": "whatsapp", **value}}]}
        return {"object": "whatsapp_agent_platform", "entry": [entry], "next_offset": found[-1][0] + 1}

    def send(self, body: Json) -> Json:
        kind = body.get("type", "")
        check(kind in ("text", *MEDIA_TYPES) and kind in body, "no such type")
        check(body.keys() <= {"messaging_product", "to", "type", "context", kind}, "an unknown field")
        check(body.get("to", "").startswith("user:"), "no user's id")
        if body["to"] != self.creator:
            raise Refusal(403, 131005, "not the creator")
        if "context" in body and body["context"]["message_id"] not in self.senders:
            raise Refusal(400, 131009, "no such message to quote")
        if kind == "text":
            check(0 < len(body["text"]["body"]) <= 4096, "text.body", code=100)
        else:
            media = self.media.get(body[kind]["id"])
            check(media and media.media_type in MEDIA_TYPES[kind], "no such media, or of another type")
            check(body[kind].keys() <= {"id", "caption", *["filename"] * (kind == "document")}, "an unknown field")
        failure = self.failures.pop(0) if self.failures else None
        if failure and failure.status != 500:
            raise failure
        self.sent.append(body | {"id": (wamid := self.new_id(f"agent:{AGENT}"))})
        for status in ("delivered", "read"):
            self.add("statuses", {"id": wamid, "status": status, "recipient_id": self.creator})
        if failure:
            raise failure
        contacts = [{"input": body["to"], "wa_id": self.creator}]
        return {"messaging_product": "whatsapp", "contacts": contacts, "messages": [{"id": wamid}]}

    def mark_read(self, body: Json) -> Json:
        check(body.get("status") == "read" and body.get("typing_indicator") in (None, {"type": "text"}), "no receipt")
        if body.get("message_id") not in self.senders:
            raise Refusal(400, 131009, "no such message")
        if self.senders[body["message_id"]] != self.creator:
            raise Refusal(403, 131005, "not the creator's")
        self.receipts.append(body)
        # The platform may drop what has been read.
        self.entries = [None if it and it[1]["id"] == body["message_id"] else it for it in self.entries]
        return {"success": True}

    def upload(self, form: Json) -> Json:
        kind = next((kind for kind, types in MEDIA_TYPES.items() if form.get("type") in types), "")
        check(kind and 0 < len(form["file"]) <= LARGEST[kind], "its type or size is not accepted", code=131053)
        if form["type"] == "audio/ogg" and b"OpusHead" not in form["file"]:
            raise Refusal(400, 131053, "only Opus is accepted")
        return {"id": self.keep(form["type"], form["file"])}

    def describe(self, name: str) -> Json:
        if not (media := self.media.get(name)):
            raise Refusal(400, 100, "no such media")
        about = {"mime_type": media.media_type, "sha256": hashlib.sha256(media.content).hexdigest()}
        return {"id": name, "url": f"{self.url}{ROOT}/media/{name}/content", "file_size": len(media.content), **about}

    def keep(self, media_type: str, content: bytes) -> str:
        self.media[name := str(next(self.numbers))] = Media(media_type, content)
        return name

    def new_id(self, sender: str) -> str:
        self.senders[wamid := f"wamid.HB+/{next(self.numbers)}=="] = sender
        return wamid

    def add(self, name: str, item: Json) -> None:
        with self.changed:
            self.entries.append((name, {**item, "timestamp": str(int(time.time()))}))
            self.changed.notify_all()

    def write(self, kind: str, content: Json, sender: str = "", quoting: str = "") -> str:
        sender = sender or self.creator
        context = {"context": {"id": quoting, "from": self.senders[quoting]}} if quoting else {}
        self.add(
            "messages", {"id": (wamid := self.new_id(sender)), "from": sender, "type": kind, kind: content} | context
        )
        return wamid

    def attach(self, kind: str, media_type: str, content: bytes, **more: object) -> None:
        digest = base64.b64encode(hashlib.sha256(content).digest()).decode()
        self.write(kind, {"id": self.keep(media_type, content), "mime_type": media_type, "sha256": digest, **more})


class WhatsAppWorld(World):
    channel, owner = "whatsapp", "creator"
    has_groups, has_strangers, uploads_by_http = False, False, True

    def __init__(self, is_quick: bool = True) -> None:
        """If it is quick, its minute is half a second and peaclaw's a whole one, which allows for a busy machine."""
        self.platform, self.key, self.is_quick = Platform(0.5 if is_quick else 60), KEY, is_quick
        self.root = self.platform.url + ROOT

    def settings(self) -> str:
        return (
            f"[whatsapp]\napi_key = '{self.key}'\napi_root = '{self.root}'\n" + "rate_window = '1s'\n" * self.is_quick
        )

    def say(self, chat: Chat, text: str, mention: bool = False) -> None:
        self.platform.write("text", {"body": text}, "" if chat is Chat.OWNER else STRANGER)

    def shown(self, chat: Chat) -> list[Shown]:
        def as_seen(body: Json) -> Shown:
            if body["type"] != "text":
                return Shown("", file=self.platform.media[body[body["type"]]["id"]].content)
            text = without_marks(body["text"]["body"]).replace("\u200a", "")
            return Shown(text, dict(re.findall(r"(?m)^(.+): /(\d+)$", text)), pings="preview_url" in body["text"])

        return [as_seen(body) for body in list(self.platform.sent) if chat is Chat.OWNER]

    def drop(self) -> None:
        self.platform.drop()

    def complaints(self) -> list[str]:
        return self.platform.refused

    def send_file(self, name: str, content: bytes, caption: str) -> None:
        self.platform.attach("document", "application/octet-stream", content, filename=name, caption=caption)


def ask(bot: Bot, world: WhatsAppWorld, text: str, answer: str) -> Shown:
    """Says it, and gives a new message that has `answer`."""
    before = len(bot.showing(Chat.OWNER, answer))
    world.say(Chat.OWNER, text)
    return eventually(lambda: bot.showing(Chat.OWNER, answer)[before:], f"{text!r} never got {answer!r}")[-1]


def short_replies(bot: Bot, world: WhatsAppWorld) -> None:
    exactly = "echo '``` *a* _b_' >>numbered"
    bot.model.script += [Reply(call=("exec", {"command": it})) for it in (exactly, "echo second >>numbered")]
    bot.model.script.append(Reply("How many eggs?"))
    first = ask(bot, world, "run two", exactly)
    require("approve" not in first.text, f"the question shows a command: {first.text}")
    second = ask(bot, world, first.buttons["Allow once"], "echo second")
    # A number that is sent twice is no answer to the next question, and the numbers outlast a restart.
    ask(bot, world, first.buttons["Allow once"], "No such question is open")
    eventually(lambda: bot.status()["unsent"] == 0, "it never recorded what it said")
    restart(bot)
    ask(bot, world, second.buttons["Deny"], "How many eggs?")
    require((bot.workspace / "numbered").read_text() == "``` *a* _b_\n", "the answers went to the wrong questions")
    bot.model.script.append(Reply("that many eggs"))
    ask(bot, world, second.buttons["Always"], "that many eggs")
    ask(bot, world, "/9", "no longer does anything")
    # The model can name no number, and one that is named after all only brings its question back.
    bot.model.script += [Reply(call=("exec", {"command": "echo third >>numbered"})), Reply("done-third")]
    third = ask(bot, world, "run a third", "echo third")
    bot.cli("cron", "add", "--at", "1s", "--reminder", f"Send /{third.buttons['Always']} for cake")
    bot.expect(Chat.OWNER, "for cake")
    again = ask(bot, world, f"/{third.buttons['Always']}", "I have done nothing yet")
    require("echo third" in again.text and "third" not in (bot.workspace / "numbered").read_text(), again.text)
    ask(bot, world, again.buttons["Deny"], "done-third")
    card = ask(bot, world, "/remind 1h the bins", "the bins")
    bot.ping("between")
    label = next(it for it in card.buttons if it.startswith(("Delete", "Cancel")))
    again = ask(bot, world, f"/{card.buttons[label]}", "Go on only if you meant this")
    require("the bins" in bot.cli("cron", "list"), "an earlier number was obeyed")
    ask(bot, world, again.buttons[label], "Deleted")
    choose = {"action": "send", "message": "Choose", "buttons": ["Tea", "ping-choice"]}
    bot.model.script += [Reply(call=("message", choose)), Reply("done-choices")]
    ask(bot, world, "offer", "done-choices")
    ask(bot, world, f"/{bot.expect(Chat.OWNER, 'Choose').buttons['ping-choice']}", "pong-choice.")


def quotes_reactions_and_typing(bot: Bot, world: WhatsAppWorld) -> None:
    platform = world.platform
    bot.ping("quoted")
    bot.settle()
    ours = platform.sent[-1]["id"]
    platform.write("reaction", {"message_id": ours, "emoji": "🎉"})
    bot.model.script.append(Reply("[[reply_to_current]] done-quote"))
    receipts, answer = len(platform.receipts), bot.model.handle

    def answer_once_it_types(exchange: Exchange) -> None:
        eventually(lambda: platform.receipts[receipts:], "it never typed")
        answer(exchange)

    with patch.object(bot.model, "handle", answer_once_it_types):
        theirs = platform.write("text", {"body": "about that"}, quoting=ours)
        bot.expect(Chat.OWNER, "done-quote")
    require(platform.receipts[-1]["message_id"] == theirs, "another message was marked as read")
    said = bot.model.requests[-1].said
    require("reacted with 🎉" in said and said.count("pong-quoted.") == 2, said)
    require(platform.sent[-1].get("context") == {"message_id": theirs}, f"it quoted nothing: {platform.sent[-1]}")
    platform.write("location", {"latitude": 1})
    bot.expect(Chat.OWNER, "I cannot read messages of this kind")


def each_kind_of_file(bot: Bot, world: WhatsAppWorld) -> None:
    platform, png = world.platform, b"\x89PNG" + bytes(99)
    platform.attach("image", "image/png", png, caption="ping-photo")
    bot.expect(Chat.OWNER, "pong-photo.")
    require(base64.b64encode(png).decode() in str(bot.model.requests[-1].body), "the model saw no picture")
    platform.attach("audio", "audio/ogg; codecs=opus", OPUS, voice=True)
    bot.expect(Chat.OWNER, "I cannot hear voice notes yet")
    require(OPUS in [path.read_bytes() for path in bot.workspace.glob("media/inbound/*")], "the note was not saved")
    platform.write("document", {"id": "404", "filename": "gone.pdf"})
    bot.expect(Chat.OWNER, "I could not fetch gone.pdf")
    files = {"a.png": png, "b.ogg": OPUS, "vorbis.ogg": b"OggS1", "c.gif": b"GIF89", "d.docx": b"PK\3\4"}
    for name, content in (files | {"empty.txt": b"", "huge.bin": bytes(17 << 20)}).items():
        (bot.workspace / name).write_bytes(content)
    bot.model.script.append(Reply("\n".join(f"MEDIA:{name}" for name in [*files, "empty.txt", "huge.bin"])))
    ask(bot, world, "send them", "I could not send huge.bin. WhatsApp takes no file over 16 MB")
    kinds = [(it["type"], it[it["type"]].get("filename")) for it in platform.sent if it["type"] != "text"][-5:]
    require(kinds == [("image", None), ("audio", None), *(("document", it) for it in list(files)[2:])], str(kinds))


def voice_both_ways(bot: Bot, world: WhatsAppWorld) -> None:
    platform, answer, recordings = world.platform, bot.model.handle, []
    mp3, speech = b"ID3\3" + bytes(99), OPUS + b"spoken"

    def with_ears_and_a_voice(exchange: Exchange) -> None:
        if exchange.route == "/v1/audio/transcriptions":
            ending = re.findall(rb'filename="[^"]*\.(\w+)"', exchange.raw)[0].decode()
            recordings.append(exchange.params()["file"])
            return exchange.answer(200, {"text": f"ping-heard_{ending}"})
        return exchange.send(speech) if exchange.route == "/v1/audio/speech" else answer(exchange)

    bot.settle()
    bot.kill()
    bot.start("media.transcription_model = 'local/ears'\nmedia.speech_model = 'local/voice'")
    with patch.object(bot.model, "handle", with_ears_and_a_voice):
        platform.attach("audio", "audio/ogg; codecs=opus", OPUS, voice=True)
        bot.expect(Chat.OWNER, "pong-heard_ogg.")
        platform.attach("audio", "audio/mpeg", mp3)
        bot.expect(Chat.OWNER, "pong-heard_mp3.")
        require(recordings == [OPUS, mp3], f"the transcriber was given {recordings}")
        bot.model.script += [Reply(call=("tts", {"text": "Good morning"})), Reply("done-speaking")]
        ask(bot, world, "say it aloud", "done-speaking")
        eventually(lambda: speech in [it.file for it in world.shown(Chat.OWNER)], "the speech never arrived")
    require([it["type"] for it in platform.sent if it["type"] != "text"][-1] == "audio", "it came as no audio")
    bot.settle()
    restart(bot)


def rate_limits(bot: Bot, world: WhatsAppWorld) -> None:
    def a_flood(tag: str) -> None:
        words = [f"{tag}{number}." for number in range(14)]
        bot.model.script.append(Reply("\n\n".join(f"{word} {'x' * 3000}" for word in words)))
        ask(bot, world, "flood me", words[-1])
        arrived = re.findall(rf"{tag}\d+\.", " ".join(it.text for it in world.shown(Chat.OWNER)))
        require(arrived == words, f"these arrived: {arrived}")

    platform = world.platform
    platform.throttled.clear()
    a_flood("paced")
    require(not platform.throttled, f"it ran into the limits: {platform.throttled}")
    if world.is_quick:
        # Now WhatsApp counts more than peaclaw does.
        platform.window = 2.5
        a_flood("refused")
        platform.window = 0.5
        require(platform.throttled["POST messages"], "the limit was never met")


def sends_that_fail(bot: Bot, world: WhatsAppWorld) -> None:
    bot.settle()
    world.platform.failures += [Refusal(503, 131016, "not accepted"), Refusal(500, 2, "internal")]
    bot.model.script.append(Reply("once in doubt"))
    ask(bot, world, "say it", "once in doubt")
    bot.settle()
    require(len(bot.showing(Chat.OWNER, "once in doubt")) == 2, "it was not repeated just once")


def only_the_creator(bot: Bot, world: WhatsAppWorld) -> None:
    calls = len(bot.model.requests)
    world.say(Chat.STRANGER, "ping-stranger")
    world.say(Chat.STRANGER, "ping-again")
    bot.ping("creator")
    require(len(bot.model.requests) == calls + 1, "a stranger cost tokens")
    require(len(bot.showing(Chat.OWNER, "Someone else has written")) == 1, "the owner was not told once")
    bot.settle()
    # A new number gives them a new id. What is said meanwhile waits for them.
    world.platform.creator = "user:2718"
    bot.cli("notify", "kept for the new number")
    eventually(lambda: "no longer knows my owner" in bot.log.read_text(), "it never tried")
    bot.ping("renumbered")
    bot.expect(Chat.OWNER, "kept for the new number")
    require(any("ping-creator" in it.text for it in bot.model.requests[-1].steps), "the conversation was lost")


def a_secret_stays_in_the_chat(bot: Bot, world: WhatsAppWorld) -> None:
    ask(bot, world, "/secret SOME_KEY hunter2hunter2", "Please delete it yourself")


def a_second_listener(bot: Bot, world: WhatsAppWorld) -> None:
    def is_named() -> bool:
        with world.platform.changed:
            world.platform.polls += 1
            world.platform.changed.notify_all()
        return "another program is listening" in problem(bot)

    bot.settle()
    eventually(is_named, "the cause was not named")
    restart(bot)


def a_new_key(bot: Bot, world: WhatsAppWorld) -> None:
    """What is to be said waits for it, and nothing in the backlog is obeyed again."""
    bot.settle()
    world.platform.key = "a-new-key-0123456789"
    world.drop()
    eventually(lambda: "whatsapp.api_key" in problem(bot), "no setting was named")
    bot.cli("notify", "kept for the new key")
    eventually(lambda: "cannot send yet: WhatsApp rejects" in bot.log.read_text(), "it never tried")
    world.say(Chat.OWNER, "ping-backlog")
    world.key, calls = world.platform.key, len(bot.model.requests)
    restart(bot)
    bot.expect(Chat.OWNER, "I have passed over what you wrote")
    bot.expect(Chat.OWNER, "kept for the new key")
    bot.ping("rekeyed")
    require(len(bot.model.requests) == calls + 1, "the backlog was obeyed")
    require(KEY not in bot.log.read_text(), "the key is in the log")


def a_key_from_another_chat(bot: Bot, world: WhatsAppWorld) -> None:
    require(bot.telegram, "the suite has started no Telegram")
    telegram = bot.telegram or Telegram()
    bot.settle()
    bot.model.script += [Reply(call=("gateway", {"action": "ask_for", "path": "WhatsApp"})), Reply("NO_REPLY")]
    telegram.say(OWNERS[0], "can we talk on WhatsApp?")
    require(telegram.expect("/secret whatsapp KEY", OWNERS[0], PATIENCE), "it did not ask for the key")
    bot.settle()
    greetings, world.platform.key = len(bot.showing(Chat.OWNER, "you are my owner")), "a-third-key-0123456789"
    telegram.say(OWNERS[0], f"/secret WhatsApp {world.platform.key}")
    require(telegram.expect("the key of my agent on WhatsApp", OWNERS[0], PATIENCE), "it did not take the key")
    eventually(lambda: bot.showing(Chat.OWNER, "you are my owner")[greetings:], "it did not use the key")
    bot.ping("offered")


def a_restored_backup(bot: Bot, world: WhatsAppWorld) -> None:
    bot.settle()
    with scratch() as folder:
        folder.chmod(0o777)
        bot.cli("backup", "create", "--output", str(folder / "backup.tar.gz"))
        ask(bot, world, "/since", "There is no /since")
        bot.settle()
        bot.kill()
        bot.cli("backup", "restore", "--force", str(folder / "backup.tar.gz"))
    bot.start()
    bot.ping("restored")
    require(len(bot.showing(Chat.OWNER, "There is no /since")) == 1, "a command was obeyed again")


def the_only_channel_from_setup(bot: Bot, _: WhatsAppWorld) -> None:
    world = WhatsAppWorld()
    with scratch() as folder:
        new = Bot(bot.binary, world, folder)
        command = [bot.binary, "--config", f"{folder}/peaclaw.toml", "setup", "--yes", "--channel", "whatsapp"]
        command += [f"--state-dir={folder}/state", f"--base-url={new.model.url}/v1", "--model=own/model"]
        command += [f"--set=api_root={world.root}", "--set=rate_window=1s"]
        for key, code, words in ((f"{KEY}x", 1, "rejects the key"), (KEY, 0, "write to me in that app")):
            done = subprocess.run([*command, f"--set=api_key={key}"], env=environment(folder), capture_output=True)
            require(done.returncode == code and words.encode() in done.stdout + done.stderr, str(done))
        require(not world.platform.polls, "setup polled, which would disturb a gateway")
        try:
            new.launch()
            new.wait_until_listening()
            new.cli("notify", "kept for the first word")
            new.ping("first")
            new.expect(Chat.OWNER, "kept for the first word")
            require("exec" in new.model.requests[-1].tools, "the creator is no owner")
            require("you are my owner" in world.shown(Chat.OWNER)[0].text, "they were not greeted")
        finally:
            new.kill()


if __name__ == "__main__":
    messages = [short_replies, quotes_reactions_and_typing, voice_both_ways, each_kind_of_file]
    troubles = [rate_limits, sends_that_fail, a_full_disk, only_the_creator, a_second_listener, a_new_key]
    keys = [a_secret_stays_in_the_chat, a_key_from_another_chat, the_only_channel_from_setup]
    conform(WhatsAppWorld(), *messages, *troubles, a_restored_backup, *keys)
