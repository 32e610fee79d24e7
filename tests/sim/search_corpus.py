"""Real prose from Debian's packages, cut into passages, and questions with known answers.

The questions are the headings of the Python and Perl FAQs, as their authors wrote them. Each heading is left out of the
text, and a passage answers a question if it stood under that heading.
"""

import gzip
import itertools
import re
import subprocess
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

PACKAGES = ["python3.11-doc", "perl-doc", "linux-doc-6.1", "dict-foldoc", "dict-gcide", "dict-wn"]
PASSAGE_BYTES = 1100
ENOUGH_BYTES = 600
PYTHON_HEADING = re.compile(r"^(\S.*)\n[-=\"~^]{4,}$", re.MULTILINE)
PERL_HEADING = re.compile(r"^=head\d (.*)$", re.MULTILINE)


@dataclass
class Question:
    text: str
    answers: range


@dataclass
class Corpus:
    passages: list[str]
    questions: list[Question]


def fetch(folder: Path) -> None:
    for package in PACKAGES:
        done = folder / f"{package}.done"
        if not done.exists():
            folder.mkdir(parents=True, exist_ok=True)
            subprocess.run(["apt-get", "download", "-qq", package], cwd=folder, check=True)
            for archive in folder.glob(f"{package}_*.deb"):
                subprocess.run(["dpkg-deb", "--extract", archive, folder], check=True)
                archive.unlink()
            done.touch()


def read(path: Path) -> str:
    data = path.read_bytes()
    return (gzip.decompress(data) if path.suffix in (".gz", ".dz") else data).decode(errors="ignore")


def cut(text: str) -> Iterator[str]:
    """Whole paragraphs where they fit. A passage is one line, so that nothing in it reads as Markdown."""
    passage = ""
    for paragraph in re.split(r"\n\s*\n", text):
        paragraph = " ".join(re.sub(r"[-=~^#`*+|]{3,}|[\x00-\x1f]", " ", paragraph).split())
        long = len(paragraph.encode()) > PASSAGE_BYTES
        width = PASSAGE_BYTES * len(paragraph) // max(len(paragraph.encode()), 1)
        for part in textwrap.wrap(paragraph, width) if long else [paragraph]:
            if passage and (len(passage) >= ENOUGH_BYTES or len(f"{passage} {part}".encode()) > PASSAGE_BYTES):
                yield passage
                passage = ""
            passage = f"{passage} {part}".lstrip("# ").strip().encode()[:PASSAGE_BYTES].decode(errors="ignore")
    if passage:
        yield passage


def passages_of(paths: Iterable[Path]) -> Iterator[str]:
    return (passage for path in sorted(paths) for passage in cut(read(path)))


def load(folder: Path, size: int) -> Corpus:
    """The FAQs' answers, then the rest of the two manuals as close distractors, then other prose."""
    fetch(folder)
    share = folder / "usr/share"
    python = list((share / "doc/python3.11/html/_sources").rglob("*.rst.txt"))
    perl = list((share / "perl").rglob("pod/*.pod"))
    faqs = [(path, PYTHON_HEADING) for path in sorted(python) if path.parent.name == "faq"]
    faqs += [(path, PERL_HEADING) for path in sorted(perl) if re.fullmatch(r"perlfaq\d", path.stem)]
    corpus = Corpus([], [])
    for path, heading in faqs:
        # Perl's index entries would give the heading's words away.
        parts = heading.split(re.sub(r"X<[^\n]*?>+", "", read(path)))
        for title, body in zip(parts[1::2], parts[2::2], strict=True):
            start = len(corpus.passages)
            corpus.passages += cut(body)
            if title.endswith("?") and len(corpus.passages) > start:
                corpus.questions.append(Question(title, range(start, len(corpus.passages))))

    manuals = itertools.zip_longest(
        passages_of(path for path in python if path.parent.name != "faq"),
        passages_of(path for path in perl if not re.match("perlfaq|perltoc", path.stem)),
    )
    rest = itertools.chain(
        (passage for pair in manuals for passage in pair if passage),
        passages_of((share / "doc/linux-doc-6.1").rglob("*.rst.gz")),
        passages_of((share / "dictd").glob("*.dict.dz")),
    )
    corpus.passages += itertools.islice(rest, size - len(corpus.passages))
    return corpus
