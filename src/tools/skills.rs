//! `skills`: listing, finding and proposing. It changes no skill itself: an owner is sent an offer, and the turn goes on.

use std::rc::Rc;
use std::time::Duration;

use super::media::ChatAction;
use super::policy::Policy;
use super::target::{Access, Target};
use super::{Call, Failure, Outcome, Plan, Tool, ToolRequest, Tools, blocking};
use crate::config::{Privilege, Settings};
use crate::net::Cancel;
use crate::skills::hub::{self, ClawHub, Listing, RegistryError};
use crate::skills::install::{Candidate, Origin};
use crate::skills::{self, Bundle, Library, PassedOver, SkillError};
use crate::types::arguments::{ArgumentError, arguments, choices, given};
use crate::types::{Act, Button, Caller, Rights};

pub const TOOLS: &[Tool] = &[Tool::new::<Skills>(
    "skills",
    "search or install by name (@owner/slug) from ClawHub. propose a skill or fix: content (a whole SKILL.md) or path (its folder). The owner approves later.",
)];

choices! {
    enum Action { List = "list", Search = "search", Install = "install", Propose = "propose" }
}

arguments! {
    struct Skills { action: Action, name | query | slug: Option<String>, content: Option<String>, path: Option<String> }
}

const PATIENCE: Duration = Duration::from_secs(180);
/// Telegram's limit on what a button sends.
const BUTTON_BYTES: usize = 64;

impl Tools {
    /// `None` for a caller who could not read them.
    pub fn skills(&self, caller: &Caller) -> Option<Rc<Library>> {
        let settings = self.live.get();
        may_read(&Policy::new(&settings.tools, caller)).then(|| self.catalogue.library(settings.clone()))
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
            (Action::Search, _) => Ok(Plan::look(async move {
                call.provenance().add_strangers_text();
                off_thread(call, move |settings, cancel| {
                    Ok(hub::describe(&ClawHub { settings, cancel }.search(&name)?))
                })
                .await
            })),
            (Action::Install | Action::Propose, Some(path)) => {
                let (target, path) = (Target::find(call, path, Access::Read)?, path.to_owned());
                Ok(Plan::change(propose(call, move |settings| {
                    let bundle = target.attempt("read", Bundle::open)?;
                    Ok(Candidate::review(settings, bundle, Origin::Assistant, skills::stem(&path))?)
                })))
            }
            (Action::Install, None) => Ok(Plan::change(install(call, name))),
            (Action::Propose, None) => {
                let content = self.content.ok_or(ArgumentError::Missing("content".into()))?;
                Ok(Plan::change(propose(call, move |settings| {
                    let bundle = Library::load(settings).revised(&content, &name)?;
                    Ok(Candidate::review(settings, bundle, Origin::Assistant, &name)?)
                })))
            }
        }
    }
}

async fn install(call: &Call<'_>, name: String) -> Outcome {
    match off_thread(call, move |settings, cancel| Ok(ClawHub { settings, cancel }.candidate(&name, None))).await? {
        Err(SkillError::Registry(RegistryError::Ambiguous(listings))) => ask_which(call, listings).await,
        candidate => offer(call, candidate?).await,
    }
}

/// Shows an owner in a chat a button for each publisher. Anyone else gets the names to choose from.
async fn ask_which(call: &Call<'_>, listings: Vec<Listing>) -> Outcome {
    let button = |it: &Listing| Button { label: it.name.clone(), data: format!("/skills install {}", it.name) };
    let buttons = listings.iter().map(button).filter(|button| button.data.len() <= BUTTON_BYTES).collect();
    // The publishers wrote the summaries, so none may end the block and go on as Markdown.
    let list = hub::describe(&listings).replace('`', "'");
    let text = format!(
        "Several publishers have a skill of that name. Which do you mean?\n```\n{list}\n```\n\
         Press one, or send /skills install with its whole name."
    );
    let question = ChatAction::of(call.caller.address.clone(), Act::Say { reply_to: None, silent: false });
    if call.caller.rights == Rights::Owner
        && let Ok(services) = call.host.services()
        && services.post(ChatAction { text, buttons, ..question }).await.is_ok()
    {
        let names: Vec<_> = listings.iter().map(|listing| listing.name.as_str()).collect();
        return Ok(format!("Nothing is installed until one is chosen: {}.", names.join(", ")));
    }
    Err(RegistryError::Ambiguous(listings).into())
}

async fn propose(
    call: &Call<'_>,
    review: impl FnOnce(&Settings) -> Result<Option<Candidate>, Failure> + Send + 'static,
) -> Outcome {
    offer(call, off_thread(call, |settings, _| review(settings)).await?).await
}

async fn offer(call: &Call<'_>, candidate: Option<Candidate>) -> Outcome {
    let Some(candidate) = candidate else { return Ok("Just that is installed already.".to_owned()) };
    if candidate.dangerous {
        let remedy = "Only `peaclaw skills install --force`, in a terminal, installs such a skill.";
        return Err(Failure::refused("the skill scan", &format!("{}\n{remedy}", candidate.summary)));
    }
    let said = call.host.persons_words().to_lowercase();
    let is_asked_for = |name: &str| call.host.errand().is_direct || said.contains("skill") || said.contains(name);
    if candidate.gist().is_some_and(|it| PassedOver::load(&call.tools.store).has(it) && !is_asked_for(&it.name)) {
        return Ok("Not offered: the owner has passed over one like it. Do not bring it up unless they do.".to_owned());
    }
    let (id, candidate) = off_thread(call, |settings, _| Ok((candidate.offer(settings)?, candidate))).await?;
    call.host.offer_skill(&id, &candidate);
    Ok("It waits for the owner's approval, and is not installed until then.".to_owned())
}

async fn off_thread<T: Send + 'static>(
    call: &Call<'_>,
    work: impl FnOnce(&Settings, &Cancel) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let settings = call.settings.clone();
    blocking::on_network(PATIENCE, move |cancel| work(&settings, cancel)).await
}
