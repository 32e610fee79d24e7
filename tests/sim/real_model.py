"""Runs a binary against a real model on llama.cpp, which speaks both APIs and which we did not write."""

import argparse
import http.client
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from model import Api
from rig import OWNERS, PATIENCE, Provider, environment, require, running, scratch, write_settings
from telegram import Telegram

CONTEXT_TOKENS = 8192
OUTPUT_TOKENS = 512
# A small processor reads the first prompt at a few dozen tokens a second.
ANSWER_SECONDS = 900


def healthy(port: int) -> bool:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


@contextmanager
def llama(model: Path, folder: Path) -> Iterator[str]:
    """The server's URL, once it has loaded the model."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["llama-server", "--model", str(model), "--port", str(port), "--ctx-size", str(CONTEXT_TOKENS)]
    command += ["--parallel", "1", "--temp", "0", "--jinja"]
    # The models' own template shows them no tools. That suits the smaller ones, which call tools at random.
    if "1.7B" in model.name:
        command += ["--chat-template-file", str(Path(__file__).with_name("tools.jinja"))]
    log = folder / "llama.log"
    with log.open("w") as output:
        # In a session of its own, so that Ctrl-C in the chat does not end it.
        server = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while not healthy(port):
            alive = server.poll() is None and time.monotonic() < deadline
            require(alive, f"llama-server did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


def exchange(binary: Path, provider: Provider) -> None:
    """The answer must hold the kernel's release, which the model can learn only by running the command."""
    release = subprocess.run(["uname", "-r"], capture_output=True, text=True, check=True).stdout.strip()
    question = "Run the shell command: uname -r"
    telegram = Telegram()
    with scratch() as folder, running([str(binary)], folder, provider, telegram):
        print(f"--- {provider.api} API\nowner: {question}", flush=True)
        start = time.monotonic()
        telegram.say(OWNERS[0], question)
        telegram.wait(lambda: telegram.sent, ANSWER_SECONDS)
        answer = telegram.expect(release, OWNERS[0], PATIENCE)
        for message in telegram.sent:
            print(f"bot, after {message.at - start:.0f} s: {message.text}", flush=True)
        require(answer, f"no answer holds {release}")
        require(not telegram.refused, f"Telegram refused {telegram.refused}")


def chat(binary: Path, folder: Path, provider: Provider) -> int:
    print("This model is tiny and runs on your processor: the first answer is slow. Nothing is kept afterwards.")
    # Ctrl-C is the chat's to handle.
    signal.signal(signal.SIGINT, lambda *_: None)
    command = [str(binary), "--config", str(write_settings(folder, provider)), "chat"]
    return subprocess.run(command, env=environment(folder), check=False).returncode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("job", choices=("exchange", "chat"))
    parser.add_argument("binary", type=Path)
    args = parser.parse_args()
    binary = args.binary.resolve()
    # Leave through the `with`, or the server would outlive a closed terminal.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    with scratch() as folder, llama(args.model, folder) as url:
        if args.job == "chat":
            sys.exit(chat(binary, folder, Provider(Api.OPENAI, url, CONTEXT_TOKENS, OUTPUT_TOKENS)))
        print(f"{args.model.stem} on llama.cpp")
        for api in Api:
            exchange(binary, Provider(api, url, CONTEXT_TOKENS, OUTPUT_TOKENS))


if __name__ == "__main__":
    main()
