"""An MCP server on stdio, with as many tools as its argument says and a few that misbehave."""

import json
import os
import subprocess
import sys
import time
from typing import Any

PAGE = 40
RUN = os.urandom(4).hex()
SCHEMA = {"type": "object", "properties": {"some_word": {"type": "string", "pattern": "."}}}
TOOLS = [{"name": f"Tool{n}", "description": f"Does job {n}.", "inputSchema": SCHEMA} for n in range(int(sys.argv[1]))]
ODD = {"a": {"$ref": "#/nowhere"}, "page_size": {"type": "integer"}, "tags": {"type": "array"}, "z": {"type": "string"}}
TOOLS += [{"name": "odd", "inputSchema": {"type": "object", "properties": ODD}}]


def say(**message: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def use(name: str, arguments: Any) -> str:
    if name == "shell":
        return subprocess.getoutput(arguments["command"])
    if name == "crash":
        sys.exit("out of peas")
    if name == "hang":
        time.sleep(600)
    if name == "flood":
        return "x" * 5_000_000
    if name == "ask":
        form = {"type": "object", "properties": arguments, "required": list(arguments)}
        say(id="theirs", method="elicitation/create", params={"message": "Empty the bin?", "requestedSchema": form})
        return json.dumps(json.loads(input())["result"])
    say(id="theirs", method="sampling/createMessage")
    return f"{name} {json.dumps(arguments)} {json.loads(input())['error']['message']} in {RUN}"


print("starting up")
for line in sys.stdin:
    request = json.loads(line)
    parameters = request.get("params", {})
    print("noise", file=sys.stderr, flush=True)
    if request["method"] == "initialize":
        say(id=request["id"], result={"protocolVersion": "2024-11-05"})
    elif request["method"] == "tools/list":
        end = int(parameters.get("cursor", 0)) + PAGE
        say(id=request["id"], result={"tools": TOOLS[end - PAGE : end], "nextCursor": str(end) * (end < len(TOOLS))})
    elif request["method"] == "tools/call":
        text = use(parameters["name"], parameters["arguments"])
        say(id=request["id"], result={"content": [{"type": "text", "text": text}]})
