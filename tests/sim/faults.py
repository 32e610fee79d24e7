"""The simulators on a bad day: a seeded share of their calls goes wrong."""

import io
import random
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable
from enum import StrEnum
from functools import partial

from model import EVENTS, Model, Reply, Request, event
from server import Exchange, Json
from telegram import Telegram


class Fault(StrEnum):
    DROPPED = "connection closed unread"
    LOST = "answer lost"
    CUT = "answer cut short"
    SLOW = "answer stalls midway"
    HANG = "no answer ever"
    PROXY = "a proxy's 502 page"
    PORTAL = "a captive portal's page"
    OUTAGE = "outage"
    INTERNAL = "500"
    LIMITED = "429"
    UNAUTHORIZED = "401"
    CONFLICT = "409"
    OVERLOADED = "503"
    NO_CREDIT = "402"
    NO_MODEL = "404"
    REFUSED = "400"
    TOO_LONG = "prompt too long"
    EMPTY = "empty answer"
    GARBAGE = "unreadable stream"
    MIDWAY = "error inside the stream"


ON_THE_WIRE = [Fault.DROPPED, Fault.LOST, Fault.CUT, Fault.SLOW, Fault.PROXY, Fault.PORTAL]
# After these the service has acted, and the caller cannot know.
UNCONFIRMED = [Fault.LOST, Fault.CUT]
STALL_SECONDS = 1.3

TELEGRAM_ERRORS: dict[Fault, Json] = {
    Fault.INTERNAL: {"error_code": 500, "description": "Internal Server Error"},
    Fault.LIMITED: {"error_code": 429, "description": "Too Many Requests", "parameters": {"retry_after": 1}},
    Fault.UNAUTHORIZED: {"error_code": 401, "description": "Unauthorized"},
    Fault.CONFLICT: {"error_code": 409, "description": "Conflict: terminated by other getUpdates request"},
}
MODEL_ERRORS = {
    Fault.INTERNAL: (500, "Internal server error"),
    Fault.LIMITED: (429, "Rate limit reached. Please try again in 1s."),
    Fault.UNAUTHORIZED: (401, "Incorrect API key provided"),
    Fault.OVERLOADED: (503, "Overloaded"),
    Fault.NO_CREDIT: (402, "Your credit balance is too low"),
    Fault.NO_MODEL: (404, "The model does not exist"),
    Fault.REFUSED: (400, "The request was refused"),
    Fault.TOO_LONG: (400, "prompt is too long"),
}


class Deck:
    """Deals from a shuffled pack, which shows every fault sooner than dice would. A hang costs long, so it is rare."""

    def __init__(self, faults: list[Fault], seed: int) -> None:
        self.faults = [*faults, Fault.HANG, Fault.OUTAGE]
        self.rate = 0.0
        self.down_until = 0.0
        self.dealt: Counter[Fault] = Counter()
        self._pack = [*faults * 8, Fault.HANG]
        self._left: list[Fault] = []
        self._dice, self._lock = random.Random(seed), threading.Lock()

    def draw(self) -> Fault | None:
        with self._lock:
            if time.monotonic() < self.down_until:
                fault = Fault.OUTAGE
            elif self._dice.random() < self.rate:
                self._left = self._left or self._dice.sample(self._pack, len(self._pack))
                fault = self._left.pop()
            else:
                return None
            self.dealt[fault] += 1
            return fault


def held_back(exchange: Exchange, serve: Callable[[], None]) -> bytes:
    """What `serve` would have sent."""
    wire, exchange.wfile = exchange.wfile, (answer := io.BytesIO())
    try:
        serve()
    finally:
        exchange.wfile = wire
    return answer.getvalue()


def spoil(exchange: Exchange, fault: Fault | None, serve: Callable[[], None]) -> None:
    """The faults that any service can have."""
    match fault:
        case None:
            serve()
        case Fault.PROXY | Fault.PORTAL:
            exchange.send(b"<html><body>Sorry.</body></html>", 502 if fault is Fault.PROXY else 200, "text/html")
        case Fault.LOST:
            held_back(exchange, serve)
        case Fault.CUT | Fault.SLOW:
            answer = held_back(exchange, serve)
            middle = len(answer) * 2 // 3
            exchange.wfile.write(answer[:middle])
            if fault is Fault.SLOW:
                time.sleep(STALL_SECONDS)
                exchange.wfile.write(answer[middle:])
        case Fault.HANG:
            exchange.rfile.read(1)
    exchange.close_connection |= fault not in (None, Fault.SLOW)


class FaultyTelegram(Telegram):
    def __init__(self, tls: ssl.SSLContext, seed: int) -> None:
        self.deck = Deck([*ON_THE_WIRE, *TELEGRAM_ERRORS], seed)
        self.failed_fetches = 0
        self._serving = threading.local()
        super().__init__(tls)

    @property
    def unconfirmed(self) -> bool:
        """Whether the bot will not hear how the call in hand went."""
        return self._serving.fault in UNCONFIRMED

    def handle(self, exchange: Exchange) -> None:
        fault = self._serving.fault = self.deck.draw()
        if fault and "file" in exchange.path.lower():
            self.failed_fetches += 1
        if fault in TELEGRAM_ERRORS:
            return exchange.answer(TELEGRAM_ERRORS[fault]["error_code"], {"ok": False, **TELEGRAM_ERRORS[fault]})
        spoil(exchange, fault, partial(super().handle, exchange))


class FaultyModel(Model):
    def __init__(self, tls: ssl.SSLContext, seed: int) -> None:
        self.deck = Deck([*ON_THE_WIRE, *MODEL_ERRORS, Fault.EMPTY, Fault.GARBAGE, Fault.MIDWAY], seed)
        super().__init__(tls)

    def _failing(self, request: Request) -> None:
        """Told of each call that goes wrong."""

    def _answer(self, exchange: Exchange, request: Request) -> None:
        if fault := self.deck.draw():
            self._failing(request)
        if fault in MODEL_ERRORS:
            status, message = MODEL_ERRORS[fault]
            exchange.answer(status, {"type": "error", "error": {"message": message}})
        elif fault is Fault.EMPTY:
            exchange.stream(EVENTS[request.api](request, Reply(), 0))
        elif fault is Fault.GARBAGE:
            exchange.stream([b'data: {"choices": [{\xff\n\n'])
        elif fault is Fault.MIDWAY:
            begun = EVENTS[request.api](request, Reply("I was about to say something. " * 5), 0)[:5]
            exchange.stream([*begun, event({"type": "error", "error": {"message": "Overloaded"}}, "error")])
        else:
            spoil(exchange, fault, partial(super()._answer, exchange, request))
