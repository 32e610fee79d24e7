"""Starts Home Assistant in a folder, with the integrations that home.py uses and no web pages.

It is run by Home Assistant's own Python. The tokens that people would make on their profile pages go to tokens.json.
"""

import asyncio
import json
import logging
import sys
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import Any

INTEGRATIONS = ["homeassistant", "http", "auth", "api", "websocket_api", "config", "recorder", "history"]
INTEGRATIONS += ["input_number", "input_boolean", "conversation"]
CONFIG = {
    "recorder": {"commit_interval": 1},
    "input_number": {"freezer": {"min": -40, "max": 40, "step": 0.1, "unit_of_measurement": "°C"}},
    "input_boolean": {"back_door": {}},
}


def part(name: str) -> Any:
    return import_module(f"homeassistant.{name}")


async def make_tokens(hass: Any) -> dict[str, dict[str, str]]:
    tokens = {}
    for name, group in [("owner", "system-admin"), ("admin", "system-admin"), ("user", "system-users")]:
        user = await hass.auth.async_create_user(name, group_ids=[group])
        refresh = await hass.auth.async_create_refresh_token(
            user, client_name=name, token_type="long_lived_access_token", access_token_expiration=timedelta(days=9)
        )
        tokens[name] = {"access": hass.auth.async_create_access_token(refresh), "refresh": refresh.token}
    return tokens


async def main(folder: Path) -> None:
    hass = part("core").HomeAssistant(str(folder))
    hass.config.skip_pip = True
    part("loader").async_setup(hass)
    hass.config_entries = part("config_entries").ConfigEntries(hass, CONFIG)
    await part("bootstrap").async_load_base_functionality(hass)
    await part("core_config").async_process_ha_core_config(hass, {})
    part("helpers.recorder").async_initialize_recorder(hass)
    for name in INTEGRATIONS:
        if not await part("setup").async_setup_component(hass, name, CONFIG):
            sys.exit(f"{name} did not start")
    if not (folder / "tokens.json").exists():
        (folder / "tokens.json").write_text(json.dumps(await make_tokens(hass)))
    await hass.async_run()


logging.basicConfig(level=logging.WARNING)
asyncio.run(main(Path(sys.argv[1])))
