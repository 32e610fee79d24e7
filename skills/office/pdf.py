"""pdf.py FIRST LAST prints those pages of the PDF on standard input, as `pdftotext -layout` does.

That runs an exponent or a footnote mark into its number, so a second run asks where each word stands.
"""

import html
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import IO, NamedTuple

import markup

WORD = re.compile(r'<word xMin="(.+?)" yMin="(.+?)" xMax="(.+?)" yMax="(.+?)">(.*?)</word>')


class Word(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float
    text: str

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def touches(self, later: "Word") -> bool:
        is_beside = abs(later.left - self.right) < 0.12 * max(self.height, later.height)
        return is_beside and later.top < self.bottom and self.top < later.bottom


def pages(source: IO[bytes] | None, ending: bytes) -> Iterator[str]:
    rest = b""
    while source and (block := source.read(4096)):
        *whole, rest = (rest + block).split(ending)
        yield from (page.decode(errors="replace") for page in whole)


def notation(pieces: list[Word]) -> str:
    base = max(pieces, key=lambda piece: piece.height)

    def rise(piece: Word) -> int:
        if piece.height > 0.85 * base.height:
            return 0
        # Small letters on the line are small capitals.
        return 1 if base.bottom - piece.bottom > 0.2 * base.height else -piece.text.isdigit()

    return markup.finish("".join(markup.styled(piece.text, rise(piece)) for piece in pieces))


def mended(page: str, boxes: str) -> str:
    # pdftotext begins a new word where the size changes.
    runs: list[list[Word]] = []
    for left, top, right, bottom, text in WORD.findall(boxes):
        word = Word(float(left), float(top), float(right), float(bottom), html.unescape(text))
        if not runs or not runs[-1][-1].touches(word):
            runs.append([])
        runs[-1].append(word)
    meanings, counts = defaultdict[str, list[str]](list), Counter(page.split())
    for run in sorted(runs, key=lambda run: (round(max(run, key=lambda it: it.height).bottom), run[0].left)):
        text = "".join(piece.text for piece in run)
        meanings[text].append(notation(run) if len(run) > 1 else text)
    # Where the two outputs do not agree on how often a word occurs, there is no telling which is which.
    known = {text: iter(found) for text, found in meanings.items() if len(found) == counts[text]}
    return re.sub(r"\S+", lambda it: next(known[it[0]]) if it[0] in known else it[0], page)


def main() -> int:
    if not shutil.which("pdftotext"):
        return 127
    with tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(sys.stdin.buffer, copy)
        copy.flush()
        command = ["pdftotext", "-q", "-f", sys.argv[1], "-l", sys.argv[2], copy.name, "-"]
        text, boxes = (subprocess.Popen([*command, form], stdout=subprocess.PIPE) for form in ("-layout", "-bbox"))
        positions = pages(boxes.stdout, b"</page>")
        for page in pages(text.stdout, b"\f"):
            print(mended(page, next(positions, "")), end="\f", flush=True)
        return text.wait()


if __name__ == "__main__":
    sys.exit(main())
