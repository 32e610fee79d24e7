//! What the `gateway` tool gets from the gateway: how peaclaw stands, and the questions and buttons that it can show.

use std::fmt::Write;

use super::context::Turn;
use crate::agent::TurnContext;
use crate::channel::{Attachment, Extras};
use crate::config::{BuiltIn, ModelKind, model_title};
use crate::gateway::backups::Backups;
use crate::gateway::budget::dollars;
use crate::gateway::db::Tx;
use crate::gateway::inbox::Input;
use crate::gateway::message::{ALREADY_SEEN, ChatMessage};
use crate::gateway::settings::Author;
use crate::gateway::setup::{self, Need, questions};
use crate::gateway::state::State;
use crate::gateway::status::Status;
use crate::gateway::watcher::Event;
use crate::signin::Service;
use crate::skills::Library;
use crate::tools::family::NEWCOMERS;
use crate::tools::{HostError, SelfRequest};
use crate::types::text::{self, first_word};
use crate::types::{Rights, UnixMs};

/// The commands that a button of the model's may give one word to. With another, the word could do the real work unseen.
const TAKE_A_WORD: [&str; 6] = ["backup", "signin", "think", "usage", "queue", "verbose"];
/// What a phone shows of a button.
const LABEL_BYTES: usize = 32;
const MOST_SPENDERS: usize = 20;

#[derive(Debug, thiserror::Error)]
enum SelfError {
    #[error("That is for an owner, in their own chat.")]
    NotAnOwner,
    #[error("Give as `path` a command that `status` lists, with nothing after it. For a setting, use config.patch.")]
    NoCommand,
    #[error("No service of that name has a sign-in. Offer /signin alone, or ask for a key.")]
    NoService,
    #[error("Give as `path` timezone, the name of a skill that takes a key, or one of: {0}.")]
    NothingToAskFor(String),
    #[error("The time zone is set. To change it, use config.patch.")]
    ZoneIsSet,
}

pub fn serve(turn: &Turn, request: SelfRequest) -> Result<String, HostError> {
    let (state, caller) = (turn.state(), &turn.caller());
    let is_asking = !matches!(request, SelfRequest::Status | SelfRequest::Change(_));
    if is_asking && (caller.rights != Rights::Owner || turn.head().input.job().is_some()) {
        return Err(SelfError::NotAnOwner.into());
    }
    let mut tx = state.db.begin();
    let message = match request {
        SelfRequest::Status => return overview(state),
        SelfRequest::Change(revision) => {
            let by = Author { at: &turn.head().caller.address, message: None };
            let outcome = setup::change(state, &mut tx, &caller.session, &revision, by)?;
            if !tx.is_empty() {
                tx.commit_or_defer();
            }
            return Ok(outcome.text());
        }
        SelfRequest::ChangeWithKey(provider, revision) => {
            setup::await_key(state, &mut tx, caller, &provider, Some(&revision), true)
        }
        SelfRequest::Offer(line) => button(state, &mut tx, &line)?,
        SelfRequest::AskFor(what) => question(turn, &mut tx, &what)?,
    };
    let shown = format!("{ALREADY_SEEN} You will hear what comes of it.\n{}", message.with_labels());
    show(turn, &mut tx, message);
    tx.commit()?;
    Ok(shown)
}

/// A terminal has no buttons, so it is given their commands.
fn show(turn: &Turn, tx: &mut Tx, message: ChatMessage) {
    match turn.is_watched() {
        true => turn.tell(&Event::Note(message.spelled_out())),
        false => turn.state().outbox.say(tx, &turn.caller().address, message),
    }
}

fn button(state: &State, tx: &mut Tx, line: &str) -> Result<ChatMessage, SelfError> {
    let (name, word) = first_word(line.trim_start_matches('/'));
    if (name, first_word(word).0) == ("backup", "drive") {
        let words = "Here you can choose a USB drive for backups, or stop using one.";
        return Ok(ChatMessage::from(words).button("Look for USB drives", "/backup drive"));
    }
    let is_word = word.len() <= 32 && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let command = state.commands.iter().find(|(known, _)| *known == name);
    let (_, help) =
        command.filter(|_| word.is_empty() || is_word && TAKE_A_WORD.contains(&name)).ok_or(SelfError::NoCommand)?;
    if name == "backup" && state.settings().backup.passphrase.is_none() {
        Backups::note_offered(tx);
        return Ok(Backups::offer());
    }
    if name == "signin" {
        let mut services = Service::all(&state.settings(), &state.client);
        services.retain(|service| word.is_empty() || service.name.eq_ignore_ascii_case(word));
        let words =
            Some("Press to sign in, and I will send you a link and the steps.").filter(|_| !services.is_empty());
        return Ok(services.into_iter().fold(words.ok_or(SelfError::NoService)?.into(), questions::with_sign_in));
    }
    let word = if name == "backup" { "" } else { word };
    let (what, line) = (help.split([';', ':']).next().unwrap_or(help), format!("/{name} {word}").trim_end().to_owned());
    let (words, label) = match what.len() <= LABEL_BYTES {
        true => ("This button does that".to_owned(), what),
        false => (what.to_owned(), "Go ahead"),
    };
    Ok(ChatMessage::from(format!("{words}. It is the same as sending {line}")).button(label, line))
}

fn question(turn: &Turn, tx: &mut Tx, what: &str) -> Result<ChatMessage, SelfError> {
    let (state, caller, (name, rest)) = (turn.state(), &turn.caller(), first_word(what));
    let (settings, name) = (state.settings(), &name.to_lowercase());
    if name == "timezone" {
        let question = questions::for_time_zone(&settings).ok_or(SelfError::ZoneIsSet)?;
        setup::hold(state, tx, Need::TimeZone, caller, setup::go_on("The time zone is set now."));
        return Ok(question);
    } else if settings.providers.get(name).is_some_and(|provider| !provider.is_plan) {
        return Ok(setup::await_key(state, tx, caller, name, None, true));
    } else if let Some(question) = questions::for_chat_app(name) {
        return Ok(question);
    }
    let providers = || BuiltIn::taking_keys().map(|row| row.name).collect::<Vec<_>>().join(", ");
    let takes_key = Library::load(&settings).takes_key(name);
    takes_key.then(|| questions::for_skill(name, rest)).ok_or_else(|| SelfError::NothingToAskFor(providers()))
}

/// Offers an owner the ways to hear, and keeps their voice note until there is one. Says whether it did.
pub fn offer_hearing(turn: &Turn, note: &Attachment) -> bool {
    let (state, caller) = (turn.state(), &turn.caller());
    if caller.rights == Rights::Owner {
        let again = Input::with_extras("", None, Extras { files: vec![note.clone()], ..Extras::default() });
        state.db.commit_or_defer(|tx| {
            setup::hold(state, tx, Need::Hearing, caller, again);
            show(turn, tx, questions::for_hearing(&state.settings()));
        });
    }
    caller.rights == Rights::Owner
}

fn overview(state: &State) -> Result<String, HostError> {
    let (settings, history, spend) = (state.settings(), state.backups.history(), state.budget.report(None)?.text);
    let mut all = Status::of(state).text(Rights::Owner);
    write!(
        all,
        "\n\n## Spend\nTell people the money. Calls and tokens mean nothing to them.\n{}",
        text::clip(&spend, 1500)
    )?;
    for who in state.access.contacts().0.iter().take(MOST_SPENDERS) {
        if let Some(spent) = state.budget.spent_in(&who.chat) {
            write!(all, "\nToday, {} ({}): {}", who.name, who.role_in_words(), dollars(spent.usd))?;
        }
    }
    write!(all, "\n\n## People\n{NEWCOMERS}\n\n## Backups\n")?;
    let (backup, when) = (&settings.backup, |at: UnixMs| at.display(&settings.timezone));
    if backup.passphrase.is_none() {
        all += "Off. Offer /backup, which turns them on.";
    } else {
        let place = backup.folder.as_ref().map_or("the owner's chat".to_owned(), |it| it.display().to_string());
        let place = if backup.drive.is_some() { "a USB drive".to_owned() } else { place };
        let every = (!backup.every.is_zero()).then(|| format!("every {}", humantime::format_duration(backup.every)));
        let (every, last) = (every.unwrap_or("only when asked for".to_owned()), history.made.map(when));
        write!(all, "On: {every}, to {place}. Last made: {}.", last.as_deref().unwrap_or("none yet"))?;
        history.problem.iter().try_for_each(|why| write!(all, " The last try failed: {why}"))?;
        all += " Offer /backup for one now.";
    }
    all += " Offer /backup drive to see which USB drives are plugged in, choose one or stop using it. How to restore: the manual's page maintenance#restoring-a-dead-card.\n\n## Abilities";
    let media = &settings.media;
    for (what, key, model, kind) in [
        ("Hearing voice notes", "transcription", &media.transcription_model, ModelKind::Transcription),
        ("Speaking", "speech", &media.speech_model, ModelKind::Speech),
        ("Drawing", "image_generation", &media.image_generation_model, ModelKind::Drawing),
    ] {
        let able = BuiltIn::taking_keys().filter(|row| row.default_model(kind).is_some());
        let able = able.map(|row| row.name).collect::<Vec<_>>().join(", ");
        match model {
            Some(model) => write!(all, "\n{what}: on, by {}", model_title(model, kind))?,
            None => write!(all, "\n{what}: off. Patch media.{key}_model to PROVIDER/default, with one of {able}")?,
        }
    }
    let keyed = settings.providers.iter().filter(|(_, it)| !it.api_keys.is_empty()).map(|(name, _)| name.as_str());
    write!(all, "\nProviders with a key: {}", keyed.collect::<Vec<_>>().join(", "))?;
    let zone = settings.timezone.iana_name().filter(|_| settings.knows_timezone);
    write!(all, "\nTime zone: {}\n\n## Chat commands, which you can offer", zone.unwrap_or("not set"))?;
    state.commands.iter().try_for_each(|(name, help)| write!(all, "\n/{name}: {help}"))?;
    Ok(all)
}
