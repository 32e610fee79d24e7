//! Strangers, who get one code and cost no tokens, and the guests that they become.

use std::fmt::Write;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Gateway;
use super::approvals::visible;
use super::change::Change;
use super::control::Report;
use super::offers::allow_or_deny;
use crate::channel::{Inbound, Segment};
use crate::store::{Key, Kind, Record, StoreError};
use crate::types::{Address, ChannelId, Sender, UnixMs, text};

const CODE_LIFE: Duration = Duration::from_secs(3600);
const PENDING: usize = 3;

#[derive(Serialize, Deserialize)]
struct Person {
    channel: ChannelId,
    sender: Sender,
    /// Absent once they are paired.
    code: Option<String>,
    since: UnixMs,
}

impl Record for Person {
    const KIND: Kind = Kind::Person;
}

impl Person {
    /// A code from the future is one that the clock jumped over.
    fn has_lapsed(&self, now: UnixMs) -> bool {
        self.code.is_some() && now.since(self.since).max(self.since.since(now)) >= CODE_LIFE
    }
}

fn key(channel: ChannelId, id: &str) -> Key {
    Key::name(&channel.to_string()).and_name(id)
}

pub(super) fn pair(batch: &mut crate::store::Batch, channel: ChannelId, id: &str) {
    let sender = Sender { id: id.to_owned(), name: String::new() };
    batch.put(&key(channel, id), &Person { channel, sender, code: None, since: UnixMs::now() });
}

impl Gateway {
    pub(super) fn is_paired(&self, channel: ChannelId, id: &str) -> Result<bool, StoreError> {
        Ok(self.store.get(&key(channel, id))?.is_some_and(|person: Person| person.code.is_none()))
    }

    pub(super) fn meet_stranger(&self, message: &Inbound, change: &mut Change) -> Result<(), StoreError> {
        let (channel, id, now) = (message.address.channel, &message.sender.id, UnixMs::now());
        let (lapsed, people): (Vec<_>, Vec<_>) =
            self.store.all::<Person>()?.into_iter().partition(|(_, person)| person.has_lapsed(now));
        let pending = people.iter().filter(|(_, person)| person.channel == channel && person.code.is_some());
        if pending.clone().count() >= PENDING || pending.clone().any(|(_, person)| person.sender.id == *id) {
            return Ok(());
        }
        for (key, _) in lapsed {
            change.batch.delete::<Person>(&key);
        }
        let code = text::random_code(8);
        let mut note = format!(
            "I do not know you yet.\nYour id: {id}\nPairing code: {code}\n\nWithin the hour, my owner can let you in \
             with:\npeaclaw pairing approve {channel} {code}"
        );
        if self.unused_claim_phrase(channel).is_some() && !id.starts_with(Sender::UNPROVEN) {
            note.push_str("\n\nIf you are my owner, send me the claim phrase.");
        }
        change.say(&message.address, note);
        for owner in self.owners() {
            let question = "Someone new has written to me. Let them in as a guest? They chose the name themselves.";
            let who = format!("{channel} {id} {}", visible(&text::line(&message.sender.name, 64)));
            let buttons = allow_or_deny(format!("/pairing approve {code}"), format!("/pairing deny {code}"));
            change.send(&owner, vec![Segment::Plain(question.to_owned()), Segment::Code(who)], buttons);
        }
        let person = Person { channel, sender: message.sender.clone(), code: Some(code), since: now };
        change.batch.put(&key(channel, id), &person);
        Ok(())
    }

    pub(super) fn approve_pairing(&self, code: &str, change: &mut Change) -> Result<String, String> {
        let (code, now) = (code.trim().to_uppercase(), UnixMs::now());
        let mut people = self.store.all::<Person>()?.into_iter();
        let (key, person) =
            people.find(|(_, person)| person.code.as_ref() == Some(&code) && !person.has_lapsed(now)).ok_or(
                format!("No one is waiting with the code {code}. A code lasts an hour; they can write again."),
            )?;
        let (channel, id) = (person.channel, person.sender.id.clone());
        tracing::info!(audit = "pairing", %channel, sender = id, "paired a guest");
        change.batch.put(&key, &Person { code: None, since: now, ..person });
        change.say(&Address::new(channel, &id), "You are paired now. Send me a message.");
        Ok(format!("Paired {id} on {channel}, as a guest."))
    }

    /// `who` is an id or a code. It may be an owner by claim.
    pub(super) fn revoke_pairing(&self, who: &str, change: &mut Change) -> Result<String, String> {
        let mut found = self.claims.borrow_mut().revoke(who)?;
        for (key, person) in self.store.all::<Person>()? {
            if person.sender.id == who || person.code.is_some_and(|code| code.eq_ignore_ascii_case(who)) {
                change.batch.delete::<Person>(&key);
                found = true;
            }
        }
        if !found {
            return Err(format!("{who} is not paired. An owner listed in allow_from is removed in the settings."));
        }
        tracing::info!(audit = "pairing", sender = who, "revoked a pairing");
        Ok(format!("Revoked {who}."))
    }

    pub(super) fn list_pairings(&self) -> Result<Report, String> {
        let (mut text, mut pending, mut paired) = (String::new(), Vec::new(), Vec::new());
        for (_, person) in self.store.all::<Person>()? {
            let (channel, id, name) = (person.channel, &person.sender.id, text::line(&person.sender.name, 64));
            let entry = json!({ "channel": channel, "id": id, "name": name, "code": person.code });
            let _ = match &person.code {
                Some(_) if person.has_lapsed(UnixMs::now()) => continue,
                Some(code) => writeln!(text, "waiting  {channel} {id} {code} {name}"),
                None => writeln!(text, "guest    {channel} {id} {name}"),
            };
            if person.code.is_some() { &mut pending } else { &mut paired }.push(entry);
        }
        let mut owners = Vec::new();
        for Address { channel, chat, .. } in self.claims.borrow().owners() {
            let _ = writeln!(text, "owner    {channel} {chat} (by the claim phrase)");
            owners.push(json!({ "channel": channel, "id": chat }));
        }
        let json = json!({ "pending": pending, "paired": paired, "claimed": owners });
        Ok(Report::list(text, "No one is waiting or paired.", json))
    }
}
