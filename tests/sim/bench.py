"""Measures a binary beside OpenClaw, prints each figure beside its budget, and fails if one is missed."""

import argparse
import os
import pickle
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import card
import notes
import past
import peer
import undoing
from model import Api, Model
from pace import Run, turns
from rig import (
    KB,
    MB,
    MIB,
    OWNERS,
    Figure,
    Provider,
    judge,
    report,
    require,
    running,
    scratch,
    serve_tls,
    write_settings,
)
from telegram import Telegram
from usage import Usage

TURNS = 200
STARTS = 9


def measure(binary: Path, secure: bool, jobs: int) -> tuple[Run, float]:
    """With the milliseconds of a turn that runs a command."""
    with scratch() as folder:
        tls = serve_tls(folder) if secure else None
        telegram, model = Telegram(tls), Model(tls)
        provider = Provider(Api.OPENAI, model.url)
        if jobs:
            write_settings(folder, provider, telegram)
            past.store(binary, folder, {}, jobs)
        with running([str(binary)], folder, provider, telegram) as gateway:
            run = Run.of(gateway, model, TURNS)
            command_ms = turns(telegram, "run", TURNS // 10)
            require("ran" in telegram.sent[-1].text, f"the command did not run: {telegram.sent[-1].text}")
            run.peak_rss = max(run.peak_rss, Usage.of(gateway.pid).peak_rss)
        require(not telegram.refused + model.refused, f"the simulators refused {telegram.refused + model.refused}")
    return run, command_ms


def start_ms(binary: Path) -> float:
    """A first start, which also creates the store and the workspace."""
    with scratch() as folder, running([str(binary)], folder, Provider(Api.OPENAI, Model().url), Telegram()) as gateway:
        return gateway.seconds_to_poll * 1000


def measure_peer(version: str) -> Run:
    """In a network namespace that has only loopback."""
    alone = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    done = subprocess.run([*alone, sys.executable, peer.__file__, version], stdout=subprocess.PIPE)
    require(done.returncode == 0, f"OpenClaw {version} could not be measured; --alone leaves it out")
    run: Run = pickle.loads(done.stdout)
    return run


def memory(runs: list[Run]) -> list[Figure]:
    return [
        Figure("Idle RSS, MB", [run.idle_rss / MB for run in runs], 6),
        Figure(f"Peak RSS after turns over {len(OWNERS)} chats, MB", [run.peak_rss / MB for run in runs], 9),
    ]


def counts(runs: list[Run]) -> list[Figure]:
    """What depends neither on the kind of build nor on how fast or how busy the machine is."""
    return [
        Figure("Idle disk writes, KB", [run.idle_written / KB for run in runs], 0),
        Figure("Idle model calls", [run.idle_model_calls for run in runs], 0),
        Figure("Idle listening ports", [run.idle_ports for run in runs], 0),
        Figure("Idle child processes", [run.idle_children for run in runs], 0),
        Figure("Idle wake-ups a minute", [run.idle_wakeups for run in runs], 10),
        Figure("Disk writes for a plain turn, KB", [run.pace.written / KB for run in runs], 100),
        Figure("First request to the model, KB", [run.first_request / KB for run in runs], 10),
        Figure("Tools in it", [run.tools for run in runs]),
    ]


def times(run: Run) -> list[tuple[str, float, int | None]]:
    """Each with the number of times that it must fit in OpenClaw's."""
    return [
        ("Start to first poll, ms", run.start_ms, 300),
        ("Message to model call, ms", run.pace.to_model_ms, 40),
        ("CPU for a turn, ms", run.pace.cpu_ms, 50),
        ("Message to reply, ms", run.pace.reply_ms, None),
    ]


def side_by_side(binary: Path, jobs: int, versions: list[str]) -> list[str]:
    (plain, plain_command), (tls, tls_command) = (measure(binary, secure, jobs) for secure in (False, True))
    plain.start_ms = statistics.median(start_ms(binary) for _ in range(STARTS))
    figures = memory([plain, tls]) + counts([plain, tls])
    # OpenClaw is measured without TLS, so that is the time which has a budget.
    timed = [Figure(name, [value]) for name, value, _ in times(plain)]
    for figure, (_, value, _) in list(zip(timed, times(tls), strict=True))[1:]:
        figure.beside = [value]
    for version in versions:
        run = measure_peer(version)
        for figure, theirs in zip(figures, memory([run]) + counts([run]), strict=True):
            figure.beside = [*figure.beside, *theirs.values]
        for figure, (_, value, share) in zip(timed, times(run), strict=True):
            figure.beside = [*(figure.beside or [None]), value]
            if share and version == versions[0]:
                figure.name, figure.budget = f"{figure.name} (1/{share} of {version}'s)", value / share
    figures += [*timed, Figure("The same with a confined command, ms", [plain_command, tls_command])]
    figures.append(Figure("Binary, MiB", [binary.stat().st_size / MIB]))
    return report(["peaclaw", "over TLS", *(f"OpenClaw {version}" for version in versions)], figures)


def cookbook(binary: Path) -> list[str]:
    """Its jobs meet real servers, which that script installs. It prints their table."""
    done = subprocess.run([Path(__file__).parents[1] / "interop/run.sh", binary, "jobs"], check=False)
    return ["The cookbook's jobs, which failed"] if done.returncode else []


def main() -> None:
    parts: dict[str, Callable[[Path], list[str]]] = {
        "turns": lambda binary: side_by_side(binary, arguments.jobs, [] if arguments.alone else list(peer.VERSIONS)),
        "undoing": undoing.part,
        "notes": notes.part,
        "card": card.part,
        "cookbook": cookbook,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="run just these parts")
    parser.add_argument("--jobs", type=int, default=0, metavar="N", help="store this many scheduled jobs first")
    parser.add_argument("--alone", action="store_true", help="leave out OpenClaw, and the budgets that are its shares")
    parser.add_argument("--untimed", action="store_true", help="only the budgets that do not depend on timing")
    parser.add_argument("--any-build", action="store_true", help="with --untimed: leave out memory too")
    arguments = parser.parse_args()
    binary = arguments.binary.resolve()
    print(f"Cores: {os.cpu_count()}, load: {os.getloadavg()[0]:.1f}", flush=True)
    if arguments.untimed:
        runs = [measure(binary, True, arguments.jobs)[0]]
        judge(report(["over TLS"], ([] if arguments.any_build else memory(runs)) + counts(runs)))
    else:
        judge([missed for name in arguments.only for missed in parts[name](binary)])


if __name__ == "__main__":
    main()
