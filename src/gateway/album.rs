//! An album comes as separate messages, and nothing marks the last. They are gathered into one inbox row.

use std::time::Duration;

use tokio::time::Instant;

use super::Gateway;
use super::change::Change;
use super::inbox::{Input, Row};
use crate::channel::Extras;
use crate::store::Key;
use crate::types::{Caller, SessionKey, redact};

/// How long after a part the next one can come.
const GAP: Duration = Duration::from_millis(1500);
/// Telegram's albums have ten.
const MOST_FILES: usize = 30;

/// Until when a lane that has just got `row` must wait.
pub fn gathers_until(row: &Row) -> Option<Instant> {
    row.input.extras()?.album.as_ref().map(|_| Instant::now() + GAP)
}

/// A row that a turn has taken gathers no more.
pub fn close(row: &mut Row) {
    if let Input::Said { extras, .. } = &mut row.input {
        extras.album = None;
    }
}

impl Gateway {
    /// Adds a part to the row of its album, if that still waits. Adding it twice does no harm.
    pub(super) fn join_album(&self, caller: &Caller, words: &str, part: &Extras, change: &mut Change) -> Option<()> {
        let mut lanes = self.lanes.borrow_mut();
        let lane = lanes.get_mut(&caller.session)?;
        let is_its = |row: &Row| row.caller == *caller && row.input.extras().is_some_and(|it| it.album == part.album);
        let (id, row) = lane.rows.iter_mut().rfind(|(_, row)| part.album.is_some() && is_its(row))?;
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
        change.batch.put(&Key::number(*id), row);
        lane.gathering = gathers_until(row);
        Some(())
    }

    /// When a turn may start, if an album is still coming.
    pub(super) fn gathering(&self, session: &SessionKey) -> Option<Instant> {
        self.lanes.borrow().get(session)?.gathering.filter(|until| *until >= Instant::now())
    }
}
