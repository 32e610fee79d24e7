"""Has each real OpenClaw write a home, imports it, and goes on with its conversation."""

import hashlib
import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import has, ok

from model import Model
from rig import environment, require, scratch
from telegram import TOKEN, Telegram

OWNER, GUEST = 1001, 2002
# OpenClaw takes minutes to start on a busy machine.
PATIENCE = 600

SETTINGS = """// JSON5, with an include and variables.
{
  gateway: { mode: 'local', bind: 'loopback', auth: { mode: 'token', token: 'a-token-for-the-local-port' } },
  models: { $include: './models.json5' },
  agents: { defaults: { model: { primary: 'lan/sim' }, userTimezone: 'Europe/Berlin', heartbeat: { every: '0m' } } },
  session: { dmScope: 'per-channel-peer' },
  commands: { ownerAllowFrom: ['telegram:1001'] },
  channels: { telegram: { botToken: '${BOT_TOKEN}', apiRoot: '%s', dmPolicy: 'pairing', allowFrom: [1001,], } },
}
"""
MODELS = """{ providers: { lan: { baseUrl: '%s/v1', apiKey: '${LAN_KEY}', api: 'openai-completions',
  models: [{ id: 'sim', name: 'Sim', contextWindow: 200000, maxTokens: 4096 }] } } }
"""


def variables(folder: Path) -> dict[str, str]:
    return {**environment(folder), "NODE_PATH": os.environ["NODE_PATH"]}


@contextmanager
def gateway(command: list[str], folder: Path, telegram: Telegram) -> Iterator[None]:
    log, polls = folder / "gateway.log", len(telegram.polls)
    with log.open("w") as output:
        process = subprocess.Popen(
            command, env=variables(folder), cwd=folder, stdout=output, stderr=output, start_new_session=True
        )
    try:
        for _ in range(PATIENCE):
            if telegram.wait(lambda: len(telegram.polls) > polls, 1) or process.poll() is not None:
                break
        require(len(telegram.polls) > polls, f"{command[0]} never polled")
        yield
        process.terminate()
        process.wait(PATIENCE)
    except BaseException:
        print(log.read_text()[-6000:], file=sys.stderr)
        raise
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run(command: list[str], folder: Path, may_fail: bool = False) -> str:
    done = subprocess.run(command, env=variables(folder), cwd=folder, capture_output=True, text=True, check=False)
    require(may_fail or done.returncode == 0, f"{command}: {done.stdout}{done.stderr}")
    return done.stderr if done.returncode else done.stdout


def ask(telegram: Telegram, user: int, text: str, answer: str) -> str:
    telegram.say(user, text)
    sent = telegram.expect(answer, user, PATIENCE)
    require(sent, f"no answer to {text}")
    return sent.text if sent else ""


def write_home(openclaw: str, folder: Path, telegram: Telegram, model: Model) -> Path:
    home = folder / ".openclaw"
    (home / "workspace/skills/tides").mkdir(parents=True)
    (home / "openclaw.json").write_text(SETTINGS % telegram.url)
    (home / "models.json5").write_text(MODELS % model.url)
    (home / ".env").write_text(f"BOT_TOKEN={TOKEN}\nLAN_KEY=simulated-model-key\n")
    (home / "workspace/MEMORY.md").write_text("The boat is called Petrel.\n")
    (home / "workspace/skills/tides/SKILL.md").write_text("---\nname: tides\ndescription: Tide tables\n---\nLook.\n")
    with gateway([openclaw, "gateway", "run"], folder, telegram):
        # Long enough for the SQLite layout to compress it.
        ask(telegram, OWNER, "ping-first " + "and so on, " * 300, "pong-first.")
        ask(telegram, OWNER, "run-second", "pong-second.")
        code = re.findall(r"\b[A-Z2-9]{8}\b", ask(telegram, GUEST, "hello", "airing"))[0]
        run([openclaw, "pairing", "approve", "telegram", code], folder)
        job = ["--name", "Brief", "--cron", "0 7 * * *", "--tz", "Europe/Berlin", "--session", "isolated"]
        job += ["--message", "Sum up the news", "--announce", "--channel", "telegram", "--to", str(OWNER)]
        add = [openclaw, "cron", "add", *job]
        if "pairing required" in run(add, folder, may_fail=True):
            # 2026.3.31 wants its own command line approved for this.
            run([openclaw, "devices", "approve", "--latest"], folder)
            run(add, folder)
    return home


def digest(home: Path) -> dict[Path, bytes]:
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in home.rglob("*") if path.is_file()}


def take_over(home: Path, folder: Path, telegram: Telegram, model: Model) -> None:
    settings, before = folder / "peaclaw.toml", digest(home)
    settings.write_text(f'state_dir = "{folder}/state"\n')
    settings.chmod(0o600)
    peaclaw = [sys.argv[1], "--config", str(settings)]
    print(run([*peaclaw, "import", str(home)], folder))
    run([*peaclaw, "import", str(home)], folder)
    require(digest(home) == before, "the source was changed")
    jobs = [job for job in json.loads(run([*peaclaw, "cron", "list", "--json"], folder)) if job["name"] == "Brief"]
    require([job["schedule"]["expr"] for job in jobs] == ["0 7 * * *"], f"the jobs are {jobs}")
    with gateway([*peaclaw, "run"], folder, telegram):
        ask(telegram, OWNER, "ping-third", "pong-third.")
        request = json.dumps(model.requests[-1].body)
        has(request, "ping-first", "pong-first.", "echo ran", "pong-second.", "Petrel", "Tide tables")
        require(request.count("pong-first.") == 1, "the conversation was imported twice")
        ask(telegram, GUEST, "ping-guest", "pong-guest.")


def main() -> None:
    for version in ("2026.3.31", "2026.9.6"):
        openclaw = f"{os.environ['OPENCLAWS']}/openclaw-{version}/node_modules/.bin/openclaw"
        with scratch() as theirs, scratch() as ours:
            telegram, model = Telegram(), Model()
            take_over(write_home(openclaw, theirs, telegram, model), ours, telegram, model)
            ok(f"a conversation goes on from a home of OpenClaw {version}")


if __name__ == "__main__":
    main()
