"""The MCP project's test server, and its SDK's stateless one, each over stdio and over streamable HTTP."""

import os
import re

from harness import Assistant, assistant, eventually, has, listening, ok

from rig import require

HOME = os.environ["MCP_HOME"]
EVERYTHING = f"{HOME}/node_modules/@modelcontextprotocol/server-everything/dist/index.js"
STATELESS = f"{HOME}/stateless.mjs"


def local(*arguments: str) -> str:
    return f"[mcp.it]\ncommand = {['node', *arguments]}\nreadable = ['{HOME}']\nidle = '5s'\nenv.COLOUR = 'green'"


def remote(port: int) -> str:
    return f"[mcp.it]\nurl = 'http://127.0.0.1:{port}/mcp'"


def check_everything(bot: Assistant) -> None:
    has(bot.call("mcp", {"server": "it"}), "it__echo", "it__get-sum")
    has(bot.call("mcp", {"tool": "it__echo", "arguments": {"message": "é 日本"}}), "Echo: é 日本")
    has(bot.call("it__get-sum", {"a": 40, "b": 2}), "42")
    require("it__echo" in bot.model.requests[-1].tools, "its tools were not offered")
    has(bot.call("it__get-sum", {"a": "40", "B": "2.5"}), "42.5")
    has(bot.call("it__get-sum", {"a": "many"}), "validation")
    has(bot.call("it__get-structured-content", {"location": "Chicago"}), "temperature")
    has(bot.call("it__get-structured-content", {"location": "new york"}), "temperature")
    has(bot.call("it__trigger-long-running-operation", {"duration": 1, "steps": 3}), "completed")
    picture = re.findall(r"Saved as ([^]\s]+)", bot.call("it__get-tiny-image", {}))[0]
    require((bot.workspace / picture).read_bytes().startswith(b"\x89PNG"), f"{picture} is no PNG")


def main() -> None:
    with assistant(local(EVERYTHING, "stdio")) as bot:
        bot.call("read", {"path": "."})
        require(not bot.children(), "the server was started before its first use")
        check_everything(bot)
        has(bot.call("it__get-env", {}), '"COLOUR": "green"', "home-main.mcp.it")
        eventually(lambda: not bot.children(), "the idle server was not stopped")
        has(bot.call("it__echo", {"message": "again"}), "Echo: again")
        ok("server-everything over stdio: confined, stopped when idle and started again")

    server, variables = ["node", EVERYTHING, "streamableHttp"], {"PORT": "3001"}
    with assistant(remote(3001)) as bot:
        with listening(server, 3001, variables):
            check_everything(bot)
        with listening(server, 3001, variables):
            has(bot.call("it__echo", {"message": "again"}), "Echo: again")
        has(bot.call("it__echo", {"message": "nobody"}), "cannot connect")
        ok("server-everything over streamable HTTP, also after the server's restart")

    with listening(["node", STATELESS, "3002"], 3002, {}):
        for settings in (local(STATELESS), remote(3002)):
            with assistant(settings) as bot:
                has(bot.call("it__shout", {"word": "peas"}), "PEAS")
    ok("a server that speaks only the stateless protocol, over both transports")


if __name__ == "__main__":
    main()
