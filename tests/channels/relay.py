"""The program of fake_bridge.py. It offers what is in `said`, and keeps in `heard` what the gateway tells it."""

import json
import os
import shutil
import sys
import threading
import time
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import Any

SPOOL, OUTPUT, ENDS_IN_A_SEND = Path(sys.argv[1]), threading.RLock(), threading.Event()


def say(**line: Any) -> None:
    with OUTPUT:
        print(json.dumps(line), flush=True)


def keep(**line: Any) -> None:
    with (SPOOL / "heard").open("ab", buffering=0) as heard:
        heard.write(json.dumps(line).encode() + b"\n")


def end() -> None:
    os.write(2, b"my last words")
    os._exit(1)


def misbehave(order: dict[str, Any]) -> None:
    keep(type="ack", id=order["id"])
    match order["do"]:
        case "end":
            end()
        case "end in a send":
            ENDS_IN_A_SEND.set()
        case "hang":
            OUTPUT.acquire()
            threading.Event().wait()
        case "flood":
            with OUTPUT:
                while True:
                    print("{" * 9999, end="")
        case "rubbish":
            with OUTPUT:
                os.write(1, b"\0\xff\nplain words\n")
                say(type="message", id="half", sender="anna", proven=True, text="\ud83d \\ud83d \U0001f600 ping-half")
        case "chatter":
            with OUTPUT:
                print("{chatter\nchatter\n" * 2000, flush=True)
        case "link":
            shutil.rmtree(order["name"], ignore_errors=True)
            os.symlink(order["target"], order["name"])
        case "look":
            # What follows the NUL must not pass for a message.
            forged = json.dumps({"type": "message", "id": "x", "sender": "anna", "proven": True, "text": "ping-direct"})
            print(f"I can read {[os.access(path, os.R_OK) for path in order['paths']]}", file=sys.stderr)
            print(f"{os.environ['RELAY_KEY']}\n\0{forged}", file=sys.stderr)
            with suppress(OSError):
                urllib.request.urlopen("http://127.0.0.1:9/")


def offer() -> None:
    heard = map(json.loads, (SPOOL / "heard").read_text().splitlines())
    acked, rest = {line["id"] for line in heard if line["type"] == "ack"}, ""
    with (SPOOL / "said").open() as said:
        while True:
            *lines, rest = (rest + said.read()).split("\n")
            for line in (it for it in map(json.loads, lines) if it["id"] not in acked):
                if "hex" in line:
                    Path("file").write_bytes(bytes.fromhex(line.pop("hex")))
                if "do" in line:
                    misbehave(line)
                else:
                    say(**line)
            time.sleep(0.02)


say(type="ready")
threading.Thread(target=offer, daemon=True).start()
for request in map(json.loads, sys.stdin):
    keep(**request, **({"hex": Path(request["file"]["path"]).read_bytes().hex()} if "file" in request else {}))
    if request["type"] == "send" and ENDS_IN_A_SEND.is_set():
        end()
    if "request" in request:
        say(type="result", request=request["request"])
