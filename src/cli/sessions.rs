//! `peaclaw sessions`: the stored conversations.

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
}

pub fn request(verb: Option<Verb>) -> Request {
    match verb.unwrap_or(Verb::List) {
        Verb::List => Request::Sessions,
        Verb::Show { key, last } => Request::Transcript(key, last),
    }
}
