"""An e-book's chapters, in the order of reading."""

import re
from collections.abc import Iterator
from html.entities import html5
from xml.etree.ElementTree import Element, fromstring

import markup
from formula import mathml
from package import Package, Reason, Unreadable, beside, local, value, within

BLOCKS = ("p", "div", "br", "blockquote", "section", "aside", "dt", "dd", "pre", "figcaption", "hr")
LOOKS = {
    "sup": r"vertical-align:\s*super|(?<!-)top:\s*-0?\.[2-9]\d*em",
    "sub": r"vertical-align:\s*sub|(?<!-)top:\s*0?\.[2-9]\d*em",
    "s": "line-through",
}


def lines(package: Package) -> Iterator[str]:
    contents = value(package.tree("META-INF/container.xml"), ".//rootfile", key="full-path")
    book = package.tree(contents)
    files = {item.get("id"): beside(contents, item.get("href", "")) for item in book.iter("item")}
    locked = {beside("", it.get("URI", "")) for it in package.tree("META-INF/encryption.xml").iter("CipherReference")}
    sheets = b"".join(
        package.open(name).read() for name in files.values() if name.endswith(".css") and package.has(name)
    )
    styles: dict[str, str] = {}
    for selectors, rule in re.findall(r"([^{}]*)\{([^{}]*)\}", sheets.decode(errors="replace")):
        for name in re.findall(r"(?:^|,)\s*\w*\.([\w-]+)\s*(?=,|$)", selectors):
            styles[name] = styles.get(name, "") + rule
    for name in (files[entry.get("idref")] for entry in book.iter("itemref")):
        if name in locked:
            raise Unreadable(Reason.LOCKED)
        chapter = fromstring(re.sub(rb"&(\w+;)", by_number, package.open(name).read()))
        for element in chapter.iter():
            element.tag = local(element.tag)
            style = element.get("style", "") + "".join(styles.get(it, "") for it in element.get("class", "").split())
            if element.tag == "span" and style:
                element.tag = next((tag for tag, look in LOOKS.items() if re.search(look, style)), "span")
        yield from filter(str.strip, markup.finish(text_of(chapter)).split("\n"))


def by_number(entity: re.Match[bytes]) -> bytes:
    """An XML parser does not know HTML's names."""
    return b"".join(b"&#%d;" % ord(letter) for letter in html5.get(entity[1].decode(), "?"))


def text_of(element: Element) -> str:
    match element.tag:
        case "head" | "script" | "style" | "rt":
            return ""
        case "math":
            return f"${mathml(element)}$"
        case "img":
            return markup.picture(element.get("alt"))
        case "table":
            return "\n".join(markup.table(rows(element)))
        case "ol" | "ul":
            text, number = "\n", int(element.get("start", 1))
            for item in element:
                number = int(item.get("value", number))
                label = markup.numeral(number, element.get("type", "1")) + "." if element.tag == "ol" else "-"
                text, number = f"{text}{label} {text_of(item).strip()}\n", number + 1
            return text
    text = words(element.text) + "".join(text_of(child) + words(child.tail) for child in element)
    if re.fullmatch("h[1-6]", element.tag):
        return f"\n{'#' * int(element.tag[1])} {text.strip()}\n"
    if element.tag == "a" and re.fullmatch(r"\x01?\d+\x02?", text):
        return f"[{text.strip(chr(1) + chr(2))}]"
    if element.tag in BLOCKS:
        return f"\n{text.strip()}\n"
    return markup.styled(text, {"sup": 1, "sub": -1}.get(element.tag, 0), element.tag in ("s", "del", "strike"))


def words(text: str | None) -> str:
    return re.sub(r"\s+", " ", text or "")


def rows(table: Element) -> Iterator[list[str]]:
    # For each column, the first row that no cell above reaches.
    free_from: dict[int, int] = {}
    for number, row in enumerate(within(table, "tr")):
        cells: list[str] = []
        for cell in [*row, None]:
            while free_from.get(len(cells), 0) > number:
                cells.append(markup.MERGED_UP)
            if cell is not None:
                span = min(int(cell.get("colspan", 1)), 50)
                free_from |= dict.fromkeys(range(len(cells), len(cells) + span), number + int(cell.get("rowspan", 1)))
                cells += [text_of(cell)] + [markup.MERGED_LEFT] * (span - 1)
        yield cells
