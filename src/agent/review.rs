//! Learning: whether a piece of work should become a skill, or mend one.

use std::fmt::Write;

use super::clerk::{Clerk, ClerkError};
use crate::model::Stop;
use crate::skills::install::{Candidate, Origin};
use crate::skills::{Library, PassedOver};
use crate::types::{Message, text};

const TASK: &str = "Task: decide whether this work taught the assistant a procedure worth keeping as a skill. Usually it \
                    did not, and each offer interrupts the owner. Offer one only if the task is likely to come up again, \
                    and either it took real searching or several tries to find steps that worked, or the owner corrected \
                    how it is to be done. A fact or a taste is no skill. If a skill above covers the task but proved wrong \
                    or incomplete, and its text is shown, mend that one: keep its name, and change only what is needed. \
                    Never offer what the owner has passed over, under any name.\n\
                    To offer nothing, answer NO_REPLY. Otherwise answer with the whole file and nothing else:\n\
                    ---\n\
                    name: small-letters-and-hyphens\n\
                    description: One line on what it does and when to use it.\n\
                    ---\n\
                    The steps that worked, with exact commands and paths, and the mistakes to avoid. Be brief, write for \
                    a reader who remembers nothing of today, and leave out keys, passwords and today's results.";
const WORK_BYTES: usize = 20_000;
/// So many calls make a turn long.
const LONG_TURN: usize = 5;
/// How a correction begins, and what one says anywhere. A miss loses only an offer, and a false hit costs one call.
const OPENINGS: [&str; 12] =
    ["no", "nope", "wrong", "actually", "don't", "never", "always", "nein", "falsch", "non", "nee", "нет"];
const PHRASES: [&str; 12] = [
    "instead",
    "next time",
    "from now on",
    "in future",
    "'s wrong",
    "is wrong",
    "not what i",
    "you should have",
    "you forgot",
    "i told you",
    "stattdessen",
    "不对",
];

/// Why a turn that ended well is worth a review.
#[derive(Clone, Copy, PartialEq)]
pub enum Lesson {
    HardWork,
    /// Of the exchange before it.
    Correction,
}

impl Lesson {
    /// `messages` end with the turn, in which a person `said` this.
    pub fn of(messages: &[Message], said: &str) -> Option<Self> {
        let mut exchanges = messages.rsplit(|message| matches!(message, Message::User(_)));
        let [turn, earlier] = [(); 2].map(|()| exchanges.next().unwrap_or_default());
        let (mut calls, mut failures, mut is_mended, mut uses_skill) = (0, 0, true, false);
        for message in turn {
            match message {
                Message::ToolResult(result) => {
                    (calls, failures, is_mended) = (calls + 1, failures + usize::from(result.failed), !result.failed);
                }
                Message::Assistant(reply) if reply.calls().any(|call| call.arguments.contains("\"propose\"")) => {
                    return None;
                }
                Message::Assistant(reply) => uses_skill |= reply.calls().any(|it| it.arguments.contains("SKILL.md")),
                _ => {}
            }
        }
        let said = said.to_lowercase().replace('’', "'");
        let mut openings = said.lines().filter_map(|line| line.split(|c: char| !c.is_alphabetic() && c != '\'').next());
        let corrects =
            openings.any(|word| OPENINGS.contains(&word)) || PHRASES.iter().any(|phrase| said.contains(phrase));
        let had_worked = earlier.iter().any(|message| matches!(message, Message::ToolResult(_)));
        match is_mended {
            true if corrects && had_worked && super::is_worth_noting(&said) => Some(Self::Correction),
            true if calls >= LONG_TURN || uses_skill && failures > 0 => Some(Self::HardWork),
            _ => None,
        }
    }
}

impl Clerk<'_> {
    /// What is fit to be offered, if anything.
    pub async fn review(&self, work: &str, passed_over: &PassedOver) -> Result<Option<Candidate>, ClerkError> {
        let (settings, room) = (self.agent.settings.get(), self.room());
        let library = Library::load(&settings);
        let mut material = format!("The assistant's skills:\n{}\n\n", text::clip(&library.listing(), room / 8));
        if let Some(used) = library.text_of_one_named_in(work).filter(|text| text.len() <= room / 4) {
            let _ = write!(material, "The text of the skill that it used:\n<skill>\n{used}\n</skill>\n\n");
        }
        if let listed @ [_, ..] = passed_over.listed().as_slice() {
            let _ = write!(material, "The owner has passed over:\n{}\n\n", text::tail(&listed.join("\n"), room / 8));
        }
        let _ = writeln!(material, "Its work:\n<work>\n{}</work>", text::clip(work, WORK_BYTES.min(room / 2)));
        let (answer, stop) = self.ask(&material, TASK).await?;
        let Some(start) = answer.find("---").filter(|_| stop == Stop::Done) else { return Ok(None) };
        let (before, file) = answer.split_at(start);
        let file = if before.contains("```") { file.trim_end().trim_end_matches('`') } else { file };
        let bundle = library.revised(file, "");
        let candidate = bundle.and_then(|bundle| Candidate::review(&settings, bundle, Origin::Assistant, ""));
        Ok(candidate.ok().flatten().filter(|it| !it.dangerous && !it.gist().is_some_and(|it| passed_over.has(it))))
    }
}
