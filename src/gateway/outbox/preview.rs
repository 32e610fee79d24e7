//! Showing an answer while it is written, in a silent message that is edited and at last deleted.
//!
//! The answer itself is a message of its own, from the outbox. So it arrives once whatever becomes of the preview, and
//! it is the one that makes the reader's phone ring.

use std::rc::Rc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::{MarkedAnswer, Outbox, Outgoing, activity};
use crate::channel::{Fault, Post, Segment};
use crate::gateway::db::RowId;
use crate::gateway::message::ChatMessage;
use crate::gateway::watcher::{Event, Watcher};
use crate::host::task;
use crate::types::{Act, Address, Caller, ChannelId, Place, text};

/// Between edits, and before the first: an answer that comes sooner needs no preview.
const PRIVATE_PACE: Duration = Duration::from_millis(1100);
/// Telegram takes 20 messages a minute in a group.
const GROUP_PACE: Duration = Duration::from_secs(4);
const TOOLS_SHOWN: usize = 4;

#[derive(Default)]
pub(super) struct Draft {
    text: String,
    /// The latest calls since that text.
    tools: Vec<String>,
    /// Whether calls are shown exactly, with their arguments.
    verbose: bool,
}

impl Draft {
    pub(super) fn hear(&mut self, event: Event) {
        match event {
            Event::Text(piece) => {
                if !std::mem::take(&mut self.tools).is_empty() {
                    self.text.clear();
                }
                self.text += &piece;
            }
            Event::Restart => self.text.clear(),
            Event::Tool(line) => {
                let shown = if self.verbose { line } else { activity::of(text::first_word(&line).0) };
                let shown = format!("⚙ {}", text::line(&shown, 160));
                self.tools.retain(|earlier| *earlier != shown);
                self.tools.drain(..self.tools.len().saturating_sub(TOOLS_SHOWN - 1));
                self.tools.push(shown);
            }
            _ => {}
        }
    }

    pub(super) fn message(&self) -> Vec<Segment> {
        let text = MarkedAnswer::parse(&self.text).text;
        // Half a tag is not yet known to be one.
        let text = text
            .rsplit_once("[[")
            .filter(|(_, rest)| rest.len() < 24 && !rest.contains("]]"))
            .map_or(&*text, |it| it.0);
        let text = (!text.is_empty()).then(|| Segment::Markdown(format!("{text} …")));
        text.into_iter().chain(self.tools.iter().cloned().map(Segment::Plain)).collect()
    }
}

impl Outbox {
    /// Shows what the watcher is told, until it is dropped.
    pub fn start_preview(self: &Rc<Self>, caller: &Caller, verbose: bool) -> Option<Watcher> {
        let channel = caller.address.channel;
        if channel == ChannelId::Page {
            return Some(self.start_draft(&caller.session));
        }
        self.settings
            .get()
            .account(channel)
            .filter(|it| it.preview)
            .and(self.channels.get(channel))
            .filter(|it| it.traits().edits)?;
        let pace = if caller.place == Place::Group { GROUP_PACE } else { PRIVATE_PACE };
        let draft = Draft { verbose, ..Draft::default() };
        let (watcher, events) = Watcher::new();
        task::spawn(self.clone().preview(caller.address.clone(), pace, draft, events));
        Some(watcher)
    }

    async fn preview(
        self: Rc<Self>,
        to: Address,
        pace: Duration,
        mut draft: Draft,
        mut events: mpsc::UnboundedReceiver<Event>,
    ) {
        let (mut act, mut removal) = (Some(Act::Say { reply_to: None, silent: true }), None);
        let (mut shown, mut stale, mut due) = (String::new(), false, Instant::now() + pace);
        loop {
            // All that came during a wait is taken first, so only the newest text is ever shown.
            let until = self.held_until(&to).map_or(due, |held| held.max(due));
            match if stale { timeout_at(until, events.recv()).await } else { Ok(events.recv().await) } {
                Ok(None) => break,
                Ok(Some(event)) => {
                    draft.hear(event);
                    stale = act.is_some();
                    continue;
                }
                Err(_) if self.held_until(&to).is_some() => continue,
                Err(_) => stale = false,
            }
            let part = self.channels.get(to.channel).and_then(|channel| channel.split(&draft.message()).pop());
            let Some((now, part)) = act.clone().zip(part.filter(|part| *part != shown)) else { continue };
            match self.attempt(&to, Some(Post::new(now.clone(), part.clone()))).await {
                Ok(id) if !now.amends() => {
                    removal = id.clone().map(|id| self.plan_removal(&to, id));
                    (act, shown) = (id.map(Act::Edit), part);
                }
                Ok(_) => shown = part,
                Err(Fault::Wait(_) | Fault::Unavailable(_)) => stale = true,
                Err(Fault::Doubtful(_)) if now.amends() => stale = true,
                // Another first send could leave two previews, of which we would know one.
                Err(_) => act = None,
            }
            due = Instant::now() + pace;
        }
        if let Some((id, removal)) = removal {
            self.queue(id, removal);
        }
    }

    /// The row rides on whatever is committed next, so that a restart removes the preview too, at no write of its own.
    fn plan_removal(&self, to: &Address, message: String) -> (RowId, Outgoing) {
        let mut tx = self.db.begin();
        let (id, removal) = (tx.new_id(), Outgoing::new(to, Act::Delete(message), ChatMessage::default()));
        tx.put(&id.key(), &removal);
        tx.defer();
        (id, removal)
    }
}
