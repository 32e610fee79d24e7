//! What happens to a conversation before a message is added: a reset that is due, or a new thread's fork. Both are
//! committed with the turn, so neither needs a timer or a write of its own.

use std::ops::RangeInclusive;

use jiff::tz::TimeZone;

use super::Gateway;
use super::terminal::Event;
use super::turn::Turn;
use crate::agent::{Agent, Conversation, Stage};
use crate::config::Session;
use crate::store::{Order, StoreError, transcript};
use crate::tools::hooks;
use crate::types::{Address, Caller, Place, SessionKey, UnixMs};

/// Telegram's number for a forum's first topic, which stands for the group itself.
const GENERAL: &str = "1";

impl Gateway {
    /// Returns what the user should be told of it.
    pub(super) async fn open(&self, agent: &Agent, turn: &Turn, conversation: &mut Conversation) -> Option<Event> {
        let (settings, session) = (self.settings(), &turn.head().1.caller.session);
        if conversation.next_number() == 0 && settings.session.fork_threads {
            conversation.fork(self.parent_of(&turn.caller())?);
            return None;
        }
        let resets = settings.session.reset_idle.is_some() || settings.session.reset_at_hour.is_some();
        if !resets || conversation.epoch().is_none() {
            return None;
        }
        let (_, last) = transcript::last(&self.store, session).ok()??;
        let first = self.first_seen(session).ok()??;
        if !is_stale(&settings.session, &settings.timezone, first..=last.at, UnixMs::now()) {
            return None;
        }
        if let Err(why) = agent.save_notes(conversation, turn).await {
            tracing::warn!(%session, "not starting a new conversation, since its notes were not saved: {why}");
            return None;
        }
        conversation.reset();
        self.hooks.notify(hooks::Event::Reset { session });
        Some(Event::Note("It has been a while, so this is a new conversation.".to_owned()))
    }

    /// The time of the oldest message that the model sees.
    fn first_seen(&self, session: &SessionKey) -> Result<Option<UnixMs>, StoreError> {
        let (start, mut first) = (Conversation::window_start(&self.store, session)?, None);
        transcript::read(&self.store, session, start, Order::OldestFirst, &mut |_, entry| {
            first = Some(entry.at);
            false
        })?;
        Ok(first)
    }

    /// The conversation that a thread branches from. It has the same audience, rights and agent.
    fn parent_of(&self, caller: &Caller) -> Option<Conversation> {
        caller.address.thread.as_ref()?;
        let threads = [(caller.place == Place::Group).then(|| GENERAL.to_owned()), None];
        threads.into_iter().find_map(|thread| {
            let address = Address { thread, ..caller.address.clone() };
            let parent = self.route(&address, caller.place, caller.rights).ok()?;
            let conversation = Conversation::load(&self.store, &parent).ok()?;
            (parent.agent() == caller.session.agent() && conversation.epoch().is_some()).then_some(conversation)
        })
    }
}

/// The day is that of the first message, or a notice in the early morning would put the reset off.
fn is_stale(settings: &Session, zone: &TimeZone, span: RangeInclusive<UnixMs>, now: UnixMs) -> bool {
    // Days that begin at the hour of the reset.
    let day = |at: UnixMs, hour: u32| {
        let local_secs = at.0.div_euclid(1000) + i64::from(at.in_zone(zone).offset().seconds());
        (local_secs - i64::from(hour) * 3600).div_euclid(86_400)
    };
    settings.reset_idle.is_some_and(|idle| now.since(*span.end()) > idle)
        || settings.reset_at_hour.is_some_and(|hour| day(now, hour) > day(*span.start(), hour))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::config::Settings;

    #[test]
    fn a_daily_reset_goes_by_the_local_hour_and_never_by_a_clock_set_back() {
        let settings = Settings::for_test(Path::new("/nonexistent"), "session.reset_at_hour = 4");
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let utc = |hours: f64| UnixMs((hours * 3_600_000.0) as i64);
        for (first, now, stale) in [(25.9, 26.0, true), (26.0, 49.9, false), (21.0, 25.0, false), (60.0, 20.0, false)] {
            assert_eq!(is_stale(&settings.session, &zone, utc(first)..=utc(now), utc(now)), stale, "{first} {now}");
        }
    }
}
