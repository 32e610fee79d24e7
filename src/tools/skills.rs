//! `skills`: listing, finding and proposing. It changes no skill itself: an owner is sent an offer, and the turn goes on.

use std::time::Duration;

use super::policy::Policy;
use super::target::{Access, Target};
use super::{Call, Failure, Outcome, Plan, Tool, ToolRequest, Tools};
use crate::config::{Privilege, Settings};
use crate::host::task;
use crate::net::Cancel;
use crate::skills::hub::{self, Hub};
use crate::skills::install::{Candidate, Origin};
use crate::skills::{Bundle, Library};
use crate::types::arguments::{ArgumentError, arguments, choices, given};
use crate::types::{Caller, Rights};

pub const TOOLS: &[Tool] = &[Tool::new::<Skills>(
    "skills",
    "search or install by name from ClawHub. propose a skill or fix: content (a whole SKILL.md) or path (its folder). The owner approves later.",
)];

choices! {
    enum Action { List = "list", Search = "search", Install = "install", Propose = "propose" }
}

arguments! {
    struct Skills { action: Action, name | query | slug: Option<String>, content: Option<String>, path: Option<String> }
}

const PATIENCE: Duration = Duration::from_secs(180);

impl Tools {
    /// `None` for a caller who could not read them.
    pub fn skills(&self, caller: &Caller) -> Option<Library> {
        let settings = self.live.get();
        may_read(&Policy::new(&settings.tools, caller)).then(|| Library::load(&settings))
    }

    pub fn skill_catalogue(&self, caller: &Caller, room: usize) -> String {
        let settings = self.live.get();
        let policy = Policy::new(&settings.tools, caller);
        let may_propose = caller.rights == Rights::Owner && policy.allows("skills");
        if may_read(&policy) { self.catalogue.text(settings.clone(), room, may_propose) } else { String::new() }
    }
}

fn may_read(policy: &Policy) -> bool {
    policy.grants(Privilege::Workspace) && policy.allows("read")
}

impl ToolRequest for Skills {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        if !call.policy.grants(Privilege::Workspace) {
            return Err(Failure::refused("tools.guests.grant", "skills are part of the workspace."));
        }
        let name = given(&self.name).unwrap_or_default().to_owned();
        match (self.action, given(&self.path)) {
            (Action::List, _) => Ok(Plan::look(off_thread(call, |settings, _| Ok(Library::load(settings).listing())))),
            (Action::Search, _) => Ok(Plan::look(off_thread(call, move |settings, cancel| {
                Ok(hub::describe(&Hub { settings, cancel }.search(&name)?))
            }))),
            (Action::Install | Action::Propose, Some(path)) => {
                let (target, path) = (Target::find(call, path, Access::Read)?, path.to_owned());
                Ok(Plan::change(offer(call, move |settings, _| {
                    let bundle = target.attempt("read", Bundle::open)?;
                    Ok(Candidate::review(settings, bundle, Origin::Assistant, crate::skills::stem(&path))?)
                })))
            }
            (Action::Install, None) => Ok(Plan::change(offer(call, move |settings, cancel| {
                let (bundle, origin) = Hub { settings, cancel }.download(&name, None)?;
                Ok(Candidate::review(settings, bundle, origin, crate::skills::stem(&name))?)
            }))),
            (Action::Propose, None) => {
                let content = self.content.ok_or(ArgumentError::Missing("content".into()))?;
                Ok(Plan::change(offer(call, move |settings, _| {
                    let bundle = Library::load(settings).revised(&content, &name)?;
                    Ok(Candidate::review(settings, bundle, Origin::Assistant, &name)?)
                })))
            }
        }
    }
}

async fn offer(
    call: &Call<'_>,
    review: impl FnOnce(&Settings, &Cancel) -> Result<Option<Candidate>, Failure> + Send + 'static,
) -> Outcome {
    let offered = off_thread(call, |settings, cancel| {
        let Some(candidate) = review(settings, cancel)? else { return Ok(None) };
        if candidate.dangerous {
            let remedy = "Only `peaclaw skills install --force`, in a terminal, installs such a skill.";
            return Err(Failure::refused("the skill scan", &format!("{}\n{remedy}", candidate.summary)));
        }
        Ok(Some((candidate.offer(settings)?, candidate)))
    });
    let Some((id, candidate)) = offered.await? else { return Ok("Just that is installed already.".to_owned()) };
    call.host.offer_skill(&id, &candidate);
    Ok("It waits for the owner's approval, and is not installed until then.".to_owned())
}

async fn off_thread<T: Send + 'static>(
    call: &Call<'_>,
    work: impl FnOnce(&Settings, &Cancel) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let (settings, cancel) = (call.settings.clone(), Cancel::default());
    let _cancelled = cancel.on_drop();
    let done = tokio::time::timeout(PATIENCE, task::blocking(move || work(&settings, &cancel))).await;
    done.ok().and_then(Result::ok).unwrap_or_else(|| Err(Failure::TimedOut("That took too long.".to_owned())))
}
