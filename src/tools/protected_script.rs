//! Recognises a command that calls a sealed skill's script, and rebuilds it so that only its words are the model's.

use std::path::Path;

use serde_json::json;

use super::provenance::{destination, outside};
use super::{Approval, Call, Failure, Wording, shell};
use crate::config::HostRule;
use crate::sandbox::Command;
use crate::skills::Library;
use crate::types::{Permit, Rights};

/// What a command may reach beyond the settings, and whose words it brings back.
#[derive(Default)]
pub struct Reach {
    pub hosts: Vec<HostRule>,
    /// `None` if that goes by the hosts that it connects to.
    pub shows_strangers_text: Option<bool>,
    pub is_sealed: bool,
}

/// Returns what must then be allowed, and what it may reach. Any other command is left as it is.
pub fn take_over(
    call: &Call,
    script: &str,
    command: &mut Command,
    approval: Option<Approval>,
) -> Result<(Option<Approval>, Reach), Failure> {
    if command.elevated || !script.contains("python3 ") {
        return Ok((approval, Reach::default()));
    }
    let plain = shell::parse(script).ok().filter(|parsed| parsed.parts.len() == 1 && !parsed.redirects);
    let words: Vec<_> = plain.iter().flat_map(|parsed| &parsed.parts).flatten().map(|word| &*word.text).collect();
    let is_theirs =
        |name: &str| call.caller.rights == Rights::Owner || call.policy.shared.iter().any(|it| it.is_skill(name));
    for (skill, path) in Library::load(call.settings).protected_scripts().filter(|it| is_theirs(&it.0.manifest.name)) {
        match words.as_slice() {
            ["python3", named, arguments @ ..] if Path::new(named) == path => {
                let run = skill.script_run(arguments);
                let quoted: Vec<_> = [named].into_iter().chain(arguments).map(|word| shell::quote(word)).collect();
                // -Es keeps Python from loading anything in HOME, and `exec` leaves no shell that holds the keys.
                command.script = format!("exec python3 -BEs {}", quoted.join(" "));
                (command.env, command.stdin) = (run.env, false);
                let (name, wording) = (&skill.manifest.name, wording(&skill.manifest.name, &run.wording, arguments));
                let asked = match (run.question, arguments) {
                    (Some(shown), _) => {
                        let each_time = Approval::new(Permit::Skill(shown), &format!("the skill {name}"));
                        Some(if run.wording.is_empty() { each_time } else { each_time.worded(wording) })
                    }
                    (None, [verb, words @ ..]) if run.acts_outside => {
                        let as_call = json!({"to": words.first(), "text": words.get(1..)});
                        let is_named = |said: &str| destination::is_named(verb, &as_call, said);
                        outside::approval(call, &format!("{name} {verb}"), wording, &is_named)
                    }
                    (None, _) => None,
                };
                return Ok((
                    asked.or(approval),
                    Reach { hosts: run.hosts, shows_strangers_text: run.shows_strangers_text, is_sealed: true },
                ));
            }
            _ if script.contains(&format!("python3 {}", path.display())) => {
                return Err(
                    "Run that script alone, with no pipe, list or variable, and with text in single quotes.".into()
                );
            }
            _ => {}
        }
    }
    Ok((approval, Reach::default()))
}

/// `given` is the skill's own question and labels, if it has any.
fn wording(skill: &str, given: &[String], arguments: &[&str]) -> Wording {
    let (verb, words) = arguments.split_first().unwrap_or((&"", &[]));
    let question = given.first().cloned().unwrap_or_else(|| format!("May I have {skill} do this: {verb}?"));
    let labels = given.iter().skip(1).map(String::as_str).chain(std::iter::repeat(""));
    let lines: Vec<_> = labels.zip(words).map(|(label, word)| outside::labelled(label, word)).collect();
    Wording::new(&question, &lines.join("\n"))
}
