//! Offering backups, once, and the passphrase that is made for the owner.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Backups;
use crate::channel::Segment;
use crate::config::Secret;
use crate::gateway::db::Tx;
use crate::gateway::message::ChatMessage;
use crate::gateway::outbox::Outgoing;
use crate::store::{Key, Kind, Record, StoreError};
use crate::types::transcript::ChatEvent;
use crate::types::{Act, Address, Caller, Rights, SessionKind, UnixMs, text};

/// There is something to lose once an owner's chat has this many entries and is this old.
const ENTRIES: u64 = 10;
const AGE: Duration = Duration::from_secs(86_400);
const OFFERED: &str = "offered";

#[derive(Serialize, Deserialize)]
struct Offered;

impl Record for Offered {
    const KIND: Kind = Kind::Backup;
}

impl Backups {
    pub fn offer() -> ChatMessage {
        ChatMessage::from(
            "Backups are off, so if my memory card or disk fails, our conversations, your reminders and my notes are \
             lost. Shall I send you a locked copy here every week?",
        )
        .button("Turn on backups", "/backup on")
    }

    /// Once the owner has been asked, by the model too, they are not asked unprompted.
    pub fn note_offered(tx: &mut Tx) {
        tx.put(&Key::name(OFFERED), &Offered);
    }

    /// For the end of a turn, so that it comes when an owner is there.
    pub fn offer_if_due(&self, caller: &Caller) {
        let key = Key::name(OFFERED);
        if self.is_worth_offering(caller, &key) == Ok(true) {
            self.db.commit_or_defer(|tx| {
                Self::note_offered(tx);
                let note = "The owner has been offered backups, with a button. Do not offer them again unasked.";
                tx.record(&caller.session, ChatEvent::ForModel(note.to_owned()));
                self.outbox.say(
                    tx,
                    &caller.address,
                    Self::offer().plain("I will not ask again. /backup does it later."),
                );
            });
        }
    }

    fn is_worth_offering(&self, caller: &Caller, key: &Key) -> Result<bool, StoreError> {
        let backup = &self.settings.get().backup;
        let is_owners_chat = caller.rights == Rights::Owner
            && caller.address.channel.is_chat()
            && matches!(caller.session.kind(), SessionKind::Private | SessionKind::PrivateTopic);
        Ok(is_owners_chat
            && backup.passphrase.is_none()
            && !backup.every.is_zero()
            && self.db.get::<Offered>(key)?.is_none()
            && self.history().tried.is_none()
            && self.db.last_entry(&caller.session)?.is_some_and(|(number, _)| number + 1 >= ENTRIES)
            && self.db.first_entry(&caller.session)?.is_some_and(|(_, at)| UnixMs::now().since(at) > AGE))
    }

    /// A hundred bits, in letters that are hard to copy wrongly.
    pub fn new_passphrase() -> Secret {
        Secret::new(&[(); 4].map(|()| text::random_code(5)).join("-"))
    }

    /// The one message that is sent with a secret in it. No transcript gets it.
    pub fn show_passphrase(&self, tx: &mut Tx, to: &Address, passphrase: &Secret) {
        let mut row = Outgoing::new(to, Act::SAY, "Backups are on. This is their passphrase:".into());
        row.message.extend([
            Segment::Code(passphrase.expose().to_owned()),
            Segment::Plain(
                "Write it on paper, and then delete this message. Nothing else opens a backup, and I will not show \
                 it again."
                    .to_owned(),
            ),
        ]);
        self.outbox.post(tx, row);
    }
}
