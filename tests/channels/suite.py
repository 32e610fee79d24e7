"""One conformance suite for every channel. It runs the real binary against a `World`, fake or real."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from world import Chat, Shown, World

from model import Api, Model, Reply
from rig import OWNERS, PATIENCE, Provider, environment, require, scratch, write_settings
from server import Exchange
from telegram import Telegram

T = TypeVar("T")
W = TypeVar("W", bound=World)

# Whatever alerts a room, or is a command, on any of the services. Each line must arrive as words.
HOSTILE = (
    "@everyone @here @room @all @_all <!channel> <!everyone> <!here|here> <!subteam^S1> <@&1> <@U1> "
    '<at user_id="all">x</at> <at id=all></at> one\r\nQUIT :two\nPRIVMSG #other :three\n\n'
    "\x01ACTION four\x01\n\n/quit five\n\n.\n\nBcc: six@example.org\n\nend-hostile"
)


def eventually(probe: Callable[[], T | None], complaint: str) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := probe()):
        require(time.monotonic() < deadline, complaint)
        time.sleep(0.05)
    return found


class Bot:
    """The gateway, with the world's channel alone until `telegram` is set."""

    def __init__(self, binary: str, world: World, folder: Path) -> None:
        self.binary, self.world, self.folder = binary, world, folder
        self.model = Model()
        self.telegram: Telegram | None = None
        self.log, self.workspace = folder / "gateway.log", folder / "state" / "workspace"
        self.process: subprocess.Popen[bytes] | None = None

    def start(self, tables: str = "") -> None:
        provider = Provider(Api.OPENAI, self.model.url, context_tokens=200_000)
        write_settings(self.folder, provider, self.telegram, f"exec.ask = 'always'\n{tables}\n{self.world.settings()}")
        self.launch()
        self.wait_until_listening()

    def launch(self) -> None:
        with self.log.open("a") as output:
            starts = self.log.read_text().count(" started; ")
            self.process = subprocess.Popen(
                self._command("run"),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=self._environment(),
                # SIGXFSZ stays ignored, so that a test can make writes fail by a limit.
                restore_signals=False,
            )
        eventually(lambda: self.log.read_text().count(" started; ") > starts or self._has_ended(), "it never started")

    def fails_to_listen(self, remedy: str) -> None:
        """Starts it again with the world's table as it is now, which must not work."""
        self.kill()
        settings, before = self.folder / "peaclaw.toml", len(self.log.read_text())
        settings.write_text(settings.read_text().partition(f"[{self.world.channel}]")[0] + self.world.settings())
        self.launch()
        eventually(lambda: remedy in self.log.read_text()[before:], f"the log never said {remedy!r}")

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def cli(self, *arguments: str) -> str:
        done = subprocess.run(self._command(*arguments), env=self._environment(), capture_output=True, text=True)
        require(done.returncode == 0, f"{arguments} failed: {done.stdout}{done.stderr}")
        return done.stdout

    def status(self) -> Any:
        return json.loads(self.cli("status", "--json"))

    def wait_until_listening(self) -> None:
        def is_listening() -> bool:
            require(not self._has_ended(), "the gateway has ended")
            channels = self.status()["channels"]
            return all(it["heard_secs_ago"] is not None and not it["problem"] for it in channels)

        eventually(lambda: is_listening() and self.world.is_ready(), "it never listened")

    def settle(self) -> None:
        eventually(lambda: (it := self.status())["unsent"] + it["unanswered"] == 0, "it never finished its work")

    def showing(self, chat: Chat, fragment: str) -> list[Shown]:
        return [message for message in self.world.shown(chat) if fragment in message.text]

    def expect(self, chat: Chat, fragment: str) -> Shown:
        return eventually(lambda: self.showing(chat, fragment), f"{chat} was never shown {fragment!r}")[-1]

    def ping(self, tag: str, chat: Chat = Chat.OWNER) -> None:
        self.world.say(chat, f"ping-{tag}", mention=chat is Chat.GROUP)
        self.expect(chat, f"pong-{tag}.")

    def _has_ended(self) -> bool:
        return self.process is None or self.process.poll() is not None

    def _command(self, *arguments: str) -> list[str]:
        return [self.binary, "--config", str(self.folder / "peaclaw.toml"), *arguments]

    def _environment(self) -> dict[str, str]:
        return environment(self.folder) | ({"SSL_CERT_FILE": str(it)} if (it := self.world.authority) else {})


def a_direct_message(bot: Bot, world: World) -> None:
    bot.world.say(Chat.OWNER, "ping-direct <b> & größer 🙂")
    bot.expect(Chat.OWNER, "pong-direct.")
    request = bot.model.requests[-1]
    require("<b> & größer 🙂" in request.said, f"the model was given {request.said!r}")
    require("exec" in request.tools, "the owner has no shell")
    world.say(Chat.OWNER, "/whoami")
    bot.expect(Chat.OWNER, f"You are {world.owner} on {world.channel}, an owner")


def a_group_mention(bot: Bot, world: World) -> str | None:
    if not world.has_groups:
        return "there are no groups"
    world.say(Chat.GROUP, "just chatter")
    bot.ping("group", Chat.GROUP)
    request = bot.model.requests[-1]
    require("exec" not in request.tools, "a group has a shell")
    require(len(world.shown(Chat.GROUP)) == 1, f"chatter was answered: {world.shown(Chat.GROUP)}")
    world.say(Chat.GROUP, "/whoami", mention=True)
    bot.expect(Chat.GROUP, "a guest here")
    return None


def a_stranger(bot: Bot, world: World) -> str | None:
    if not world.has_strangers:
        return "nobody gets in unasked"
    calls = len(bot.model.requests)
    world.say(Chat.STRANGER, "ping-stranger")
    code = re.findall(r"Pairing code: (\w+)", bot.expect(Chat.STRANGER, "Pairing code").text)[0]
    bot.expect(Chat.OWNER, "Someone new")
    require(len(bot.model.requests) == calls, "a stranger cost tokens")
    world.say(Chat.OWNER, f"/pairing approve {code}")
    bot.expect(Chat.STRANGER, "has let you in")
    bot.expect(Chat.STRANGER, "pong-stranger")
    bot.ping("guest", Chat.STRANGER)
    require("exec" not in bot.model.requests[-1].tools, "a guest has a shell")
    return None


def a_long_reply(bot: Bot, world: World) -> None:
    words = [f"wörd{number}." for number in range(world.long_reply_words)]
    third = len(words) // 3
    code = "\n".join(" ".join(words[at : min(at + 8, 2 * third)]) for at in range(third, 2 * third, 8))
    text = f"**{' '.join(words[:third])}**\n\n```\n{code}\n```\n\n{' '.join(words[2 * third :])}"
    bot.model.script.append(Reply(text))
    world.say(Chat.OWNER, "tell me a lot")
    bot.expect(Chat.OWNER, words[-1])
    arrived = re.findall(r"wörd\d+\.", " ".join(message.text for message in world.shown(Chat.OWNER)))
    require(arrived == words, f"of {len(words)} words, {len(arrived)} arrived, or they changed places")


def text_stays_text(bot: Bot, world: World) -> None:
    chat = Chat.GROUP if world.has_groups else Chat.OWNER
    before = len(world.shown(chat))
    bot.model.script.append(Reply(HOSTILE))
    world.say(chat, "alert them all", mention=chat is Chat.GROUP)
    bot.expect(chat, "end-hostile")
    messages = world.shown(chat)[before:]
    require(not any(message.pings for message in messages), f"it pinged: {messages}")
    text = " ".join(message.text for message in messages)
    for word in ("everyone", "one", "QUIT :two", "three", "four", "quit five", "six@"):
        require(word in text, f"{word!r} is missing from {text!r}")


def markup_is_shown_as_meant(bot: Bot, world: World) -> None:
    before = len(world.shown(Chat.OWNER))
    bot.model.script.append(Reply("**天气：**明天有雨\n\n|day|sky|\n|-|-|\n|Mon|wet<br>cold|\n\nend-markup"))
    world.say(Chat.OWNER, "the weather")
    bot.expect(Chat.OWNER, "end-markup")
    text = "\n".join(message.text for message in world.shown(Chat.OWNER)[before:])
    require("天气：明天有雨" in text and re.search(r"wet\s*\ncold", text), f"it shows {text!r}")


def a_proxy_refuses_an_upload(bot: Bot, world: World) -> str | None:
    """It hangs up at once, so the larger file is cut off while it is sent."""
    if not world.uploads_by_http:
        return "no proxy can be put before it"
    Exchange.largest_body = 200_000
    for size in (250_000, 15_000_000):
        (bot.workspace / f"{size}.bin").write_bytes(bytes(size))
        bot.model.script.append(Reply(f"MEDIA:{size}.bin"))
        world.say(Chat.OWNER, "send it")
        told = bot.expect(Chat.OWNER, f"I could not send {size}.bin").text
        require("too large" in told or "no file over" in told, f"the chat was told {told!r}")
    bot.ping("proxied")
    Exchange.largest_body = sys.maxsize
    return None


def a_file_each_way(bot: Bot, world: World) -> str | None:
    content = b"data" + os.urandom(300_000)
    if world.has_files:
        world.send_file("in.bin", content, "ping-file")
        bot.expect(Chat.OWNER, "pong-file.")
        saved = [path.read_bytes() for path in bot.workspace.glob("media/inbound/*")]
        require(saved == [content], "the file was not saved whole")
    (bot.workspace / 'out "1".bin').write_bytes(content[::-1])
    bot.model.script.append(Reply('Here.\nMEDIA:out "1".bin'))
    world.say(Chat.OWNER, "send it")
    if not world.has_files:
        bot.expect(Chat.OWNER, "I could not send")
        return "there are no files, and the reader was told so"
    eventually(lambda: any(message.file == content[::-1] for message in world.shown(Chat.OWNER)), "no file arrived")
    return None


def an_approval(bot: Bot, world: World) -> None:
    bot.model.script += [Reply(call=("exec", {"command": "echo ran >>approved"})), Reply("it has run")]
    world.say(Chat.OWNER, "run it")
    question = bot.expect(Chat.OWNER, "Allow this command")
    require(not (bot.workspace / "approved").exists(), "it ran before it was allowed")
    if world.has_buttons:
        world.press(question, "Allow once")
    else:
        choice = bot.expect(Chat.OWNER, "Allow once: ")
        world.say(Chat.OWNER, re.findall(r"Allow once: ([/!]approve \w+ once|/\d+)", choice.text)[0])
    bot.expect(Chat.OWNER, "it has run")
    require((bot.workspace / "approved").read_text() == "ran\n", "it did not run once")


def a_reminder(bot: Bot, world: World) -> None:
    world.say(Chat.OWNER, "/remind 2s the kettle")
    eventually(lambda: bot.showing(Chat.OWNER, "the kettle")[1:], "the reminder never came")


def a_dropped_connection(bot: Bot, world: World) -> str | None:
    bot.settle()
    world.drop()
    if world.replays_after_drop:
        bot.ping("missed")
    else:
        # What is said before it is back is lost, so it is said until it is heard.
        eventually(lambda: is_heard(bot, world), "it never came back")
    bot.ping("reconnected")
    return None if world.replays_after_drop else "nothing is replayed"


def is_heard(bot: Bot, world: World) -> bool:
    world.say(Chat.OWNER, "/start")
    time.sleep(1)
    return bool(bot.showing(Chat.OWNER, "Hello."))


def a_restart(bot: Bot, world: World) -> str | None:
    """A kill in the middle of a turn, and with it the start of a second channel."""
    bot.settle()
    bot.model.script.append(Reply(call=("exec", {"command": "echo again >>approved"})))
    questions = len(bot.showing(Chat.OWNER, "Allow this command"))
    world.say(Chat.OWNER, "ping-interrupted")
    eventually(lambda: bot.showing(Chat.OWNER, "Allow this command")[questions:], "it never asked")
    eventually(lambda: bot.status()["unsent"] == 0, "it never recorded the question")
    bot.kill()
    # From the owner, anything but a command would withdraw the question.
    missed = (Chat.STRANGER, "ping-meanwhile", "pong-meanwhile.")
    chat, said, answer = missed if world.has_strangers else (Chat.OWNER, "/meanwhile", "There is no /meanwhile")
    if world.replays_after_restart:
        world.say(chat, said)
    if world.channel != "telegram":
        bot.telegram = Telegram()
    bot.start("session.dm_scope = 'main'" if bot.telegram else "")
    if world.replays_after_restart:
        bot.expect(chat, answer)
    world.say(Chat.OWNER, "/approve once")
    bot.expect(Chat.OWNER, "pong-interrupted.")
    require((bot.workspace / "approved").read_text() == "ran\nagain\n", "the command did not run once")
    return None if world.replays_after_restart else "nothing is replayed"


def across_channels(bot: Bot, world: World) -> str | None:
    if not (telegram := bot.telegram):
        return "the other channels try this against Telegram"
    there = f"{world.channel}:{world.owner}"
    bot.ping("here")
    bot.model.script += [Reply(call=("message", {"action": "send", "target": there, "message": "from afar"}))]
    telegram.say(OWNERS[0], "ping-afar")
    bot.expect(Chat.OWNER, "from afar")
    require(telegram.expect("pong-afar.", OWNERS[0], PATIENCE), "the answer did not go back to Telegram")
    require(any("ping-here" in step.text for step in bot.model.requests[-1].steps), "the session is not shared")
    bot.cli("cron", "add", "--at", "1s", "--reminder", "from a job", "--to", there)
    bot.expect(Chat.OWNER, "from a job")
    return None


def nothing_twice(bot: Bot, world: World) -> None:
    bot.settle()
    chats = [chat for chat in Chat if world.has_groups or chat is not Chat.GROUP]
    pongs = re.findall(r"pong-\w+", " ".join(message.text for chat in chats for message in world.shown(chat)))
    require(len(pongs) == len(set(pongs)), f"an answer came twice: {pongs}")
    require(not world.complaints() + bot.model.refused, f"refused: {world.complaints() + bot.model.refused}")


Case = Callable[[Bot, World], str | None]
CASES: list[Case] = [
    a_direct_message,
    a_group_mention,
    a_stranger,
    a_long_reply,
    text_stays_text,
    markup_is_shown_as_meant,
    a_file_each_way,
    a_proxy_refuses_an_upload,
    an_approval,
    a_reminder,
    a_dropped_connection,
    a_restart,
    across_channels,
]


def conform(world: W, *own: Callable[[Bot, W], str | None]) -> None:
    """Tries the binary that the script was given. `own` are cases for what only this service has."""
    with scratch() as folder:
        bot = Bot(os.path.realpath(sys.argv[1]), world, folder)
        try:
            bot.start()
            for case in [*CASES, *own, nothing_twice]:
                note = case(bot, world)
                print(
                    f"ok  {world.channel}: {case.__name__.replace('_', ' ')}{f' ({note})' if note else ''}", flush=True
                )
        except BaseException:
            print(f"Complaints: {world.complaints()}\nThe log:\n{bot.log.read_text()[-6000:]}", file=sys.stderr)
            raise
        finally:
            bot.kill()
