"""Measures recall before the turn: what it finds, what it adds for nothing, and what it costs."""

import argparse
import json
import os
import socket
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import recall_data
from model import Api, Model
from recall_data import Conversation, Message, Question
from rig import KB, MB, PATIENCE, Figure, Gateway, Provider, judge, report, require, scratch, terminal, write_settings
from server import Json
from telegram import Telegram
from usage import Usage

OWNER = 1001
CHAT = f"agent:main:telegram:direct:{OWNER}"
BYTES_A_TOKEN = 4
YEAR_SECONDS = 365 * 86_400
TIMED_QUESTIONS = 200
# By the number of messages that answer a question.
KINDS = {"questions": range(1, 99), "with one": range(1, 2), "with two": range(2, 3), "with more": range(3, 99)}
# The aim is 85. This is what the ranking has reached, less a margin, so that a change which loses ground fails.
LEAST_FOUND = 62


@dataclass
class Turn:
    recalled: str
    to_model_ms: float


class Assistant:
    """Its one owner's past was said at the terminal, and each question begins a Telegram chat that is then deleted."""

    def __init__(self, gateway: Gateway, model: Model) -> None:
        self.gateway, self.model = gateway, model

    def control(self, request: Json) -> Json:
        body = json.dumps({"request": request, "json": True}).encode()
        with socket.socket(socket.AF_UNIX) as link:
            link.connect(str(self.gateway.folder / "state/control.sock"))
            link.sendall(b"POST /control HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
            event: Json = json.loads(link.makefile("rb").read().partition(b"\r\n\r\n")[2].splitlines()[0])
        return event

    def say(self, text: str) -> Turn:
        telegram = self.gateway.telegram
        self.model.requests.clear()
        answers, start = len(telegram.sent), time.monotonic()
        telegram.say(OWNER, text)
        require(telegram.wait(lambda: len(telegram.sent) > answers, PATIENCE), "the gateway stopped answering")
        while "answer" not in (event := self.control({"delete_session": CHAT})):
            require(time.monotonic() < start + PATIENCE and "at work" in str(event), f"deleting said {event}")
        return Turn(self.model.requests[0].recalled, 1000 * (self.model.requests[0].at - start))

    def search(self, text: str) -> str:
        hits = json.loads(self.control({"memory": {"search": [text, 6]}})["answer"])
        return "\n".join(hit["snippet"] for hit in hits)


@contextmanager
def assistant(binary: Path, past: Sequence[Message], tables: str = "") -> Iterator[Assistant]:
    with scratch() as folder, scratch() as home:
        telegram, model = Telegram(), Model()
        settings = write_settings(folder, Provider(Api.OPENAI, model.url), telegram, tables, range(OWNER, OWNER + 1))
        sessions = home / "agents/main/sessions"
        sessions.mkdir(parents=True)
        with (sessions / "past.jsonl").open("w") as file:
            for said in past:
                message = {"role": said.role, "content": said.text, "timestamp": int(1000 * said.seconds)}
                print(json.dumps({"type": "message", "message": message}), file=file)
        (sessions / "sessions.json").write_text('{"agent:main:main": {"sessionId": "past"}}')
        (home / "openclaw.json").write_text('{"session": {"dmScope": "per-channel-peer"}}')
        terminal(binary, folder, "import", str(home))
        terminal(binary, folder, "memory", "index")
        gateway = Gateway([str(binary), "--config", str(settings), "run"], folder, telegram)
        gateway.variables["TZ"] = "UTC"
        with gateway.running():
            yield Assistant(gateway, model)


def percent(outcomes: Sequence[object]) -> float:
    return 100 * sum(map(bool, outcomes)) / len(outcomes)


def has_all(question: Question, text: str) -> bool:
    words = " ".join(text.split())
    return all(message in words for message in question.evidence)


def tokens(texts: Sequence[str]) -> float:
    return statistics.mean(len(text.encode()) for text in texts) / BYTES_A_TOKEN


def outcomes(binary: Path, stores: list[Conversation], small: list[str], others: list[str]) -> dict[str, float]:
    """The small talk and the other requests are shared out among the stores."""
    asked: list[tuple[Question, str, str]] = []
    for_small: list[str] = []
    for_others: list[str] = []
    for number, store in enumerate(stores):
        with assistant(binary, store.messages) as ours:
            asked += [(it, ours.say(it.text).recalled, ours.search(it.text)) for it in store.questions]
            for_small += [ours.say(text).recalled for text in small[number :: len(stores)]]
            for_others += [ours.say(text).recalled for text in others[number :: len(stores)]]
    figures = {}
    for name, sizes in KINDS.items():
        some = [row for row in asked if len(row[0].evidence) in sizes]
        figures[f"All the evidence, % of {len(some)} {name}"] = percent([has_all(it, text) for it, text, _ in some])
        figures[f"The same in a search's six hits, {name}"] = percent([has_all(it, hits) for it, _, hits in some])
    return figures | {
        "Some of the evidence, %": percent([any(it in row[1] for it in row[0].evidence) for row in asked]),
        f"Something added, % of {len(small)} pieces of small talk": percent(for_small),
        f"Something added, % of {len(others)} unrelated requests": percent(for_others),
        "Mean tokens added to a question": tokens([recalled for _, recalled, _ in asked]),
        "Mean tokens added to small talk": tokens(for_small),
        "Mean tokens added to an unrelated request": tokens(for_others),
    }


def quality(
    binary: Path, year: Conversation, part: list[Conversation], chatter: tuple[list[str], list[str]]
) -> list[str]:
    together, alone = (outcomes(binary, stores, *chatter) for stores in ([year], part))
    budget = {name: 10 for name in together if "pieces of small talk" in name}
    figures = [Figure(name, [together[name], alone[name]], budget.get(name)) for name in together]
    missed = report(["all ten as one year", "each alone"], figures)
    return missed + [figures[0].name] * (min(figures[0].values) < LEAST_FOUND)


def cost(binary: Path, year: Conversation, years: int) -> list[str]:
    """Earlier years repeat the one that there is."""
    shifts = [back * YEAR_SECONDS for back in reversed(range(years))]
    past = [replace(it, seconds=it.seconds - shift) for shift in shifts for it in year.messages]
    sample = year.questions[:: len(year.questions) // TIMED_QUESTIONS]
    runs = []
    for tables in ("", "memory.recall = false"):
        with assistant(binary, past, tables) as ours:
            before = Usage.of(ours.gateway.pid)
            turns = [ours.say(question.text) for question in sample]
            runs.append((turns, before, Usage.of(ours.gateway.pid)))
    without = statistics.median(turn.to_model_ms for turn in runs[1][0])
    added = [turn.to_model_ms - without for turn in runs[0][0]]
    written = [(after.written - before.written) / len(sample) / KB for _, before, after in runs]
    figures = [
        Figure(f"{len(past):,} messages: median time added, ms", [statistics.median(added)], 30),
        Figure("Time added, 95th percentile, ms", [statistics.quantiles(added, n=20)[-1]]),
        Figure("Peak RSS, MB", [runs[0][2].peak_rss / MB], beside=[runs[1][2].peak_rss / MB]),
        Figure("Written for a turn and its deletion, KB", written[:1], beside=written[1:]),
    ]
    return report(["with recall", "without"], figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("data", type=Path, help="where locomo10.zip and CLINC150's data_full.json are, or will be put")
    parser.add_argument("--tuning", action="store_true", help="use the part on which the ranking was tuned")
    parser.add_argument("--only", choices=["quality", "cost"])
    parser.add_argument("--years", type=int, nargs="+", default=[1, 10])
    arguments = parser.parse_args()
    binary, conversations = arguments.binary.resolve(), recall_data.conversations(arguments.data)
    part, split = (conversations[:5], "val") if arguments.tuning else (conversations[5:], "test")
    print(f"Cores: {os.cpu_count()}, load: {os.getloadavg()[0]:.1f}", flush=True)
    year = Conversation([m for it in conversations for m in it.messages], [q for it in part for q in it.questions])
    chatter = recall_data.utterances(arguments.data, split)
    missed = [] if arguments.only == "cost" else quality(binary, year, part, chatter)
    for years in [] if arguments.only == "quality" else arguments.years:
        missed += cost(binary, year, years)
    judge(missed)


if __name__ == "__main__":
    main()
