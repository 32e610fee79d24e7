"""tracer.py LIST PROGRAM [ARGUMENT...] becomes the program, and adds to LIST the address of each function that it runs.

Each function has a breakpoint until its first call. Unlike an emulator, that leaves the kernel's sandbox and the
processor's own instructions in use, and costs no time afterwards. It is for x86_64, and a program at a fixed address.
"""

import ctypes
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

BREAKPOINT = b"\xcc"
# Where the instruction pointer is among a thread's registers.
POINTER = 16 * 8
FOLLOW_FORK_VFORK_CLONE_EXEC, EVENT_EXEC, ALL_THREADS = 0x1E, 4, 0x40000000


class Request(IntEnum):
    PEEK_USER = 3
    POKE_USER = 6
    CONTINUE = 7
    DETACH = 17
    SEIZE = 0x4206


ptrace = ctypes.CFUNCTYPE(*[ctypes.c_long] * 5)(("ptrace", ctypes.CDLL(None)))


def functions_in(program: str) -> list[tuple[int, int, str]]:
    """The address, size and name of each."""
    table = subprocess.run(["nm", "--print-size", program], capture_output=True, text=True, check=True).stdout
    rows = re.findall(r"^(\w+) (\w+) [tTW] (\S+)$", table, re.MULTILINE)
    return [(int(address, 16), int(size, 16), name) for address, size, name in rows]


def set_breakpoints(process: int, addresses: set[int]) -> dict[int, bytes]:
    """Returns the bytes that they replace."""
    with open(f"/proc/{process}/mem", "r+b", buffering=0) as memory:
        replaced = {address: os.pread(memory.fileno(), 1, address) for address in addresses}
        for address in addresses:
            os.pwrite(memory.fileno(), BREAKPOINT, address)
    return replaced


def follow(addresses: set[int], listing: Path) -> None:
    """Until the process has ended, and with it each child that has not become another program."""
    replaced: dict[int, bytes] = {}
    with listing.open("a", buffering=1) as seen, suppress(ChildProcessError):
        while True:
            thread, status = os.waitpid(-1, ALL_THREADS)
            if not os.WIFSTOPPED(status):
                continue
            event, passed_on = status >> 16, os.WSTOPSIG(status)
            if event == EVENT_EXEC and replaced:
                ptrace(Request.DETACH, thread, 0, 0)
                continue
            if event == EVENT_EXEC:
                replaced = set_breakpoints(thread, addresses)
            address = ptrace(Request.PEEK_USER, thread, POINTER, 0) - 1
            if not event and passed_on == signal.SIGTRAP and address in replaced:
                with suppress(OSError), open(f"/proc/{thread}/mem", "r+b", buffering=0) as memory:
                    os.pwrite(memory.fileno(), replaced[address], address)
                ptrace(Request.POKE_USER, thread, POINTER, address)
                print(address, file=seen)
                passed_on = 0
            ptrace(Request.CONTINUE, thread, 0, 0 if event else passed_on)


def main() -> None:
    listing, command, process = Path(sys.argv[1]), sys.argv[2:], os.getpid()
    addresses = {address for address, _, _ in functions_in(command[0])}
    ready, tell = os.pipe()
    # The tracer is a grandchild, so the program keeps this process's id and has no child that it did not start.
    if not os.fork():
        if not os.fork() and ptrace(Request.SEIZE, process, 0, FOLLOW_FORK_VFORK_CLONE_EXEC) == 0:
            os.write(tell, b".")
            follow(addresses, listing)
        os._exit(0)
    os.close(tell)
    os.wait()
    if not os.read(ready, 1):
        sys.exit("ptrace was refused. This needs root")
    os.execv(command[0], command)


if __name__ == "__main__":
    main()
