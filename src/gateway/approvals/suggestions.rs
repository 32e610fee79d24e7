//! Changes of settings that the gateway suggests, when something was refused that an owner may well want. Nothing
//! waits for the answer.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{ApprovalError, Approvals};
use crate::config::{Overlay, Revision};
use crate::gateway::db::Tx;
use crate::gateway::message::{ChatMessage, visible};
use crate::store::{Key, Kind, Record};
use crate::types::{Address, Caller, UnixMs, text};

/// For this long a suggestion can be taken, and is not made again.
const LIFE: Duration = Duration::from_secs(24 * 3600);
const MOST: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Suggestion {
    pub revision: Revision,
    /// Whose turn goes on if it is taken.
    pub wanted_by: Option<Caller>,
    made: UnixMs,
    open: bool,
}

impl Record for Suggestion {
    const KIND: Kind = Kind::Suggestion;
}

impl Approvals {
    /// Says whether the owner at `to` has this suggestion before them now.
    pub fn suggest(
        &self,
        tx: &mut Tx,
        to: &Address,
        question: &str,
        revision: Revision,
        wanted_by: Option<&Caller>,
    ) -> bool {
        let (now, stored) = (UnixMs::now(), self.db.all::<Suggestion>().unwrap_or_default());
        let (lapsed, recent): (Vec<_>, Vec<_>) = stored.into_iter().partition(|(_, it)| now.apart(it.made) >= LIFE);
        if let Some((_, same)) = recent.iter().find(|(_, it)| it.revision == revision) {
            return same.open;
        }
        if recent.len() >= MOST || Overlay::rehearse(&self.settings.get(), &revision).is_err() {
            return false;
        }
        lapsed.iter().for_each(|(key, _)| tx.delete::<Suggestion>(key));
        let id = text::random_code(8).to_lowercase();
        let (allow, deny) = (format!("/config allow {id}"), format!("/config deny {id}"));
        let message = ChatMessage::from(visible(question)).details(&revision.to_string());
        self.outbox.say(tx, to, message.button("Allow", allow).button("Deny", deny));
        tx.put(&Key::name(&id), &Suggestion { revision, wanted_by: wanted_by.cloned(), made: now, open: true });
        true
    }

    pub fn take_suggestion(&self, tx: &mut Tx, id: &str) -> Result<Suggestion, ApprovalError> {
        let (key, suggestion) = self.open_suggestion(id)?;
        tx.delete::<Suggestion>(&key);
        Ok(suggestion)
    }

    pub fn refuse_suggestion(&self, tx: &mut Tx, id: &str) -> Result<(), ApprovalError> {
        let (key, suggestion) = self.open_suggestion(id)?;
        tracing::info!(audit = "approval", verdict = "deny", subject = %suggestion.revision, "approval decided");
        tx.put(&key, &Suggestion { open: false, ..suggestion });
        Ok(())
    }

    fn open_suggestion(&self, id: &str) -> Result<(Key, Suggestion), ApprovalError> {
        let key = Key::name(&id.to_lowercase());
        let open = self.db.get(&key)?.filter(|it: &Suggestion| it.open && UnixMs::now().apart(it.made) < LIFE);
        Ok((key, open.ok_or(ApprovalError::NotOpen)?))
    }
}
