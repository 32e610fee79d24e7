//! `peaclaw signin`: the chat's sign-in, from a terminal.

use std::io::{self, IsTerminal, Read};

use super::{Failure, link, terminal};
use crate::config::Source;
use crate::gateway::Request;
use crate::signin::Callback;

const LONGEST_ADDRESS: u64 = 16 * 1024;
const NO_ADDRESS: &str = "that is not the address that a sign-in ends on; `peaclaw signin NAME` gives a link to begin";

/// `words` are a service's name, or a pasted address.
pub fn run(source: &Source, words: &str) -> Result<(), Failure> {
    let step = |words: &str| link::print(source, Request::SignIn(words.to_owned()), false);
    let finish = |pasted: &str| Callback::find(pasted).ok_or(NO_ADDRESS.to_owned().into()).and_then(|_| step(pasted));
    if words.is_empty() && !io::stdin().is_terminal() {
        let piped = io::read_to_string(io::stdin().take(LONGEST_ADDRESS)).map_err(|error| error.to_string())?;
        return if piped.trim().is_empty() { step("") } else { finish(&piped) };
    }
    step(words)?;
    if words.is_empty() || Callback::find(words).is_some() || !terminal::is_interactive() {
        return Ok(());
    }
    finish(&terminal::prompt_secret("\nThe address (not shown): ").ok_or(Failure::said(1))?)
}
