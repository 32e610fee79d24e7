//! What a person sends as one can come as several messages, and nothing marks the last. An album's parts are gathered
//! into one inbox row. A burst, which is a question with its forwards or a paste that was cut up, shares one turn.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Halt, Inbox, Input, Journal, Row};
use crate::channel::Extras;
use crate::gateway::db::{Tx, session_key};
use crate::types::{Caller, SessionKey, UnixMs, redact};

/// How long after a part the next one can come.
const GAP: Duration = Duration::from_millis(1500);
/// How long after a question its forwards can come, on a slow line too.
const QUESTION_GAP: Duration = Duration::from_secs(5);
/// Telegram's albums have ten.
const MOST_FILES: usize = 30;

/// Until when a lane that has just got `row` must wait.
pub(super) fn until(row: &Row) -> Option<Instant> {
    row.input.extras()?.album.as_ref().map(|_| Instant::now() + GAP)
}

/// A row that a turn has taken gathers no more.
pub(super) fn close(row: &mut Row) {
    if let Input::Said { extras, .. } = &mut row.input {
        extras.album = None;
    }
}

/// Whether `caller` wrote this row just now.
fn is_fresh_from(row: &Row, caller: &Caller) -> bool {
    row.caller == *caller && row.input.extras().is_some() && UnixMs::now().since(row.at) < QUESTION_GAP
}

impl Inbox {
    /// `None` unless more of one message may come.
    pub(super) fn gathers_until(&self, session: &SessionKey) -> Option<Instant> {
        self.with_lane(session, |lane| lane.gathering)?.filter(|until| *until >= Instant::now())
    }

    /// Whether a message belongs with its sender's last one, which is not yet answered. In a group only one message of
    /// a burst is addressed to us.
    pub fn continues_burst(&self, caller: &Caller, in_burst: bool) -> bool {
        let continues = self.with_lane(&caller.session, |lane| {
            let is_open = lane.has_burst && lane.gathering.is_some_and(|until| until > Instant::now());
            (in_burst || is_open) && lane.rows.back().is_some_and(|(_, last)| is_fresh_from(last, caller))
        });
        continues == Some(true)
    }

    /// The row just submitted is part of a burst, so its turn waits for the rest. Nothing shows that a question has
    /// forwards behind it, so its turn has begun. That ends, unless it has acted or asked, and the next one answers all.
    pub fn gather_burst(self: &Rc<Self>, tx: &mut Tx, session: &SessionKey) {
        let (session, has_acted) = (session.clone(), !matches!(tx.get::<Journal>(&session_key(session)), Ok(None)));
        tx.then(self, move |inbox| {
            inbox.with_lane(&session, |lane| {
                (lane.gathering, lane.has_burst) = (Some(Instant::now() + GAP), true);
                let all_theirs = |(_, new): &(_, Row)| lane.rows.iter().all(|(_, row)| is_fresh_from(row, &new.caller));
                if !has_acted && lane.rows.back().is_some_and(all_theirs) {
                    lane.halt(Halt::Interrupted);
                }
            });
        });
    }

    /// Adds a part to the row of its album, if that still waits. Adding it twice does no harm.
    pub fn join_album(self: &Rc<Self>, tx: &mut Tx, caller: &Caller, words: &str, part: &Extras) -> Option<()> {
        part.album.as_ref()?;
        let is_its = |row: &Row| row.caller == *caller && row.input.extras().is_some_and(|it| it.album == part.album);
        let (id, mut row) = self.rows_of(&caller.session).into_iter().rfind(|(_, row)| is_its(row))?;
        let Input::Said { text, extras, .. } = &mut row.input else { return None };
        if extras.files.len() >= MOST_FILES {
            return None;
        }
        extras.files.retain(|file| !part.files.contains(file));
        extras.files.extend(part.files.iter().cloned());
        let words = redact::scrub_known(words);
        if !text.contains(&words) {
            *text = format!("{text}\n{words}").trim().to_owned();
        }
        tx.put(&id.key(), &row);
        tx.then(self, move |inbox| {
            inbox.with_lane(&row.caller.session, |lane| {
                lane.gathering = until(&row);
                lane.rows.iter_mut().filter(|(other, _)| *other == id).for_each(|(_, old)| *old = row.clone());
            });
        });
        Some(())
    }
}
