//! The line editor, with completion of commands and a fuzzy picker.

use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::{Hint, Hinter};
use rustyline::history::DefaultHistory;
use rustyline::validate::Validator;
use rustyline::{CompletionType, Config, Context};

use super::terminal::harmless;

const HISTORY_ENTRIES: usize = 500;
const SHOWN: usize = 8;

/// One type for every prompt, since each would be compiled apart.
pub type Editor = rustyline::Editor<Helper, DefaultHistory>;

#[derive(Default)]
pub struct Helper {
    /// What Tab completes.
    pub commands: Vec<String>,
    /// What is listed under the line, narrowed by what is typed.
    pub choices: Vec<String>,
}

pub fn open(helper: Helper) -> rustyline::Result<Editor> {
    let config = Config::builder().max_history_size(HISTORY_ENTRIES)?.completion_type(CompletionType::List);
    let mut editor = Editor::with_config(config.build())?;
    editor.set_helper(Some(helper));
    Ok(editor)
}

/// The best match for what is typed, or `None` if there is none or the user gives up.
pub fn pick(question: &str, choices: Vec<String>) -> Option<String> {
    let typed = open(Helper { choices: choices.clone(), ..Helper::default() }).ok()?.readline(question).ok()?;
    matches(&typed, &choices).first().map(|best| (*best).to_owned())
}

/// Those that have the typed characters in order: the closest together first, and then the shortest.
fn matches<'a>(typed: &str, choices: &'a [String]) -> Vec<&'a str> {
    let typed: Vec<char> = typed.to_lowercase().chars().filter(|c| !c.is_whitespace()).collect();
    let mut ranked = std::collections::BTreeSet::new();
    for (index, choice) in choices.iter().enumerate() {
        let chars: Vec<char> = choice.to_lowercase().chars().collect();
        let spread = |start: usize| {
            let mut rest = chars[start..].iter();
            typed.iter().all(|wanted| rest.any(|c| c == wanted)).then(|| chars.len() - start - rest.len())
        };
        let length = if typed.is_empty() { 0 } else { chars.len() };
        ranked.extend((0..chars.len()).filter_map(spread).min().map(|spread| (spread, length, index)));
    }
    ranked.into_iter().map(|(.., index)| choices[index].as_str()).collect()
}

impl Completer for Helper {
    type Candidate = String;

    fn complete(&self, line: &str, at: usize, _: &Context) -> rustyline::Result<(usize, Vec<String>)> {
        let begun = line.get(..at).filter(|begun| begun.starts_with('/'));
        let fitting = self.commands.iter().filter(|command| begun.is_some_and(|begun| command.starts_with(begun)));
        Ok((0, fitting.cloned().collect()))
    }
}

/// Shown, and never inserted.
pub struct Listing(String);

impl Hint for Listing {
    fn display(&self) -> &str {
        &self.0
    }

    fn completion(&self) -> Option<&str> {
        None
    }
}

impl Hinter for Helper {
    type Hint = Listing;

    fn hint(&self, line: &str, _: usize, _: &Context) -> Option<Listing> {
        (!self.choices.is_empty()).then(|| {
            let lines = matches(line, &self.choices).into_iter().take(SHOWN).enumerate();
            let line = |(rank, choice)| format!("\n{} {}", if rank == 0 { '*' } else { ' ' }, harmless(choice));
            Listing(lines.map(line).collect())
        })
    }
}

impl Highlighter for Helper {}
impl Validator for Helper {}
impl rustyline::Helper for Helper {}
