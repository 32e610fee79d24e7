use std::path::{Component, Path};

use super::manifest::{HEAD_BYTES, Manifest};
use super::{archive, bundle, scan};
use crate::testing::fuzz::check::Check;
use crate::types::text;

pub const CHECKS: &[Check] = &[
    Check {
        name: "front-matter",
        run: front_matter,
        samples: &[
            b"---\nname: a\ndescription: Use when: it rains\nmetadata: {openclaw:{requires:{bins:['a',],},},}\n---\nBody",
            b"---\ndescription: >-\n  one\n  two\nuser-invocable: no\nx: &a [*a]\nmetadata:\n  peaclaw:\n    sealed: a.py\n---",
        ],
    },
    Check {
        name: "skill-archive",
        run: unpacked,
        samples: &[
            include_bytes!("../../../tests/fuzz/samples/skill.zip"),
            include_bytes!("../../../tests/fuzz/samples/skill.tar"),
            include_bytes!("../../../tests/fuzz/samples/skill.tgz"),
        ],
    },
];

fn front_matter(bytes: &[u8]) -> Option<()> {
    let manifest = Manifest::parse(bytes, "folder").ok()?;
    assert!(!manifest.description.is_empty() && manifest.name.len() < 70 && !manifest.name.contains(char::is_control));
    assert!(manifest.protected.as_ref().is_none_or(|protected| !protected.script.contains('/')));
    let windows = format!("\u{feff}{}", text::decode(bytes).replace('\n', "\r\n"));
    if windows.len().max(bytes.len()) < HEAD_BYTES {
        assert_eq!(format!("{:?}", Manifest::parse(windows.as_bytes(), "folder").unwrap()), format!("{manifest:?}"));
    }
    Some(())
}

fn unpacked(bytes: &[u8]) -> Option<()> {
    let bundle = archive::unpack(bytes).ok()?.narrowed().ok()?;
    assert!(bundle.size() <= bundle::MAX_BYTES && scan::scan(&bundle).len() <= 12);
    for name in bundle.0.keys() {
        assert!(Path::new(name).components().all(|part| matches!(part, Component::Normal(_))), "{name}");
    }
    Some(())
}
