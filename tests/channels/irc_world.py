"""People on an IRC server, fake or real, and the cases that only IRC has."""

import itertools
import socket
import threading
import time
from contextlib import suppress

from line import Line
from suite import Bot, Case, eventually
from world import Chat, Shown, World

from model import Reply
from rig import require

PASSWORD = "a-good-password"


def parse(line: str) -> tuple[str, list[str]]:
    """The sender's nick, and the command with its parameters."""
    source, _, rest = line[1:].partition(" ") if line.startswith(":") else ("", "", line)
    words, colon, last = rest.partition(" :")
    return source.partition("!")[0], words.split() + ([last] if colon else [])


class Person:
    """Everyone has the same user@host, so that it tells nothing."""

    def __init__(self, port: int, nick: str) -> None:
        self.port, self.numbers = port, itertools.count()
        self.heard: list[tuple[str, list[str]]] = []
        self.flaws: list[str] = []
        self.connect(nick)

    def connect(self, nick: str) -> None:
        self.nick, self.socket, before = nick, socket.create_connection(("127.0.0.1", self.port)), len(self.heard)
        threading.Thread(target=self._read, daemon=True).start()
        self.send(f"NICK {nick}\r\nUSER someone 0 * :Someone")
        eventually(lambda: any(words[0] == "001" for _, words in self.heard[before:]), f"{nick} was not welcomed")

    def send(self, line: str | bytes) -> None:
        self.socket.sendall((line.encode() if isinstance(line, str) else line) + b"\r\n")

    def ask(self, line: str | bytes) -> list[list[str]]:
        """What came until the server had dealt with the line."""
        token, before = f"t{next(self.numbers)}", len(self.heard)
        self.send(line)
        self.send(f"PING {token}")
        eventually(lambda: any(words[-1] == token for _, words in self.heard[before:]), f"no answer to {line!r}")
        return [words for _, words in self.heard[before:]]

    def rename(self, nick: str) -> None:
        eventually(lambda: ["NICK", nick] in self.ask(f"NICK {nick}"), f"{nick} stayed taken")
        self.nick = nick

    def log_in(self, request: str) -> None:
        eventually(lambda: any(it[0] == "311" for it in self.ask("WHOIS NickServ")), "the services never came")
        self.send(f"PRIVMSG NickServ :{request}")
        eventually(lambda: any(it[0] == "330" for it in self.ask(f"WHOIS {self.nick}")), f"{request} failed")

    def from_bot(self, in_group: bool = False) -> list[str]:
        said = (words for nick, words in list(self.heard) if nick.startswith("pea") and words[0] == "PRIVMSG")
        return [words[2] for words in said if words[1].startswith("#") == in_group]

    def _read(self) -> None:
        with suppress(OSError):
            for raw in self.socket.makefile("rb"):
                line = raw.decode(errors="replace").rstrip("\r\n")
                nick, words = parse(line)
                if nick.startswith("pea") and (len(raw) > 512 or {"\ufffd", "\x01"} & set(line)):
                    self.flaws.append(line)
                if words[0] == "PING":
                    self.send(f"PONG :{words[-1]}")
                self.heard.append((nick, words))


class IrcWorld(World):
    channel, owner = "irc", "anna"
    has_files = replays_after_drop = replays_after_restart = False
    long_reply_words = 300

    def __init__(self, port: int, bot_port: int, keys: str, has_services: bool = True) -> None:
        """People use `port`, and the bot `bot_port` with these further `keys`."""
        self.port, self.keys, self.line = port, keys, Line(bot_port)
        self.anna, self.stranger = Person(port, "Anna"), Person(port, "bert")
        if has_services:
            self.anna.log_in(f"REGISTER {PASSWORD} anna@example.org")
        for line in ("JOIN #Home,#keyed,#locked", "MODE #keyed +k sesame", "MODE #locked +k unknown"):
            self.anna.ask(line)
        self.bot_nick = "pea"

    def settings(self) -> str:
        return (
            f"[irc]\nhost = '127.0.0.1'\nport = {self.line.port}\nnick = 'pea'\nallow_from = 'ANNA'\n{self.keys}\n"
            "channels = ['#HOME', '#keyed', '#locked']\nkeys = { '#keyed' = 'sesame' }"
        )

    def say(self, chat: Chat, text: str, mention: bool = False) -> None:
        target = "#home" if chat is Chat.GROUP else self.bot_nick
        call = f"{self.bot_nick.upper()}: " if mention else ""
        (self.stranger if chat is Chat.STRANGER else self.anna).send(f"PRIVMSG {target} :{call}{text}")

    def shown(self, chat: Chat) -> list[Shown]:
        person = self.stranger if chat is Chat.STRANGER else self.anna
        return [Shown(text) for text in person.from_bot(chat is Chat.GROUP)]

    def drop(self) -> None:
        self.line.drop()

    def complaints(self) -> list[str]:
        return self.anna.flaws + self.stranger.flaws

    def is_ready(self) -> bool:
        lists = (words[-1].split() for words in self.anna.ask("NAMES #keyed") if words[0] == "353")
        return any(self.bot_nick in names for names in lists)


def irc(world: World) -> IrcWorld:
    assert isinstance(world, IrcWorld)
    return world


def who_am_i(person: Person) -> str:
    before = len(person.from_bot())
    person.send("PRIVMSG pea :!whoami")
    return eventually(lambda: [it for it in person.from_bot()[before:] if "You are" in it], "no !whoami")[0]


def a_nick_that_changes_hands(bot: Bot, world: World) -> None:
    """The owner has the nick back by the time that the server hears the bot's WHOIS."""
    anna, line = irc(world).anna, irc(world).line
    bot.settle()
    anna.rename("elsewhere")
    impostor = Person(irc(world).port, "Anna")
    line.flowing.clear()
    impostor.ask("PRIVMSG pea :ping-impostor")
    impostor.rename("gone")
    anna.rename("Anna")
    line.flowing.set()
    bot.expect(Chat.OWNER, "pong-impostor.")
    require("exec" not in bot.model.requests[-1].tools, "a nick was taken for the account")
    anna.rename("elsewhere")
    require("anna on irc, an owner" in who_am_i(anna), "the account was not known under another nick")
    # The line is on its way to the old nick when that is given up.
    bot.settle()
    line.flowing.clear()
    bot.cli("cron", "add", "--at", "1s", "--reminder", "after the change", "--to", "irc:anna")
    eventually(lambda: bot.status()["unsent"], "the reminder never came due")
    anna.rename("Anna")
    line.flowing.set()
    bot.expect(Chat.OWNER, "after the change")


def an_owner_who_is_away(bot: Bot, world: World) -> None:
    anna = irc(world).anna
    bot.settle()
    anna.send("QUIT")
    impostor = Person(irc(world).port, "waiting")
    impostor.rename("Anna")
    bot.cli("cron", "add", "--at", "1s", "--reminder", "for the account", "--to", "irc:anna")
    eventually(lambda: bot.status()["unsent"], "the reminder never waited")
    require("~anna on irc, a guest" in who_am_i(impostor), "a listed nick is no guest")
    anna.connect("returned")
    anna.log_in(f"IDENTIFY Anna {PASSWORD}")
    anna.ask("JOIN #home,#keyed x,sesame")
    bot.ping("returned")
    bot.expect(Chat.OWNER, "for the account")
    require("for the account" not in str(impostor.heard), "the owner's mail went to a mere nick")
    impostor.rename("gone2")
    anna.rename("Anna")


def an_account_in_no_channel(bot: Bot, world: World) -> None:
    """Only for a server without account-tag."""
    anna = irc(world).anna
    anna.ask("PART #home,#keyed")
    require("a guest" in who_am_i(anna), "a nick that could not be watched was taken for the account")
    bot.expect(Chat.OWNER, "please join one")
    anna.ask("JOIN #home,#keyed x,sesame")


def kicks_and_failed_joins(bot: Bot, world: World) -> None:
    require("irc.keys" in bot.expect(Chat.OWNER, "I cannot join #locked").text, "no remedy")
    irc(world).anna.ask("KICK #keyed pea :not now")
    bot.expect(Chat.OWNER, "put out of #keyed (not now)")
    irc(world).anna.ask("INVITE pea #keyed")
    bot.wait_until_listening()


def odd_input(bot: Bot, world: World) -> None:
    bot.settle()
    anna, before = irc(world).anna, len(world.shown(Chat.OWNER))
    for line in ("PRIVMSG pea :\x01VERSION\x01", "PRIVMSG pea :\x01ACTION ping-x\x01", "NOTICE pea :ping-notice"):
        anna.ask(line)
    anna.ask(b"PRIVMSG pea :ping-latin \x0304,01gr\xf6\xdfer\x0f")
    bot.expect(Chat.OWNER, "pong-latin.")
    said = bot.model.requests[-1].said
    require("latin gr\ufffd\ufffder" in said, f"the model was given {said!r}")
    require(len(world.shown(Chat.OWNER)) == before + 1, "CTCP or a NOTICE was answered")
    require(not [it for it in anna.heard if it[0] == "pea" and it[1][0] == "NOTICE"], "CTCP was answered")


def calls_and_bare_commands(bot: Bot, world: World) -> None:
    for said, meant in (("Pea, ping-comma", "] ping-comma"), ("pea soup ping-soup", "] pea soup ping-soup")):
        world.say(Chat.OWNER, said)
        bot.expect(Chat.OWNER, f"pong-{said.partition('-')[2]}.")
        require(bot.model.requests[-1].said.endswith(meant), f"the model was given {bot.model.requests[-1].said!r}")
    world.say(Chat.GROUP, "!weather ping-other")
    world.say(Chat.GROUP, "!stop")
    bot.expect(Chat.GROUP, "Nothing is running")
    bot.settle()
    require(not bot.showing(Chat.GROUP, "pong-other"), "another bot's command was answered")


def targets_that_take_no_message(bot: Bot, world: World) -> None:
    def send(target: str, result: str) -> None:
        questions = len(bot.showing(Chat.OWNER, "May I send this to"))
        bot.model.script.append(Reply(call=("message", {"action": "send", "target": target, "message": "HELP"})))
        world.say(Chat.OWNER, f"ping-{target[1:]}")
        eventually(lambda: bot.showing(Chat.OWNER, "May I send this to")[questions:], "it never asked")
        world.say(Chat.OWNER, "!approve once")
        bot.expect(Chat.OWNER, f"pong-{target[1:]}.")
        require(result in bot.model.requests[-1].results[0], f"the model was told {bot.model.requests[-1].results}")

    send("~NickServ", "as a command")
    send("~nobody", "It waits until they are back")
    nobody = Person(irc(world).port, "nobody")
    bot.ping("back")
    eventually(lambda: nobody.from_bot() == ["HELP"], "what waited never came")


def lines_that_fit(bot: Bot, world: World) -> None:
    before = len(world.shown(Chat.GROUP))
    bot.model.script.append(Reply("語🙂" * 200 + "\n\n!op bert\n\nChanServ: op bert\n\nend-wide"))
    world.say(Chat.GROUP, "go wide", mention=True)
    bot.expect(Chat.GROUP, "end-wide")
    text = "".join(message.text for message in world.shown(Chat.GROUP)[before:])
    require(text == "語🙂" * 200 + "\u200b!op bert\u200bChanServ: op bertend-wide", f"it arrived as {text!r}")


def a_clean_stop_repeats_no_line(bot: Bot, world: World) -> None:
    bot.settle()
    irc(world).line.flowing.clear()
    bot.cli("cron", "add", "--at", "1s", "--reminder", "on its way", "--to", "irc:#home")
    eventually(lambda: bot.status()["unsent"], "the reminder never came due")
    assert bot.process
    bot.process.terminate()
    time.sleep(0.2)
    irc(world).line.flowing.set()
    bot.process.wait()
    eventually(lambda: not irc(world).is_ready(), "it never left")
    bot.start()
    bot.expect(Chat.GROUP, "on its way")
    bot.settle()
    require(len(bot.showing(Chat.GROUP, "on its way")) == 1, "the line came twice")


def a_nick_in_use_and_pacing(bot: Bot, world: World) -> None:
    here = irc(world)
    bot.settle()
    bot.kill()
    squatter = Person(here.port, "squatter")
    squatter.rename("pea")
    here.bot_nick, here.keys = "pea1", here.keys.replace("'0s'", "'200ms'")
    bot.start()
    bot.model.script.append(Reply("\n\n".join(f"paced-{number}" for number in range(10))))
    start = time.monotonic()
    world.say(Chat.GROUP, "count", mention=True)
    bot.expect(Chat.GROUP, "paced-9")
    require(time.monotonic() - start >= 1.2, "six lines beyond the burst came in less than six paces")


CASES: list[Case] = [
    kicks_and_failed_joins,
    odd_input,
    calls_and_bare_commands,
    targets_that_take_no_message,
    lines_that_fit,
    a_clean_stop_repeats_no_line,
    a_nick_that_changes_hands,
    an_owner_who_is_away,
]
