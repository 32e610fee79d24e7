"""Saves notes at each of many compactions, and measures whether memory climbs with them."""

import random
import time
from pathlib import Path

import past
from model import Api, Model, Reply, Request
from rig import KB, MB, OWNERS, PATIENCE, Figure, Provider, report, require, running, scratch
from telegram import Telegram
from usage import Usage

COMPACTIONS, QUARTERS = 400, 4
# About 2.5 KB.
FACTS, FACT_WORDS = 21, 23
CHAT = OWNERS[0]


class NoteTaker(Model):
    def __init__(self) -> None:
        self.dice = random.Random(1)
        super().__init__()

    def _chore(self, request: Request) -> Reply:
        if "<said>" not in request.said:
            return super()._chore(request)
        return Reply("\n".join(f"- {past.prose(self.dice, FACT_WORDS)}" for _ in range(FACTS)))


def saved(workspace: Path) -> int:
    return sum(path.stat().st_size for path in workspace.glob("memory/*.md"))


def compact(telegram: Telegram, model: NoteTaker, workspace: Path) -> None:
    """The message has words of the notes, so that they are searched and recalled."""
    before, deadline = saved(workspace), time.monotonic() + PATIENCE
    telegram.sent.clear()
    telegram.say(CHAT, f"ping-1 {past.prose(model.dice, 8)}")
    require(telegram.expect("pong-1.", CHAT, PATIENCE), "the gateway stopped answering")
    telegram.say(CHAT, "/compact")
    require(telegram.expect("Summarised", CHAT, PATIENCE), "it did not compact")
    while saved(workspace) == before:
        require(time.monotonic() < deadline, "no notes were saved")
        time.sleep(0.002)


def part(binary: Path) -> list[str]:
    sizes, usages = [], []
    with scratch() as folder:
        telegram, model, workspace = Telegram(), NoteTaker(), folder / "state/workspace"
        with running([str(binary)], folder, Provider(Api.OPENAI, model.url), telegram) as gateway:
            for _ in range(QUARTERS):
                for _ in range(COMPACTIONS // QUARTERS):
                    compact(telegram, model, workspace)
                sizes.append(saved(workspace))
                usages.append(Usage.of(gateway.pid))
    require(any(request.recalled for request in model.requests), "no note was ever recalled")
    peaks = [usage.peak_rss / MB for usage in usages]
    figures = [
        Figure("Notes, KB", [size / KB for size in sizes]),
        Figure("Peak RSS, MB", peaks, 9),
        Figure("Its rise since the first quarter, MB", [peak - peaks[0] for peak in peaks], 1),
        Figure("RSS that is not code, MB", [usage.heap / MB for usage in usages]),
    ]
    return report([f"{COMPACTIONS * (n + 1) // QUARTERS} compactions" for n in range(QUARTERS)], figures)
