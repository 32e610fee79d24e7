"""A bridge's program that passes lines between the gateway and two files, and the world at the other end of those."""

import itertools
import json
import re
import shutil
from pathlib import Path
from typing import Any

from suite import Bot, Case, conform, eventually
from world import Chat, Shown, World

from model import Reply
from rig import require, scratch
from server import Json

IDS = {Chat.OWNER: "anna", Chat.STRANGER: "ben", Chat.GROUP: "family"}


def lines_of(path: Path) -> list[Json]:
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]


class BridgeWorld(World):
    channel, owner = "bridge-relay", IDS[Chat.OWNER]

    def __init__(self, folder: Path) -> None:
        self.folder, self.numbers, self.more = folder, itertools.count(), ""
        shutil.copy(Path(__file__).with_name("relay.py"), folder)
        (folder / "spool").mkdir()
        self.said, self.heard = folder / "spool" / "said", folder / "spool" / "heard"
        for path in (self.said, self.heard):
            path.touch()
            path.chmod(0o666)

    def settings(self) -> str:
        program = f"command = ['python3', '{self.folder}/relay.py', '{self.folder}/spool']"
        grants = f"readable = '{self.folder}/relay.py'\nwritable = '{self.folder}/spool'"
        keys = "env.RELAY_KEY = 'the-key-of-the-relay'\nmax_chars = 2000"
        return f"[bridge.relay]\n{program}\n{grants}\n{keys}\nallow_from = 'anna'\ngroups = 'family'\n{self.more}"

    def write(self, **line: Any) -> str:
        name = f"m{next(self.numbers)}"
        with self.said.open("a") as said:
            said.write(json.dumps({"type": "message", "id": name, "sender": self.owner, "proven": True, **line}) + "\n")
        return name

    def say(self, chat: Chat, text: str, mention: bool = False) -> None:
        if chat is Chat.GROUP:
            self.write(group=IDS[chat], text=text, addressed=mention)
        else:
            self.write(sender=IDS[chat], text=text)

    def of_type(self, kind: str) -> list[Json]:
        return [line for line in lines_of(self.heard) if line["type"] == kind]

    def shown(self, chat: Chat) -> list[Shown]:
        sends = [it for it in self.of_type("send") if it.get("group" if chat is Chat.GROUP else "to") == IDS[chat]]
        return [Shown(it["text"], file=bytes.fromhex(it["hex"]) if "hex" in it else None) for it in sends]

    def drop(self) -> None:
        self.write(do="end")

    def complaints(self) -> list[str]:
        return [f"too long: {it}" for it in self.of_type("send") if len(it["text"]) > 2000]

    def send_file(self, name: str, content: bytes, caption: str) -> None:
        self.write(text=caption, hex=content.hex(), files=[{"path": "file", "name": name}])

    def cases(self) -> list[Case]:
        def a_sender_is_unproven(bot: Bot, _: World) -> None:
            self.write(text="!whoami", proven=None, thread="t1")
            bot.expect(Chat.OWNER, "You are ~anna on bridge-relay, a guest")
            require(self.of_type("send")[-1]["thread"] == "t1", "the answer left its thread")

        def bad_lines_hold_nothing_up(bot: Bot, _: World) -> None:
            bad = [self.write(text="ping-bad", sender=sender) for sender in ("#family", "~anna", "a b", 7, None)]
            self.write(type="novelty")
            for number in range(250):
                last = self.write(group="family", text=f"chatter {number}")
            bot.ping("after")
            acks = {ack["id"]: ack.get("error") for ack in self.of_type("ack")}
            require(all("`sender`" in str(acks[name]) for name in bad), f"they were not turned down: {acks}")
            require(last in acks and "too many wait" not in bot.log.read_text(), "a burst lost messages")

        def it_is_confined(bot: Bot, _: World) -> None:
            settings, saved = bot.folder / "peaclaw.toml", sorted(bot.workspace.glob("media/inbound/*"))
            self.write(do="look", paths=[str(settings), str(bot.workspace / "approved"), str(self.said)])
            eventually(lambda: "I can read [False, False, True]" in bot.log.read_text(), "it sees too much")
            eventually(lambda: "wanted 127.0.0.1:9, which is not in" in bot.log.read_text(), "no host was refused")
            require("the-key-of-the-relay" not in bot.log.read_text(), "its key is in the log")
            self.write(do="link", name="way-out", target=str(settings))
            for number, path in enumerate([str(settings), "../../peaclaw.toml", "way-out"]):
                self.write(text=f"ping-path{number}", files=[{"path": path, "name": f"path{number}"}])
                bot.expect(Chat.OWNER, f"I could not fetch path{number}")
            require(sorted(bot.workspace.glob("media/inbound/*")) == saved, "it had the gateway read for it")
            (outside := bot.folder / "outside").mkdir()
            self.write(do="link", name="outgoing", target=str(outside))
            bot.model.script.append(Reply("MEDIA:approved"))
            self.say(Chat.OWNER, "send it")
            bot.expect(Chat.OWNER, "I cannot hand it to the bridge")
            require(not list(outside.iterdir()), "it had the gateway write for it")

        def a_death_in_a_send(bot: Bot, _: World) -> None:
            bot.settle()
            self.write(do="end in a send")
            bot.model.script.append(Reply("once in doubt"))
            self.say(Chat.OWNER, "say it")
            eventually(lambda: bot.showing(Chat.OWNER, "once in doubt")[1:], "it was not repeated")
            require(len({it["key"] for it in self.of_type("send")[-2:]}) == 1, "the repeat has another key")
            require("its program failed: it ended. " in bot.log.read_text(), "the log does not tell")
            require(re.search("its program failed.*my last words", bot.log.read_text()), "its words are lost")

        def rubbish_costs_no_message(bot: Bot, _: World) -> None:
            self.write(do="rubbish")
            bot.expect(Chat.OWNER, "pong-half.")
            require("\ufffd \\ud83d \U0001f600" in bot.model.requests[-1].said, bot.model.requests[-1].said)
            require("plain words" in bot.log.read_text(), "the log does not show what it wrote")
            self.write(do="chatter")
            bot.ping("chattered")
            log = bot.log.read_text()
            require("writes too much" in log and log.count("chatter") < 600, "it may fill the log")

        def an_endless_line(bot: Bot, _: World) -> None:
            self.write(do="flood")
            eventually(lambda: "more than 1 MiB" in bot.log.read_text(), "it was let go on")
            bot.ping("flooded")

        def a_hang_and_the_example(bot: Bot, _: World) -> None:
            page = (Path(__file__).parents[2] / "docs" / "channels" / "bridge.md").read_text()
            example = json.dumps(["python3", "-c", page.split("```python\n")[1].split("```")[0]])
            self.more = f"timeout = '3s'\n[bridge.example]\ncommand = {example}\nallow_from = 'anna'"
            bot.settle()
            bot.kill()
            bot.start()
            eventually(lambda: re.search("to anna: .*You are anna on bridge-example", bot.log.read_text()), "no echo")
            self.write(do="hang")
            eventually(lambda: "unanswered for 3 s" in bot.log.read_text(), "the hang was not noticed")
            bot.ping("unhung")

        return [
            a_sender_is_unproven,
            bad_lines_hold_nothing_up,
            it_is_confined,
            a_death_in_a_send,
            rubbish_costs_no_message,
            an_endless_line,
            a_hang_and_the_example,
        ]


if __name__ == "__main__":
    with scratch() as files:
        relay = BridgeWorld(files)
        conform(relay, *relay.cases())
