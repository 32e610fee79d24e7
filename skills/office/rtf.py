"""Rich Text Format. Its lists carry their numbers as text, for readers like this one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import markup

TOKEN = re.compile(rb"\\([a-zA-Z]+)(-?\d{1,18})? ?|((?:\\'[0-9a-fA-F]{2}|[^\\{}]++)++)|\\(.)|([{}])", re.S)
UNREAD = {"fonttbl", "colortbl", "stylesheet", "info", "pict", "fldinst", "nonshppict", "nonesttables", "shprslt", "sn"}
UNREAD |= {"sv", "header", "headerl", "headerr", "headerf", "footer", "footerl", "footerr", "footerf", "*"}
CHARACTERS = {"line": "\n", "tab": "\t", "emdash": "—", "endash": "–", "bullet": "•", "lquote": "‘", "rquote": "’"}
CHARACTERS |= {"ldblquote": "“", "rdblquote": "”", "~": " ", "_": "-", "\\": "\\", "{": "{", "}": "}"}
CHARACTERS |= {"nestcell": " | ", "nestrow": "\n", "emspace": " ", "enspace": " "}
CHARSETS = {2: "symbol", 77: "mac_roman", 128: "cp932", 129: "cp949", 134: "cp936", 136: "cp950", 161: "cp1253"}
CHARSETS |= {162: "cp1254", 163: "cp1258", 177: "cp1255", 178: "cp1256", 186: "cp1257", 204: "cp1251", 222: "cp874"}
CHARSETS |= {238: "cp1250"}


@dataclass
class Group:
    is_unread: bool = False
    is_gone: bool = False
    struck: bool = False
    rise: int = 0
    font: int = 0
    # How many characters stand in for each \u, for old readers.
    stand_ins: int = 1
    in_table: bool = False
    closing: str = ""


class Document:
    def __init__(self) -> None:
        self.groups = [Group()]
        self.encoding, self.encodings = "cp1252", dict[int, str]()
        self.text, self.to_skip = "", 0
        self.cells: list[str] = []
        # Each cell's right edge and its mark if it is merged, for the row in hand and for those before it.
        self.edges: list[tuple[int, str]] = []
        self.merged = ""
        self.rows: list[list[tuple[tuple[int, str], str]]] = []

    def lines(self, data: bytes) -> Iterator[str]:
        at = 0
        while self.groups and (token := TOKEN.search(data, at)):
            at, group = token.end(), self.groups[-1]
            word, number = (token[1] or token[4] or b"").decode("latin-1"), int(token[2] or 1)
            if token[5] == b"{":
                self.groups.append(replace(group, closing=""))
            elif token[5]:
                self.text, self.to_skip = self.text + self.groups.pop().closing, 0
            elif token[3]:
                self.add_bytes(token[3])
            elif word == "bin":
                at += abs(number)
            elif word in ("par", "sect", "\n", "\r") and not (group.in_table or group.is_unread or self.in_note()):
                yield from self.end_paragraph()
            else:
                self.control(word, number)
        yield from self.end_paragraph()

    def in_note(self) -> bool:
        return any(group.closing for group in self.groups)

    def control(self, word: str, number: int) -> None:
        group = self.groups[-1]
        match word:
            case "ansicpg" if number:
                self.encoding = f"cp{number}"
            case "f":
                group.font = number
            case "fcharset" if number in CHARSETS:
                self.encodings[group.font] = CHARSETS[number]
            case "footnote" | "shpinst" | "nesttableprops":
                group.is_unread, group.rise = self.groups[-2].is_unread or word == "nesttableprops", 0
                if word == "footnote" and not (group.is_unread or group.is_gone):
                    self.text, group.closing = self.text + "[Footnote: ", "]"
            case "moMath" if not self.groups[-2].is_unread:
                self.text += "[A formula that cannot be read]"
            case _ if group.is_unread or word in UNREAD:
                group.is_unread = True
            case "uc":
                group.stand_ins = number
            case "u":
                self.add(chr(number % 65536))
                self.to_skip = group.stand_ins
            case "deleted" | "v":
                group.is_gone = bool(number)
            case "strike" | "striked":
                group.struck = bool(number)
            case "super" | "sub" | "nosupersub" | "up" | "dn":
                group.rise = {"super": 1, "sub": -1, "up": number >= 6, "dn": -(number >= 6)}.get(word, 0)
            case "plain":
                group.rise, group.struck, group.is_gone = 0, False, False
            case "pard" | "intbl":
                group.in_table = word == "intbl"
            case "trowd":
                self.edges = []
            case "clvmrg" | "clmrg":
                self.merged = markup.MERGED_UP if word == "clvmrg" else markup.MERGED_LEFT
            case "cellx":
                self.edges.append((number, self.merged))
                self.merged = ""
            case "cell":
                self.cells.append(self.take())
            case "row":
                # Some writers give fewer edges than cells.
                edges = self.edges + [(1_000_000 + at, "") for at in range(len(self.cells))]
                self.rows.append(list(zip(edges, self.cells, strict=False)))
                self.cells = []
            case _:
                self.add("\n" if word in ("par", "\n", "\r") else CHARACTERS.get(word, ""))

    def add_bytes(self, written: bytes) -> None:
        if self.groups[-1].is_unread:
            return
        data = re.sub(rb"\\'(..)|[\r\n]", lambda it: bytes.fromhex((it[1] or b"").decode()), written)
        data, self.to_skip = data[self.to_skip :], max(0, self.to_skip - len(data))
        encoding = self.encodings.get(self.groups[-1].font, self.encoding)
        is_symbol = encoding == "symbol"
        self.add(markup.in_symbol_font(data.decode("latin-1")) if is_symbol else data.decode(encoding, "replace"))

    def add(self, text: str) -> None:
        group = self.groups[-1]
        if not group.is_gone:
            self.text += markup.styled(text, group.rise, group.struck)

    def take(self) -> str:
        # \u gives the halves of UTF-16.
        text, self.text = self.text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"), ""
        return markup.finish(text)

    def end_paragraph(self) -> Iterator[str]:
        # A cell covers the columns up to its right edge.
        columns, rows = sorted({edge for row in self.rows for (edge, _), _ in row}), []
        for row in self.rows:
            cells: list[str] = []
            for (edge, merged), text in row:
                cells += [merged or text] + [merged or markup.MERGED_LEFT] * (columns.index(edge) - len(cells))
            rows.append(cells)
        self.rows = []
        yield from markup.table(rows)
        yield from filter(None, [self.take()])
