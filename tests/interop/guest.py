"""The emulated PC that `hardware.sh` makes, with root's shell on a serial line."""

import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rig import require

GUEST = Path(os.environ["GUEST"])
BOOT_SECONDS = 900
ROOTS_SHELL = """[Service]
ExecStart=/bin/sh -c 'stty raw -echo; echo ready; cat | sh'
StandardInput=tty
TTYPath=/dev/ttyS1
[Install]
WantedBy=multi-user.target
"""


class Machine:
    def __init__(self, line: socket.socket) -> None:
        line.settimeout(BOOT_SECONDS)
        self.line, self.output = line, line.makefile()
        require(any("ready" in text for text in self.output), "the guest never started")
        self.as_root(f"udevadm settle --timeout {BOOT_SECONDS}")

    def as_root(self, script: str) -> str:
        self.line.sendall(f"({script}) </dev/null 2>&1; echo ended-with=$?\n".encode())
        said = ""
        for text in self.output:
            said += text
            if "ended-with=" in text:
                break
        require(said.endswith("ended-with=0\n"), f"{script}:\n{said}")
        return said.removesuffix("ended-with=0\n")


@contextmanager
def machine(folder: Path, settings: str, *of_the_image: str) -> Iterator[Machine]:
    """It has the binary and the settings in /opt, and these files of the image in their places."""
    root, disk = folder / "root", folder / "disk.img"
    subprocess.run(["cp", "-a", GUEST / "root", root], check=True)
    shutil.copy(sys.argv[1], root / "opt/peaclaw")
    (root / "opt/peaclaw.toml").write_text(settings)
    subprocess.run(["cp", "--parents", *of_the_image, root], cwd="image/root", check=True)
    make_disk(root, disk)
    with powered(disk) as started:
        yield started


def make_disk(root: Path, disk: Path) -> None:
    (root / "etc/systemd/system/shell.service").write_text(ROOTS_SHELL)
    subprocess.run(["systemctl", "--quiet", "--root", root, "enable", "shell.service"], check=True)
    subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", root, disk, "2G"], check=True, stdout=subprocess.DEVNULL)


@contextmanager
def powered(disk: Path, arguments: str = "", *hardware: str) -> Iterator[Machine]:
    """Runs until it restarts, or the plug is pulled at the end. `arguments` are for the kernel."""
    folder = disk.parent
    ours, theirs = socket.socketpair()
    arguments += " console=ttyS0 quiet mitigations=off net.ifnames=0 systemd.firstboot=off systemd.mask=getty.target"
    command = [
        *("qemu-system-x86_64", "-accel", "tcg", "-m", "768", "-nodefaults", "-display", "none", "-no-reboot"),
        *("-kernel", str(GUEST / "kernel"), "-initrd", str(GUEST / "initrd")),
        *("-append", f"{arguments} modprobe.blacklist=sym53c8xx,i2c_piix4 systemd.default_timeout_start_sec=900"),
        *("-drive", f"file={disk},format=raw,cache=unsafe,if=virtio", "-nic", "user,model=virtio-net-pci"),
        *("-device", "lsi53c895a", "-serial", f"file:{folder / 'console'}"),
        *("-chardev", f"socket,id=shell,fd={theirs.fileno()}", "-serial", "chardev:shell"),
        *hardware,
    ]
    with ours, subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]) as qemu:
        theirs.close()
        try:
            yield Machine(ours)
        except BaseException:
            print((folder / "console").read_text(errors="replace")[-4000:], file=sys.stderr)
            raise
        finally:
            qemu.kill()
