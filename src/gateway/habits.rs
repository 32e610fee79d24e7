//! How a conversation is carried on: `/verbose`, `/reasoning` and `/activation`.

use serde::{Deserialize, Serialize};

use super::Gateway;
use super::commands::{Invocation, Reply};
use super::terminal::Event;
use crate::store::{Key, Kind, Record};
use crate::types::{Block, Message, Place, SessionKey, Thinking, redact, text};

const CALL_BYTES: usize = 200;
const RESULT_BYTES: usize = 500;
/// Each note stays within one message.
const NOTE_BYTES: usize = 3800;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Habits {
    verbosity: Verbosity,
    reasoning: bool,
    /// In a group, whether every message is for the model.
    pub always: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Verbosity {
    #[default]
    Off,
    Calls,
    Results,
}

impl Record for Habits {
    const KIND: Kind = Kind::Habits;
}

impl Habits {
    pub fn is_verbose(self) -> bool {
        self.verbosity != Verbosity::Off
    }

    /// What to show of a turn's work, before its answer.
    pub fn notes(self, turn: &[Message]) -> Vec<Event> {
        let (mut thoughts, mut work) = (String::new(), String::new());
        for message in turn {
            let blocks = match message {
                Message::Assistant(reply) => reply.blocks.as_slice(),
                Message::ToolResult(result) if self.verbosity == Verbosity::Results => {
                    work += &format!("→ {}\n", text::clip(redact::scrub(&result.text).trim(), RESULT_BYTES));
                    continue;
                }
                _ => continue,
            };
            for block in blocks {
                match block {
                    Block::Call(call) if self.is_verbose() => {
                        let call = redact::scrub(&format!("{} {}", call.name, call.arguments));
                        work += &format!("⚙ {}\n", text::line(&call, CALL_BYTES));
                    }
                    Block::Thinking(
                        Thinking::Signed { text, .. } | Thinking::Reasoning(text) | Thinking::ReasoningContent(text),
                    ) if self.reasoning && !text.trim().is_empty() => thoughts.extend([text.trim(), "\n\n"]),
                    _ => {}
                }
            }
        }
        let notes = [("Reasoning:\n", redact::scrub_known(&thoughts)), ("", work)].into_iter();
        let note =
            |(title, text): (&str, String)| Event::Note(format!("{title}{}", text::clip(text.trim(), NOTE_BYTES)));
        notes.filter(|(_, text)| !text.is_empty()).map(note).collect()
    }
}

impl Gateway {
    pub(super) fn habits(&self, session: &SessionKey) -> Habits {
        self.store.get(&Key::name(session.as_str())).ok().flatten().unwrap_or_default()
    }
}

pub fn verbose(call: Invocation) -> Reply {
    let levels = [Verbosity::Off, Verbosity::Calls, Verbosity::Results];
    let now = |habits: &Habits| habits.verbosity as usize;
    choose(call, "verbose", &["off", "on", "full"], now, &|habits, chosen| habits.verbosity = levels[chosen])
}

pub fn reasoning(mut call: Invocation) -> Reply {
    if call.arguments.eq_ignore_ascii_case("stream") {
        call.arguments = "on";
    }
    let now = |habits: &Habits| usize::from(habits.reasoning);
    choose(call, "reasoning", &["off", "on"], now, &|habits, chosen| habits.reasoning = chosen == 1)
}

pub fn activation(call: Invocation) -> Reply {
    let Invocation { gateway, caller, .. } = call;
    if caller.place != Place::Group {
        return Err("Send /activation in a group. In private I answer every message.".to_owned());
    }
    // It decides what the owner's money is spent on, and shows the group nothing.
    if !call.arguments.is_empty() && !gateway.is_owner(caller.address.channel, &caller.sender.id) {
        return Err("Only an owner can change /activation.".to_owned());
    }
    let now = |habits: &Habits| usize::from(habits.always);
    let reply = choose(call, "activation", &["mention", "always"], now, &|habits, chosen| habits.always = chosen == 1)?;
    Ok(reply + " If I miss messages, turn my privacy mode off with @BotFather's /setprivacy, and add me again.")
}

/// Shows or sets one habit. `now` and `set` count in `words`.
fn choose(
    Invocation { gateway, caller, arguments, change }: Invocation,
    command: &str,
    words: &[&str],
    now: fn(&Habits) -> usize,
    set: &dyn Fn(&mut Habits, usize),
) -> Reply {
    let (mut habits, usage) = (gateway.habits(&caller.session), format!("/{command} takes {}.", words.join(" or ")));
    if !arguments.is_empty() {
        set(&mut habits, words.iter().position(|word| word.eq_ignore_ascii_case(arguments)).ok_or(&usage)?);
        change.batch.put(&Key::name(caller.session.as_str()), &habits);
    }
    Ok(format!("Here, {command} is {}. {usage}", words[now(&habits)]))
}
