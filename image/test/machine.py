"""A card and the emulated machines that start from it."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

SSH_PORT = 2222
CARD_BYTES = 4 << 30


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


class Board(Enum):
    # Fast, and has a watchdog that works. Its own U-Boot runs the card's boot script.
    VIRT = "virt"
    # Takes U-Boot and the device tree from the card, and has the Pi's SD controller and USB.
    PI_3 = "raspi3b"


@dataclass
class Lab:
    card: Card
    virt_firmware: Path
    folder: Path
    console: Path

    def _hardware(self, board: Board) -> list[str]:
        drive = f"file={self.card.path},format=raw,cache=unsafe"
        if board is Board.VIRT:
            return [
                *("-cpu", "cortex-a53", "-m", "512", "-bios", str(self.virt_firmware), "-device", "i6300esb"),
                *("-drive", f"{drive},if=virtio", "-device", "virtio-net-pci,netdev=lan,romfile="),
                *("-device", "virtio-rng-pci"),
            ]
        for name in ("u-boot.bin", "bcm2837-rpi-3-b.dtb"):
            (self.folder / name).write_bytes(self.card.read(name))
        return [
            *("-kernel", str(self.folder / "u-boot.bin"), "-dtb", str(self.folder / "bcm2837-rpi-3-b.dtb")),
            *("-drive", f"{drive},if=sd", "-device", "usb-net,netdev=lan", "-serial", "null"),
            *("-accel", "tcg,thread=single"),
        ]

    @contextmanager
    def power(self, board: Board) -> Iterator[None]:
        """Runs the machine, through any restarts, and then pulls the plug."""
        arguments = "systemd.journald.forward_to_console=1 systemd.journald.max_level_console=info"
        # The emulated processor is several times slower than a board's.
        arguments += " systemd.default_timeout_start_sec=900"
        # QEMU's Pi resets as soon as its watchdog is armed.
        arguments += f" systemd.watchdog_sec={'off' if board is Board.PI_3 else 120}"
        self.card.write("kernel-args.txt", f"extra_args={arguments}\n".encode())
        command = [
            *("qemu-system-aarch64", "-machine", board.value, "-display", "none", "-monitor", "none"),
            *self._hardware(board),
            # The guest's clock follows its instructions, so a busy host cannot make it miss a deadline.
            *("-icount", "shift=3"),
            *("-netdev", f"user,id=lan,hostfwd=tcp:127.0.0.1:{SSH_PORT}-:22"),
            *("-chardev", f"file,id=console,path={self.console},append=on", "-serial", "chardev:console"),
        ]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as machine:
            try:
                yield
            finally:
                machine.kill()
