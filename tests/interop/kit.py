"""The kit on an emulated PC, with Debian's cloud-init and NetworkManager set up as Raspberry Pi OS has them."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

from guest import BOOT_SECONDS, Machine, make_disk, powered
from harness import has, ok, serve

from model import Model
from rig import OWNERS, require, scratch
from telegram import TOKEN, Telegram

PHRASE, MODEL_KEY = "seven herons on a wire", "key-for-the-simulator"
WIFI_NAME, WIFI_PASSWORD = "Café; 1", "it's a \\ secret"
DEAF = "usr/lib/systemd/system/peaclaw.service.d/deaf.conf"

STOCK_FILES = {
    "etc/fstab": "/dev/vdb /boot/firmware vfat defaults 0 0\n",
    "etc/cloud/cloud.cfg.d/99_pi.cfg": "datasource_list: [NoCloud, None]\n"
    "datasource: {NoCloud: {seedfrom: 'file:///boot/firmware'}}\nssh_genkeytypes: []\n"
    # These are slow under emulation, or need what the guest lacks.
    "resize_rootfs: false\nlocale: false\napt: {preserve_sources_list: true}\n",
    "var/lib/NetworkManager/NetworkManager.state": "[main]\nWirelessEnabled=false\n",
    "etc/systemd/system/peaclaw-trial.service.d/short.conf": "[Service]\nEnvironment=TRIAL_SECONDS=90\n",
}
IMAGERS_FILES = {
    "cmdline.txt": "root=/dev/vda ds=nocloud;i=imager-1\n",
    "meta-data": "instance-id: imager-1\ndsmode: local\n",
    "user-data": "#cloud-config\nhostname: kitchen\nmanage_etc_hosts: true\ntimezone: Asia/Tokyo\n"
    "users: [{name: pi}]\nruncmd: [[touch, /var/imager-ran]]\n",
    "network-config": "network: {version: 2, renderer: NetworkManager, ethernets: {eth0: {dhcp4: true}}}\n",
}


def run(*command: str | Path, **variables: str) -> bytes:
    return subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, check=True).stdout


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def from_guest(address: str) -> str:
    return address.replace("127.0.0.1", "10.0.2.2")


def until(guest: Machine, condition: str) -> None:
    guest.as_root(f"for try in $(seq 200); do {condition} && exit; sleep 3; done; journalctl -b -n 60; false")


class Story:
    def __init__(self, folder: Path) -> None:
        self.folder, self.boot = folder, folder / "boot.img"
        self.telegram, self.model = Telegram(), Model()
        self.downloads = from_guest(f"http://{serve(partial(SimpleHTTPRequestHandler, directory=str(folder)))}")
        self.read = 0

    def build(self, version: str, binary: Path, key: str = "key.pem", overlay: str = "") -> None:
        variables = {"IMAGE_VERSION": version, "IMAGE_KEY": str(self.folder / key), "IMAGE_OVERLAY": overlay}
        # Unpacking xz under emulation would take minutes.
        variables |= {"IMAGE_DIR": str(self.folder), "DPKG_DEB_COMPRESSOR_TYPE": "none"}
        run("image/kit.sh", f"amd64={binary}", **variables)

    def build_versions(self) -> None:
        program, dud, deaf = self.folder / "program", self.folder / "dud", self.folder / "deaf"
        run("strip", "-o", program, sys.argv[1])
        dud.write_text("#!/bin/sh\n")
        write(deaf, {DEAF: "[Service]\nPrivateNetwork=yes\n"})
        self.build("1", program)
        self.build("2", program)
        self.build("3", dud, key="other-key.pem")
        self.build("4", dud)
        self.build("5", program, overlay=str(deaf))

    def flash(self) -> None:
        root, files = self.folder / "root", self.folder / "files"
        run("cp", "-a", Path(os.environ["STOCK"]) / "root", root)
        write(root, STOCK_FILES)
        (root / "boot/firmware").mkdir()
        make_disk(root, self.folder / "disk.img")
        shutil.rmtree(root)

        write(files, IMAGERS_FILES)
        with zipfile.ZipFile(self.folder / "peaclaw-1-kit.zip") as kit:
            kit.extractall(files)
        form = (files / "peaclaw.txt").read_text()
        answers = {"telegram_token": TOKEN, "claim_phrase": PHRASE, "model_key": MODEL_KEY, "model": "sim"}
        answers |= {"model_url": from_guest(self.model.url) + "/v1", "update_url": self.bundle("2")}
        for name, answer in (answers | {"wifi_name": WIFI_NAME, "wifi_password": WIFI_PASSWORD}).items():
            form = form.replace(f"\n{name} =", f"\n{name} = {answer}")
        settings = f'telegram.api_root = "{from_guest(self.telegram.url)}"\n'
        write(files, {"peaclaw.txt": form, "peaclaw.toml": settings, "draft.txt": form})
        run("mkfs.vfat", "-C", "-F", "32", self.boot, str(512 * 1024))
        run("mcopy", "-s", "-i", self.boot, *files.iterdir(), "::")
        run("mdel", "-i", self.boot, "::draft.txt")

    def bundle(self, version: str) -> str:
        return f"{self.downloads}/peaclaw-{version}-kit-amd64.bundle"

    def on_card(self, name: str) -> str:
        return run("mtype", "-i", self.boot, f"::{name}").decode()

    @contextmanager
    def power(self, override: str = "") -> Iterator[Machine]:
        """Plays a Pi's firmware and kernel, which leave the memory cgroup and Landlock off unless cmdline.txt asks."""
        asked = self.on_card("cmdline.txt").strip()
        unasked = "systemd.mask=ssh.service lsm=yama" + " cgroup_disable=memory" * ("cgroup_enable=memory" not in asked)
        drive = f"file={self.boot},format=raw,cache=unsafe,if=virtio,discard=unmap"
        with powered(self.folder / "disk.img", f"{unasked} {asked} {override}", "-drive", drive) as guest:
            yield guest

    def hear(self, needle: str) -> str:
        def found() -> str | None:
            return next((said.text for said in self.telegram.sent[self.read :] if needle in said.text), None)

        text = self.telegram.wait(found, BOOT_SECONDS)
        require(text, f"nobody said {needle!r}, only {[said.text for said in self.telegram.sent[self.read :]]}")
        return str(text)

    def ask(self, text: str, needle: str) -> str:
        self.read = len(self.telegram.sent)
        self.telegram.say(OWNERS[0], text)
        return self.hear(needle)

    def first_start(self) -> None:
        with self.power() as guest:
            guest.as_root("! grep -w -e memory -e landlock /sys/fs/cgroup/cgroup.controllers /sys/kernel/security/lsm")
            # Its line closes when it restarts.
            guest.output.read()
        line = self.on_card("cmdline.txt")
        require(re.fullmatch(r"root=\S+ ds=\S+ cgroup_enable=memory lsm=landlock,\S*yama\S*\n", line), line)
        require(b"kit" not in run("mdir", "-b", "-i", self.boot, "::"), "the kit is still on the boot partition")
        ok(f"cloud-init installed the kit, which restarted with: {line.strip()}")

    def inspect(self, guest: Machine) -> None:
        self.ask(PHRASE, "owner")
        self.model.command = "echo sum=$((6 * 7)); cat /etc/peaclaw/peaclaw.toml"
        self.ask("run-first", "pong-first.")
        has(self.model.requests[-1].results[-1], "sum=42", "No such file")
        guest.as_root("grep landlock /sys/kernel/security/lsm")
        guest.as_root("grep '[0-9]' /sys/fs/cgroup/system.slice/peaclaw.service/memory.max")
        ok("the bot is claimed and runs a confined command, with Landlock on and its memory capped")

        has(guest.as_root("hostname; date +%Z; id pi; ls /var/imager-ran"), "kitchen", "JST", "(pi)")
        for name in ("user-data", "meta-data", "network-config"):
            require(self.on_card(name) == IMAGERS_FILES[name], f"{name} was changed")
        ok("Imager's name, zone, user and command are in force")

        until(guest, "grep -q 'bot is connected' /boot/firmware/peaclaw-status.txt")
        guest.as_root("touch /boot/firmware/writable && sync")
        has(self.on_card("peaclaw-status.txt"), "called kitchen", "10.0.2.15")
        has(self.on_card("peaclaw.txt"), "telegram_token = (saved)")
        everything = self.boot.read_bytes()
        for secret in (TOKEN, PHRASE, MODEL_KEY, WIFI_PASSWORD):
            require(secret.encode() not in everything, f"{secret} is still on the boot partition")
        ok("the status file is written, no byte of the boot partition holds a secret, and it stays writable")

        self.ask('/wifi "Second place" another-password', "Kept.")
        has(self.ask("/wifi", "I join"), "Second place", WIFI_NAME, "Imager")
        guest.as_root("test -s /etc/peaclaw/actions.toml && ! systemctl --failed --no-legend | grep peaclaw")
        ok("root's actions answer, and /wifi adds a network")

    def join_wifi(self, guest: Machine) -> None:
        """The router gives no address, so joining is as far as it goes."""
        guest.as_root("modprobe mac80211_hwsim && ip netns add router && iw phy phy1 set netns name router")
        for offers, protection in (("WPA-PSK", 0), ("SAE", 2)):
            network = f'ssid="{WIFI_NAME}"\npsk="{WIFI_PASSWORD}"\nkey_mgmt={offers}\nieee80211w={protection}'
            network += "\nmode=2\nfrequency=2412\nproto=RSN\npairwise=CCMP\ngroup=CCMP"
            guest.as_root(f"cat >/run/router.conf <<'END'\nnetwork={{\n{network}\n}}\nEND\n")
            unit = f"router-{protection}"
            guest.as_root(f"systemd-run -u {unit} ip netns exec router wpa_supplicant -i wlan1 -c /run/router.conf")
            guest.as_root("systemctl restart peaclaw-wifi")
            until(guest, f"journalctl -u {unit} | grep -q AP-STA-CONNECTED")
            guest.as_root(f"systemctl stop {unit}")
            ok(f"NetworkManager joins the boot file's network by {offers}")
        guest.as_root("rmmod mac80211_hwsim")

    def update(self, guest: Machine) -> None:
        has(self.ask(f"/update {self.bundle('3')}", "installed"), "signature")
        ok("a package with another's signature is refused")
        self.ask("/update", "Updated to version 2.")
        has(guest.as_root("dpkg-query --show peaclaw"), "peaclaw\t2\n")
        ok("a signed package is installed and kept")
        ok(self.ask(f"/update {self.bundle('4')}", "Version 4 failed its trial, so I went back to 2."))
        ok(self.ask(f"/update {self.bundle('5')}", "went back to 2. The cause: it has not heard"))

    def cut_a_trial(self, guest: Machine) -> None:
        """At the worst moment: the new files are in place, and dpkg has not yet listed them."""
        hold = "[ ! -e /run/hold ] || { touch /run/held; sleep infinity; }"
        guest.as_root(f"touch /run/hold && echo '{hold}' >>/var/lib/dpkg/info/peaclaw.postrm")
        self.ask(f"/update {self.bundle('5')}", "is installed")
        until(guest, "test -e /run/held")
        guest.as_root(f"test -e /{DEAF} && ! dpkg --search /{DEAF} && sync")

    def mend(self) -> None:
        run("mcopy", "-s", "-i", self.boot, self.folder / "files/peaclaw-kit", "::")
        with self.power() as guest:
            until(guest, "test ! -e /boot/firmware/peaclaw-kit && systemctl -q is-active peaclaw")
            has(guest.as_root("dpkg-query --show peaclaw"), "peaclaw\t1\n")
            self.ask("ping-mended", "pong-mended.")
        ok("the kit, copied to the card again, is installed again")

    def tell(self) -> None:
        self.build_versions()
        self.flash()
        self.first_start()
        with self.power() as guest:
            self.inspect(guest)
            self.join_wifi(guest)
            self.update(guest)
            self.cut_a_trial(guest)
        self.build("6", self.folder / "program")
        with self.power("lsm=yama") as guest:
            ok("after a power cut: " + self.hear("Version 5 failed its trial, so I went back to 2."))
            guest.as_root("! dpkg --audit | grep . && ! grep landlock /sys/kernel/security/lsm")
            self.ask(f"/update {self.bundle('6')}", "Updated to version 6.")
            self.ask("ping-last", "pong-last.")
            require(any("pong-first." in step.text for step in self.model.requests[-1].steps), "the chat was lost")
            ok("a kernel with no Landlock keeps an update too, and the conversation has lasted")
            guest.as_root("rm /usr/bin/peaclaw && sync")
        self.mend()


def main() -> None:
    with scratch() as folder:
        Story(folder).tell()


if __name__ == "__main__":
    main()
