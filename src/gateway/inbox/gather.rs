//! An album comes as separate messages, and nothing marks the last. They are gathered into one inbox row.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Inbox, Input, Row};
use crate::channel::Extras;
use crate::gateway::db::Tx;
use crate::types::{Caller, redact};

/// How long after a part the next one can come.
const GAP: Duration = Duration::from_millis(1500);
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

impl Inbox {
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
