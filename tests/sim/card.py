"""Times turns and /stop on a slow card: strace holds each of the gateway's syncs back."""

import queue
import shutil
import statistics
import time
from pathlib import Path

from model import Api, Model, Request
from pace import to_model_ms, turns
from rig import OWNERS, PATIENCE, Figure, Provider, report, require, running, scratch
from server import Exchange
from telegram import Telegram

SYNC_MS = 30
SYNCS = "fsync,fdatasync,syncfs,sync,sync_file_range,msync"
TURNS, BURSTS, BURST = 20, 3, 30
STOPPER, *OTHERS = OWNERS


def held_back(trace: Path) -> int:
    """The syncs so far."""
    return trace.read_text().count("(DELAYED)")


class Hanging(Model):
    """It never answers `hang`, and gives the time and the syncs so far when such a request comes and is dropped."""

    def __init__(self, trace: Path) -> None:
        self.trace = trace
        self.hangs: queue.Queue[tuple[float, int]] = queue.Queue()
        super().__init__()

    def _answer(self, exchange: Exchange, request: Request) -> None:
        if "hang-" not in request.said:
            return super()._answer(exchange, request)
        self.hangs.put((request.at, held_back(self.trace)))
        try:
            exchange.rfile.read(1)
        finally:
            self.hangs.put((time.monotonic(), held_back(self.trace)))
            exchange.close_connection = True


def slowed(binary: Path, trace: Path) -> list[str]:
    """No other call stops the program, and it keeps the process id."""
    require(shutil.which("strace"), "the slow card needs strace")
    tracer = ["strace", "--daemonize", "--follow-forks", "--seccomp-bpf", "--quiet=all", "--signal=none"]
    return [*tracer, f"--trace={SYNCS}", f"--inject={SYNCS}:delay_exit={SYNC_MS}ms", f"--output={trace}", str(binary)]


def rest(trace: Path) -> int:
    """Waits until the syncs have ceased, and gives the number that were held back so far."""
    count = -1
    while count != (count := held_back(trace)):
        time.sleep(4 * SYNC_MS / 1000)
    return count


def stop(telegram: Telegram, model: Hanging, is_queued: bool) -> tuple[int, float, float]:
    """The syncs and milliseconds from /stop until the model's request is dropped, and the milliseconds to the answer.
    It comes behind the burst in one poll if it `is_queued`, and otherwise once the first of that has been answered."""
    telegram.sent.clear()
    telegram.say(STOPPER, "hang-1")
    model.hangs.get(timeout=PATIENCE)
    burst = [(OTHERS[number % len(OTHERS)], f"{time.monotonic_ns()}x{number}") for number in range(BURST)]
    with telegram.changed:
        for chat, tag in burst:
            telegram.say(chat, f"ping-{tag}")
        require(is_queued or telegram.wait(lambda: telegram.sent, PATIENCE), "the burst was not answered")
        sent, before = time.monotonic(), held_back(model.trace)
        telegram.say(STOPPER, "/stop")
    answer = telegram.expect("Stopped.", STOPPER, PATIENCE)
    require(answer, "/stop was not answered")
    assert answer
    require(all(telegram.expect(f"pong-{tag}.", chat, PATIENCE) for chat, tag in burst), "some of the burst was lost")
    dropped, after = model.hangs.get(timeout=PATIENCE)
    return after - before, (dropped - sent) * 1000, (answer.at - sent) * 1000


def part(binary: Path) -> list[str]:
    with scratch() as folder:
        trace = folder / "syncs"
        telegram, model = Telegram(), Hanging(trace)
        with running(slowed(binary, trace), folder, Provider(Api.OPENAI, model.url), telegram) as gateway:
            turns(telegram, "ping", len(OWNERS))
            model.requests.clear()
            before, replies = rest(trace), []
            for _ in range(TURNS):
                replies.append(turns(telegram, "ping", 1))
                after = rest(trace)
            to_model = to_model_ms(model.requests)
            # A message is synced before the model hears of it.
            require(after > before and min(to_model) >= SYNC_MS, f"the delay is not in force: {min(to_model)} ms")
            figures = [
                Figure("Start to first poll, ms", [gateway.seconds_to_poll * 1000]),
                Figure("Syncs for a plain turn", [(after - before) / TURNS], 3),
                Figure("Message to model call, ms", [statistics.median(to_model)], 2 * SYNC_MS),
                Figure("Message to reply, ms", [statistics.median(replies)], 3 * SYNC_MS),
            ]
            for is_queued, when in ((True, f"behind {BURST} messages in one poll"), (False, "while they are answered")):
                stops = []
                for _ in range(BURSTS):
                    stops.append(stop(telegram, model, is_queued))
                    rest(trace)
                syncs, dropped, answered = map(statistics.median, zip(*stops, strict=True))
                figures.append(Figure(f"`/stop` {when}, until the model's request is dropped, ms", [dropped]))
                figures.append(Figure("Syncs in that time", [syncs], 8 if is_queued else None))
                figures.append(Figure("The same until its answer, ms", [answered]))
    return report([f"{SYNC_MS} ms a sync"], figures)
