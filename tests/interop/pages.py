"""Reads Debian's manuals of Python and Git as Markdown, and watches memory while fetching 20 MB."""

import random
import re
from contextlib import suppress
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from typing import Any

from harness import Assistant, assistant, has, ok, serve

from rig import require

DOCS = Path("/usr/share/doc")
MB = 1_000_000
# Each makes the reader go through all 20 MB to find its last words.
LARGE = {
    "/script": (b"<script>", b"let x = 1;", b"</script>"),
    "/attribute": (b"<img src='data:", b"0123456789", b"'>"),
    "/nesting": (b"", b"<div><div>", b""),
    "/prose": (b"", b"<p>a word ", b""),
}


class Site(SimpleHTTPRequestHandler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments, directory=str(DOCS))

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        with suppress(ConnectionError):
            if self.path == "/file":
                self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: application/pdf\r\n\r\n" + bytes(20 * MB))
                return None
            if self.path not in LARGE:
                return super().do_GET()
            opening, filler, closing = LARGE[self.path]
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n")
            self.wfile.write(opening + filler * (2 * MB) + closing + b"<p>last words")


def read(bot: Assistant, url: str) -> str:
    """The whole page, part by part."""
    text, offsets = "", ["0"]
    while offsets:
        result = bot.call("web_fetch", {"url": url, "offset": int(offsets[0]), "maxChars": 90_000})
        text += result.split("\n\n", 1)[1].rsplit("\n<<<END_", 1)[0]
        offsets = re.findall(r"offset=(\d+)\.\]$", result)
    return text


def check_memory(bot: Assistant, site: str) -> None:
    bot.call("web_fetch", {"url": f"{site}/git/html/git.html", "maxChars": 100})
    # Brings the peak down to the present size, so that an earlier one hides nothing.
    Path(f"/proc/{bot.pid}/clear_refs").write_text("5")
    before = bot.peak_kb()
    for path in LARGE:
        has(bot.call("web_fetch", {"url": site + path, "offset": 16 * MB if path == "/prose" else 0}), "last words")
    saved = re.findall(r"Saved as (.*)\]", bot.call("web_fetch", {"url": f"{site}/file"}))[0]
    require((bot.workspace / saved).stat().st_size == 20 * MB, "the file was not saved whole")
    rise = bot.peak_kb() - before
    require(rise * 1024 < 2 * MB, f"peak memory rose by {rise} KiB")
    ok(f"{len(LARGE)} pages of 20 MB, each read to its end, and a file of 20 MB raised peak memory by {rise} KiB")


def check_manuals(bot: Assistant, site: str) -> None:
    python = f"{site}/python3/html"
    text = read(bot, f"{python}/library/json.html")
    require(text.startswith("# `json` — JSON encoder and decoder\n"), f"it begins with {text[:200]!r}")
    has(text, "```\n>>> import json\n", "| JSON | Python |\n| --- | --- |\n| object | dict |\n")
    has(text, f"[`pickle`]({python}/library/pickle.html)", "\n## Basic Usage\n")
    for furniture in ("Previous topic", "Show Source", "¶", "Copyright"):
        require(furniture not in text, f"{furniture!r} was left in")
    has(read(bot, f"{site}/git/html/git-commit.html"), "## OPTIONS\n", "```\n$ edit hello.c\n$ git rm goodbye.c\n")

    pages = sorted([*DOCS.glob("python3/html/*/*.html"), *DOCS.glob("git/html/git-*.html")])
    sizes = [0, 0]
    for page in random.Random(1).sample(pages, 40):
        text = read(bot, f"{site}/{page.relative_to(DOCS)}")
        prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "code", text)
        leftovers = re.findall(r"</(?:div|span|a|p|td|em|code)>|&(?:amp|lt|gt|quot|#\d+);|\n\n\n|\ufffd", prose)
        require(len(text) > 100 and not leftovers, f"{page} has {len(text)} characters, with {leftovers}")
        sizes = [sizes[0] + page.stat().st_size, sizes[1] + len(text.encode())]
    ok(f"42 manual pages are clean Markdown; 40 drawn at random went from {sizes[0]} to {sizes[1]} bytes")


def main() -> None:
    host = serve(Site)
    with assistant(f"[web]\nallow_hosts = ['{host}']\ntimeout = '2m'") as bot:
        check_memory(bot, f"http://{host}")
        check_manuals(bot, f"http://{host}")


if __name__ == "__main__":
    main()
