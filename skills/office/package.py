"""A zip of XML parts, as every modern office format is. Names lose their namespaces, which vary with the writer."""

import posixpath
import zipfile
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from typing import IO
from urllib.parse import unquote
from xml.etree.ElementTree import Element, iterparse

MOST_UNPACKED = 1 << 30


class Reason(IntEnum):
    """The exit codes, which src/tools/media/document.rs puts into words."""

    NOT_A_DOCUMENT = 10
    DAMAGED = 11
    LOCKED = 12
    OLD_FORMAT = 13
    TOO_LARGE = 14


class Unreadable(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class Package:
    def __init__(self, file: IO[bytes]) -> None:
        self.zip = zipfile.ZipFile(file)
        self.parts = {part.filename.replace("\\", "/").lower(): part for part in self.zip.infolist()}
        self.unpacked = 0

    def has(self, name: str) -> bool:
        return name.lower() in self.parts

    def open(self, name: str) -> IO[bytes]:
        part = self.parts[name.lower()]
        # zipfile gives no more than the declared size.
        self.unpacked += part.file_size
        if self.unpacked > MOST_UNPACKED:
            raise Unreadable(Reason.TOO_LARGE)
        if part.flag_bits & 1:
            raise Unreadable(Reason.LOCKED)
        return self.zip.open(part)

    def events(self, name: str) -> Iterator[tuple[str, Element]]:
        """The start and the end of each element. Clear what is done with, and a part of any size fits in memory."""
        for event, element in iterparse(self.open(name), ("start", "end")):
            if event == "start":
                element.tag = local(element.tag)
                if any(key[0] == "{" for key in element.keys()):  # noqa: SIM118
                    element.attrib = {local(key): value for key, value in element.items()}
            yield event, element

    def tree(self, name: str) -> Element:
        """Empty if there is no such part."""
        root = Element("")
        for _, root in self.events(name) if self.has(name) else ():  # noqa: B007
            pass
        return root


class Part:
    """A part of an Office Open XML file, and those that it refers to."""

    def __init__(self, package: Package, name: str) -> None:
        self.package, self.name = package, name
        folder, file = posixpath.split(name)
        self.links = {link.get("Id"): link for link in package.tree(posixpath.join(folder, "_rels", file + ".rels"))}

    def tree(self) -> Element:
        return self.package.tree(self.name)

    def target(self, key: str | None) -> str:
        return self.links[key].get("Target", "") if key in self.links else ""

    def follow(self, key: str | None) -> "Part":
        return Part(self.package, beside(self.name, self.target(key)))

    def related(self, *kinds: str) -> list["Part"]:
        return [self.follow(key) for key, link in self.links.items() if link.get("Type", "").split("/")[-1] in kinds]

    def related_tree(self, kind: str) -> Element:
        return next((part.tree() for part in self.related(kind)), Element(""))


@lru_cache(4096)
def local(name: str) -> str:
    space, _, own = name.rpartition("}")
    return "r:id" if own == "id" and space.endswith("relationships") else own


def beside(part: str, target: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(part), unquote(target))).lstrip("/")


def value(element: Element | None, path: str, default: str = "", key: str = "val") -> str:
    found = None if element is None else element.find(path)
    return default if found is None else found.get(key, default)


def within(element: Element, *tags: str) -> Iterator[Element]:
    """The outermost elements with these tags. Of content that is there in several forms, only the first counts."""
    for child in element[:1] if element.tag == "AlternateContent" else element:
        if child.tag in tags:
            yield child
        elif child.tag not in ("del", "moveFrom"):
            yield from within(child, *tags)


def is_on(flag: str | None) -> bool:
    return flag in ("1", "true", "on")
