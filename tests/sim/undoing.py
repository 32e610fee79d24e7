"""Measures what keeping copies for /undo adds to a command in a large workspace."""

import os
import time
from pathlib import Path

from model import Api, Model, Reply
from pace import turns
from rig import KB, MB, Figure, Gateway, Provider, report, require, running, scratch
from telegram import Telegram
from usage import Usage

FILES, FOLDERS, CALLS = 10_000, 500, 20
LOOKS, CHANGES = "echo ran", "date +%N > stamp; echo ran"


def commands(gateway: Gateway, model: Model, command: str, count: int) -> tuple[float, float]:
    """The median milliseconds of a turn with this command, and the bytes that the gateway wrote for one."""
    took, before = [], Usage.of(gateway.pid).written
    for _ in range(count):
        model.script.append(Reply(call=("exec", {"command": command})))
        took.append(turns(gateway.telegram, "ping", 1))
        require("ran" in model.requests[-1].results[-1], f"the command gave {model.requests[-1].results[-1]}")
    return sorted(took)[count // 2], (Usage.of(gateway.pid).written - before) / count


def furnish(workspace: Path) -> None:
    owner = workspace.stat()
    for number in range(FILES):
        path = workspace / f"folder-{number % FOLDERS}" / f"a-file-of-the-owners-{number}.txt"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"{number} " * 400)
        for made in (path.parent, path):
            os.chown(made, owner.st_uid, owner.st_gid)
    os.sync()
    time.sleep(0.1)


def part(binary: Path) -> list[str]:
    """Both times are held against a command that changes nothing in a new workspace."""
    with scratch() as folder:
        telegram, model = Telegram(), Model()
        with running([str(binary)], folder, Provider(Api.OPENAI, model.url), telegram) as gateway:
            commands(gateway, model, LOOKS, 1)
            small_ms, small_written = commands(gateway, model, LOOKS, CALLS)
            small_rss = Usage.of(gateway.pid).peak_rss
            furnish(folder / "state/workspace")
            first_ms, _ = commands(gateway, model, LOOKS, 1)
            looks_ms, _ = commands(gateway, model, LOOKS, CALLS)
            changes_ms, changes_written = commands(gateway, model, CHANGES, CALLS)
            grown_rss = Usage.of(gateway.pid).peak_rss - small_rss
    figures = [
        Figure(f"Added to a command by {FILES:,} files, ms", [looks_ms - small_ms], 100),
        Figure("The same if it changes one, ms", [changes_ms - small_ms], 100),
        Figure("Added to its disk writes then, KB", [(changes_written - small_written) / KB]),
        Figure("Added to the peak RSS, MB", [grown_rss / MB], 1),
        Figure("The first command there, which waits for the copies, ms", [first_ms]),
    ]
    return report(["peaclaw"], figures)
