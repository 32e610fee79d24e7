import fcntl
import html
import json
import os
import re
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import Request, urlopen
from xml.etree.ElementTree import Element, ParseError, fromstring

STATE, SHOWN = Path.home() / "feeds.json", 8


def text(parent: Element, *names: str) -> str:
    found = ("".join(each.itertext()) for name in names for each in parent.iterfind("{*}" + name))
    return " ".join(html.unescape(re.sub(r"<[^<>]*>", "", next(filter(None, found), ""))).split())


def fetch(url: str) -> tuple[str, dict[int, str]] | Exception:
    """The title, and each item's line by its id."""
    try:
        data = urlopen(Request(url, headers={"User-Agent": "peaclaw"}), timeout=20).read(10_000_000)
        # XML has no &nbsp; and no bare &, but feeds do.
        mend = rb"(?s)(<!\[CDATA\[.*?(?:]]>|\Z))|&(?!#|(?:amp|lt|gt|quot|apos);)"
        root = fromstring(re.sub(mend, lambda found: found[1] or b"&amp;", data.lstrip()))
    except (OSError, ValueError, ParseError, HTTPException) as error:
        return error
    if not root.tag.endswith(("rss", "feed", "RDF")):
        return ValueError("it is not a feed")
    items = {}
    for item in [*root.iterfind(".//{*}item"), *root.iterfind("{*}entry")][:1000]:
        links = (each.get("href") for each in item.iterfind("{*}link") if each.get("rel", "alternate") == "alternate")
        link = (item.findtext("{*}link") or next(filter(None, links), "")).strip()
        line = f"- {text(item, 'title', 'description', 'summary'):.160} {link and urljoin(url, link):.300}"
        items[zlib.crc32((text(item, "guid", "id") or link or line).encode())] = line
    return text(root, "title", "channel/{*}title")[:80], items


lock = open(STATE.with_suffix(".lock"), "a")  # noqa: SIM115
fcntl.flock(lock, fcntl.LOCK_EX)
before = STATE.read_text() if STATE.exists() else "{}"
feeds: dict[str, list[int]] = json.loads(before)
match sys.argv[1:]:
    case ["list"]:
        print("\n".join(feeds))
    case ["remove", *urls]:
        for url in urls:
            print("No such feed:" if feeds.pop(url, None) is None else "Removed", url)
    case ["add" | "new" | "latest" as verb, *urls]:
        urls = urls or list(feeds)
        for url, feed in zip(urls, ThreadPoolExecutor(4).map(fetch, urls), strict=True):
            if isinstance(feed, Exception):
                print(f"Could not read {url}: {feed}")
                continue
            title, items = feed
            seen = feeds.get(url, [])
            lines = [line for key, line in items.items() if verb == "latest" or key not in seen]
            if verb == "add":
                feeds.setdefault(url, list(items)[3:])
                print("Following", title)
            elif lines:
                print(title, *lines[:SHOWN], *[f"and {len(lines) - SHOWN} more"] * (len(lines) > SHOWN), sep="\n")
                if verb == "new" and "PEACLAW_TRIAL" not in os.environ:
                    feeds[url] = list(dict.fromkeys([*items, *seen]))[:2000]
    case _:
        sys.exit("See SKILL.md for the verbs.")
if (after := json.dumps(feeds)) != before:
    STATE.with_suffix(".new").write_text(after)
    STATE.with_suffix(".new").replace(STATE)
