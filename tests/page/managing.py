"""Signing in and out, and each of the screens."""

import json
import re
import socket
from urllib.parse import parse_qs, urlsplit

from home import ORIGIN, PORT, TOKEN, Device, Home
from playwright.sync_api import expect
from suite import eventually

from model import Api, Reply
from rig import PATIENCE, Provider, require, write_settings


def a_link_works_once_and_signing_out_takes_every_tab(home: Home) -> None:
    home.start()
    link = home.link_for(1001)
    first = home.open(link)
    first.sees("Main chat")
    other = home.open(link)
    other.sees("works once")
    other.shoot("sign-in")
    other.page.get_by_label("Code or password").fill(home.link_for(1001).removeprefix("#code="))
    other.press("Sign in")
    other.sees("Main chat")

    second = Device(first.page.context.new_page(), first.shots)
    second.page.goto(ORIGIN)
    second.sees("Main chat")
    first.page.bring_to_front()
    first.to_screen("Devices")
    first.sees("2. ")
    first.shoot("devices")
    first.page.get_by_role("button", name="Sign out 1.").click()
    expect(other.page.get_by_label("Code or password")).to_be_visible()
    first.page.go_back()
    first.shoot("more")
    first.press("Sign out")
    for tab in (first, second):
        tab.page.bring_to_front()
        expect(tab.page.get_by_label("Code or password")).to_be_visible()
    manifest = json.loads(first.page.evaluate("async () => (await fetch('app.webmanifest')).text()"))
    for icon in manifest["icons"]:
        first.page.evaluate("(src) => Object.assign(new Image(), {src}).decode()", icon["src"])


def an_owner_opens_and_closes_the_page_from_the_chat(home: Home) -> None:
    write_settings(home.folder, Provider(Api.OPENAI, home.model.url), home.telegram)
    home.launch("listening")
    require(not is_open(), "it is open by default")
    home.telegram.say(1001, "/page on")
    eventually(is_open, "the port never opened")
    home.device().say("ping-opened", "pong-opened.")
    home.telegram.say(1001, "/config unset gateway")
    eventually(lambda: not is_open(), "the port never closed")


def is_open() -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


def a_card_with_no_model_and_no_bot_is_set_up_on_the_page(home: Home) -> None:
    settings = home.folder / "peaclaw.toml"
    own = f"[providers.own]\napi = 'openai'\nbase_url = '{home.model.url}/v1'\ncontext_tokens = 200000"
    port = f"[gateway]\nlisten = '127.0.0.1:{PORT}'\npassword = '{TOKEN}'"
    settings.write_text(f"state_dir = '{home.folder}/state'\n{own}\n{port}")
    settings.chmod(0o600)
    home.launch()
    owner = home.device_by_token()
    owner.sees("I have no model")
    owner.shoot("model")
    owner.page.get_by_label("The model that I think with").fill("own/sim")
    owner.page.get_by_role("button", name="Save").first.click()
    owner.follow("Go to the chat")
    owner.say("ping-first", "pong-first.")

    owner.to_screen("People")
    owner.page.get_by_label("Their name").fill("Anna")
    owner.press("Make their link")
    link = re.findall(r"#code=\w+", owner.page.locator(".answers a").inner_text())[0]
    expect(owner.page.locator(".listing")).to_contain_text("Anna")
    owner.shoot("people")
    anna = home.open(link)
    anna.say("ping-anna", "pong-anna.")
    require("exec" not in home.model.requests[-1].tools, "family have a shell")
    anna.to_screen("Devices")
    anna.page.go_back()
    expect(anna.page.locator("main a.row")).to_have_count(2)

    owner.page.bring_to_front()
    owner.page.locator("button.row").filter(has_text="Anna").click()
    owner.press("Rename")
    owner.page.get_by_label("Their new name").fill("Annie")
    owner.press("Save the name")
    expect(owner.page.locator(".listing")).to_contain_text("Annie")
    lunch = {"action": "send", "target": "Annie", "message": "Lunch is at one"}
    home.model.script += [Reply(call=("message", lunch)), Reply("I have told her.")]
    owner.page.goto(f"{ORIGIN}/#/chat/")
    owner.say("Tell Annie that lunch is at one", "I have told her.")
    require("message" in home.model.requests[-1].tools, "the model is not offered a way to pass it on")
    anna.page.bring_to_front()
    anna.page.goto(f"{ORIGIN}/#/chat/")
    expect(anna.messages("Lunch is at one")).to_have_count(1)

    owner.page.bring_to_front()
    owner.to_screen("Backups")
    owner.press("Turn on backups")
    expect(owner.page.locator(".answers pre")).to_have_text(re.compile(r"^(\w{5}-){3}\w{5}$"))
    owner.shoot("backups")
    owner.page.goto(f"{ORIGIN}/#/chat/")
    address = owner.page.locator("a[download]").last.get_attribute("href")
    start = owner.page.evaluate("async (it) => (await (await fetch(it)).text()).slice(0, 40)", address)
    require(start.startswith("age-encryption.org"), f"the backup begins {start!r}")


def an_owner_signs_in_to_a_model_and_gives_the_time_zone(home: Home) -> None:
    settings = home.folder / "peaclaw.toml"
    port = f"[gateway]\nlisten = '127.0.0.1:{PORT}'\npassword = '{TOKEN}'"
    router = f"providers.openrouter.base_url = '{home.model.url}/v1'"
    settings.write_text(f"state_dir = '{home.folder}/state'\n{router}\n{port}")
    settings.chmod(0o600)
    home.launch()
    owner = home.device_by_token()
    owner.page.get_by_label("An API key").fill("half of-a-key-0123456789abcdef")
    owner.press("Use it")
    owner.sees("not a whole key")
    owner.page.get_by_label("An API key").fill("0123456789abcdef0123456789abcdef")
    owner.press("Use it")
    owner.press("None of these")
    owner.sees("I will not use that key")

    owner.press("Sign in to OpenRouter")
    link = owner.page.locator(".answers a").get_attribute("href") or ""
    field = owner.page.get_by_label("The address of the page")
    expect(field).to_be_in_viewport()
    owner.shoot("signing-in")
    field.fill(parse_qs(urlsplit(link).query)["callback_url"][0] + "?code=granted")
    owner.press("Finish signing in")
    owner.sees("You are signed in to OpenRouter")
    expect(field).to_be_hidden()

    # Firefox cannot be told to be elsewhere.
    zone = "const usual = Intl.DateTimeFormat; Intl.DateTimeFormat = () => usual([], {timeZone: 'America/New_York'})"
    owner.page.evaluate(f"() => {{ {zone} }}")
    owner.to_screen("Reminders")
    owner.press("Use New York time")
    owner.sees("Changed.")
    home.model.script.append(Reply("Good day."))
    owner.page.goto(f"{ORIGIN}/#/chat/")
    owner.say("Hello", "Good day.")
    require("America/New_York" in str(home.model.requests[-1].body), "the model was not told the zone")


def each_screen_does_its_job(home: Home) -> None:
    home.start("exec.ask = 'always'\ntimezone = 'Pacific/Kiritimati'")
    owner = home.device()
    home.model.script += [Reply(call=("exec", {"command": "date"})), Reply("It has run.")]
    owner.say("Run it")
    owner.press("Always")
    owner.sees("It has run.")

    owner.to_screen("Reminders")
    owner.page.get_by_label("When, and what").fill("every day 19:00 put the bins out")
    owner.press("Remind me")
    owner.sees("Pause")
    owner.to_screen("Reminders")
    expect(owner.page.locator(".listing")).to_contain_text("19:00")
    home.telegram.say(1001, "/remind 3h call the dentist")
    expect(owner.page.locator(".listing")).to_contain_text("dentist")
    owner.shoot("jobs")

    owner.to_screen("Spend")
    today, budget = (re.findall(rf"{line}.*?(\$\d.*)", home.cli("usage"))[0] for line in ("Today", "Budget"))
    expect(owner.page.locator(".figure b").first).to_have_text(today)
    owner.sees(budget)
    expect(owner.page.locator(".chart i").last).to_have_attribute("title", re.compile(re.escape(today)))
    owner.shoot("spend")
    owner.page.get_by_text("Limits").click()
    owner.page.get_by_label("The most that I spend").fill("lots")
    owner.press("Save")
    owner.sees("Nothing is changed")
    owner.page.get_by_label("The most that I spend").fill("7.5")
    owner.press("Save")
    owner.sees("of $7.50")

    owner.to_screen("Files")
    owner.shoot("folder")
    owner.page.get_by_label("Its name").fill("Shopping")
    owner.press("Write it")
    owner.page.get_by_label("Text").fill("peas\n")
    owner.press("Save")
    eventually((home.workspace / "Shopping.md").exists, "the note was not saved")
    expect(owner.page.locator(".answers")).to_contain_text("Shopping.md")
    owner.shoot("note")
    owner.to_screen("Undo")
    owner.press("My last change")
    expect(owner.page.locator(".answers")).to_contain_text("Shopping.md")
    owner.shoot("undo")
    owner.page.locator(".answers button").first.click()
    eventually(lambda: not (home.workspace / "Shopping.md").exists(), "the note was not taken back")

    owner.to_screen("Chat apps")
    owner.page.get_by_text("Telegram", exact=True).click()
    expect(owner.page.get_by_label("My token for Telegram")).to_have_attribute("placeholder", re.compile("Saved"))
    owner.shoot("channels")
    owner.page.get_by_label("Showing an answer on Telegram").select_option("false")
    owner.press("Save")
    owner.sees("Saved.")
    home.telegram.say(1001, "/config get telegram.preview")
    require(home.telegram.expect("false", 1001, PATIENCE), "the form changed nothing")

    for name, words in {
        "Approvals": "date",
        "Skills": "weather",
        "Health": "model",
        "All settings": "Heartbeat",
    }.items():
        owner.to_screen(name)
        expect(owner.page.locator("main .card").filter(has_text=words).first).to_be_visible()
        owner.shoot(name.split()[0].lower())


CASES = [
    a_link_works_once_and_signing_out_takes_every_tab,
    an_owner_opens_and_closes_the_page_from_the_chat,
    a_card_with_no_model_and_no_bot_is_set_up_on_the_page,
    an_owner_signs_in_to_a_model_and_gives_the_time_zone,
    each_screen_does_its_job,
]
