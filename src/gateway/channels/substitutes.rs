//! Making up for what a service lacks: buttons, and a slash that its apps keep for themselves.

use crate::channel::{Button, Buttons, Segment, Traits, holds_secret};
use crate::types::text::first_word;

/// A message and its buttons, as a service with these traits can show them.
pub fn message(
    message: &[Segment],
    buttons: &[Button],
    traits: Traits,
    commands: &[&str],
) -> (Vec<Segment>, Vec<Button>) {
    let (mut message, mut buttons) = (message.to_vec(), buttons.to_vec());
    if traits.buttons != Buttons::Native {
        let lines: Vec<_> = buttons.drain(..).filter_map(|button| spelled_out(&button, &message)).collect();
        message.extend(lines.into_iter().map(Segment::Plain));
    }
    for segment in message.iter_mut().filter(|_| !traits.slash) {
        if let Segment::Plain(text) = segment {
            *text = text.split_inclusive(char::is_whitespace).map(|word| remarked(word, '/', '!', commands)).collect();
        }
    }
    (message, buttons)
}

/// Where the slash is taken, `!status` is `/status`. Says whether it was such a command.
pub fn command(text: &mut String, traits: Traits, commands: &[&str]) -> bool {
    let Some(rest) = text.strip_prefix('!').filter(|_| !traits.slash) else { return false };
    let slashed = format!("/{rest}");
    *text = if holds_secret(&slashed) { slashed } else { remarked(text, '!', '/', commands) };
    text.starts_with('/')
}

/// Nothing, if the message says how to answer already.
fn spelled_out(Button { label, data }: &Button, message: &[Segment]) -> Option<String> {
    if data.starts_with(Button::CHOICE) {
        return Some(format!("• {label}"));
    }
    let (stem, last) = data.rsplit_once(' ').unwrap_or((data, ""));
    let says =
        |segment: &Segment| matches!(segment, Segment::Plain(text) if text.starts_with(stem) && text.contains(last));
    (!message.iter().any(says)).then(|| format!("{label}: {data}"))
}

/// `text` with another mark in front, if it begins with a command.
fn remarked(text: &str, from: char, to: char, commands: &[&str]) -> String {
    let names_command = |rest: &&str| {
        let name = first_word(rest).0.trim_end_matches([':', ',', '.', ';']);
        commands.iter().any(|known| known.eq_ignore_ascii_case(name))
    };
    text.strip_prefix(from).filter(names_command).map_or_else(|| text.to_owned(), |rest| format!("{to}{rest}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buttons_become_lines_and_only_commands_change_their_mark() {
        let button = |label: &str, data: &str| Button { label: label.into(), data: data.into() };
        let buttons = [button("Once", "/approve ab once"), button("No", "/pairing deny X"), button("Tea", "=Tea")];
        let commands = ["stop", "help", "approve", "pairing", "status"];
        let plain = |text: &str| Segment::Plain(text.into());
        let asked = [Segment::Code("/stop".into()), plain("See /tmp or /help."), plain("/approve ab once|deny")];
        let lines = ["See /tmp or !help.", "!approve ab once|deny", "No: !pairing deny X", "• Tea"].map(plain);
        assert_eq!(message(&asked, &buttons, Traits::default(), &commands), ([&asked[..1], &lines].concat(), vec![]));
        for (typed, meant) in [("!Status", "/Status"), ("!secert K v", "/secert K v"), ("!wow", "!wow"), ("!", "!")] {
            let mut text = typed.to_owned();
            assert_eq!(command(&mut text, Traits::default(), &commands), typed != meant);
            assert_eq!(text, meant);
        }
    }
}
