//! Whose rights the model has in a job's turn.

use super::Scheduler;
use crate::schedule::Job;
use crate::types::{Address, Caller, ChannelId, Place, Rights, Sender, SessionKey};

impl Scheduler {
    /// A turn whose answer goes to guests is a guest's, so that nothing private can get into that answer.
    pub(super) fn speaker(&self, job: &Job) -> Caller {
        let own = job.caller();
        let Some(to) = self.guests_chat(job) else { return own };
        let group = self.sessions.route(&to.whole_chat(), Place::Group, Rights::Guest).ok();
        let (session, place, sender) = match group.filter(|_| self.access.works_in(to)) {
            // A topic has the group's notes, and a conversation of its own.
            Some(group) => (group.and(&format!("topic:cron-{}", job.id)), Place::Group, own.sender),
            None => {
                let session = SessionKey::of(own.session.agent(), &format!("cron:{}:guest", job.id));
                (session, Place::Private, Sender { id: to.chat.clone(), name: own.sender.name })
            }
        };
        Caller { session, address: to.clone(), place, sender, rights: Rights::Guest }
    }

    /// The chat that gets the model's words, if it is not an owner's.
    pub(super) fn guests_chat<'a>(&self, job: &'a Job) -> Option<&'a Address> {
        job.to.as_ref().filter(|to| job.announce && job.payload.calls_model() && self.has_guests(to))
    }

    /// A webhook is an owner's own service.
    pub fn has_guests(&self, to: &Address) -> bool {
        to.channel.is_chat() && to.channel != ChannelId::Webhook && !self.access.is_owner(to.channel, &to.chat)
    }
}
