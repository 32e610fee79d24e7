//! Following the account's rooms with `/sync`.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Matrix;
use super::api::{foreign, list, optional, text};
use super::event::{self, Me};
use super::rooms::Kind;
use crate::channel::rest::escaped;
use crate::channel::{Batch, Fault, Inbound, MOST_IN_A_BATCH};
use crate::types::Place;
use crate::types::text::fingerprint;

const POLL_MS: u32 = 45_000;
const TYPES: [&str; 5] = ["m.room.message", "m.room.encrypted", "m.room.member", "m.reaction", "m.sticker"];
/// Events of one room in a sync, and in a page of a gap.
const PAGE: usize = 25;
/// Pages for one room's gap, and for all gaps of one sync.
const ROOM_PAGES: usize = 8;
const SYNC_PAGES: usize = 24;
/// Replies of one sync whose originals are fetched.
const MOST_PARENTS: usize = 20;
const MOST_INVITES: usize = 50;
const JOIN_TRIES: u8 = 3;

/// What only the receiving thread uses.
#[derive(Default)]
pub struct Position {
    /// Empty until we are connected.
    me: Me,
    /// After a fault the next poll is short, so that success is known at once.
    is_well: bool,
    /// Rooms to join, each with who invited us and the tries so far.
    invites: Vec<(String, String, u8)>,
    /// Of the last sync, what is not yet confirmed, with the cursors from before and after it.
    unconfirmed: Vec<Inbound>,
    since: String,
    next: String,
}

/// What one sync may still fetch.
struct Allowance {
    pages: usize,
    parents: usize,
}

impl Matrix {
    /// A cursor is `ACCOUNT TOKEN`, and within a sync of several batches `ACCOUNT TOKEN LAST_EVENT`.
    pub(super) fn next_batch(&self, at: &mut Position, cursor: Option<&str>) -> Result<Batch, Fault> {
        let was_well = std::mem::take(&mut at.is_well);
        let account = format!("{:x}", fingerprint(&self.api.user()?));
        let mut words = cursor.and_then(|it| it.strip_prefix(&account)).unwrap_or_default().split_whitespace();
        let (since, last) = (words.next(), words.next());
        if at.me.id.is_empty() || since.is_none() {
            let now = self.begin(at)?;
            if since.is_none() {
                at.is_well = true;
                return Ok(Batch { messages: Vec::new(), cursor: Some(format!("{account} {now}")) });
            }
        }
        let since = since.unwrap_or_default();
        if at.since != since || at.unconfirmed.is_empty() {
            self.join_next(at)?;
            let wait = if was_well && at.invites.is_empty() { POLL_MS } else { 0 };
            (at.unconfirmed, at.next) = self.poll(at, since, wait)?;
            at.since = since.to_owned();
        }
        if let Some(confirmed) = at.unconfirmed.iter().position(|message| Some(message.id.as_str()) == last) {
            at.unconfirmed.drain(..=confirmed);
        }
        let cursor = match at.unconfirmed.get(MOST_IN_A_BATCH - 1..) {
            Some([last, _, ..]) => format!("{account} {since} {}", last.id),
            _ => format!("{account} {}", at.next),
        };
        at.is_well = true;
        Ok(Batch { messages: at.unconfirmed.iter().take(MOST_IN_A_BATCH).cloned().collect(), cursor: Some(cursor) })
    }

    /// Learns our name and the invitations that wait, and gives the token of the present.
    fn begin(&self, at: &mut Position) -> Result<String, Fault> {
        let (id, now) = (self.api.user()?, self.sync("", 0, 0)?);
        let profile = optional(self.api.get(&["profile", &id], ""))?;
        let joined = self.api.get(&["joined_rooms"], "")?;
        let is_missing = |room: &&String| list(&joined["joined_rooms"]).iter().all(|joined| joined != room.as_str());
        let missing = self.api.settings.groups.iter().filter(is_missing);
        at.invites = missing.map(|room| (room.clone(), String::new(), 0)).collect();
        let token = now["next_batch"].as_str().ok_or_else(foreign)?;
        at.me = Me { id, display_name: text(&profile["displayname"]).to_owned() };
        note_invites(at, &now);
        Ok(token.to_owned())
    }

    /// With at most `limit` events of each room.
    fn sync(&self, since: &str, wait: u32, limit: usize) -> Result<Value, Fault> {
        let nothing = json!({"not_types": ["*"]});
        let timeline = if limit == 0 { nothing.clone() } else { json!({"types": TYPES, "limit": limit}) };
        let room = json!({"timeline": timeline, "state": nothing, "ephemeral": nothing, "account_data": nothing});
        let filter = json!({"room": room, "presence": nothing, "account_data": nothing}).to_string();
        let since = if since.is_empty() { String::new() } else { format!("&since={}", escaped(since)) };
        self.api.get(&["sync"], &format!("?timeout={wait}&filter={}{since}", escaped(&filter)))
    }

    fn poll(&self, at: &mut Position, since: &str, wait: u32) -> Result<(Vec<Inbound>, String), Fault> {
        let start = Instant::now();
        let mut news = self.sync(since, wait, PAGE);
        if news.as_ref().is_ok_and(Value::is_null) {
            news = self.sync(since, 0, 1);
        }
        let news = match news {
            // A homeserver that was set up anew does not know the token.
            Err(Fault::Refused(why)) if !why.contains("HTTP 400") => return Err(Fault::Refused(why)),
            Ok(Value::Null) | Err(Fault::Refused(_)) => {
                let now = self.begin(at)?;
                self.report("I lost my place, and may have missed messages. Please repeat what got no answer.".into());
                return Ok((Vec::new(), now));
            }
            news => news?,
        };
        let next = news["next_batch"].as_str().ok_or_else(foreign)?;
        if wait > 0 && next == since {
            // A proxy that answers every poll at once must not make us spin.
            std::thread::sleep(Duration::from_secs(1).saturating_sub(start.elapsed()));
        }
        note_invites(at, &news);
        for (room, _) in rooms(&news, "leave").filter(|(room, _)| self.is_listed(room)) {
            self.report(format!("I was put out of {room}. Invite me again, or take it out of matrix.groups."));
        }
        let (mut messages, mut allowance) = (Vec::new(), Allowance { pages: SYNC_PAGES, parents: MOST_PARENTS });
        for (room, joined) in rooms(&news, "join") {
            // Each room keeps its own order, whatever its senders' clocks say.
            let mut time = 0;
            for (sent, message) in self.read_room(room, &joined["timeline"], since, &at.me, &mut allowance)? {
                time = sent.max(time);
                messages.insert(messages.partition_point(|(earlier, _)| *earlier <= time), (time, message));
            }
        }
        Ok((messages.into_iter().map(|(_, message)| message).collect(), next.to_owned()))
    }

    /// Its messages, each with its time.
    fn read_room(
        &self,
        room: &str,
        timeline: &Value,
        since: &str,
        me: &Me,
        allowance: &mut Allowance,
    ) -> Result<Vec<(u64, Inbound)>, Fault> {
        if list(&timeline["events"]).is_empty() {
            return Ok(Vec::new());
        }
        let kind = self.kind(room)?;
        let (place, chat) = match &kind {
            Kind::Private(person) => (Place::Private, person.as_str()),
            Kind::Shared | Kind::Open => (Place::Group, room),
            Kind::Encrypted => return self.tell_of_encryption(room).map(|()| Vec::new()),
            Kind::Deserted => return self.leave(room).map(|()| Vec::new()),
        };
        let is_ours = place == Place::Private || self.is_listed(room);
        let mut events: Vec<Value> = list(&timeline["events"]).iter().rev().cloned().collect();
        let mut gap = timeline["prev_batch"].as_str().filter(|_| is_ours && timeline["limited"] == true).map(escaped);
        let floor = allowance.pages.saturating_sub(ROOM_PAGES);
        while let Some(from) = gap.take().filter(|_| !events.iter().any(|event| is_our_arrival(event, me))) {
            let (to, filter) = (escaped(since), escaped(&json!({"types": TYPES}).to_string()));
            let query = format!("?dir=b&limit={PAGE}&from={from}&to={to}&filter={filter}");
            let fetch = || optional(self.api.get(&["rooms", room, "messages"], &query));
            let page = if allowance.pages > floor { fetch()? } else { Value::Null };
            if page.is_null() {
                self.report(format!("More was said in {chat} than I could catch up on, so I skipped the oldest."));
            }
            allowance.pages = allowance.pages.saturating_sub(1);
            events.extend_from_slice(list(&page["chunk"]));
            gap = page["end"].as_str().filter(|_| !list(&page["chunk"]).is_empty()).map(escaped);
        }
        // A room that was just joined comes with its history.
        events.truncate(events.iter().position(|event| is_our_arrival(event, me)).unwrap_or(events.len()));
        events.retain(|event| event["sender"] != me.id.as_str() && event["type"] != "m.room.member");
        if events.iter().any(|event| event["type"] == "m.room.encrypted") {
            self.tell_of_encryption(room)?;
        }
        if place == Place::Private && !events.is_empty() {
            self.prefer(chat, room)?;
        }
        let mut messages = Vec::new();
        for event in events.iter().rev() {
            let relation = &event["content"]["m.relates_to"];
            let edited = relation["event_id"].as_str().filter(|_| relation["rel_type"] == "m.replace");
            let mut parent = Value::Null;
            if let Some(id) = event::replies_to(event).or(edited).filter(|_| is_ours && allowance.parents > 0) {
                allowance.parents -= 1;
                parent = self.api.get(&["rooms", room, "event", id], "").unwrap_or_default();
            }
            let time = event["origin_server_ts"].as_u64().unwrap_or_default();
            messages.extend(event::read(event, &parent, (place, chat), me).map(|message| (time, message)));
        }
        Ok(messages)
    }

    /// One at a time, since joining a room on another server can take long.
    fn join_next(&self, at: &mut Position) -> Result<(), Fault> {
        let Some((room, inviter, tries)) = at.invites.pop() else { return Ok(()) };
        match self.join(&room, &inviter) {
            Ok(()) => {}
            Err(fault) if tries + 1 < JOIN_TRIES && !matches!(fault, Fault::Refused(_)) => {
                at.invites.insert(0, (room, inviter, tries + 1));
                return Err(fault);
            }
            Err(fault) if self.is_listed(&room) || self.owners.contains(&inviter) => {
                self.report(format!("I cannot join {room}. {fault}. Please invite me again."));
            }
            Err(fault) => tracing::info!(room, "cannot accept an invitation: {fault}"),
        }
        Ok(())
    }
}

fn rooms<'a>(news: &'a Value, membership: &str) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    news["rooms"][membership].as_object().into_iter().flatten()
}

fn note_invites(at: &mut Position, news: &Value) {
    for (room, invite) in rooms(news, "invite") {
        let ours = list(&invite["invite_state"]["events"]).iter().find(|event| event["state_key"] == at.me.id.as_str());
        at.invites.retain(|(other, ..)| other != room);
        if at.invites.len() < MOST_INVITES {
            at.invites.push((room.clone(), ours.map_or("", |event| text(&event["sender"])).to_owned(), 0));
        }
    }
}

/// Our invitation, or our joining without one. What is said after an invitation is meant for us.
fn is_our_arrival(event: &Value, me: &Me) -> bool {
    let (now, before) = (&event["content"]["membership"], text(&event["unsigned"]["prev_content"]["membership"]));
    event["state_key"] == me.id.as_str() && (now != "join" || !["invite", "join"].contains(&before))
}
