"""Backups to a USB stick that is chosen in the chat."""

import re

from machine import Stick
from owner import Owner, has, passed

from rig import require


def await_saved(owner: Owner) -> None:
    told = owner.hear("The backup is on", "The backup failed").text
    has(told, "The backup is on the USB drive")
    passed(told)


def choose_stick(owner: Owner, label: str) -> str:
    """Gives the passphrase, once the first backup is made."""
    owner.say("/backup drive")
    offer = owner.hear("USB drive")
    has(offer.text, label)
    passed(offer.text)
    owner.press(offer, "Use this drive")
    shown = owner.hear("This is their passphrase").text
    [passphrase] = re.findall(r"\w{5}(?:-\w{5}){3}", shown)
    await_saved(owner)
    return str(passphrase)


def on(stick: Stick) -> set[str]:
    backups = {name for name in stick.files() if re.fullmatch(r"::/peaclaw-backups/peaclaw-.*\.age", name)}
    require(backups, f"no backup is among {stick.files()}")
    return backups
