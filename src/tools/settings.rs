//! `gateway`: the model proposes a change of settings, and an owner decides.

use super::{Approval, Call, Failure, Plan, Tool, ToolRequest};
use crate::config::{Overlay, Revision, Verb};
use crate::types::Permit;
use crate::types::arguments::{Expected, JsonText, arguments, choices};

pub const TOOLS: &[Tool] = &[Tool::new::<Propose>(
    "gateway",
    r#"Propose settings for the owner to approve, such as {"exec.allow_hosts":["a.org"]}. config.add extends lists."#,
)];

choices! {
    enum Action { Patch = "config.patch", Add = "config.add" }
    rare { Other = "restart" | "config.get" | "config.schema.lookup" | "config.apply" | "update.run" }
}

arguments! {
    struct Propose { action: Action, raw | patch: Expected<JsonText> }
}

impl ToolRequest for Propose {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let verb = match self.action {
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
