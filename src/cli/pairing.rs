//! `peaclaw pairing`: letting strangers in as guests.

use crate::gateway::Request;

const CHANNELS: [&str; 1] = ["telegram"];

#[derive(clap::Subcommand)]
pub enum Verb {
    /// List who is waiting and who is paired
    List {
        #[arg(value_parser = CHANNELS)]
        channel: Option<String>,
    },
    /// Let in whoever was given this code
    Approve {
        #[arg(value_parser = CHANNELS)]
        channel: String,
        code: String,
    },
    /// Make a guest a stranger again
    Revoke {
        #[arg(value_parser = CHANNELS)]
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
