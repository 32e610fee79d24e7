"""The life of one device, from a fresh card, with simulators for Telegram and the model. Started by run.sh."""

import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from machine import SSH_PORT, Board, Card, Lab, output

from model import Model, Reply
from rig import require
from telegram import TOKEN, Telegram

OWNER, NEXT_OWNER = 1001, 1002
SESSION, SETTINGS = f"agent:main:telegram:direct:{OWNER}", "/etc/peaclaw/peaclaw.toml"
PATIENCE = 3600
PHRASE, NEXT_PHRASE = "seven herons on a wire", "a phrase for the next owner"
MODEL_KEY, WIFI_PASSWORD = "key-for-the-simulator", "it’s #1 \\ at home"
STARTED = time.monotonic()

# The canary's mode lets us read it, and the unit's own filter allows unshare, which with no flags needs no privilege.
CONFINED = """
echo sum=$((6 * 7))
for tool in curl git ssh jq pdftotext rsvg-convert; do command -v $tool >/dev/null && printf '%s ' $tool; done
echo present
python3 -c 'import ensurepip, venv, xlsxwriter; print("venv present")'
echo settings: $(cat /etc/peaclaw/peaclaw.toml 2>&1)
echo landlock: $(test -r /dev/landlock-canary && cat /dev/landlock-canary 2>&1)
echo seccomp: $(unshare true 2>&1)
echo zone: $(date +%Z)
"""

# A simulated pair of radios: the device joins with its own unit, and the other plays the router.
WIFI = f"""
modprobe mac80211_hwsim radios=2
cat >/run/router.conf <<'END'
network={{
ssid="Ana's place"
psk="{WIFI_PASSWORD.replace("’", "'")}"
mode=2
frequency=2412
key_mgmt=WPA-PSK
proto=RSN
pairwise=CCMP
}}
END
wpa_supplicant -B -i wlan1 -c /run/router.conf >/dev/null
for try in $(seq 120); do journalctl -b -o cat -u peaclaw-wifi | grep EVENT-CONNECTED && break; sleep 1; done
systemctl stop peaclaw-wifi
"""

# A unit that fails the first time only.
FLAKY = "systemd-run --quiet --unit flaky sh -c 'mkdir /run/flaky && exit 1; exec sleep infinity'"


def passed(what: str) -> None:
    print(f"ok {time.monotonic() - STARTED:5.0f} s  {what}", flush=True)


def eventually(condition: Callable[[], object], complaint: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        require(time.monotonic() < deadline, complaint)
        time.sleep(0.5)


def from_guest(url: str) -> str:
    return url.replace("127.0.0.1", "10.0.2.2")


class Downloads(SimpleHTTPRequestHandler):
    """Serves the bundles. /stalls/NAME sends the first 30 MB and then waits."""

    stalled = threading.Event()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        if not self.path.startswith("/stalls/"):
            # A device that refuses a bundle stops reading it.
            with suppress(ConnectionError):
                super().do_GET()
            return
        self.path = self.path.removeprefix("/stalls")
        if bundle := self.send_head():
            self.wfile.write(bundle.read(30_000_000))
            self.stalled.set()
            threading.Event().wait()


class Story:
    def __init__(self, lab: Lab, version: str) -> None:
        self.lab, self.card, self.version = lab, lab.card, version
        self.telegram, self.model = Telegram(), Model()
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Downloads, directory=str(lab.folder)))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.downloads = f"http://10.0.2.2:{server.server_port}"
        self.read = 0
        self.tags: list[str] = []

    def hear(self, needle: str, chat: int = OWNER) -> str:
        """The next message to the chat that shows `needle`."""
        unread = self.telegram.sent

        def found() -> list[str]:
            return [message.text for message in unread[self.read :] if message.chat == chat and needle in message.text]

        eventually(found, f"nobody said {needle!r}; the console is in {self.lab.console}")
        return found()[0]

    def ask(self, text: str, needle: str = "", chat: int = OWNER) -> str:
        self.read = len(self.telegram.sent)
        self.telegram.say(chat, text)
        return self.hear(needle, chat)

    def converse(self, tag: str) -> None:
        """Gets an answer, and checks that the model was shown each earlier one."""
        self.ask(f"ping-{tag}", f"pong-{tag}.")
        history = "\n".join(step.text for step in self.model.requests[-1].steps)
        require(all(f"pong-{old}." in history for old in self.tags), f"the conversation lost some of {self.tags}")
        passed(f"answered ping-{tag}, remembering {self.tags or 'nothing yet'}")
        self.tags.append(tag)

    def run(self, tag: str, command: str) -> str:
        """Has the model run a command, and returns what came of it, even if a slow guest put it in the background."""
        self.model.command = command
        shown = self.ask(f"run-{tag}", f"pong-{tag}.")
        if "Running in the background" in shown:
            eventually(lambda: "Background command" in self.model.requests[-1].said, "the command never ended")
            shown += self.model.requests[-1].said
        return shown

    def ssh(self, script: str) -> str:
        options = ["-F", "none", "-oUserKnownHostsFile=/dev/null", "-oStrictHostKeyChecking=no", "-oLogLevel=ERROR"]
        key = self.lab.folder / "ssh-key"
        command = ["ssh", *options, "-i", str(key), "-p", str(SSH_PORT), "root@127.0.0.1", "sh"]
        return output(*command, stdin=script.encode()).decode().strip()

    def check(self, what: str, script: str, expected: str) -> None:
        found = self.ssh(script)
        require(found == expected, f"{what}: {found!r}, not {expected!r}")
        passed(f"{what}: {found}")

    @staticmethod
    def ssh_answers() -> bool:
        with socket.create_connection(("127.0.0.1", SSH_PORT), timeout=PATIENCE) as connection:
            try:
                return connection.recv(4) == b"SSH-"
            except ConnectionResetError:
                return False

    def answer_boot_file(self, name: str, encoding: str, **answers: str) -> None:
        """Fills in peaclaw.txt and saves it as `name`."""
        lines = self.card.read("peaclaw.txt").decode().splitlines()
        for key, answer in answers.items():
            lines = [line for line in lines if not line.startswith(f"{key} =")] + [f"{key} = {answer}"]
        self.card.write(name, "\r\n".join(lines).encode(encoding))

    def fill_in_card(self) -> None:
        self.answer_boot_file(
            "peaclaw.txt.txt",
            "utf-16",
            wifi_name="Ana’s place",
            wifi_password=WIFI_PASSWORD,
            telegram_token=f"“{TOKEN}”",
            claim_phrase=PHRASE,
            model_key=MODEL_KEY,
            model="sim",
            model_url=from_guest(self.model.url) + "/v1",
            update_url=f"{self.downloads}/good",
            timezon="Europe/Paris",
        )
        self.card.write("draft.txt", TOKEN.encode() * 500)
        settings = f'telegram.api_root = "{from_guest(self.telegram.url)}"\nexec.max_memory_mb = 64\n'
        self.card.write("peaclaw.toml", settings.encode())
        self.card.write("rpi-preseed.toml", b'[system]\nhostname = "kitchen"\n[locale]\ntimezone = "Asia/Tokyo"\n')
        self.card.delete("draft.txt")

    def first_start(self) -> None:
        self.fill_in_card()
        with self.lab.power(Board.VIRT):
            passed(f"claimed: {self.ask(PHRASE, 'owner')}")
            self.converse("first")
            self.run_confined()
            require(not self.ssh_answers(), "SSH is on without a key")
            passed("SSH is off")
            eventually(lambda: "wrote the status" in self.lab.console.read_text(errors="replace"), "no status file")
        self.inspect_boot_partition()

    def run_confined(self) -> None:
        shown = self.run("confined", CONFINED)
        for needle in (
            "sum=42",
            "curl git ssh jq pdftotext rsvg-convert present",
            "venv present",
            "settings: cat: /etc/peaclaw/peaclaw.toml: No such file or directory",
            "landlock: cat: /dev/landlock-canary: Permission denied",
            "seccomp: unshare: unshare failed: Operation not permitted",
            "zone: JST",
        ):
            require(needle in shown, f"no {needle!r} in {shown}")
        passed("a command ran; Landlock refused it a file, and seccomp a system call:\n" + shown)

    def inspect_boot_partition(self) -> None:
        everything = self.card.boot_bytes()
        for secret in (TOKEN, PHRASE, MODEL_KEY, WIFI_PASSWORD):
            left = any(secret.encode(encoding) in everything for encoding in ("utf-8", "utf-16-le"))
            require(not left, f"{secret} is still on the boot partition")
        status = self.card.read("peaclaw-status.txt").decode()
        require("Did you mean timezone?" in status, f"the misspelt line is not reported: {status}")
        passed("after a hard power-off no byte of the boot partition holds a secret, and it reports:\n" + status)

    def new_ssh_key(self) -> str:
        output("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.lab.folder / "ssh-key")
        return (self.lab.folder / "ssh-key.pub").read_text().strip()

    def second_start(self) -> None:
        self.answer_boot_file("peaclaw.txt", "utf-8-sig", ssh_key=self.new_ssh_key(), claim_phrase=NEXT_PHRASE)
        with self.lab.power(Board.VIRT):
            self.converse("unplugged")
            notes = [message.text for message in self.telegram.sent if "power cut" in message.text]
            require(len(notes) == 1, f"one power cut brought {notes}")
            passed(f"told once: {notes[0]}")
            passed(f"a second owner, from the edited boot file: {self.ask(NEXT_PHRASE, 'owner', NEXT_OWNER)}")
            self.inspect_system()
            self.inspect_service()
            self.mend_a_unit()
            self.update()
            self.ask(f"/update {self.downloads}/stalls/deaf")
            require(Downloads.stalled.wait(PATIENCE), "the download did not start")
        passed("cut the power in the middle of writing an update")

    def inspect_system(self) -> None:
        eventually(self.ssh_answers, "SSH is off in spite of a key")
        self.check("failed units", "systemctl --failed --no-legend | wc -l", "0")
        self.check("listening TCP ports", "ss -Htln | sed 's/.*:\\([0-9][0-9]*\\) .*/\\1/' | sort -u", "22")
        self.check(
            "root and boot", "for at in / /boot; do findmnt -no VFS-OPTIONS $at | cut -c -2; done | xargs", "ro ro"
        )
        self.check("data partition, grown", "df -BG --output=size /var | tail -n 1", "3G")
        self.check("hardware watchdog", "cat /sys/class/watchdog/watchdog0/state", "active")
        self.check("from Imager", "echo $(hostname) $(date +%Z)", "kitchen JST")
        joined = self.ssh(WIFI)
        require("EVENT-CONNECTED" in joined, "the simulated Wi-Fi network was not joined")
        passed(f"simulated Wi-Fi: {joined}")

    def inspect_service(self) -> None:
        """What docs/service.md promises, under a real systemd."""
        journal = "journalctl -b -o cat -u peaclaw"
        self.check("systemctl status", "systemctl show -P StatusText peaclaw", "telegram: listening; model own/sim")
        self.check("one session's log", f"{journal} SESSION={SESSION} | cut -d ' ' -f -2", "turn ended")
        warnings = f"{journal} -p warning | grep -E 'cleanly|turn ended'"
        self.check("warnings alone", warnings, "the last run did not stop cleanly")

        shown = self.run("greedy", "head -c 1G /dev/zero | tail")
        require("killed for using more memory" in shown, f"the memory limit did not hold: {shown}")
        self.check("restarts after a command ran out of memory", "systemctl show -P NRestarts peaclaw", "0")

        self.ssh(f"""sed -i.old 's/"{MODEL_KEY}"/{{ file = "model.key" }}/' {SETTINGS}""")
        passed(self.hear("last good settings"))
        self.ssh(f"echo {MODEL_KEY} | install -D -m 600 /dev/stdin /run/credstore/peaclaw.model.key")
        self.ask("/restart", "Restarting")
        eventually(lambda: self.ssh("systemctl show -P NRestarts peaclaw") == "1", "/restart did not restart")
        self.ask("/status", "I have been running")
        status = self.ask("/details", "Host uptime")
        for needle in ("Store: ok", "Memory:", "Disk:", "Clock: not set yet"):
            require(needle in status, f"no {needle!r} in {status}")
        require("last good" not in status, f"the credential was not read: {status}")
        passed("after /restart the key is read from a credential:\n" + status)

        for what, change, logged in (
            ("saving the settings", f"sed s/Tokyo/Seoul/ {SETTINGS}.old >{SETTINGS}", "changed=.*timezone"),
            ("systemctl reload", "systemctl reload peaclaw", "changed=$"),
        ):
            self.ssh(change)
            search = partial(self.ssh, f"{journal} | sed -n '/{logged}/p'")
            eventually(search, f"{what} logged no {logged!r}")
            passed(f"{what}: {search()}")

    def mend_a_unit(self) -> None:
        """A watcher notices a failed unit, and the model restarts it after one approval."""
        payload = {"kind": "watcher", "command": "action failed-units"}
        job = {"name": "units", "schedule": {"kind": "every", "everyMs": 60_000}, "payload": payload}
        self.model.script += [Reply(call=("cron", {"action": "add", "job": job})), Reply("I am watching.")]
        self.ask("Tell me if a unit fails.", "I am watching.")
        restart = {"name": "restart-failed", "values": {"unit": "flaky.service"}}
        self.ssh(FLAKY)
        passed(self.hear("flaky.service"))
        self.model.script += [Reply(call=("action", restart)), Reply("It runs again.")]
        question = self.ask("Restart it.", "/approve")
        self.ask(question[question.rindex("/approve") :].split("|")[0], "It runs again.")
        passed("the owner was asked once:\n" + question)
        self.check("the unit", "systemctl is-active flaky", "active")
        self.ask('/wifi "Second place" another-password', "Kept.")
        passed(self.ask("/wifi", "Second place"))

    def start_for_actions(self) -> None:
        self.fill_in_card()
        self.answer_boot_file("peaclaw.txt", "utf-8", ssh_key=self.new_ssh_key())
        with self.lab.power(Board.VIRT):
            self.ask(PHRASE, "owner")
            eventually(self.ssh_answers, "SSH is off in spite of a key")
            self.mend_a_unit()

    def install(self, bundle: str, expected: str) -> None:
        """With no name, the bundle is the good one that the boot file names."""
        told = self.ask(f"/update {self.downloads}/{bundle}" if bundle else "/update", "installed")
        require(expected in told, f"no {expected!r} in {told}")
        passed(f"{bundle or 'good'} bundle: {told}")

    def update(self) -> None:
        for bundle, reason in (("forged", "signature"), ("old", "not newer"), ("cut", "cut short")):
            self.install(bundle, reason)
        self.install("", "is installed")
        passed(self.hear(f"Updated to version {self.version}.1."))
        self.converse("updated")
        for bundle, cause in (("deaf", "has not heard"), ("unbootable", "did not start")):
            self.install(bundle, "is installed")
            told = self.hear(f"went back to {self.version}.1.")
            require(cause in told, f"the cause is not {cause!r}: {told}")
            passed(told)
            self.converse(bundle)

    def start_as_a_pi(self) -> None:
        with self.lab.power(Board.PI_3):
            self.converse("pi")
            eventually(self.ssh_answers, "SSH is off on the Pi")
            found = self.ssh("tr -d '\\0' </proc/device-tree/model; echo; grep -o 'peaclaw.slot=.' /proc/cmdline")
            require("Raspberry Pi 3" in found and "slot=b" in found, f"the wrong board or slot: {found}")
            passed(f"the same card, through its own U-Boot: {' '.join(found.split())}")


def main() -> None:
    image, version, firmware, folder, console, part = sys.argv[1:]
    Path(console).write_text("")
    story = Story(Lab(Card(Path(image), Path(folder) / "card"), Path(firmware), Path(folder), Path(console)), version)
    if part == "actions":
        story.start_for_actions()
    else:
        story.first_start()
        story.second_start()
        story.start_as_a_pi()
    require(not story.model.refused, f"the model simulator refused {story.model.refused}")
    passed("all done")


if __name__ == "__main__":
    main()
