"""read.py FILE prints a document as Markdown, and read.py FILE SHEET a sheet as CSV.

peaclaw runs it too, in a sandbox that holds no other file, with the document on standard input.
"""

import csv
import mmap
import resource
import shutil
import signal
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from typing import IO

import epub
import excel
import opendocument
import powerpoint
import rtf
import word
from package import Package, Part, Reason, Unreadable

MOST_MEMORY = 400 << 20
MOST_OUTPUT = 256 << 20
# `read` goes by lines, so one must fit in the smallest model's result.
LONGEST_LINE = 1000


def lines(file: IO[bytes]) -> Iterator[str]:
    start = file.read(5)
    if start == b"{\\rtf":
        return rtf.Document().lines(start + file.read())
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise Unreadable(compound_file(file))
    if not start.startswith(b"PK"):
        raise Unreadable(Reason.NOT_A_DOCUMENT)
    package = Package(file)
    for main in Part(package, "").related("officeDocument"):
        if main.name.endswith(".bin"):
            raise Unreadable(Reason.OLD_FORMAT)
        match next(package.events(main.name))[1].tag:
            case "document":
                return word.Document(main).lines()
            case "workbook":
                return excel.Workbook(main).lines()
            case "presentation":
                return powerpoint.lines(main)
    kind = package.open("mimetype").read(100) if package.has("mimetype") else b""
    if b"epub" in kind:
        return epub.lines(package)
    if b"opendocument" in kind:
        if package.tree("META-INF/manifest.xml").find(".//encryption-data") is not None:
            raise Unreadable(Reason.LOCKED)
        document = opendocument.Document(package)
        return document.sheet_lines() if b"spreadsheet" in kind else document.lines()
    is_apples = package.has("Index/Document.iwa")
    raise Unreadable(Reason.OLD_FORMAT if is_apples else Reason.NOT_A_DOCUMENT)


def compound_file(file: IO[bytes]) -> Reason:
    """Office's container before 2007, and still that of a file with a password."""
    data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)

    def holds(*streams: str) -> bool:
        return any(data.find(f"{name}\0".encode("utf-16-le"), 0) >= 0 for name in streams)

    if holds("EncryptedPackage"):
        return Reason.LOCKED
    is_offices = holds("WordDocument", "Workbook", "Book", "PowerPoint Document")
    return Reason.OLD_FORMAT if is_offices else Reason.NOT_A_DOCUMENT


def print_text(file: IO[bytes]) -> None:
    printed, last = 0, ""
    for line in lines(file):
        if len(line) > LONGEST_LINE and not line.startswith("|"):
            line = "\n".join(textwrap.fill(it, LONGEST_LINE, break_on_hyphens=False) for it in line.split("\n"))
        if line or last:
            print(line)
        printed, last = printed + len(line), line
        if printed > MOST_OUTPUT:
            raise Unreadable(Reason.TOO_LARGE)


def print_sheet(file: IO[bytes], wanted: str) -> None:
    package = Package(file)
    sheets = opendocument.Document(package, plain=True).sheets()
    for main in Part(package, "").related("officeDocument"):
        book = excel.Workbook(main, plain=True)
        sheets = ((it.get("name", ""), book.rows(main.follow(it.get("r:id")), set()), set()) for it in book.sheets)  # noqa: B023
    for number, (name, rows, _) in enumerate(sheets, 1):
        if wanted in (name, str(number)):
            return csv.writer(sys.stdout, lineterminator="\n").writerows(cells for _, cells in rows if any(cells))
    sys.exit(f"There is no sheet {wanted}.")


def run(file: IO[bytes], sheet: list[str]) -> Reason | None:
    try:
        print_sheet(file, sheet[0]) if sheet else print_text(file)
    except Unreadable as error:
        return error.reason
    except MemoryError:
        return Reason.TOO_LARGE
    # Whatever a stranger's file makes a parser raise, it is not as its format says.
    except Exception as error:
        return Reason.TOO_LARGE if "out of memory" in str(error) else Reason.DAMAGED
    return None


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    allowed = resource.getrlimit(resource.RLIMIT_DATA)[1]
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY if allowed < 0 else min(allowed, MOST_MEMORY), allowed))
    if len(sys.argv) > 1:
        with open(sys.argv[1], "rb") as named:
            reason = run(named, sys.argv[2:])
        sys.exit(reason and f"It cannot be read: {reason.name}")
    with tempfile.SpooledTemporaryFile(8 << 20) as copy:
        shutil.copyfileobj(sys.stdin.buffer, copy)
        copy.seek(0)
        sys.exit(run(copy, []))


if __name__ == "__main__":
    main()
