"""odt, ods and odp. A cell's text is in the file as it was shown."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import markup
from formula import mathml
from number_format import NEGATIVE
from package import Package, beside, is_on, value, within

# Deleted text is kept under tracked-changes.
UNREAD = ("tracked-changes", "forms", "page-thumbnail", "number", "ruby-text", "title", "desc", "creator", "date")
CHARACTERS = {"tab": "\t", "line-break": "\n"}


class Document:
    def __init__(self, package: Package, plain: bool = False) -> None:
        self.package, self.plain = package, plain
        self.styles: dict[tuple[str, str | None], Element] = {}
        self.common = package.tree("styles.xml")
        self.learn(self.common)
        self.outline = self.common.find(".//outline-style")
        self.chapters: dict[int, int] = {}
        # By a list's id and by its style, for a later list that goes on counting.
        self.counts: dict[str | None, dict[int, int]] = {}
        self.asides: list[str] = []

    def learn(self, root: Element) -> None:
        self.styles |= {(it.tag, it.get("name")): it for it in within(root, "style", "list-style")}

    def setting(self, element: Element, key: str, holder: str = "text-properties") -> str:
        style = self.styles.get(("style", element.get("style-name")))
        for _ in range(20):
            if style is None or value(style, holder, key=key):
                break
            style = self.styles.get(("style", style.get("parent-style-name")))
        return value(style, holder, key=key)

    def lines(self) -> Iterator[str]:
        for kind in ("header", "footer"):
            texts = (self.text_of(it) for it in self.common.findall(f".//master-page/{kind}"))
            yield from (f"[Page {kind}: {text}]" for text in dict.fromkeys(texts) if text)
        content = self.package.tree("content.xml")
        self.learn(content)
        for number, page in enumerate(content.findall("body/*/page"), 1):
            is_hidden = self.setting(page, "visibility", "drawing-page-properties") == "hidden"
            yield from ("", f"## Slide {number}" + " (hidden)" * is_hidden)
            yield from self.block(page)
        for block in content.findall("body/text/*"):
            yield from self.block(block)
            yield from self.asides
            self.asides.clear()

    def text_of(self, holder: Element) -> str:
        return "\n".join(line for child in holder for line in self.block(child)).strip()

    def block(self, element: Element, style: str | None = None, depth: int = 0) -> Iterator[str]:
        is_unseen = element.get("display") == "none" or element.get("class") == "page-number"
        if element.tag in UNREAD or element.tag.endswith("-source") or is_unseen:
            return
        match element.tag:
            case "p":
                yield from filter(None, [markup.finish(self.inline(element))])
            case "h":
                level = max(1, min(int(element.get("outline-level", 1)), 10))
                is_counted = not depth and not is_on(element.get("is-list-header"))
                label = self.label(self.outline, self.chapters, level, element) if is_counted else ""
                yield from ("", f"{'#' * min(level, 6)} {label}{markup.finish(self.inline(element))}")
            case "list":
                yield from self.items(element, element.get("style-name", style), depth + 1)
            case "table":
                yield from markup.table(self.cells(row) for row in within(element, "table-row"))
            case "notes" | "annotation":
                if text := self.text_of(element):
                    yield f"[{'Notes' if element.tag == 'notes' else 'Comment'}: {text}]"
            case "frame" if len(element) and element[0].tag == "image":
                yield markup.picture(element.findtext("desc") or element.findtext("title"))
            case "object":
                inner = self.package.tree(beside("", element.get("href", "none") + "/content.xml"))
                for found in within(inner, "table"):
                    yield from ("[Chart]", *self.block(found))
                yield from (f"${mathml(it)}$" for root in (element, inner) for it in root.iter("math"))
            case _:
                # What follows the first thing in a frame is a picture of it.
                for child in element[:1] if element.tag == "frame" else element:
                    yield from self.block(child, style, depth)

    def items(self, element: Element, style: str | None, depth: int) -> Iterator[str]:
        if depth == 1:
            goes_on = element.get("continue-list") or is_on(element.get("continue-numbering")) and style
            self.counts[style] = self.counts[element.get("id", "")] = self.counts.get(goes_on, {}) if goes_on else {}
        counts = self.counts.setdefault(style, self.counts.get(None, {}))
        for item in element:
            label = ""
            if item.tag == "list-item" and len(item) and item[0].tag != "list":
                label = self.label(self.styles.get(("list-style", style)), counts, depth, item)
            for line in filter(None, (line for child in item for line in self.block(child, style, depth))):
                heading = re.match("(#+ )?", line)
                marks = heading[0] if heading else ""
                yield (marks or "  " * (depth - 1) * bool(label)) + label + line[len(marks) :]
                label = ""

    def label(self, style: Element | None, counts: dict[int, int], depth: int, item: Element) -> str:
        levels = {int(it.get("level", 1)): it for it in ([] if style is None else style)}
        level = levels.get(depth, Element(""))
        counts[depth] = int(item.get("start-value", counts.get(depth, int(level.get("start-value", 1)) - 1) + 1))
        for below in [at for at in counts if at > depth]:
            del counts[below]
        if not level.get("num-format"):
            return "- " if level.tag.endswith(("bullet", "image")) else ""
        shown = range(max(1, depth + 1 - int(level.get("display-levels", 1))), depth + 1)
        numbers = (
            markup.numeral(counts.setdefault(at, 1), levels.get(at, level).get("num-format", "")) for at in shown
        )
        return level.get("num-prefix", "") + ".".join(numbers) + level.get("num-suffix", "") + " "

    def inline(self, element: Element, rise: float = 0, struck: bool = False) -> str:
        if self.setting(element, "display") == "none" or element.tag in UNREAD:
            return ""
        if element.tag == "page-number":
            return "[page]"
        if element.tag == "note":
            mark = f"[^{element.findtext('note-citation')}]"
            self.asides += [f"{mark}: {self.text_of(body)}" for body in element.findall("note-body")]
            return mark
        if element.tag == "frame" and element.find("text-box") is None:
            return "\n".join(self.block(element))
        if element.tag in ("frame", "annotation", "custom-shape", "g"):
            self.asides += list(self.block(element))
            return ""
        if height := self.setting(element, "text-position").split():
            rise = {"super": 1, "sub": -1}.get(height[0]) or float(height[0].rstrip("%"))
        if line := self.setting(element, "text-line-through-style"):
            struck = line != "none"
        is_symbol = self.setting(element, "font-name").rstrip("0123456789") == "Symbol"

        def own(text: str | None) -> str:
            text = re.sub(r"[ \t\r\n]+", " ", text or "")
            return markup.styled(markup.in_symbol_font(text) if is_symbol else text, rise, struck)

        text = own(" " if element.tag == "s" else element.text) + CHARACTERS.get(element.tag, "")
        for child in element:
            # In a paragraph, these two are fields.
            is_field = child.tag in ("date", "title")
            text += (own(child.text) if is_field else self.inline(child, rise, struck)) + own(child.tail)
        return markup.link(text, element.get("href", "")) if element.tag == "a" else text

    def cells(self, row: Element) -> list[str]:
        cells: list[str] = []
        column = spanned_to = 0
        for cell in row:
            times = min(int(cell.get("number-columns-repeated", 1)), markup.MOST_COLUMNS - column)
            if cell.tag == "covered-table-cell":
                marks = (markup.MERGED_LEFT if column + at < spanned_to else markup.MERGED_UP for at in range(times))
                texts = [] if self.plain else list(marks)[:50]
            else:
                texts = [text] * times if (text := self.cell(cell)) else []
                spanned_to = column + int(cell.get("number-columns-spanned", 1))
            if texts:
                cells += [""] * (column - len(cells)) + texts
            column += times
        return cells

    def cell(self, cell: Element) -> str:
        comments = [line for it in cell.findall("annotation") for line in self.block(it)]
        cell[:] = [child for child in cell if child.tag != "annotation"]
        text, date = self.text_of(cell), cell.get("date-value", "")
        if self.plain:
            return cell.get("value") or date or text
        # As in number_format.py, a date that goes by country is put in one order.
        if date and date[:10] not in text:
            text = re.sub(r"\b\d\d?[-/]\d\d?([-/]\d{2,4})?\b", date[:10], text, count=1)
        if cell.get("value", "").startswith("-") and text and not NEGATIVE.search(text):
            text = "-" + text
        if not text and cell.get("formula") and cell.get("value-type") is None and not len(cell):
            return f"{cell.get('formula', '').removeprefix('of:')} (not calculated)"
        text = text or cell.get("value", date)
        is_struck = self.setting(cell, "text-line-through-style") not in ("", "none")
        return " ".join([f"~~{text}~~" if text and is_struck and "~~" not in text else text, *comments])

    def sheets(self) -> Iterator[tuple[str, Iterator[tuple[str, list[str]]], set[int]]]:
        """Each one's name, rows and hidden columns. Use up the rows before taking the next."""
        events = self.package.events("content.xml")
        for event, element in events:
            if (event, element.tag) == ("end", "automatic-styles"):
                self.learn(element)
            elif (event, element.tag) == ("start", "table"):
                is_hidden, hidden = self.setting(element, "display", "table-properties") == "false", set[int]()
                yield element.get("name", "") + " (hidden)" * is_hidden, self.rows(events, hidden), hidden

    def rows(self, events: Iterator[tuple[str, Element]], hidden: set[int]) -> Iterator[tuple[str, list[str]]]:
        number = columns = 0
        for element in (element for event, element in events if event == "end"):
            is_hidden = element.get("visibility", "visible") != "visible"
            if element.tag == "table":
                return
            if element.tag == "table-column":
                last = min(columns + int(element.get("number-columns-repeated", 1)), markup.MOST_COLUMNS)
                hidden.update(range(columns, last) if is_hidden else ())
                columns = last
            elif element.tag == "table-row":
                cells, times = self.cells(element), int(element.get("number-rows-repeated", 1))
                for at in range(times if set(cells) - {"", markup.MERGED_UP} else 0):
                    yield str(number + at + 1) + " (hidden)" * is_hidden, cells
                number += times
                element.clear()

    def sheet_lines(self) -> Iterator[str]:
        for name, rows, hidden in self.sheets():
            yield f"## Sheet: {name}"
            yield from markup.sheet(rows, hidden)
