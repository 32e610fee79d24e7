//! Printing and asking. Everything printed passes through here, so that nobody's text can drive the terminal.

use std::io::{self, IsTerminal, Write};

use nix::sys::termios::{self, FlushArg, LocalFlags, SetArg};

use super::{Failure, editor};

/// Writes to standard output, with no newline added. A reader that has left, as `head` does, is no failure.
pub fn write(text: &str) -> Result<(), Failure> {
    write_painted(&harmless(text))
}

/// Like `write`, for the output of `paint`, whose only escapes are its own.
pub fn write_painted(text: &str) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(format!("cannot print: {error}").into()),
        _ => Ok(()),
    }
}

/// A line on standard output.
pub fn say(text: &str) -> Result<(), Failure> {
    write(&format!("{text}\n"))
}

/// A line on standard error.
pub fn note(text: &str) {
    io::stderr().write_all((harmless(text) + "\n").as_bytes()).ok();
}

/// Whether somebody is there to answer.
pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// Whether standard output understands escapes.
pub fn is_capable() -> bool {
    io::stdout().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
}

pub fn may_paint() -> bool {
    is_capable() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty())
}

/// The trimmed answer, or `None` for Ctrl-C and Ctrl-D.
pub fn prompt(question: &str) -> Option<String> {
    Some(editor::open(editor::Helper::default()).ok()?.readline(&harmless(question)).ok()?.trim().to_owned())
}

/// Like `prompt`, without showing what is typed.
pub fn prompt_secret(question: &str) -> Option<String> {
    const CTRL_C: char = '\u{3}';
    let stdin = io::stdin();
    let shown = termios::tcgetattr(&stdin).ok()?;
    let mut hidden = shown.clone();
    // Ctrl-C ends the line instead of the program, which would leave the terminal blind.
    hidden.local_flags.remove(LocalFlags::ECHO | LocalFlags::ISIG);
    hidden.control_chars[termios::SpecialCharacterIndices::VEOL as usize] = CTRL_C as u8;
    hidden.local_flags.insert(LocalFlags::ECHONL);
    termios::tcsetattr(&stdin, SetArg::TCSANOW, &hidden).ok()?;
    write(question).ok();
    // A terminal gives one line to a read, and its lines are no longer than this.
    let mut answer = [0; 4096];
    let read = nix::unistd::read(&stdin, &mut answer);
    termios::tcsetattr(&stdin, SetArg::TCSANOW, &shown).ok();
    let answer = String::from_utf8_lossy(&answer[..read.ok()?]);
    (!answer.is_empty() && !answer.contains(CTRL_C)).then(|| answer.trim().to_owned())
}

/// Drops what was typed before a question was shown, so that it cannot pass for the answer.
pub fn forget_typeahead() {
    termios::tcflush(io::stdin(), FlushArg::TCIFLUSH).ok();
}

/// Judges each character alone, so a sequence that is split over pieces of a stream is caught as well.
pub fn harmless(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let shown = text.chars().filter_map(|c| match c {
        '\n' | '\t' => Some(c),
        '\r' => None,
        _ if c.is_control() || reorders(c) => Some(char::REPLACEMENT_CHARACTER),
        _ => Some(c),
    });
    shown.collect()
}
