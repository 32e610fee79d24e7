"""What peaclaw sends on each model API, held against the types of that provider's own SDK."""

import base64
import importlib
import json
import sys
import typing
from collections import abc
from collections.abc import Callable
from types import UnionType
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from harness import has, ok
from pydantic import TypeAdapter
from sdk import PNG

from model import EVENTS, Api, Model, Reply
from rig import OWNERS, PATIENCE, Provider, require, running, scratch
from server import Exchange, Json
from telegram import Telegram

LEVELS = ("off", "minimal", "low", "medium", "high", "adaptive", "default", "xhigh")


def sdk(path: str) -> Any:
    module, name = path.rsplit(".", 1)
    return getattr(importlib.import_module(module), name)


def misfits(value: Any, kind: Any, place: str = "") -> list[str]:
    """Where `value` departs from a type. The SDKs check no request themselves, and pydantic lets unknown keys pass."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (Required, NotRequired, Annotated):
        return misfits(value, inner[0], place)
    if origin in (Union, UnionType):
        return min((misfits(value, one, place) for one in inner), key=len)
    if hasattr(kind, "__required_keys__") and isinstance(value, dict):
        fields = typing.get_type_hints(kind, include_extras=True)
        needed = {name for name, field in fields.items() if get_origin(field) is Required}
        found = [f"{place}.{name} is missing" for name in needed - value.keys()]
        found += [f"{place}.{name} is unknown" for name in value.keys() - fields.keys()]
        return found + [
            it for name in value.keys() & fields.keys() for it in misfits(value[name], fields[name], f"{place}.{name}")
        ]
    if origin in (list, abc.Iterable, abc.Sequence) and isinstance(value, list):
        return [it for index, item in enumerate(value) for it in misfits(item, inner[0], f"{place}[{index}]")]
    if origin is Literal:
        fits = any(value == one and type(value) is type(one) for one in inner)
    else:
        fits = kind in (object, Any) or type(value) is (origin or kind) or (kind is float and type(value) is int)
    return [] if fits else [f"{place} is {value!r:.60}"]


def typed(path: str) -> Callable[[Json], None]:
    def check(body: Json) -> None:
        require(not misfits(body, sdk(path)), f"{path}: {misfits(body, sdk(path))}")
        for spoilt in ({**body, "surplus": 1}, {**body, "tools": [{**body["tools"][0], "type": 1}]}):
            require(misfits(spoilt, sdk(path)), f"{path} lets a wrong request pass")

    return check


def gemini(body: Json) -> None:
    """Gemini is called through its imitation of Chat Completions, which passes the tools on as its own declarations."""
    for tool in body["tools"]:
        declared = sdk("google.genai.types.FunctionDeclaration").model_validate(tool["function"])
        for name, parameter in (declared.parameters.properties or {}).items():
            require(parameter.type or parameter.any_of, f"{declared.name}.{name} has no type")
            require(parameter.type != "OBJECT" or parameter.properties, f"{declared.name}.{name} is a bare object")


def ollama(body: Json) -> None:
    read = sdk("ollama._types.ChatRequest").model_validate(body)
    # The server takes these two, as real_model.py shows, and the SDK does not know them.
    require(body.keys() - read.model_fields_set == {"truncate", "shift"}, f"unknown fields among {body.keys()}")
    require(
        read.options == body["options"] and body["options"].keys() <= sdk("ollama.Options").model_fields.keys(),
        "options",
    )


class AnyModel(Model):
    """Also answers on Ollama's own API, and keeps every body."""

    def __init__(self) -> None:
        super().__init__()
        self.native: list[Json] = []

    def handle(self, exchange: Exchange) -> None:
        if not exchange.route.startswith("/api/"):
            return super().handle(exchange)
        if exchange.route != "/api/chat":
            return exchange.answer(200, {"models": []})
        self.native.append(json.loads(exchange.raw))
        reply = self.script.pop(0)
        calls = [{"function": {"name": reply.call[0], "arguments": reply.call[1]}}] if reply.call else []
        return exchange.answer(
            200, {"message": {"content": reply.text, "thinking": "Hm.", "tool_calls": calls}, "done": True}
        )


def converse(api: Api, name: str, model_name: str) -> AnyModel:
    """A tool call and a picture at each thinking level, with every tool on offer."""
    telegram, model = Telegram(), AnyModel()
    provider = Provider(api, model.url, context_tokens=200_000, name=name, model=model_name)
    with scratch() as folder, running([sys.argv[1]], folder, provider, telegram, "agent.prompt = 'full'"):
        for level in LEVELS:
            known = len(telegram.sent)
            telegram.say(OWNERS[0], f"/think {level}")
            require(telegram.wait(lambda: len(telegram.sent) > known, PATIENCE), "/think was not answered")  # noqa: B023
            model.script += [Reply(call=("exec", {"command": "echo ran"})), Reply(f"done-{level}.")]
            telegram.send_file(OWNERS[0], "document", base64.b64decode(PNG), "go on")
            require(telegram.expect(f"done-{level}.", OWNERS[0], PATIENCE), f"no answer at the level {level}")
    require(not model.refused, f"the simulator refused {model.refused}")
    return model


def check_simulator(model: Model, path: str) -> None:
    """The events that the other tests rest on are ones that the SDK reads."""
    request, events = model.requests[-1], TypeAdapter(sdk(path))
    for reply in (Reply("words"), Reply(call=("exec", {}))):
        for event in EVENTS[request.api](request, reply, 1):
            if b"[DONE]" not in event and b'"ping"' not in event:
                events.validate_json(event.partition(b"data: ")[2])


def main() -> None:
    responses = typed("openai.types.responses.response_create_params.ResponseCreateParamsStreaming")
    chat = typed("openai.types.chat.completion_create_params.CompletionCreateParamsStreaming")
    messages = typed("anthropic.types.message_create_params.MessageCreateParamsStreaming")
    for api, name, model_name, check, events, marks in (
        (
            Api.RESPONSES,
            "openai",
            "gpt-6",
            responses,
            "openai.types.responses.ResponseStreamEvent",
            ["sealed-", "phase"],
        ),
        (Api.OPENAI, "openai", "gpt-5", chat, "openai.types.chat.ChatCompletionChunk", ["reasoning_effort"]),
        (
            Api.ANTHROPIC,
            "anthropic",
            "claude-opus-5",
            messages,
            "anthropic.types.RawMessageStreamEvent",
            ["sealed-", "xhigh"],
        ),
        (Api.ANTHROPIC, "anthropic", "claude-haiku-4-5", messages, "", ["sealed-", "budget_tokens"]),
        (Api.OPENAI, "gemini", "gemini-flash-latest", gemini, "", ["thought_signature"]),
        (Api.OPENAI, "ollama", "small", ollama, "", ["num_ctx", "tool_name"]),
    ):
        model = converse(api, name, model_name)
        bodies = model.native + [request.body for request in model.requests]
        require(len(bodies) == 2 * len(LEVELS), f"{len(bodies)} requests")
        has(json.dumps(bodies[-1]), PNG, "echo ran", *marks)
        for body in bodies:
            check(body)
        if events:
            check_simulator(model, events)
        ok(f"{name}/{model_name}: {len(bodies)} requests with {len(bodies[-1]['tools'])} tools fit the SDK's types")


if __name__ == "__main__":
    main()
