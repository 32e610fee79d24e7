use super::call::Stream;
use super::dialect::Wire;
use super::failure::Failure;
use super::{listing, markup};
use crate::testing::fuzz::check::{Check, pieces, text};
use crate::types::{Block, ModelRef, ToolSpec, arguments};

const OPENAI: &[&[u8]] = &[
    br#"data: {"choices":[{"delta":{"content":"<think>a</think>Hi","reasoning":"r","reasoning_details":[{"type":"reasoning.text","text":"t","index":0}]}}]}

: ping
data: {"choices":[{"delta":{"tool_calls":[{"index":0,"id":"a","function":{"name":"exec","arguments":"{\"n\""}}]}}]}
data: {"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":":1}"}}]},"finish_reason":"stop"}]}

data: {"usage":{"prompt_tokens":9,"completion_tokens":2,"total_tokens":12,"prompt_tokens_details":{"cached_tokens":4}}}

data: [DONE]
"#,
    br#"{"choices":[{"message":{"content":[{"type":"text","text":"Hi"}]}}]}"#,
    b"data: {\"choices\": [\r\ndata: {\"delta\": {}},\r\ndata: {}]}\r\n\r\n",
];
const ANTHROPIC: &[u8] = br#"event: message_start
data: {"type":"message_start","message":{"usage":{"input_tokens":9,"cache_read_input_tokens":4,"cache_creation_input_tokens":1}}}

data: {"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}

data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"Hi"}}

data: {"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"a","name":"exec","input":{}}}

data: {"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"{}"}}

data: {"type":"content_block_stop","index":1}

data: {"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":2}}

data: {"type":"message_stop"}
"#;
const RESPONSES: &[u8] = br#"data: {"type":"response.output_item.added","output_index":0,"item":{"type":"reasoning","id":"r"}}

data: {"type":"response.output_text.delta","item_id":"m","delta":"Hi"}

data: {"type":"response.output_item.done","output_index":2,"item":{"type":"function_call","call_id":"a","name":"exec","arguments":"{}"}}

data: {"type":"response.completed","response":{"output":[{"type":"reasoning","encrypted_content":"x"}],"usage":{"input_tokens":9,"cost":0.1}}}
"#;
const OLLAMA: &[u8] = br#"{"message":{"thinking":"hm","content":"Hi"},"done":false}
{"message":{"tool_calls":[{"function":{"name":"exec","arguments":{"n":1}}}]},"done":true,"eval_count":2}
"#;

pub const CHECKS: &[Check] = &[
    Check { name: "openai-stream", run: |bytes| stream(Wire::Chat, bytes), samples: OPENAI },
    Check { name: "anthropic-stream", run: |bytes| stream(Wire::Anthropic, bytes), samples: &[ANTHROPIC] },
    Check { name: "responses-stream", run: |bytes| stream(Wire::Responses, bytes), samples: &[RESPONSES] },
    Check { name: "ollama-stream", run: |bytes| stream(Wire::Ollama, bytes), samples: &[OLLAMA] },
    Check {
        name: "model-markup",
        run: markup,
        samples: &[
            b" \n<think>a < b</think>\n\n yes <think>",
            b"  <thin ice",
            b"a</thought>`<tool_call>`\n<tool_call>{",
        ],
    },
    Check { name: "call-arguments", run: mended, samples: &[b"{}{\"a\":[\"1\n\\\"\",],}"] },
    Check {
        name: "model-list",
        run: list,
        samples: &[
            br#"{"data":[7,{"id":"models/m","context_length":9000,"pricing":{"prompt":"0.5","completion":1}}]}"#,
        ],
    },
    Check {
        name: "model-error",
        run: error,
        samples: &[
            br#"{"error":{"code":400,"message":"This model's maximum context length is 8,192 tokens"}}"#,
            br#"[{"error":{"type":"rate_limit_error","message":"Please try again in 1.5s"}}]"#,
        ],
    },
];

fn stream(wire: Wire, bytes: &[u8]) -> Option<()> {
    let read = |pieces: &mut dyn Iterator<Item = &[u8]>| {
        let mut stream = Stream::new(wire);
        let pushed = pieces.map(|piece| stream.push(piece)).find(Result::is_err);
        let failure = pushed.unwrap_or_else(|| stream.finish()).err().map(|failure| failure.detail);
        (failure, stream.draft)
    };
    let ((failure, mut whole), (other_failure, cut)) = (read(&mut [bytes].into_iter()), read(&mut pieces(bytes)));
    assert_eq!((&failure, &whole.blocks), (&other_failure, &cut.blocks));
    let mut ids = Vec::new();
    for block in whole.take_blocks(&[]) {
        let Block::Call(call) = block else { continue };
        assert!(!call.id.is_empty() && !ids.contains(&call.id) && !call.arguments.is_empty());
        ids.push(call.id);
    }
    failure.is_none().then_some(())
}

fn markup(bytes: &[u8]) -> Option<()> {
    let (text, tools) =
        (text(bytes), [ToolSpec { name: "t".into(), description: String::new(), parameters: String::new() }]);
    for more_may_come in [true, false] {
        let shown = markup::clean(&text, &tools, more_may_come).text;
        assert!(shown.len() <= text.len() && (text.contains(['<', '[', '◁', '{']) || shown.trim() == text.trim()));
    }
    Some(())
}

fn mended(bytes: &[u8]) -> Option<()> {
    let mended = arguments::mended(&text(bytes))?;
    assert!(serde_json::from_str::<serde_json::Value>(&mended).is_ok_and(|value| value.is_object()));
    Some(())
}

fn error(bytes: &[u8]) -> Option<()> {
    for status in [None, Some(400), Some(429)] {
        let sentence = Failure::from_body(status, &text(bytes)).sentence(&ModelRef::parse("a/b")?);
        assert!(sentence.len() < 1000 && !sentence.contains('\n'), "{sentence}");
    }
    Some(())
}

/// Names become buttons.
fn list(bytes: &[u8]) -> Option<()> {
    let models = listing::read(&text(bytes)).ok()?;
    for listing::Listed { name, window, .. } in &models {
        assert!(name.len() <= listing::LONGEST_NAME && !name.contains(char::is_control) && *window != Some(0));
    }
    models.first().map(drop)
}
