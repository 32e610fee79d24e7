"""A camera, GPIO and I2C under the real unit, udev and kernel, in an emulated PC, with the commands of the skill.

The camera is the kernel's vivid, and the bus its i2c-stub. Debian builds no simulated GPIO chip, so the driver of a PCI
card with relays is given the memory of an emulated disk controller for its registers.
"""

import re
import sys
from collections.abc import Callable
from pathlib import Path

from guest import Machine, machine
from harness import Assistant, eventually, has, ok

from bot_api import Sent, echo
from model import Api, Model, Reply
from rig import OWNERS, PATIENCE, Provider, require, scratch, write_settings
from telegram import Telegram

OWNER, GROUP = OWNERS[0], -4001
DEVICES = "ls -d /dev/video* /dev/gpiochip* /dev/i2c-* 2>/dev/null; echo listed"


def answer(telegram: Telegram, act: Callable[[], None], fragment: str) -> Sent:
    """Progress messages come and go, so a new message is known by its id."""
    known = max(it.id for it in telegram.sent)
    act()
    found = telegram.wait(
        lambda: next((m for m in telegram.sent if m.id > known and fragment in m.text), None), PATIENCE
    )
    if found is None:
        sys.exit(f"FAILED: no new {fragment!r} in {[it.text for it in telegram.sent]}")
    return found


def press(telegram: Telegram, label: str) -> None:
    offer = answer(telegram, lambda: telegram.say(OWNER, "/hardware"), "The camera: ")
    require(label in dict(offer.buttons), f"no {label!r} under:\n{offer.text}")
    answer(telegram, lambda: telegram.press(echo(offer), dict(offer.buttons)[label], OWNER), "Changed.")


def recipe(start: str) -> str:
    """The skill's line that starts so, for this guest's only bus and a line that its chip can drive."""
    lines = map(str.strip, Path("skills/hardware/SKILL.md").read_text().splitlines())
    return next(line for line in lines if line.startswith(start)).replace("-y 1", "-y 0").replace(" 17", " 3")


def story(guest: Machine, bot: Assistant) -> None:
    telegram, model = bot.telegram, bot.model

    def run(command: str) -> str:
        return bot.call("exec", {"command": command})

    def is_high() -> bool:
        return bool(re.search(r"gpioset *\) out hi", guest.as_root("cat /sys/kernel/debug/gpio")))

    guest.as_root("ip link set eth0 up && ip address add 10.0.2.15/24 dev eth0")
    guest.as_root("modprobe gpio-pci-idio-16 && echo 1000 0012 >/sys/bus/pci/drivers/pci-idio-16/new_id")
    guest.as_root("install -Dm640 -t /etc/peaclaw /opt/peaclaw.toml && /opt/peaclaw service install")
    has(guest.as_root("peaclaw status"), "Landlock ABI", "namespaces and seccomp")
    started = guest.as_root("systemctl show --property MainPID peaclaw")
    guest.as_root("modprobe i2c-stub chip_addr=0x76 && modprobe vivid node_types=0x1 && udevadm settle")
    has(guest.as_root(DEVICES), "/dev/video0", "/dev/gpiochip0", "/dev/i2c-0")
    require(run(f"ls /dev/peaclaw/* 2>/dev/null; {DEVICES}").strip() == "listed", "a device is there with no grant")
    ok("one device was there before the install, two came after the start, and a command sees none")

    press(telegram, "Allow the camera")
    require(run(DEVICES).split() == ["/dev/video0", "listed"], "the camera's grant gave something else")
    has(run(f"{recipe('fswebcam')} && od -An -tx1 -N3 photo.jpg"), "ff d8 ff")
    ok("the camera takes a photo")

    press(telegram, "Allow the I2C sensors")
    has(run(f"{recipe('grep')}\n{recipe('i2cdetect')}"), "SMBus stub driver", " 76 ")
    has(run(f"{recipe('i2cset')}\ni2cget -y 0 0x76 0xf4"), "0x27")
    ok("a chip on the bus is found, written and read")

    press(telegram, "Allow the pins")
    has(run(recipe("gpiodetect")), "gpiochip0", "32 lines")
    has(run(f"{recipe('gpioset')}\necho pulsed $?"), "pulsed 0")
    bot.call("exec", {"command": "gpioset -c gpiochip0 3=1", "background": True})
    eventually(is_high, "the pin never went high")
    ok("a pin is held high")

    model.script += [Reply(call=("exec", {"command": f"ls /dev/peaclaw/* 2>/dev/null; {DEVICES}"})), Reply("looked")]
    telegram.say(GROUP, "look")
    require(telegram.expect("looked", GROUP, PATIENCE), "the guest was not answered")
    require(model.requests[-1].results[-1].strip() == "listed", "a guest's command has a device")
    ok("a guest who may run commands has none of them")

    guest.as_root("rmmod vivid && udevadm settle && test ! -e /dev/peaclaw/video0")
    guest.as_root("modprobe vivid node_types=0x1 vid_cap_nr=5 && udevadm settle")
    has(run("fswebcam -q -d /dev/video5 again.jpg && od -An -tx1 -N3 again.jpg"), "ff d8 ff")
    require(guest.as_root("systemctl show --property MainPID peaclaw") == started, "the service was restarted")
    ok("a camera that comes back under another number still works, and nothing has restarted")

    model.script.append(Reply("the pin was let go"))
    press(telegram, "Take back the pins")
    eventually(lambda: not is_high(), "the pin is still held")
    require(telegram.expect("the pin was let go", OWNER, PATIENCE), "the model was not told")
    ok("taking the pins back ends the command that held one")

    guest.as_root("systemctl restart peaclaw")
    require(run(DEVICES).split() == ["/dev/i2c-0", "/dev/video5", "listed"], "a restart changed the grants")
    guest.as_root("peaclaw service uninstall && test ! -e /dev/peaclaw")
    ok("the grants outlast a restart, and removing the service removes its nodes")


def main() -> None:
    with scratch() as folder:
        telegram, model = Telegram(), Model()
        guests = f"telegram.groups = [{GROUP}]\ntools.guests.grant = ['exec', 'workspace']"
        settings = write_settings(folder, Provider(Api.OPENAI, model.url, 200_000), telegram, guests).read_text()
        # QEMU shows this namespace's loopback to the guest at that address.
        settings = settings.replace(str(folder / "state"), "/var/lib/peaclaw").replace("127.0.0.1", "10.0.2.2")
        with machine(folder, settings, "etc/udev/rules.d/60-peaclaw-i2c.rules") as guest:
            story(guest, Assistant(0, folder, model, telegram))


if __name__ == "__main__":
    main()
