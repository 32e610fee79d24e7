//! Messages that a service has pushed and the gateway has not yet stored.

use std::collections::VecDeque;

use crate::channel::{Batch, Inbound, MOST_IN_A_BATCH};

/// Each message has a mark, which is the cursor of a batch that ends with it.
#[derive(Default)]
pub struct Backlog(VecDeque<(String, Inbound)>);

impl Backlog {
    /// When it is full, as it is only while the store fails, the message is left out.
    pub fn push(&mut self, mark: String, message: Inbound) {
        if self.0.len() < MOST_IN_A_BATCH {
            self.0.push_back((mark, message));
        } else {
            tracing::error!(channel = %message.address.channel, "left out a message, since too many wait to be stored");
        }
    }

    /// Forgets what `cursor` confirms, and gives the marks, for a service that wants each acknowledged.
    pub fn confirm(&mut self, cursor: Option<&str>) -> Vec<String> {
        let count = self.0.iter().rposition(|(mark, _)| Some(mark.as_str()) == cursor).map_or(0, |last| last + 1);
        self.0.drain(..count).map(|(mark, _)| mark).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= MOST_IN_A_BATCH
    }

    /// All that is unconfirmed.
    pub fn batch(&self) -> Batch {
        let messages = self.0.iter().map(|(_, message)| message.clone()).collect();
        Batch { messages, cursor: self.0.back().map(|(mark, _)| mark.clone()) }
    }
}
