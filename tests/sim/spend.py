"""What requests to the model cost, and how much of them a provider's prompt cache would serve."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from os.path import commonprefix

from model import Kind, Request
from rig import Figure

BYTES_PER_TOKEN = 4


def prompt(request: Request) -> bytes:
    """In the order that a provider caches: the tools, and then the messages, with the system prompt first."""
    parts = [*request.body.get("tools", []), *request.body["messages"]]
    return "".join(json.dumps(part, ensure_ascii=False, separators=(",", ":")) for part in parts).encode()


def previous(request: Request, earlier: Sequence[Request]) -> Request | None:
    """A request does not name its session, so that is told by its first message."""
    if all(step.kind is Kind.USER for step in request.steps):
        return None
    return next((other for other in reversed(earlier) if other.steps[0] == request.steps[0]), None)


@dataclass
class Call:
    size: int
    cached: int
    # It does not begin with the whole of its session's previous request.
    has_changed: bool

    @classmethod
    def of(cls, request: Request, earlier: Sequence[Request]) -> "Call":
        other = previous(request, earlier)
        now, before = prompt(request), prompt(other) if other else b""
        return cls(len(now), len(commonprefix([now, before])), not now.startswith(before))


COLUMNS = ["model calls", "tokens", "% from a warm cache", "% from a cold one", "calls that changed the prefix"]


def cost(name: str, requests: Sequence[Request], first: int) -> Figure:
    """Of the requests from `first` on. A cold cache has lost those before them."""
    warm, cold = (
        [Call.of(requests[at], requests[since:at]) for at in range(first, len(requests))] for since in (0, first)
    )
    size = sum(call.size for call in warm)
    shares = [round(100 * sum(call.cached for call in calls) / size) if size else None for calls in (warm, cold)]
    return Figure(name, [len(warm), size // BYTES_PER_TOKEN], beside=[*shares, sum(call.has_changed for call in warm)])
