//! Slash commands. They bypass the lanes and need no model.

use std::rc::Rc;

use super::Gateway;
use super::admit::Urgency::{self, CanWait, Now};
use super::approvals::Verdict;
use super::change::Change;
use super::inbox::Input;
use super::secrets::NOT_TAKEN;
use crate::channel::holds_secret;
use crate::types::Rights::{self, Guest, Owner};
pub use crate::types::text::first_word;
use crate::types::{Caller, ChannelId, text};

/// A command being run.
pub struct Invocation<'a> {
    pub gateway: &'a Rc<Gateway>,
    pub caller: &'a Caller,
    pub arguments: &'a str,
    pub change: &'a mut Change,
}

/// What to say. Empty if the answer comes another way.
pub type Reply = Result<String, String>;

struct Command {
    /// The first is the one in the menu.
    names: &'static [&'static str],
    help: &'static str,
    rights: Rights,
    urgency: Urgency,
    run: fn(Invocation) -> Reply,
}

#[rustfmt::skip]
const COMMANDS: &[Command] = &[
    Command { names: &["help", "commands"], help: "List the commands", rights: Guest, urgency: Now, run: help },
    Command { names: &["status"], help: "How I am doing", rights: Guest, urgency: Now, run: status },
    Command { names: &["new", "reset"], help: "Start a new conversation", rights: Guest, urgency: CanWait, run: new },
    Command { names: &["stop"], help: "Stop what I am doing", rights: Guest, urgency: Now, run: stop },
    Command { names: &["btw"], help: "A side question, answered at once and not recorded", rights: Guest, urgency: CanWait, run: super::queue::btw },
    Command { names: &["queue"], help: "What to do with messages while I work", rights: Guest, urgency: CanWait, run: super::queue::queue },
    Command { names: &["subagents"], help: "Running sub-agents; kill LABEL", rights: Owner, urgency: Now, run: super::subagents::command },
    Command { names: &["whoami", "id"], help: "Your id and rights", rights: Guest, urgency: Now, run: whoami },
    Command { names: &["tools"], help: "What I may do here", rights: Guest, urgency: Now, run: tools },
    Command { names: &["compact"], help: "Summarise the conversation to make room", rights: Guest, urgency: CanWait, run: super::context::compact },
    Command { names: &["context"], help: "What fills my context window", rights: Guest, urgency: Now, run: super::context::context },
    Command { names: &["model", "models"], help: "Show or choose the model", rights: Owner, urgency: CanWait, run: super::context::model },
    Command { names: &["think", "thinking", "t"], help: "How hard to think", rights: Owner, urgency: CanWait, run: super::context::think },
    Command { names: &["remind"], help: "Set a reminder: 20m tea", rights: Guest, urgency: CanWait, run: super::jobs::remind },
    Command { names: &["jobs", "cron"], help: "Reminders and scheduled jobs", rights: Guest, urgency: CanWait, run: super::jobs::jobs },
    Command { names: &["verbose", "v"], help: "Show my tool calls: on, full or off", rights: Guest, urgency: CanWait, run: super::habits::verbose },
    Command { names: &["reasoning", "reason"], help: "Show my reasoning: on or off", rights: Guest, urgency: CanWait, run: super::habits::reasoning },
    Command { names: &["activation"], help: "In a group, answer on a mention or always", rights: Guest, urgency: CanWait, run: super::habits::activation },
    Command { names: &["usage"], help: "Tokens and cost", rights: Owner, urgency: Now, run: super::spend::usage },
    Command { names: &["budget"], help: "Today's budget; raise AMOUNT", rights: Owner, urgency: Now, run: super::spend::budget },
    Command { names: &["approve"], help: "Answer a question: ID once|always|deny", rights: Owner, urgency: Now, run: approve },
    Command { names: &["approvals"], help: "What is allowed; revoke ID", rights: Owner, urgency: CanWait, run: approvals },
    Command { names: &["pairing"], help: "Guests; approve CODE, revoke ID", rights: Owner, urgency: CanWait, run: pairing },
    Command { names: &["nodes"], help: "My other machines; add, approve CODE, revoke NAME", rights: Owner, urgency: CanWait, run: super::nodes::command },
    Command { names: &["memory"], help: "Edits to my memory; show N, undo N", rights: Owner, urgency: CanWait, run: super::memory::command },
    Command { names: &["config"], help: "Settings: get, set, add, undo", rights: Owner, urgency: CanWait, run: super::settings::config },
    Command { names: &["secret"], help: "Give me a key: NAME VALUE", rights: Owner, urgency: CanWait, run: super::settings::secret },
    Command { names: &["wifi"], help: "Wi-Fi networks; NAME PASSWORD", rights: Owner, urgency: CanWait, run: super::wifi::wifi },
    Command { names: &["doctor"], help: "Look for faults", rights: Owner, urgency: Now, run: super::doctor::command },
    Command { names: &["backup"], help: "Make an encrypted backup now", rights: Owner, urgency: Now, run: super::backup::command },
    Command { names: &["logs"], help: "The last lines of my log", rights: Owner, urgency: Now, run: logs },
    Command { names: &["skills"], help: "My skills; search, install, remove", rights: Owner, urgency: CanWait, run: super::skills::manage },
    Command { names: &["skill"], help: "Use a skill: NAME and what to do", rights: Owner, urgency: CanWait, run: super::skills::by_name },
    Command { names: &["restart"], help: "Finish my work, then restart", rights: Owner, urgency: CanWait, run: restart },
    Command { names: &["update"], help: "Install a new version of the image", rights: Owner, urgency: CanWait, run: super::update::update },
    Command { names: &["start"], help: "Say hello", rights: Guest, urgency: Now, run: start },
];

/// Each command's name and help.
pub fn menu() -> impl Iterator<Item = (&'static str, &'static str)> {
    COMMANDS.iter().map(|command| (command.names[0], command.help))
}

pub fn names() -> Vec<&'static str> {
    COMMANDS.iter().flat_map(|command| command.names).copied().collect()
}

/// `None` if `text` is no command, as a path such as `/etc/hosts` is not.
pub fn run(
    gateway: &Rc<Gateway>,
    caller: &Caller,
    text: &str,
    change: &mut Change,
) -> Option<(Option<String>, Urgency)> {
    let (name, arguments) = first_word(text.trim().strip_prefix('/')?);
    let name = name.trim_end_matches(':').to_lowercase();
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return None;
    }
    let Some(command) = COMMANDS.iter().find(|command| command.names.contains(&name.as_str())) else {
        if holds_secret(text) {
            return Some((Some(NOT_TAKEN.to_owned()), CanWait));
        }
        if let Some(Ok(reply) | Err(reply)) =
            super::skills::by_command(Invocation { gateway, caller, arguments, change }, &name)
        {
            return Some(((!reply.is_empty()).then_some(reply), CanWait));
        }
        // With more after it, "/tmp is full" is a sentence.
        let unknown = format!("There is no /{}. /help lists the commands.", text::line(&name, 32));
        return arguments.is_empty().then_some((Some(unknown), CanWait));
    };
    if caller.rights < command.rights {
        let (session, sender) = (&caller.session, &caller.sender.id);
        tracing::info!(audit = "refusal", %session, sender, command = name, "a guest sent an owner's command");
        return Some((Some(format!("Only an owner can use /{name}, in a private chat.")), CanWait));
    }
    let (Ok(reply) | Err(reply)) = (command.run)(Invocation { gateway, caller, arguments, change });
    Some(((!reply.is_empty()).then_some(reply), command.urgency))
}

fn start(_: Invocation) -> Reply {
    Ok("Hello. Write to me as you would to a person. /help lists the commands.".to_owned())
}

fn help(call: Invocation) -> Reply {
    let allowed = COMMANDS.iter().filter(|command| command.rights <= call.caller.rights);
    let help = allowed.map(|command| format!("/{}: {}", command.names[0], command.help)).collect::<Vec<_>>().join("\n");
    let help = help + &super::skills::help(call.gateway, call.caller);
    Ok(help)
}

fn status(call: Invocation) -> Reply {
    let status = call.gateway.status().text(call.caller.rights);
    Ok(status + &super::context::choice_here(call.gateway, call.caller))
}

fn new(Invocation { gateway, caller, arguments, change }: Invocation) -> Reply {
    let first = (!arguments.is_empty()).then(|| Input::said(arguments, None));
    let mut inputs = [Input::Reset].into_iter().chain(first);
    Ok(inputs.find_map(|input| gateway.enqueue(caller, input, change)).unwrap_or_default())
}

fn stop(Invocation { gateway, caller, change, .. }: Invocation) -> Reply {
    let stopped = gateway.stop_session(&caller.session, change)
        + gateway.stop_lane(&super::queue::side_lane(&caller.session), change);
    Ok(if stopped == 0 { "Nothing is running." } else { "Stopped." }.to_owned())
}

fn whoami(Invocation { caller, .. }: Invocation) -> Reply {
    let rights = if caller.rights == Owner { "an owner" } else { "a guest" };
    let Caller { sender, address, session, .. } = caller;
    Ok(format!(
        "You are {} on {}, {rights} here.\nChat: {}\nSession: {session}",
        sender.id, address.channel, address.chat
    ))
}

fn tools(call: Invocation) -> Reply {
    Ok(call.gateway.agents.of(&call.caller.session)?.tools.explain(call.caller))
}

fn approve(Invocation { gateway, caller, arguments, change }: Invocation) -> Reply {
    let (id, word) = match first_word(arguments) {
        (word, "") => ("", word),
        both => both,
    };
    let verdict = Verdict::parse(word).ok_or("Send /approve ID once, always or deny. /approvals lists the ids.")?;
    gateway.approve(&id.to_lowercase(), verdict, &format!("{}:{}", caller.address.channel, caller.sender.id), change)
}

fn approvals(Invocation { gateway, arguments, change, .. }: Invocation) -> Reply {
    match first_word(arguments) {
        ("" | "list", _) => Ok(gateway.list_approvals()?.text),
        ("revoke", target) => gateway.revoke_permit(target, change),
        _ => Err("Send /approvals, or /approvals revoke ID.".to_owned()),
    }
}

fn pairing(Invocation { gateway, caller, arguments, change }: Invocation) -> Reply {
    // The channel's name may come between, as it does on the command line.
    let last = arguments.split_whitespace().last().unwrap_or_default();
    let is_last_owner = || gateway.owners().iter().all(|owner| owner.chat == last);
    match first_word(arguments).0 {
        "" | "list" => Ok(gateway.list_pairings()?.text),
        "approve" => gateway.approve_pairing(last, change),
        // The code is left to lapse, or their next message would ask again.
        "deny" => Ok("They stay out.".to_owned()),
        "revoke" if caller.address.channel != ChannelId::Terminal && is_last_owner() => {
            Err("Nothing is changed: you are my only owner. Add another first.".to_owned())
        }
        "revoke" => gateway.revoke_pairing(last, change),
        _ => Err("Send /pairing, /pairing approve CODE or /pairing revoke ID.".to_owned()),
    }
}

fn logs(call: Invocation) -> Reply {
    let (count, word) = call.arguments.parse().map_or((15, call.arguments), |count| (count, ""));
    let lines = crate::host::log::recent(count, word);
    Ok(if lines.is_empty() { "There is no such line since I started.".to_owned() } else { lines.join("\n") })
}

fn restart(Invocation { gateway, change, .. }: Invocation) -> Reply {
    if gateway.mode != super::Mode::Service {
        return Err("The gateway is not running, so there is nothing to restart.".to_owned());
    }
    let gateway = gateway.clone();
    change.then(async move { gateway.restart.notify_one() });
    Ok("Restarting as soon as the work in hand is done.".to_owned())
}
