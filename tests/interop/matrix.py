"""The conformance suite against Synapse, in rooms without encryption."""

import subprocess

from harness import has
from homeserver import PORT, SynapseWorld, synapse
from matrix_world import BOT, CASES, PASSWORD
from suite import Bot, conform
from world import World

from rig import environment


def setup_disturbs_nothing(bot: Bot, world: World) -> None:
    other = bot.folder / "other.toml"
    other.write_text((bot.folder / "peaclaw.toml").read_text().partition("[matrix]")[0])
    answers = [f"homeserver=http://127.0.0.1:{PORT}", "user=pea", f"password={PASSWORD}", f"allow_from={world.owner}"]
    setup = [bot.binary, "--config", str(other), "setup", "--yes", "--channel", "matrix"]
    said = subprocess.check_output([*setup, *(f"--set={it}" for it in answers)], env=environment(bot.folder), text=True)
    has(said, f"I am {BOT}")
    bot.ping("undisturbed")


with synapse() as home:
    conform(SynapseWorld(home), *CASES, setup_disturbs_nothing)
