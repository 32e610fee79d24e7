use super::call::Stream;
use super::failure::Failure;
use super::think_tags::ThinkTags;
use crate::config::Api;
use crate::types::fuzz::{Check, pieces, text, text_pieces};
use crate::types::{Block, ModelRef};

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

pub const CHECKS: &[Check] = &[
    Check { name: "openai-stream", run: |bytes| stream(Api::OpenAi, bytes), samples: OPENAI },
    Check { name: "anthropic-stream", run: |bytes| stream(Api::Anthropic, bytes), samples: &[ANTHROPIC] },
    Check {
        name: "think-tags",
        run: think_tags,
        samples: &[b" \n<think>a < b</think>\n\n yes <think>", b"  <thin ice"],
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

fn stream(api: Api, bytes: &[u8]) -> Option<()> {
    let read = |pieces: &mut dyn Iterator<Item = &[u8]>| {
        let mut stream = Stream::new(api);
        let pushed = pieces.map(|piece| stream.push(piece)).find(Result::is_err);
        let failure = pushed.unwrap_or_else(|| stream.finish()).err().map(|failure| failure.detail);
        (failure, stream.draft)
    };
    let ((failure, mut whole), (other_failure, cut)) = (read(&mut [bytes].into_iter()), read(&mut pieces(bytes)));
    assert_eq!((&failure, &whole.blocks, &whole.unshown), (&other_failure, &cut.blocks, &cut.unshown));
    let mut ids = Vec::new();
    for block in whole.take_blocks() {
        let Block::Call(call) = block else { continue };
        assert!(!call.id.is_empty() && !ids.contains(&call.id) && !call.arguments.is_empty());
        ids.push(call.id);
    }
    failure.is_none().then_some(())
}

fn think_tags(bytes: &[u8]) -> Option<()> {
    let (text, mut tags) = (text(bytes), ThinkTags::default());
    let shown: String = text_pieces(&text).map(|piece| tags.push(piece)).collect();
    assert_eq!(shown, ThinkTags::default().push(&text));
    assert!(text.ends_with(&shown) && (text.contains('<') || shown.trim() == text.trim()));
    Some(())
}

fn error(bytes: &[u8]) -> Option<()> {
    for status in [None, Some(400), Some(429)] {
        let sentence = Failure::from_body(status, &text(bytes)).sentence(&ModelRef::parse("a/b")?);
        assert!(sentence.len() < 1000 && !sentence.contains('\n'), "{sentence}");
    }
    Some(())
}
