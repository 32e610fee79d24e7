//! What an owner allows, and whom they let in: `/approve`, `/approvals`, `/pairing` and `/nodes`. The terminal's
//! commands of those names end here too.

use std::error::Error;

use super::{Invocation, Outcome};
use crate::gateway::access::AccessError;
use crate::gateway::approvals::{Decided, Verdict, subject};
use crate::gateway::db::Tx;
use crate::gateway::people;
use crate::gateway::state::State;
use crate::skills::{PassedOver, install};
use crate::store::Key;
use crate::types::text::first_word;
use crate::types::{Permit, Rights, Role};

pub fn approve(Invocation { state, tx, caller, arguments, .. }: Invocation) -> Outcome {
    let (id, word) = match first_word(arguments) {
        (word, "") => ("", word),
        both => both,
    };
    match word {
        "details" => return Ok(state.approvals.question(&id.to_lowercase())?.details().into()),
        "show" => return Ok(state.approvals.question(&id.to_lowercase())?.for_chat().into()),
        _ => {}
    }
    let verdict =
        Verdict::parse(word).ok_or("Press a button under my question, or send /approve with once, always or deny.")?;
    let by = format!("{}:{}", caller.address.channel, caller.sender.id);
    Ok(decide(state, tx, &id.to_lowercase(), verdict, &by)?.into())
}

pub fn decide(state: &State, tx: &mut Tx, id: &str, verdict: Verdict, by: &str) -> Result<String, Box<dyn Error>> {
    // A skill is named only by its whole id, since its offer can be days old.
    let offered = install::waiting_for_approval(&state.settings()).into_iter().find(|(other, _)| other == id);
    if let Some(reply) = install::decide(&state.settings(), id, verdict != Verdict::Deny) {
        if let Some(gist) = offered.and_then(|(_, receipt)| receipt.gist) {
            let mut passed_over: PassedOver = tx.get(&Key::default())?.unwrap_or_default();
            passed_over.set(&gist, verdict == Verdict::Deny);
            tx.put(&Key::default(), &passed_over);
        }
        let subject = reply.as_ref().map_or_else(ToString::to_string, Clone::clone);
        let verdict = if verdict == Verdict::Deny { "deny" } else { "once" };
        tracing::info!(audit = "approval", id, verdict, by, subject, "skill decided");
        return Ok(reply?);
    }
    let decided = state.approvals.decide(tx, id, verdict, by)?;
    if let Decided::InTime(asked) = &decided {
        state.inbox.record_verdict(tx, asked)?;
    }
    let reply = match (verdict, decided) {
        (Verdict::Deny, _) => "Denied.",
        (_, Decided::InTime(asked)) if matches!(asked.permit, Permit::Settings { .. }) => "Allowed.",
        (Verdict::Once, _) => "Allowed once.",
        (Verdict::Always, Decided::InTime(_)) => "Allowed from now on.",
        (Verdict::Always, Decided::AfterItsCommand) => {
            "Allowed from now on. That command has ended, so ask me to try again."
        }
    };
    Ok(reply.to_owned())
}

/// Commands that are waiting for the host get it too.
pub fn allow_host(state: &State, tx: &mut Tx, target: &str) -> Result<String, Box<dyn Error>> {
    let permit = state.approvals.allow_host(tx, target)?;
    for asked in
        state.approvals.questions().iter().filter(|it| it.permit == permit && it.caller.rights == Rights::Owner)
    {
        decide(state, tx, &asked.id, Verdict::Once, "terminal")?;
    }
    Ok(format!("Commands may reach {} from now on.", subject(&permit)))
}

pub fn approvals(Invocation { state, tx, arguments, .. }: Invocation) -> Outcome {
    match first_word(arguments) {
        ("" | "list", page) => Ok(state.approvals.overview(page.parse().unwrap_or(1))?.into()),
        ("revoke", target) => Ok(state.approvals.revoke(tx, target)?.into()),
        _ => Err("Send /approvals, which has a button to take each one back.".into()),
    }
}

pub fn pairing(Invocation { state, tx, caller, arguments, .. }: Invocation) -> Outcome {
    // The channel's name may come between, as it does on the command line.
    let last = arguments.split_whitespace().last().unwrap_or_default();
    let is_last_owner = || state.access.owners().iter().all(|owner| owner.chat == last);
    match first_word(arguments).0 {
        "" | "list" => Ok(super::people::list(state).into()),
        "approve" => Ok(people::pair(state, tx, last, Role::Guest)?.into()),
        "family" => Ok(people::pair(state, tx, last, Role::Family)?.into()),
        // The code is left to lapse, or their next message would ask again.
        "deny" => Ok("They stay out.".into()),
        "revoke" if !caller.address.channel.is_console() && is_last_owner() => {
            Err("Nothing is changed: you are my only owner. Add another first.".into())
        }
        "revoke" => Ok(unpair(state, tx, last)?.into()),
        _ => Err("Send /people to see and change who may talk to me.".into()),
    }
}

pub fn unpair(state: &State, tx: &mut Tx, who: &str) -> Result<String, AccessError> {
    state.access.revoke(tx, who).map(|()| format!("Revoked {who}."))
}

pub fn nodes(Invocation { state, tx, arguments, .. }: Invocation) -> Outcome {
    Ok(manage_nodes(state, tx, arguments)?.into())
}

pub fn manage_nodes(state: &State, tx: &mut Tx, words: &str) -> Result<String, Box<dyn Error>> {
    Ok(match first_word(words) {
        ("" | "list", _) => state.nodes.list()?.text,
        ("add", _) => state.nodes.open(tx)?,
        ("approve", code) => format!("Paired the node {}.", state.nodes.approve(tx, code)?),
        ("deny", code) => state.nodes.deny(tx, code).map(|()| "It stays out.".to_owned())?,
        ("revoke", name) => {
            match state.access.devices()?.iter().find(|it| it.scopes.is_some() && it.name.eq_ignore_ascii_case(name)) {
                Some(app) => state.access.remove_device(tx, app),
                None => state.nodes.revoke(tx, name)?,
            }
            format!("Revoked {name}.")
        }
        _ => return Err("Send /nodes, /nodes add, /nodes approve CODE or /nodes revoke NAME.".into()),
    })
}
