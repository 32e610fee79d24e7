//! Saving a stream that may be large and slow.

use std::io::{self, Read, Write};

use super::Workspace;
use crate::host::disk;
use crate::types::text;

const DRAFT_PREFIX: &str = ".part-";
const DRAFT_CODE: usize = 8;

pub(super) fn draft_name() -> String {
    format!("{DRAFT_PREFIX}{}", text::random_code(DRAFT_CODE))
}

pub(super) fn is_draft(name: &[u8]) -> bool {
    let is_code = |code: &[u8]| code.len() == DRAFT_CODE && code.iter().all(|c| matches!(c, b'A'..=b'Z' | b'2'..=b'9'));
    name.strip_prefix(DRAFT_PREFIX.as_bytes()).is_some_and(is_code)
}

impl Workspace {
    /// Saves `source` as `name` in this folder, whole or not at all. Its draft has a name of its own, so that no other
    /// write waits for it.
    pub fn save(&self, name: &str, source: &mut dyn Read, limit: u64) -> io::Result<()> {
        let (entry, draft) = (self.walk(name, super::Last::Keep)?, draft_name());
        disk::replace_in(&entry.folder, draft.as_ref(), &entry.name, 0o666, &mut |file| {
            self.hand_over(file);
            let (mut buffer, mut size) = (vec![0; 32 << 10], 0);
            while let length @ 1.. = source.read(&mut buffer)? {
                size += length as u64;
                if size > limit {
                    return Err(io::ErrorKind::FileTooLarge.into());
                }
                file.write_all(&buffer[..length])?;
            }
            Ok(())
        })
    }
}
