//! `peaclaw chat`: a conversation in the terminal.

use std::io::{self, BufRead, Read};
use std::path::PathBuf;

use rustyline::error::ReadlineError;

use super::editor::{self, Editor, Helper};
use super::paint::{self, Painter};
use super::progress::Progress;
use super::{Failure, ask, link, setup, terminal};
use crate::config::{Settings, Source};
use crate::gateway::{self, Event, Request};
use crate::types::redact;

const LONGEST_REMEMBERED: usize = 2000;
const GREETING: &str =
    "/help lists the commands, !command runs one in the sandbox, Ctrl-C stops a turn, Ctrl-D leaves.";
const NO_MODEL: &str = "No model is set up yet. Send /signin chatgpt or /signin openrouter, run `peaclaw setup`, or set a key such as ANTHROPIC_API_KEY and start \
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
    let picks = terminal::is_capable() && terminal::is_interactive();
    while let Some(line) = input.next()? {
        match line.trim() {
            "" => {}
            "/quit" | "/exit" => break,
            "/model" if picks => pick_model(source),
            "/session" | "/sessions" if picks => pick_session(source).unwrap_or_else(|failure| failure.report()),
            text if text.starts_with("/signin ") || crate::signin::Callback::find(text).is_some() => {
                super::signin::run(source, text.trim_start_matches("/signin "))
                    .unwrap_or_else(|failure| failure.report());
            }
            text => match text.strip_prefix("/session ") {
                Some(name) => enter(source, name.trim()),
                None => turn(source, text),
            },
        }
    }
    Ok(())
}

fn pick_model(source: &Source) {
    let mut list = String::new();
    let asked = link::talk(source, "/model", &mut |event| match event {
        Event::Answer(text) => list = text,
        Event::Note(text) | Event::Failed(text) => terminal::note(&text),
        _ => {}
    });
    asked.unwrap_or_else(|failure| failure.report());
    // The list is among the answer's details, whose lines are marked.
    let lines = list.lines().map(|line| line.trim_start_matches([' ', '|']));
    let numbered = lines.filter_map(|line| line.split_once(". ").filter(|(number, _)| number.parse::<u32>().is_ok()));
    let choices = numbered.map(|(_, model)| model).chain(["default"]).map(str::to_owned).collect();
    terminal::say(list.lines().next().unwrap_or_default()).ok();
    match editor::pick("Which model? ", choices) {
        Some(choice) => turn(source, &format!("/model {}", choice.split(' ').next().unwrap_or_default())),
        None => terminal::note("Nothing was chosen. /model also takes any provider/model."),
    }
}

fn pick_session(source: &Source) -> Result<(), Failure> {
    let sessions = link::ask(source, Request::OwnSessions, false)?;
    match editor::pick("Which conversation? ", sessions.lines().map(str::to_owned).collect()) {
        Some(key) => enter(source, &key),
        None => terminal::note("Nothing was chosen. /session NAME begins a new conversation."),
    }
    Ok(())
}

/// `name` is a session's key, or a name of the owner's own choosing.
fn enter(source: &Source, name: &str) {
    match link::ask(source, Request::FindSession(name.to_owned()), false) {
        Ok(key) => {
            terminal::say(&format!("You are in {key}.")).ok();
            link::talk_in(key);
        }
        Err(failure) => failure.report(),
    }
}

/// Whatever goes wrong is shown, and the chat goes on.
fn turn(source: &Source, text: &str) {
    let (mut screen, mut painter) = (Screen::default(), terminal::may_paint().then(Painter::default));
    // What a command prints is not Markdown.
    painter.take_if(|_| text.starts_with(['/', '!']));
    let (mut progress, mut at_margin) = (Some(Progress::start("waiting")), true);
    let talked = link::talk(source, text, &mut |event| {
        progress = None;
        let plain = screen.show(&event);
        let shown = match (&mut painter, &event) {
            (None, _) => terminal::harmless(&plain),
            (Some(painter), Event::Text(_)) => painter.push(&plain),
            (Some(painter), Event::Answer(_)) => painter.push(&plain) + &painter.finish(),
            (Some(painter), _) => painter.finish() + &paint::faint(plain.trim_start_matches('\n')),
        };
        terminal::write_painted(&shown).ok();
        let is_text = matches!(event, Event::Text(_));
        at_margin = !is_text || if shown.is_empty() { at_margin } else { shown.ends_with('\n') };
        if let Event::Ask { id, text, always } = &event {
            ask::approve(source, id, text, *always);
        }
        let doing = if matches!(event, Event::Tool(_) | Event::Ask { .. }) { "working" } else { "waiting" };
        progress = at_margin.then(|| Progress::start(doing));
    });
    drop(progress);
    terminal::write_painted(&painter.map_or(screen.end_line().to_owned(), |mut painter| painter.finish())).ok();
    if let Err(failure) = talked {
        failure.report();
    }
}

enum Input {
    Terminal { editor: Box<Editor>, history: PathBuf },
    Piped,
}

impl Input {
    fn open(settings: &Settings) -> Result<Self, Failure> {
        if !terminal::is_interactive() {
            return Ok(Self::Piped);
        }
        let names = gateway::menu().into_iter().map(|(name, _)| name).chain(["session", "quit"].map(str::to_owned));
        let editor =
            editor::open(Helper { commands: names.map(|name| format!("/{name}")).collect(), ..Helper::default() });
        let mut editor = Box::new(editor.map_err(|error| format!("cannot use the terminal: {error}"))?);
        let history = settings.state_dir.join("chat-history");
        // The chat does not depend on its history, which is absent at first and cannot be saved on a full disk.
        editor.load_history(&history).ok();
        Ok(Self::Terminal { editor, history })
    }

    fn next(&mut self) -> Result<Option<String>, Failure> {
        let Self::Terminal { editor, history } = self else {
            let mut line = Vec::new();
            let read = io::stdin().lock().take(ask::LONGEST_INPUT + 1).read_until(b'\n', &mut line);
            return (!matches!(read, Ok(0))).then(|| ask::message(read, &line)).transpose();
        };
        match editor.readline("> ") {
            Ok(line) => {
                if line.len() <= LONGEST_REMEMBERED && !crate::channel::holds_secret(&line) {
                    editor.add_history_entry(redact::scrub(&line)).and_then(|_| editor.append_history(history)).ok();
                }
                Ok(Some(line))
            }
            Err(ReadlineError::Interrupted) => Ok(Some(String::new())),
            Err(ReadlineError::Eof) => Ok(None),
            Err(error) => Err(format!("cannot read the terminal: {error}").into()),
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
            Event::Stopped => Event::STOPPED.to_owned(),
            Event::Ask { .. } | Event::Rejected(_) => return self.end_line().to_owned(),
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
