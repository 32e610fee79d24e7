use std::io::BufReader;

use serde_json::json;

use super::http::event;
use super::session::Heard;
use crate::types::fuzz::Check;

pub const CHECKS: &[Check] = &[Check {
    name: "mcp-stream",
    run: stream,
    samples: &[b": hi\r\ndata: {\"id\":\"a\",\"method\":\"ping\"}\r\n\r\nevent: message\ndata: {\"id\":1,\ndata: \"result\":[]}\n\n"],
}];

fn stream(bytes: &[u8]) -> Option<()> {
    let events = |capacity| {
        let mut source = BufReader::with_capacity(capacity, bytes);
        std::iter::from_fn(|| event(&mut source).ok()?).collect::<Vec<_>>()
    };
    assert_eq!(events(3), events(8192));
    events(8192).iter().find_map(|data| match Heard::sort(data, &json!(1)) {
        Heard::Answer(answer) => {
            assert!(answer["id"] == 1 || answer["id"].is_null());
            Some(())
        }
        Heard::Question { .. } | Heard::Other => None,
    })
}
