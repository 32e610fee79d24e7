"""A card, a USB stick, and the emulated machines that they go into."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from rig import require

SSH_PORT, PAGE_PORT = 2222, 18789
CARD_BYTES = 4 << 30
# Seconds. A machine that computes may only be slow, but one that has long been idle is not going to do more.
PATIENCE, IDLE_PATIENCE = 3600, 180


def output(*command: str | Path, stdin: bytes | None = None) -> bytes:
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


class Card:
    """A flashed card. Its boot partition is reached as on another computer, with the device off."""

    def __init__(self, image: Path, path: Path) -> None:
        self.path = path
        self._boot = f"{path}@@4M"
        with subprocess.Popen(["gzip", "-dc", image], stdout=subprocess.PIPE) as unpacked:
            subprocess.run(["cp", "--sparse=always", "/dev/stdin", path], stdin=unpacked.stdout, check=True)
        with path.open("r+b") as card:
            card.truncate(CARD_BYTES)

    def read(self, name: str) -> bytes:
        return output("mtype", "-i", self._boot, f"::{name}")

    def write(self, name: str, data: bytes) -> None:
        output("mcopy", "-o", "-i", self._boot, "-", f"::{name}", stdin=data)

    def delete(self, name: str) -> None:
        output("mdel", "-i", self._boot, f"::{name}")

    def boot_bytes(self) -> bytes:
        """Every byte of the boot partition, free space included."""
        with self.path.open("rb") as card:
            card.seek(4 << 20)
            return card.read(48 << 20)


class Stick:
    """A USB stick as they are sold: a partition table, and FAT32."""

    def __init__(self, path: Path, label: str) -> None:
        self.path = path
        with path.open("wb") as stick:
            stick.truncate(256 << 20)
        output("sfdisk", "--quiet", path, stdin=b"2048,,c")
        output("mkfs.vfat", "-F", "32", "-n", label, "--offset", "2048", path)

    def files(self) -> list[str]:
        return output("mdir", "-b", "-/", "-i", f"{self.path}@@1M", "::").decode().splitlines()

    def plugged_in(self) -> list[str]:
        drive = f"file={self.path},format=raw,if=none,id=stick"
        return ["-device", "qemu-xhci", "-drive", drive, "-device", "usb-storage,drive=stick"]


class Board(Enum):
    # Fast, and has a watchdog that works. Its own U-Boot runs the card's boot script.
    VIRT = "virt"
    # Takes U-Boot and the device tree from the card, and has the Pi's SD controller and USB.
    PI_3 = "raspi3b"


@dataclass
class Lab:
    """The image under test, and one machine at a time. `folder` has the bundles that run.sh made."""

    image: Path
    version: str
    virt_firmware: Path
    folder: Path
    console: Path
    _machine: subprocess.Popen[bytes] | None = None

    def _is_busy(self) -> bool:
        assert self._machine
        require(self._machine.poll() is None, f"QEMU has ended; the console is in {self.console}")
        for thread in Path(f"/proc/{self._machine.pid}/task").iterdir():
            with suppress(OSError):
                if (thread / "stat").read_text().rpartition(") ")[2][0] in "RD":
                    return True
        return False

    def eventually(self, condition: Callable[[], object], complaint: str) -> None:
        deadline, idle, pause = time.monotonic() + PATIENCE, 0.0, 0.5
        while not condition():
            time.sleep(pause)
            idle += 0 if self._is_busy() else pause
            is_in_time = idle < IDLE_PATIENCE and time.monotonic() < deadline
            require(is_in_time, f"{complaint}; the console is in {self.console}")

    def _hardware(self, card: Card, board: Board) -> list[str]:
        drive = f"file={card.path},format=raw,cache=unsafe"
        if board is Board.VIRT:
            return [
                *("-cpu", "cortex-a53", "-m", "512", "-bios", str(self.virt_firmware), "-device", "i6300esb"),
                *("-drive", f"{drive},if=virtio", "-device", "virtio-net-pci,netdev=lan,romfile="),
                *("-device", "virtio-rng-pci"),
            ]
        for name in ("u-boot.bin", "bcm2837-rpi-3-b.dtb"):
            (self.folder / name).write_bytes(card.read(name))
        return [
            *("-kernel", str(self.folder / "u-boot.bin"), "-dtb", str(self.folder / "bcm2837-rpi-3-b.dtb")),
            *("-drive", f"{drive},if=sd", "-device", "usb-net,netdev=lan", "-serial", "null"),
            *("-accel", "tcg,thread=single"),
        ]

    @contextmanager
    def power(self, card: Card, board: Board = Board.VIRT, stick: Stick | None = None) -> Iterator[None]:
        """Runs the machine, through any restarts, and then pulls the plug."""
        arguments = "systemd.journald.forward_to_console=1 systemd.journald.max_level_console=info"
        # The emulated processor is several times slower than a board's.
        arguments += " systemd.default_timeout_start_sec=900"
        # QEMU's Pi resets as soon as its watchdog is armed.
        arguments += f" systemd.watchdog_sec={'off' if board is Board.PI_3 else 120}"
        card.write("kernel-args.txt", f"extra_args={arguments}\n".encode())
        forwards = f"hostfwd=tcp:127.0.0.1:{SSH_PORT}-:22,hostfwd=tcp:127.0.0.1:{PAGE_PORT}-:{PAGE_PORT}"
        command = [
            *("qemu-system-aarch64", "-machine", board.value, "-display", "none", "-monitor", "none"),
            *self._hardware(card, board),
            *(stick.plugged_in() if stick else ()),
            # The guest's clock follows its instructions, so a busy host cannot make it miss a deadline.
            *("-icount", "shift=3"),
            *("-netdev", f"user,id=lan,{forwards}"),
            *("-chardev", f"file,id=console,path={self.console},append=on", "-serial", "chardev:console"),
        ]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as machine:
            self._machine = machine
            try:
                yield
            finally:
                machine.kill()
