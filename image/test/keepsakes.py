"""What an owner must not lose to an upgrade or a dead card: a conversation, a reminder and a note."""

from owner import Owner, has, passed

REMINDER, NOTE, NOTE_PATH = "water the ferns", "The quince is by the north wall.", "memory/garden.md"


def make(owner: Owner) -> None:
    owner.converse("before")
    passed(owner.ask(f"/remind 3000d {REMINDER}", REMINDER))
    passed(owner.use("write", {"path": NOTE_PATH, "content": NOTE}))


def find(owner: Owner) -> None:
    owner.converse("after")
    passed(owner.ask("/jobs", REMINDER))
    has(owner.use("read", {"path": NOTE_PATH}), NOTE)
    passed(f"the note is there: {NOTE}")
