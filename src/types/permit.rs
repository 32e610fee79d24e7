//! The narrow things that an owner can be asked to allow.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Permit {
    /// A confined command may connect here.
    Host { host: String, port: u16 },
    /// This exact command may run, confined.
    Command(String),
    /// This exact command may run outside the sandbox.
    Elevated(String),
    /// This tool may run with these exact arguments.
    Call { tool: String, arguments: String },
    /// Root may run this named action.
    Action(String),
    /// The settings may change so. `grave` says that this could give away keys or rights.
    Settings { change: String, grave: bool },
    /// The model may write to this chat from another.
    Recipient(super::Address),
    /// A sealed skill's script may run with these words.
    Skill(String),
    /// An MCP server's question may be answered so.
    Form(String),
}

impl Permit {
    /// This tool may run with any arguments. It is no variant of its own, since an earlier build must read every job.
    pub fn any_call(tool: &str) -> Self {
        Self::Call { tool: tool.to_owned(), arguments: String::new() }
    }
}
