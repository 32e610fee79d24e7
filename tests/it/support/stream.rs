//! A well-formed reply as the events of each API.

use serde_json::{Value, json};

use super::{Api, Request};

pub(super) struct ToolCall<'a> {
    pub id: String,
    pub name: &'a str,
    pub arguments: String,
}

pub(super) fn events(request: &Request, text: &str, calls: &[ToolCall]) -> Vec<Vec<u8>> {
    let events = match request.api {
        Api::OpenAi => openai(request, text, calls),
        Api::Responses => responses(request, text, calls),
        Api::Anthropic => anthropic(request, text, calls),
    };
    events.into_iter().map(String::into_bytes).collect()
}

fn slices(text: &str) -> Vec<String> {
    text.chars().collect::<Vec<_>>().chunks(24).map(String::from_iter).collect()
}

fn openai(request: &Request, text: &str, calls: &[ToolCall]) -> Vec<String> {
    let mut deltas = vec![json!({"role": "assistant", "content": ""})];
    deltas.extend(slices(text).iter().map(|slice| json!({"content": slice})));
    for (index, call) in calls.iter().enumerate() {
        let function = json!({"name": call.name, "arguments": ""});
        deltas.push(json!({"tool_calls": [{"index": index, "id": call.id, "type": "function", "function": function}]}));
        let more = |slice| json!({"tool_calls": [{"index": index, "function": {"arguments": slice}}]});
        deltas.extend(slices(&call.arguments).into_iter().map(more));
    }
    let chunk = |choices: Value, usage: Value| {
        let kind = "chat.completion.chunk";
        let chunk = json!({"id": "c1", "object": kind, "model": request.model, "choices": choices, "usage": usage});
        format!("data: {chunk}\n\n")
    };
    let choice = |delta, finish| chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish}]), Value::Null);
    let mut events: Vec<_> = deltas.into_iter().map(|delta| choice(delta, None)).collect();
    events.push(choice(json!({}), Some(if calls.is_empty() { "stop" } else { "tool_calls" })));
    if request.body["stream_options"]["include_usage"] == true {
        let (input, output) = (request.tokens(), text.len() / 4 + 1);
        let usage = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output});
        events.push(chunk(json!([]), usage));
    }
    events.push("data: [DONE]\n\n".into());
    events
}

fn anthropic(request: &Request, text: &str, calls: &[ToolCall]) -> Vec<String> {
    let mut blocks = Vec::new();
    if !text.is_empty() {
        blocks.push((json!({"type": "text", "text": ""}), "text_delta", "text", text));
    }
    for call in calls {
        let block = json!({"type": "tool_use", "id": call.id, "name": call.name, "input": {}});
        blocks.push((block, "input_json_delta", "partial_json", &call.arguments));
    }
    let usage = json!({"input_tokens": request.tokens(), "output_tokens": 1});
    let message = json!({"id": "m1", "role": "assistant", "model": request.model, "content": [], "usage": usage});
    let mut events = vec![json!({"type": "message_start", "message": message}), json!({"type": "ping"})];
    for (index, (block, kind, field, content)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        let delta =
            |slice| json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, field: slice}});
        events.extend(slices(content).into_iter().map(delta));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let stop = json!({"stop_reason": if calls.is_empty() { "end_turn" } else { "tool_use" }});
    events.push(json!({"type": "message_delta", "delta": stop, "usage": {"output_tokens": text.len() / 4 + 1}}));
    events.push(json!({"type": "message_stop"}));
    named(&events)
}

/// Reasoning comes first, encrypted, as it does from a model that stores nothing.
fn responses(request: &Request, text: &str, calls: &[ToolCall]) -> Vec<String> {
    let number = request.steps.len();
    let mut reasoning = json!({"type": "reasoning", "id": format!("rs_{number}"), "summary": []});
    if request.body["include"] == json!(["reasoning.encrypted_content"]) {
        reasoning["encrypted_content"] = format!("sealed-{number}").into();
    }
    let mut items = vec![(reasoning, "encrypted_content", "", "")];
    if !text.is_empty() {
        let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
        let message =
            json!({"type": "message", "id": format!("msg_{number}"), "role": "assistant", "content": content});
        items.push((message, "content", "response.output_text.delta", text));
    }
    for ToolCall { id, name, arguments } in calls {
        let call = json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name, "arguments": arguments});
        items.push((call, "arguments", "response.function_call_arguments.delta", arguments));
    }
    let mut events = vec![json!({"type": "response.created", "response": {"status": "in_progress", "output": []}})];
    for (index, (item, streamed, kind, content)) in items.iter().enumerate() {
        let mut begun = item.clone();
        begun[streamed].take();
        events.push(json!({"type": "response.output_item.added", "output_index": index, "item": begun}));
        let delta = |slice| json!({"type": kind, "output_index": index, "item_id": item["id"], "delta": slice});
        events.extend(slices(content).into_iter().map(delta));
        events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
    }
    let output: Vec<_> = items.iter().map(|item| &item.0).collect();
    let usage = json!({"input_tokens": request.tokens(), "output_tokens": text.len() / 4 + 1});
    let response = json!({"status": "completed", "error": null, "output": output, "usage": usage});
    events.push(json!({"type": "response.completed", "response": response}));
    named(&events)
}

fn named(events: &[Value]) -> Vec<String> {
    events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())).collect()
}
