//! Who a message is from, and what becomes of it.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::change::Change;
use super::inbox::{Input, Row};
use super::{Gateway, commands};
use crate::channel::{Button, Content, Extras, Inbound, holds_secret};
use crate::config::{Revision, Settings, Verb, channels};
use crate::store::StoreError;
use crate::types::{Act, Address, Caller, ChannelId, Place, Rights, Sender, redact};

const HOUR: Duration = Duration::from_secs(3600);
const LANE_FULL: &str = "Too many of your messages are waiting, so I have not taken this one. Send it again when I \
                         have answered, or send /stop.";

/// Whether a message is acted on even while the store cannot be written.
#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    Now,
    CanWait,
}

/// A count that starts again each hour.
pub struct Rate {
    since: Instant,
    count: u32,
}

impl Rate {
    pub fn new(now: Instant) -> Self {
        Self { since: now, count: 0 }
    }

    pub fn count(&self, now: Instant) -> u32 {
        if now.duration_since(self.since) < HOUR { self.count } else { 0 }
    }

    pub fn add(&mut self, now: Instant) -> u32 {
        if self.count(now) == 0 {
            *self = Self::new(now);
        }
        self.count = self.count.saturating_add(1);
        self.count
    }
}

impl Gateway {
    /// The private chats of all owners. They come from outside the store, so that they are known when it fails.
    pub(super) fn owners(&self) -> Vec<Address> {
        self.owners_by(&self.settings())
    }

    pub(super) fn owners_by(&self, settings: &Settings) -> Vec<Address> {
        let mut owners: Vec<_> = settings.owners().collect();
        owners.extend(self.claims.borrow().owners());
        // One who claimed a channel that has since been taken out cannot be told anything.
        owners.retain(|owner| settings.channels.is_empty() || settings.account(owner.channel).is_some());
        owners.sort();
        owners.dedup();
        owners
    }

    pub(super) fn is_owner(&self, channel: ChannelId, sender: &str) -> bool {
        channel == ChannelId::Terminal
            || !sender.starts_with(Sender::UNPROVEN) && self.owners().contains(&Address::new(channel.service(), sender))
    }

    pub(super) fn works_in(&self, group: &Address) -> bool {
        self.settings().account(group.channel).is_some_and(|account| account.groups.contains(&group.chat))
    }

    /// `None` for a stranger.
    pub(super) fn rights(&self, at: &Address, place: Place, sender: &str) -> Result<Option<Rights>, StoreError> {
        Ok(match place {
            // In a group an owner is a guest too, since everyone there reads the answer and can steer the model.
            Place::Group => self.works_in(at).then_some(Rights::Guest),
            Place::Private if at.channel == ChannelId::Webhook => {
                self.settings().outlets.contains_key(&at.chat).then_some(Rights::Guest)
            }
            Place::Private if self.is_owner(at.channel, sender) => Some(Rights::Owner),
            Place::Private if sender.strip_prefix(Sender::UNPROVEN).is_some_and(|id| self.is_owner(at.channel, id)) => {
                Some(Rights::Guest)
            }
            Place::Private => self.is_paired(at.channel, sender)?.then_some(Rights::Guest),
        })
    }

    /// Puts in `change` whatever `message` leads to, which for an ignored one is nothing.
    pub(super) fn admit(self: &Rc<Self>, message: &Inbound, change: &mut Change) -> Result<Urgency, StoreError> {
        let Inbound { address, place, sender, .. } = message;
        let rights = self.rights(address, *place, &sender.id)?;
        if let Content::Text { text, extras, .. } = &message.content
            && holds_secret(text)
        {
            return self.take_secret(message, (text, extras), rights, change).map(|()| Urgency::CanWait);
        }
        if !self.is_for_us(message, rights) {
            rights.inspect(|_| self.recent.borrow_mut().heard(message, false));
            return Ok(Urgency::CanWait);
        }
        if *place == Place::Private && rights != Some(Rights::Owner) && self.try_claim(message, rights, change) {
            return Ok(Urgency::Now);
        }
        let Some(rights) = rights else {
            if *place == Place::Private {
                self.meet_stranger(message, change)?;
            } else if self.is_owner(address.channel, &sender.id) {
                self.offer_group(message, change);
            }
            return Ok(Urgency::CanWait);
        };
        let session = self.route(address, *place, rights)?;
        let caller = Caller { session, address: address.clone(), place: *place, sender: sender.clone(), rights };
        if let Content::Text { text, extras, .. } = &message.content
            && self.join_album(&caller, text, extras, change).is_some()
        {
            return Ok(Urgency::CanWait);
        }
        if !self.is_owners_command(message) && !self.within_rate(&caller, change) {
            return Ok(Urgency::CanWait);
        }
        let (reply, urgency) = match &message.content {
            Content::Text { text, quoted, extras } => {
                // A caption is no command, which would lose its file.
                let may_command = message.addressed && extras.files.is_empty();
                let command = may_command.then(|| commands::run(self, &caller, text, change)).flatten();
                let tells_secret = || redact::scrub_known(text) != *text;
                if let Some(id) = extras.message.clone().filter(|_| command.is_some() && tells_secret()) {
                    change.post(address, Act::Delete(id), Vec::new(), Vec::new());
                }
                command.unwrap_or_else(|| {
                    (
                        self.enqueue(&caller, self.input(message, text, quoted.as_deref(), extras), change),
                        Urgency::CanWait,
                    )
                })
            }
            Content::Press { data, .. } => match data.strip_prefix(Button::CHOICE) {
                Some(choice) => {
                    let input = Input::said(&format!("[Pressed your button:] {choice}"), None);
                    (self.enqueue(&caller, input, change), Urgency::CanWait)
                }
                None => commands::run(self, &caller, data, change)
                    .unwrap_or((Some("That button no longer does anything.".to_owned()), Urgency::CanWait)),
            },
            Content::Reaction { .. } => (None, Urgency::CanWait),
            Content::Unreadable(what) => {
                (Some(format!("I cannot read {what}. Please send it as a new text message.")), Urgency::CanWait)
            }
        };
        if let Some(reply) = reply {
            change.say(address, reply);
        }
        Ok(urgency)
    }

    /// An owner has spoken to us in a group that the settings lack.
    fn offer_group(&self, Inbound { address, sender, .. }: &Inbound, change: &mut Change) {
        let (owner, id) = (Address::new(address.channel, &sender.id), &address.chat);
        let question = "Shall I work in the group where you just called on me? Everyone there would be a guest.";
        let key = channels::groups_key(address.channel);
        let revision = Revision::typed(Verb::Add, &key, id);
        let remedy = match revision.is_ok_and(|revision| self.offer(&owner, (question, revision), None, change)) {
            true => "I have asked you about it in private.".to_owned(),
            false => format!("Send me this in private: /config add {key} {id}"),
        };
        change.say(address, format!("I do not work in this group ({id}) yet. {remedy}"));
    }

    /// In a group, what is not addressed to us is only context, unless `/activation` says otherwise.
    fn is_for_us(&self, message: &Inbound, rights: Option<Rights>) -> bool {
        let (Content::Text { extras, .. }, Some(rights), false) = (&message.content, rights, message.addressed) else {
            return message.addressed;
        };
        extras.album.as_ref().is_some_and(|album| self.recent.borrow().has_taken(&message.address, album))
            || self.has_room_for_chatter(&message.address)
                && self.route(&message.address, message.place, rights).is_ok_and(|session| self.habits(&session).always)
    }

    /// Half of a group's hour is kept for those who call on us.
    fn has_room_for_chatter(&self, at: &Address) -> bool {
        let used = self
            .guest_rates
            .borrow()
            .get(&Address::new(at.channel, &at.chat))
            .map_or(0, |rate| rate.count(Instant::now()));
        used < self.settings().guests.messages_per_hour.div_ceil(2)
    }

    /// An owner is a guest in a group, but must be able to stop us there.
    fn is_owners_command(&self, message: &Inbound) -> bool {
        matches!(&message.content, Content::Text { text, .. } if message.addressed && text.starts_with('/'))
            && self.is_owner(message.address.channel, &message.sender.id)
    }

    fn input(&self, message: &Inbound, text: &str, quoted: Option<&str>, extras: &Extras) -> Input {
        let mut recent = self.recent.borrow_mut();
        let earlier = extras.album.as_ref().map(|album| recent.take_album(&message.address, album));
        let files = earlier.into_iter().flatten().chain(extras.files.iter().cloned()).collect();
        recent.heard(message, true);
        let aside = if message.addressed || text.is_empty() { "" } else { "(not addressed to you) " };
        Input::with_extras(&format!("{aside}{text}"), quoted, Extras { files, ..extras.clone() })
    }

    /// Runs a command or queues a message, and returns anything to be said at once.
    pub(super) fn take_text(
        self: &Rc<Self>,
        caller: &Caller,
        text: &str,
        quoted: Option<&str>,
        change: &mut Change,
    ) -> (Option<String>, Urgency) {
        commands::run(self, caller, text, change)
            .unwrap_or_else(|| (self.enqueue(caller, Input::said(text, quoted), change), Urgency::CanWait))
    }

    /// Returns what to say if there is no room.
    pub(super) fn enqueue(&self, caller: &Caller, input: Input, change: &mut Change) -> Option<String> {
        if self.lane_is_full(&caller.session) {
            return Some(LANE_FULL.to_owned());
        }
        self.note_origin(caller, change);
        change.start(Row::new(caller, input));
        None
    }

    /// A guest over the limit is told once, and then costs nothing until the hour is over.
    pub(super) fn within_rate(&self, caller: &Caller, change: &mut Change) -> bool {
        // While the store fails, the same messages are offered again and again.
        if caller.rights == Rights::Owner || self.store.problem().is_some() {
            return true;
        }
        let (now, limit) = (Instant::now(), self.settings().guests.messages_per_hour);
        let mut rates = self.guest_rates.borrow_mut();
        rates.retain(|_, rate| rate.count(now) > 0);
        let count =
            rates.entry(Address::new(caller.address.channel, &caller.address.chat)).or_insert(Rate::new(now)).add(now);
        if count - 1 == limit {
            let note = format!("That is more than {limit} messages in an hour. I will listen again within the hour.");
            change.say(&caller.address, note);
        }
        count <= limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_starts_again_an_hour_after_its_first_count() {
        let start = Instant::now();
        let mut rate = Rate::new(start);
        assert_eq!([0, 1800, 3599, 3600].map(|secs| rate.add(start + Duration::from_secs(secs))), [1, 2, 3, 1]);
    }
}
