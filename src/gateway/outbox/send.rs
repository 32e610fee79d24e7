//! Sending one part of a row: pacing, retries, and what to do when we cannot tell whether it arrived.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Outbox, Outgoing};
use crate::channel::{Fault, Post, Segment};
use crate::gateway::channels::{backoff, substitutes};
use crate::gateway::db::RowId;
use crate::types::{Act, Address, Caller, OpenFile, UnixMs, text};

/// An edit, a deletion or a reaction is not worth holding up a chat for long.
const AMENDING_TRIES: u32 = 3;
/// An upload that fails this often while the service answers other calls will not get through.
const UPLOAD_TRIES: u32 = 6;
const MOST_DOUBTS: u32 = 6;
const DOUBT_PAUSE: Duration = Duration::from_secs(20);
const AWAY_PAUSE: Duration = Duration::from_secs(600);
const LONGEST_HOLD_WITHOUT_A_ROW: Duration = Duration::from_secs(300);
const UNCONFIRMED: &str = "I could not tell whether my last message reached you. If it did not, ask me to repeat it.";

#[derive(Clone, Debug, thiserror::Error)]
pub enum SendError {
    #[error("{0}")]
    Refused(String),
    /// Only a sentence saying so is known to have arrived.
    #[error("it may not have arrived")]
    Unconfirmed,
    /// With the chat's new id.
    #[error("the chat has a new id")]
    Moved(String),
    #[error("{0}. It waits until they are back, so do not send it again.")]
    Away(String),
    /// It is surely unsent, and must be looked at again.
    #[error("it has become late")]
    Stale,
    #[error("it was stopped")]
    Removed,
    #[error("the channel is closed")]
    Closed,
}

impl Outbox {
    /// The calls that a row takes. What does not fit in the first part follows as plain messages.
    pub fn split(&self, id: RowId, row: &Outgoing) -> Option<Vec<Post>> {
        let channel = self.channels.get(row.to.channel)?;
        let (message, buttons) =
            substitutes::message(&row.message, &row.buttons, channel.traits(), self.channels.command_names());
        let (parts, later) = match row.act {
            Act::Say { silent, .. } => (channel.split(&message), Act::Say { reply_to: None, silent }),
            Act::Edit(_) => (channel.split(&message), Act::SAY),
            _ => (vec![String::new()], Act::SAY),
        };
        let acts = [row.act.clone()].into_iter().chain(std::iter::repeat(later));
        let mut posts: Vec<Post> = acts.zip(parts).map(|(act, part)| Post::new(act, part)).collect();
        if let Some(last) = posts.last_mut() {
            last.buttons = buttons;
        }
        for (number, post) in posts.iter_mut().enumerate() {
            post.key = text::fingerprint(&format!("{} {number} {} {}", id.0, row.to.chat, post.text));
        }
        self.queues.borrow_mut().get_mut(&row.to)?.long = (posts.len() > 1).then_some(id);
        Some(posts)
    }

    /// Tries for as long as there is hope. A send that may have arrived is repeated once, and only after a harmless
    /// call has shown that the service answers again.
    pub async fn send_part(&self, id: RowId, to: &Address, mut post: Post, stale_at: Option<UnixMs>) -> super::Fate {
        let (mut failures, mut doubts, mut failed_uploads, mut probe) = (0, 0, 0, false);
        loop {
            while let Some(until) = self.held_until(to) {
                self.unless_removed(to, id, sleep_until(until)).await?;
            }
            if doubts == 0 && stale_at.is_some_and(|at| at < UnixMs::now()) {
                return Err(SendError::Stale);
            }
            let channel = self.channels.get(to.channel).ok_or(SendError::Closed)?;
            if let Act::File { speaker, path, .. } = &post.act {
                post.file = Some(self.open_file(speaker, path).await?);
            }
            let (why, is_doubtful) = match self.attempt(to, (!probe).then(|| post.clone())).await {
                Ok(_) | Err(Fault::Refused(_) | Fault::Moved(_)) if probe => {
                    probe = false;
                    continue;
                }
                Ok(_) if doubts >= 2 => return Err(SendError::Unconfirmed),
                Ok(message) => return Ok(message),
                Err(Fault::Refused(why)) => return Err(SendError::Refused(why)),
                Err(Fault::Moved(new)) => return Err(SendError::Moved(new)),
                Err(Fault::Wait(_)) => continue,
                Err(Fault::Away(_)) => {
                    self.unless_removed(to, id, timeout(AWAY_PAUSE, self.someone_spoke.notified())).await?;
                    continue;
                }
                Err(Fault::Unavailable(why)) => (why, false),
                Err(Fault::Doubtful(why)) => (why, true),
            };
            if failures == 0 {
                tracing::warn!(chat = to.chat, "cannot send yet: {why}");
            }
            if post.act.amends() && failures == AMENDING_TRIES {
                return Err(SendError::Refused(why));
            }
            if is_doubtful && !probe && !post.act.amends() {
                (doubts, probe) = (doubts + 1, true);
                match doubts {
                    1 => {}
                    2 => {
                        let words = channel.split(&[Segment::Plain(UNCONFIRMED.to_owned())]).concat();
                        post = Post { buttons: post.buttons, ..Post::new(Act::SAY, words) };
                    }
                    // Only that sentence is repeated now, and slowly, so as to outlast a fault.
                    3..=MOST_DOUBTS => self.unless_removed(to, id, sleep(DOUBT_PAUSE * (doubts - 2))).await?,
                    _ => return Err(SendError::Refused(why)),
                }
            } else if post.file.is_some() && !probe && self.channels.is_well(to.channel) {
                (failed_uploads, probe) = (failed_uploads + 1, true);
                if failed_uploads == UPLOAD_TRIES {
                    return Err(SendError::Refused(why));
                }
            }
            self.unless_removed(to, id, timeout(backoff(failures), self.channels.back_online())).await?;
            failures += 1;
        }
    }

    /// Makes one call, or without a post shows typing. A wait that it is told of holds for the whole chat.
    pub async fn attempt(&self, to: &Address, post: Option<Post>) -> Result<Option<String>, Fault> {
        let at = self.channels.present_address(to);
        let calling = self.channels.call(to.channel, move |channel| match post {
            Some(post) => channel.send(&at, &post),
            None => channel.typing(&at).map(|()| None),
        });
        let sent = calling.await;
        if let Some(queue) = self.queues.borrow_mut().get_mut(to) {
            let was_away = std::mem::replace(&mut queue.is_away, matches!(sent, Err(Fault::Away(_))));
            if let Err(Fault::Away(why)) = &sent {
                if !was_away {
                    tracing::info!(chat = to.chat, "cannot send yet: {why}");
                }
                for (id, _) in &queue.rows {
                    self.tell_fate(*id, Err(SendError::Away(why.clone())));
                }
            }
        }
        if let Err(Fault::Wait(wait)) = &sent {
            tracing::info!(chat = to.chat, secs = wait.as_secs(), "waiting as {} asks", to.channel);
            let (mut holds, now) = (self.holds.borrow_mut(), Instant::now());
            holds.retain(|_, until| *until > now);
            let until = holds.entry(to.whole_chat()).or_insert(now);
            *until = (now + (*wait).clamp(Duration::from_secs(1), Duration::from_secs(86_400))).max(*until);
        }
        sent
    }

    /// One try, for a post that has no row. A rate limit that ends soon is waited out.
    pub async fn attempt_patiently(&self, to: &Address, post: &Post) -> Result<Option<String>, Fault> {
        let deadline = Instant::now() + LONGEST_HOLD_WITHOUT_A_ROW;
        loop {
            let sent = self.attempt(to, Some(post.clone())).await;
            match (&sent, self.held_until(to)) {
                (Err(Fault::Wait(_)), Some(until)) if until < deadline => sleep_until(until).await,
                _ => return sent,
            }
        }
    }

    pub fn held_until(&self, to: &Address) -> Option<Instant> {
        self.holds.borrow().get(&to.whole_chat()).copied().filter(|until| *until > Instant::now())
    }

    /// Waits out `pause`, unless the row is taken away first.
    async fn unless_removed(&self, to: &Address, id: RowId, pause: impl Future) -> Result<(), SendError> {
        let removed = async {
            while self.has_row(to, id) {
                self.row_removed.notified().await;
            }
        };
        tokio::select! {
            biased;
            () = removed => Err(SendError::Removed),
            _ = pause => Ok(()),
        }
    }

    /// A file's speaker may have lost rights while it waited.
    async fn open_file(&self, speaker: &Caller, path: &str) -> Result<OpenFile, SendError> {
        let refused = |why: &dyn std::fmt::Display| {
            tracing::warn!(audit = "refusal", session = %speaker.session, "a file was not sent: {why}");
            SendError::Refused(why.to_string())
        };
        self.access.still_admits(speaker).map_err(|why| refused(&why))?;
        let agent = self.agents.of(&speaker.session).map_err(|why| refused(&why))?;
        agent.tools.open_for(speaker, path).await.map_err(|why| refused(&why))
    }
}
