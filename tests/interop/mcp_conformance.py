"""The client scenarios of MCP's official conformance suite, each at every current version of the protocol that has it.

The suite starts its servers and then this script again, with an address. That run plays the owner, their browser and
the model. Everything that the suite judges is sent by the binary.
"""

import http.client
import json
import os
import re
import shlex
import subprocess
import sys
import threading
from urllib.parse import urlsplit

from harness import Assistant, assistant, ok

from rig import OWNERS, PATIENCE, require
from server import Json

CURRENT_VERSIONS = ("2025-11-25", "2026-07-28")
# More than the suite allows, so that it is the binary that must stop asking.
MOST_SIGN_INS = 6
# The suite expects this document's address as the client's id, and does not tell the client so.
CLIENT_DOCUMENT = "https://conformance-test.local/client-metadata.json"
SAMPLES: Json = {"string": "peas", "number": 2, "integer": 2, "boolean": True}


def reply_to(bot: Assistant, text: str, ending: str) -> str:
    """The first message after `text` that the pattern `ending` is found in."""
    earlier = len(bot.telegram.sent)

    def replies() -> list[str]:
        return [sent.text for sent in bot.telegram.sent[earlier:] if re.search(ending, sent.text)]

    bot.telegram.say(OWNERS[0], text)
    require(bot.telegram.wait(lambda: bool(replies()), PATIENCE), f"no answer to {text}")
    print(replies()[0])
    return replies()[0]


def sign_in(bot: Assistant) -> bool:
    answer = reply_to(bot, "/signin it", "code_challenge|could not")
    links = re.findall(r"http\S+code_challenge\S+", answer)
    if not links:
        return False
    link = urlsplit(links[0])
    browser = http.client.HTTPConnection(link.netloc)
    browser.request("GET", f"{link.path}?{link.query}")
    return "signed in" in reply_to(bot, browser.getresponse().headers["Location"], "signed in|could not")


def call(bot: Assistant, arguments: Json) -> str:
    result = bot.call("mcp", {"server": "it", **arguments})
    for _ in range(MOST_SIGN_INS):
        if "/signin it" not in result or not sign_in(bot):
            break
        result = bot.call("mcp", {"server": "it", **arguments})
    print(result)
    return result


def agree_to_forms(bot: Assistant) -> None:
    answered: set[str] = set()

    def open_questions() -> set[str]:
        return {
            code for sent in bot.telegram.sent for code in re.findall(r"/approve (\w+)", str(sent.buttons))
        } - answered

    while True:
        bot.telegram.wait(lambda: bool(open_questions()), PATIENCE)
        for code in open_questions():
            answered.add(code)
            bot.telegram.say(OWNERS[0], f"/approve {code} once")


def calls_for(schemas: dict[str, Json]) -> list[Json]:
    if "json_schema_echo" in schemas:
        others = [schema for name, schema in schemas.items() if name != "json_schema_echo"]
        return [{"name": "json_schema_echo", "arguments": {"schema": schema}} for schema in others]

    def sample(schema: Json) -> Json:
        return {
            name: SAMPLES.get(schema["properties"][name].get("type"), "peas") for name in schema.get("required", [])
        }

    return [{"name": name, "arguments": sample(schema)} for name, schema in schemas.items()]


def play(url: str) -> None:
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    settings = {"url": url} | {key: context[key] for key in ("client_id", "client_secret") if key in context}
    if os.environ["MCP_CONFORMANCE_SCENARIO"] == "auth/basic-cimd":
        settings["client_id"] = CLIENT_DOCUMENT
    with assistant("[mcp.it]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())) as bot:
        threading.Thread(target=agree_to_forms, args=[bot], daemon=True).start()
        listed = re.findall(r"^it__(\S+):.*\n(\{.*\})$", call(bot, {}), re.MULTILINE)
        for wanted in context.get("toolCalls") or calls_for({name: json.loads(schema) for name, schema in listed}):
            call(bot, {"tool": wanted["name"], "arguments": wanted["arguments"]})


def passes(suite: str, scenario: str, version: str) -> bool:
    client = shlex.join([sys.executable, os.path.abspath(__file__), sys.argv[1]])
    command = [suite, "client", "--command", client, "--scenario", scenario, "--timeout", str(PATIENCE * 1000)]
    command += ["--spec-version", version] if version else []
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    passed = done.returncode == 0 and "OVERALL: PASSED" in done.stdout
    print(f"    {scenario} {version}" if passed else f"FAILED {scenario} {version}\n{done.stdout[-6000:]}", flush=True)
    return passed


def main() -> None:
    suite = f"{os.environ['MCP_CONFORMANCE_HOME']}/node_modules/.bin/conformance"
    listing = subprocess.run([suite, "list", "--client"], capture_output=True, text=True, check=True).stdout
    scenarios = re.findall(r"- (\S+) \[(.*)\]", listing)
    core = [(name, versions) for name, versions in scenarios if versions != "extension"]
    require(core, "the suite lists no scenarios")
    failed, runs = set(), 0
    for name, versions in core:
        for version in [version for version in CURRENT_VERSIONS if version in versions] or [""]:
            runs += 1
            if not passes(suite, name, version):
                failed.add(name)
    score = f"{len(core) - len(failed)} of {len(core)} core scenarios, in {runs} runs"
    require(not failed, f"only {score}: {', '.join(sorted(failed))}")
    ok(f"{score}. Skipped: {len(scenarios) - len(core)} for extensions of the protocol")


if __name__ == "__main__":
    if len(sys.argv) > 2:
        play(sys.argv[2])
    else:
        main()
