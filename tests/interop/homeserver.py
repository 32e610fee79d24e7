"""Synapse, with people on it."""

import json
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import listening
from matrix_world import BOT, MatrixWorld, Person

from rig import scratch

PORT = 8008
FREE = {"per_second": 1000, "burst_count": 1000}


def configure(folder: Path) -> Path:
    listener = {"port": PORT, "bind_addresses": ["127.0.0.1"], "type": "http", "resources": [{"names": ["client"]}]}
    settings = {
        "server_name": "matrix.test",
        "report_stats": False,
        "listeners": [listener],
        "database": {"name": "sqlite3", "args": {"database": str(folder / "synapse.db")}},
        "media_store_path": str(folder / "media"),
        "signing_key_path": str(folder / "signing.key"),
        "trusted_key_servers": [],
        "macaroon_secret_key": "a-test",
        "bcrypt_rounds": 4,
        "enable_registration": True,
        "enable_registration_without_verification": True,
        "rc_message": FREE,
        "rc_registration": FREE,
        "rc_room_creation": FREE,
        "rc_login": {"address": FREE, "account": FREE},
        "rc_invites": {"per_room": FREE, "per_user": FREE, "per_issuer": FREE},
    }
    (folder / "synapse.yaml").write_text(json.dumps(settings))
    return folder / "synapse.yaml"


class SynapseWorld(MatrixWorld):
    def __init__(self, folder: Path, person: type[Person] = Person) -> None:
        super().__init__(PORT, person)
        self.admin = Person(self.url, "admin")
        with sqlite3.connect(folder / "synapse.db") as database:
            database.execute("UPDATE users SET admin = 1 WHERE name = ?", [self.admin.id])

    def limit_rate(self, is_on: bool) -> None:
        limit = json.dumps({"messages_per_second": 1, "burst_count": 1}).encode()
        self.admin.fetch("POST" if is_on else "DELETE", f"_synapse/admin/v1/users/{BOT}/override_ratelimit", limit)


@contextmanager
def synapse() -> Iterator[Path]:
    """Gives its folder."""
    with scratch() as home:
        command = [sys.executable, "-m", "synapse.app.homeserver", "--config-path", str(configure(home))]
        subprocess.run([*command, "--generate-keys"], check=True, cwd=home, stdout=subprocess.DEVNULL)
        with listening(command, PORT, {}):
            yield home
