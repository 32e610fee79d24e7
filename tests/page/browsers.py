"""Runs each case in each browser at each size, with a gateway of its own. Phones are dark, and desktops light."""

import argparse
import shutil
import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import chatting
import managing
from home import ELSEWHERE, ORIGIN, Home, Link
from playwright.sync_api import Browser, BrowserContext, Playwright, Route, expect, sync_playwright

from rig import require, scratch

CASES = {case.__name__: case for case in [*chatting.CASES, *managing.CASES]}
SIZES = {"phone": {"width": 380, "height": 760}, "desktop": {"width": 1100, "height": 720}}
PATIENCE_MS = 25_000
# The digest of `body {}`, which Playwright adds before a screenshot, and the content policy refuses.
SCREENSHOT_STYLE = "sha256-YjaKGiklmzC6wjXA513HAMmzus8VE61XCOT+SmwNZWA="


def launch(playwright: Playwright, name: str, is_dark: bool) -> Browser:
    if name == "chromium":
        return playwright.chromium.launch(executable_path=shutil.which("chromium"))
    # An ordinary Firefox, by WebDriver BiDi, which cannot pretend to have another theme.
    theme: dict[str, str | float | bool] = {"layout.css.prefers-color-scheme.content-override": int(not is_dark)}
    program = shutil.which("firefox-esr")
    return playwright.firefox.launch(channel="moz-firefox", executable_path=program, firefox_user_prefs=theme)


def from_the_tree(route: Route) -> None:
    file = Path("src/api/port/page") / route.request.url.rpartition("/")[2]
    route.fulfill(path=file, headers={"content-type": f"text/{'css' if file.suffix == '.css' else 'javascript'}"})


def run(case: Callable[[Home], None], browser: Browser, look: dict[str, Any], link: Link, shots: Path) -> None:
    strays: list[str] = []
    with scratch() as folder, ExitStack() as contexts:

        def new_context() -> BrowserContext:
            context = contexts.enter_context(browser.new_context(**look))
            context.set_default_timeout(PATIENCE_MS)
            context.on("weberror", lambda it: strays.append(f"{it.error.message} {it.error.stack}"))
            context.on("request", lambda it: None if it.url.startswith((ORIGIN, "data:")) else strays.append(it.url))
            if flags.from_tree:
                context.route("**/*.{js,css}", from_the_tree)
            return context

        home = Home(flags.binary, folder, link, new_context, shots)
        home.seed = flags.seed
        try:
            case(home)
            # A browser also reports the requests that it blocks. The canvas's case listens for those itself.
            strays[:] = [it for it in strays if f":{ELSEWHERE}/" not in it and SCREENSHOT_STYLE not in it]
            require(not strays, f"the page erred, or went elsewhere: {strays}")
        except BaseException:
            for number, page in enumerate(page for context in browser.contexts for page in context.pages):
                page.screenshot(path=f"{shots}-failed-{case.__name__}-{number}.png")
            print(f"Errors: {strays}\nThe log:\n{home.log.read_text()[-1500:]}", file=sys.stderr)
            raise
        finally:
            home.kill()
            home.model.goes_on.set()
            link.mend()


def main() -> None:
    link, failed, folder = Link(), [], Path("target/screenshots")
    folder.mkdir(parents=True, exist_ok=True)
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        for name, size in ((name, size) for name in flags.browsers for size in flags.sizes):
            is_dark = (size == "phone") != flags.other_theme
            look: dict[str, Any] = {"viewport": SIZES[size], "color_scheme": "dark" if is_dark else "light"}
            if name == "firefox":
                look |= dict.fromkeys(("color_scheme", "reduced_motion", "forced_colors", "contrast"), "null")
            else:
                look |= {"is_mobile": size == "phone", "has_touch": size == "phone"}
            browser = launch(playwright, name, is_dark)
            for case in flags.cases:
                title = f"{name}, {size}: {case.replace('_', ' ')}"
                try:
                    run(CASES[case], browser, look, link, folder / f"{name}-{size}")
                    print(f"ok  {title}", flush=True)
                except (Exception, SystemExit):
                    print(f"FAILED  {title}\n{traceback.format_exc()}", flush=True)
                    failed.append(title)
            browser.close()
    require(not failed, "; ".join(failed))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("binary")
parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
parser.add_argument("--browsers", nargs="+", choices=["chromium", "firefox"], default=["chromium", "firefox"])
parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
parser.add_argument("--seed", type=int, default=1, help="for the moments at which things fail")
parser.add_argument("--other-theme", action="store_true", help="light phones and dark desktops")
parser.add_argument("--from-tree", action="store_true", help="take scripts and styles from src, and not the binary")
flags = parser.parse_args()
main()
