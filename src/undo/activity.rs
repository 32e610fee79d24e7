//! When a command cannot have changed anything, because all of its threads were asleep.
//!
//! The kernel does not tell an ordinary user who wrote a file. But it counts how often each thread has run.

use std::collections::VecDeque;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::types::UnixMs;

const MOST_THREADS: usize = 64;
const MOST_SLEEPS: usize = 64;

#[derive(Default)]
pub struct Activity {
    /// The process that all of the command's processes descend from.
    pub supervisor: Option<u32>,
    /// When its turn ended and left it running.
    pub left: Option<UnixMs>,
    /// The counts that were seen when the last sleep began, while it lasts.
    counts: Option<u64>,
    sleeps: VecDeque<(UnixMs, UnixMs)>,
}

impl Activity {
    pub fn sample(&mut self) {
        let (start, counts) = (UnixMs::now(), self.supervisor.and_then(counts_if_asleep));
        let earlier = std::mem::replace(&mut self.counts, counts);
        match self.sleeps.back_mut() {
            _ if counts.is_none() => {}
            Some((_, end)) if earlier == counts => *end = start,
            _ => {
                self.sleeps.retain(|(from, to)| from < to);
                self.sleeps.drain(..(self.sleeps.len() + 1).saturating_sub(MOST_SLEEPS));
                self.sleeps.push_back((UnixMs::now(), start));
            }
        }
    }

    pub fn slept_through(&mut self, from: UnixMs, to: UnixMs) -> bool {
        if self.counts.is_some() && self.sleeps.back().is_some_and(|(start, end)| *start <= from && *end < to) {
            self.sample();
        }
        self.sleeps.iter().any(|(start, end)| *start <= from && to <= *end)
    }

    /// A supervisor ends after all of its command.
    pub fn is_alive(&self) -> bool {
        let status = self.supervisor.and_then(|pid| fs::read_to_string(format!("/proc/{pid}/status")).ok());
        let parent = format!("\nPPid:\t{}\n", std::process::id());
        status.is_some_and(|status| status.contains(&parent) && !status.contains("\nState:\tZ"))
    }
}

/// `None` if a thread is awake, or if that cannot be known.
fn counts_if_asleep(supervisor: u32) -> Option<u64> {
    let (mut waiting, mut counts, mut threads) = (vec![supervisor], DefaultHasher::new(), 0);
    while let Some(pid) = waiting.pop() {
        for thread in fs::read_dir(format!("/proc/{pid}/task")).ok()? {
            let thread = thread.ok()?.path();
            let status = fs::read_to_string(thread.join("status")).ok()?;
            threads += 1;
            if threads > MOST_THREADS || !["\nState:\tS", "\nState:\tZ"].iter().any(|state| status.contains(state)) {
                return None;
            }
            (&thread, status.split_once("\nvoluntary_ctxt_switches:")?.1).hash(&mut counts);
            let children = fs::read_to_string(thread.join("children")).ok()?;
            waiting.extend(children.split(' ').filter_map(|child| child.parse::<u32>().ok()));
        }
    }
    Some(counts.finish())
}
