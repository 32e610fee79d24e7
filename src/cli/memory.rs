//! `peaclaw memory`: searching as an owner would from the chat.

use super::{Failure, link};
use crate::config::Source;
use crate::gateway::{MemoryRequest, Request};
use crate::memory::DEFAULT_HITS;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
    /// The conversation to include, as `sessions list` shows it [default: the terminal's]
    #[arg(long, global = true, value_name = "KEY")]
    session: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Find passages in the notes and in a past conversation, best first
    Search {
        /// A question, or some words
        #[arg(required = true)]
        query: Vec<String>,
        /// At most 50
        #[arg(long, value_name = "N", default_value_t = DEFAULT_HITS)]
        max_results: usize,
    },
    /// Index everything now, instead of a part with each search
    #[command(alias = "status")]
    Index,
}

pub fn run(source: &Source, Args { verb, session, json }: Args) -> Result<(), Failure> {
    let search = match verb {
        Verb::Search { query, max_results } => Some((query.join(" "), max_results)),
        Verb::Index => None,
    };
    link::print(source, Request::Memory(MemoryRequest { session, search }), json)
}
