//! The commands as people are shown them: in `/help`, and in a chat app's menu.

use std::rc::Rc;

use super::{COMMANDS, Command, Invocation, Outcome, skills};
use crate::channel::Menu;
use crate::gateway::message::ChatMessage;
use crate::gateway::state::State;
use crate::types::{Caller, Rights, text};

/// What matters most. An owner is shown eight, and anyone else those that they may use.
const FIRST: &str = "new stop remind jobs undo status usage skills";
/// Any command that none of these has comes last.
const GROUPS: [(&str, &str); 6] = [
    ("Every day", FIRST),
    (
        "Our conversation",
        "btw continue compact context queue memory tidy forget verbose reasoning activation subagents",
    ),
    ("People and permissions", "people page devices speaker whoami pairing tools approvals approve nodes"),
    ("My model and its cost", "model think budget signin signout"),
    ("Looking after me", "backup update restart wifi hardware doctor logs"),
    ("Settings", "config secret"),
];

pub fn help(call: Invocation) -> Outcome {
    if !call.arguments.is_empty() || call.caller.address.channel.is_console() {
        return all(call);
    }
    let first: Vec<_> = among(FIRST, call.caller.rights).iter().map(line).collect();
    let message = ChatMessage::from("Just write to me as you would to a person. These are shortcuts:");
    Ok(message.plain(first.join("\n")).button("All commands", "/commands").into())
}

pub fn all(Invocation { state, caller, .. }: Invocation) -> Outcome {
    let mut groups: Vec<_> = GROUPS.iter().map(|(heading, names)| (*heading, among(names, caller.rights))).collect();
    groups.insert(1, ("Skills", skills::menu(state, caller)));
    groups.push(("More", others(caller.rights)));
    groups.retain(|(_, entries)| !entries.is_empty());
    let text = |(heading, entries): &(&str, Menu)| {
        entries.iter().fold((*heading).to_owned(), |text, entry| format!("{text}\n{}", line(entry)))
    };
    Ok(groups.iter().map(text).collect::<Vec<_>>().join("\n\n").into())
}

/// Every command of our own.
pub fn menu() -> Menu {
    menu_of(Rights::Owner, Menu::new())
}

/// What anyone can see, so it has nothing of an owner's.
pub fn public_menu() -> Menu {
    menu_of(Rights::Guest, Menu::new())
}

/// Keeps the menu of a private chat as its reader's rights and skills are.
pub fn follow_menu(state: &Rc<State>, caller: &Caller) {
    let (owners, reader) = (state.clone(), caller.clone());
    let make = move || menu_of(reader.rights, skills::menu(&owners, &reader));
    state.channels.follow_menu(&caller.address, Box::new(make));
}

fn menu_of(rights: Rights, skills: Menu) -> Menu {
    let mut menu: Menu = GROUPS.iter().flat_map(|(_, names)| among(names, rights)).chain(others(rights)).collect();
    let after_first = among(FIRST, rights).len();
    // Skills give way, so that every command of ours has its place.
    let room = crate::channel::MOST_IN_A_MENU.saturating_sub(menu.len());
    menu.splice(after_first..after_first, skills.into_iter().take(room));
    menu
}

pub(super) fn line((name, help): &(String, String)) -> String {
    format!("/{name}: {help}")
}

fn among(names: &str, rights: Rights) -> Menu {
    let named = names.split(' ').filter_map(|name| COMMANDS.iter().find(|command| command.names[0] == name));
    named.filter(|command| command.rights <= rights).map(entry).collect()
}

fn others(rights: Rights) -> Menu {
    let is_grouped = |name: &str| GROUPS.iter().any(|(_, names)| text::has_word(names, name));
    COMMANDS.iter().filter(|command| command.rights <= rights && !is_grouped(command.names[0])).map(entry).collect()
}

fn entry(command: &Command) -> (String, String) {
    (command.names[0].to_owned(), command.help.to_owned())
}
