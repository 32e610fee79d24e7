//! Why a sign-in got no further, in words for the owner.

use crate::net::NetError;

#[derive(Debug, thiserror::Error)]
pub enum SignInError {
    #[error("That address is cut short. Copy all of it from the browser's address bar, and send it again.")]
    CutShort,
    #[error("That address is cut short, or is from a sign-in that is over. /signin starts a new one.")]
    NotAwaited,
    #[error("The sign-in was turned down in the browser ({0}).")]
    Denied(String),
    #[error("That address comes from another service than the one that I sent you to, so I have not used it.")]
    WrongIssuer,
    #[error("{host} refused the sign-in: {reason}.")]
    Refused { host: String, status: u16, code: String, reason: String },
    #[error(
        "ChatGPT did not take that. The address may be too old, or the account may lack a paid plan such as Plus or Pro."
    )]
    NoPlan,
    #[error("ChatGPT did not let me use your plan. Sign in again, and allow that when it asks.")]
    PlanNotShared,
    #[error("{0} gave an answer that I cannot read.")]
    Unreadable(String),
    #[error("It offers no sign-in. If it takes a key, give that as its token in the settings.")]
    NotOffered,
    #[error(
        "It lets only programs sign in that were registered by hand. Register one there with the redirect address {}, \
         and give its client_id in the settings.",
        super::callback::REDIRECT
    )]
    NeedsClientId,
    #[error("Its sign-in cannot be made safe: it does not support PKCE with S256.")]
    NoPkce,
    #[error("It wants me to sign in for another server ({0}), so I have not.")]
    WrongResource(String),
    #[error(
        "Its sign-in service gives itself another name ({0}) than the one that led me there, so I have not used it."
    )]
    WrongMetadata(String),
    #[error(
        "It has moved its sign-in to {0}, and my client_secret is not for there. If that is right, /signout first."
    )]
    IssuerChanged(String),
    #[error(
        "It sends me to {0} to sign in, which is not a secure public address. If that is yours, add it to the server's allow_hosts."
    )]
    UnsafeAddress(String),
    #[error("Its address for signing in is not valid.")]
    BadAddress(#[from] url::ParseError),
    #[error("I could not reach it: {0}.")]
    Net(#[from] NetError),
    #[error("I could not save the sign-in: {0}.")]
    Disk(#[from] std::io::Error),
}
