"""Runs a binary against a real model behind servers that we did not write: llama.cpp, Ollama and LiteLLM's proxy."""

import argparse
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from model import Api
from rig import OWNERS, PATIENCE, Gateway, Provider, environment, require, running, scratch, write_settings
from telegram import TOKEN, Telegram

CONTEXT_TOKENS = 8192
OUTPUT_TOKENS = 512
# A small processor reads the first prompt at a few dozen tokens a second.
ANSWER_SECONDS = 900
# So that the first message in the chat is the whole answer.
NO_PREVIEW = "telegram.preview = false"
OLLAMA = "http://127.0.0.1:11434"


def fetch(url: str) -> bytes | None:
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=PATIENCE) as answer:
            return bytes(answer.read())
    except OSError:
        return None


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


@contextmanager
def serving(command: list[str], health: str, folder: Path, variables: dict[str, str]) -> Iterator[None]:
    """A server, from when the address `health` answers."""
    log = folder / f"{command[0]}.log"
    with log.open("w") as output:
        # In a session of its own, so that Ctrl-C in the chat does not end it.
        server = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=environment(folder) | variables,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + ANSWER_SECONDS
        while fetch(health) is None:
            alive = server.poll() is None and time.monotonic() < deadline
            require(alive, f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.2)
        yield
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@contextmanager
def llama(model: Path, folder: Path) -> Iterator[str]:
    """The server's URL, once it has loaded the model."""
    port = free_port()
    command = ["llama-server", "--model", str(model), "--port", str(port), "--ctx-size", str(CONTEXT_TOKENS)]
    command += ["--parallel", "1", "--temp", "0", "--jinja"]
    # The models' own template shows them no tools. That suits the smaller ones, which call tools at random.
    if "1.7B" in model.name:
        command += ["--chat-template-file", str(Path(__file__).with_name("tools.jinja"))]
    with serving(command, f"http://127.0.0.1:{port}/health", folder, {}):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def litellm(behind: str, folder: Path) -> Iterator[str]:
    """The URL of a proxy for the server `behind`, which charges a dollar for a thousand tokens."""
    route = {"model": "hosted_vllm/model", "api_base": f"{behind}/v1", "api_key": "none"}
    prices = {"input_cost_per_token": 0.001, "output_cost_per_token": 0.001}
    settings = {
        "model_list": [{"model_name": "model", "litellm_params": route | prices}],
        "litellm_settings": {"include_cost_in_streaming_usage": True},
    }
    path, port = folder / "litellm.yaml", free_port()
    path.write_text(json.dumps(settings))
    command = ["litellm", "--config", str(path), "--host", "127.0.0.1", "--port", str(port)]
    variables = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": "simulated-model-key"}
    with serving(command, f"http://127.0.0.1:{port}/health/liveliness", folder, variables):
        yield f"http://127.0.0.1:{port}"


def ask(telegram: Telegram, question: str, wanted: str) -> None:
    print(f"owner: {question[:60]}", flush=True)
    start, known = time.monotonic(), len(telegram.sent)
    telegram.say(OWNERS[0], question)
    answers = telegram.wait(lambda: [message.text for message in telegram.sent[known:]], ANSWER_SECONDS)
    print(f"bot, after {time.monotonic() - start:.0f} s:", *answers, flush=True)
    require(any(wanted in answer for answer in answers), f"no answer holds {wanted}")
    require(not telegram.refused, f"Telegram refused {telegram.refused}")


def main_job(telegram: Telegram, gateway: Gateway) -> None:
    """The answer must hold the kernel's release, which the model can learn only by running the command."""
    ask(telegram, "Run the shell command: uname -r", os.uname().release)
    # A rewording could have moved the request to another API.
    require("rewording" not in gateway.log.read_text(), "the server refused a request")


def exchanges(binary: Path, url: str, apis: list[Api], priced: bool = False) -> None:
    for api in apis:
        print(f"--- {api} API")
        telegram, provider = Telegram(), Provider(api, url, CONTEXT_TOKENS, OUTPUT_TOKENS)
        with scratch() as folder, running([str(binary)], folder, provider, telegram, NO_PREVIEW) as gateway:
            main_job(telegram, gateway)
            if priced:
                ask(telegram, "/usage", "Today: $")
                require("$0.00" not in telegram.sent[-1].text, "the cost that the proxy named was not counted")


def on_ollama(binary: Path, model: Path, folder: Path) -> None:
    """Nothing is set about the model, on either side, but its name."""
    template = Path(__file__).with_name("tools.gotmpl").read_text()
    lines = [f"FROM {model}", f'TEMPLATE """{template}"""', "PARAMETER temperature 0", "PARAMETER stop <|im_end|>"]
    (folder / "Modelfile").write_text("\n".join(lines))
    telegram, settings = Telegram(), folder / "peaclaw.toml"
    values = {"state_dir": str(folder / "state"), "agent.model": "ollama/small", "telegram.token": TOKEN}
    values["telegram.api_root"] = telegram.url
    lines = [f"{key} = {json.dumps(value)}" for key, value in values.items()]
    settings.write_text("\n".join([*lines, NO_PREVIEW, f"telegram.allow_from = [{OWNERS[0]}]"]))
    settings.chmod(0o600)
    with serving(["ollama", "serve"], OLLAMA, folder, {}):
        subprocess.run(
            ["ollama", "create", "small"], cwd=folder, env=environment(folder), capture_output=True, check=True
        )
        with Gateway([str(binary), "--config", str(settings), "run"], folder, telegram).running() as gateway:
            main_job(telegram, gateway)
            window = json.loads(fetch(f"{OLLAMA}/api/ps") or "{}")["models"][0]["context_length"]
            require(window == CONTEXT_TOKENS, f"Ollama runs the model with a window of {window}")
            # Each digit is a token, so this overflows the window although its size in bytes says that it fits.
            ask(telegram, "1234567890" * 900, "can take at once")
        require("truncating" not in (folder / "ollama.log").read_text(), "Ollama cut a prompt")


def chat(binary: Path, folder: Path, provider: Provider) -> int:
    print("This model is tiny and runs on your processor: the first answer is slow. Nothing is kept afterwards.")
    # Ctrl-C is the chat's to handle.
    signal.signal(signal.SIGINT, lambda *_: None)
    command = [str(binary), "--config", str(write_settings(folder, provider)), "chat"]
    return subprocess.run(command, env=environment(folder), check=False).returncode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("job", choices=("llama", "ollama", "litellm", "chat"))
    parser.add_argument("binary", type=Path)
    parser.add_argument("apis", type=Api, nargs="*", help="by default, each of them")
    args = parser.parse_args()
    binary = args.binary.resolve()
    # Leave through the `with`, or the server would outlive a closed terminal.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    with scratch() as folder:
        if args.job == "ollama":
            return on_ollama(binary, args.model, folder)
        with llama(args.model, folder) as url:
            if args.job == "chat":
                sys.exit(chat(binary, folder, Provider(Api.OPENAI, url, CONTEXT_TOKENS, OUTPUT_TOKENS)))
            if args.job == "llama":
                return exchanges(binary, url, args.apis or list(Api))
            with litellm(url, folder) as proxy:
                exchanges(binary, proxy, args.apis or list(Api), priced=True)


if __name__ == "__main__":
    main()
