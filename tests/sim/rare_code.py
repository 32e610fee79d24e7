"""Prints cross/rare.ld: the functions that not even a busy day runs, and those that a plain message does not."""

import heapq
import re
import sys
import time
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import past
import soak
from model import Api, Model
from rig import Gateway, Provider, require, running, scratch, serve_tls, write_settings
from smoke import ask
from telegram import Telegram
from tracer import functions_in
from traffic import OWNERS, Assistant, Chats

# A pattern that moves fewer bytes than this is not worth its line.
SMALLEST = 500
MOST_WORDS = 16
TRACER = [sys.executable, str(Path(__file__).resolve().with_name("tracer.py")), "functions-run"]
BUSY_TURNS = 4000
HEADING = """/* Written by `just rare-code`. The kernel maps code 64 KiB at a time, so functions are grouped by
   how seldom they run. Those that do not run take no memory. A name that has gone out of date only loses that. */"""


def traced(folder: Path) -> set[int]:
    return set(map(int, (folder / TRACER[-1]).read_text().split()))


def functions_of_a_plain_message(binary: str) -> set[int]:
    addresses: set[int] = set()
    for api in Api:
        with scratch() as folder:
            tls = serve_tls(folder)
            telegram, model = Telegram(tls), Model(tls)
            provider = Provider(api, model.url)
            # One start is a first one, and the other finds a store with jobs in it.
            if api is Api.OPENAI:
                write_settings(folder, provider, telegram)
                past.store(Path(binary), folder, {}, jobs=300)
            with running([*TRACER, binary], folder, provider, telegram):
                ask(telegram, "ping-smoke")
                time.sleep(soak.NIGHT_SECONDS if api is Api.OPENAI else 0)
            addresses |= traced(folder)
    return addresses


def functions_of_a_busy_day(binary: str) -> set[int]:
    """A day of the soak, with a small window and store, so that compaction and retention come soon."""
    with scratch() as folder:
        tls = serve_tls(folder)
        model = Assistant(tls, seed=1)
        chats = Chats(tls, 1, model)
        tables = (soak.SETTINGS % model.url).replace(f"max_mb = {soak.MAX_MB}", "max_mb = 1")
        settings = write_settings(folder, Provider(Api.OPENAI, model.url, 6000), chats, tables, OWNERS)
        past.store(Path(binary), folder, dict.fromkeys(soak.OLD_CHATS, 40), days_ago=60)
        for number in range(600):
            (folder / "state/workspace/memory").mkdir(parents=True, exist_ok=True)
            (folder / f"state/workspace/memory/{number}.md").write_text(f"An ordinary sentence, number {number}.")
        with Gateway([*TRACER, binary, "--config", str(settings), "run"], folder, chats).running() as gateway:
            week = soak.Week(gateway, chats, seed=1)
            for deck in week.decks:
                deck.rate = 3 * soak.FAULT_RATE
            chats.converse(BUSY_TURNS)
            week.until(BUSY_TURNS // 10)
            week.restart()
            week.until(BUSY_TURNS // 2)
            model.deck.down_until = time.monotonic() + soak.LONG_OUTAGE_SECONDS
            week.until(BUSY_TURNS)
            time.sleep(soak.NIGHT_SECONDS)
        require(model.compactions and (folder / "state/workspace/ran").exists(), "no compaction, or no command ran")
        return traced(folder)


def words(symbol: str) -> list[str]:
    """The names in a mangled symbol, each with its length, less the hashes that change with every build."""
    found, rest = [], re.sub(r"Cs\w+?_|[Bs][0-9A-Za-z]{0,3}_(?=[A-Z0-9])", "-", symbol)
    while number := re.search(r"[1-9]\d*(?=[A-Za-z_])", rest):
        end = number.end() + int(number[0])
        found.append(rest[number.start() : end])
        rest = rest[end:]
    return found


def patterns_of(symbol: str) -> set[tuple[str, ...]]:
    """Names that the symbol has, in their order. A C function has only its own."""
    if not symbol.startswith("_R"):
        return {(symbol,)}
    names = [name for name in words(symbol) if re.fullmatch(r"\w+", name)]
    some = names if len(names) <= MOST_WORDS else names[: MOST_WORDS // 2] + names[-MOST_WORDS // 2 :]
    return {*combinations(some, 1), *combinations(some, 2), tuple(names[-3:])} - {()}


def cover(rare: dict[str, int], hot: list[str]) -> list[str]:
    """Takes the pattern that moves the most bytes and no hot function, again and again."""
    matches: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for symbol in rare:
        for pattern in patterns_of(symbol):
            matches[pattern].append(symbol)
    surely_hot = {pattern for symbol in hot for pattern in patterns_of(symbol)}
    queue = [(-sum(map(rare.__getitem__, symbols)), it) for it, symbols in matches.items() if it not in surely_hot]
    heapq.heapify(queue)
    left, chosen, all_hot = dict(rare), [], "\n".join(hot)
    while queue and -queue[0][0] >= SMALLEST:
        promised, pattern = heapq.heappop(queue)
        if (gain := sum(left.get(symbol, 0) for symbol in matches[pattern])) < -promised:
            heapq.heappush(queue, (-gain, pattern))
        elif not re.search(".*".join(map(re.escape, pattern)), all_hot):
            chosen.append(f"*{'*'.join(pattern)}*" if pattern[0][0].isdigit() else pattern[0])
            for symbol in matches[pattern]:
                left.pop(symbol, None)
    total = sum(rare.values())
    print(f"{len(chosen)} patterns move {total - sum(left.values())} of {total} rare bytes", file=sys.stderr)
    return chosen


def section(name: str, run: set[int], functions: list[tuple[int, int, str]]) -> str:
    """Of the functions that were not run. Equal ones share an address."""
    hot = [symbol for address, _, symbol in functions if address in run]
    rare = {symbol: size for address, size, symbol in functions if address not in run}
    lines = "".join(f"  .text.{pattern}\n" for pattern in sorted(cover(rare, hot)))
    return f"  .text.{name} : {{ *(\n{lines}) }}\n"


def main() -> None:
    binary = str(Path(sys.argv[1]).resolve())
    plain, busy = functions_of_a_plain_message(binary), functions_of_a_busy_day(binary)
    functions = functions_in(binary)
    # A function goes to the first section that has a pattern for it.
    sections = section("rare", plain | busy, functions) + section("occasional", plain, functions)
    print(f"{HEADING}\nSECTIONS {{\n{sections}}} INSERT AFTER .text;")


if __name__ == "__main__":
    main()
