//! Strangers, who get one code and cost no tokens, and the guests that they become.

use std::fmt::Write;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Access, AccessError};
use crate::gateway::db::Tx;
use crate::gateway::message::Report;
use crate::store::{Batch, Key, Kind, Record, StoreError};
use crate::types::{Address, ChannelId, Place, Sender, UnixMs, text};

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
    fn has_lapsed(&self, now: UnixMs) -> bool {
        self.code.is_some() && now.apart(self.since) >= CODE_LIFE
    }
}

fn key(channel: ChannelId, id: &str) -> Key {
    Key::name(&channel.to_string()).and_name(id)
}

/// For an import, while no gateway runs.
pub fn add_guest(batch: &mut Batch, channel: ChannelId, id: &str) {
    let sender = Sender { id: id.to_owned(), name: String::new() };
    batch.put(&key(channel, id), &Person { channel, sender, code: None, since: UnixMs::now() });
}

impl Access {
    pub(super) fn is_paired(&self, channel: ChannelId, id: &str) -> Result<bool, StoreError> {
        Ok(self.db.get(&key(channel, id))?.is_some_and(|person: Person| person.code.is_none()))
    }

    pub(super) fn paired_as(&self, chat: &Address) -> Option<Sender> {
        self.db.get(&key(chat.channel, &chat.chat)).ok()?.map(|person: Person| person.sender)
    }

    pub(super) fn paired(&self) -> Vec<Address> {
        let people = self.db.all::<Person>().unwrap_or_default().into_iter().filter(|(_, it)| it.code.is_none());
        people.map(|(_, it)| Address::new(it.channel, it.sender.id)).collect()
    }

    /// The name and the code of each who waits to be let in.
    pub fn waiting(&self, now: UnixMs) -> Vec<(String, String)> {
        let people = self.db.all::<Person>().unwrap_or_default().into_iter().filter(|(_, it)| !it.has_lapsed(now));
        let name = |it: &Person| self.name_of_chat(&Address::new(it.channel, &it.sender.id));
        people.filter_map(|(_, it)| Some((name(&it), it.code?))).collect()
    }

    pub fn unpair(&self, tx: &mut Tx, chat: &Address) -> Result<(), StoreError> {
        tracing::info!(audit = "pairing", sender = chat.chat, "revoked a pairing");
        self.remove_person(tx, chat)
    }

    /// Their devices go too, or they would work again if the person were let back in.
    fn remove_person(&self, tx: &mut Tx, chat: &Address) -> Result<(), StoreError> {
        tx.delete::<Person>(&key(chat.channel, &chat.chat));
        if !self.is_owner(chat.channel, &chat.chat) {
            self.remove_devices_of(tx, &chat.on_page())?;
        }
        self.set_family(tx, chat, Place::Private, false)
    }

    /// A new code for a stranger, unless they have one or too many are waiting.
    pub fn pairing_code(
        &self,
        tx: &mut Tx,
        channel: ChannelId,
        sender: &Sender,
        now: UnixMs,
    ) -> Result<Option<String>, StoreError> {
        let (lapsed, people): (Vec<_>, Vec<_>) =
            self.db.all::<Person>()?.into_iter().partition(|(_, person)| person.has_lapsed(now));
        let mut pending = people.iter().filter(|(_, person)| person.channel == channel && person.code.is_some());
        if pending.clone().count() >= PENDING || pending.any(|(_, person)| person.sender.id == sender.id) {
            return Ok(None);
        }
        lapsed.iter().for_each(|(key, _)| tx.delete::<Person>(key));
        let person = Person { channel, sender: sender.clone(), code: Some(text::random_code(8)), since: now };
        tx.put(&key(channel, &sender.id), &person);
        Ok(person.code)
    }

    /// Returns the new guest's chat.
    pub fn pair(&self, tx: &mut Tx, code: &str, now: UnixMs) -> Result<Address, AccessError> {
        let (code, mut people) = (code.trim().to_uppercase(), self.db.all::<Person>()?.into_iter());
        let found = people.find(|(_, person)| person.code.as_ref() == Some(&code) && !person.has_lapsed(now));
        let (key, person) = found.ok_or(AccessError::UnknownCode)?;
        let chat = Address::new(person.channel, &person.sender.id);
        tracing::info!(audit = "pairing", channel = %chat.channel, sender = chat.chat, "paired a guest");
        tx.put(&key, &Person { code: None, since: now, ..person });
        Ok(chat)
    }

    /// `who` is an id or a code. It may be an owner by claim.
    pub fn revoke(&self, tx: &mut Tx, who: &str) -> Result<(), AccessError> {
        let mut found = self.claims.borrow_mut().revoke(who)?;
        for (_, person) in self.db.all::<Person>()? {
            if person.sender.id == who || person.code.is_some_and(|code| code.eq_ignore_ascii_case(who)) {
                self.remove_person(tx, &Address::new(person.channel, &person.sender.id))?;
                found = true;
            }
        }
        if !found {
            return Err(AccessError::NotPaired(who.to_owned()));
        }
        tracing::info!(audit = "pairing", sender = who, "revoked a pairing");
        Ok(())
    }

    pub fn list_people(&self) -> Result<Report, StoreError> {
        let (mut text, mut pending, mut paired) = (String::new(), Vec::new(), Vec::new());
        for (_, person) in self.db.all::<Person>()? {
            let (channel, id, name) = (person.channel, &person.sender.id, text::line(&person.sender.name, 64));
            let is_family = self.household().has(&Address::new(channel, id));
            let entry = json!({ "channel": channel, "id": id, "name": name, "code": person.code, "family": is_family });
            let _ = match &person.code {
                Some(_) if person.has_lapsed(UnixMs::now()) => continue,
                Some(code) => writeln!(text, "waiting  {channel} {id} {code} {name}"),
                None if is_family => writeln!(text, "family   {channel} {id} {name}"),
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
