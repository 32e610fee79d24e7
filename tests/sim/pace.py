"""The work that is measured, the same for any assistant."""

import re
import statistics
import time
from dataclasses import dataclass

from model import Model, Request
from rig import OWNERS, PATIENCE, Gateway, require
from telegram import Telegram
from usage import Usage, listening_ports, tree

PAUSE_SECONDS = 0.02
SETTLE_SECONDS = 15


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


def to_model_ms(requests: list[Request]) -> list[float]:
    """For each message, the time until the first request that has it. OpenClaw 2026.9.6 quotes older ones after it."""
    took: dict[int, float] = {}
    for request in requests:
        if sent := max(map(int, re.findall(r"ping-(\d+)", request.said)), default=None):
            took.setdefault(sent, request.at * 1000 - sent / 1e6)
    return list(took.values())


@dataclass
class Pace:
    """Of a plain turn."""

    reply_ms: float
    to_model_ms: float
    cpu_ms: float
    written: float

    @classmethod
    def of(cls, gateway: Gateway, model: Model, count: int) -> "Pace":
        before, calls = Usage.of(gateway.pid), len(model.requests)
        reply_ms = turns(gateway.telegram, "ping", count)
        after = Usage.of(gateway.pid)
        require(after.written > before.written, f"no write was counted: {gateway.folder} is not on a real disk")
        to_model = to_model_ms(model.requests[calls:])
        require(len(to_model) == count, f"the model heard of {len(to_model)} messages of {count}")
        cpu_ms, written = after.cpu_ms - before.cpu_ms, after.written - before.written
        return cls(reply_ms, statistics.median(to_model), cpu_ms / count, written / count)


@dataclass
class Run:
    start_ms: float
    first_request: int
    tools: int
    idle_rss: int
    idle_written: int
    idle_model_calls: int
    idle_ports: int
    idle_children: int
    idle_wakeups: int
    pace: Pace
    peak_rss: int

    @classmethod
    def of(cls, gateway: Gateway, model: Model, count: int) -> "Run":
        """One turn, a rest, an idle minute, and then `count` turns."""
        turns(gateway.telegram, "ping", 1)
        time.sleep(SETTLE_SECONDS)
        settled, calls = Usage.of(gateway.pid), len(model.requests)
        time.sleep(60)
        rested, calls = Usage.of(gateway.pid), len(model.requests) - calls
        return cls(
            start_ms=gateway.seconds_to_poll * 1000,
            first_request=model.requests[0].size,
            tools=len(model.requests[0].tools),
            idle_rss=rested.rss,
            idle_written=rested.written - settled.written,
            idle_model_calls=calls,
            idle_ports=listening_ports(tree(gateway.pid)),
            idle_children=rested.children,
            idle_wakeups=rested.wakeups_since(settled),
            pace=Pace.of(gateway, model, count),
            peak_rss=max(usage.peak_rss for usage in (settled, rested, Usage.of(gateway.pid))),
        )
