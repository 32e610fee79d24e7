//! How a call fails. This is an edge: the text is for the model, and says what to do next where there is something to do.

use super::HostError;
use super::media::DocumentError;
use super::nodes::NodeError;
use super::patch::PatchError;
use super::pipe::PipeError;
use crate::net::BadUrl;
use crate::sandbox::SandboxError;
use crate::schedule::JobError;
use crate::skills::SkillError;
use crate::skills::hub::RegistryError;
use crate::store::StoreError;
use crate::types::arguments::ArgumentError;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Error(String),
    /// Several in a row give the tool a cooldown.
    #[error("{0}")]
    TimedOut(String),
    /// A command printed nothing and exited with 1, which is how grep and test say no.
    #[error("[exit code 1]")]
    FoundNothing,
    /// It goes into the audit log.
    #[error("Refused by {rule}: {reason}")]
    Refused { rule: String, reason: String },
}

impl Failure {
    pub(super) fn refused(rule: &str, reason: &str) -> Self {
        Self::Refused { rule: rule.to_owned(), reason: reason.to_owned() }
    }
}

/// Lets `?` pass on errors whose sentences are for the model as they are.
macro_rules! failure_from {
    ($($error:ty),*) => {$(
        impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                Self::Error(error.to_string())
            }
        }
    )*};
}

failure_from!(
    PipeError,
    HostError,
    std::io::Error,
    ArgumentError,
    BadUrl,
    JobError,
    NodeError,
    PatchError,
    DocumentError,
    RegistryError,
    SandboxError,
    SkillError,
    StoreError
);

impl From<String> for Failure {
    fn from(text: String) -> Self {
        Self::Error(text)
    }
}

impl From<&str> for Failure {
    fn from(text: &str) -> Self {
        Self::Error(text.to_owned())
    }
}
