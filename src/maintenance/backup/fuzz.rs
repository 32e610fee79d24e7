use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::age::Opener;
use super::tar::{self, Member};
use crate::types::fuzz::Check;

/// "hello", under the passphrase "words" with the least work.
const SEALED: &[u8] = include_bytes!("../../../tests/fuzz/samples/hello.age");

pub const CHECKS: &[Check] = &[
    Check { name: "backup-tar", run: archive, samples: &[include_bytes!("../../../tests/fuzz/samples/skill.tar")] },
    Check { name: "age", run: sealed, samples: &[SEALED] },
];

fn members(mut bytes: &[u8]) -> io::Result<Vec<(PathBuf, Vec<u8>)>> {
    let mut found = Vec::new();
    tar::read(&mut bytes, &mut |path, _, content| {
        let mut bytes = Vec::new();
        content.read_to_end(&mut bytes)?;
        found.push((path.to_owned(), bytes));
        Ok(())
    })?;
    Ok(found)
}

fn archive(bytes: &[u8]) -> Option<()> {
    let name: Vec<u8> = bytes.iter().copied().filter(|byte| *byte != 0).take(bytes.len() % 300).collect();
    let (path, mut written) = (Path::new(OsStr::from_bytes(&name)), Vec::new());
    let file = Member::File { size: bytes.len() as u64, mode: 0o644, modified: 0 };
    tar::add(&mut written, path, &file, &mut &*bytes).and_then(|()| tar::end(&mut written)).unwrap();
    assert_eq!(members(&written).unwrap(), [(path.to_owned(), bytes.to_vec())]);
    assert!(members(bytes).ok()?.iter().map(|(_, content)| content.len() + 512).sum::<usize>() < bytes.len());
    Some(())
}

/// Any change to the file is noticed.
fn sealed(bytes: &[u8]) -> Option<()> {
    let mut opened = Vec::new();
    Opener::new(&mut &*bytes, "words").ok()?.read_to_end(&mut opened).ok()?;
    assert_eq!((bytes, &opened[..]), (SEALED, &b"hello"[..]));
    Some(())
}
