//! `peaclaw approvals`: answering questions, and what was allowed for good.

use crate::gateway::{Request, Verdict};

#[derive(clap::Subcommand)]
pub enum Verb {
    /// List the open questions, and what is allowed for good
    List,
    /// Allow what a question asks, or a host for good
    Allow {
        /// A question's id, or HOST[:PORT]; the port defaults to 443
        target: String,
        /// Remember the answer to the question
        #[arg(long)]
        always: bool,
    },
    /// Refuse what a question asks
    Deny { id: String },
    /// Forget something that was allowed for good
    Revoke {
        /// Its id, or the host or command itself
        target: String,
    },
}

pub fn request(verb: Option<Verb>) -> Request {
    match verb.unwrap_or(Verb::List) {
        Verb::List => Request::Approvals,
        Verb::Allow { target, .. } if target.contains(['.', ':']) => Request::AllowHost(target),
        Verb::Allow { target, always } => {
            Request::Approve(target, if always { Verdict::Always } else { Verdict::Once })
        }
        Verb::Deny { id } => Request::Approve(id, Verdict::Deny),
        Verb::Revoke { target } => Request::RevokePermit(target),
    }
}
