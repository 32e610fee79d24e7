//! Commands about the device: `/logs`, `/doctor`, `/restart`, `/update` and `/wifi`.

use std::error::Error;
use std::time::Duration;

use super::{Invocation, Outcome, Reply};
use crate::appliance::{self, Device, Order, Origin, Runner, UpdateError};
use crate::gateway::message::ChatMessage;
use crate::gateway::mode::Mode;
use crate::gateway::settings::Proof;
use crate::gateway::state::State;
use crate::host::{log, task};
use crate::maintenance::doctor::{Diagnosis, Inside, Verdict};
use crate::net::{Cancel, Client};
use crate::types::text::first_word;
use crate::types::words::list;
use crate::types::{Address, ChannelId, redact};

/// Long enough for a wrong password to fail and for the earlier network to be joined again.
const WIFI_TRIAL: Duration = Duration::from_secs(180);
const WIFI_USAGE: &str = "To add a network, send /wifi \"NAME\" PASSWORD. I delete the message.";

pub fn logs(call: Invocation) -> Outcome {
    let (count, word) = call.arguments.parse().map_or((15, call.arguments), |count| (count, ""));
    let lines = log::recent(count, word);
    Ok(if lines.is_empty() { "There is no such line since I started.".into() } else { lines.join("\n").into() })
}

pub fn doctor(mut call: Invocation) -> Outcome {
    if call.caller.address.channel == ChannelId::Terminal {
        return Err("In a terminal, run `peaclaw doctor`.".into());
    }
    call.answer_later(async |state, _| {
        let mut found = diagnose(state).await?;
        found.modes(&state.settings(), false);
        let failing = found.checks.iter().filter(|it| matches!(it.verdict, Verdict::Fault | Verdict::Warn));
        let mut names: Vec<_> = failing.map(|it| it.check.clone()).collect();
        names.dedup();
        let words = match &names[..] {
            [] => "I have checked myself, and all is well.".to_owned(),
            _ => format!("I have checked myself. Details says what to do about these: {}.", list(&names)),
        };
        Ok(ChatMessage::from(words).details(&found.to_string()))
    });
    Ok("Checking.".into())
}

pub async fn diagnose(state: &State) -> std::io::Result<Diagnosis> {
    let (settings, backups) = ((*state.settings()).clone(), state.backups.history());
    let inside = Inside {
        running: state.mode == Mode::Service,
        settings_problem: state.health.settings_problem(),
        store_problem: state.db.problem(),
        unreadable: state.db.unreadable(),
        sandbox: state.agents.sandbox().report(),
        owners: state.access.owners().iter().filter(|it| !it.is_page_owner()).count(),
        channels: state.channels.statuses().into_iter().map(|link| (link.name.to_string(), link.problem)).collect(),
        backup_made: backups.made,
        backup_problem: backups.problem,
    };
    task::blocking(move || Diagnosis::of(&settings, inside)).await
}

pub fn restart(Invocation { state, tx, .. }: Invocation) -> Outcome {
    if state.mode != Mode::Service {
        return Err("The gateway is not running, so there is nothing to restart.".into());
    }
    tx.then(&state.restart, |restart| restart.notify_one());
    Ok("Restarting as soon as the work in hand is done.".into())
}

/// Downloads in the background, so that the assistant keeps answering.
pub fn update(mut call: Invocation) -> Outcome {
    if call.state.mode != Mode::Service {
        return Err("The gateway is not running. Use `peaclaw update`.".into());
    }
    // The trial would fail.
    call.state.db.must_work("update")?;
    let settings = call.state.settings();
    let origin = match Origin::new(Some(call.arguments).filter(|it| !it.is_empty()).or(settings.update.url.as_deref()))
    {
        Ok(origin) => origin,
        Err(why) => return Ok(not_updated(&why).into()),
    };
    tracing::info!(audit = "update", sender = call.caller.sender.id, "an owner asked for an update");
    call.answer_later(async |_, _| {
        let cancel = Cancel::default();
        let _cancel_at_exit = cancel.on_drop();
        let outcome =
            task::blocking(move || appliance::submit(&Device::new(), &origin, &Client::new(), &cancel)).await?;
        Ok(outcome.as_ref().map_or_else(not_updated, |_| appliance::describe_update(&outcome).into()))
    });
    Ok("Fetching the update. This can take several minutes.".into())
}

fn not_updated(error: &UpdateError) -> ChatMessage {
    use UpdateError::{BrokenOff, Download, File, Header, NoBundleNamed, Redirects, Status, Unreachable};
    let exact = error.to_string();
    let why = match error {
        NoBundleNamed => "I do not know where to get one. Send /update and its address",
        Download(_) | Status(_) | Redirects | BrokenOff(_) => "I could not download it. Try again in a while",
        Unreachable(_) | File(_) | Header(_) => "I could not read or write it. Try again after /restart",
        _ => exact.trim_end_matches('.'),
    };
    let message = ChatMessage::from(format!("The update was not installed: {why}. I am running as before."));
    message.details(if exact.starts_with(why) { "" } else { &exact })
}

/// On the image or the kit. A network is kept only if its owner can still be reached.
pub fn wifi(mut call: Invocation) -> Outcome {
    let channel = call.caller.address.channel;
    if call.state.mode != Mode::Service || !channel.is_chat() || channel == ChannelId::Page {
        return Err("/wifi works only in a chat app, where I can tell whether it cut you off.".into());
    }
    call.state.db.must_work("do that")?;
    let network = name_and_password(call.arguments).map(|(name, password)| (name.to_owned(), password.to_owned()));
    call.answer_later(async |state, owner| {
        Ok(manage_wifi(state, owner, network).await.map_err(|why| format!("Wi-Fi: {why}."))?.into())
    });
    Ok(Reply::Later)
}

async fn manage_wifi(
    state: &State,
    owner: &Address,
    network: Option<(String, String)>,
) -> Result<String, Box<dyn Error>> {
    let mut runner = Runner::connect().await.map_err(|_| "I manage it only on the peaclaw image or kit")?;
    let Some((name, password)) = network else {
        return Ok(format!("{}\n{WIFI_USAGE}", runner.order(&Order::ShowWifi).await?));
    };
    redact::learn(&password);
    state.outbox.say_now(owner, "Trying that network. I may be silent for a few minutes.");
    task::wait_while(Duration::from_secs(3), || state.outbox.is_sending()).await;
    runner.order(&Order::TryWifi { name: name.clone(), password }).await?;
    let keep = async || {
        runner.order(&Order::KeepWifi).await?;
        Ok(format!(
            "Kept. I use {name} whenever it is in range and takes that password, and else the earlier networks."
        ))
    };
    // Root's helper takes the network back when we hang up without keeping it.
    let undo = |_| Err(format!("I could not reach you with {name}, so I have forgotten it").into());
    state.editor.try_out(Proof::Reaches(owner), WIFI_TRIAL, keep, undo).await
}

fn name_and_password(arguments: &str) -> Option<(&str, &str)> {
    const QUOTES: [char; 4] = ['"', '“', '”', '„'];
    let (name, password) = match arguments.strip_prefix(QUOTES) {
        Some(rest) => rest.split_once(QUOTES)?,
        None => first_word(arguments),
    };
    (!name.is_empty()).then_some((name, password.trim()))
}
