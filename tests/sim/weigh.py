"""Prints the bytes of code that each crate, and each of our own modules, has in a binary with symbols."""

import re
import subprocess
import sys
from collections import Counter

STANDARD = {"core", "alloc", "std", "compiler_builtins", "hashbrown"}
SMALLEST = 20_000


def owner(name: str) -> str:
    """A generic function of the standard library counts for the first other crate among its arguments."""
    for crate, module in re.findall(r"(?<![\w:])([a-z]\w*)::(\w+)", name):
        if crate == "peaclaw":
            return f"{crate}::{module}"
        if crate not in STANDARD:
            return str(crate)
    return "std" if "::" in name else "ring" if "ring_core" in name else "C and assembly"


def main() -> None:
    command = ["nm", "--print-size", "--demangle", sys.argv[1]]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    # Equal functions share an address.
    functions = {address: (size, name) for address, size, name in re.findall(r"(?m)^(\w+) (\w+) [tT] (.+)$", table)}
    sizes: Counter[str] = Counter()
    for size, name in functions.values():
        sizes[owner(name)] += int(size, 16)
    for name, size in sizes.most_common():
        if size >= SMALLEST:
            print(f"{size // 1000:5} KB  {name}")
    ours = sum(size for name, size in sizes.items() if name.startswith("peaclaw"))
    print(f"{sizes.total() // 1000:5} KB  of code in all, {ours // 1000} KB of it ours")


if __name__ == "__main__":
    main()
