"""Other people's conversations, questions and small talk, fetched from their makers' repositories.

LoCoMo is by Maharana et al. (ACL 2024): ten long conversations, with questions and the messages that answer them.
CLINC150 is by Larson et al. (EMNLP 2019): what people say to an assistant, by intent.
"""

import hashlib
import json
import re
import urllib.request
import zipfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from rig import require
from server import Json

GITHUB = "https://raw.githubusercontent.com"
FILES = {
    "locomo10.zip": (
        "snap-research/locomo/e76cdff4a04fce19090596d49862fe87a5c15aaa/data",
        "5c342973da4b45c12583c9fc7594d6410880f5aba2c491a0db09db262c906fb5",
    ),
    "data_full.json": (
        "clinc/oos-eval/828f8093932c8fe6ca7936c3d2e52903b1c523de/data",
        "36923c3705a59e08fe9c3883d8bc2dd966ef93e22cb78ac41171782a698d56e0",
    ),
}
# CLINC150's small talk domain, and its three bare answers.
SMALL_TALK = re.compile(
    "greeting|goodbye|thank_you|tell_joke|fun_fact|meaning_of_life|who_made_you|who_do_you_work_for|do_you_have_pets"
    "|what_are_your_hobbies|what_is_your_name|where_are_you_from|are_you_a_bot|how_old_are_you|what_can_i_ask_you"
    "|yes|no|maybe"
)
# LoCoMo's questions that have no answer.
ADVERSARIAL = 5


@dataclass
class Message:
    role: str
    text: str
    seconds: float


@dataclass
class Question:
    text: str
    evidence: list[str]


@dataclass
class Conversation:
    messages: list[Message]
    questions: list[Question]


def fetch(folder: Path, name: str) -> Path:
    path, (place, digest) = folder / name, FILES[name]
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with urllib.request.urlopen(f"{GITHUB}/{place}/{name}") as response:
            path.write_bytes(response.read())
    require(hashlib.sha256(path.read_bytes()).hexdigest() == digest, f"{path} is not the file that was measured")
    return path


def conversation(data: Json) -> Conversation:
    """Whoever begins a sitting is the user in it. A picture is its caption."""
    messages, said = [], {}
    for sitting in (key for key in data if re.fullmatch(r"session_\d+", key)):
        start = datetime.strptime(data[f"{sitting}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        for number, turn in enumerate(data[sitting]):
            said[turn["dia_id"]] = " ".join(turn["text"].split())
            caption = f" [{turn['blip_caption']}]" if turn.get("blip_caption") else ""
            text = f"{turn['speaker']}: {said[turn['dia_id']]}{caption}"
            messages.append(Message("assistant" if number % 2 else "user", text, start.timestamp() + 10 * number))
    questions = []
    for question in data["qa"]:
        ids = set(re.findall(r"D\d+:\d+", " ".join(question["evidence"])))
        if question["category"] != ADVERSARIAL and ids and ids <= said.keys():
            questions.append(Question(question["question"], [said[key] for key in ids]))
    return Conversation(messages, questions)


def conversations(folder: Path) -> list[Conversation]:
    with zipfile.ZipFile(fetch(folder, "locomo10.zip")) as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".json"))
        return [conversation(json.loads(archive.read(name))) for name in names]


def utterances(folder: Path, split: str) -> tuple[list[str], list[str]]:
    """Small talk, and every tenth of the other requests."""
    rows = json.loads(fetch(folder, "data_full.json").read_text())[split]
    small = [text for text, intent in rows if SMALL_TALK.fullmatch(intent)]
    return small, [text for text, intent in rows if not SMALL_TALK.fullmatch(intent)][::10]
