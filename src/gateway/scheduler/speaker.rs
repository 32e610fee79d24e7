//! Whose rights the model has in a job's turn.

use super::Scheduler;
use crate::schedule::{Job, Payload};
use crate::types::{Address, Caller, ChannelId, Place, Rights, Sender, SessionKey, ToolSpec};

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

    /// A tool that the job's task names and its maker has, but that its turn would lack.
    pub(super) fn tool_out_of_reach(&self, job: &Job) -> Option<String> {
        let (Payload::AgentTurn(task) | Payload::Watcher { wake: Some(task), .. }) = &job.payload else { return None };
        let agent = self.guests_chat(job).and_then(|_| self.agents.of(&job.maker.session).ok())?;
        let tools = &agent.tools;
        let reached = tools.offered(&self.speaker(job));
        // The other names are everyday words too.
        let is_meant =
            |tool: &ToolSpec| tool.is_named_in(&task.message) && (tool.name == "exec" || tool.name.contains('_'));
        let mut names = tools.offered(&job.maker).into_iter().filter(is_meant).map(|tool| tool.name);
        names.find(|name| reached.iter().all(|tool| tool.name != *name))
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
