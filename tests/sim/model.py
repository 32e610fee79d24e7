"""A scripted model behind OpenAI's Chat Completions and Responses APIs and Anthropic's Messages API.

It answers `ping-X` with `pong-X.`. For `run-X` it first has `exec` run its command, and adds the output to that answer.
Replies in its `script` come first.
"""

import itertools
import json
import re
import ssl
import time
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import Any

from server import Exchange, Json, Service

RECALLED = re.compile(r"\n\[From your memory.*?\[End of memory\]", re.DOTALL)


class Api(StrEnum):
    OPENAI = "openai"
    RESPONSES = "openai-responses"
    ANTHROPIC = "anthropic"


class Kind(Enum):
    USER = auto()
    ASSISTANT = auto()
    RESULT = auto()


@dataclass
class Step:
    kind: Kind
    text: str
    call_ids: list[str] = field(default_factory=list)


@dataclass
class Reply:
    """Text, or a call of a tool with its arguments."""

    text: str = ""
    call: tuple[str, Json] | None = None


def flat(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(flat(part.get("text") or part.get("content")) for part in content)
    return content or ""


def steps_of(message: Json) -> list[Step]:
    role, content = message["role"], message.get("content")
    parts = content if isinstance(content, list) else [{"type": "text", "text": content or ""}]
    if role in ("system", "developer"):
        return []
    if role == "tool":
        return [Step(Kind.RESULT, flat(content), [message["tool_call_id"]])]
    if role == "assistant":
        calls = message.get("tool_calls") or [part for part in parts if part["type"] == "tool_use"]
        return [Step(Kind.ASSISTANT, flat(content), [call["id"] for call in calls])]
    return [
        Step(Kind.RESULT, flat([part]), [part["tool_use_id"]])
        if part["type"] == "tool_result"
        else Step(Kind.USER, flat([part]))
        for part in parts
    ]


def steps_of_items(items: list[Json]) -> list[Step]:
    steps: list[Step] = []
    for item in items:
        match item.get("type", "message"):
            case "message":
                steps += steps_of(item)
            case "function_call" if steps and steps[-1].kind is Kind.ASSISTANT:
                steps[-1].call_ids.append(item["call_id"])
            case "function_call":
                steps.append(Step(Kind.ASSISTANT, "", [item["call_id"]]))
            case "function_call_output":
                steps.append(Step(Kind.RESULT, flat(item["output"]), [item["call_id"]]))
    return steps


class Request:
    """One model call, read the same way for every API. `said` and `results` cover the turn under way."""

    def __init__(self, api: Api, raw: bytes) -> None:
        self.at = time.monotonic()
        self.api, self.size, self._cache_marks = api, len(raw), raw.count(b'"cache_control":')
        self.body: Json = json.loads(raw)
        self.tools: list[str] = [tool.get("function", tool)["name"] for tool in self.body.get("tools") or []]
        self.steps = [step for message in self.body.get("messages", []) for step in steps_of(message)]
        self.steps += steps_of_items(self.body.get("input", []))
        answers = (i for i, step in enumerate(self.steps) if step.kind is Kind.ASSISTANT and not step.call_ids)
        turn = self.steps[max(answers, default=-1) + 1 :]
        message = "\n".join(step.text for step in turn if step.kind is Kind.USER)
        self.said, self.recalled = RECALLED.sub("", message), "".join(RECALLED.findall(message))
        self.results = [step.text for step in turn if step.kind is Kind.RESULT]

    def fault(self) -> str | None:
        """Why the real service would answer 400, if it would."""
        faults = {
            Api.OPENAI: self._chat_fault,
            Api.RESPONSES: self._responses_fault,
            Api.ANTHROPIC: self._anthropic_fault,
        }
        return self._unpaired() or faults[self.api]()

    def _chat_fault(self) -> str | None:
        if (
            self.tools
            and re.match(r"gpt-(5\.[6-9]|[6-9])", self.body["model"])
            and self.body.get("reasoning_effort") != "none"
        ):
            return "Function tools with reasoning_effort are not supported. Use /v1/responses or set it to 'none'."
        return None

    def _responses_fault(self) -> str | None:
        if unknown := {"messages", "max_tokens", "max_completion_tokens", "reasoning_effort"} & self.body.keys():
            return f"Unsupported parameter: '{unknown.pop()}'."
        if any(item.get("type") == "reasoning" and not item.get("encrypted_content") for item in self.body["input"]):
            return "Item not found. Items are not persisted when `store` is set to false."
        return None

    def _unpaired(self) -> str | None:
        waiting: set[str] = set()
        for step in self.steps:
            if step.kind is Kind.RESULT:
                if step.call_ids[0] not in waiting:
                    return f"tool result {step.call_ids[0]} answers no tool call in the previous message"
                waiting.remove(step.call_ids[0])
            elif waiting:
                break
            else:
                waiting = set(step.call_ids)
        return f"tool calls without a result right after them: {sorted(waiting)}" if waiting else None

    def _anthropic_fault(self) -> str | None:
        if "max_tokens" not in self.body:
            return "max_tokens: Field required"
        if self._cache_marks > 4:
            return "A maximum of 4 blocks with cache_control may be provided"
        for content in (message.get("content") for message in self.body["messages"]):
            blocks = content if isinstance(content, list) else []
            if not content or any(block["type"] == "text" and not block["text"].strip() for block in blocks):
                return "messages: text content blocks must be non-empty"
        return None


def event(data: Json, name: str | None = None) -> bytes:
    head = f"event: {name}\n" if name else ""
    return f"{head}data: {json.dumps(data, ensure_ascii=False, separators=(',', ':'))}\n\n".encode()


def slices(text: str, size: int = 24) -> list[str]:
    return [text[i : i + size] for i in range(0, len(text), size)]


def openai_events(request: Request, reply: Reply, number: int) -> list[bytes]:
    head = {"id": f"chatcmpl-{number}", "object": "chat.completion.chunk", "created": 0, "model": request.body["model"]}
    deltas: list[Json] = [{"role": "assistant", "content": ""}]
    deltas += [{"content": piece} for piece in slices(reply.text)]
    if reply.call:
        function = {"name": reply.call[0], "arguments": ""}
        call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
        deltas.append({"tool_calls": [call]})
        arguments = slices(json.dumps(reply.call[1]))
        deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} for piece in arguments]
    choices: list[Json] = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": "tool_calls" if reply.call else "stop"})
    events = [event({**head, "choices": [choice]}) for choice in choices]
    if (request.body.get("stream_options") or {}).get("include_usage"):
        used = {"prompt_tokens": request.size // 4, "completion_tokens": len(reply.text) // 4 + 1}
        events.append(event({**head, "choices": [], "usage": {**used, "total_tokens": sum(used.values())}}))
    return [*events, b"data: [DONE]\n\n"]


def responses_events(request: Request, reply: Reply, number: int) -> list[bytes]:
    """Reasoning comes first, encrypted, as it does from a model that stores nothing."""
    reasoning: Json = {
        "type": "reasoning",
        "id": f"rs_{number}",
        "summary": [],
        "encrypted_content": f"sealed-{number}",
    }
    part = {"type": "output_text", "text": reply.text, "annotations": []}
    item: Json = {
        "type": "message",
        "id": f"msg_{number}",
        "role": "assistant",
        "status": "completed",
        "content": [part],
    }
    begun: Json = {**item, "content": []}
    delta: Json = {"type": "response.output_text.delta", "content_index": 0, "logprobs": []}
    if reply.call:
        item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", "name": reply.call[0]}
        begun, item = {**item, "arguments": ""}, {**item, "arguments": json.dumps(reply.call[1])}
        delta = {"type": "response.function_call_arguments.delta"}
    used: Json = {"input_tokens": request.size // 4, "output_tokens": len(reply.text) // 4 + 1}
    used["total_tokens"] = sum(used.values())
    used["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    used["output_tokens_details"] = {"reasoning_tokens": 0}
    response: Json = {"id": f"resp_{number}", "object": "response", "created_at": 0, "model": request.body["model"]}
    response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    pieces = slices(item.get("arguments", reply.text))
    events: list[Json] = [
        {"type": "response.created", "response": {**response, "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": {**reasoning, "encrypted_content": None}},
        {"type": "response.output_item.done", "output_index": 0, "item": reasoning},
        {"type": "response.output_item.added", "output_index": 1, "item": begun},
        *({**delta, "output_index": 1, "item_id": item["id"], "delta": piece} for piece in pieces),
        {"type": "response.output_item.done", "output_index": 1, "item": item},
        {
            "type": "response.completed",
            "response": {**response, "status": "completed", "output": [reasoning, item], "usage": used},
        },
    ]
    return [event({**data, "sequence_number": at}, data["type"]) for at, data in enumerate(events)]


def anthropic_events(request: Request, reply: Reply, number: int) -> list[bytes]:
    block: Json = {"type": "text", "text": ""}
    deltas = [{"type": "text_delta", "text": piece} for piece in slices(reply.text)]
    if reply.call:
        block = {"type": "tool_use", "id": f"call_{number}", "name": reply.call[0], "input": {}}
        pieces = ["", *slices(json.dumps(reply.call[1]))]
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    used = {"input_tokens": request.size // 4, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": request.body["model"]}
    stop = {"stop_reason": "tool_use" if reply.call else "end_turn", "stop_sequence": None}
    events: list[Json] = [
        {"type": "message_start", "message": {**message, "content": [], "stop_reason": None, "usage": used}},
        {"type": "ping"},
    ]
    blocks = [(block, deltas)]
    if request.body.get("thinking", {}).get("type") in ("adaptive", "enabled"):
        thought = [
            {"type": "thinking_delta", "thinking": "Hm."},
            {"type": "signature_delta", "signature": f"sealed-{number}"},
        ]
        blocks.insert(0, ({"type": "thinking", "thinking": "", "signature": ""}, thought))
    for index, (begun, additions) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": begun})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in additions]
        events.append({"type": "content_block_stop", "index": index})
    events += [
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": len(reply.text) // 4 + 1}},
        {"type": "message_stop"},
    ]
    return [event(data, data["type"]) for data in events]


ROUTES = {"/v1/chat/completions": Api.OPENAI, "/v1/responses": Api.RESPONSES, "/v1/messages": Api.ANTHROPIC}
EVENTS = {Api.OPENAI: openai_events, Api.RESPONSES: responses_events, Api.ANTHROPIC: anthropic_events}


class Model(Service):
    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.command = "echo ran"
        self.script: list[Reply] = []
        self.requests: list[Request] = []
        self.chores: list[Request] = []
        self._numbers = itertools.count(1)
        super().__init__(tls)

    def handle(self, exchange: Exchange) -> None:
        if exchange.route == "/v1/models":
            return exchange.answer(200, {"object": "list", "data": [{"id": "sim", "object": "model"}]})
        if exchange.command != "POST" or exchange.route not in ROUTES:
            return self._refuse(exchange, 404, f"no such route: {exchange.command} {exchange.route}")
        request = Request(ROUTES[exchange.route], exchange.raw)
        # These come at any moment, so they take nothing from a script.
        is_chore = b"records, between its conversations" in exchange.raw
        (self.chores if is_chore else self.requests).append(request)
        if fault := request.fault():
            return self._refuse(exchange, 400, fault)
        if not request.body.get("stream"):
            return self._refuse(exchange, 400, "this simulator only streams")
        if is_chore:
            return exchange.stream(EVENTS[request.api](request, self._chore(request), next(self._numbers)))
        self._answer(exchange, request)

    def _chore(self, request: Request) -> Reply:
        return Reply("END" if "<notes>" in request.said else "NO_REPLY")

    def _answer(self, exchange: Exchange, request: Request) -> None:
        exchange.stream(EVENTS[request.api](request, self._reply(request), next(self._numbers)))

    def _refuse(self, exchange: Exchange, status: int, message: str) -> None:
        self.refused.append(message)
        exchange.answer(status, {"type": "error", "error": {"type": "invalid_request_error", "message": message}})

    def _reply(self, request: Request) -> Reply:
        if self.script:
            return self.script.pop(0)
        if (runs := re.findall(r"run-(\w+)", request.said)) and "exec" in request.tools:
            if not request.results:
                return Reply(call=("exec", {"command": self.command}))
            return Reply(f"pong-{runs[-1]}.\n```\n{request.results[-1]}\n```")
        pings = dict.fromkeys(re.findall(r"ping-(\w+)", request.said))
        return Reply(" ".join(f"pong-{tag}." for tag in pings) or "ok")
