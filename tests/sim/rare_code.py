"""Prints cross/rare.ld: the largest functions that starting and answering a message never run."""

import re
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path

from bench import store_jobs
from model import Api, Model
from rig import Provider, running, scratch, serve_tls
from smoke import ask
from telegram import Telegram

SMALLEST = 900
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
            store_jobs(Path(binary), folder, provider, 300 if api is Api.OPENAI else 0)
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


def main() -> None:
    binary = str(Path(sys.argv[1]).resolve())
    run = functions_run(binary)
    table = subprocess.run(["nm", "--print-size", binary], capture_output=True, text=True, check=True).stdout
    functions = re.findall(r"^(\w+) (\w+) [tT] (\S+)$", table, re.MULTILINE)
    # Equal functions share an address, and the profile has only one of their names.
    hot_addresses = {address for address, _, name in functions if name in run}
    hot = [name for address, _, name in functions if address in hot_addresses]
    patterns = set()
    for address, size, name in functions:
        if address not in hot_addresses and int(size, 16) >= SMALLEST:
            pattern = "*" + "*".join(words(name)[-3:]) + "*" if name.startswith("_R") else name
            if re.fullmatch(r"[\w*]+", pattern) and not any(fnmatchcase(other, pattern) for other in hot):
                patterns.add(pattern)
    lines = "".join(f"  .text.{pattern}\n" for pattern in sorted(patterns))
    print(f"{HEADING}\nSECTIONS {{ .text.rare : {{ *(\n{lines}) }} }} INSERT AFTER .text;")


if __name__ == "__main__":
    main()
