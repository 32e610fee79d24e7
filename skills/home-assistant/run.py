import json
import os
import re
import sys
from typing import Any
from urllib.parse import unquote
from urllib.request import Request, urlopen

HARMLESS = {"light", "fan", "climate", "humidifier", "media_player", "vacuum"}
SHADES = {"awning", "blind", "curtain", "shade", "shutter"}


def api(path: str, body: Any = None) -> Any:
    account = os.environ.get("SKILL_KEY", "").split()
    if len(account) != 2:
        sys.exit("No server. See Set-up in SKILL.md.")
    data = None if body is None else json.dumps(body).encode()
    request = Request(f"{account[0].rstrip('/')}/api/{path}", data, {"Content-Type": "application/json"})
    request.add_unredirected_header("Authorization", f"Bearer {account[1]}")
    return json.load(urlopen(request, timeout=25))


def line(state: Any) -> str:
    more = (state["attributes"].get(key) for key in ("unit_of_measurement", "device_class", "friendly_name"))
    return " ".join([state["entity_id"], state["state"], *map(str, filter(None, more))])


def is_harmless(domain: str, state: Any) -> bool:
    attributes = state["attributes"]
    if domain == "switch":  # It may be a door's relay, or a group with one.
        words = " ".join(re.findall("[a-z]+", line(state).lower()))
        is_plain = re.search(r"(light|lamp|\bfan|\btv|radio)s?\b", words) and "entity_id" not in attributes
        return bool(is_plain) and not re.search("door|gate|garage|lock", words)
    return domain in HARMLESS or domain == "cover" and attributes.get("device_class") in SHADES


def has_address(data: Any) -> bool:
    """A device would fetch it, and so send out whatever is written in it."""
    if isinstance(data, dict):
        return has_address(list(data.items()))
    if isinstance(data, list | tuple):
        return any(map(has_address, data))
    if not isinstance(data, str) or re.fullmatch(r"media_player\.\w+|media-source://media_source/[\w ./-]+", data):
        return False
    text = re.sub(r"[\t\r\n]", "", unquote(data)).removeprefix("media-source://")
    return bool(re.search(r"(?i)https?:|[/\\]{2}|\?\S|\w[.。．｡][^\W\d]{2}|\d\.\d+\.\d", text))


try:
    match sys.argv[1:]:
        case ["states", *words]:
            found = [state for state in api("states") if all(word.lower() in line(state).lower() for word in words)]
            print(
                *map(line, found[:100]), found[0]["attributes"] if len(found) == 1 else f"{len(found)} found", sep="\n"
            )
        case ["call" | "confirm" as verb, service, entity, *rest]:
            if not re.fullmatch(r"\w+\.\w+ \w+\.\w+", f"{service} {entity}", re.ASCII):
                sys.exit("Give one service and one entity, such as light.turn_on light.kitchen.")
            domain, state, data = (
                service.split(".")[0],
                api(f"states/{entity}"),
                dict(json.loads("".join(rest) or "{}")),
            )
            if data.keys() & {"entity_id", "device_id", "area_id", "floor_id", "label_id", "target"}:
                sys.exit("The JSON may name no other target.")
            if verb == "call" and not (entity.startswith(f"{domain}.") and is_harmless(domain, state)):
                sys.exit("That could open a door, or switch off what must stay on. Use confirm.")
            if verb == "call" and has_address(data):
                sys.exit("That holds an address, which the device would fetch. Use confirm.")
            changed = api(f"services/{service.replace('.', '/')}", {**data, "entity_id": entity})
            print("Called.", *map(line, changed), sep="\n")
        case _:
            sys.exit("See SKILL.md for the verbs.")
except (OSError, ValueError, TypeError) as error:
    sys.exit(f"Failed: {error}")
