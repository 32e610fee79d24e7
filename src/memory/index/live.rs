//! Which chunks still exist.

use serde::{Deserialize, Serialize};

/// Chunks are numbered as they come and no number is used twice, so the set is a few runs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Live {
    /// Sorted, each from its first chunk to the one after its last.
    runs: Vec<(u32, u32)>,
    next: u32,
}

impl Live {
    /// Numbers a new chunk.
    pub fn add(&mut self) -> Option<u32> {
        let chunk = self.next;
        self.next = chunk.checked_add(1)?;
        match self.runs.last_mut() {
            Some((_, end)) if *end == chunk => *end = self.next,
            _ => self.runs.push((chunk, self.next)),
        }
        Some(chunk)
    }

    pub fn remove(&mut self, chunk: u32) {
        let at = self.run_reaching(chunk);
        let Some(&(start, end)) = self.runs.get(at).filter(|(start, _)| *start <= chunk) else { return };
        self.runs.remove(at);
        for (start, end) in [(chunk + 1, end), (start, chunk)] {
            if start < end {
                self.runs.insert(at, (start, end));
            }
        }
    }

    /// The number after the last that was given out.
    pub fn end(&self) -> u32 {
        self.next
    }

    pub fn contains(&self, chunk: u32) -> bool {
        self.first_from(chunk) == Some(chunk)
    }

    pub fn first_from(&self, chunk: u32) -> Option<u32> {
        self.runs.get(self.run_reaching(chunk)).map(|(start, _)| chunk.max(*start))
    }

    pub fn count_from(&self, chunk: u32) -> u32 {
        self.runs.iter().map(|(start, end)| end.saturating_sub(chunk.max(*start))).sum()
    }

    fn run_reaching(&self, chunk: u32) -> usize {
        self.runs.partition_point(|(_, end)| *end <= chunk)
    }
}
