"""People who have only Telegram, and a counter of the questions that they are asked."""

import itertools
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import has, ok

import spend
from bot_api import Sent, echo
from model import Api, Model, Reply
from rig import OWNERS, PATIENCE, Figure, Provider, require, running
from server import Json
from telegram import Telegram

OWNER = OWNERS[0]
# One of these is among the buttons of any question.
ASKING = ("approve", " allow ", "Keep out")
Call = tuple[str, Json]


def buttons(message: Sent) -> dict[str, str]:
    return dict(message.buttons)


class Phones(Telegram):
    def __init__(self) -> None:
        super().__init__()
        self.questions: list[Sent] = []

    def _send(self, params: Json) -> Json:
        message = super()._send(params)
        if self.sent[-1].chat == OWNER and any(word in str(self.sent[-1].buttons) for word in ASKING):
            self.questions.append(self.sent[-1])
        return message

    def write(self, chat: int, user: int, text: str) -> None:
        self.post(chat, user, {"text": text})

    def tap(self, on: Sent, label: str, user: int = OWNER) -> None:
        self.press(echo(on), next(data for text, data in on.buttons if text.startswith(label)), user)


class Household:
    def __init__(self, state: Path) -> None:
        self.state, self.phones, self.model = state, Phones(), Model()
        self.answered, self.numbers = 0, itertools.count()
        self.costs: list[Figure] = []

    def sees(self, needle: str, chat: int = OWNER, after: int = 0) -> Sent:
        def find() -> Sent | None:
            return next((m for m in self.phones.sent if m.chat == chat and m.id > after and needle in m.text), None)

        found = self.phones.wait(find, 3 * PATIENCE)
        if not found:
            sys.exit(f"FAILED: no {needle!r} in chat {chat}: {[m.text for m in self.phones.sent[-4:]]}")
        return found

    def now(self) -> int:
        """For `after`."""
        return max((message.id for message in self.phones.sent), default=0)

    def types(self, text: str, answer: str, chat: int = OWNER, user: int = OWNER) -> Sent:
        before = self.now()
        self.phones.write(chat, user, text)
        return self.sees(answer, chat, before)

    def gives(self, secret: str) -> None:
        """The model then has a turn in which to try it."""
        done = self.will()
        self.types(f"/secret {secret}", done)

    def answers(self, shown: str, label: str) -> Sent:
        """The next question must show this."""
        asked = self.phones.wait(lambda: self.phones.questions[self.answered :], PATIENCE)
        require(asked, f"nobody was asked about {shown}; the model has {self.model.requests[-1:] and self.results()}")
        has(asked[0].text, shown)
        self.answered += 1
        self.phones.tap(asked[0], label)
        return asked[0]

    def will(self, *calls: Call) -> str:
        """Scripts the model's next turn, and returns its last words."""
        done = f"done-{next(self.numbers)}."
        self.model.script += [*(Reply(call=call) for call in calls), Reply(done)]
        return done

    def asks(
        self, text: str, *calls: Call, answer: dict[str, str] | None = None, chat: int = OWNER, user: int = OWNER
    ) -> str:
        """What the model's calls returned. `answer` has the button for each question that is expected."""
        done = self.will(*calls)
        self.phones.write(chat, user, text)
        for shown, label in (answer or {}).items():
            self.answers(shown, label)
        self.phones.wait(lambda: self.unanswered() or any(done in m.text for m in self.phones.sent), 3 * PATIENCE)
        require(not self.unanswered(), f"{text!r} also asked {self.unanswered()}")
        self.sees(done, chat)
        return self.results()

    def results(self) -> str:
        return "\n".join(self.model.requests[-1].results)

    def unanswered(self) -> list[str]:
        return [question.text for question in self.phones.questions[self.answered :]]

    def folder(self, skill: str) -> Path:
        return self.state / "skills/.built-in" / skill

    def reads(self, skill: str) -> Call:
        return "read", {"path": f"{self.folder(skill)}/SKILL.md"}

    def runs(self, skill: str, words: str) -> Call:
        script = f"sh {self.folder(skill)}/run.sh" if skill == "notes" else f"python3 {self.folder(skill)}/run.py"
        return shell(f"{script} {words}")

    @contextmanager
    def stage(self, name: str, questions: int) -> Iterator[None]:
        """A new conversation, in which the owner is asked exactly that often."""
        self.phones.write(OWNER, OWNER, "/new")
        self.asks("Hello")
        asked, requests = len(self.phones.questions), len(self.model.requests)
        yield
        found = [question.text for question in self.phones.questions[asked:]]
        require(len(found) == questions, f"{name} asked {found}")
        self.costs.append(spend.cost(name, self.model.requests, requests))
        ok(f"{name}: {questions} questions")


def shell(command: str) -> Call:
    return "exec", {"command": command, "yieldMs": 600_000}


def allow_hosts(*hosts: str) -> Call:
    return "gateway", {"action": "config.add", "raw": {"exec.allow_hosts": hosts}}


@contextmanager
def household(folder: Path) -> Iterator[Household]:
    """The settings file has only a model, a bot and its owners."""
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", folder / "ca.pem")
    home = Household(folder / "state")
    with running([sys.argv[1]], folder, Provider(Api.OPENAI, home.model.url, 200_000), home.phones):
        yield home
    refused = home.phones.refused + home.model.refused
    require(not refused, f"the simulators refused {refused}")
