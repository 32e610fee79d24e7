"""pptx, and the charts and diagrams that Word's files share with it."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import markup
import number_format
from formula import office_math
from package import Part, is_on, value, within

NUMERALS = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}


def lines(presentation: Part) -> Iterator[str]:
    for number, entry in enumerate(presentation.tree().findall("sldIdLst/sldId"), 1):
        slide = presentation.follow(entry.get("r:id"))
        root = slide.tree()
        yield from ("", f"## Slide {number}" + " (hidden)" * (not is_on(root.get("show", "1"))))
        yield from shapes(slide, root)
        for notes in slide.related("notesSlide"):
            bodies = [it for it in notes.tree().iter("sp") if value(it, ".//ph", key="type") == "body"]
            if text := "\n".join(line for body in bodies for line in paragraphs(notes, body)):
                yield f"[Notes: {text}]"


def shapes(part: Part, root: Element) -> Iterator[str]:
    def is_title(shape: Element) -> bool:
        return value(shape, ".//ph", key="type") in ("title", "ctrTitle")

    for shape in sorted(within(root, "sp", "pic", "graphicFrame"), key=is_title, reverse=True):
        if is_on(value(shape, ".//cNvPr", key="hidden")) or value(shape, ".//ph", key="type") == "sldNum":
            continue
        if shape.tag == "pic":
            yield markup.picture(value(shape, ".//cNvPr", key="descr"))
        elif shape.find(".//tbl") is not None:
            yield from markup.table([cell(part, it) for it in row.findall("tc")] for row in shape.iter("tr"))
        else:
            yield from ("### " * is_title(shape) + line for line in paragraphs(part, shape))
            yield from graphic(part, shape)


def cell(part: Part, element: Element) -> str:
    if is_on(element.get("vMerge")):
        return markup.MERGED_UP
    return markup.MERGED_LEFT if is_on(element.get("hMerge")) else "\n".join(paragraphs(part, element))


def paragraphs(part: Part, shape: Element) -> Iterator[str]:
    counts: dict[int, int] = {}
    for paragraph in within(shape, "p"):
        if not (text := markup.finish("".join(run(part, it) for it in within(paragraph, "r", "fld", "br", "oMath")))):
            continue
        level, scheme = min(int(value(paragraph, "pPr", "0", "lvl")), 9), value(paragraph, "pPr/buAutoNum", key="type")
        counts = {at: count for at, count in counts.items() if at < level + bool(scheme)}
        if scheme:
            counts[level] = counts.get(level, -1) + 1
            number = int(value(paragraph, "pPr/buAutoNum", "1", "startAt")) + counts[level]
            text = markup.numeral(number, NUMERALS.get(scheme[:7], "1")) + (") " if "Paren" in scheme else ". ") + text
        yield "  " * level + text


def run(part: Part, element: Element) -> str:
    if element.tag == "oMath":
        return f"${office_math(element)}$"
    text = "\n" if element.tag == "br" else element.findtext("t") or ""
    if value(element, "rPr/latin", key="typeface") == "Symbol":
        text = markup.in_symbol_font(text)
    rise = float(value(element, "rPr", "0", "baseline").rstrip("%"))
    text = markup.styled(text, rise, value(element, "rPr", "noStrike", "strike") != "noStrike")
    return markup.link(text, part.target(value(element, "rPr/hlinkClick", key="r:id")))


def graphic(part: Part, frame: Element) -> Iterator[str]:
    """The words of a diagram, or the numbers of a chart."""
    for diagram in frame.iter("relIds"):
        yield from paragraphs(part, part.follow(diagram.get("dm")).tree())
    for reference in frame.iter("chart"):
        chart = part.follow(reference.get("r:id")).tree()
        yield "[Chart] " + "".join(it.text or "" for it in chart.findall("chart/title//t"))
        series = list(chart.iter("ser"))
        columns = [points(it, "cat", "xVal") for it in series[:1]] + [points(it, "val", "yVal") for it in series]
        rows = [[it.get(at, "") for it in columns] for at in sorted({at for it in columns for at in it})]
        yield from markup.table([["", *(it.findtext("tx//v") or "" for it in series)], *rows])


def points(series: Element, *tags: str) -> dict[int, str]:
    found: dict[int, str] = {}
    for data in (child for child in series if child.tag in tags):
        code = data.findtext(".//formatCode")
        for point in data.iter("pt"):
            text = point.findtext("v") or ""
            if code and text and text[0] in "-0123456789":
                text = number_format.shown(float(text), code)
            found.setdefault(int(point.get("idx", 0)), text)
    return found
