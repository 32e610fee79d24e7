//! `peaclaw pairing`: letting strangers in as guests.

use crate::gateway::Request;
use crate::types::ChannelId;

/// The pairing message names one, so it is taken, though a code or an id is enough.
fn channel(name: &str) -> Result<String, &'static str> {
    let known = ChannelId::parse(name).filter(|channel| channel.is_chat());
    known.map(String::from).ok_or("expected telegram, or telegram-NAME for a further bot")
}

#[derive(clap::Subcommand)]
pub enum Verb {
    /// List who is waiting and who is paired
    List {
        #[arg(value_parser = channel)]
        channel: Option<String>,
    },
    /// Let in whoever was given this code
    Approve {
        #[arg(value_parser = channel)]
        channel: String,
        code: String,
    },
    /// Make a guest a stranger again
    Revoke {
        #[arg(value_parser = channel)]
        channel: String,
        /// Their id, as `list` shows it
        id: String,
    },
}

pub fn request(verb: Option<Verb>) -> Request {
    match verb {
        None | Some(Verb::List { .. }) => Request::Pairings,
        Some(Verb::Approve { code, .. }) => Request::ApprovePairing(code),
        Some(Verb::Revoke { id, .. }) => Request::RevokePairing(id),
    }
}
