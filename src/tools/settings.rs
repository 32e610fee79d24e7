//! `gateway`: the model learns how peaclaw stands, proposes settings, and puts questions and buttons before an owner.

use super::{Approval, Call, Failure, Plan, Tool, ToolRequest, Wording};
use crate::config::{Overlay, Revision, Setting, Settings, Verb};
use crate::signin::Service;
use crate::types::arguments::{JsonText, arguments, choices, given};
use crate::types::{Permit, Rights};

pub const TOOLS: &[Tool] = &[Tool::new::<Manage>(
    "gateway",
    r#"About you. status: health, cost, backups, voice, and the chat commands. config.get: the settings under path, or with that word. config.patch, or add and remove for lists: propose raw, such as {"agent.model":"anthropic/default"}; the owner is asked, for a missing key too. offer: a button for the chat command in path. ask_for: ask the owner for path, which is timezone, a provider, a skill, or "mail ADDRESS". Never ask for a key in your own words."#,
)];

choices! {
    enum Action {
        Status = "status",
        Get = "config.get" | "config.schema.lookup",
        Patch = "config.patch",
        Add = "config.add",
        Remove = "config.remove",
        Offer = "offer",
        AskFor = "ask_for",
    }
    rare { Restart = "restart", Update = "update.run", Apply = "config.apply" }
}

arguments! {
    struct Manage { action: Action, path | command: Option<String>, raw | patch: Option<JsonText> }
}

/// What only the gateway can do.
pub enum SelfRequest {
    Status,
    /// An owner has approved it.
    Change(Revision),
    /// It needs this provider's key, and giving that approves it.
    ChangeWithKey(String, Revision),
    /// A chat command.
    Offer(String),
    AskFor(String),
}

impl ToolRequest for Manage {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let path = given(&self.path).unwrap_or_default().to_owned();
        let is_proposal = matches!(self.action, Action::Patch | Action::Add | Action::Remove);
        if !is_proposal && call.caller.rights != Rights::Owner {
            return Err(Failure::refused("owners only", "only an owner may see how I am set up."));
        }
        let request = match self.action {
            Action::Get => return Ok(Plan::look(async move { Ok(look_up(call.settings, &path.to_lowercase())) })),
            Action::Patch => return propose(call, Verb::Set, self.raw),
            Action::Add => return propose(call, Verb::Add, self.raw),
            Action::Remove => return propose(call, Verb::Remove, self.raw),
            Action::Apply => return Err("Use config.patch, with only the keys that change.".into()),
            Action::Status => SelfRequest::Status,
            Action::Offer => SelfRequest::Offer(path),
            Action::AskFor => SelfRequest::AskFor(path),
            Action::Restart => SelfRequest::Offer("restart".to_owned()),
            Action::Update => SelfRequest::Offer("update".to_owned()),
        };
        Ok(Plan::look(async move { Ok(call.host.manage(request)?) }))
    }
}

fn propose<'a>(call: &'a Call<'a>, verb: Verb, raw: Option<JsonText>) -> Result<Plan<'a>, Failure> {
    let patch = raw.and_then(|raw| serde_json::from_str(&raw.0).ok()).ok_or("`raw` must be JSON.")?;
    let (settings, revision) = (call.settings, Revision::patch(verb, &patch).map_err(|why| format!("`raw`: {why}"))?);
    Overlay::rehearse(settings, &revision).map_err(|why| format!("That would not work. {why}"))?;
    for model in revision.models().into_iter().filter(|model| settings.is_plan(model)) {
        if Service::provider(settings, &call.tools.client, &model.provider).is_some_and(|plan| !plan.has_tokens()) {
            return Err(format!("The owner must sign in first. Offer /signin {}.", model.provider).into());
        }
    }
    if let Some(provider) = revision.lacking_key(settings) {
        // Giving a key is a yes to the model, and to nothing that came with it.
        if revision.is_grave() || !revision.only_chooses_models() {
            return Err(format!("{provider} has no key. Use ask_for first, or propose the model alone.").into());
        }
        return Ok(Plan::look(async move { Ok(call.host.manage(SelfRequest::ChangeWithKey(provider, revision))?) }));
    }
    let words = revision.explain(settings, &|id| call.host.name_of(id));
    let permit = Permit::Settings { change: revision.to_string(), grave: revision.is_grave() };
    let wording = Wording { why: words.risk, ..Wording::new(&words.question, "") };
    let approval = Some(Approval::new(permit, "the settings' owner").worded(wording));
    Ok(Plan { approval, ..Plan::change(async move { Ok(call.host.manage(SelfRequest::Change(revision))?) }) })
}

/// The keys under `path`, or else those whose description has its words. With no path, those that are set.
fn look_up(settings: &Settings, path: &str) -> String {
    let all = settings.described();
    let lines = |is_wanted: &dyn Fn(&Setting) -> bool| -> String {
        all.iter().filter(|setting| is_wanted(setting)).map(|setting| format!("{setting}\n")).collect()
    };
    let has_words = |it: &Setting| {
        let text = format!("{} {} {}", it.key, it.title, it.note).to_lowercase();
        path.split([' ', '.']).all(|word| text.contains(word))
    };
    let mut found = lines(&|it| if path.is_empty() { it.is_set } else { it.key.to_lowercase().starts_with(path) });
    if found.is_empty() && !path.is_empty() {
        found = lines(&has_words);
    }
    if found.is_empty() || path.is_empty() {
        let mut tables: Vec<_> = all.iter().filter_map(|setting| setting.key.split('.').next()).collect();
        tables.sort_unstable();
        tables.dedup();
        found += &format!("For other keys, give as `path` a word or one of: {}.", tables.join(", "));
    }
    found
}
