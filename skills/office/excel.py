"""xlsx. Rows are read as they are wanted."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import markup
import number_format
from package import Part, is_on, value, within


class Workbook:
    def __init__(self, part: Part, plain: bool = False) -> None:
        """`plain` is for programs: whole precision, no signs or separators, and nothing in covered cells."""
        self.part, self.plain = part, plain
        root, styles = part.tree(), part.related_tree("styles")
        self.sheets = root.findall("sheets/sheet")
        self.from_1904 = is_on(value(root, "workbookPr", key="date1904"))
        # A library that cannot calculate writes 0, and asks the next program to do it.
        self.is_uncalculated = is_on(value(root, "calcPr", key="fullCalcOnLoad"))
        own = {int(it.get("numFmtId", 0)): it.get("formatCode", "") for it in styles.findall("numFmts/numFmt")}
        codes = number_format.BUILT_IN | own
        struck = {str(at) for at, font in enumerate(styles.findall("fonts/font")) if is_struck(font)}
        self.styles = {
            str(at): (codes.get(int(it.get("numFmtId", 0)), ""), it.get("fontId") in struck)
            for at, it in enumerate(styles.findall("cellXfs/xf"))
        }
        self.strings: list[str] = []
        for strings in part.related("sharedStrings"):
            for event, element in part.package.events(strings.name):
                if (event, element.tag) == ("end", "si"):
                    self.strings.append(rich_text(element))
                    element.clear()

    def lines(self) -> Iterator[str]:
        names = [it.get("name", "") + " (hidden)" * (it.get("state", "visible") != "visible") for it in self.sheets]
        if len(names) > 1:
            yield "Sheets: " + ", ".join(names)
        for name, sheet in zip(names, self.sheets, strict=True):
            part, hidden = self.part.follow(sheet.get("r:id")), set[int]()
            yield f"## Sheet: {name}"
            yield from markup.sheet(self.rows(part, hidden), hidden)
            for comment in part.related_tree("comments").iter("comment"):
                yield f"[Comment on {comment.get('ref')}: {rich_text(comment)}]"

    def rows(self, part: Part, hidden: set[int]) -> Iterator[tuple[str, list[str]]]:
        waiting, number = [] if self.plain else merged_ranges(part), 0
        merged: list[tuple[int, int, int, int]] = []
        for event, element in part.package.events(part.name):
            if event == "end" and element.tag == "col" and is_on(element.get("hidden")):
                last = min(int(element.get("max", 0)), markup.MOST_COLUMNS)
                hidden.update(range(int(element.get("min", 1)) - 1, last))
            elif event == "end" and element.tag == "row":
                number, column = int(element.get("r", number + 1)), -1
                cells: dict[int, str] = {}
                for cell in element.findall("c"):
                    column = position(cell.get("r", ""))[1] if cell.get("r") else column + 1
                    if text := self.cell(cell):
                        cells[column] = text
                while waiting and waiting[-1][0] <= number:
                    merged.append(waiting.pop())
                merged = [area for area in merged if area[2] >= number]
                for top, left, _, right in merged if cells else ():
                    for column in range(left + (top == number), min(right, left + 50) + 1):
                        cells[column] = markup.MERGED_LEFT if top == number else markup.MERGED_UP
                label = str(number) + " (hidden)" * is_on(element.get("hidden"))
                yield label, [cells.get(column, "") for column in range(max(cells, default=-1) + 1)]
                element.clear()

    def cell(self, cell: Element) -> str:
        text, kind, formula = cell.findtext("v") or "", cell.get("t", "n"), cell.findtext("f")
        code, struck = self.styles.get(cell.get("s", "0"), ("", False))
        if formula is not None and kind == "n" and (not text or text == "0" and self.is_uncalculated):
            return f"={formula} (not calculated)"
        if kind == "inlineStr":
            text = rich_text(cell)
        elif kind == "s" and text:
            text = self.strings[int(text)]
        elif kind == "b":
            text = "TRUE" if is_on(text) else "FALSE"
        elif kind == "n" and text:
            is_bare = self.plain and not number_format.is_time(number_format.sections(code)[0])
            text = number_format.shown(float(text), "" if is_bare else code, self.from_1904)
        return f"~~{text}~~" if struck and text and "~~" not in text and not self.plain else text


def is_struck(font: Element | None) -> bool:
    return font is not None and font.find("strike") is not None and is_on(value(font, "strike", "1"))


def rich_text(element: Element) -> str:
    text = ""
    # rPh is a reading aid above the text.
    for run in within(element, "t", "r", "rPh"):
        rise = {"superscript": 1, "subscript": -1}.get(value(run, "rPr/vertAlign"), 0)
        if run.tag != "rPh":
            text += markup.styled("".join(it.text or "" for it in run.iter("t")), rise, is_struck(run.find("rPr")))
    text = re.sub(r"_x(00[0-7][0-9A-F])_", lambda it: chr(int(it[1], 16)), text)
    return text if text.isprintable() else markup.finish(text)


def position(name: str) -> tuple[int, int]:
    """Of B7, the row 7 and the column 1."""
    letters, column = name.rstrip("0123456789"), 0
    for letter in letters[:3]:
        column = column * 26 + ord(letter.upper()) - 64
    return int(name[len(letters) :] or 0), min(column, markup.MOST_COLUMNS) - 1


def merged_ranges(part: Part) -> list[tuple[int, int, int, int]]:
    """The last first. They stand after the rows, and a search of the bytes is far quicker than parsing twice."""
    found, tail, source = set(), b"", part.package.open(part.name)
    while block := source.read(1 << 20):
        found.update(re.findall(rb"mergeCell\s+ref=.([A-Z]+\d+):([A-Z]+\d+)\D", tail + block))
        tail = block[-100:]
    return sorted((position(first.decode()) + position(last.decode()) for first, last in found), reverse=True)
