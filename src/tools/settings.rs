//! `gateway`: the model proposes a change of settings, and an owner decides.

use super::{Approval, Call, Failure, Plan, Tool, ToolRequest};
use crate::config::{Overlay, Revision, Setting, Settings, Verb};
use crate::types::Permit;
use crate::types::arguments::{Expected, JsonText, arguments, choices, given};

pub const TOOLS: &[Tool] = &[Tool::new::<Propose>(
    "gateway",
    r#"Propose settings for the owner to approve, such as {"exec.allow_hosts":["a.org"]}. config.add extends lists."#,
)];

choices! {
    enum Action { Get = "config.get" | "config.schema.lookup", Patch = "config.patch", Add = "config.add" }
    rare { Other = "restart" | "config.apply" | "update.run" }
}

arguments! {
    struct Propose { action: Action, path: Option<String>, raw | patch: Expected<JsonText> }
}

impl ToolRequest for Propose {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let verb = match self.action {
            Action::Get => return Ok(Plan::look(async move { Ok(look_up(call.settings, given(&self.path))) })),
            Action::Patch => Verb::Set,
            Action::Add => Verb::Add,
            Action::Other => {
                return Err("Only config.patch and config.add exist. The owner has /config get and /restart.".into());
            }
        };
        let patch = self.raw.0.and_then(|raw| serde_json::from_str(&raw.0).ok()).ok_or("`raw` must be JSON.")?;
        let revision = Revision::patch(verb, &patch).map_err(|why| format!("`raw`: {why}"))?;
        Overlay::rehearse(call.settings, &revision).map_err(|why| format!("That would not work. {why}"))?;
        let permit = Permit::Settings { change: revision.to_string(), grave: revision.is_grave() };
        let approval = Some(Approval::new(permit, "the settings' owner"));
        let change = async move { Ok(call.host.revise(&revision).map(|()| "Changed.".to_owned())?) };
        Ok(Plan { approval, ..Plan::change(change) })
    }
}

/// The keys under `path`, or else those whose description has its words. With no path, those that are set.
fn look_up(settings: &Settings, path: Option<&str>) -> String {
    let (all, path) = (settings.described(), path.unwrap_or_default().to_lowercase());
    let lines = |is_wanted: &dyn Fn(&Setting) -> bool| -> String {
        all.iter().filter(|setting| is_wanted(setting)).map(|setting| format!("{setting}\n")).collect()
    };
    let has_words = |it: &Setting| {
        let text = format!("{} {} {}", it.key, it.title, it.note).to_lowercase();
        path.split([' ', '.']).all(|word| text.contains(word))
    };
    let mut found = lines(&|it| if path.is_empty() { it.is_set } else { it.key.to_lowercase().starts_with(&path) });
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
