//! What tools need from the gateway.

use super::family::{Contacts, PeopleChange};
use super::{Answer, Errand, Question, media, sessions};
use crate::config::Revision;
use crate::schedule;
use crate::skills::install::Candidate;
use crate::types::{Address, LocalFuture};

/// One of the gateway's own errors, whose types lie above this module. Its sentence goes to the model.
pub type HostError = Box<dyn std::error::Error>;

/// A watcher's check and a node have no turn, and so none of what only a turn can do.
#[derive(Debug, thiserror::Error)]
#[error("That cannot be done from here.")]
struct NoTurn;

/// There is one for each call, and a background command keeps its own.
pub trait Host {
    /// Marks the call as started, durably: after any approval, and before any side effect.
    fn starting(&self) -> LocalFuture<'_, Result<(), HostError>>;
    /// Asks an owner. What was allowed with "Always" is answered at once.
    fn ask(&self, question: Question) -> LocalFuture<'_, Answer>;
    /// Whether `ask` would say yes at once.
    fn is_allowed(&self, _question: &Question) -> bool {
        false
    }
    /// Those that the caller was party to, besides this one.
    fn conversations(&self) -> Vec<crate::memory::Past> {
        Vec::new()
    }
    fn errand(&self) -> Errand {
        Errand::default()
    }
    /// What the person whom the call is for has lately said, in their own words.
    fn persons_words(&self) -> String {
        String::new()
    }
    /// Whether the call is a job's, with an owner's notes before it, and guests read that chat.
    fn is_owners_job_facing_guests(&self, _chat: &Address) -> bool {
        false
    }
    /// Whom the caller may name.
    fn contacts(&self) -> Contacts {
        Contacts::default()
    }
    /// Makes a change that an owner has asked for, and says what it was.
    fn change_people(&self, _change: PeopleChange) -> Result<String, HostError> {
        Err(NoTurn.into())
    }
    /// Under which the call's changes to the workspace can be undone. With none, they are not recorded.
    fn turn(&self) -> Option<crate::undo::Turn> {
        None
    }
    /// Shows an owner what `/undo` would, and says what that was.
    fn offer_undo(&self) -> LocalFuture<'_, Result<String, HostError>> {
        Box::pin(async { Err(NoTurn.into()) })
    }
    /// Asks the person whether to forget what holds these phrases, and says how that went.
    fn offer_to_forget(&self, _phrases: crate::types::Phrases) -> LocalFuture<'_, Result<String, HostError>> {
        Box::pin(async { Err(NoTurn.into()) })
    }
    /// Does what the `gateway` tool asks.
    fn manage(&self, _request: super::SelfRequest) -> Result<String, HostError> {
        Err(NoTurn.into())
    }
    /// The name of the person or group that the settings mean by `id`.
    fn name_of(&self, _id: &str) -> Option<String> {
        None
    }
    /// Suggests a change of settings to the caller, who is an owner, and says whether they have it before them.
    fn offer(&self, _question: &str, _revision: Revision) -> bool {
        false
    }
    /// The call's command goes on in the background. `if_lost` is for its session, should the gateway die first.
    fn detach(&self, _if_lost: String, _kill: Box<dyn Fn()>) {}
    /// That command has ended. A `notice` starts a later turn in the caller's session.
    fn ended(&self, _notice: Option<String>) {}
    /// Whether the call may come every minute for years, so that even a temporary folder would wear the disk.
    fn spares_disk(&self) -> bool {
        false
    }
    /// Whether a command's output is compared with the last, so that its middle matters as much as its ends.
    fn compares_output(&self) -> bool {
        false
    }
    /// Whether the call is of a job that is only being tried, and so should use nothing up.
    fn is_trial(&self) -> bool {
        false
    }
    /// Makes, changes or lists the jobs that the caller may.
    fn schedule(&self, _request: schedule::Request) -> Result<String, HostError> {
        Err(NoTurn.into())
    }
    /// Puts a skill before an owner, who may answer at any later time.
    fn offer_skill(&self, _id: &str, _candidate: &Candidate) {}
    fn services(&self) -> Result<&dyn media::Services, HostError> {
        Err(NoTurn.into())
    }
    /// Does what a session tool asks, as far as the caller may.
    fn sessions(&self, _request: sessions::Request) -> Result<String, HostError> {
        Err(NoTurn.into())
    }
}
