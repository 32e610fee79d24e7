//! Whether a turn has deleted so much that the owner should hear of it.

use std::collections::VecDeque;

use super::step::{self, Change, Modified, Turn, TurnId, Version};

const MANY_FILES: usize = 10;
const MANY_BYTES: u64 = 10_000_000;
/// A file of this size or more that is cut to a tenth counts as deleted.
const WORTH_KEEPING: u64 = 1000;
const REMEMBERED_TURNS: usize = 32;
/// Beyond this many files in one look, a move counts as a deletion.
const MOST_COMPARED: usize = 10_000;

#[derive(Clone)]
pub struct Loss {
    pub turn: Turn,
    pub files: usize,
    pub bytes: u64,
    /// How many of the files have no copy.
    pub unkept: usize,
    has_persona_file: bool,
    /// Whether any had no copy when the owners were told, if they have been.
    told: Option<bool>,
}

#[derive(Default)]
pub struct Losses {
    turns: VecDeque<Loss>,
    /// What this look has found, until it is known what was only moved.
    gone: Vec<Gone>,
    arrived: Vec<u64>,
}

struct Gone {
    fingerprint: u64,
    bytes: u64,
    is_unkept: bool,
    turn: TurnId,
}

fn fingerprint((bytes, (seconds, nanoseconds)): (u64, Modified)) -> u64 {
    bytes.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ (seconds as u64) << 30 ^ u64::from(nanoseconds)
}

impl Losses {
    pub fn note(&mut self, turn: &Turn, Change { path, before, after, .. }: &Change) {
        let Some(old @ (bytes, _)) = before.likeness() else {
            self.arrived.extend(after.likeness().map(fingerprint).filter(|_| self.arrived.len() < MOST_COMPARED));
            return;
        };
        let is_cut = after.likeness().is_some_and(|(left, _)| bytes >= WORTH_KEEPING && left < bytes / 10);
        if *after != Version::Absent && !is_cut {
            return;
        }
        if self.gone.len() < MOST_COMPARED {
            self.gone.push(Gone { fingerprint: fingerprint(old), bytes, is_unkept: before.is_unkept(), turn: turn.id });
        }
        if self.turns.iter().all(|loss| loss.turn.id != turn.id) {
            self.turns.truncate(REMEMBERED_TURNS - 1);
            self.turns.push_front(Loss {
                turn: turn.clone(),
                files: 0,
                bytes: 0,
                has_persona_file: false,
                unkept: 0,
                told: None,
            });
        }
        for loss in self.turns.iter_mut().filter(|loss| loss.turn.id == turn.id) {
            (loss.files, loss.bytes) = (loss.files + 1, loss.bytes.saturating_add(bytes));
            loss.unkept += usize::from(before.is_unkept());
            loss.has_persona_file |= step::is_persona_file(path);
        }
    }

    /// At the end of a look: the turns that have now deleted much. Each is given once, and once more if it goes on to
    /// delete what has no copy.
    pub fn take_news(&mut self) -> Vec<Loss> {
        let mut arrived = std::mem::take(&mut self.arrived);
        arrived.sort_unstable();
        for Gone { fingerprint, bytes, is_unkept, turn } in std::mem::take(&mut self.gone) {
            if let Ok(at) = arrived.binary_search(&fingerprint)
                && let Some(loss) = self.turns.iter_mut().find(|loss| loss.turn.id == turn)
            {
                arrived.remove(at);
                loss.unkept = loss.unkept.saturating_sub(is_unkept.into());
                (loss.files, loss.bytes) = (loss.files.saturating_sub(1), loss.bytes.saturating_sub(bytes));
            }
        }
        let is_much = |loss: &Loss| {
            loss.files >= MANY_FILES || loss.bytes >= MANY_BYTES || loss.has_persona_file && loss.files > 0
        };
        let news = self.turns.iter_mut().filter(|loss| loss.told < Some(loss.unkept > 0) && is_much(loss));
        news.map(|loss| {
            loss.told = Some(loss.unkept > 0);
            loss.clone()
        })
        .collect()
    }
}
