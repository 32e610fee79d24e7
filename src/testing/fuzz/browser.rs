use std::collections::BTreeMap;

use super::snapshot;
use crate::testing::fuzz::check::{Check, text};
use crate::tools::web::{Span, Window};

pub const CHECKS: &[Check] = &[Check {
    name: "browser-outline",
    run: outline,
    samples: &[br#"{"nodes":[{"nodeId":"1","role":{"value":"RootWebArea"},"childIds":["2","1"]},
        {"nodeId":"2","role":{"value":"button"},"name":{"value":"a\nb"},"backendDOMNodeId":7,"childIds":["3"],
        "properties":[{"name":"pressed","value":{"value":true}}]},
        {"nodeId":"3","role":{"value":"StaticText"},"name":{"value":"c \ud83d"}}]}"#],
}];

/// The outline keeps to its window, and the name of an element, which an owner is asked about, to one short line.
fn outline(bytes: &[u8]) -> Option<()> {
    let (mut window, mut refs) = (Window::new(Span { offset: 0, chars: 20_000, bytes: 20_000 }), BTreeMap::new());
    snapshot::outline(&text(bytes), false, &mut window, &mut refs);
    assert!(window.finish().0.len() <= 20_000);
    assert!(refs.values().all(|name| name.len() < 130 && !name.contains(char::is_control)));
    refs.first_key_value().map(drop)
}
