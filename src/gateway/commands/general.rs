//! Commands that say how things stand: `/start`, `/status`, `/whoami`, `/tools`, `/usage` and `/budget`.

use super::{Invocation, Outcome};
use crate::channel::Button;
use crate::gateway::budget::{Amount, dollars};
use crate::gateway::inbox::Input;
use crate::gateway::message::ChatMessage;
use crate::gateway::state::State;
use crate::gateway::status::Status;
use crate::types::text::first_word;
use crate::types::transcript::{ChatEvent, Item};
use crate::types::{Caller, Rights};

const GO_ON: &str = "The owner has allowed more spending. Go on with the request above, which it had held up.";

const ABILITIES: [(&str, &str); 13] = [
    ("cron", "set reminders"),
    ("web_search", "search the web"),
    ("web_fetch", "read web pages"),
    ("browser", "use a browser"),
    ("memory_search", "look things up in my notes"),
    ("read", "read files"),
    ("write", "write files"),
    ("exec", "run commands in my sandbox"),
    ("message", "send files, polls and reactions"),
    ("image_generate", "make pictures"),
    ("tts", "speak"),
    ("skills", "learn new skills"),
    ("nodes", "work on your other computers"),
];

pub fn start(Invocation { state, caller, .. }: Invocation) -> Outcome {
    let hello = ChatMessage::from("Hello. Write to me as you would to a person. /help lists the commands.");
    let zone = crate::gateway::setup::questions::for_time_zone(&state.settings());
    Ok(zone.filter(|_| caller.rights == Rights::Owner).into_iter().fold(hello, ChatMessage::and).into())
}

pub fn status(Invocation { state, caller, .. }: Invocation) -> Outcome {
    let choice = state.db.choice(&caller.session).unwrap_or_default();
    let chosen = choice.model.as_ref().and_then(|_| state.agents.of(&caller.session).ok()?.model_for(&choice, caller));
    let chosen = chosen.map(|model| model.to_string());
    let status = Status::of(state).in_plain_words(caller.rights, chosen.as_deref(), &state.budget.today_in_words());
    let here = chosen.filter(|_| caller.rights == Rights::Owner).map(|model| format!("This conversation uses {model}"));
    Ok(status.details(&here.unwrap_or_default()).into())
}

pub fn whoami(Invocation { state, caller, .. }: Invocation) -> Outcome {
    let Caller { sender, address, session, rights, .. } = caller;
    let (id, channel, chat) = (&sender.id, address.channel, &address.chat);
    let not_an_owner = if state.access.household().has(address) { "family" } else { "a guest" };
    let rights = if *rights == Rights::Owner { "an owner" } else { not_an_owner };
    Ok(format!("You are {id} on {channel}, {rights} here.\nChat: {chat}\nSession: {session}").into())
}

pub fn details(Invocation { state, caller, arguments, .. }: Invocation) -> Outcome {
    let details = state.outbox.details(caller, arguments.parse().ok())?;
    Ok(details.ok_or("I no longer have those details.")?.into())
}

/// Says what the number of an earlier message's button would do, and gives it a new one.
pub fn earlier_button(state: &State, caller: &Caller, Button { label, data }: Button) -> ChatMessage {
    let id = data.strip_prefix("/approve ").filter(|_| caller.rights == Rights::Owner).map(|rest| first_word(rest).0);
    let lead = ChatMessage::from("I have done nothing yet, since that number is from an earlier message.");
    match id.and_then(|id| state.approvals.question(id).ok()) {
        Some(asked) => lead.plain("It answers this question.").and(asked.for_chat()),
        None => lead.plain("Go on only if you meant this.").code(&format!("{label}\n{data}")).button(label, data),
    }
}

pub fn tools(Invocation { state, caller, .. }: Invocation) -> Outcome {
    let tools = &state.agents.of(&caller.session)?.tools;
    let (usable, exact) = (tools.offered(caller), tools.explain(caller));
    let able = ABILITIES.iter().filter(|(name, _)| usable.iter().any(|tool| tool.name == *name));
    let words =
        able.fold("Here I can:\n• talk with you".to_owned(), |text, (_, ability)| format!("{text}\n• {ability}"));
    Ok(ChatMessage::from(words).details(&exact).into())
}

pub fn usage(Invocation { state, arguments, .. }: Invocation) -> Outcome {
    let days = match arguments {
        "" | "cost" | "tokens" | "full" => None,
        days => Some(days.parse().map_err(|_| "Send /usage, or /usage 30 for that many days.")?),
    };
    Ok(state.budget.overview(days)?.into())
}

pub fn budget(Invocation { state, tx, caller, arguments, .. }: Invocation) -> Outcome {
    let (Ok(standing), (verb, amount)) = (state.budget.standing(), first_word(arguments)) else {
        let none = ChatMessage::from("There is no daily budget.");
        return Ok(none.button("Spend at most $5 a day", "/config set budget.daily_usd 5").into());
    };
    let raised = |standing| format!("Raised until midnight: {standing}.");
    let answer = match (verb, Amount::parse(amount)) {
        ("", _) => ChatMessage::from(standing),
        ("raise", more) if more.is_some() || amount.is_empty() => raised(state.budget.raise(tx, more, caller)?).into(),
        // The button, which may be pressed twice, or on the next day.
        ("more", _) => {
            let has_failed =
                matches!(state.db.last_of_a_turn(&caller.session), Ok(Some(Item::Event(ChatEvent::Failed(_)))));
            if has_failed && !state.inbox.is_busy(&caller.session) {
                state.inbox.submit(tx, caller, Input::Notice(GO_ON.to_owned()))?;
            }
            if !state.budget.is_short() {
                return Ok("There is enough left for today, so I have not raised it.".into());
            }
            raised(state.budget.raise(tx, None, caller)?).into()
        }
        _ => return Err("Send /budget raise for one more day's worth, or name the amount, as 500k or $2.".into()),
    };
    let doubled = state.settings().budget.daily_usd.map(|usd| usd * 2.0).filter(|usd| *usd > 0.0);
    let offer = |answer: ChatMessage, usd| {
        answer.button(format!("Allow {} every day", dollars(usd)), format!("/config set budget.daily_usd {usd:.2}"))
    };
    Ok(doubled.into_iter().fold(answer, offer).into())
}
