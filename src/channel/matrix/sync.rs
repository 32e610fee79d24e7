//! Following the account's rooms with `/sync`.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::json;

use super::Matrix;
use super::api::{self, client_path, foreign, optional};
use super::encryption::{Opened, ToDevice};
use super::event::{self, ENCRYPTED, Event, Me, Page};
use super::rooms::Kind;
use super::waiting::Waiting;
use crate::channel::http::{self, escaped};
use crate::channel::{Batch, CallError, Content, Inbound, MOST_IN_A_BATCH, json};
use crate::net::Method;
use crate::types::Place;
use crate::types::text::fingerprint;

const POLL: Duration = Duration::from_secs(45);
const TYPES: [&str; 5] = ["m.room.message", ENCRYPTED, "m.room.member", "m.reaction", "m.sticker"];
/// Events of one room in a sync, and in a page of a gap.
const PAGE: usize = 25;
/// Pages for one room's gap, and for all gaps of one sync.
const ROOM_PAGES: usize = 8;
const SYNC_PAGES: usize = 24;
/// Replies of one sync whose originals are fetched.
const MOST_PARENTS: usize = 20;
const MOST_INVITES: usize = 50;
const JOIN_TRIES: u8 = 3;
/// Homeservers give a device 100 messages at once, each of at most 64 KB.
const LONGEST_SKIMMED: u64 = 16 << 20;

#[derive(Deserialize)]
struct Token {
    next_batch: String,
}

#[derive(Default, Deserialize)]
struct Sync {
    next_batch: Option<String>,
    rooms: Rooms,
    to_device: Letters,
}

#[derive(Default, Deserialize)]
struct Letters {
    events: Vec<ToDevice>,
}

#[derive(Default, Deserialize)]
struct Rooms {
    join: BTreeMap<String, Room>,
    invite: BTreeMap<String, Room>,
    leave: BTreeMap<String, Room>,
}

#[derive(Default, Deserialize)]
struct Room {
    timeline: Timeline,
    invite_state: Timeline,
}

#[derive(Default, Deserialize)]
struct Timeline {
    events: Vec<Event>,
    limited: bool,
    prev_batch: Option<String>,
}

/// What only the receiving thread uses.
#[derive(Default)]
pub struct Position {
    /// Empty until we are connected.
    me: Me,
    /// After a fault the next poll is short, so that success is known at once.
    is_well: bool,
    polls: u8,
    /// Rooms to join, each with who invited us and the tries so far.
    invites: Vec<(String, String, u8)>,
    /// Of the last sync, what is not yet confirmed, with the cursors from before and after it.
    unconfirmed: Vec<Inbound>,
    since: String,
    next: String,
    /// As of `next`.
    waiting: Waiting,
}

/// The reading of one sync's rooms.
struct Reading<'a> {
    since: &'a str,
    me: &'a Me,
    /// What it may still fetch.
    pages: usize,
    parents: usize,
    waited: &'a Waiting,
    waiting: Waiting,
}

impl Matrix {
    /// A cursor is `ACCOUNT TOKEN`, and within a sync of several batches `ACCOUNT TOKEN LAST_EVENT`. Further
    /// lines name the messages that wait for keys.
    pub(super) fn next_batch(&self, at: &mut Position, cursor: Option<&str>) -> Result<Batch, CallError> {
        let was_well = std::mem::take(&mut at.is_well);
        let account = format!("{:x}", fingerprint(&self.api.user()?));
        let cursor = cursor.and_then(|it| it.strip_prefix(&account)).unwrap_or_default();
        let (place, waited) = cursor.split_at(cursor.find('\n').unwrap_or(cursor.len()));
        let mut words = place.split_whitespace();
        let (since, last) = (words.next(), words.next());
        if since.is_none() {
            // A new set-up has no rooms that could be upset, and its first is likely to be encrypted.
            self.encryption.mark_in_use();
            self.encryption.keep_up(&self.notes);
        }
        if at.me.id.is_empty() || since.is_none() {
            let now = self.begin(at)?;
            if since.is_none() {
                at.is_well = true;
                return Ok(Batch { messages: Vec::new(), cursor: Some(format!("{account} {now}")) });
            }
        }
        let since = since.unwrap_or_default();
        // Without `last`, the same token can come again: a batch was held back, or had only what waited for keys.
        if last.is_none() || at.since != since || at.unconfirmed.is_empty() {
            // The homeserver deletes the keys that it gave us once we pass them, so we stay put until they are saved.
            let is_saved = self.encryption.save_received().is_ok() || at.since.is_empty();
            let since = if is_saved { since.to_owned() } else { at.since.clone() };
            self.join_next(at)?;
            self.encryption.keep_up(&self.notes);
            // For two minutes Synapse answers a request that it has seen as it did before, so each differs a little.
            at.polls = at.polls.wrapping_add(1);
            let poll = POLL + Duration::from_millis(at.polls.into());
            let wait = if was_well && at.invites.is_empty() { poll } else { Duration::ZERO };
            let waited = at.waiting.resumed(waited, Instant::now());
            at.unconfirmed = self.poll(at, &since, waited, wait)?;
            at.since = since;
        }
        if let Some(confirmed) = at.unconfirmed.iter().position(|message| Some(message.id.as_str()) == last) {
            at.unconfirmed.drain(..=confirmed);
        }
        let cursor = match at.unconfirmed.get(MOST_IN_A_BATCH - 1..) {
            Some([last, _, ..]) => format!("{account} {} {}{waited}", at.since, last.id),
            _ => format!("{account} {}{}", at.next, at.waiting.lines()),
        };
        at.is_well = true;
        Ok(Batch { messages: at.unconfirmed.iter().take(MOST_IN_A_BATCH).cloned().collect(), cursor: Some(cursor) })
    }

    /// Learns our name and the invitations that wait, and gives the token of the present.
    fn begin(&self, at: &mut Position) -> Result<String, CallError> {
        let (id, now) = (self.api.user()?, self.sync("", Duration::ZERO, 0)?.unwrap_or_default());
        let display_name = optional(self.api.ask(&["profile", &id]))?.displayname;
        let joined = self.api.ask(&["joined_rooms"])?.joined_rooms;
        let missing = self.api.settings.groups.iter().filter(|room| !joined.contains(room));
        at.invites = missing.map(|room| (room.clone(), String::new(), 0)).collect();
        at.me = Me { id, display_name };
        note_invites(at, &now);
        now.next_batch.map_or_else(|| self.skim(), Ok)
    }

    /// The token of the present, from an answer of any length. Anyone can send our device more than we could read.
    fn skim(&self) -> Result<String, CallError> {
        let response = self.api.open(Method::Get, &sync_path("", Duration::ZERO, 0), None, &self.api.closed)?;
        let token: Result<Token, _> = serde_json::from_reader(BufReader::new(response.take(LONGEST_SKIMMED)));
        token.map(|token| token.next_batch).map_err(|_| foreign())
    }

    /// With at most `limit` events of each room. Nothing if that is too much to read, or if the homeserver does not
    /// know the token, as after it was set up anew.
    fn sync(&self, since: &str, wait: Duration, limit: usize) -> Result<Option<Sync>, CallError> {
        let response = self.api.open(Method::Get, &sync_path(since, wait, limit), None, &self.api.closed)?;
        let is_token_unknown = response.status == 400 && !since.is_empty();
        let news: Option<Sync> = match api::read(response) {
            Err(error) if error.is_refusal() && is_token_unknown => None,
            news => json::read(&news?),
        };
        self.encryption.receive(news.as_ref().map_or(&[], |news| &news.to_device.events))?;
        Ok(news)
    }

    /// Moves `at.next` and `at.waiting` on, if it succeeds.
    fn poll(&self, at: &mut Position, since: &str, waited: Waiting, wait: Duration) -> Result<Vec<Inbound>, CallError> {
        let start = Instant::now();
        let wait = waited.time_left(start).map_or(wait, |left| left.min(wait));
        let less = || self.sync(since, Duration::ZERO, 1);
        let Some(mut news) = self.sync(since, wait, PAGE)?.map_or_else(less, |news| Ok(Some(news)))? else {
            (at.next, at.waiting) = (self.begin(at)?, waited);
            self.notes.add("I lost my place, and may have missed messages. Please repeat what got no answer.".into());
            return Ok(Vec::new());
        };
        note_invites(at, &news);
        let next = news.next_batch.ok_or_else(foreign)?;
        if !wait.is_zero() && next == since {
            http::pace_idle_poll(start);
        }
        for room in news.rooms.leave.keys().filter(|room| self.is_listed(room)) {
            self.notes.add(format!("I was put out of {room}. Invite me again, if I should be there."));
        }
        for (room, _) in waited.events() {
            news.rooms.join.entry(room.to_owned()).or_default();
        }
        let (mut messages, waiting) = (Vec::new(), Waiting::default());
        let mut reading =
            Reading { since, me: &at.me, pages: SYNC_PAGES, parents: MOST_PARENTS, waited: &waited, waiting };
        for (room, joined) in news.rooms.join {
            // Each room keeps its own order, whatever its senders' clocks say.
            let mut time = 0;
            for (sent, message) in self.read_room(&room, joined.timeline, &mut reading)? {
                time = sent.max(time);
                messages.insert(messages.partition_point(|(earlier, _)| *earlier <= time), (time, message));
            }
        }
        (at.next, at.waiting) = (next, reading.waiting);
        Ok(messages.into_iter().map(|(_, message)| message).collect())
    }

    /// Its messages, each with its time.
    fn read_room(
        &self,
        room: &str,
        Timeline { mut events, limited, prev_batch }: Timeline,
        reading: &mut Reading,
    ) -> Result<Vec<(u64, Inbound)>, CallError> {
        let Reading { since, me, waited, .. } = *reading;
        let mut held = waited.events().rev().filter(|(there, _)| *there == room).peekable();
        if events.is_empty() && held.peek().is_none() {
            return Ok(Vec::new());
        }
        let kind = self.kind(room)?;
        let (place, chat) = match &kind {
            Kind::Private(person) => (Place::Private, person.as_str()),
            Kind::Shared | Kind::Open => (Place::Group, room),
            Kind::Unreadable => return self.tell_of_encryption(room).map(|()| Vec::new()),
            Kind::Deserted => return self.leave(room).map(|()| Vec::new()),
        };
        let is_ours = place == Place::Private || self.is_listed(room);
        events.reverse();
        let mut gap = prev_batch.filter(|_| is_ours && limited);
        let floor = reading.pages.saturating_sub(ROOM_PAGES);
        while let Some(from) = gap.take().filter(|_| !events.iter().any(|event| is_our_arrival(event, me))) {
            let (from, to, filter) = (escaped(&from), escaped(since), escaped(&json!({"types": TYPES}).to_string()));
            let query = format!("?dir=b&limit={PAGE}&from={from}&to={to}&filter={filter}");
            let fetch = || optional(self.api.get(&(client_path(&["rooms", room, "messages"]) + &query)));
            let page: Option<Page> = if reading.pages > floor { json::read(&fetch()?) } else { None };
            if page.is_none() {
                self.notes.add(format!("More was said in {chat} than I could catch up on, so I skipped the oldest."));
            }
            reading.pages = reading.pages.saturating_sub(1);
            let Page { chunk, end } = page.unwrap_or_default();
            gap = end.filter(|_| !chunk.is_empty());
            events.extend(chunk);
        }
        // A room that was just joined comes with its history.
        events.truncate(events.iter().position(|event| is_our_arrival(event, me)).unwrap_or(events.len()));
        events.retain(|event| event.sender != me.id && event.kind != "m.room.member");
        if place == Place::Private && !events.is_empty() {
            self.prefer(chat, room)?;
        }
        for (_, id) in held {
            if events.iter().all(|event| event.event_id != id) {
                events.push(optional(self.event(room, id))?);
            }
        }
        // One that was deleted has no content.
        events.retain(|event| event.kind != ENCRYPTED || !event.content.ciphertext.is_empty());
        if events.iter().any(|event| event.kind == ENCRYPTED) {
            self.encryption.mark_in_use();
            if !self.encryption.is_possible()? {
                self.tell_of_encryption(room)?;
                events.retain(|event| event.kind != ENCRYPTED);
            }
        }
        let mut messages = Vec::new();
        for event in events.into_iter().rev() {
            let time = event.origin_server_ts;
            messages.extend(self.read_event(room, event, (place, chat), reading)?.map(|message| (time, message)));
        }
        // One sentence does for a run of them.
        let lacks_key = |message: &Inbound| matches!(message.content, Content::Unreadable(event::WITHOUT_KEY));
        messages.dedup_by(|(_, it), (_, before)| {
            lacks_key(it) && lacks_key(before) && it.sender.id == before.sender.id && before.addressed
        });
        Ok(messages)
    }

    fn read_event(
        &self,
        room: &str,
        mut event: Event,
        (place, chat): (Place, &str),
        reading: &mut Reading,
    ) -> Result<Option<Inbound>, CallError> {
        let is_ours = place == Place::Private || self.is_listed(room);
        let opened = if event.kind == ENCRYPTED { self.encryption.decrypt(room, &mut event)? } else { Opened::Read };
        let must_tell = match opened {
            Opened::Read => false,
            Opened::NoKey
                if is_ours && !reading.waiting.hold(room, &event.event_id, reading.waited, Instant::now()) =>
            {
                // In a group there is no telling whether it was for us, so its sender is told, but only once in a while.
                self.encryption.renew(room, &event.sender)
            }
            Opened::NoKey | Opened::Replayed => return Ok(None),
        };
        let mut parent = Event::default();
        if let Some(id) = event.content.relation.parent().filter(|_| is_ours && reading.parents > 0) {
            reading.parents -= 1;
            parent = self.event(room, &id).unwrap_or_default();
        }
        if parent.kind == ENCRYPTED {
            self.encryption.decrypt(room, &mut parent)?;
        }
        let message = event::read(&event, &parent, (place, chat), reading.me);
        Ok(message.map(|message| Inbound { addressed: message.addressed || must_tell, ..message }))
    }

    fn event(&self, room: &str, id: &str) -> Result<Event, CallError> {
        Ok(json::read(&self.api.get(&client_path(&["rooms", room, "event", id]))?))
    }

    /// One at a time, since joining a room on another server can take long.
    fn join_next(&self, at: &mut Position) -> Result<(), CallError> {
        let Some((room, inviter, tries)) = at.invites.pop() else { return Ok(()) };
        match self.join(&room, &inviter) {
            Ok(()) => {}
            Err(fault) if tries + 1 < JOIN_TRIES && !fault.is_refusal() => {
                at.invites.insert(0, (room, inviter, tries + 1));
                return Err(fault);
            }
            Err(fault) if self.is_listed(&room) || self.owners.contains(&inviter) => {
                self.notes.add(format!("I cannot join {room}. {fault}. Please invite me again."));
            }
            Err(fault) => tracing::info!(room, "cannot accept an invitation: {fault}"),
        }
        Ok(())
    }
}

fn sync_path(since: &str, wait: Duration, limit: usize) -> String {
    let nothing = json!({"not_types": ["*"]});
    let timeline = if limit == 0 { nothing.clone() } else { json!({"types": TYPES, "limit": limit}) };
    let room = json!({"timeline": timeline, "state": nothing, "ephemeral": nothing, "account_data": nothing});
    let filter = json!({"room": room, "presence": nothing, "account_data": nothing}).to_string();
    let from = if since.is_empty() { String::new() } else { format!("&since={}", escaped(since)) };
    format!("client/v3/sync?timeout={}&filter={}{from}", wait.as_millis(), escaped(&filter))
}

fn note_invites(at: &mut Position, news: &Sync) {
    for (room, invite) in &news.rooms.invite {
        let ours = invite.invite_state.events.iter().find(|event| event.state_key == at.me.id);
        at.invites.retain(|(other, ..)| other != room);
        if at.invites.len() < MOST_INVITES {
            at.invites.push((room.clone(), ours.map(|event| event.sender.clone()).unwrap_or_default(), 0));
        }
    }
}

/// Our invitation, or our joining without one. What is said after an invitation is meant for us.
fn is_our_arrival(event: &Event, me: &Me) -> bool {
    let before = event.unsigned.prev_content.as_ref().map_or("", |content| &content.membership);
    event.state_key == me.id && (event.content.membership != "join" || !["invite", "join"].contains(&before))
}
