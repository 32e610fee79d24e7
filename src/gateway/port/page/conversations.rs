//! A person's conversations: listing, searching and deleting them.

use std::collections::BinaryHeap;

use serde::Serialize;

use super::items::Item;
use super::{Outcome, Reader};
use crate::channel::words_of;
use crate::gateway::history;
use crate::store::Order;
use crate::types::transcript::Role;
use crate::types::{Address, Place, SessionKey, UnixMs, text};

const MOST_LISTED: usize = 200;
const LINE_BYTES: usize = 120;
/// How far from each end a title and a preview are looked for.
const GLANCE: usize = 30;
/// A search gives way to other work after so many entries.
const STEP: u64 = 200;

#[derive(Serialize)]
pub struct Listed {
    id: String,
    /// The first thing that was said in it.
    title: String,
    /// The last, or what a search found.
    preview: String,
    /// The number of that entry.
    number: u64,
    at: UnixMs,
}

impl Reader {
    /// Newest first. With `search`, those in which a message has all its words.
    pub async fn conversations(&self, search: &str) -> Outcome<Vec<Listed>> {
        let (db, mut newest, mut list) = (&self.state.db, BinaryHeap::new(), Vec::new());
        for session in db.sessions()? {
            newest.extend(db.last_entry(&session)?.map(|(_, at)| (at, session)));
        }
        let own = |thread| Address { thread, ..self.caller.address.clone() };
        let route = |thread| self.state.sessions.route(&own(thread), Place::Private, self.caller.rights);
        let (first, topics, search) = (route(None)?, route(Some(String::new()))?, search.trim().to_lowercase());
        while let Some((_, session)) = newest.pop().filter(|_| list.len() < MOST_LISTED) {
            let id = match session.as_str().strip_prefix(topics.as_str()) {
                Some(id) if route(Some(id.to_owned()))? == session => id,
                _ if session == first => "",
                _ if self.oversees(&session) => session.as_str(),
                _ => continue,
            };
            let found = match search.is_empty() {
                true => self.glance(&session, Order::NewestFirst, &|kind| kind != Role::Tool)?,
                false => self.find(&session, &search).await?,
            };
            let Some(item) = found else { continue };
            let title = self.glance(&session, Order::OldestFirst, &|kind| kind == Role::User)?;
            let title = title.or(self.glance(&session, Order::OldestFirst, &|kind| kind != Role::Tool)?);
            let title = title.map(|title| excerpt(&title, "")).unwrap_or_default();
            list.push(Listed {
                id: id.to_owned(),
                title,
                preview: excerpt(&item, &search),
                number: item.number,
                at: item.at,
            });
        }
        Ok(list)
    }

    pub fn delete(&self) -> Outcome<()> {
        history::delete(&self.state, &self.caller.session)?;
        self.close(&|_, row| row.to == self.caller.address);
        Ok(())
    }

    /// On a card with no chat app this is the owner's everyday list, so what is a family member's own stays out of it.
    fn oversees(&self, session: &SessionKey) -> bool {
        let is_private =
            || self.state.agents.of(session).is_ok_and(|it| it.tools.is_private_from(&self.caller, session));
        self.caller.address.is_page_owner() && session.depth() == 0 && !is_private()
    }

    fn glance(&self, session: &SessionKey, order: Order, wanted: &dyn Fn(Role) -> bool) -> Outcome<Option<Item>> {
        let (mut found, mut left) = (None, GLANCE);
        self.state.db.entries(session, 0, order, &mut |number, entry| {
            found = Item::of(number, entry).filter(|item| wanted(item.kind) && !item.words().is_empty());
            left -= 1;
            found.is_none() && left > 0
        })?;
        Ok(found)
    }

    /// The newest message that has each of the words, whole or as a part of one.
    async fn find(&self, session: &SessionKey, search: &str) -> Outcome<Option<Item>> {
        let db = &self.state.db;
        let Some(((first, _), (last, _))) = db.first_entry(session)?.zip(db.last_entry(session)?) else {
            return Ok(None);
        };
        let (mut end, mut found) = (last + 1, None);
        while found.is_none() && end > first {
            db.entries(session, end.saturating_sub(STEP), Order::OldestFirst, &mut |number, entry| {
                let item = Item::of(number, entry).filter(|item| item.kind != Role::Tool);
                let words = item.as_ref().map(|item| item.words().to_lowercase()).unwrap_or_default();
                if search.split_whitespace().all(|word| words.contains(word)) {
                    found = item;
                }
                number + 1 < end
            })?;
            end = end.saturating_sub(STEP);
            tokio::task::yield_now().await;
        }
        Ok(found)
    }
}

/// A line with no markup, from a little before the first word of `search`.
fn excerpt(item: &Item, search: &str) -> String {
    let name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
    let words = if item.body.is_empty() { name(&item.words()) } else { words_of(&item.body) };
    let words: Vec<_> = words.split_whitespace().collect();
    let place = words.iter().position(|word| word.to_lowercase().contains(text::first_word(search).0));
    text::line(&words[place.unwrap_or(0).saturating_sub(3)..].join(" "), LINE_BYTES)
}
