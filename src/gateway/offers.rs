//! Changes of settings that the gateway suggests, when something was refused that an owner may well want. Nothing
//! waits for the answer.

use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Gateway;
use super::approvals::visible;
use super::change::Change;
use super::commands::Reply;
use super::inbox::Input;
use crate::channel::{Button, Segment};
use crate::config::{Overlay, Revision};
use crate::store::{Key, Kind, Record};
use crate::types::{Address, Caller, UnixMs, text};

/// For this long an offer can be taken, and is not made again.
const LIFE: Duration = Duration::from_secs(24 * 3600);
const MOST: usize = 8;

#[derive(Serialize, Deserialize)]
struct Offer {
    revision: Revision,
    /// Whose turn goes on if it is taken.
    wanted_by: Option<Caller>,
    made: UnixMs,
    open: bool,
}

impl Record for Offer {
    const KIND: Kind = Kind::Offer;
}

impl Offer {
    fn has_lapsed(&self, now: UnixMs) -> bool {
        now.since(self.made).max(self.made.since(now)) >= LIFE
    }
}

pub fn allow_or_deny(allow: String, deny: String) -> Vec<Button> {
    vec![Button { label: "Allow".into(), data: allow }, Button { label: "Deny".into(), data: deny }]
}

impl Gateway {
    /// Says whether the owner at `to` has this offer before them now.
    pub(super) fn offer(
        &self,
        to: &Address,
        (question, revision): (&str, Revision),
        wanted_by: Option<&Caller>,
        change: &mut Change,
    ) -> bool {
        let (now, stored) = (UnixMs::now(), self.store.all::<Offer>().unwrap_or_default());
        let (lapsed, recent): (Vec<_>, Vec<_>) = stored.into_iter().partition(|(_, offer)| offer.has_lapsed(now));
        if let Some((_, same)) = recent.iter().find(|(_, offer)| offer.revision == revision) {
            return same.open;
        }
        if recent.len() >= MOST || Overlay::rehearse(&self.settings(), &revision).is_err() {
            return false;
        }
        lapsed.iter().for_each(|(key, _)| change.batch.delete::<Offer>(key));
        let id = text::random_code(8).to_lowercase();
        let (allow, deny) = (format!("/config allow {id}"), format!("/config deny {id}"));
        let shown = Segment::Code(visible(&revision.to_string()));
        let message = vec![Segment::Plain(question.to_owned()), shown, Segment::Plain(allow.clone())];
        change.send(to, message, allow_or_deny(allow, deny));
        change.batch.put(&Key::name(&id), &Offer { revision, wanted_by: wanted_by.cloned(), made: now, open: true });
        true
    }

    /// `taken_by` is absent for a refusal.
    pub(super) fn answer_offer(self: &Rc<Self>, id: &str, taken_by: Option<&Address>, change: &mut Change) -> Reply {
        let key = Key::name(&id.to_lowercase());
        let offer = self.store.get(&key)?.filter(|offer: &Offer| offer.open && !offer.has_lapsed(UnixMs::now()));
        let offer = offer.ok_or("No such question is open. It was answered already, or it expired.")?;
        let Some(owner) = taken_by else {
            tracing::info!(audit = "approval", verdict = "deny", subject = %offer.revision, "approval decided");
            change.batch.put(&key, &Offer { open: false, ..offer });
            return Ok("Denied.".to_owned());
        };
        let reply = self.revise(&offer.revision, owner)?;
        change.batch.delete::<Offer>(&key);
        if let Some(caller) = &offer.wanted_by {
            let news = format!("The owner changed the settings ({}). Try again what was refused.", offer.revision);
            self.enqueue(caller, Input::Notice(news), change);
        }
        Ok(reply)
    }
}
