//! Why a turn gives no answer, in a sentence for the user.

use crate::model::{Failures, ModelError, TaskError};
use crate::tools::HostError;
use crate::types::ModelRef;

#[derive(Debug, thiserror::Error)]
pub enum TurnError {
    #[error("No model is set up yet. An owner gives me one with /signin, or with `peaclaw setup`.")]
    NoModel,
    /// By the budget, or since the sender has lost their rights.
    #[error("{0}")]
    Forbidden(HostError),
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error("That message is too long for {0}. Please send it in smaller pieces.")]
    MessageTooLong(ModelRef),
    #[error("This is more than {0} can take at once, {SEND_LESS}")]
    TooMuch(ModelRef),
    #[error("{0} is not available, and this is more than its fallback can take at once, {SEND_LESS}")]
    TooMuchForFallback(ModelRef),
    #[error(
        "The model tried to use a tool but did not ask for it properly, so that step was not done. Try again, or \
         choose another model with /model."
    )]
    CallAsText,
    #[error("The model finished without saying anything.")]
    SaidNothing,
    #[error("The model reached its output limit before it said anything. An owner can ask me to allow longer answers.")]
    NoRoomToAnswer,
    #[error("The model declined to answer that.")]
    Declined,
    #[error("I stopped, because I kept repeating the same {tool} call with the same result: {result}")]
    Repeating { tool: String, result: String },
    #[error("I stopped at the limit of {0} rounds of tool calls. Say \"continue\" if I should go on.")]
    TooManyRounds(u32),
    #[error("That needs tools, which /btw does not have. Ask it as an ordinary message.")]
    AsideNeedsTools,
    #[error("I could not summarise, so nothing has changed. {0}")]
    NotCompacted(#[from] CompactError),
}

const SEND_LESS: &str = "even without our earlier messages. Send less, or use a model with a larger context window.";

#[derive(Debug, thiserror::Error)]
pub enum CompactError {
    #[error("{0}")]
    Forbidden(HostError),
    /// The request of this size was too long for the model, which may have named its window.
    #[error("The model's window is too small.")]
    Overflow(usize, Option<u32>),
    #[error("The model's window is too small.")]
    NoRoom,
    #[error("{0} is not available, and the window of {1} is too small.")]
    FallbackTooSmall(ModelRef, ModelRef),
    #[error("The model wrote no summary.")]
    NoSummary,
    #[error("The model stopped before the end of its summary.")]
    Unfinished,
    #[error(transparent)]
    Model(Failures),
}

/// Why a picture has no description.
#[derive(Debug, thiserror::Error)]
pub(super) enum LookError {
    #[error("I could not open the picture.")]
    Unopened,
    #[error("{0} cannot see pictures. An owner can ask me to look at them with another model.")]
    Blind(ModelRef),
    #[error("{0} refused the picture. It may be damaged or too large.")]
    Refused(ModelRef),
    #[error("{0}")]
    Forbidden(HostError),
    #[error(transparent)]
    Task(#[from] TaskError),
}
