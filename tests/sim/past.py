"""Gives a new gateway a past, by way of `peaclaw import`, which keeps the messages' dates."""

import json
import random
import time
from collections.abc import Mapping
from pathlib import Path

from rig import require, scratch, terminal
from server import Json

WORDS = [
    f"{a}{b}{c}" for a in "bdfgklmnprstvw" for b in ("a", "e", "i", "o", "u", "ai") for c in ("nd", "lt", "rk", "m")
]
# What the model still sees of each conversation. A summary stands for the rest.
WINDOW = 20


def prose(dice: random.Random, words: int) -> str:
    return " ".join(dice.choices(WORDS, k=words)) + "."


def transcript(messages: int, end: float) -> str:
    """About 200 bytes a message, one a minute."""
    dice = random.Random(messages)
    lines: list[Json] = []
    for number in range(messages):
        at = int(end - 60 * (messages - number)) * 1000
        message = {"role": "assistant" if number % 2 else "user", "content": prose(dice, 36), "timestamp": at}
        lines.append({"type": "message", "id": str(number), "message": message})
    if messages > WINDOW:
        lines.append({"type": "compaction", "summary": prose(dice, 100), "firstKeptEntryId": str(messages - WINDOW)})
    return "".join(f"{json.dumps(line)}\n" for line in lines)


def job(number: int) -> Json:
    """With 1 KB of text, and not due in the next hours."""
    daily = {"kind": "cron", "expr": f"0 {(time.gmtime().tm_hour + 12) % 24} * * *", "tz": "UTC"}
    text = f": {number} {'words ' * 170}"
    schedules = [daily, {"everyMs": 12 * 3_600_000}, {"at": "2d"}, {"everyMs": 7 * 86_400_000}]
    payloads = [{"kind": "reminder", "text": text}, {"message": text}, {"kind": "watcher", "command": text}]
    return {"id": str(number), "name": str(number), "schedule": schedules[number % 4], "payload": payloads[number % 3]}


def store(binary: Path, folder: Path, chats: Mapping[int, int], jobs: int = 0, days_ago: int = 0) -> None:
    """`chats` has the number of messages in each private chat. The folder must have its settings."""
    with scratch() as home:
        sessions = home / "agents/main/sessions"
        sessions.mkdir(parents=True)
        for chat, messages in chats.items():
            (sessions / f"{chat}.jsonl").write_text(transcript(messages, time.time() - days_ago * 86_400))
        index = {f"agent:main:telegram:direct:{chat}": {"sessionId": str(chat)} for chat in chats}
        (sessions / "sessions.json").write_text(json.dumps(index))
        (home / "cron").mkdir()
        (home / "cron/jobs.json").write_text(json.dumps({"jobs": [job(number) for number in range(jobs)]}))
        (home / "openclaw.json").write_text('{"session": {"dmScope": "per-channel-peer"}}')
        said = terminal(binary, folder, "import", str(home))
    kept = {session["key"] for session in json.loads(terminal(binary, folder, "sessions", "list", "--json"))}
    names = [job["name"] for job in json.loads(terminal(binary, folder, "cron", "list", "--json"))]
    require(kept >= index.keys() and sum(name.isdigit() for name in names) == jobs, f"not all was imported: {said}")
