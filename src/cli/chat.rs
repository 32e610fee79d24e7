//! `peaclaw chat`: a conversation in the terminal.

use std::io::{self, BufRead, Read};
use std::path::PathBuf;

use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};

use super::{Failure, ask, link, setup, terminal};
use crate::config::{Settings, Source};
use crate::gateway::Event;
use crate::types::redact;

const HISTORY_ENTRIES: usize = 500;
const LONGEST_REMEMBERED: usize = 2000;
const GREETING: &str =
    "/help lists the commands, !command runs one in the sandbox, Ctrl-C stops a turn, Ctrl-D leaves.";
const NO_MODEL: &str = "No model is set up yet. Run `peaclaw setup`, or set a key such as ANTHROPIC_API_KEY and start \
                        again. /status and !command work without one.";

/// What `peaclaw` does with no command.
pub fn first_run(source: &Source) -> Result<(), Failure> {
    if !source.path().exists() && terminal::is_interactive() {
        terminal::say("Welcome to peaclaw. There are no settings yet, so here is `peaclaw setup`.")?;
        if let Err(failure) = setup::run(source, setup::Args::default()) {
            failure.report();
        }
    }
    run(source)
}

pub fn run(source: &Source) -> Result<(), Failure> {
    let settings = link::settings(source)?;
    let mut input = Input::open(&settings)?;
    if matches!(input, Input::Terminal { .. }) {
        let model = settings.agent.model.as_ref().map(|model| format!(" with {model}")).unwrap_or_default();
        terminal::say(&format!("peaclaw {}{model}\n{GREETING}", env!("CARGO_PKG_VERSION")))?;
    }
    if settings.agent.model.is_none() {
        terminal::say(NO_MODEL)?;
    }
    while let Some(line) = input.next()? {
        match line.trim() {
            "" => {}
            "/quit" | "/exit" => break,
            text => turn(source, text),
        }
    }
    Ok(())
}

/// Whatever goes wrong is shown, and the chat goes on.
fn turn(source: &Source, text: &str) {
    let mut screen = Screen::default();
    let talked = link::talk(source, text, &mut |event| {
        terminal::write(&screen.show(&event)).ok();
        if let Event::Ask { id, text, always } = event {
            ask::approve(source, &id, &text, always);
        }
    });
    terminal::write(screen.end_line()).ok();
    if let Err(failure) = talked {
        failure.report();
    }
}

enum Input {
    Terminal { editor: Box<DefaultEditor>, history: PathBuf },
    Piped,
}

impl Input {
    fn open(settings: &Settings) -> Result<Self, String> {
        if !terminal::is_interactive() {
            return Ok(Self::Piped);
        }
        let config = Config::builder().max_history_size(HISTORY_ENTRIES);
        let editor = config.and_then(|config| DefaultEditor::with_config(config.build()));
        let mut editor = Box::new(editor.map_err(|error| format!("cannot use the terminal: {error}"))?);
        let history = settings.state_dir.join("chat-history");
        // The chat does not depend on its history, which is absent at first and cannot be saved on a full disk.
        editor.load_history(&history).ok();
        Ok(Self::Terminal { editor, history })
    }

    fn next(&mut self) -> Result<Option<String>, String> {
        let Self::Terminal { editor, history } = self else {
            let mut line = Vec::new();
            let read = io::stdin().lock().take(ask::LONGEST_INPUT + 1).read_until(b'\n', &mut line);
            return (!matches!(read, Ok(0))).then(|| ask::message(read, &line)).transpose();
        };
        match editor.readline("> ") {
            Ok(line) => {
                if line.len() <= LONGEST_REMEMBERED {
                    editor.add_history_entry(redact::scrub(&line)).and_then(|_| editor.append_history(history)).ok();
                }
                Ok(Some(line))
            }
            Err(ReadlineError::Interrupted) => Ok(Some(String::new())),
            Err(ReadlineError::Eof) => Ok(None),
            Err(error) => Err(format!("cannot read the terminal: {error}")),
        }
    }
}

/// Turns a turn's events into text, without repeating what was streamed.
#[derive(Default)]
struct Screen {
    /// Of the model's present message.
    streamed: String,
    mid_line: bool,
}

impl Screen {
    fn show(&mut self, event: &Event) -> String {
        let line = match event {
            Event::Text(piece) => {
                self.streamed += piece;
                self.mid_line = piece.chars().next_back().map_or(self.mid_line, |last| last != '\n');
                return piece.clone();
            }
            Event::Restart if self.streamed.is_empty() => return String::new(),
            Event::Restart => "[That broke off. Trying again.]".to_owned(),
            Event::Tool(line) => format!("[{line}]"),
            Event::Answer(text) if self.streamed.is_empty() => text.trim_end().to_owned(),
            Event::Answer(text) if text.trim() == self.streamed.trim() => {
                self.streamed.clear();
                return self.end_line().to_owned();
            }
            Event::Answer(text) => {
                let rest = text.trim_start().strip_prefix(self.streamed.trim_start());
                // What was not streamed carries on the same line.
                self.mid_line &= rest.is_none();
                rest.unwrap_or(text).trim_end().to_owned()
            }
            Event::Note(text) => return format!("{}{}\n", self.end_line(), text.trim_end()),
            Event::Failed(why) => why.clone(),
            Event::Ask { .. } => return self.end_line().to_owned(),
        };
        self.streamed.clear();
        format!("{}{line}\n", self.end_line())
    }

    fn end_line(&mut self) -> &'static str {
        if std::mem::take(&mut self.mid_line) { "\n" } else { "" }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_shown_once_however_much_of_it_was_streamed() {
        let (text, answer) = (|text: &str| Event::Text(text.into()), Event::Answer("one two".into()));
        for (before, shown) in [
            (vec![], "one two\n"),
            (vec![text("one "), text("two")], "one two\n"),
            (vec![text("one ")], "one two\n"),
            (vec![text("one two\n")], "one two\n"),
            (vec![text("Looking."), Event::Tool("exec ls".into()), text("one")], "Looking.\n[exec ls]\none two\n"),
            (vec![text("one t"), Event::Restart], "one t\n[That broke off. Trying again.]\none two\n"),
            (vec![text("other")], "other\none two\n"),
        ] {
            let mut screen = Screen::default();
            assert_eq!(before.iter().chain([&answer]).map(|event| screen.show(event)).collect::<String>(), shown);
        }
    }
}
