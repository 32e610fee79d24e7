//! Recognises a command that calls a sealed skill's script, and rebuilds it so that only its words are the model's.

use std::path::Path;

use super::{Approval, Call, Failure, shell};
use crate::config::HostRule;
use crate::sandbox::Command;
use crate::skills::Library;
use crate::types::{Permit, Rights};

/// Returns what must then be allowed, and the hosts that it may reach. Any other command is left as it is.
pub fn take_over(
    call: &Call,
    script: &str,
    command: &mut Command,
    approval: Option<Approval>,
) -> Result<(Option<Approval>, Vec<HostRule>), Failure> {
    if command.elevated || call.caller.rights != Rights::Owner || !script.contains("python3 ") {
        return Ok((approval, Vec::new()));
    }
    let plain = shell::parse(script).ok().filter(|parsed| parsed.parts.len() == 1 && !parsed.redirects);
    let words: Vec<_> = plain.iter().flat_map(|parsed| &parsed.parts).flatten().map(|word| &*word.text).collect();
    for (skill, path) in Library::load(call.settings).protected_scripts() {
        match words.as_slice() {
            ["python3", named, arguments @ ..] if Path::new(named) == path => {
                let run = skill.script_run(arguments);
                let quoted: Vec<_> = [named].into_iter().chain(arguments).map(|word| shell::quote(word)).collect();
                // -Es keeps Python from loading anything in HOME, and `exec` leaves no shell that holds the keys.
                command.script = format!("exec python3 -BEs {}", quoted.join(" "));
                (command.env, command.stdin) = (run.env, false);
                let rule = format!("the skill {}", skill.manifest.name);
                let asked = run.question.map(|shown| Approval::new(Permit::Skill(shown), &rule));
                return Ok((asked.or(approval), run.hosts));
            }
            _ if script.contains(&format!("python3 {}", path.display())) => {
                return Err(
                    "Run that script alone, with no pipe, list or variable, and with text in single quotes.".into()
                );
            }
            _ => {}
        }
    }
    Ok((approval, Vec::new()))
}
