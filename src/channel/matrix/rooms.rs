//! Which rooms are private, and which one is a person's.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use super::Matrix;
use super::api::{Reply, client_path, foreign, optional};
use super::encryption::MEGOLM;
use super::event::Event;
use crate::channel::http::PUT;
use crate::channel::{CallError, Fault, json, locked};
use crate::net::Method;
use crate::types::text::fingerprint;

/// For each person in `m.direct`.
const MOST_DIRECT: usize = 4;
/// With this many, only an owner's invitation is accepted.
const MOST_ROOMS: usize = 50;
const ENCRYPTION: &str = "m.room.encryption";
const CANNOT_DECRYPT: &str = "I cannot read this encrypted room, since I do not have the keys that go with my login. \
                              Give me the password of my Matrix account in place of its access token, or invite me \
                              to a room with encryption turned off.";
const NO_LONGER_PRIVATE: &str = "This room is no longer private, so I now take it for a group. To talk in private, make \
                                 a new room, and invite only me.";

#[derive(Clone, PartialEq)]
pub enum Kind {
    /// Nobody but this person and us was ever in it or invited, and nobody else can enter or read it.
    Private(String),
    /// More were in it, so it can never be private.
    Shared,
    /// Others could enter or read it, or we are alone in it, as while it is being made.
    Open,
    /// It is encrypted, and our login cannot have keys.
    Unreadable,
    /// We have left it, or the one other person has.
    Deserted,
}

/// The account's `m.direct`: each person's private rooms.
type Direct = BTreeMap<String, Vec<String>>;

#[derive(Default, Deserialize)]
struct Told {
    told: bool,
}

impl Matrix {
    /// Asks the server each time, unless the room is known to be shared.
    pub(super) fn kind(&self, room: &str) -> Result<Kind, CallError> {
        let known = self.rooms.get(room);
        if known == Some(Kind::Shared) || self.is_listed(room) {
            return Ok(Kind::Shared);
        }
        let kind = match self.api.state(room) {
            Err(error) if error.is_refusal() => Kind::Deserted,
            // With too much state to read, it has had many members.
            state => match state? {
                Some(state) if state.iter().any(|it| it.kind == ENCRYPTION) && !self.encryption.is_possible()? => {
                    Kind::Unreadable
                }
                Some(state) => judge(&state, &self.api.user()?),
                None => Kind::Shared,
            },
        };
        if matches!(kind, Kind::Shared | Kind::Open) && matches!(known, Some(Kind::Private(_))) {
            self.tell_once(room, NO_LONGER_PRIVATE)?;
        }
        if !matches!(kind, Kind::Private(_)) {
            self.rooms.set(room, kind.clone());
        }
        Ok(kind)
    }

    /// A room that is not is asked each time, since it can become so at any moment.
    pub(super) fn is_encrypted(&self, room: &str) -> Result<bool, CallError> {
        let ask = || optional(self.api.get(&client_path(&["rooms", room, "state", ENCRYPTION, ""])).map(|_| true));
        let is_encrypted = self.encrypted.get(room).is_some() || ask()?;
        if is_encrypted {
            self.encrypted.set(room, ());
        }
        Ok(is_encrypted)
    }

    pub(super) fn is_listed(&self, room: &str) -> bool {
        self.api.settings.groups.iter().any(|group| group == room)
    }

    fn direct(&self) -> Result<Direct, CallError> {
        let path = client_path(&["user", &self.api.user()?, "account_data", "m.direct"]);
        Ok(json::read(&optional(self.api.get(&path))?))
    }

    /// Where we last talked to them. It may not be private any more.
    pub(super) fn latest_room(&self, person: &str) -> Option<String> {
        self.rooms.key_of(&Kind::Private(person.to_owned()))
    }

    /// Makes it the person's room. The account's `m.direct` keeps that over a restart.
    pub(super) fn prefer(&self, person: &str, room: &str) -> Result<(), CallError> {
        if self.latest_room(person).as_deref() == Some(room) {
            return Ok(());
        }
        let mut direct = self.direct()?;
        let theirs = direct.entry(person.to_owned()).or_default();
        if theirs.first().is_none_or(|first| first != room) {
            theirs.retain(|other| other != room);
            theirs.truncate(MOST_DIRECT - 1);
            theirs.insert(0, room.to_owned());
            optional(self.api.call(PUT, &["user", &self.api.user()?, "account_data", "m.direct"], &json!(direct)))?;
        }
        self.turn_off_previews(room)?;
        self.rooms.set(room, Kind::Private(person.to_owned()));
        Ok(())
    }

    /// A preview has the homeserver fetch an address that the model wrote. What the room has chosen is left alone.
    fn turn_off_previews(&self, room: &str) -> Result<(), CallError> {
        let path = ["rooms", room, "state", "org.matrix.room.preview_urls", ""];
        match self.api.get(&client_path(&path)) {
            Err(error) if error.is_refusal() => {
                optional(self.api.call(PUT, &path, &json!({"disable": true}))).map(drop)
            }
            chosen => chosen.map(drop),
        }
    }

    /// A room that is private with `person` at this moment. It is made if there is none.
    pub(super) fn private_room(&self, person: &str) -> Result<String, CallError> {
        let private = Kind::Private(person.to_owned());
        if let Some(room) = self.latest_room(person)
            && self.kind(&room)? == private
        {
            return Ok(room);
        }
        let _alone = locked(&self.searching);
        for room in self.direct()?.get(person).into_iter().flatten().take(MOST_DIRECT) {
            if self.kind(room)? == private {
                return self.prefer(person, room).map(|()| room.to_owned());
            }
        }
        // Whoever is brought in later cannot read what was said before.
        let history = json!({"type": "m.room.history_visibility", "content": {"history_visibility": "invited"}});
        let mut state = vec![history];
        if optional(self.encryption.suits(person))? {
            state.push(json!({"type": ENCRYPTION, "content": {"algorithm": MEGOLM}}));
        }
        let wanted =
            json!({"preset": "trusted_private_chat", "is_direct": true, "invite": [person], "initial_state": state});
        let room = &self.api.call(Method::Post, &["createRoom"], &wanted)?.room_id.ok_or_else(foreign)?;
        if self.kind(room)? != private {
            self.leave(room)?;
            return Err(CallError::refused("The homeserver makes no private room that I can use."));
        }
        self.prefer(person, room).map(|()| room.to_owned())
    }

    /// A stranger's invitation is accepted too, since that is how they ask to be paired.
    pub(super) fn join(&self, room: &str, inviter: &str) -> Result<(), CallError> {
        let is_wanted = self.is_listed(room) || self.owners.iter().any(|owner| owner == inviter);
        if !is_wanted && self.api.ask(&["joined_rooms"])?.joined_rooms.len() >= MOST_ROOMS {
            self.notes.add(format!("I declined an invitation, since I am in {MOST_ROOMS} rooms already."));
            return self.leave(room);
        }
        self.api.call(Method::Post, &["join", room], &json!({}))?;
        self.rooms.remove(room);
        if self.is_encrypted(room)? {
            self.encryption.mark_in_use();
        }
        match self.kind(room)? {
            Kind::Private(person) => self.prefer(&person, room),
            Kind::Unreadable => self.tell_of_encryption(room),
            Kind::Shared | Kind::Open | Kind::Deserted => Ok(()),
        }
    }

    pub(super) fn leave(&self, room: &str) -> Result<(), CallError> {
        optional(self.api.call(Method::Post, &["rooms", room, "leave"], &json!({}))).map(drop)
    }

    pub(super) fn tell_of_encryption(&self, room: &str) -> Result<(), CallError> {
        self.tell_once(room, CANNOT_DECRYPT)
    }

    /// The room's account data remembers that it was said.
    fn tell_once(&self, room: &str, words: &str) -> Result<(), CallError> {
        let mark = format!("peaclaw.told.{:x}", fingerprint(words));
        let path = ["user", &self.api.user()?, "rooms", room, "account_data", &mark];
        if !json::read::<Told>(&optional(self.api.get(&client_path(&path)))?).told {
            let message = json!({"msgtype": "m.text", "body": words, "m.mentions": {}});
            let key = fingerprint(&[room, words].concat()).to_string();
            optional(match words {
                CANNOT_DECRYPT => self.api.call(PUT, &["rooms", room, "send", "m.room.message", &key], &message),
                _ => self.put_message(room, &key, &message),
            })
            // A room that cannot be sent a key must not stop us listening.
            .or_else(|error| {
                if matches!(error, CallError::Fault(Fault::Away(_))) { Ok(Reply::default()) } else { Err(error) }
            })?;
            optional(self.api.call(PUT, &path, &json!({"told": true})))?;
        }
        Ok(())
    }
}

fn judge(state: &[Event], me: &str) -> Kind {
    let events = |kind: &'static str| state.iter().filter(move |event| event.kind == kind);
    let is_open = events("m.room.join_rules")
        .any(|it| !["", "invite", "private"].contains(&it.content.join_rule.as_str()))
        || events("m.room.history_visibility").any(|it| it.content.history_visibility == "world_readable");
    let is_present = |member: &Event| ["join", "invite"].contains(&member.content.membership.as_str());
    let others: Vec<_> = events("m.room.member").filter(|member| member.state_key != me).collect();
    match others[..] {
        [_] if events("m.room.member").any(|member| !is_present(member)) => Kind::Deserted,
        [other] if !is_open => Kind::Private(other.state_key.clone()),
        [] | [_] => Kind::Open,
        _ => Kind::Shared,
    }
}
