//! `peaclaw ask`: one answer on standard output, and everything else on standard error.

use std::io::{self, IsTerminal, Read};

use super::{Failure, link, terminal};
use crate::config::Source;
use crate::gateway::Event;
use crate::types::text;

pub const LONGEST_INPUT: u64 = 256 * 1024;

#[derive(clap::Args)]
pub struct Args {
    /// A message, a /command or a !command. A word that is just `-`, or no text at all, stands for standard input
    text: Vec<String>,
}

pub fn run(source: &Source, args: Args) -> Result<(), Failure> {
    let question = question(args)?;
    let (mut printed, mut failed) = (Ok(()), false);
    link::talk(source, &question, &mut |event| match event {
        // A pipe cannot take back text that a retry makes void.
        Event::Text(_) | Event::Restart | Event::Rejected(_) => {}
        Event::Answer(text) => printed = terminal::say(text.trim_end()),
        Event::Tool(line) => terminal::note(&format!("[{line}]")),
        Event::Note(text) => terminal::note(&text),
        Event::Failed(why) => {
            failed = true;
            terminal::note(&why);
        }
        Event::Stopped => {
            failed = true;
            terminal::note(Event::STOPPED);
        }
        Event::Ask { id, text, always } => approve(source, &id, &text, always),
    })?;
    if failed { Err(Failure::said(1)) } else { printed }
}

fn question(Args { mut text }: Args) -> Result<String, Failure> {
    if text.is_empty() && !io::stdin().is_terminal() {
        text.push("-".into());
    }
    if let Some(word) = text.iter_mut().find(|word| *word == "-") {
        let mut bytes = Vec::new();
        *word = message(io::stdin().lock().take(LONGEST_INPUT + 1).read_to_end(&mut bytes), &bytes)?;
    }
    match text.join(" ").trim() {
        "" => Err(Failure::usage("there is nothing to ask; give the text")),
        question => Ok(question.to_owned()),
    }
}

/// The text of a read from standard input that was allowed one byte too many.
pub fn message(read: io::Result<usize>, bytes: &[u8]) -> Result<String, Failure> {
    match read.map_err(|error| format!("cannot read standard input: {error}"))? as u64 {
        ..=LONGEST_INPUT => Ok(text::decode(bytes)),
        _ => Err(format!("a message can be {} KB at most; put more in a workspace file", LONGEST_INPUT / 1024).into()),
    }
}

/// Puts an approval to whoever is at the terminal. With nobody there, it is denied: piped input is not consent.
pub fn approve(source: &Source, id: &str, question: &str, offer_always: bool) {
    terminal::forget_typeahead();
    terminal::note(question);
    let verdict = if terminal::is_interactive() {
        let choices = if offer_always { "y = once, a = always, n = deny" } else { "y = once, n = deny" };
        loop {
            match terminal::prompt(&format!("Allow? ({choices}) ")).unwrap_or_default().to_lowercase().as_str() {
                "y" | "yes" | "once" => break "once",
                "a" | "always" if offer_always => break "always",
                "" | "n" | "no" | "deny" => break "deny",
                _ => {}
            }
        }
    } else {
        terminal::note("Denied, since there is no terminal to ask at.");
        "deny"
    };
    if let Err(failure) = link::answer(source, id, verdict) {
        failure.report();
    }
}
