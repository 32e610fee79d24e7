"""The parts of `just image-test`, each from a fresh card. Started by run.sh."""

import sys
from pathlib import Path

import backups
import keepsakes
import system
import updates
from first_start import first_start
from machine import Board, Card, Lab, Stick
from owner import Owner, has, passed

from rig import require

NEXT_OWNER, NEXT_PHRASE = 1002, "a phrase for the next owner"


def second_start(owner: Owner) -> None:
    key = owner.new_ssh_key()
    owner.answer_boot_file(encoding="utf-8-sig", ssh_key=key, claim_phrase=NEXT_PHRASE, page_password="none")
    with owner.lab.power(owner.card):
        owner.converse("unplugged")
        notes = [message.text for message in owner.telegram.sent if "power cut" in message.text]
        require(len(notes) == 1, f"one power cut brought {notes}")
        passed(f"told once: {notes[0]}")
        passed(f"a second owner, from the edited boot file: {owner.ask(NEXT_PHRASE, 'owner', NEXT_OWNER)}")
        owner.await_ssh()
        system.inspect_system(owner)
        system.join_wifi(owner)
        system.inspect_service(owner)
        system.change_settings(owner)
        system.mend_a_unit(owner)
        system.add_wifi(owner)
        updates.refuse_bundles(owner)
        updates.try_out(owner, "", f"Updated to version {owner.lab.version}.1.")
        owner.converse("updated")
        updates.roll_back(owner, f"{owner.lab.version}.1")
        updates.stall_an_update(owner)
    passed("cut the power in the middle of writing an update")


def start_as_a_pi(owner: Owner) -> None:
    with owner.lab.power(owner.card, Board.PI_3):
        owner.converse("pi")
        owner.await_ssh()
        found = owner.ssh("tr -d '\\0' </proc/device-tree/model; echo; grep -o 'peaclaw.slot=.' /proc/cmdline")
        has(found, "Raspberry Pi 3", "slot=b")
        passed(f"the same card, through its own U-Boot: {' '.join(found.split())}")


def life(owner: Owner) -> None:
    first_start(owner)
    second_start(owner)
    start_as_a_pi(owner)


def actions(owner: Owner) -> None:
    """A short way to what `life` reaches late."""
    owner.fill_in_card(ssh_key=owner.new_ssh_key())
    with owner.lab.power(owner.card):
        owner.claim()
        owner.await_ssh()
        system.mend_a_unit(owner)
        system.add_wifi(owner)


def upgrade(owner: Owner) -> None:
    owner.fill_in_card()
    with owner.lab.power(owner.card):
        owner.claim()
        keepsakes.make(owner)
        updates.try_out(owner, "today", f"Updated to version {owner.lab.version}.")
        keepsakes.find(owner)
        passed(owner.ask("/status", "I have been running"))


def restore(owner: Owner) -> None:
    """As docs/maintenance.md says, with no terminal."""
    stick = Stick(owner.lab.folder / "stick", "SPARE")
    owner.fill_in_card()
    with owner.lab.power(owner.card, stick=stick):
        owner.claim()
        keepsakes.make(owner)
        passphrase = backups.choose_stick(owner, "SPARE")
    first = backups.on(stick)
    passed(f"the stick has {first}")

    owner.card = Card(owner.lab.image, owner.card.path)
    owner.answer_boot_file(backup_passphrase=passphrase)
    with owner.lab.power(owner.card, stick=stick):
        keepsakes.find(owner)
        owner.say("/backup")
        backups.await_saved(owner)
        owner.await_status_file()
    require(backups.on(stick) > first, f"the new card did not add to {first}")
    status = owner.card.read("peaclaw-status.txt").decode()
    require("PROBLEM" not in status, status)
    require(passphrase.encode() not in owner.card.boot_bytes(), "the passphrase is still on the boot partition")
    passed("a new card with only the passphrase took over, backs up to the same stick, and reports:\n" + status)


def main() -> None:
    image, version, firmware, folder, console, *names = sys.argv[1:]
    lab = Lab(Path(image), version, Path(firmware), Path(folder), Path(console))
    lab.console.write_text("")
    parts = {part.__name__: part for part in (life, actions, upgrade, restore)}
    for name in names:
        owner = Owner(lab, lab.folder / "earlier.img.gz" if name == "upgrade" else lab.image)
        parts[name](owner)
        require(not owner.model.refused, f"the model simulator refused {owner.model.refused}")
        passed(f"{name}: done")


if __name__ == "__main__":
    main()
