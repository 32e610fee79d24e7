//! A voice assistant at the OpenAI-compatible API. It shows a device's token, and has that device's person's rights.

use std::time::Instant;

use super::Reader;
use crate::gateway::access::Allowance;
use crate::gateway::message::plain_text;
use crate::gateway::port::{Accepted, Declined, Order, PortApi};
use crate::store::StoreError;
use crate::types::{Rights, SessionKey, text};

pub struct Speaker(Reader);

impl PortApi {
    /// `None` unless it is a speaker's token, and that is still let in.
    pub fn speaker_by(&self, token: &str) -> Result<Option<Speaker>, StoreError> {
        Ok(self.holder_of(token, true)?.filter(|it| it.caller.rights == Rights::Guest).map(Speaker))
    }
}

impl Speaker {
    /// Goes to one of its own conversations, whatever `name` is.
    pub fn enter(&mut self, name: &str) -> Result<SessionKey, StoreError> {
        let Reader { state, caller, .. } = &mut self.0;
        caller.address.thread = Some(format!("{:016x}", text::fingerprint(name)));
        caller.session = state.sessions.route(&caller.address, caller.place, caller.rights)?;
        Ok(caller.session.clone())
    }

    /// Also returns what was said to it while nobody listened, since it cannot speak unasked.
    pub async fn submit(&self, order: Order) -> Result<(Accepted, Vec<String>), Declined> {
        let Reader { state, caller, .. } = &self.0;
        if !matches!(state.access.count_message(caller, Instant::now()), Allowance::Within) {
            return Err(Declined::Busy);
        }
        let accepted = PortApi::new(state.clone()).submit_as(caller, None, order).await?;
        let missed = self.0.unread().iter().map(|(_, row)| format!("Earlier: {}", plain_text(&row.message))).collect();
        self.0.close(&|_, _| true);
        Ok((accepted, missed))
    }
}
