use serde_json::Value;

use super::handshake::Connect;
use super::openai;
use crate::gateway::Order;
use crate::testing::fuzz::check::Check;

pub const CHECKS: &[Check] = &[
    Check {
        name: "api-prompt",
        run: prompt,
        samples: &[
            br#"{"messages":[{"role":"system","content":"a"},{"role":"assistant","content":null},{"role":"user","content":
                [{"text":"b"},{"image_url":{"url":"data:image/png;base64,AAAA"}},{"file":{"filename":"c","file_data":"AAAA"}}]}]}"#,
            br#"{"instructions":"a","input":"b"}"#,
        ],
    },
    Check {
        name: "device-proof",
        run: proof,
        samples: &[br#"{"client":{"id":"a","mode":"ui","platform":"iOS"},"scopes":["operator.read"],"auth":{"token":"b"},
            "device":{"signedAt":5,"publicKey":"A6EHv_POEL4dcN0Y50vAmWfk1jCbpQ1fHdyGZBJVMbg",
            "signature":"61n9DvWao2KVXBZhO7Y3HplsThta4zwB2vl_L3mahxl1UGoakS3iOZWYaPRzzsovBNQz_JjEdBudwxJ-h2r1CA"}}"#],
    },
];

/// The model is given something, and not too much.
fn prompt(bytes: &[u8]) -> Option<()> {
    let Order::Prompt(text, files) = openai::order(serde_json::from_slice(bytes).ok()?, true).ok()? else {
        panic!("a prompt became another kind of order")
    };
    assert!(text.len() <= openai::TEXT_BYTES && !(text.is_empty() && files.is_empty()));
    Some(())
}

/// The sample's key has signed for one scope and one challenge, and proves nothing else.
fn proof(bytes: &[u8]) -> Option<()> {
    let request: Value = serde_json::from_slice(bytes).ok()?;
    let connect: Connect = serde_json::from_value(request.clone()).ok()?;
    connect.proven_id("nonce").filter(|id| id.starts_with("56475aa75463474c"))?;
    assert!(connect.proven_id("another").is_none());
    assert!(request["scopes"].as_array()?.iter().all(|scope| scope == "operator.read"));
    Some(())
}
