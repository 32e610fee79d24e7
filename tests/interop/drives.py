"""Backups on USB sticks of each format, under the real units, udev and kernel, in an emulated PC."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from guest import GUEST, Machine, make_disk, powered
from hardware import OWNER, answer
from harness import has, ok

from bot_api import echo
from model import Api, Model
from rig import Provider, require, scratch, write_settings
from telegram import Telegram

PASSPHRASE = "seven herons in a row"
SAVED = "safe to pull out"
FORMATS = {
    "FAT": ["mkfs.vfat", "-F", "32", "-n"],
    "EXFAT": ["mkfs.exfat", "-L"],
    "EXT": ["mkfs.ext4", "-L"],
    "LOCKED": ["mkfs.vfat", "-n"],
}


def stick(folder: Path, label: str) -> list[str]:
    """QEMU's words for one with a partition table, as they are sold."""
    part, disk = folder / "part.img", folder / f"{label}.img"
    part.write_bytes(bytes(40 << 20))
    subprocess.run([*FORMATS[label], label, part], check=True, capture_output=True)
    disk.write_bytes(bytes(1 << 20) + part.read_bytes())
    subprocess.run(["sfdisk", "--quiet", disk], input=b"2048,,c", check=True)
    drive = f"file={disk},format=raw,if=none,id={label},readonly={'on' if label == 'LOCKED' else 'off'}"
    return ["-drive", drive, "-device", f"usb-storage,drive={label}"]


def story(guest: Machine, telegram: Telegram) -> None:
    def on_stick(label: str, script: str) -> str:
        return guest.as_root(f"mount LABEL={label} /mnt && (cd /mnt && {script}) && umount /mnt")

    def back_up(fragment: str) -> None:
        answer(telegram, lambda: telegram.say(OWNER, "/backup"), fragment)

    def choose(label: str) -> None:
        offer = answer(telegram, lambda: telegram.say(OWNER, "/backup drive"), "I can keep")
        has(offer.text, "It is read-only")
        number = re.findall(rf"drive (\d), of 41 MB:\W+{label}\b", offer.text)[0]
        answer(telegram, lambda: telegram.press(echo(offer), dict(offer.buttons)[f"Use drive {number}"], OWNER), SAVED)

    def plug(is_in: bool) -> None:
        guest.as_root(f"for port in /sys/bus/usb/devices/?-?; do echo {int(is_in)} >$port/authorized; done")
        if is_in:
            guest.as_root("until [ $(ls /dev/disk/by-label | wc -l) = 4 ]; do sleep 1; done; udevadm settle")

    guest.as_root("ip link set eth0 up && ip address add 10.0.2.15/24 dev eth0")
    plug(True)
    guest.as_root("install -Dm640 -t /etc/peaclaw /opt/peaclaw.toml && /opt/peaclaw service install")
    telegram.say(OWNER, "/whoami")
    require(telegram.wait(lambda: telegram.sent, 300), "the gateway never answered")
    for label in ("EXT", "EXFAT", "FAT"):
        on_stick(label, "echo theirs >holiday.txt")
        choose(label)
        # A file system that is still mounted, at a path or not, keeps its device to itself.
        disk = guest.as_root(f"lsblk -pno PKNAME /dev/disk/by-label/{label}").strip()
        guest.as_root(f"blockdev --rereadpt {disk} && udevadm settle")
        has(on_stick(label, "cat holiday.txt && head -c 21 peaclaw-backups/*"), "theirs", "age-encryption.org/v1")
        ok(f"{label}: one press saves a backup, and leaves the stick unmounted and its files alone")

    plug(False)
    back_up("the USB drive is not plugged in")
    plug(True)
    guest.as_root("systemctl restart peaclaw")
    back_up(SAVED)
    ok("a stick that was pulled out is missed, and is used again after it is back and the service has restarted")

    on_stick("FAT", "cat /dev/zero >filler; true")
    back_up("the USB drive is full")
    require(len(on_stick("FAT", "ls -A peaclaw-backups").split()) == 2, "a full stick lost a backup or kept a draft")
    ok("a full stick is reported, and keeps its backups")

    guest.as_root("systemctl stop peaclaw && rm -r /etc/peaclaw/peaclaw.toml /var/lib/peaclaw")
    guest.as_root(f"echo 'backup_passphrase = {PASSPHRASE}' >/boot/peaclaw.txt && peaclaw appliance provision")
    has(guest.as_root("cat /var/lib/peaclaw-system/restore /etc/peaclaw/peaclaw.toml"), "peaclaw-2", "drive = ")
    ok("with its settings and data gone, the passphrase in the boot file restores them from a stick")


def main() -> None:
    with scratch() as folder:
        telegram, model, root = Telegram(), Model(), folder / "root"
        backups = f"backup.passphrase = '{PASSPHRASE}'\nbackup.every = '0s'"
        settings = write_settings(folder, Provider(Api.OPENAI, model.url, 200_000), telegram, backups).read_text()
        # QEMU shows this namespace's loopback to the guest at that address.
        settings = settings.replace(str(folder / "state"), "/var/lib/peaclaw").replace("127.0.0.1", "10.0.2.2")
        subprocess.run(["cp", "-a", GUEST / "root", root], check=True)
        shutil.copy(sys.argv[1], root / "opt/peaclaw")
        (root / "opt/peaclaw.toml").write_text(settings)
        make_disk(root, folder / "disk.img")
        sticks = [word for label in FORMATS for word in stick(folder, label)]
        with powered(folder / "disk.img", "", "-device", "qemu-xhci", *sticks) as guest:
            story(guest, telegram)


if __name__ == "__main__":
    main()
