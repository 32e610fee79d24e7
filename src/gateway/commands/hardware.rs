//! `/hardware`: the camera, pins and I2C that are here, each with a button that grants it or takes it back.

use nix::unistd::{AccessFlags, access};

use super::{Invocation, Outcome};
use crate::config::Settings;
use crate::gateway::message::ChatMessage;
use crate::host::hardware::{self, Hardware};
use crate::types::words::capitalised;

const KEY: &str = "exec.hardware";
const NOTHING: &str = "I see no camera, pins or I2C on this device. Plug in a USB camera, and send /hardware again.";
const CLOSED: &str = "Whoever looks after this computer can open it to me with: sudo peaclaw service install. Or they \
                      can add my user to the group of each of these:";

pub fn hardware(Invocation { state, .. }: Invocation) -> Outcome {
    let (settings, about) = (state.settings(), Settings::description(KEY).unwrap_or_default());
    let (mut message, mut lines, mut closed, mut is_offering) = (ChatMessage::default(), Vec::new(), Vec::new(), false);
    for (word, kind) in Hardware::ALL {
        let title = about.choices.iter().find(|(choice, _)| choice == word).map_or(word, |(_, title)| title);
        let (devices, is_granted) = (kind.devices(), settings.exec.hardware.contains(&kind));
        let opens = devices.iter().any(|it| access(&hardware::node(it), AccessFlags::R_OK | AccessFlags::W_OK).is_ok());
        let standing = match (devices.is_empty(), opens, is_granted) {
            (true, _, false) => continue,
            (true, _, true) => "allowed, but not connected now",
            (false, false, _) => {
                closed.extend(devices.iter().map(|device| device.display().to_string()));
                "this computer keeps it closed to me. Details says how to open it"
            }
            (false, true, true) => "allowed",
            (false, true, false) => "not allowed",
        };
        lines.push(format!("{}: {standing}.", capitalised(title)));
        if is_granted {
            message = message.button(format!("Take back {title}"), format!("/config remove {KEY} {word}"));
        } else if opens {
            message = message.button(format!("Allow {title}"), format!("/config add {KEY} {word}"));
            is_offering = true;
        }
    }
    if lines.is_empty() {
        return Ok(NOTHING.into());
    }
    if is_offering {
        lines.push(format!("\n{}", about.risk));
    }
    if !settings.exec.hardware.is_empty() {
        lines.push("\nTaking one back also stops the scripts that I am running.".to_owned());
    }
    let details = if closed.is_empty() { String::new() } else { format!("{CLOSED}\n{}", closed.join("\n")) };
    Ok(message.plain(lines.join("\n")).details(&details).into())
}
