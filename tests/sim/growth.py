"""Measures turns, starts and memory at the usual size and at ten and a hundred times it, and fails if one grows."""

import argparse
import os
import random
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

import past
from model import Api, Model, Reply
from pace import SETTLE_SECONDS, Pace, turns
from rig import KB, MB, OWNERS, Figure, Gateway, Provider, judge, report, require, scratch, terminal, write_settings
from server import Json
from telegram import Telegram
from usage import Usage

USUAL = {"history": 3000, "sessions": 20, "notes": 100, "skills": 5, "jobs": 15}
SCALES = (1, 10, 100)
TURNS, CALLS, STARTS = 200, 20, 5


@dataclass
class Grown:
    store: int
    start_ms: float
    cut_start_ms: float
    idle_rss: int
    pace: Pace
    first_request: int
    search_ms: float
    command_ms: float
    peak_rss: int


def furnish(binary: Path, folder: Path, size: dict[str, int]) -> None:
    """The history is in the chats that will be used, and each further session has a short one."""
    further = range(100_000, 100_000 + size["sessions"] - len(OWNERS))
    chats = dict.fromkeys(OWNERS, size["history"] // len(OWNERS)) | dict.fromkeys(further, past.WINDOW)
    past.store(binary, folder, chats, size["jobs"])
    dice, workspace = random.Random(1), folder / "state/workspace"
    files = {f"memory/{number}.md": past.prose(dice, 250) for number in range(size["notes"])}
    for number in range(size["skills"]):
        # One folder gives 300 skills at most.
        path = f"{'.agents/' * (number % 2)}skills/skill-{number}/SKILL.md"
        files[path] = f"---\nname: skill-{number}\ndescription: {past.prose(dice, 25)}\n---\n{past.prose(dice, 600)}"
    for path, text in files.items():
        (workspace / path).parent.mkdir(parents=True, exist_ok=True)
        (workspace / path).write_text(text)
    for chat in OWNERS:
        terminal(binary, folder, "memory", "index", "--session", f"telegram:direct:{chat}")
    os.sync()


def start_ms(gateway: Gateway, store: Path, cut: bool) -> float:
    """An idle gateway has nothing unsynced, so a kill leaves what a power cut would. The store comes from the disk."""
    took = []
    for _ in range(STARTS):
        time.sleep(0.5)
        gateway.kill() if cut else gateway.stop()
        with store.open() as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        gateway.start()
        took.append(gateway.seconds_to_poll * 1000)
    return statistics.median(took)


def tool_cpu_ms(gateway: Gateway, model: Model, tool: str, arguments: Json, result: str) -> float:
    """For a turn with this call. The first is left out, since it catches up with all the notes."""
    used = []
    for _ in range(1 + CALLS):
        model.script.append(Reply(call=(tool, arguments)))
        turns(gateway.telegram, "ping", 1)
        require(result in model.requests[-1].results[-1], f"{tool} gave {model.requests[-1].results[-1]}")
        used.append(Usage.of(gateway.pid).cpu_ms)
    return (used[-1] - used[0]) / CALLS


def measure(binary: Path, size: dict[str, int]) -> Grown:
    with scratch() as folder:
        telegram, model, store = Telegram(), Model(), folder / "state/store-v1.redb"
        settings = write_settings(folder, Provider(Api.OPENAI, model.url, 200_000), telegram, 'backup.every = "0s"')
        furnish(binary, folder, size)
        with Gateway([str(binary), "--config", str(settings), "run"], folder, telegram).running() as gateway:
            turns(telegram, "ping", len(OWNERS))
            time.sleep(SETTLE_SECONDS)
            # The starts come last. The kernel reads a file back in large pieces, and counts each as written whole.
            return Grown(
                store=store.stat().st_size,
                idle_rss=Usage.of(gateway.pid).rss,
                first_request=model.requests[0].size,
                pace=Pace.of(gateway, model, TURNS),
                search_ms=tool_cpu_ms(gateway, model, "memory_search", {"query": " ".join(past.WORDS[::100])}, "score"),
                command_ms=tool_cpu_ms(gateway, model, "exec", {"command": "echo $((6 * 7))"}, "42"),
                peak_rss=Usage.of(gateway.pid).peak_rss,
                start_ms=start_ms(gateway, store, cut=False),
                cut_start_ms=start_ms(gateway, store, cut=True),
            )


def figures(runs: list[Grown]) -> list[Figure]:
    def within(times: float, name: str, values: list[float]) -> Figure:
        return Figure(name, values, times * values[0])

    return [
        Figure("Store, MB", [run.store / MB for run in runs]),
        Figure("First request, KB", [run.first_request / KB for run in runs]),
        within(1.2, "Idle RSS, MB", [run.idle_rss / MB for run in runs]),
        Figure("Peak RSS, MB", [run.peak_rss / MB for run in runs], 9),
        Figure("Disk writes for a plain turn, KB", [run.pace.written / KB for run in runs], 128),
        within(4, "CPU for a plain turn, ms", [run.pace.cpu_ms for run in runs]),
        Figure("Message to model call, ms", [run.pace.to_model_ms for run in runs]),
        within(3, "Start, ms", [run.start_ms for run in runs]),
        # It checks each page of the store, and the next two look at each note.
        within(SCALES[-1], "Start after a power cut, ms", [run.cut_start_ms for run in runs]),
        within(20, "CPU for a turn with a search, ms", [run.search_ms for run in runs]),
        within(20, "CPU for a turn with a command, ms", [run.command_ms for run in runs]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--only", nargs="+", choices=USUAL, default=USUAL, help="grow these, and leave the rest")
    arguments = parser.parse_args()
    sizes = [
        {part: count * (scale if part in arguments.only else 1) for part, count in USUAL.items()} for scale in SCALES
    ]
    runs = [measure(arguments.binary.resolve(), size) for size in sizes]
    parts = [Figure(part.capitalize(), [size[part] for size in sizes]) for part in USUAL]
    judge(report([f"{scale}×" for scale in SCALES], parts + figures(runs)))


if __name__ == "__main__":
    main()
