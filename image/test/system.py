"""The running system and its units, seen over SSH."""

from first_start import WIFI_PASSWORD
from owner import MODEL_KEY, OWNER, Owner, has, passed

from model import Reply
from rig import require

SESSION, SETTINGS = f"agent:main:telegram:direct:{OWNER}", "/etc/peaclaw/peaclaw.toml"
JOURNAL = "journalctl -b -o cat -u peaclaw"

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


def inspect_system(owner: Owner) -> None:
    owner.check("failed units", "systemctl --failed --no-legend --plain", "")
    owner.check("listening TCP ports", "ss -Htln | sed 's/.*:\\([0-9][0-9]*\\) .*/\\1/' | sort -u", "22")
    owner.check("root and boot", "for at in / /boot; do findmnt -no VFS-OPTIONS $at | cut -c -2; done | xargs", "ro ro")
    owner.check("data partition, grown", "df -BG --output=size /var | tail -n 1", "3G")
    owner.check("hardware watchdog", "cat /sys/class/watchdog/watchdog0/state", "active")
    owner.check("from Imager", "echo $(hostname) $(date +%Z)", "kitchen JST")


def join_wifi(owner: Owner) -> None:
    joined = owner.ssh(WIFI)
    require("EVENT-CONNECTED" in joined, "the simulated Wi-Fi network was not joined")
    passed(f"simulated Wi-Fi: {joined}")


def inspect_service(owner: Owner) -> None:
    """What docs/service.md promises, under a real systemd."""
    owner.check("systemctl status", "systemctl show -P StatusText peaclaw", "telegram: listening; model own/sim")
    owner.check("one session's log", f"{JOURNAL} SESSION={SESSION} | cut -d ' ' -f -2", "turn ended")
    warnings = f"{JOURNAL} -p warning | grep -E 'cleanly|turn ended'"
    owner.check("warnings alone", warnings, "the last run did not stop cleanly")
    has(owner.run("head -c 1G /dev/zero | tail"), "killed for using more memory")
    owner.check("restarts after a command ran out of memory", "systemctl show -P NRestarts peaclaw", "0")


def change_settings(owner: Owner) -> None:
    owner.ssh(f"""sed -i.old 's/"{MODEL_KEY}"/{{ file = "model.key" }}/' {SETTINGS}""")
    passed(owner.hear("last good settings").text)
    owner.ssh(f"echo {MODEL_KEY} | install -D -m 600 /dev/stdin /run/credstore/peaclaw.model.key")
    owner.ask("/restart", "Restarting")
    owner.await_output("restarts after /restart", "systemctl show -P NRestarts peaclaw | grep -x 1")
    owner.ask("/status", "I have been running")
    status = owner.ask("/details", "Host uptime")
    has(status, "Store: ok", "Memory:", "Disk:", "Clock: not set yet")
    require("last good" not in status, f"the credential was not read: {status}")
    passed("after /restart the key is read from a credential:\n" + status)

    owner.ssh(f"sed s/Tokyo/Seoul/ {SETTINGS}.old >{SETTINGS}")
    owner.await_output("saving the settings", f"{JOURNAL} | grep 'changed=.*timezone'")
    owner.ssh("systemctl reload peaclaw")
    owner.await_output("systemctl reload", f"{JOURNAL} | grep 'changed=$'")


def mend_a_unit(owner: Owner) -> None:
    """A watcher notices a failed unit, and the model restarts it after one approval."""
    owner.ssh(FLAKY)
    payload = {"kind": "watcher", "command": "action failed-units"}
    owner.use("cron", {"action": "add", "job": {"name": "units", "schedule": {"at": "5s"}, "payload": payload}})
    passed(owner.hear("flaky.service").text)
    restart = {"name": "restart-failed", "values": {"unit": "flaky.service"}}
    owner.model.script += [Reply(call=("action", restart)), Reply("It runs again.")]
    owner.say("Restart it.")
    question = owner.hear("restart-failed")
    passed("the owner was asked:\n" + question.text)
    owner.press(question, "Allow once")
    owner.hear("It runs again.")
    owner.check("the unit", "systemctl is-active flaky", "active")


def add_wifi(owner: Owner) -> None:
    owner.ask('/wifi "Second place" another-password', "Kept.")
    passed(owner.ask("/wifi", "Second place"))
