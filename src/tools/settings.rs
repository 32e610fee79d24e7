//! `gateway`: the model proposes a change of settings, and an owner decides.

use super::{Call, Failure, Plan, Question, Tool};
use crate::config::{Overlay, Revision, Verb};
use crate::types::Permit;

pub const TOOLS: &[Tool] = &[Tool {
    name: "gateway",
    description: r#"Propose settings for the owner to approve, such as {"exec.allow_hosts":["a.org"]}. config.add extends lists."#,
    parameters: r#"{"type":"object","properties":{"action":{"enum":["config.patch","config.add"]},"raw":{"type":"string"}},"required":["action","raw"]}"#,
    aliases: &[("patch", "raw")],
    guests: false,
    plan,
}];

fn plan<'a>(call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
    let verb = match call.arguments.text("action")? {
        "config.patch" => Verb::Set,
        "config.add" => Verb::Add,
        _ => return Err("Only config.patch and config.add exist. The owner has /config get and /restart.".into()),
    };
    let revision = Revision::patch(verb, &call.arguments.json("raw")?).map_err(|why| format!("`raw`: {why}"))?;
    Overlay::rehearse(call.settings, &revision).map_err(|why| format!("That would not work. {why}"))?;
    let permit = Permit::Settings { change: revision.to_string(), grave: revision.is_grave() };
    let approval = Some((Question { permit, command: None, always: false }, "the settings' owner".to_owned()));
    let change = async move { Ok(call.host.revise(&revision).map(|()| "Changed.".to_owned())?) };
    Ok(Plan { approval, ..Plan::change(change) })
}
