"""The Markdown that all formats come to. It is the notation of web pages, in src/tools/web/notation.rs."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

# A merged cell's value is given once, or it would be counted twice.
MERGED_LEFT, MERGED_UP = "(merged left)", "(merged up)"
MOST_COLUMNS = 16384
# What the Symbol font shows for these letters. Its "mg" is a microgram.
SYMBOL = dict(
    zip(
        b"abcdefghijklmnopqrstuvwxyzDFGLPQSWY-\xa3\xa5\xae\xb0\xb1\xb3\xb4\xb7\xb8\xb9\xbb\xd6\xd7",
        "αβχδεφγηιϕκλμνοπθρστυϖωξψζΔΦΓΛΠΘΣΩΨ−≤∞→°±≥×•÷≠≈√⋅",
        strict=True,
    )
)
ROMAN = "M1000 CM900 D500 CD400 C100 XC90 L50 XL40 X10 IX9 V5 IV4 I1"


def styled(text: str, rise: float = 0, struck: bool = False) -> str:
    """Marks a run for `finish`, with characters that no XML holds."""
    if rise and text.strip():
        text = f"\1{text}\2" if rise > 0 else f"\3{text}\4"
    return f"\5{text}\6" if struck and text else text


def finish(text: str) -> str:
    """Writers split runs anywhere, so neighbours are joined before they are put into notation."""
    text = text.replace("\6\5", "").replace("\2\1", "").replace("\4\3", "")
    text = re.sub(r"(\d?)\x01(\d+)\x02[/⁄]\x03(\d+)\x04", lambda it: f"{it[1]} {it[2]}/{it[3]}".lstrip(), text)
    text = re.sub(r"([\x01\x03])([^\x01-\x04]*)[\x02\x04](?=(\w?))", script, text)
    return re.sub(r"[\x00-\x04]", "", re.sub(r"[\x05\x06]", "~~", text)).strip()


def script(found: re.Match[str]) -> str:
    text = found[2].strip()
    if re.fullmatch(r"\[.*\]|[*†‡®™]+|st|nd|rd|th", text):
        return found[2]
    return ("^" if found[1] == "\1" else "_") + grouped(text) + (" " if found[3] or found[2][-1:] == " " else "")


def grouped(text: str) -> str:
    return text if re.fullmatch(r"[-−]?\d+|.?", text) else f"({text})"


def in_symbol_font(text: str) -> str:
    """Its codes are those of Latin-1, or the same from U+F000."""
    codes = (ord(letter) - 0xF000 if ord(letter) >> 8 == 0xF0 else ord(letter) for letter in text)
    return "".join(SYMBOL.get(code, "[symbol]" if 0xA0 < code < 0x100 else chr(code)) for code in codes)


def link(text: str, address: str) -> str:
    return f"[{text}]({address})" if text.strip() and re.match("https?:|mailto:", address) and text != address else text


def picture(description: str | None) -> str:
    return f"[Picture: {' '.join(description.split())}]" if description else "[Picture]"


def numeral(number: int, kind: str) -> str:
    """`kind` is how the first is written: 1, 01, a, A, i or I."""
    if kind not in ("a", "A", "i", "I") or not 0 < number < 4000:
        return str(number).zfill(2 if kind == "01" else 1)
    text = ""
    if kind in "aA":
        text = chr(65 + (number - 1) % 26) * ((number + 25) // 26)
    else:
        for letters, worth in re.findall(r"([A-Z]+)(\d+)", ROMAN):
            times, number = divmod(number, int(worth))
            text += letters * times
    return text.lower() if kind.islower() else text


def row(cells: Iterable[str]) -> str:
    return "|" + "".join(" " + re.sub(r"\s*\n\s*", "<br>", it.strip()).replace("|", "\\|") + " |" for it in cells)


def table(rows: Iterable[list[str]]) -> Iterator[str]:
    rest = iter(rows)
    first = list(islice(rest, 100))
    if width := max(map(len, first), default=0):
        lines = (row(cells + [""] * (width - len(cells))) for cells in chain(first, rest))
        yield from chain(["", next(lines), "|" + " --- |" * width], lines, [""])


def column_name(index: int) -> str:
    return (column_name(index // 26 - 1) if index >= 26 else "") + chr(65 + index % 26)


def sheet(rows: Iterable[tuple[str, list[str]]], hidden_columns: set[int]) -> Iterator[str]:
    """Rows with their numbers, under the columns' letters, so that a cell has the name that the person knows."""
    rest = ([number, *cells] for number, cells in rows if any(cells))
    first = list(islice(rest, 100))
    width = max(map(len, first), default=1) - 1
    letters = [column_name(index) + " (hidden)" * (index in hidden_columns) for index in range(width)]
    yield from table(chain([["Row", *letters]], first, rest)) if first else ["[Empty]"]
