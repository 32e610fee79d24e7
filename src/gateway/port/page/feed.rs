//! How a conversation stands. A browser keeps asking for this, so it misses nothing whenever its link breaks.

use std::collections::BTreeMap;

use serde::Serialize;

use super::items::{self, Item};
use super::{Outcome, Reader};
use crate::channel::{Piece, outline};
use crate::gateway::commands::sign_in;
use crate::gateway::db::{RowId, session_key};
use crate::gateway::delivery;
use crate::gateway::inbox::Journal;
use crate::gateway::outbox::Outgoing;
use crate::gateway::scheduler::Ending;
use crate::store::Order;
use crate::types::{ChannelId, Rights, UnixMs, text};

/// How many entries come at once.
const BATCH: u64 = 60;
/// A turn's entries are stored after the events that came during it. So many of those are looked behind.
const UNSETTLED: u64 = 40;
const MOST_UNREAD_SHOWN: usize = 20;

#[derive(Serialize)]
pub struct Stretch {
    /// These items take the place of all from this number on.
    from: u64,
    items: Vec<Item>,
    has_earlier: bool,
}

#[derive(Serialize)]
pub struct Feed {
    /// Changes with anything else here.
    pub mark: String,
    /// Absent if the mark that was given shows that the browser has it.
    stored: Option<Stored>,
    live: Live,
}

#[derive(Serialize)]
struct Stored {
    stretch: Stretch,
    /// What to ask from the next time.
    next: u64,
    unread_ids: Vec<String>,
    /// The newest of those, from the outbox. The transcript lacks a secret that is shown once, and lacks them all
    /// while the store fails.
    unread: Vec<Item>,
}

#[derive(Serialize)]
struct Live {
    waiting: Vec<Item>,
    draft: Vec<Piece>,
    is_busy: bool,
    /// By conversation.
    unread: BTreeMap<String, usize>,
    is_owner: bool,
    can_write: bool,
    can_sign_out: bool,
    needs_model: bool,
}

impl Reader {
    /// Without `from`, or if that is long ago, it has the newest entries.
    pub fn feed(&self, from: Option<u64>, mark: &str) -> Outcome<Feed> {
        let (state, session) = (&self.state, &self.caller.session);
        let end = state.db.last_entry(session)?.map_or(0, |(number, _)| number + 1);
        let floor = end.saturating_sub(UNSETTLED);
        let settled = state.db.find_entry(session, floor, Order::NewestFirst, &|entry| !entry.is_event())?;
        let next = settled.map_or(floor, |(number, _)| number + 1);
        let (mut unread, mut counts) = (self.unread(), BTreeMap::new());
        let topic = |row: &Outgoing| row.to.thread.clone().filter(|_| row.to.channel == ChannelId::Page);
        unread.iter().for_each(|(_, row)| *counts.entry(topic(row).unwrap_or_default()).or_default() += 1);
        unread.retain(|(_, row)| topic(row) == self.caller.address.thread);
        let unread_ids: Vec<_> = unread.iter().map(|(id, _)| id.0.to_string()).collect();

        let begun = state.db.get::<Journal>(&session_key(session))?.unwrap_or_default().rows;
        let rows = state.inbox.rows_of(session);
        let live = Live {
            waiting: rows.iter().filter(|(id, _)| !begun.contains(id)).filter_map(|it| Item::waiting(&it.1)).collect(),
            draft: if rows.is_empty() { Vec::new() } else { outline(&state.outbox.draft(session)) },
            is_busy: !rows.is_empty() || state.subagents.has_children(session),
            unread: counts,
            is_owner: self.caller.rights == Rights::Owner,
            can_write: self.speaker().is_ok(),
            can_sign_out: self.device.is_some(),
            needs_model: sign_in::ways_to_a_model(state, &self.caller).is_some(),
        };
        let stored_mark = format!("{end}.{next}.{:x}.", text::fingerprint(&unread_ids.concat()));
        let new_mark = format!("{stored_mark}{:x}", text::fingerprint(&serde_json::to_string(&live)?));
        if from.is_some() && mark.starts_with(&stored_mark) {
            return Ok(Feed { mark: new_mark, stored: None, live });
        }
        let from = from.filter(|from| *from <= end && end - from <= 3 * BATCH).unwrap_or(end.saturating_sub(BATCH));
        let newest = unread.iter().skip(unread.len().saturating_sub(MOST_UNREAD_SHOWN));
        let unread = newest.filter_map(|(id, row)| Some(Item::shown(UnixMs::now(), row.as_shown(*id)?))).collect();
        Ok(Feed {
            mark: new_mark,
            stored: Some(Stored { stretch: self.stretch(from, end)?, next, unread_ids, unread }),
            live,
        })
    }

    pub fn earlier(&self, before: u64) -> Outcome<Stretch> {
        self.stretch(before.saturating_sub(BATCH), before)
    }

    /// Only now do these count as delivered.
    pub fn mark_read(&self, ids: &[String]) {
        self.close(&|id, _| ids.contains(&id.0.to_string()));
    }

    pub(super) fn close(&self, pick: &dyn Fn(RowId, &Outgoing) -> bool) {
        self.state.db.commit_or_defer(|tx| {
            for (id, row) in self.unread().iter().filter(|(id, row)| pick(*id, row)) {
                delivery::close(&self.state, tx, *id, row, Ending::Delivered);
            }
        });
    }

    /// Whoever has the port's token also gets the answers that the API's callers did not wait for.
    pub(super) fn unread(&self) -> Vec<(RowId, Outgoing)> {
        let own = &self.caller.address;
        self.state.outbox.rows(&|_, Outgoing { to, .. }| {
            (to.channel, &to.chat) == (own.channel, &own.chat) || to.channel == ChannelId::Api && own.is_page_owner()
        })
    }

    fn stretch(&self, from: u64, to: u64) -> Outcome<Stretch> {
        let (db, session) = (&self.state.db, &self.caller.session);
        let has_earlier = db.first_entry(session)?.is_some_and(|(first, _)| first < from);
        Ok(Stretch { from, items: items::read(db, session, from, to)?, has_earlier })
    }
}
