//! The page's side of the outbox. Nothing is sent to it: a row goes into the transcript, from which every device
//! shows it, and stays here until one of them says that it was read.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use super::preview::Draft;
use super::{Outbox, Outgoing};
use crate::channel::{Button, Segment};
use crate::gateway::db::{RowId, Tx};
use crate::gateway::watcher::Watcher;
use crate::host::task;
use crate::types::transcript::{ChatEvent, Shown};
use crate::types::{Act, SessionKey};

const PACE: Duration = Duration::from_millis(150);

impl Outgoing {
    /// `None` for a change to an earlier message, which the page has no way to make.
    pub fn as_shown(&self, id: RowId) -> Option<Shown> {
        let said = Shown { row: id.0, message: self.message.clone(), buttons: self.buttons.clone(), file: None };
        let plain = |words: &String| vec![Segment::Plain(words.clone())];
        let choice = |label: &String| Button { label: label.clone(), data: format!("{}{label}", Button::CHOICE) };
        Some(match &self.act {
            Act::Say { .. } => said,
            Act::File { path, .. } => Shown { message: Vec::new(), file: Some(path.clone()), ..said },
            Act::Poll { question, options, .. } => {
                Shown { message: plain(question), buttons: options.iter().map(choice).collect(), ..said }
            }
            Act::React { emoji, .. } if !emoji.is_empty() => Shown { message: plain(emoji), ..said },
            Act::React { .. } | Act::Edit(_) | Act::Delete(_) => return None,
        })
    }
}

impl Outbox {
    /// Says whether there is anything to read.
    pub(super) fn put_on_page(&self, tx: &mut Tx, id: RowId, row: &Outgoing) -> bool {
        let Some(shown) = row.as_shown(id) else { return false };
        if let Some(session) = self.sessions_of(std::slice::from_ref(&row.to)).pop_first() {
            tx.record(&session, ChatEvent::Shown(shown));
        }
        true
    }

    /// Keeps what the watcher is told, until it is dropped.
    pub(super) fn start_draft(&self, session: &SessionKey) -> Watcher {
        let (draft, db) = (Rc::new(RefCell::new(Draft::default())), self.db.clone());
        let ((watcher, mut events), mut drafts) = (Watcher::new(), self.drafts.borrow_mut());
        drafts.retain(|(of, draft)| of != session && draft.strong_count() > 0);
        drafts.push((session.clone(), Rc::downgrade(&draft)));
        task::spawn(async move {
            while let Some(event) = events.recv().await {
                draft.borrow_mut().hear(event);
                if events.is_empty() && !events.is_closed() {
                    db.publish_news();
                    tokio::time::sleep(PACE).await;
                }
            }
            drop(draft);
            db.publish_news();
        });
        watcher
    }

    /// The answer that is being written in a session, if the page asked for it.
    pub fn draft(&self, session: &SessionKey) -> Vec<Segment> {
        let draft = self.drafts.borrow().iter().find(|(of, _)| of == session).and_then(|(_, draft)| draft.upgrade());
        draft.map(|draft| draft.borrow().message()).unwrap_or_default()
    }
}
