//! `peaclaw sessions`: the stored conversations.

use std::fmt::Write;

use super::{Failure, link, terminal};
use crate::config::Source;
use crate::gateway::Request;

#[derive(clap::Subcommand)]
pub enum Verb {
    /// List the conversations
    List,
    /// Print a conversation
    Show {
        /// Its key, as `list` shows it
        #[arg(default_value = "main")]
        key: String,
        /// How many of its newest messages
        #[arg(long, default_value_t = 100)]
        last: usize,
    },
    /// Print all of a conversation, as a line of JSON for each message
    Export {
        #[arg(default_value = "main")]
        key: String,
    },
    /// Delete a conversation for good
    Delete { key: String },
}

pub fn run(source: &Source, verb: Option<Verb>, json: bool) -> Result<(), Failure> {
    let request = match verb.unwrap_or(Verb::List) {
        Verb::List => Request::Sessions,
        Verb::Show { key, last } => Request::Transcript(key, last),
        Verb::Export { key } => return export(source, &key),
        Verb::Delete { key } => Request::DeleteSession(key),
    };
    link::print(source, request, json)
}

/// Asks for a page only when the last is written, so that a slow reader fills no buffer in either process.
fn export(source: &Source, key: &str) -> Result<(), Failure> {
    let mut next = Some(0);
    while let Some(from) = next {
        let page = link::ask(source, Request::Export(key.to_owned(), from), false)?;
        let (number, lines) = page.split_once('\n').unwrap_or_default();
        terminal::write(&escaped(lines))?;
        next = number.parse().ok();
    }
    Ok(())
}

/// JSON in which the characters that the terminal's guard would replace are escapes, so that none is lost.
fn escaped(json: &str) -> String {
    let mut safe = String::new();
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                let _ = write!(safe, "\\u{:04x}", u32::from(c));
            }
            _ => safe.push(c),
        }
    }
    safe
}
