"""What a process and its descendants have used, from /proc."""

import os
from dataclasses import dataclass
from pathlib import Path


def read(path: Path) -> str:
    """Empty if the process or thread has just ended."""
    try:
        return path.read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def tree(pid: int) -> list[Path]:
    folder = Path(f"/proc/{pid}")
    children = " ".join(read(path) for path in folder.glob("task/*/children")).split()
    return [folder, *(descendant for child in children for descendant in tree(int(child)))]


def total(paths: list[Path], name: str) -> int:
    """The sum of a `name: number` field over these files."""
    lines = (line for path in paths for line in read(path).splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def stat(process: Path) -> list[str]:
    """The fields after the name."""
    return read(process / "stat").rpartition(")")[2].split()


def cpu_ms(process: Path) -> float:
    """User and system time, with that of ended threads and reaped children."""
    return sum(map(int, stat(process)[11:15])) * 1000 / os.sysconf("SC_CLK_TCK")


def sleeps(thread: Path) -> int:
    """The kernel also counts each wait for a page that it had dropped, which is the machine's doing."""
    return total([thread / "status"], "voluntary_ctxt_switches") - sum(map(int, stat(thread)[9:10]))


def listening_ports(processes: list[Path]) -> int:
    """Listening TCP sockets and unconnected UDP ones."""
    held = {os.readlink(descriptor) for process in processes for descriptor in (process / "fd").iterdir()}
    count = 0
    for table, state in (("tcp", "0A"), ("tcp6", "0A"), ("udp", "07"), ("udp6", "07")):
        rows = (line.split() for line in read(processes[0] / "net" / table).splitlines()[1:])
        count += sum(row[3] == state and f"socket:[{row[9]}]" in held for row in rows)
    return count


@dataclass
class Usage:
    children: int
    zombies: int
    descriptors: int
    rss: int
    heap: int
    peak_rss: int
    cpu_ms: float
    written: int
    sleeps: dict[Path, int]

    @classmethod
    def of(cls, pid: int) -> "Usage":
        processes = tree(pid)
        threads = [thread for process in processes for thread in process.glob("task/*")]
        return cls(
            children=len(processes) - 1,
            zombies=sum(stat(process)[:1] == ["Z"] for process in processes),
            descriptors=len(os.listdir(processes[0] / "fd")),
            rss=1024 * total([process / "smaps_rollup" for process in processes], "Rss"),
            heap=1024 * total([process / "smaps_rollup" for process in processes], "Anonymous"),
            peak_rss=1024 * total([process / "status" for process in processes], "VmHWM"),
            cpu_ms=sum(map(cpu_ms, processes)),
            written=total([process / "io" for process in processes], "write_bytes"),
            sleeps={thread: sleeps(thread) for thread in threads},
        )

    def wakeups_since(self, earlier: "Usage") -> int:
        """A thread that ended in between counts as one, since its own count went with it."""
        ended = len(earlier.sleeps.keys() - self.sleeps.keys())
        return ended + sum(max(0, count - earlier.sleeps.get(thread, 0)) for thread, count in self.sleeps.items())
