//! Why a server gave no answer. A server's own words may be in any of these.

use super::wire::{LONGEST_MESSAGE, RpcError};
use crate::net::NetError;
use crate::signin::SignInError;
use crate::tools::pipe::PipeError;

#[derive(Debug, thiserror::Error)]
pub enum McpError {
    /// The server answered with an error, and is otherwise well.
    #[error("{}", if .0.message.is_empty() { "no reason given" } else { &.0.message })]
    Rejected(RpcError),
    /// So it did nothing.
    #[error("it does not know the session that it has just opened")]
    SessionLost,
    #[error("it wants the owner to sign in")]
    SignInWanted { command: String },
    #[error("the account that is signed in may not do that, and another sign-in with it will not help")]
    Forbidden,
    #[error("its sign-in could not be renewed. {0}")]
    SignIn(#[from] SignInError),
    #[error("it answered HTTP {0}. Check its `token` or `headers`")]
    Unauthorized(u16),
    #[error("it answered HTTP {0}, and not in MCP's streamable HTTP. Check its `url`")]
    NotMcp(u16),
    #[error("it closed the stream before it had answered")]
    StreamClosed,
    #[error("it sent a message of more than {} MiB", LONGEST_MESSAGE >> 20)]
    TooLong,
    #[error("its answer is not what MCP prescribes ({0})")]
    Unreadable(#[from] serde_json::Error),
    #[error("its list of tools has no end")]
    EndlessList,
    #[error("it wants more input, of a kind or an amount that peaclaw cannot give")]
    InputWanted,
    #[error("that tool's schema names HTTP headers in a way that MCP forbids")]
    InvalidHeaders,
    #[error("{0}")]
    Program(PipeError),
    #[error(transparent)]
    Net(#[from] NetError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
