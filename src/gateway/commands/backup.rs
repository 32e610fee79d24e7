//! `/backup`: making one, turning them on, and choosing a USB drive for them.

use super::{Invocation, Outcome, Reply};
use crate::appliance::Drive;
use crate::config::{Overlay, Revision, Verb};
use crate::gateway::backups::Backups;
use crate::gateway::message::ChatMessage;
use crate::gateway::mode::Mode;
use crate::gateway::state::State;
use crate::host::task;
use crate::types::text::first_word;
use crate::types::transcript::ChatEvent;

const DRIVE: &str = "backup.drive";
const NOT_A_CHAT: &str = "Send that in your chat with me, where I can show you the backups' passphrase.";

pub fn backup(call: Invocation) -> Outcome {
    let (state, caller) = (call.state, call.caller);
    if state.mode != Mode::Service {
        return Err("The gateway is not running. Use `peaclaw backup create`.".into());
    }
    match first_word(&call.arguments.to_ascii_lowercase()) {
        ("on", _) => return turn_on(call),
        ("drive", "off") => return leave_drive(call),
        ("drive", id) if id.len() == 16 && id.bytes().all(|byte| byte.is_ascii_hexdigit()) => return choose(call, id),
        ("drive", _) => return show_drives(call),
        _ => {}
    }
    let is_chat = caller.address.channel.is_chat();
    if is_chat {
        let (state, to) = (state.clone(), caller.address.clone());
        call.tx.spawn(async move {
            let drives = task::blocking(Drive::plugged_in).await.ok().and_then(Result::ok).unwrap_or_default();
            let chosen = state.settings().backup.drive.clone();
            if !drives.is_empty() && !drives.iter().any(|drive| Some(&drive.id) == chosen.as_ref()) {
                state.outbox.say_now(&to, choices(&state, &drives));
            }
        });
    }
    if is_chat && state.settings().backup.passphrase.is_none() {
        return Ok(Backups::offer()
            .details("For a passphrase of your own, send /secret backup.passphrase YOUR WORDS.")
            .into());
    }
    state.backups.start()?;
    tracing::info!(audit = "backup", sender = caller.sender.id, "an owner asked for a backup");
    Ok("Making a backup.".into())
}

fn turn_on(mut call: Invocation) -> Outcome {
    if !lacks_passphrase(&call) {
        return Ok(ChatMessage::from("Backups are on already.").button("Make one now", "/backup").into());
    }
    let overlay = Overlay::of(&call.state.settings());
    with_new_passphrase(&mut call, overlay)
}

/// After a power cut the same press can come again, and its passphrase has not been shown yet.
fn lacks_passphrase(call: &Invocation) -> bool {
    let settings = call.state.settings();
    let overlay = Overlay::of(&settings);
    let is_repeat = call.author().message.is_some_and(|message| overlay.cause == Some(message.0));
    let made_one = |overlay: &Overlay| overlay.secret_names().any(|name| name == "BACKUP_PASSPHRASE");
    settings.backup.passphrase.is_none()
        || is_repeat && made_one(&overlay) && !overlay.undone().is_some_and(|before| made_one(&before))
}

fn with_new_passphrase(call: &mut Invocation, overlay: Overlay) -> Outcome {
    let (state, to) = (call.state, &call.caller.address);
    if !to.channel.is_chat() {
        return Err(NOT_A_CHAT.into());
    }
    let overlay = overlay.with_secret(&state.settings(), "backup.passphrase", &Backups::new_passphrase())?;
    let new = state.editor.put_in_force(overlay, call.author())?;
    new.backup.passphrase.iter().for_each(|words| state.backups.show_passphrase(call.tx, to, words));
    Ok(Reply::Later)
}

fn show_drives(mut call: Invocation) -> Outcome {
    let session = call.caller.session.clone();
    call.answer_later(async move |state, _| {
        let drives = match task::blocking(Drive::plugged_in).await? {
            Ok(drives) => drives,
            Err(why) => {
                let words = "I cannot look for USB drives here: that needs me to be installed as a service.";
                return Ok(with_way_back(state, ChatMessage::from(words).details(&why.to_string())));
            }
        };
        // Without their names, which are a stranger's text.
        let told: String =
            drives.iter().map(|drive| format!(" {}", obstacle(drive).unwrap_or("One is usable."))).collect();
        let told = format!("The owner was shown the {} USB drives that are plugged in.{told}", drives.len());
        state.db.commit_or_defer(|tx| tx.record(&session, ChatEvent::ForModel(told)));
        Ok(choices(state, &drives))
    });
    Ok(Reply::Later)
}

fn obstacle(drive: &Drive) -> Option<&'static str> {
    if !drive.has_known_format() {
        Some("I cannot read the way it stores files, and have not touched it. Try an ordinary USB stick.")
    } else {
        drive.is_read_only.then_some("It is read-only. Look for a lock switch on it, or try another.")
    }
}

/// A drive's name is shown as code, and is in no button.
fn choices(state: &State, drives: &[Drive]) -> ChatMessage {
    let (settings, is_any_usable) = (state.settings(), drives.iter().any(|drive| obstacle(drive).is_none()));
    let mut message = ChatMessage::from(match drives {
        [] => "I see no USB drive. Plug one in, wait a few seconds, and look again.",
        _ if !is_any_usable => "I see no USB drive that can take backups.",
        _ => "I can keep locked backups on a USB drive, in a folder of their own. Nothing else on it is changed.",
    });
    for (index, drive) in drives.iter().enumerate() {
        let which = if drives.len() > 1 { format!("drive {}", index + 1) } else { "this drive".to_owned() };
        let size = match drive.bytes {
            bytes @ ..1_000_000_000 => format!("{} MB", bytes / 1_000_000),
            bytes => format!("{} GB", (bytes / 500_000_000).div_ceil(2)),
        };
        let remark = if obstacle(drive).is_some() {
            "I cannot use"
        } else if settings.backup.drive.as_ref() == Some(&drive.id) {
            "Backups go to"
        } else {
            message = message.button(format!("Use {which}"), format!("/backup drive {}", drive.id));
            "I can use"
        };
        message = message.plain(format!("{remark} {which}, of {size}:")).code(&drive.name);
        message = obstacle(drive).into_iter().fold(message, ChatMessage::plain);
    }
    with_way_back(state, if is_any_usable { message } else { message.button("Look again", "/backup drive") })
}

fn with_way_back(state: &State, message: ChatMessage) -> ChatMessage {
    match state.settings().backup.drive {
        Some(_) => message.button("Stop using a drive", "/backup drive off"),
        None => message,
    }
}

/// Nothing goes on a drive unlocked, so this makes a passphrase if there is none.
fn choose(mut call: Invocation, id: &str) -> Outcome {
    let (state, old) = (call.state, call.state.settings());
    let overlay = Overlay::of(&old).revised(&old, &Revision::of_text(Verb::Set, DRIVE, id)?);
    if lacks_passphrase(&call) {
        with_new_passphrase(&mut call, overlay)?;
    } else {
        state.editor.put_in_force(overlay, call.author())?;
    }
    state.backups.start_next();
    Ok("Backups now go to that drive. I am making the first, so leave it plugged in.".into())
}

fn leave_drive(call: Invocation) -> Outcome {
    let new = call.state.editor.revise(&Revision::of_text(Verb::Unset, DRIVE, "")?, call.author())?;
    let place = if new.backup.folder.is_some() { "go to their folder" } else { "come to your chat" };
    let words = format!("Backups now {place}. Those on the drive stay there.");
    Ok(ChatMessage::from(words).button("Make one now", "/backup").into())
}
