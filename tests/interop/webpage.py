"""The built-in page in Chromium, as a phone in the dark and as a desktop. It leaves screenshots in $SHOTS."""

import os
import shutil

from harness import ADDRESS, KEY, Assistant, has, ok, with_port
from playwright.sync_api import Page, expect, sync_playwright

from model import Reply
from rig import PATIENCE, require

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script> [a](javascript:alert(3))"
ANSWER = "There are **3 things** on your list:\n```\nmilk\npeas\nstamps\n```\nShall I remind you at five?"


def drive(page: Page, bot: Assistant, name: str) -> None:
    def press(label: str) -> None:
        page.get_by_role("button", name=label, exact=True).first.click()

    def sees(text: str) -> None:
        expect(page.get_by_text(text).filter(visible=True).first).to_be_visible(timeout=PATIENCE * 1000)

    def say(text: str, answer: str) -> None:
        page.get_by_label("Message").fill(text)
        press("Send")
        sees(answer)

    def shoot(view: str) -> None:
        require(page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{view} is too wide")
        page.screenshot(path=f"{os.environ['SHOTS']}/{name}-{view}.png")

    page.goto(f"http://{ADDRESS}/?gatewayUrl=ws://127.0.0.1:1")
    for secret, answer in (("wrong", "is wrong"), (KEY, "Nothing has been said")):
        page.get_by_label("Token or password").fill(secret)
        press("Sign in")
        sees(answer)

    bot.model.script += [Reply(call=("exec", {"command": "cat media/inbound/list-*"})), Reply(ANSWER)]
    page.locator("#files").set_input_files({"name": "list.txt", "mimeType": "text/plain", "buffer": b"milk peas"})
    say("What is on this list?", "Allow this command")
    shoot("approval")
    press("Allow once")
    sees("Shall I remind you")
    has(bot.model.requests[-1].results[0], "milk peas")
    say("/remind 2h buy peas", "Scheduled")
    shoot("chat")

    bot.model.script.append(Reply(f"{MARKUP} marked up"))
    say(MARKUP, f"{MARKUP} marked up")
    page.reload()
    sees(f"{MARKUP} marked up")
    require(page.locator("#log :is(img, script, a)").count() == 0, "text became markup")
    bot.model.script.append(Reply(call=("exec", {"command": "true"})))
    say("And now?", "Allow this command")
    press("Stop")
    sees("Stopped.")

    views = {"Jobs": "buy peas", "Skills": "weather", "Health": "Sandbox", "Spend": "Highest day", "Sessions": "Open"}
    for view, text in views.items():
        press(view)
        sees(text)
        shoot(view.lower())
    press("New conversation")
    sees("Nothing has been said")
    press("Jobs")
    press("Pause")
    sees("paused")


def main() -> None:
    strays: list[str] = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        phone = browser.new_page(viewport={"width": 360, "height": 680}, is_mobile=True, color_scheme="dark")
        for name, page in (("phone", phone), ("desktop", browser.new_page(viewport={"width": 1000, "height": 560}))):
            page.on("pageerror", lambda error: strays.append(error.message))
            page.on("console", lambda line: strays.append(line.text) if "Policy" in line.text else None)
            page.on("request", lambda it: None if f"//{ADDRESS}/" in it.url else strays.append(it.url))
            page.on("websocket", lambda it: None if f"//{ADDRESS}/" in it.url else strays.append(it.url))
            with with_port("[exec]\nask = 'always'") as bot:
                drive(page, bot, name)
                page.close()
            require(not strays, f"the page erred, or went elsewhere: {strays}")
            ok(f"the page as a {name}: signing in, a file, an approval, markup as text, stopping, and each view")


if __name__ == "__main__":
    main()
