"""Debian's Chromium fills in and sends a form: once confined, and once through its debugging port."""

import re
import time
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qs

from harness import Assistant, assistant, eventually, has, listening, ok, serve

from rig import require, scratch

FORM = """<!doctype html><meta charset=utf-8><title>Order</title><h1>Order peas</h1>
<form method=post action=/sent>
<label>Name <input name=name value=nobody></label> <label>Day <input name=day type=date></label>
<label>Size <select name=size><option value=s>Small<option value=l>Large</select></label>
<div style='height: 3000px'></div>
<label><input type=checkbox name=wrap> Gift wrap</label> <button>Send</button></form>
<button onclick="if (confirm('Sure?')) this.textContent = 'Emptied'">Empty</button>
<a href=/other target=_blank>Terms</a> <iframe src=/frame></iframe> <img src='http://{closed}/picture'>"""
PAGES = {
    "/frame": "<button onclick=\"this.textContent = 'Agreed'\">Agree</button>",
    "/other": "<title>Terms</title>No returns",
    "/away": "<script>location = 'http://{closed}/page'</script>",
    "/long": "<title>Long</title>" + "<p>A line with <a href=/other>a link</a>." * 2000,
}
heard: list[tuple[str, str, dict[str, list[str]]]] = []
closed: list[str] = []


class Site(BaseHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        fields = parse_qs(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
        heard.append((self.headers["Host"], self.path, fields))
        cookie = f"<p>Cookie: {self.headers.get('Cookie')}"
        page = "<h1>Thank you</h1>" if self.path == "/sent" else PAGES.get(self.path, FORM + cookie)
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\nSet-Cookie: seen=yes; Max-Age=9999\r\n\r\n")
        self.wfile.write(page.replace("{closed}", closed[0]).encode())

    do_POST = do_GET


def act(bot: Assistant, action: str, **arguments: Any) -> str:
    return bot.call("browser", {"action": action, **arguments})


def ref(page: str, element: str) -> str:
    found: list[str] = re.findall(rf"{element}.*\[ref=(e\d+)\]", page)
    require(found, f"no {element} in:\n{page}")
    return found[0]


def check_form(bot: Assistant, site: str) -> None:
    page = act(bot, "open", url=f"http://{site}/")
    has(page, "Title: Order", 'heading "Order peas"')
    has(act(bot, "type", ref=ref(page, 'textbox "Name'), text="Zoë"), 'value="Zoë"')
    act(bot, "type", ref=ref(page, 'Date "Day'), text="2030-12-31")
    has(act(bot, "select", ref=ref(page, 'combobox "Size'), text="Huge"), "no such option")
    act(bot, "act", request={"kind": "select", "ref": ref(page, 'combobox "Size'), "values": ["Large"]})
    has(act(bot, "click", ref=ref(page, "checkbox")), "[checked]")
    has(act(bot, "click", ref=ref(page, 'button "Agree"')), "Agreed")
    has(act(bot, "click", ref=ref(page, 'button "Empty"')), "Declined", "Sure?", 'button "Empty"')
    has(act(bot, "click", ref=ref(page, 'button "Empty"'), accept=True), 'button "Emptied"')
    picture = re.findall(r"Saved as (\S+)", act(bot, "screenshot", fullPage=True))[0]
    require((bot.workspace / picture).read_bytes().startswith(b"\xff\xd8"), f"{picture} is no JPEG")
    has(act(bot, "click", ref=ref(page, 'button "Send"')), "Thank you")
    sent = [fields for _, path, fields in heard if path == "/sent"]
    require(sent == [{"name": ["Zoë"], "day": ["2030-12-31"], "size": ["l"], "wrap": ["on"]}], f"it sent {sent}")
    has(act(bot, "click", ref=ref(page, 'button "Send"')), "not on this page")

    page = act(bot, "navigate", url=f"http://{site}/")
    has(act(bot, "click", ref=ref(page, 'link "Terms"')), "opened a tab")
    has(act(bot, "focus", targetId=re.findall(r"(\w+) Terms", act(bot, "tabs"))[0]), "No returns")
    require("Terms" not in act(bot, "close"), "the tab is still open")
    page = act(bot, "open", url=f"http://{site}/")
    has(act(bot, "type", ref=ref(page, 'textbox "Name'), text="Al", submit=True), "Thank you")
    has(act(bot, "navigate", url=f"http://{site}/long"), "a link", "offset=")


def reached_closed() -> bool:
    return any(host == closed[0] for host, _, _ in heard)


def check_local(site: str) -> None:
    with assistant(f"[web]\nallow_hosts = ['{site}']\n[browser]\nidle = '10s'") as bot:
        bot.call("read", {"path": "."})
        require(not bot.children(), "the browser was started before its first use")
        start = time.monotonic()
        check_form(bot, site)
        ok(f"a confined Chromium sent the form, and used frames, dialogs and tabs, in {time.monotonic() - start:.0f} s")
        has(act(bot, "open", url=f"http://{closed[0]}/"), "Refused by web.allow_hosts")
        has(act(bot, "open", url=f"http://{site}/away"), "[web] allow_hosts")
        require(not reached_closed(), "it reached a private address that is not listed")
        eventually(lambda: not bot.children(), "the idle browser was not stopped")
        has(act(bot, "open", url=f"http://{site}/"), "Cookie: seen=yes")
        ok("it reached no unlisted private address, stopped when idle, and kept its cookies")


def check_remote(site: str) -> None:
    with (
        scratch() as folder,
        assistant(f"[web]\nallow_hosts = ['{site}']\n[browser]\nurl = 'http://localhost:9222'") as bot,
    ):
        flags = ["--headless", "--no-sandbox", "--remote-debugging-port=9222", f"--user-data-dir={folder}"]
        with listening(["chromium", *flags, "about:blank"], 9222, {"HOME": str(folder)}):
            check_form(bot, site)
        require(reached_closed(), "even an unconfined browser did not load the private picture")
        has(act(bot, "tabs").lower(), "the browser")
        ok("a remote Chromium did the same, and did reach the private address")


def main() -> None:
    site = serve(Site)
    closed.append(serve(Site))
    check_local(site)
    heard.clear()
    check_remote(site)


if __name__ == "__main__":
    main()
