"""Conversations, through reloads, a link that fails and a gateway that is killed."""

import os
import random
import re
import select
import socket
import time
from collections import Counter

from home import ELSEWHERE, ORIGIN, OWNER, Home, picture
from playwright.sync_api import FilePayload, expect
from suite import eventually

from model import Reply
from rig import require

LONG = "The first half of a long answer comes at once, and the second takes its time, until the very end."
MARKDOWN = """### Three dinners
| Day | Dinner | Minutes |
|-|-|-:|
| Monday | Pea *risotto* | 35 |
| Tuesday | **Fish** and chips | 40 |

> Soak the beans overnight.

1. See [the recipe](https://example.org/peas?a=1)
2. Read https://example.org/wiki/Pea_(plant) (or https://example.org/a[1]).

`<img src=x onerror=alert(1)>` <script>alert(2)</script> [bad](javascript:alert(3)) ![](https://example.org/x.png)"""
CANVAS = """<!doctype html><title>Packing</title><style>h2 { color: #2c6e3f } label { display: block }</style>
<meta http-equiv="refresh" content="0;url=URL"><link rel="preconnect" href="URL"><link rel="stylesheet" href="URL">
<style>@import "URL"; body { background: url(URL) }</style>
<h2>Packing list</h2><label><input type="checkbox">Passports</label><label><input type="checkbox">Chargers</label>
<svg viewBox="0 0 100 20"><rect width="70" height="8" fill="#5aa84f"/><rect y="11" width="40" height="8"/></svg>
<a href="URL">Away</a> <form action="URL"><input name="removeAttribute" hidden><button>Post</button></form>
<img src="URL" onerror="parent.document.title = 'ran'"><iframe src="URL"></iframe>
<script>parent.document.title = 'ran'; fetch('URL')</script>"""


def a_reminder_waits_and_comes_to_every_device(home: Home) -> None:
    home.start()
    phone, laptop = home.device(), home.device()
    phone.to_list()
    phone.press("New conversation")
    phone.shoot("new")
    phone.say("/remind 2s water the peas", "water the peas")
    home.link.drop()
    phone.sees("Offline")
    eventually(lambda: "sending" in home.cli("cron", "list", "--all", "--json"), "it did not wait to be read")
    phone.page.goto("about:blank")
    home.link.mend()
    laptop.to_list()
    expect(laptop.page.get_by_title("Unread")).to_be_visible()
    expect(laptop.page).to_have_title(re.compile(r"^\(\d\)"))
    laptop.shoot("unread")
    laptop.follow("water the peas")
    phone.page.goto(ORIGIN)
    for device in (phone, laptop):
        expect(device.messages("Reminder: water the peas")).to_have_count(1)
    phone.press("Snooze")
    laptop.sees("Snoozed")
    laptop.press("Done")
    expect(phone.page.locator(".chosen")).to_have_count(2)
    phone.shoot("reminder")
    require("sending" not in home.cli("cron", "list", "--all", "--json"), "it was read, and still waits")
    require(not any("peas" in message.text for message in home.telegram.sent), "it went to Telegram")


def a_refused_key_is_told_on_return(home: Home) -> None:
    home.start()
    phone, home.model.takes_key = home.device(), False
    home.model.goes_on.clear()
    phone.say("hello")
    eventually(lambda: home.model.requests, "the model was never asked")
    home.link.drop()
    home.model.goes_on.set()
    eventually(lambda: "turn ended" in home.log.read_text(), "the turn never ended")
    home.link.mend()
    expect(phone.page.locator(".failure")).to_contain_text("key")
    phone.shoot("failure")


def an_answer_outlasts_a_reload_and_a_link_that_fails(home: Home) -> None:
    home.start()
    phone = home.device()
    (home.workspace / "chart.png").write_bytes(picture(300, 120, lambda y: bytes([60, 110 + y, 80]) * 300))
    (home.workspace / "days.csv").write_text("day,peas\n")
    home.model.goes_on.clear()
    home.model.script.append(Reply(f"{LONG}\nMEDIA:chart.png\nMEDIA:days.csv"))
    phone.say("How are the peas doing?")
    phone.sees("The first half")
    phone.page.reload()
    phone.sees("How are the peas doing?")
    phone.sees("The first half")
    phone.shoot("streaming")
    home.link.drop()
    home.model.goes_on.set()
    phone.sees("Offline")
    home.link.mend()
    expect(phone.page.get_by_alt_text("chart.png")).to_have_js_property("naturalWidth", 300)
    expect(phone.messages("The first half")).to_have_count(1)
    address = phone.page.get_by_role("link", name="days.csv", exact=True).get_attribute("href")
    require(phone.page.evaluate("async (it) => (await fetch(it)).text()", address) == "day,peas\n", "no download")
    phone.shoot("files")

    # It is taken, and the browser never hears so.
    home.link.loses_answers = True
    phone.say("ping-unheard")
    eventually(lambda: "ping-unheard" in home.model.requests[-1].said, "it never arrived")
    home.link.loses_requests = True
    phone.sees("Offline")
    phone.say("ping-silent")
    phone.shoot("offline")
    phone.page.goto("about:blank")
    home.link.mend()
    phone.page.goto(ORIGIN)
    phone.sees("pong-silent.")
    tags = Counter(re.findall(r"p[io]ng-\w+?(?=\d|\W)", " ".join(phone.settled())))
    require(len(tags) == 4 and set(tags.values()) == {1}, f"it shows {tags}")


def a_large_photo_and_a_second_file_arrive(home: Home) -> None:
    home.start()
    phone, photo = home.device(), picture(1400, 1050, lambda _: os.urandom(4200))
    for name, kind, content in (("photo.png", "image/png", photo), ("a.txt", "", b"a"), ("list.txt", "", b"milk")):
        phone.page.locator("[type=file]").set_input_files(FilePayload(name=name, mimeType=kind, buffer=content))
    phone.press("Remove a.txt")
    expect(phone.button("Remove list.txt")).to_be_visible()
    phone.shoot("attaching")
    phone.say("ping-files", "pong-files.")
    saved = sorted(path.name.split("-")[0] for path in home.workspace.glob("media/inbound/*"))
    require(len(photo) > 4_400_000 and saved == ["list", "photo"], f"it saved {saved}")
    require("data:image/jpeg" in str(home.model.requests[-1].body), "the model did not see the photo")
    expect(phone.page.get_by_alt_text("photo.jpg")).to_have_js_property("naturalWidth", 1400)
    phone.shoot("attached")


def markdown_is_rendered_and_markup_stays_text(home: Home) -> None:
    home.start("exec.ask = 'always'")
    phone = home.device()
    home.model.script += [Reply(call=("exec", {"command": "echo peas"})), Reply(MARKDOWN)]
    phone.say("Plan <b>dinners</b>")
    expect(phone.button("Allow once")).to_be_visible()
    phone.shoot("approval")
    phone.press("Allow once")
    phone.sees("<script>alert(2)</script>")
    phone.settled()
    log = phone.page.get_by_role("log")
    for selector, words in (("td em", "risotto"), ("blockquote", "Soak"), ("th >> nth=2", "Minutes"), ("h3", "Three")):
        expect(log.locator(selector)).to_contain_text(words)
    paths = [(link.get_attribute("href") or "").removeprefix("https://example.org/") for link in log.locator("a").all()]
    require(paths == ["peas?a=1", "wiki/Pea_(plant)", "a[1]", "x.png"], f"it links to {paths}")
    expect(log.locator("img, script, b")).to_have_count(0)
    expect(log.locator("details pre").first).to_be_hidden()
    phone.shoot("markdown")
    home.model.script.append(Reply("A job's *report*"))
    phone.page.locator("summary").last.click()
    expect(log.locator("details[open]")).to_contain_text("peas")
    home.cli("cron", "add", "--at", "1s", "--message", "report", "--to", f"page:telegram:{OWNER}")
    expect(log.locator("em").last).to_have_text("report")


def a_reload_shows_what_was_on_the_screen(home: Home) -> None:
    home.start()
    phone = home.device()
    phone.say("/remind 1s bins", "Reminder: bins")
    phone.page.locator("[type=file]").set_input_files(FilePayload(name="list.txt", mimeType="", buffer=b"milk"))
    home.model.script.append(Reply(" ".join(f"word{number}" for number in range(4000))))
    phone.say("The very first question", "word1999 word2000")
    home.model.goes_on.clear()
    home.model.script.append(Reply(LONG))
    phone.say("And another")
    phone.sees("The first half")
    phone.press("Stop")
    phone.sees("Stopped.")
    home.model.goes_on.set()
    phone.say("/new", "conversation")
    home.link.loses_requests = True
    phone.say("/secret SOME_KEY hush-hush-hush")
    phone.sees("/secret •••")
    require("hush" not in phone.page.content() + phone.page.evaluate("JSON.stringify(localStorage)"), "it is there")
    home.link.mend()
    phone.sees("SOME_KEY")
    before = phone.settled()
    phone.page.reload()
    require(phone.settled() == before and "[" not in "".join(before), f"it showed {[it[:60] for it in before]}")

    many = """async () => { for (let n = 0; n < 100; n++)
      await fetch('page/say', {method: 'POST', body: JSON.stringify({id: 'm' + n, text: '/think ' + n})}) }"""
    phone.page.evaluate(many)
    phone.sees("/think 99")
    phone.page.reload()
    phone.to_list()
    phone.page.get_by_role("searchbox").fill("very FIRST")
    phone.follow("The very first question")
    expect(phone.page.locator(".found")).to_be_in_viewport()
    require(len(phone.settled()) == len(before) + 200, "some of the history is out of reach")
    phone.shoot("found")
    phone.page.goto(ORIGIN)
    expect(phone.messages("The very first question")).to_be_in_viewport()
    phone.press("Go to the latest")
    expect(phone.messages("/think 99")).to_be_in_viewport()


def a_canvas_reaches_neither_the_network_nor_the_app(home: Home) -> None:
    home.start()
    phone = home.device()
    with socket.create_server(("127.0.0.1", ELSEWHERE)) as elsewhere:
        (home.workspace / "packing.html").write_text(CANVAS.replace("URL", f"http://127.0.0.1:{ELSEWHERE}/"))
        home.model.script.append(Reply("Here is your list.\nMEDIA:packing.html"))
        phone.say("Make me a packing list", "Here is your list.")
        frame = phone.page.frame_locator("iframe")
        frame.get_by_label("Passports").check()
        frame.get_by_text("Away").click()
        frame.get_by_text("Post").click()
        phone.shoot("canvas")
        require(phone.page.title() != "ran", "its script ran")
        phone.page.reload()
        expect(frame.get_by_label("Passports")).to_be_checked()
        phone.sees("scripts do not run")
        require(not select.select([elsewhere], [], [], 0)[0], "it made a connection")


def a_tick_stays_with_its_list_and_its_line(home: Home) -> None:
    def write(name: str, *lines: str) -> None:
        (home.workspace / name).write_text("".join(f"<label><input type=checkbox>{it}</label>" for it in lines))

    home.start()
    phone = home.device()
    write("mine.html", "Socks")
    write("yours.html", "Socks")
    home.model.script.append(Reply("One each.\nMEDIA:mine.html\nMEDIA:yours.html"))
    phone.say("Make us lists", "One each.")
    mine, yours = (phone.page.frame_locator(f"[title='{name}.html']") for name in ("mine", "yours"))
    mine.get_by_label("Socks").check()
    write("mine.html", "Hat", "Socks")
    phone.page.reload()
    expect(mine.get_by_label("Socks")).to_be_checked()
    expect(mine.get_by_label("Hat")).not_to_be_checked()
    expect(yours.get_by_label("Socks")).not_to_be_checked()


def it_works_by_keyboard_and_back_goes_back(home: Home) -> None:
    home.start()
    device = home.device()

    def tab_to(name: str) -> None:
        focused = "document.activeElement.ariaLabel ?? document.activeElement.textContent"
        for key in ["Tab"] * 8 + ["Shift+Tab"] * 20:
            if device.page.evaluate(focused) == name:
                return
            device.page.keyboard.press(key)
        require(False, f"{name} cannot be reached")

    tab_to("Message")
    device.page.keyboard.type("ping-keys")
    tab_to("Send")
    device.page.keyboard.press("Enter")
    expect(device.page.locator("[aria-live=polite]")).to_have_text("pong-keys.")
    device.page.go_back()
    expect(device.page.get_by_role("searchbox")).to_be_visible()
    tab_to("More")
    device.page.keyboard.press("Enter")
    expect(device.page.get_by_role("heading", name="More")).to_be_focused()
    device.page.go_back()
    expect(device.page.get_by_role("link", name="Main chat")).to_contain_text("pong-keys.")

    home.telegram.say(OWNER, "/remind 3h call the dentist")
    tab_to("Reminders")
    device.page.keyboard.press("Enter")
    expect(device.button("Pause")).to_be_visible()
    tab_to("Pause")
    device.page.keyboard.press("Enter")
    expect(device.page.locator(".answers button").first).to_be_visible()
    expect(device.page.get_by_role("heading", name="Reminders and jobs")).to_be_focused()
    device.page.keyboard.press("Tab")
    expect(device.page.locator(".answers button").first).to_be_focused()


def nothing_is_lost_or_doubled_by_failures_at_random(home: Home) -> None:
    home.start()
    devices, dice, home.model.pause = [home.device(), home.device()], random.Random(home.seed), 0.3
    tags = [f"n{number}x" for number in range(12)]
    for tag in tags:
        writer = dice.choice(devices)
        fault = dice.choice(["cut", "drop", "deaf", "kill", "kill", "reload"])
        home.link.loses_answers = fault == "deaf"
        writer.say(f"ping-{tag}")
        time.sleep(dice.random() * 0.5)
        if fault == "kill":
            home.kill()
            home.launch()
            # Three crashes under one message would have it dropped, as they should.
            writer.sees(f"pong-{tag}.")
            writer.settled()
        elif fault == "reload":
            writer.page.reload()
        elif fault == "drop":
            home.link.drop()
            time.sleep(dice.random())
        home.link.mend()
    for device in devices:
        for tag in tags:
            device.sees(f"pong-{tag}.")
        shown = Counter(re.findall(r"p[io]ng-n\d+x", " ".join(device.settled())))
        require(len(shown) == 2 * len(tags) and set(shown.values()) == {1}, f"it shows {shown}")


CASES = [
    a_reminder_waits_and_comes_to_every_device,
    a_refused_key_is_told_on_return,
    an_answer_outlasts_a_reload_and_a_link_that_fails,
    a_large_photo_and_a_second_file_arrive,
    markdown_is_rendered_and_markup_stays_text,
    a_reload_shows_what_was_on_the_screen,
    a_canvas_reaches_neither_the_network_nor_the_app,
    a_tick_stays_with_its_list_and_its_line,
    it_works_by_keyboard_and_back_goes_back,
    nothing_is_lost_or_doubled_by_failures_at_random,
]
