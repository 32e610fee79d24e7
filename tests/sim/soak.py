"""A bad week: many turns over 100 chats under a memory cap, with faults and kills, and then 1,000 messages at once."""

import argparse
import os
import random
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import past
from faults import Fault
from model import Api
from rig import (
    KB,
    MB,
    MIB,
    PATIENCE,
    Figure,
    Gateway,
    Provider,
    judge,
    report,
    require,
    scratch,
    serve_tls,
    terminal,
    write_settings,
)
from traffic import CHATS, OWNERS, Assistant, Chats
from usage import Usage

DAYS = 7
CAP = 32 * MB
FAULT_RATE = 0.01
TURNS_BETWEEN_KILLS = (100, 500)
# The model gives up on an outage within 30 s, so the long one ends in reasons.
OUTAGE_SECONDS, LONG_OUTAGE_SECONDS = 3, 32
# Longer than an idle thread of the pool lives.
NIGHT_SECONDS = 13
MAX_MB = 5
WINDOW_TOKENS = 16_000
# Their last messages are older than `keep_for`.
OLD_CHATS = range(9001, 9021)
# What a poll, an edit or a deletion meets when it is repeated after a fault.
REPEATED = re.compile("Conflict|message is not modified|message not found")

SETTINGS = f"""
agent.fallbacks = ["spare/model"]
agent.prompt = "full"
providers.local.timeout = "3s"
providers.spare = {{ api = "anthropic", base_url = "%s", timeout = "3s", context_tokens = {WINDOW_TOKENS} }}
telegram.groups = {[chat for chat in CHATS if chat < 0]}
telegram.poll_timeout = "2s"
guests = {{ messages_per_hour = 1_000_000, daily_tokens = 1_000_000_000_000 }}
session = {{ queue = "followup", max_mb = {MAX_MB}, keep_for = "45d" }}
media.max_mb = 1
"""


@contextmanager
def memory_cap() -> Iterator[tuple[list[str], Callable[[], int]]]:
    """A prefix that puts a command under the cap, and a count of the processes that the cap has killed."""
    own = re.search(r"^\d+:memory:(.*)$", Path("/proc/self/cgroup").read_text(), re.MULTILINE)
    if not own:
        # Under cgroup v2 a kill takes the whole scope, which ends the run.
        limits = [f"MemoryMax={CAP}", "MemorySwapMax=0", "OOMPolicy=kill"]
        yield ["systemd-run", "--quiet", "--scope", *(f"--property={limit}" for limit in limits)], lambda: 0
        return
    group = Path(f"/sys/fs/cgroup/memory{own[1]}/peaclaw-soak-{os.getpid()}")
    group.mkdir()
    try:
        (group / "memory.limit_in_bytes").write_text(str(CAP))
        (group / "memory.swappiness").write_text("0")
        enter = ["sh", "-c", 'echo $$ >"$0" && exec "$@"', str(group / "cgroup.procs")]
        yield enter, lambda: int((group / "memory.oom_control").read_text().split("oom_kill ")[1])
    finally:
        # A killed gateway's commands take a moment to follow it.
        time.sleep(1)
        group.rmdir()


@dataclass
class Night:
    turns: int
    usage: Usage
    store: int
    state: int


class Week:
    def __init__(self, gateway: Gateway, chats: Chats, seed: int) -> None:
        self.gateway, self.chats, self.model, self.dice = gateway, chats, chats.model, random.Random(seed)
        self.decks = (chats.deck, self.model.deck)
        self.state = gateway.folder / "state"
        self.restarts = self.largest_store = self.most_threads = 0

    def until(self, ended: int) -> None:
        """Waits until so many messages have ended, for as long as some do."""
        seen, since = -1, 0.0
        while (now := self.chats.ended) < ended:
            if now != seen:
                seen, since = now, time.monotonic()
            require(self.gateway.process.poll() is None, f"the gateway died: {self.gateway.process.returncode}")
            if time.monotonic() - since > 2 * PATIENCE:
                silent = {chat: list(tags) for chat, tags in self.chats.waiting.items() if tags}
                require(False, f"no answer and no reason for {silent}. Errors: {self.chats.errors[:20]}")
            self.largest_store = max(self.largest_store, (self.state / "store-v1.redb").stat().st_size)
            self.most_threads = max(self.most_threads, len(os.listdir(f"/proc/{self.gateway.pid}/task")))
            time.sleep(0.05)

    def restart(self) -> None:
        """Three times in four by SIGKILL."""
        self.restarts += 1
        self.chats.restarted = float("inf")
        self.gateway.kill() if self.restarts % 4 else self.gateway.stop()
        self.gateway.start()
        self.chats.restarted = time.monotonic()

    def day(self, number: int, turns: int) -> Night:
        """Only the first has restarts, which would hide a leak."""
        start = self.chats.ended
        for deck in self.decks:
            deck.rate = FAULT_RATE
        self.chats.converse(turns)
        while number == 1 and (at := self.chats.ended + self.dice.randint(*TURNS_BETWEEN_KILLS)) < start + turns:
            self.until(at)
            self.restart()
        self.until(start + turns // 3)
        self.chats.deck.down_until = time.monotonic() + OUTAGE_SECONDS
        self.until(start + turns * 2 // 3)
        self.model.deck.down_until = time.monotonic() + (LONG_OUTAGE_SECONDS if number == 3 else OUTAGE_SECONDS)
        self.until(start + turns)
        for deck in self.decks:
            deck.rate = 0
        return self.night()

    def night(self) -> Night:
        time.sleep(NIGHT_SECONDS)
        deadline = time.monotonic() + PATIENCE
        # A call that hangs may still hold a thread, beside the gateway's own and the poll's.
        while len((usage := Usage.of(self.gateway.pid)).sleeps) > 2 and time.monotonic() < deadline:
            time.sleep(1)
        store = self.state / "store-v1.redb"
        others = sum(path.lstat().st_size for path in self.state.rglob("*") if path != store)
        return Night(self.chats.ended, usage, store.stat().st_size, others)


def nightly(nights: list[Night]) -> list[Figure]:
    """From the second day on there is one process, so the budgets are what it had then and a little."""
    usages, second = [night.usage for night in nights], nights[1].usage
    return [
        Figure("Turns so far", [night.turns for night in nights]),
        Figure("RSS, MB", [usage.rss / MB for usage in usages], 9),
        Figure("Of that, not code, KB", [usage.heap / KB for usage in usages], second.heap / KB + 500),
        Figure("Threads", [len(usage.sleeps) for usage in usages], 2),
        # So many idle connections may be kept.
        Figure("Descriptors", [usage.descriptors for usage in usages], second.descriptors + 6),
        Figure("Child processes, zombies included", [usage.children for usage in usages], 0),
        Figure("Store, MB", [night.store / MB for night in nights]),
        Figure("Other state, MB", [night.state / MB for night in nights]),
    ]


def outcomes(week: Week, sessions: str) -> list[Figure]:
    chats, ran = week.chats, Counter((week.state / "workspace/ran").read_text().split())
    refused = [why for why in chats.refused + week.model.refused if not REPEATED.search(why)]
    for complaint in (chats.errors + refused)[:20]:
        print(complaint)
    return [
        Figure("Messages", [len(chats.tasks)]),
        Figure("Ended in a reason", [len(chats.reasons)]),
        Figure("Ended in neither an answer nor a reason", [chats.open], 0),
        Figure("Answers repeated after a lost confirmation or a restart", [chats.repeats]),
        Figure("Sent out of order, to the wrong chat, or without cause", [len(chats.errors)], 0),
        Figure("Calls that the real services would refuse", [len(refused)], 0),
        Figure("Commands run", [len(ran)]),
        Figure("Commands run twice", [ran.total() - len(ran)], 0),
        Figure("Reminders sent", [len(chats.reminded)]),
        Figure("Reminders confirmed and not sent", [len(chats.promised - chats.reminded)], 0),
        Figure("Compactions", [week.model.compactions]),
        Figure("Restarts", [week.restarts]),
        Figure("Faults, besides outages", [sum(deck.dealt.total() - deck.dealt[Fault.OUTAGE] for deck in week.decks)]),
        Figure("Most threads", [week.most_threads], 16),
        Figure(f"Largest store with max_mb = {MAX_MB}, MB", [week.largest_store / MB], 4 * MAX_MB * MIB / MB),
        Figure("Conversations kept past keep_for", [sum(f":{chat}" in sessions for chat in OLD_CHATS)], 0),
    ]


def soak(binary: Path, folder: Path, turns: int, seed: int) -> list[str]:
    tls = serve_tls(folder)
    model = Assistant(tls, seed)
    chats = Chats(tls, seed, model)
    provider = Provider(Api.OPENAI, model.url, WINDOW_TOKENS)
    settings = write_settings(folder, provider, chats, SETTINGS % model.url, OWNERS)
    past.store(binary, folder, dict.fromkeys(OLD_CHATS, 40), days_ago=60)
    with memory_cap() as (capped, killed):
        gateway = Gateway([*capped, str(binary), "--config", str(settings), "run"], folder, chats)
        with gateway.running():
            week, nights, start = Week(gateway, chats, seed), [], time.monotonic()
            for day in range(1, DAYS + 1):
                nights.append(week.day(day, turns * day // DAYS - chats.ended))
                print(f"Day {day}: {chats.ended} turns after {time.monotonic() - start:.0f} s", flush=True)
            reasons, week_peak = len(chats.reasons), Usage.of(gateway.pid).peak_rss
            Path(f"/proc/{gateway.pid}/clear_refs").write_text("5")
            chats.flood(10)
            week.until(len(chats.tasks))
            figures = [
                *outcomes(week, terminal(binary, folder, "sessions", "list")),
                Figure("Peak RSS in the week, MB", [week_peak / MB], 16),
                Figure("Peak RSS with 1,000 messages at once, MB", [Usage.of(gateway.pid).peak_rss / MB], 16),
                Figure("Of those, not answered", [len(chats.reasons) - reasons], 0),
                Figure(f"Processes killed by the {CAP // MB} MB cap", [killed()], 0),
            ]
    for name, deck in (("Telegram", chats.deck), ("The model", model.deck)):
        print(f"{name}:", ", ".join(f"{fault} ({deck.dealt[fault]})" for fault in deck.faults))
    return report([f"night {day}" for day in range(1, DAYS + 1)], nightly(nights)) + report(["measured"], figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--turns", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with scratch() as folder:
        judge(soak(arguments.binary.resolve(), folder, arguments.turns, arguments.seed))


if __name__ == "__main__":
    main()
