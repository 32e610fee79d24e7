"""Measures OpenClaw for bench.py, which gets the figures as a pickle. `just bench` installs it."""

import json
import os
import pickle
import sys

from model import Model
from pace import Run
from rig import OWNERS, Gateway, scratch
from server import Json
from telegram import TOKEN, Telegram

VERSION = "2026.3.31"
# It waits a second before each answer.
TURNS = 50


def settings(telegram: Telegram, model: Model) -> Json:
    provider = {"baseUrl": f"{model.url}/v1", "apiKey": "simulated-model-key", "api": "openai-completions"}
    bot = {"enabled": True, "botToken": TOKEN, "apiRoot": telegram.url}
    return {
        "gateway": {"mode": "local"},
        "session": {"dmScope": "per-channel-peer"},
        "models": {"providers": {"sim": {**provider, "models": [{"id": "sim", "name": "sim"}]}}},
        "agents": {"defaults": {"model": {"primary": "sim/sim"}}},
        "channels": {"telegram": {**bot, "dmPolicy": "allowlist", "allowFrom": list(OWNERS)}},
    }


def main() -> None:
    package = f"{os.environ['OPENCLAWS']}/openclaw-{VERSION}/node_modules/openclaw"
    with scratch() as folder:
        telegram, model = Telegram(), Model()
        (folder / ".openclaw").mkdir()
        (folder / ".openclaw/openclaw.json").write_text(json.dumps(settings(telegram, model)))
        gateway = Gateway([os.environ["NODE"], f"{package}/openclaw.mjs", "gateway", "run"], folder, telegram)
        # This version ships Telegram's library where its own code does not look.
        gateway.variables["NODE_PATH"] = f"{package}/dist/extensions/telegram/node_modules"
        with gateway.running():
            run = Run.of(gateway, model, TURNS)
    sys.stdout.buffer.write(pickle.dumps(run))


if __name__ == "__main__":
    main()
