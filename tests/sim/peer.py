"""Measures a version of OpenClaw for bench.py, which gets the figures as a pickle. `just bench` installs it."""

import json
import os
import pickle
import sys

from model import Model
from pace import Run
from rig import OWNERS, Gateway, scratch
from server import Json
from telegram import TOKEN, Telegram

# With the turns that each gets, since they take a second or more. The budgets are shares of the first.
VERSIONS = {"2026.3.31": 50, "2026.9.6": 30}


def settings(telegram: Telegram, model: Model) -> Json:
    provider = {"baseUrl": f"{model.url}/v1", "apiKey": "simulated-model-key", "api": "openai-completions"}
    bot = {"enabled": True, "botToken": TOKEN, "apiRoot": telegram.url}
    return {
        "gateway": {"mode": "local", "bind": "loopback", "auth": {"mode": "token", "token": "the-token-of-the-port"}},
        "session": {"dmScope": "per-channel-peer"},
        "models": {"providers": {"sim": {**provider, "models": [{"id": "sim", "name": "sim"}]}}},
        "agents": {"defaults": {"model": {"primary": "sim/sim"}}},
        "channels": {"telegram": {**bot, "dmPolicy": "allowlist", "allowFrom": list(OWNERS)}},
    }


def main() -> None:
    version = sys.argv[1]
    package = f"{os.environ['OPENCLAWS']}/openclaw-{version}/node_modules/openclaw"
    with scratch() as folder:
        telegram, model = Telegram(), Model()
        (folder / ".openclaw").mkdir()
        (folder / ".openclaw/openclaw.json").write_text(json.dumps(settings(telegram, model)))
        gateway = Gateway([os.environ["NODE"], f"{package}/openclaw.mjs", "gateway", "run"], folder, telegram)
        # 2026.3.31 ships Telegram's library where its own code does not look.
        gateway.variables["NODE_PATH"] = f"{package}/dist/extensions/telegram/node_modules"
        with gateway.running():
            run = Run.of(gateway, model, VERSIONS[version])
    sys.stdout.buffer.write(pickle.dumps(run))


if __name__ == "__main__":
    main()
