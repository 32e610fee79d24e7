//! How many turns each cause has led to, and the rows that wait for an owner since it has led to too many.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{Cause, Inbox, Row};
use crate::gateway::db::{RowId, Tx};
use crate::store::{Key, Kind, Record};
use crate::types::job::JobId;
use crate::types::{UnixMs, text};

/// A loop keeps its cause among the newest, so only work that has ended is forgotten.
const MOST_CAUSES: usize = 64;
const MOST_HALTED: usize = 16;
const MOST_HELD_ROWS: usize = 20;

#[derive(Serialize, Deserialize)]
pub struct Chain {
    pub cause: Cause,
    turns: u32,
    held: Vec<Row>,
    /// The job that was paused with it.
    pub paused: Option<JobId>,
}

/// The one that was last at work comes last.
#[derive(Default, Serialize, Deserialize)]
struct Chains(Vec<Chain>);

impl Record for Chains {
    const KIND: Kind = Kind::FollowUps;
}

impl Chains {
    fn load(tx: &Tx) -> Self {
        tx.get(&Key::default()).ok().flatten().unwrap_or_default()
    }

    fn change<T>(tx: &mut Tx, cause: &Cause, change: impl FnOnce(&mut Chain) -> T) -> T {
        let Self(mut all) = Self::load(tx);
        let known = all.iter().position(|chain| chain.cause == *cause).map(|at| all.remove(at));
        let mut chain = known.unwrap_or(Chain { cause: cause.clone(), turns: 0, held: Vec::new(), paused: None });
        let outcome = change(&mut chain);
        all.push(chain);
        let halted = all.iter().filter(|chain| chain.is_halted()).count();
        if halted > MOST_HALTED || all.len() > MOST_CAUSES {
            all.iter().position(|chain| chain.is_halted() == (halted > MOST_HALTED)).map(|oldest| all.remove(oldest));
        }
        tx.put(&Key::default(), &Self(all));
        outcome
    }
}

impl Chain {
    fn is_halted(&self) -> bool {
        !self.held.is_empty()
    }
}

impl Cause {
    /// Names it in a button.
    pub fn code(&self) -> String {
        format!("{:012x}", text::fingerprint(&serde_json::json!(self).to_string()) >> 16)
    }
}

impl Inbox {
    /// The cause of a turn that these rows share: a person's, or else the one with the most turns left.
    pub(super) fn shared_cause(&self, rows: &[(RowId, Row)]) -> Option<Cause> {
        if let Some((_, first_hand)) = rows.iter().rfind(|(id, row)| !row.is_follow_up(*id)) {
            return Some(first_hand.cause.clone());
        }
        let Chains(all) = Chains::load(&self.db.begin());
        let turns = |cause: &Cause| all.iter().find(|chain| chain.cause == *cause).map_or(0, |chain| chain.turns);
        rows.iter().map(|(_, row)| &row.cause).min_by_key(|cause| turns(cause)).cloned()
    }

    /// Counts one more turn, and returns how many that makes.
    pub fn count_follow_up(&self, tx: &mut Tx, cause: &Cause) -> u32 {
        Chains::change(tx, cause, |chain| {
            chain.turns = chain.turns.saturating_add(1);
            chain.turns
        })
    }

    /// Keeps a row until an owner has answered. Says whether they have yet to be asked.
    pub fn hold(&self, tx: &mut Tx, row: Row, paused: Option<JobId>) -> bool {
        Chains::change(tx, &row.cause.clone(), |chain| {
            let is_first = !chain.is_halted();
            chain.paused = chain.paused.or(paused);
            chain.held.retain(|other| other.caller.session != row.caller.session);
            chain.held.push(row);
            chain.held.truncate(MOST_HELD_ROWS);
            is_first
        })
    }

    /// The newest halted work whose cause has a code that begins so.
    pub fn halted(&self, tx: &Tx, code: &str) -> Option<Chain> {
        Chains::load(tx).0.into_iter().rfind(|chain| chain.is_halted() && chain.cause.code().starts_with(code))
    }

    /// Queues what was held, with a new allowance.
    pub fn release(self: &Rc<Self>, tx: &mut Tx, cause: &Cause) {
        let held = Chains::change(tx, cause, |chain| {
            (chain.turns, chain.paused) = (0, None);
            std::mem::take(&mut chain.held)
        });
        held.into_iter().for_each(|row| self.add(tx, Row { at: UnixMs::now(), ..row }));
    }

    pub(super) fn drop_held(&self, tx: &mut Tx, pick: &dyn Fn(&Row) -> bool) -> Vec<Row> {
        let mut chains = Chains::load(tx);
        let dropped: Vec<_> =
            chains.0.iter_mut().flat_map(|chain| chain.held.extract_if(.., |row| pick(row))).collect();
        if !dropped.is_empty() {
            tx.put(&Key::default(), &chains);
        }
        dropped
    }
}
