//! Cutting a document into the passages that a search returns.

use std::io::{self, BufRead, Read};

/// The longest passage, in bytes.
pub const LONGEST: usize = 1200;
/// A passage this long ends with its paragraph.
const ENOUGH: usize = 600;
const HEADING_BYTES: usize = 200;

#[derive(Default)]
pub struct Chunk {
    pub bytes: Vec<u8>,
    pub offset: u64,
    /// Counted from 1.
    pub line: u32,
    /// The heading that it stands under, if that is in an earlier passage.
    pub heading: Vec<u8>,
}

/// Cuts at headings, then at paragraphs, then at lines, then at spaces. Passages do not overlap and the cuts depend on
/// nearby text only, so an edit leaves most of them as they were.
pub struct Chunker<R> {
    reader: R,
    /// A line, or a part of a long one, that has been read and is in no passage yet.
    pending: Vec<u8>,
    offset: u64,
    line: u32,
    mid_line: bool,
    in_code: bool,
    heading: Vec<u8>,
}

impl<R: BufRead> Chunker<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, pending: Vec::new(), offset: 0, line: 1, mid_line: false, in_code: false, heading: Vec::new() }
    }

    pub fn next(&mut self) -> io::Result<Option<Chunk>> {
        let mut chunk = Chunk::default();
        let mut has_body = false;
        loop {
            if !self.pending.ends_with(b"\n") {
                let room = LONGEST - self.pending.len();
                self.reader.by_ref().take(room as u64).read_until(b'\n', &mut self.pending)?;
            }
            let heading = !self.mid_line && !self.in_code && is_heading(&self.pending);
            let room = LONGEST - chunk.bytes.len();
            let fits = self.pending.len() < room || (self.pending.len() == room && self.pending.ends_with(b"\n"));
            let enough = chunk.bytes.len() >= ENOUGH && self.pending.trim_ascii().is_empty();
            let ends = if has_body { heading || !fits || enough } else { room < ENOUGH };
            if self.pending.is_empty() || ends {
                chunk.bytes.truncate(chunk.bytes.trim_ascii_end().len());
                return Ok((!chunk.bytes.is_empty()).then_some(chunk));
            }

            if chunk.bytes.is_empty() {
                (chunk.offset, chunk.line) = (self.offset, self.line);
                chunk.heading = if heading { Vec::new() } else { self.heading.clone() };
            }
            let length = if fits { self.pending.len() } else { break_point(&self.pending[..room]) };
            let part = &self.pending[..length];
            let blank = part.trim_ascii().is_empty();
            if heading {
                self.heading = part[..length.min(HEADING_BYTES)].to_vec();
            }
            if !(blank && chunk.bytes.is_empty()) {
                chunk.bytes.extend_from_slice(part);
            }
            has_body |= !blank && !heading;
            self.in_code ^= !self.mid_line && is_fence(part);
            self.mid_line = !part.ends_with(b"\n");
            self.line = self.line.saturating_add(u32::from(!self.mid_line));
            self.offset += length as u64;
            self.pending.drain(..length);
        }
    }
}

fn is_heading(line: &[u8]) -> bool {
    let level = line.iter().take_while(|byte| **byte == b'#').count();
    (1..=6).contains(&level) && line.get(level).is_some_and(u8::is_ascii_whitespace)
}

fn is_fence(line: &[u8]) -> bool {
    let line = line.trim_ascii_start();
    line.starts_with(b"~~~") || line.strip_prefix(b"```").is_some_and(|rest| !rest.ends_with(b"```\n"))
}

/// Where to cut a line that is too long: after a space, or else before a character's first byte.
fn break_point(line: &[u8]) -> usize {
    let half = line.len() / 2;
    let after_space = line[half..].iter().rposition(|byte| *byte == b' ').map(|at| at + 1);
    let before_character = || line[half..].iter().rposition(|byte| byte & 0xc0 != 0x80);
    after_space.or_else(before_character).map_or(line.len(), |at| half + at)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(text: &str) -> Vec<Chunk> {
        let mut chunker = Chunker::new(text.as_bytes());
        std::iter::from_fn(|| chunker.next().unwrap()).collect()
    }

    #[test]
    fn a_heading_starts_a_passage_but_not_in_code() {
        let chunks = cut("\n# Home\n## Wifi\nkey\n```\n# comment\n```\n\n## Car\r\nblue\r\n");
        let seen: Vec<_> = chunks.iter().map(|chunk| (chunk.line, str::from_utf8(&chunk.bytes).unwrap())).collect();
        assert_eq!(seen, [(2, "# Home\n## Wifi\nkey\n```\n# comment\n```"), (9, "## Car\r\nblue")]);
    }

    #[test]
    fn a_long_section_passes_its_heading_on() {
        let chunks = cut(&format!("# Boiler\n{}", "Some words about it.\n\n".repeat(50)));
        assert!(chunks[0].heading.is_empty());
        assert_eq!(chunks[1].heading, b"# Boiler\n");
    }

    #[test]
    fn any_text_is_covered_once_by_bounded_passages() {
        let parts = ["word ", "\n", "\n\n", "# Title\n", "猫", "é", "```\n", "x", " ", "\r\n", "# "];
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let text: String = (0..random.usize(..30))
                .map(|_| parts[random.usize(..parts.len())].repeat(1 << random.usize(..11)))
                .collect();
            let mut end = 0;
            for chunk in cut(&text) {
                let start = chunk.offset as usize;
                assert!(chunk.bytes.len() <= LONGEST && text[end..start].trim().is_empty(), "seed {seed}");
                end = start + chunk.bytes.len();
                assert_eq!(str::from_utf8(&chunk.bytes), Ok(&text[start..end]), "seed {seed}");
                assert_eq!(chunk.line as usize, 1 + text[..start].matches('\n').count(), "seed {seed}");
            }
            assert!(text[end..].trim().is_empty(), "seed {seed}");
        }
    }
}
