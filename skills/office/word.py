"""docx, with its tracked changes accepted."""

import re
from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import markup
from formula import office_math
from package import Part, is_on, value, within
from powerpoint import graphic

NUMERALS = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I", "decimalZero": "01"}
CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


class Styles:
    def __init__(self, root: Element) -> None:
        self.by_id = {style.get("styleId"): style for style in root.findall("style")}

    def chain(self, name: str) -> list[Element]:
        """That style, and those that it is based on."""
        found: list[Element] = []
        while name in self.by_id and self.by_id[name] not in found:
            found.append(self.by_id[name])
            name = value(found[-1], "basedOn")
        return found


def setting(chain: list[Element], path: str, default: str = "", key: str = "val") -> str:
    """From the first that has it. A switch with no value is on."""
    found = (element for holder in chain for element in holder.findall(path))
    return next((element.get(key, "1") for element in found), default)


class Numbering:
    """The file holds no item's number: Word counts as it shows them."""

    def __init__(self, root: Element, styles: Styles) -> None:
        self.styles = styles
        self.kinds = {kind.get("abstractNumId", ""): kind for kind in root.findall("abstractNum")}
        self.lists = {entry.get("numId", ""): entry for entry in root.findall("num")}
        self.counts: dict[Element, dict[int, int]] = {}
        self.begun: set[tuple[Element, int]] = set()

    def kind_of(self, name: str) -> Element | None:
        return self.kinds.get(value(self.lists.get(name), "abstractNumId"))

    def label(self, chain: list[Element]) -> str:
        name = setting(chain, "pPr/numPr/numId")
        kind = self.kind_of(name)
        if style := value(kind, "numStyleLink"):
            kind = self.kind_of(setting(self.styles.chain(style), "pPr/numPr/numId"))
        if kind is None:
            return ""
        own, depth = self.lists[name], min(abs(int(setting(chain, "pPr/numPr/ilvl", "0"))), 8)
        levels = {int(it.get("ilvl", 0)): it for it in [*kind.findall("lvl"), *own.findall("lvlOverride/lvl")]}
        counts = self.counts.setdefault(kind, {})
        restart = value(own, f"lvlOverride[@ilvl='{depth}']/startOverride")
        if restart and (own, depth) not in self.begun:
            counts[depth] = int(restart) - 1
        self.begun.add((own, depth))
        counts[depth] = counts.get(depth, int(value(levels.get(depth), "start", "0")) - 1) + 1
        for above in range(depth):
            counts.setdefault(above, int(value(levels.get(above), "start", "0")))
        for below in range(depth + 1, 9):
            if depth < int(value(levels.get(below), "lvlRestart", "9")):
                counts.pop(below, None)
        level = levels.get(depth, Element(""))

        def number(found: re.Match[str]) -> str:
            at = int(found[1]) - 1
            form = "" if level.find("isLgl") is not None else value(levels.get(at), "numFmt")
            return "" if form == "none" else markup.numeral(counts.get(at, 1), NUMERALS.get(form, "1"))

        label = "-" if value(level, "numFmt") == "bullet" else re.sub(r"%(\d)", number, value(level, "lvlText"))
        return label and "  " * depth + label + " "


class Document:
    def __init__(self, part: Part) -> None:
        self.part = part
        self.styles = Styles(part.related_tree("styles"))
        self.numbering = Numbering(part.related_tree("numbering"), self.styles)
        self.notes = {
            (note.tag, note.get("id")): (holder, note)
            for holder in part.related("footnotes", "endnotes", "comments")
            for note in holder.tree()
        }
        self.noted = Counter[str]()
        # Notes and text boxes, which follow the paragraph or table that they belong to.
        self.asides: list[str] = []

    def lines(self) -> Iterator[str]:
        for kind in ("header", "footer"):
            texts = ("\n".join(self.story(part)).strip() for part in self.part.related(kind))
            yield from (f"[Page {kind}: {text}]" for text in dict.fromkeys(texts) if text)
        yield from self.story(self.part)

    def story(self, part: Part) -> Iterator[str]:
        for block in within(part.tree(), "p", "tbl"):
            yield from self.block(part, block)
            yield from self.asides
            self.asides.clear()

    def blocks(self, part: Part, holder: Element) -> list[str]:
        return [line for block in within(holder, "p", "tbl") for line in self.block(part, block)]

    def block(self, part: Part, block: Element) -> Iterator[str]:
        if block.tag == "tbl":
            yield from markup.table(self.row(part, row) for row in within(block, "tr") if row.find("trPr/del") is None)
            return
        styles = self.styles.chain(value(block, "pPr/pStyle"))
        text = markup.finish(self.inline(part, block, styles))
        if not text and any(block.find(f"pPr/rPr/{tag}") is not None for tag in ("del", "moveFrom", "vanish")):
            return
        label, level = self.numbering.label([block, *styles]), int(setting([block, *styles], "pPr/outlineLvl", "9"))
        if text and level < 9:
            yield from ("", f"{'#' * min(level + 1, 6)} {label.lstrip()}{text}")
        elif text:
            yield label + text

    def row(self, part: Part, row: Element) -> list[str]:
        cells = [""] * min(int(value(row, "trPr/gridBefore", "0")), 63)
        for cell in within(row, "tc"):
            span = min(int(value(cell, "tcPr/gridSpan", "1")), 63)
            if setting([cell], "tcPr/vMerge", "restart") != "restart":
                cells += [markup.MERGED_UP] * span
            elif setting([cell], "tcPr/hMerge", "restart") != "restart":
                cells += [markup.MERGED_LEFT] * span
            else:
                cells += ["\n".join(self.blocks(part, cell))] + [markup.MERGED_LEFT] * (span - 1)
        return cells

    def inline(self, part: Part, holder: Element, styles: list[Element]) -> str:
        text = ""
        for child in within(holder, "r", "hyperlink", "oMath"):
            if child.tag == "hyperlink":
                text += markup.link(self.inline(part, child, styles), part.target(child.get("r:id")))
            else:
                text += f"${office_math(child)}$" if child.tag == "oMath" else self.run(part, child, styles)
        return text

    def run(self, part: Part, run: Element, styles: list[Element]) -> str:
        chain = [run, *self.styles.chain(value(run, "rPr/rStyle")), *styles]
        if is_on(setting(chain, "rPr/vanish")):
            return ""
        text, marks = "", ""
        references = ("footnoteReference", "endnoteReference", "commentReference")
        for child in within(run, "t", "sym", "checkBox", "drawing", "pict", "object", "rt", *references, *CHARACTERS):
            if child.tag == "t":
                is_symbol = setting(chain, "rPr/rFonts", key="ascii") == "Symbol"
                text += markup.in_symbol_font(child.text or "") if is_symbol else child.text or ""
            elif child.tag == "sym":
                letter = chr(int(child.get("char", "20"), 16))
                ticks = {0xFE: "☑", 0xFD: "☒", 0xFC: "✓", 0xFB: "✗", 0xA8: "☐", 0x6F: "☐"}
                is_symbol = child.get("font") == "Symbol"
                text += markup.in_symbol_font(letter) if is_symbol else ticks.get(ord(letter) & 0xFF, "[symbol]")
            elif child.tag == "checkBox":
                text += "☒" if is_on(setting([child], "checked") or setting([child], "default")) else "☐"
            elif child.tag in references:
                marks += self.note(child)
            elif child.tag in ("drawing", "pict", "object"):
                marks += self.drawing(part, child)
            else:
                text += CHARACTERS.get(child.tag, "")
        rise = {"superscript": 1, "subscript": -1}.get(setting(chain, "rPr/vertAlign"), 0)
        if (lifted := setting(chain, "rPr/position")).lstrip("-").isdigit() and abs(int(lifted)) >= 6:
            rise = int(lifted)
        struck = is_on(setting(chain, "rPr/strike")) or is_on(setting(chain, "rPr/dstrike"))
        return markup.styled(text, rise, struck) + marks

    def note(self, reference: Element) -> str:
        kind = reference.tag.removesuffix("Reference")
        if not (found := self.notes.pop((kind, reference.get("id")), None)):
            return ""
        text = " ".join(self.blocks(*found))
        if kind == "comment":
            self.asides.append(f"[Comment by {found[1].get('author')}: {text}]")
            return ""
        self.noted[kind] += 1
        mark = f"[^{markup.numeral(self.noted[kind], 'i' if kind == 'endnote' else '1')}]"
        self.asides.append(f"{mark}: {text}")
        return mark

    def drawing(self, part: Part, drawing: Element) -> str:
        boxes = [line for box in within(drawing, "txbxContent") for line in self.blocks(part, box)]
        self.asides += [*boxes, *graphic(part, drawing)]
        is_picture = any(drawing.find(f".//{tag}") is not None for tag in ("blip", "imagedata"))
        return markup.picture(value(drawing, ".//docPr", key="descr")) if is_picture else ""
