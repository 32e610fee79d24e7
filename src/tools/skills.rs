//! `skills`: listing, finding and proposing. It changes no skill itself: an owner is sent an offer, and the turn goes on.

use std::time::Duration;

use super::policy::Policy;
use super::target::{Access, Target};
use super::{Call, Failure, Outcome, Plan, Tool, Tools};
use crate::config::{Privilege, Settings};
use crate::host::task;
use crate::net::Cancel;
use crate::skills::hub::{self, Hub};
use crate::skills::install::{Candidate, Origin};
use crate::skills::{Bundle, Library};
use crate::types::{Caller, Rights};

pub const TOOLS: &[Tool] = &[Tool {
    name: "skills",
    description: "search or install by name from ClawHub. propose a skill or fix: content (a whole SKILL.md) or path (its folder). The owner approves later.",
    parameters: r#"{"type":"object","properties":{"action":{"type":"string","enum":["list","search","install","propose"]},"name":{"type":"string"},"content":{"type":"string"},"path":{"type":"string"}},"required":["action"]}"#,
    aliases: &[("query", "name"), ("slug", "name")],
    guests: false,
    plan,
}];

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

fn plan<'a>(call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
    if !call.policy.grants(Privilege::Workspace) {
        return Err(Failure::refused("tools.guests.grant", "skills are part of the workspace."));
    }
    let given = |key| call.arguments.optional_text(key).map(|text| text.filter(|text| !text.trim().is_empty()));
    let name = given("name")?.unwrap_or_default().to_owned();
    match (call.arguments.text("action")?, given("path")?) {
        ("list", _) => Ok(Plan::look(off_thread(call, |settings, _| Ok(Library::load(settings).listing())))),
        ("search", _) => Ok(Plan::look(off_thread(call, move |settings, cancel| {
            Ok(hub::describe(&Hub { settings, cancel }.search(&name)?))
        }))),
        ("install" | "propose", Some(path)) => {
            let (target, path) = (Target::find(call, path, Access::Read)?, path.to_owned());
            Ok(Plan::change(offer(call, move |settings, _| {
                let bundle = target.attempt("read", Bundle::open)?;
                Ok(Candidate::review(settings, bundle, Origin::Assistant, crate::skills::stem(&path))?)
            })))
        }
        ("install", None) => Ok(Plan::change(offer(call, move |settings, cancel| {
            let (bundle, origin) = Hub { settings, cancel }.download(&name, None)?;
            Ok(Candidate::review(settings, bundle, origin, crate::skills::stem(&name))?)
        }))),
        ("propose", None) => {
            let content = call.arguments.text("content")?.to_owned();
            Ok(Plan::change(offer(call, move |settings, _| {
                let bundle = Library::load(settings).revised(&content, &name)?;
                Ok(Candidate::review(settings, bundle, Origin::Assistant, &name)?)
            })))
        }
        _ => Err("`action` is list, search, install or propose.".into()),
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
