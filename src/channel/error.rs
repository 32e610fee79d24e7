//! Why a call to a service failed, before it is known what that means for a message.

use crate::channel::Fault;
use crate::net::NetError;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// Only the owner can mend it. Logins then pause for long, while messages wait to be sent.
    #[error("{0}")]
    Login(String),
    /// Something in front of the service refused: this request, as a proxy does a large one, or every request, as a
    /// hotel's login page does. `advice` is for the second case.
    #[error("{advice}")]
    Blocked { status: u16, advice: String },
    #[error("{0}")]
    Fault(Fault),
}

impl CallError {
    pub fn unavailable(why: &str) -> Self {
        Fault::Unavailable(why.to_owned()).into()
    }

    pub fn refused(why: &str) -> Self {
        Fault::Refused(why.to_owned()).into()
    }

    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Fault(Fault::Refused(_)))
    }

    /// For a call that can be repeated unseen.
    pub fn repeatable(self) -> Self {
        match self {
            Self::Fault(Fault::Doubtful(why)) => Fault::Unavailable(why).into(),
            other => other,
        }
    }

    /// `is_reachable` makes a harmless call. If that gets through, what was blocked never will.
    pub fn in_sending(self, is_reachable: &dyn Fn() -> bool) -> Fault {
        match self {
            Self::Blocked { status, .. } if is_reachable() => {
                let how = if status == 413 { " as too large" } else { "" };
                Fault::Refused(format!("A server on the way, such as a proxy, refused it{how} (HTTP {status})."))
            }
            other => other.into(),
        }
    }

    pub fn in_receiving(self) -> Fault {
        if let Self::Login(why) = self { Fault::Refused(why) } else { self.into() }
    }
}

impl From<Fault> for CallError {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<NetError> for CallError {
    fn from(error: NetError) -> Self {
        Self::Fault(error.into())
    }
}

impl From<CallError> for Fault {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Login(why) | CallError::Blocked { advice: why, .. } => Self::Unavailable(why),
            CallError::Fault(fault) => fault,
        }
    }
}

impl From<NetError> for Fault {
    fn from(error: NetError) -> Self {
        if error.maybe_sent() { Self::Doubtful(error.to_string()) } else { Self::Unavailable(error.to_string()) }
    }
}
