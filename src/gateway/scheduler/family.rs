//! Reminders from one member of the family to another.

use super::manage::may_manage;
use super::{ManageError, Scheduler};
use crate::channel::Segment;
use crate::gateway::message::ChatMessage;
use crate::schedule::Job;
use crate::types::{Address, Caller, ChannelId, Rights, Role, SessionKind};

impl Scheduler {
    /// Tells the jobs that `caller` may see and manage, without reading the store. A member's own are hidden from owners
    /// too, but at the terminal. Another's reminder may be a surprise, so it is theirs only once it has come.
    pub(super) fn jobs_of(&self, caller: &Caller) -> impl Fn(&Job) -> bool + use<> {
        let (household, caller) = (self.access.household(), caller.clone());
        // A job that reports to a member has their address, but its task may be someone else's.
        let is_visiting = caller.rights == Rights::Guest
            && caller.session.kind() == SessionKind::SharedByJobs
            && household.is_private(&caller.address);
        move |job| {
            if is_visiting {
                let is_itself = caller.session.as_str().contains(&format!(":cron:{}", job.id));
                return may_manage(&caller, job) && (is_itself || job.maker.session == caller.session);
            }
            let here = caller.address.whole_chat();
            let is_anothers = household.is_private(&job.maker.address) && job.maker.address.whole_chat() != here;
            let has_come = job.payload.is_reminder()
                && !job.state.runs.is_empty()
                && job.to.as_ref().is_some_and(|to| to.whole_chat() == here);
            may_manage(&caller, job) && (!is_anothers || here.channel == ChannelId::Terminal)
                || has_come && household.role_of(&caller) > Role::Guest
        }
    }

    /// Whether it names a chat that its maker may not write to. A guest has only their own, and family each other's too.
    pub(super) fn outreaches_maker(&self, job: &Job) -> bool {
        let (maker, role) = (&job.maker, self.access.role_of(&job.maker));
        let is_reached = |to: &Address| role == Role::Family && self.access.role_in(to) > Some(Role::Guest);
        job.addresses().any(|to| role < Role::Owner && *to != maker.address && !is_reached(to))
    }

    /// A reminder that goes to another member says whose it is.
    pub(super) fn in_makers_name(&self, job: &Job, mut reminder: ChatMessage) -> ChatMessage {
        if self.is_between_members(job) || job.maker.address.is_speaker() {
            reminder.segments.insert(0, Segment::Plain(format!("From {}:", self.access.name_of_sender(&job.maker))));
        }
        reminder
    }

    /// Such a reminder needed no approval, and is read as its maker's words.
    pub(super) fn vet_change(&self, by: &Caller, old: &Job, new: &Job) -> Result<(), ManageError> {
        let is_makers = by.address.whole_chat() == old.maker.address.whole_chat();
        let is_ones_own = is_makers || (by.rights, old.maker.rights) == (Rights::Owner, Rights::Owner);
        let is_told_to_family = || old.addresses().any(|to| self.access.role_in(to) == Some(Role::Family));
        if self.is_between_members(old) && !is_ones_own {
            Err(ManageError::AnothersReminder)
        } else if old.payload.is_reminder() && !new.payload.is_reminder() && is_told_to_family() {
            Err(ManageError::StaysAReminder)
        } else {
            Ok(())
        }
    }

    fn is_between_members(&self, job: &Job) -> bool {
        let to = job.to.as_ref().filter(|to| to.whole_chat() != job.maker.address.whole_chat());
        let roles = [to.and_then(|to| self.access.role_in(to)), Some(self.access.role_of(&job.maker))];
        job.payload.is_reminder()
            && job.maker.address.channel.is_chat()
            && roles.contains(&Some(Role::Family))
            && roles.iter().all(|role| *role > Some(Role::Guest))
    }
}
