use std::io::Read;

use super::age::Opener;
use crate::testing::fuzz::check::Check;

/// "hello", under the passphrase "words" with the least work.
const SEALED: &[u8] = include_bytes!("../../../tests/fuzz/samples/hello.age");

pub const CHECKS: &[Check] = &[Check { name: "age", run: sealed, samples: &[SEALED] }];

/// Any change to the file is noticed.
fn sealed(bytes: &[u8]) -> Option<()> {
    let mut opened = Vec::new();
    Opener::new(&mut &*bytes, "words").ok()?.read_to_end(&mut opened).ok()?;
    assert_eq!((bytes, &opened[..]), (SEALED, &b"hello"[..]));
    Some(())
}
