"""Bundles that are refused, kept, rolled back and interrupted."""

from owner import Downloads, Owner, has, passed


def install(owner: Owner, bundle: str, expected: str) -> None:
    """With no name, the bundle is the one that the boot file names."""
    told = owner.ask(f"/update {owner.downloads}/{bundle}" if bundle else "/update", "installed")
    has(told, expected)
    passed(f"{bundle or 'good'} bundle: {told}")


def try_out(owner: Owner, bundle: str, *ending: str) -> None:
    install(owner, bundle, "is installed")
    told = owner.hear("Updated to version", "failed its trial").text
    has(told, *ending)
    passed(told)


def refuse_bundles(owner: Owner) -> None:
    for bundle, reason in (("forged", "signature"), ("old", "not newer"), ("cut", "cut short")):
        install(owner, bundle, reason)


def roll_back(owner: Owner, kept_version: str) -> None:
    for bundle, cause in (("deaf", "has not heard"), ("unbootable", "did not start")):
        try_out(owner, bundle, f"went back to {kept_version}.", cause)
        owner.converse(bundle)


def stall_an_update(owner: Owner) -> None:
    owner.say(f"/update {owner.downloads}/stalls/deaf")
    owner.lab.eventually(Downloads.stalled.is_set, "the download did not start")
