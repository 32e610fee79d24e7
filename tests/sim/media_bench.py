"""Measures how far large files raise the gateway's peak memory, and fails if one raises it by 2 MB."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path

from model import Api, Model, Reply, Request
from rig import MB, OWNERS, PATIENCE, Figure, Provider, judge, report, require, running, scratch, serve_tls
from telegram import Telegram
from usage import Usage

OWNER = OWNERS[0]
BUDGET_MB = 2


class Sender(Model):
    def _reply(self, request: Request) -> Reply:
        return Reply("MEDIA:large") if "send it" in request.said else super()._reply(request)


def download(telegram: Telegram, model: Model, workspace: Path) -> None:
    content = b"data" + os.urandom(20 * MB)
    telegram.send_file(OWNER, "document", content, "ping-saved")
    require(telegram.expect("pong-saved", OWNER, PATIENCE), "the file got no answer")
    require([path.read_bytes() for path in workspace.glob("media/inbound/*")] == [content], "it was not saved whole")


def show(telegram: Telegram, model: Model, workspace: Path) -> None:
    """pdftotext makes nothing of this file, so it goes to the model."""
    telegram.send_file(OWNER, "document", b"%PDF-" + os.urandom(20 * MB), "ping-shown")
    require(telegram.expect("pong-shown", OWNER, PATIENCE), "the file got no answer")
    require(any(request.size > 26 * MB for request in model.requests), "the model did not get it")


def upload(telegram: Telegram, model: Model, workspace: Path) -> None:
    (workspace / "large").write_bytes(os.urandom(50 * MB))
    telegram.say(OWNER, "send it")
    require(telegram.expect(f"[{50 * MB} bytes]", OWNER, PATIENCE), "it did not arrive whole")


def rise(binary: Path, transfer: Callable[[Telegram, Model, Path], None]) -> float:
    """From the memory in use after one plain turn to the peak during the transfer, in a new gateway over TLS."""
    with scratch() as folder:
        tls = serve_tls(folder)
        telegram, model = Telegram(tls), Sender(tls)
        with running([str(binary)], folder, Provider(Api.OPENAI, model.url), telegram) as gateway:
            telegram.say(OWNER, "ping-first")
            require(telegram.expect("pong-first", OWNER, PATIENCE), "the gateway does not answer")
            # Forgets the peak so far, which could hide a rise.
            Path(f"/proc/{gateway.pid}/clear_refs").write_text("5")
            before = Usage.of(gateway.pid).rss
            transfer(telegram, model, folder / "state" / "workspace")
            peak = Usage.of(gateway.pid).peak_rss
        require(not telegram.refused + model.refused, f"refused: {telegram.refused + model.refused}")
    return (peak - before) / MB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    binary = parser.parse_args().binary.resolve()
    transfers = {"A 20 MB download": download, "The same, sent on in base64": show, "A 50 MB upload": upload}
    figures = [Figure(name, [rise(binary, transfer)], BUDGET_MB) for name, transfer in transfers.items()]
    judge(report(["rise in peak memory, MB"], figures))


if __name__ == "__main__":
    main()
