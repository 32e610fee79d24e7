//! A scheduled job's run, as the inbox, the lanes and the outbox know it.

use serde::{Deserialize, Serialize};

use super::spend::Cause;
use crate::agent::{Conversation, Manner};
use crate::types::job::{Prompt, Receipt};

/// How a turn fails that was not started, because it is past its job's `maxLate`.
pub const TOO_LATE: &str = "It is too late to run it.";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobTurn {
    pub receipt: Receipt,
    pub prompt: Prompt,
    pub isolated: bool,
    pub cause: Cause,
    /// What to add to the answer if the run is late.
    pub late: Option<String>,
    /// Someone is waiting to see what it does.
    pub requested: bool,
    /// It carries on an earlier turn of the same run.
    pub continues: bool,
}

impl JobTurn {
    /// A later turn of this run, for the end of a background command. It too asks nobody, and reports as the job does.
    pub fn sequel(&self, message: String) -> Box<Self> {
        let prompt = Prompt { message, ..self.prompt.clone() };
        Box::new(Self { prompt, late: None, requested: false, continues: true, ..self.clone() })
    }

    pub fn prepare(&self, conversation: &mut Conversation, resumed: bool) {
        conversation.manner = Manner { model: self.prompt.model.clone(), light: self.prompt.light && self.isolated };
        if self.isolated && !resumed && !self.continues {
            conversation.reset();
        }
    }
}

#[derive(Clone)]
pub enum Ending {
    /// `message` is empty if there is nothing to say.
    Answered {
        message: Vec<crate::channel::Segment>,
        requested: bool,
    },
    /// `harmless` says that the run had no side effect.
    Failed {
        why: String,
        harmless: bool,
    },
    /// It was held up for longer than its job allows.
    Missed,
    /// The gateway died under it too often.
    Crashed,
    /// Its row was taken away, and whoever should know has been told.
    Dropped(String),
    Delivered,
}
