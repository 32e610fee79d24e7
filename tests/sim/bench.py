"""Measures a binary against the simulators, prints each figure beside its budget, and fails if one is missed."""

import argparse
import os
import re
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from model import Api, Model
from rig import OWNERS, PATIENCE, Provider, environment, require, running, scratch, serve_tls, write_settings
from telegram import Telegram
from usage import Usage, listening_ports, tree

KB, MB, MIB = 1000, 1000 * 1000, 1024 * 1024
TURNS = 200
STARTS = 9
SETTLE_SECONDS = 15
IDLE_SECONDS = 60
PAUSE_SECONDS = 0.02

# OpenClaw 2026.3.31 on the same work and the same kind of machine: see docs/benchmarks.md.
OPENCLAW_START_MS = 7567
OPENCLAW_TO_MODEL_MS = 209
OPENCLAW_TURN_CPU_MS = 281


@dataclass
class Figure:
    name: str
    value: float
    budget: float | None = None

    @property
    def missed(self) -> bool:
        return self.budget is not None and self.value > self.budget

    def __str__(self) -> str:
        verdict = "" if self.budget is None else f"{self.budget:9.2f}  {'MISSED' if self.missed else 'ok'}"
        return f"{self.name:52}{self.value:9.2f}{verdict}"


@dataclass
class Run:
    first_request: int
    tools: int
    idle_rss: int
    idle_written: int
    idle_model_calls: int
    idle_ports: int
    idle_children: int
    idle_wakeups: int
    turn_ms: float
    to_model_ms: float
    turn_cpu_ms: float
    turn_written: float
    turn_connections: float
    command_turn_ms: float
    peak_rss: int


def turns(telegram: Telegram, verb: str, count: int) -> float:
    """Median milliseconds from a message to its visible reply. Each message carries the time at which it was sent."""
    took = []
    for number in range(count):
        chat, sent = OWNERS[number % len(OWNERS)], time.monotonic_ns()
        telegram.say(chat, f"{verb}-{sent} and a sentence of ordinary length, as a person would type it.")
        reply = telegram.expect(f"pong-{sent}.", chat, PATIENCE)
        require(reply, "the gateway stopped answering")
        assert reply
        took.append(reply.at * 1000 - sent / 1e6)
        time.sleep(PAUSE_SECONDS)
    return statistics.median(took)


def store_jobs(binary: Path, folder: Path, provider: Provider, count: int) -> None:
    """Jobs of every kind, with 1 KB of text each. None is due in the next hours."""
    add = [str(binary), "--config", str(write_settings(folder, provider)), "cron", "add"]
    daily = f"0 {(time.gmtime().tm_hour + 12) % 24} * * *"
    schedules = [["--cron", daily, "--tz", "UTC"], ["--every", "12h"], ["--at", "2d"], ["--every", "7d"]]
    payloads = ["--reminder", "--message", "--watch"]
    for number in range(count):
        job = [*schedules[number % len(schedules)], payloads[number % len(payloads)], f": {number} {'words ' * 170}"]
        made = subprocess.run([*add, *job], env=environment(folder), capture_output=True, text=True, check=False)
        require(made.returncode == 0, f"a job was refused: {made.stderr}")


def measure(binary: Path, secure: bool, jobs: int) -> Run:
    with scratch() as folder:
        tls = serve_tls(folder) if secure else None
        telegram, model = Telegram(tls), Model(tls)
        provider = Provider(Api.OPENAI, model.url)
        store_jobs(binary, folder, provider, jobs)
        with running([str(binary)], folder, provider, telegram) as gateway:
            turns(telegram, "ping", 1)
            time.sleep(SETTLE_SECONDS)
            settled, calls_settled = Usage.of(gateway.pid), len(model.requests)
            time.sleep(IDLE_SECONDS)
            rested, calls_rested = Usage.of(gateway.pid), len(model.requests)
            ports = listening_ports(tree(gateway.pid))

            connections = telegram.connections + model.connections
            turn_ms = turns(telegram, "ping", TURNS)
            worked = Usage.of(gateway.pid)
            connections = telegram.connections + model.connections - connections
            stamps = [
                (request.at, re.findall(r"ping-(\d+)", request.said)) for request in model.requests[calls_rested:]
            ]
            require(worked.written > rested.written, f"no write was counted: {folder} is not on a real disk")

            command_turn_ms = turns(telegram, "run", TURNS // 10)
            require("ran" in telegram.sent[-1].text, f"the command did not run: {telegram.sent[-1].text}")
            peak_rss = max(usage.peak_rss for usage in (settled, rested, worked, Usage.of(gateway.pid)))
        require(not telegram.refused + model.refused, f"the simulators refused {telegram.refused + model.refused}")
    return Run(
        first_request=model.requests[0].size,
        tools=len(model.requests[0].tools),
        idle_rss=rested.rss,
        idle_written=rested.written - settled.written,
        idle_model_calls=calls_rested - calls_settled,
        idle_ports=ports,
        idle_children=rested.children,
        idle_wakeups=rested.wakeups_since(settled),
        turn_ms=turn_ms,
        to_model_ms=statistics.median(at * 1000 - int(sent[-1]) / 1e6 for at, sent in stamps if sent),
        turn_cpu_ms=(worked.cpu_ms - rested.cpu_ms) / TURNS,
        turn_written=(worked.written - rested.written) / TURNS,
        turn_connections=connections / TURNS,
        command_turn_ms=command_turn_ms,
        peak_rss=peak_rss,
    )


def start_ms(binary: Path) -> float:
    """A first start, which also creates the store and the workspace."""
    with scratch() as folder, running([str(binary)], folder, Provider(Api.OPENAI, Model().url), Telegram()) as gateway:
        return gateway.seconds_to_poll * 1000


def figures(binary: Path, jobs: int) -> list[Figure]:
    start = statistics.median(start_ms(binary) for _ in range(STARTS))
    plain, tls = measure(binary, secure=False, jobs=jobs), measure(binary, secure=True, jobs=jobs)
    return [
        Figure("Binary, MiB", binary.stat().st_size / MIB),
        Figure("Idle RSS, MB", plain.idle_rss / MB, 6),
        Figure("Idle RSS over TLS, MB", tls.idle_rss / MB, 6),
        Figure(f"Peak RSS after {TURNS} turns over {len(OWNERS)} chats, MB", plain.peak_rss / MB, 9),
        Figure("Peak RSS over TLS, MB", tls.peak_rss / MB, 9),
        Figure("Idle disk writes, KB", (plain.idle_written + tls.idle_written) / KB, 0),
        Figure("Idle model calls", plain.idle_model_calls + tls.idle_model_calls, 0),
        Figure("Idle listening ports", plain.idle_ports + tls.idle_ports, 0),
        Figure("Idle child processes", plain.idle_children + tls.idle_children, 0),
        Figure("Idle wake-ups a minute", plain.idle_wakeups * 60 / IDLE_SECONDS, 30),
        Figure("Disk writes for a plain turn, KB", plain.turn_written / KB, 128),
        Figure(f"First request to the model, with {plain.tools} tools, KB", plain.first_request / KB, 14),
        Figure("Start to first poll, ms (OpenClaw's / 200)", start, OPENCLAW_START_MS / 200),
        Figure("Message to model call, ms (OpenClaw's / 40)", plain.to_model_ms, OPENCLAW_TO_MODEL_MS / 40),
        Figure("CPU for a turn, ms (OpenClaw's / 50)", plain.turn_cpu_ms, OPENCLAW_TURN_CPU_MS / 50),
        Figure("CPU for a turn over TLS, ms", tls.turn_cpu_ms),
        Figure("Message to reply, ms", plain.turn_ms),
        Figure("Message to reply with a confined command, ms", plain.command_turn_ms),
        Figure("New connections for a turn over TLS", tls.turn_connections),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--jobs", type=int, default=0, metavar="N", help="store this many scheduled jobs first")
    arguments = parser.parse_args()
    print(f"Measuring for about three minutes. Cores: {os.cpu_count()}, load: {os.getloadavg()[0]:.1f}", flush=True)
    measured = figures(arguments.binary.resolve(), arguments.jobs)
    print(f"{'figure':52}{'value':>9}{'budget':>9}", *measured, sep="\n")
    missed = [figure.name for figure in measured if figure.missed]
    require(not missed, f"over budget: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
