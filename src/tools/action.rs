//! `action`: the fixed commands that root's settings list, run by root's own unit.

use std::fmt::Write;

use super::{Approval, Call, Failure, Outcome, Plan, Tool, ToolRequest};
use crate::appliance::{Order, Runner};
use crate::config::Actions;
use crate::types::arguments::{Pairs, arguments};
use crate::types::{Permit, text};

pub const TOOLS: &[Tool] = &[Tool::new::<RunAction>("action", "Run a host action that the sandbox cannot (systemd, Docker, reboot). With no name, lists them. A watcher's command may be: action NAME.").needs(|_, settings| settings.actions.is_empty().then_some("[actions.NAME]"))];

arguments! {
    struct RunAction { name | action: Option<String>, values | args | arguments: Pairs }
}

impl ToolRequest for RunAction {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let actions = &call.settings.actions;
        let Some(name) = self.name.filter(|name| !name.is_empty()) else {
            return Ok(Plan::look(async { Ok(list(actions)) }));
        };
        let unknown = || format!("There is no action `{}`.\n{}", text::line(&name, 64), list(actions));
        let action = actions.get(&name).ok_or_else(unknown)?;
        let words = action.with(&self.values).map_err(|why| format!("Cannot run {name}: {why}."))?;
        let permit = Permit::Action(format!("{name}: {}", words.join(" ")));
        let approval = action.ask.then(|| Approval::new(permit, &format!("actions.{name}.ask")));
        Ok(Plan { approval, ..Plan::change(run(name, self.values)) })
    }
}

async fn run(name: String, values: Vec<(String, String)>) -> Outcome {
    let order = Order::Run { name, values };
    let outcome = async { Runner::connect().await?.order(&order).await };
    Ok(outcome.await.map_err(|why| format!("The action failed: {why}"))?)
}

fn list(actions: &Actions) -> String {
    let mut text =
        String::from(if actions.is_empty() { "Only root can add one, under [actions]." } else { "Actions:" });
    for (name, action) in actions {
        write!(text, "\n- {name}: {}", action.help).ok();
        for (argument, values) in &action.values {
            write!(text, " {argument}={}", values.join("|")).ok();
        }
        text += if action.ask { " (asks the owner)" } else { "" };
    }
    text
}
