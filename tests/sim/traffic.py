"""The soak's chats: what they send, how the model answers it, and the account of what came back."""

import itertools
import random
import re
import ssl
import time
from collections import deque
from enum import StrEnum

from faults import FaultyModel, FaultyTelegram
from model import RECALLED, Kind, Reply, Request
from server import Json

OWNERS = range(1001, 1051)
CHATS = [*OWNERS, *range(-4050, -4000)]
PADDING = "and a sentence of ordinary length, as a person would type it."
MODEL_FAILED = re.compile(r"^My model |^(local|spare)/model |^The model finished without|^This is more than")
GATEWAY_GAVE_UP = re.compile(r"^I crashed three times|^I could not tell whether")
ASIDE = re.compile(r"^I am back after a crash|^New conversation started|filler")


class Task(StrEnum):
    PLAIN = "plain"
    LONG = "long"
    NOTE = "note"
    RESET = "reset"
    COMMAND = "command"
    BACKGROUND = "background"
    SEARCH = "search"
    FILE = "file"
    REMIND = "remind"
    DELEGATE = "delegate"


# In a thousand messages.
OF_GUESTS = {Task.PLAIN: 975, Task.LONG: 5, Task.NOTE: 20}
OF_OWNERS = OF_GUESTS | {Task.PLAIN: 920, Task.COMMAND: 20, Task.BACKGROUND: 5, Task.SEARCH: 5, Task.FILE: 5}
OF_OWNERS |= {Task.RESET: 10, Task.REMIND: 5, Task.DELEGATE: 5}
MESSAGE = re.compile(rf"\b({'|'.join(Task)})-(\d+) ")


def call_for(task: Task, tag: str) -> tuple[str, Json] | None:
    reminder = {"schedule": {"at": "2s"}, "payload": {"kind": "reminder", "text": f"due-{tag}."}}
    calls: dict[Task, tuple[str, Json]] = {
        Task.NOTE: ("write", {"path": "list.md", "content": tag}),
        Task.COMMAND: ("exec", {"command": f"echo {tag} >>ran; sleep 600 >/dev/null 2>&1 & echo done"}),
        Task.BACKGROUND: ("exec", {"command": f"sleep 0.2; echo {tag} >>ran", "background": True}),
        Task.SEARCH: ("memory_search", {"query": "ordinary sentence", "maxResults": 2}),
        Task.REMIND: ("cron", {"action": "add", "job": reminder}),
        Task.DELEGATE: ("sessions_spawn", {"task": "Look into it."}),
    }
    return calls.get(task)


def latest(request: Request) -> tuple[re.Match[str] | None, bool]:
    """The message in hand, and whether a tool was called for it."""
    # After an empty answer to a tool's result, the gateway's reminder stands as a message of its own.
    said = (index for index, step in enumerate(request.steps) if step.kind is Kind.USER)
    last = max(index for index in said if not request.steps[index].text.startswith("[Your last reply"))
    found = list(MESSAGE.finditer(RECALLED.sub("", request.steps[last].text)))
    return found[-1] if found else None, last < len(request.steps) - 1


class Assistant(FaultyModel):
    def __init__(self, tls: ssl.SSLContext, seed: int) -> None:
        # The messages for which a call went wrong. No other may end in a reason.
        self.unlucky: set[int] = set()
        self.compactions = 0
        super().__init__(tls, seed)

    def _failing(self, request: Request) -> None:
        if message := latest(request)[0]:
            self.unlucky.add(int(message[2]))

    def _reply(self, request: Request) -> Reply:
        self.requests.clear()
        if not request.tools:
            self.compactions += "write the summary" in request.said
            return Reply("- They talked about the weather.")
        message, called = latest(request)
        if not message:
            return Reply("NO_REPLY")
        task, tag = Task(message[1]), message[2]
        if not called and (call := call_for(task, tag)):
            return Reply(call=call)
        filler = "filler **with** <marks> & `code`, " * 150 + "\n\n" if task is Task.LONG else ""
        return Reply(f"{filler}pong-{tag}. That is an answer of a line or so, which is what most of them are.")


class Chats(FaultyTelegram):
    """Each chat sends its next message when its last has ended, while there are `to_send`."""

    def __init__(self, tls: ssl.SSLContext, seed: int, model: Assistant) -> None:
        self.model = model
        self.to_send = 0
        self.waiting: dict[int, deque[int]] = {chat: deque() for chat in CHATS}
        self.tasks: dict[int, Task] = {}
        self.answered: dict[int, float] = {}
        self.reasons: dict[int, str] = {}
        self.promised: set[int] = set()
        self.reminded: set[int] = set()
        self.repeats = 0
        self.restarted = 0.0
        self.errors: list[str] = []
        self._in_doubt: set[int] = set()
        self._tags = itertools.count(1)
        self._dice = {chat: random.Random(f"{seed} {chat}") for chat in CHATS}
        super().__init__(tls, seed)

    @property
    def ended(self) -> int:
        return len(self.tasks) - self.open

    @property
    def open(self) -> int:
        return sum(map(len, self.waiting.values()))

    def converse(self, count: int) -> None:
        with self.changed:
            self.to_send = count
            for chat in CHATS:
                self._go_on(chat)

    def flood(self, each: int) -> None:
        """All are waiting before the bot sees the first."""
        with self.changed:
            for chat in CHATS * each:
                self._ask(chat, Task.PLAIN)

    def _go_on(self, chat: int) -> None:
        if self.to_send and not self.waiting[chat]:
            self.to_send -= 1
            mix = OF_OWNERS if chat in OWNERS else OF_GUESTS
            self._ask(chat, self._dice[chat].choices(list(mix), list(mix.values()))[0])

    def _ask(self, chat: int, task: Task) -> None:
        tag = next(self._tags)
        self.tasks[tag], text = task, f"{task}-{tag} {PADDING}"
        self.waiting[chat].append(tag)
        if task is Task.RESET:
            self.say(chat, "/new")
        if task is Task.FILE:
            self.send_file(chat, "document", b"\0" * 20_000, text)
        else:
            self.say(chat, text)

    def _send(self, params: Json) -> Json:
        echo = super()._send(params)
        # Previews are silent. They stay, to be edited and deleted.
        if not params.get("disable_notification"):
            message = self.sent.pop()
            self._account(message.chat, message.text)
            self._go_on(message.chat)
        return echo

    def _account(self, chat: int, text: str) -> None:
        waiting = self.waiting[chat]
        if pong := re.search(r"pong-(\d+)\.", text):
            self._account_answer(waiting, int(pong[1]))
        elif due := re.search(r"due-(\d+)\.", text):
            (self.promised if text.startswith("Scheduled") else self.reminded).add(int(due[1]))
        elif GATEWAY_GAVE_UP.search(text):
            self._account_reason(waiting, text)
        elif text.startswith("I could not fetch") and self.failed_fetches:
            self.failed_fetches -= 1
            self._account_reason(waiting, text)
        elif MODEL_FAILED.search(text):
            # Otherwise it is about another turn, such as the one for the end of a background command.
            if waiting and waiting[0] in self.model.unlucky:
                self._account_reason(waiting, text)
        elif not ASIDE.search(text):
            self.errors.append(f"chat {chat} was sent {text[:200]!r}")
            self._account_reason(waiting, text)

    def _account_reason(self, waiting: deque[int], text: str) -> None:
        if waiting:
            self.reasons[waiting.popleft()] = text

    def _account_answer(self, waiting: deque[int], tag: int) -> None:
        if tag in self.answered:
            self.repeats += 1
            if tag not in self._in_doubt and self.answered[tag] > self.restarted:
                self.errors.append(f"message {tag} was answered twice, with no lost confirmation and no restart")
        elif tag in waiting:
            if waiting[0] != tag:
                self.errors.append(f"message {tag} was answered before {waiting[0]}")
            waiting.remove(tag)
        # Else the reason that seemed to be its own was for something else in the chat.
        elif not self.reasons.pop(tag, None):
            self.errors.append(f"the answer to message {tag} went to another chat")
        self.answered[tag] = time.monotonic()
        if self.unconfirmed:
            self._in_doubt.add(tag)
