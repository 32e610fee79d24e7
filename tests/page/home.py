"""A gateway, a link to it that can fail, and devices that have its page open."""

import re
import socket
import struct
import subprocess
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from playwright.sync_api import BrowserContext, Locator, Page, expect
from suite import eventually

from model import EVENTS, Api, Model, Request
from rig import OWNERS, Provider, environment, require, terminal, write_settings
from server import Exchange
from telegram import Telegram

PORT, LINK, ELSEWHERE, TOKEN = 18789, 18790, 18791, "the-token-of-the-port"
ORIGIN = f"http://127.0.0.1:{LINK}"
OWNER = OWNERS[0]


def picture(width: int, height: int, row: Callable[[int], bytes]) -> bytes:
    """A PNG whose rows have three bytes for each point."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    points = zlib.compress(b"".join(b"\0" + row(y) for y in range(height)), 1)
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", points) + chunk(b"IEND", b"")


class SlowModel(Model):
    """It stops half way through each answer until `goes_on` is set."""

    def __init__(self) -> None:
        self.goes_on, self.takes_key, self.pause = threading.Event(), True, 0.0
        self.goes_on.set()
        super().__init__()

    def handle(self, exchange: Exchange) -> None:
        if exchange.route == "/v1/auth/keys":
            return exchange.answer(200, {"key": "the-key-that-a-sign-in-to-openrouter-gives"})
        super().handle(exchange)

    def _answer(self, exchange: Exchange, request: Request) -> None:
        if not self.takes_key:
            self.goes_on.wait()
            return exchange.answer(401, {"error": {"message": "Incorrect API key provided"}})
        events = EVENTS[request.api](request, self._reply(request), next(self._numbers))
        exchange.wfile.write(exchange._head(200, "text/event-stream", f"Content-Length: {sum(map(len, events))}"))
        exchange.wfile.write(b"".join(events[: len(events) // 2]))
        time.sleep(self.pause)
        self.goes_on.wait()
        exchange.wfile.write(b"".join(events[len(events) // 2 :]))


class Link:
    """Passes connections on to the port, unless it is down, or silently loses what one side or both send."""

    def __init__(self) -> None:
        self.is_down = self.loses_requests = self.loses_answers = False
        self.open: set[socket.socket] = set()
        threading.Thread(target=self._accept, args=[socket.create_server(("127.0.0.1", LINK))], daemon=True).start()

    def cut(self) -> None:
        for end in list(self.open):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def drop(self) -> None:
        self.is_down = True
        self.cut()

    def mend(self) -> None:
        self.is_down = self.loses_requests = self.loses_answers = False
        self.cut()

    def _accept(self, listener: socket.socket) -> None:
        while True:
            near, far = listener.accept()[0], socket.socket()
            if self.is_down or far.connect_ex(("127.0.0.1", PORT)):
                near.close()
                far.close()
                continue
            self.open |= {near, far}
            for way in ((near, far, lambda: self.loses_requests), (far, near, lambda: self.loses_answers)):
                threading.Thread(target=self._pass, args=way, daemon=True).start()

    def _pass(self, source: socket.socket, sink: socket.socket, loses: Callable[[], bool]) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if not loses():
                    sink.sendall(data)
        self.open.discard(source)
        with suppress(OSError):
            if not loses():
                sink.shutdown(socket.SHUT_RDWR)


class Device:
    def __init__(self, page: Page, shots: Path) -> None:
        self.page, self.shots = page, shots

    def button(self, label: str) -> Locator:
        return self.page.get_by_role("button", name=label, exact=True).last

    def press(self, label: str) -> None:
        self.button(label).click()

    def follow(self, label: str) -> None:
        self.page.get_by_role("link", name=label).first.click()

    def text(self, words: str) -> Locator:
        return self.page.locator("#app, #offline, #problem").get_by_text(words).filter(visible=True)

    def sees(self, words: str) -> None:
        expect(self.text(words).first).to_be_visible()

    def messages(self, words: str = "") -> Locator:
        return self.page.locator("article").filter(has_text=words)

    def say(self, words: str, answer: str = "") -> None:
        self.page.get_by_label("Message", exact=True).fill(words)
        self.press("Send")
        if answer:
            expect(self.messages(answer).and_(self.page.locator(".said:not(.draft)")).first).to_be_visible()

    def settled(self) -> list[str]:
        """What the conversation shows, once nothing is under way."""
        expect(self.page.locator("article").first).to_be_visible()
        expect(self.page.locator(".draft, .unsent")).to_have_count(0)
        return self.page.locator("article").all_text_contents()

    def to_list(self) -> None:
        expect(self.page.locator("nav")).to_be_attached()
        if not self.page.get_by_role("searchbox").is_visible():
            self.page.locator("header a").click()

    def to_screen(self, name: str) -> None:
        if not self.page.get_by_role("navigation").is_visible():
            self.to_list()
        is_tab = name in ("Reminders", "Files")
        self.page.get_by_role("navigation").get_by_role("link", name=name if is_tab else "More").click()
        if not is_tab:
            self.page.locator("main a.row").filter(has_text=re.compile(f"^{name}")).click()

    def shoot(self, name: str) -> None:
        """It also holds what is on the screen to the rules for thumbs and for screen readers."""
        faults = self.page.evaluate(FAULTS)
        self.page.screenshot(path=f"{self.shots}-{name}.png", caret="initial")
        require(not faults, f"{name}: {faults}")


FAULTS = """() => {
  const shown = (selector) => [...document.querySelectorAll(selector)].filter((it) => it.checkVisibility());
  const controls = shown("button, a, input, select, textarea, summary").filter((it) => !it.closest(".words"));
  const name = (it) => (it.ariaLabel || it.labels?.[0]?.textContent || it.textContent || it.querySelector("img")?.alt);
  return [
    ...controls.filter((it) => Math.min(it.offsetWidth, it.offsetHeight) < 44).map((it) => `small: ${name(it)}`),
    ...controls.filter((it) => !name(it)).map((it) => `no name: ${it.outerHTML}`),
    ...shown("html, .scroller").filter((it) => it.scrollWidth > it.clientWidth).map((it) => `wide: ${it.className}`),
  ];
}"""


class Home:
    def __init__(
        self, binary: str, folder: Path, link: Link, browser: Callable[[], BrowserContext], shots: Path
    ) -> None:
        self.binary, self.folder, self.link, self.browser, self.shots = binary, folder, link, browser, shots
        self.model, self.telegram, self.seed = SlowModel(), Telegram(), 0
        self.workspace, self.log = folder / "state" / "workspace", folder / "gateway.log"
        self.process: subprocess.Popen[bytes] | None = None

    def start(self, tables: str = "", has_bot: bool = True) -> None:
        port = f"[gateway]\nlisten = '127.0.0.1:{PORT}'\ntoken = '{TOKEN}'"
        prices = "[providers.local.prices.model]\ninput = 3.3\noutput = 15"
        provider = Provider(Api.OPENAI, self.model.url, context_tokens=200_000)
        write_settings(self.folder, provider, self.telegram if has_bot else None, f"{tables}\n{port}\n{prices}")
        self.launch()

    def launch(self, sign: str = "the port is open") -> None:
        with self.log.open("a") as log:
            opened = self.log.read_text().count(sign)
            command = [self.binary, "--config", str(self.folder / "peaclaw.toml"), "run"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment(self.folder))
        eventually(lambda: self.log.read_text().count(sign) > opened, f"the log never said {sign!r}")

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def cli(self, *arguments: str) -> str:
        return terminal(Path(self.binary), self.folder, *arguments)

    def open(self, address: str = "") -> Device:
        device = Device(self.browser().new_page(), self.shots)
        device.page.goto(f"{ORIGIN}/{address}")
        return device

    def link_for(self, chat: int) -> str:
        def links() -> list[str]:
            return [code for it in self.telegram.sent if it.chat == chat for code in re.findall(r"#code=\w+", it.text)]

        before = len(links())
        self.telegram.say(chat, "/page")
        return eventually(lambda: links()[before:], "/page gave no link")[0]

    def device(self, chat: int = OWNER) -> Device:
        device = self.open(self.link_for(chat))
        expect(device.page.get_by_role("log")).not_to_be_empty()
        return device

    def device_by_token(self) -> Device:
        device = self.open()
        device.page.get_by_label("Code or password").fill(TOKEN)
        device.press("Sign in")
        return device
