//! What waits for an owner to set something up, and goes on by itself when they have.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::{Revision, Settings};
use crate::gateway::db::Tx;
use crate::gateway::inbox::Input;
use crate::gateway::state::State;
use crate::store::{Key, Kind, Record, StoreError};
use crate::types::{Caller, UnixMs};

/// After this, nobody expects it any more.
const LIFE: Duration = Duration::from_secs(24 * 3600);
const MOST: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Need {
    Model,
    Hearing,
    TimeZone,
    /// Of this provider. It is met when the key has been tried.
    Key(String),
}

#[derive(Serialize, Deserialize)]
struct Awaited {
    need: Need,
    caller: Caller,
    revision: Option<Revision>,
    then: Option<Input>,
    since: UnixMs,
}

impl Record for Awaited {
    const KIND: Kind = Kind::Awaited;
}

impl Need {
    fn is_met(&self, settings: &Settings) -> bool {
        match self {
            Self::Model => settings.agent.model.is_some(),
            Self::Hearing => settings.media.transcription_model.is_some(),
            Self::TimeZone => settings.knows_timezone,
            Self::Key(_) => false,
        }
    }
}

/// Keeps an owner's newest message for when the need is met.
pub fn hold(state: &State, tx: &mut Tx, need: Need, caller: &Caller, input: Input) {
    put(state, tx, Awaited { need, caller: caller.clone(), revision: None, then: Some(input), since: UnixMs::now() });
}

pub(super) fn hold_change(
    state: &State,
    tx: &mut Tx,
    provider: &str,
    caller: &Caller,
    revision: Option<&Revision>,
    then: Option<Input>,
) {
    let need = Need::Key(provider.to_owned());
    put(state, tx, Awaited { need, caller: caller.clone(), revision: revision.cloned(), then, since: UnixMs::now() });
}

/// It takes the place of the same caller's earlier one. Only one change can wait for a key.
fn put(state: &State, tx: &mut Tx, new: Awaited) {
    let mut all = state.db.all::<Awaited>().unwrap_or_default();
    let is_replaced = |old: &Awaited| {
        old.need == new.need && (old.caller.session == new.caller.session || matches!(new.need, Need::Key(_)))
    };
    let excess = (all.len() + 1).saturating_sub(MOST);
    all.extract_if(.., |(_, old)| is_replaced(old)).for_each(|(key, _)| tx.delete::<Awaited>(&key));
    all.iter().take(excess).for_each(|(key, _)| tx.delete::<Awaited>(key));
    // In the order of their coming.
    tx.put(&Key::number(new.since.0.unsigned_abs()).and_name(new.caller.session.as_str()), &new);
}

/// Has what waited for this key go on, and gives who asked for it, with their change.
pub(super) fn release_change(
    state: &State,
    tx: &mut Tx,
    provider: &str,
) -> Result<Option<(Caller, Option<Revision>)>, StoreError> {
    release(state, tx, &|need| matches!(need, Need::Key(name) if name == provider))
}

/// After any change of the settings.
pub fn follow_settings(state: &State) {
    let (settings, mut tx) = (state.settings(), state.db.begin());
    if release(state, &mut tx, &|need| need.is_met(&settings)).is_ok() && !tx.is_empty() {
        tx.commit().ok();
    }
}

fn release(
    state: &State,
    tx: &mut Tx,
    is_met: &dyn Fn(&Need) -> bool,
) -> Result<Option<(Caller, Option<Revision>)>, StoreError> {
    let mut last = None;
    for (key, Awaited { need, caller, revision, then, since }) in state.db.all::<Awaited>()? {
        if !is_met(&need) {
            continue;
        }
        tx.delete::<Awaited>(&key);
        if UnixMs::now().apart(since) < LIFE {
            // A full lane has its owner's attention already.
            then.into_iter().for_each(|input| _ = state.inbox.submit(tx, &caller, input));
            last = Some((caller, revision));
        }
    }
    Ok(last)
}
