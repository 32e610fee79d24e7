"""What the fakes of Discord, Slack and Feishu share, and the cases that all three must pass."""

import json
import resource
import ssl
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from suite import Bot, eventually
from wire import Fake
from world import Chat, Shown, World

from model import Api, Reply
from rig import Provider, environment, require, scratch, write_settings
from server import Exchange, Json


class Refusal(Exception):
    """What the service answers a bad call with."""

    def __init__(self, code: int | str, why: str = "") -> None:
        self.code, self.why = code, why


def check(condition: object, code: int | str, why: str = "") -> None:
    if not condition:
        raise Refusal(code, why)


@dataclass
class Message:
    """One of the bot's."""

    id: str
    room: str
    shown: Shown
    thread: str | None = None
    reactions: list[str] = field(default_factory=list)


class App(Fake):
    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.lock = threading.RLock()
        self.messages: list[Message] = []
        self.files: dict[str, bytes] = {}
        self.is_revoked = False
        # The next message is taken, and the connection is cut in place of the answer.
        self.loses_answer = False
        super().__init__(tls)

    def find(self, message: str, code: int | str) -> Message:
        found = [it for it in self.messages if it.id == message]
        check(found, code, "no such message")
        return found[0]

    def holding(self, fragment: str) -> list[Message]:
        return [it for it in list(self.messages) if fragment in it.shown.text]

    def rooms_of(self, text: str) -> list[str]:
        return [it.room for it in list(self.messages) if it.shown.text == text]

    def has_lost(self, exchange: Exchange) -> bool:
        lost, self.loses_answer = self.loses_answer, False
        exchange.close_connection |= lost
        return lost


class AppWorld(World):
    uploads_by_http = True
    has_buttons = True
    service: App
    # The channel's table as `setup` takes it, the key of a secret in it, and what a complaint about that must name.
    keys: dict[str, str]
    secret: str
    group: str
    rooms: dict[Chat, str]
    # The service's name for 👍.
    thumb: str

    def settings(self) -> str:
        keys = {**self.keys, "allow_from": self.owner, "groups": self.group, "preview": False}
        return f"[{self.channel}]\n" + "\n".join(f"{key} = {json.dumps(value)}" for key, value in keys.items())

    def shown(self, chat: Chat) -> list[Shown]:
        return [it.shown for it in list(self.service.messages) if it.room == self.rooms[chat]]

    def drop(self) -> None:
        self.service.drop()

    def complaints(self) -> list[str]:
        return self.service.refused


def use(bot: Bot, tag: str, *calls: Json) -> None:
    """Has the model call the `message` tool. For another chat, that takes an approval."""
    questions = len(bot.showing(Chat.OWNER, "May I send this to"))
    bot.model.script += [*(Reply(call=("message", call)) for call in calls), Reply(f"done-{tag}")]
    bot.world.say(Chat.OWNER, "go on")
    if "target" in calls[0]:
        question = eventually(lambda: bot.showing(Chat.OWNER, "May I send this to")[questions:], "it never asked")[0]
        bot.world.press(question, "Allow once")
    bot.expect(Chat.OWNER, f"done-{tag}")


def problem(bot: Bot) -> str:
    return next(it["problem"] or "" for it in bot.status()["channels"] if it["name"] == bot.world.channel)


def restart(bot: Bot) -> None:
    bot.kill()
    bot.start()


@contextmanager
def failing_store(bot: Bot) -> Iterator[None]:
    bot.settle()
    pid = bot.process.pid if bot.process else 0
    require(pid, "it is not running")
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)


def a_full_disk(bot: Bot, world: World) -> None:
    """A command gets past a message that cannot be stored."""
    reports = len(bot.showing(Chat.OWNER, "I have been running"))
    with failing_store(bot):
        world.say(Chat.OWNER, "ping-waiting")
        world.say(Chat.OWNER, "/status")
        eventually(lambda: bot.showing(Chat.OWNER, "I have been running")[reports:], "/status was not answered")
    bot.expect(Chat.OWNER, "pong-waiting.")


def edits_and_reactions(bot: Bot, world: AppWorld) -> None:
    use(bot, "draft", {"action": "send", "message": "a **draft**"})
    (message,) = world.service.holding("a draft")
    about = {"messageId": message.id}
    use(bot, "edit", {"action": "edit", "message": "final", **about}, {"action": "react", "emoji": "👍", **about})
    require((message.shown.text, message.reactions) == ("final", [world.thumb]), f"it is {message}")
    use(bot, "delete", {"action": "react", "remove": True, **about}, {"action": "delete", **about})
    require(not message.reactions and message not in world.service.messages, f"it is still {message}")


def buttons_of_the_model(bot: Bot, world: AppWorld) -> None:
    labels = ["Same", "Same", "long " * 30, *map(str, range(20)), "ping-choice"]
    use(bot, "buttons", {"action": "send", "message": "Choose", "buttons": labels})
    world.press(next(it for it in world.shown(Chat.OWNER) if "ping-choice" in it.buttons), "ping-choice")
    bot.expect(Chat.OWNER, "pong-choice.")


def a_command_is_shown_exactly(bot: Bot, world: AppWorld) -> None:
    command = "echo '```' *a* _b_ <!here> &amp; \\n https://example.org/a_b"
    bot.model.script += [Reply(call=("exec", {"command": command})), Reply("done-exact")]
    world.say(Chat.OWNER, "try it")
    world.press(bot.expect(Chat.OWNER, command), "Deny")
    bot.expect(Chat.OWNER, "done-exact")


def a_lost_answer(bot: Bot, world: AppWorld) -> None:
    """For a service that knows a repeat. `nothing_twice` finds it if it did not."""
    bot.settle()
    world.service.loses_answer = True
    bot.ping("unconfirmed")
    bot.settle()
    require(not world.service.loses_answer, "no answer was lost")


def setup_tries_the_key(bot: Bot, world: AppWorld) -> None:
    with scratch() as folder:
        path = write_settings(folder, Provider(Api.OPENAI, bot.model.url))

        def setup(keys: dict[str, str]) -> subprocess.CompletedProcess[str]:
            command = [bot.binary, "--config", str(path), "setup", "--yes", "--channel", world.channel]
            command += [f"--set={key}={value}" for key, value in {**keys, "allow_from": world.owner}.items()]
            return subprocess.run(command, env=environment(folder), capture_output=True, text=True)

        wrong = setup({**world.keys, world.secret: world.keys[world.secret] + "x"})
        require(wrong.returncode == 1 and world.secret in wrong.stderr, f"a wrong key gave {wrong}")
        right = setup(world.keys)
        require(right.returncode == 0 and "pea" in right.stdout.split("Added")[0], f"the right key gave {right}")


def a_revoked_key(bot: Bot, world: AppWorld) -> None:
    """The cause is named, and what is to be said waits for a key that works."""
    bot.settle()
    world.service.is_revoked = True
    world.drop()
    eventually(lambda: f"{world.channel}]" in (it := problem(bot)) or f"{world.channel}." in it, "no setting was named")
    bot.cli("notify", "kept for later")
    eventually(lambda: "cannot send yet" in bot.log.read_text().rpartition(" listening")[2], "it never tried")
    world.service.is_revoked = False
    restart(bot)
    bot.expect(Chat.OWNER, "kept for later")
    require(world.keys[world.secret] not in bot.log.read_text(), "the key is in the log")


CASES = [edits_and_reactions, buttons_of_the_model, a_command_is_shown_exactly, setup_tries_the_key]
