"""Prints cross/rare.ld: patterns for the functions that starting and answering a message never run."""

import heapq
import re
import subprocess
import sys
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import past
from model import Api, Model
from rig import Provider, running, scratch, serve_tls, write_settings
from smoke import ask
from telegram import Telegram

# A pattern that moves fewer bytes than this is not worth its line.
SMALLEST = 500
MOST_WORDS = 16
# These run every day, but not in valgrind's profile. One of them among the rare can map a whole megabyte of it.
UNSEEN = re.compile("avx512|pthread_(create|exit)")
HEADING = """/* Written by `just rare-code`. The kernel maps code 64 KiB at a time, so functions that an ordinary day
   never runs are kept together, where they take no memory. A name that has gone out of date only loses that. */"""


def functions_run(binary: str) -> set[str]:
    names: set[str] = set()
    for api in Api:
        with scratch() as folder:
            tls = serve_tls(folder)
            telegram, model = Telegram(tls), Model(tls)
            profiler = ["valgrind", "-q", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
            provider = Provider(api, model.url)
            # One start is a first one, and the other finds a store with jobs in it.
            if api is Api.OPENAI:
                write_settings(folder, provider, telegram)
                past.store(Path(binary), folder, {}, jobs=300)
            with running([*profiler, binary], folder, provider, telegram):
                ask(telegram, "ping-smoke")
            for profile in folder.glob("callgrind.out.*"):
                names.update(re.findall(r"^fn=([\w.$]+)", profile.read_text(), re.MULTILINE))
    return names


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


def main() -> None:
    binary = str(Path(sys.argv[1]).resolve())
    run = functions_run(binary)
    table = subprocess.run(["nm", "--print-size", binary], capture_output=True, text=True, check=True).stdout
    functions = re.findall(r"^(\w+) (\w+) [tT] (\S+)$", table, re.MULTILINE)
    # Equal functions share an address, and the profile has only one of their names.
    hot_addresses = {address for address, _, name in functions if name in run or UNSEEN.search(name)}
    hot = [name for address, _, name in functions if address in hot_addresses]
    rare = {name: int(size, 16) for address, size, name in functions if address not in hot_addresses}
    patterns = cover(rare, hot)
    lines = "".join(f"  .text.{pattern}\n" for pattern in sorted(patterns))
    print(f"{HEADING}\nSECTIONS {{ .text.rare : {{ *(\n{lines}) }} }} INSERT AFTER .text;")


if __name__ == "__main__":
    main()
