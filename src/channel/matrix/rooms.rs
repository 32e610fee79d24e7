//! Which rooms are private, and which one is a person's.

use serde_json::{Value, json};

use super::Matrix;
use super::api::{PUT, foreign, list, optional, text};
use crate::channel::Fault;
use crate::channel::locked;
use crate::net::Method;
use crate::types::text::fingerprint;

const MOST_KNOWN: usize = 200;
/// For each person in `m.direct`.
const MOST_DIRECT: usize = 4;
/// With this many, only an owner's invitation is accepted.
const MOST_ROOMS: usize = 50;
const ENCRYPTED: &str = "This room is encrypted, which I do not support, so I cannot read it. Make a new room with \
                         encryption turned off, and invite me there.";
const NO_LONGER_PRIVATE: &str = "This room is no longer private, so I now take it for a group. To talk in private, make \
                                 a new room without encryption, and invite only me.";

#[derive(Clone, PartialEq)]
pub enum Kind {
    /// Nobody but this person and us was ever in it or invited, and nobody else can enter or read it.
    Private(String),
    /// More were in it, so it can never be private.
    Shared,
    /// Others could enter or read it, or we are alone in it, as while it is being made.
    Open,
    Encrypted,
    /// We have left it, or the one other person has.
    Deserted,
}

impl Matrix {
    /// Asks the server each time, unless the room is known to be shared.
    pub(super) fn kind(&self, room: &str) -> Result<Kind, Fault> {
        let known = locked(&self.rooms).iter().find(|(id, _)| id == room).map(|(_, kind)| kind.clone());
        if known == Some(Kind::Shared) || self.is_listed(room) {
            return Ok(Kind::Shared);
        }
        let kind = match self.api.get(&["rooms", room, "state"], "") {
            Err(Fault::Refused(_)) => Kind::Deserted,
            state => judge(&state?, &self.api.user()?),
        };
        if matches!(kind, Kind::Shared | Kind::Open) && matches!(known, Some(Kind::Private(_))) {
            self.tell_once(room, NO_LONGER_PRIVATE)?;
        }
        if !matches!(kind, Kind::Private(_)) {
            self.note_kind(room, kind.clone());
        }
        Ok(kind)
    }

    pub(super) fn is_listed(&self, room: &str) -> bool {
        self.api.settings.groups.iter().any(|group| group == room)
    }

    fn note_kind(&self, room: &str, kind: Kind) {
        let mut rooms = locked(&self.rooms);
        rooms.retain(|(id, _)| id != room);
        rooms.truncate(MOST_KNOWN);
        rooms.insert(0, (room.to_owned(), kind));
    }

    /// Where we last talked to them. It may not be private any more.
    pub(super) fn latest_room(&self, person: &str) -> Option<String> {
        let is_theirs = |kind: &Kind| matches!(kind, Kind::Private(with) if with == person);
        locked(&self.rooms).iter().find(|(_, kind)| is_theirs(kind)).map(|(room, _)| room.clone())
    }

    /// Makes it the person's room. The account's `m.direct` keeps that over a restart.
    pub(super) fn prefer(&self, person: &str, room: &str) -> Result<(), Fault> {
        if self.latest_room(person).as_deref() == Some(room) {
            return Ok(());
        }
        let path = ["user", &self.api.user()?, "account_data", "m.direct"];
        let mut direct = Some(optional(self.api.get(&path, ""))?).filter(Value::is_object).unwrap_or_default();
        if direct[person][0] != room {
            let others = list(&direct[person]).iter().map(text).filter(|other| *other != room);
            direct[person] = [room].into_iter().chain(others).take(MOST_DIRECT).collect();
            optional(self.api.call(PUT, &path, &direct))?;
        }
        self.note_kind(room, Kind::Private(person.to_owned()));
        Ok(())
    }

    /// A room that is private with `person` at this moment. It is made if there is none.
    pub(super) fn private_room(&self, person: &str) -> Result<String, Fault> {
        let private = Kind::Private(person.to_owned());
        if let Some(room) = self.latest_room(person)
            && self.kind(&room)? == private
        {
            return Ok(room);
        }
        let _alone = locked(&self.searching);
        let direct = optional(self.api.get(&["user", &self.api.user()?, "account_data", "m.direct"], ""))?;
        for room in list(&direct[person]).iter().map(text).take(MOST_DIRECT) {
            if self.kind(room)? == private {
                return self.prefer(person, room).map(|()| room.to_owned());
            }
        }
        // Whoever is brought in later cannot read what was said before.
        let history = json!({"type": "m.room.history_visibility", "content": {"history_visibility": "invited"}});
        let wanted = json!({"preset": "trusted_private_chat", "is_direct": true, "invite": [person], "initial_state": [history]});
        let made = self.api.call(Method::Post, &["createRoom"], &wanted)?;
        let room = made["room_id"].as_str().ok_or_else(foreign)?;
        if self.kind(room)? != private {
            self.leave(room)?;
            return Err(Fault::Refused("The homeserver makes no private room without encryption.".to_owned()));
        }
        self.prefer(person, room).map(|()| room.to_owned())
    }

    /// A stranger's invitation is accepted too, since that is how they ask to be paired.
    pub(super) fn join(&self, room: &str, inviter: &str) -> Result<(), Fault> {
        let is_wanted = self.is_listed(room) || self.owners.iter().any(|owner| owner == inviter);
        if !is_wanted && list(&self.api.get(&["joined_rooms"], "")?["joined_rooms"]).len() >= MOST_ROOMS {
            self.report(format!("I declined an invitation, since I am in {MOST_ROOMS} rooms already."));
            return self.leave(room);
        }
        self.api.call(Method::Post, &["join", room], &json!({}))?;
        locked(&self.rooms).retain(|(id, _)| id != room);
        match self.kind(room)? {
            Kind::Private(person) => self.prefer(&person, room),
            Kind::Encrypted => self.tell_of_encryption(room),
            Kind::Shared | Kind::Open | Kind::Deserted => Ok(()),
        }
    }

    pub(super) fn leave(&self, room: &str) -> Result<(), Fault> {
        optional(self.api.call(Method::Post, &["rooms", room, "leave"], &json!({}))).map(drop)
    }

    pub(super) fn tell_of_encryption(&self, room: &str) -> Result<(), Fault> {
        self.tell_once(room, ENCRYPTED)
    }

    /// The room's account data remembers that it was said.
    fn tell_once(&self, room: &str, words: &str) -> Result<(), Fault> {
        let mark = format!("peaclaw.told.{:x}", fingerprint(words));
        let path = ["user", &self.api.user()?, "rooms", room, "account_data", &mark];
        if optional(self.api.get(&path, ""))?["told"] != true {
            let message = json!({"msgtype": "m.text", "body": words, "m.mentions": {}});
            let key = fingerprint(&[room, words].concat()).to_string();
            optional(self.api.call(PUT, &["rooms", room, "send", "m.room.message", &key], &message))?;
            optional(self.api.call(PUT, &path, &json!({"told": true})))?;
        }
        Ok(())
    }
}

/// By a room's state, which is null if there is too much of it.
fn judge(state: &Value, me: &str) -> Kind {
    let events = |kind: &'static str| list(state).iter().filter(move |event| event["type"] == kind);
    let setting = |kind, key: &str| events(kind).next().map_or("", |event| text(&event["content"][key]));
    let is_open = !["", "invite", "private"].contains(&setting("m.room.join_rules", "join_rule"))
        || setting("m.room.history_visibility", "history_visibility") == "world_readable";
    let is_present = |member: &Value| ["join", "invite"].contains(&text(&member["content"]["membership"]));
    let others: Vec<_> = events("m.room.member").filter(|member| member["state_key"] != me).collect();
    match others[..] {
        _ if events("m.room.encryption").next().is_some() => Kind::Encrypted,
        [_] if events("m.room.member").any(|member| !is_present(member)) => Kind::Deserted,
        [other] if !is_open => Kind::Private(text(&other["state_key"]).to_owned()),
        [] | [_] if !state.is_null() => Kind::Open,
        _ => Kind::Shared,
    }
}
