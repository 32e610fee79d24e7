use super::headers::HeaderArguments;
use super::wire::{Incoming, Listed};
use crate::testing::fuzz::check::Check;

pub const CHECKS: &[Check] = &[Check {
    name: "mcp-message",
    run: message,
    samples: &[
        br#"{"id":1,"result":{"name":"a","inputSchema":{"properties":{"name":{"type":"string","x-mcp-header":"N"}}}}}"#,
    ],
}];

/// An answer is read as a tool, and then as that tool's arguments.
fn message(bytes: &[u8]) -> Option<()> {
    let Incoming::Answer(answer) = Incoming::parse(bytes, Some(1)) else { return None };
    assert!(matches!(Incoming::parse(bytes, Some(2)), Incoming::Other));
    let json = answer.ok()?;
    let tool: Listed = serde_json::from_str(json.get()).ok()?;
    let headers = HeaderArguments::of(&tool.input_schema).ok()?.headers(&serde_json::from_str(json.get()).ok()?);
    assert!(headers.iter().all(|(name, value)| !format!("{name}{value}").contains(|c| !matches!(c, ' '..='~'))));
    Some(())
}
