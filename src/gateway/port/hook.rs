//! A webhook's call as a guest's turn. Its address is the hook's name, with where its answer goes as the topic.

use super::{Declined, PortApi};
use crate::gateway::delivery::{TO_NOBODY, known_chat};
use crate::gateway::inbox::Input;
use crate::types::{Address, Caller, ChannelId, Place, Rights, Sender, SessionKey, redact};

const MOST_WAITING: usize = 20;

pub struct HookCall {
    /// `wake`, `agent`, or that of a mapping.
    pub name: String,
    pub agent: String,
    /// The part of the key after `hook:`.
    pub session: String,
    pub message: String,
    /// Absent for every owner.
    pub to: Option<String>,
    pub deliver: bool,
}

impl PortApi {
    /// `Ok` means that it is in the inbox.
    pub fn accept_hook(&self, call: HookCall) -> Result<(), Declined> {
        let (state, mut tx) = (&self.state, self.state.db.begin());
        if !state.settings().agents.has(&call.agent) {
            return Err(Declined::NoAgent(call.agent));
        }
        if call.to.as_ref().is_some_and(|to| known_chat(state, to).is_none()) {
            return Err(Declined::UnknownChat);
        }
        if state.inbox.count(&|row| row.caller.address.channel == ChannelId::Hook) >= MOST_WAITING {
            return Err(Declined::Busy);
        }
        let thread = if call.deliver { call.to } else { Some(TO_NOBODY.to_owned()) };
        let caller = Caller {
            session: SessionKey::of(&call.agent, &format!("hook:{}", call.session)),
            sender: Sender { id: format!("hook-{}", call.name), name: "Webhook".to_owned() },
            address: Address { channel: ChannelId::Hook, chat: call.name, thread },
            place: Place::Private,
            rights: Rights::Guest,
        };
        let input = Input::Notice(redact::scrub_known(&call.message));
        state.inbox.submit(&mut tx, &caller, input).map_err(|_| Declined::Busy)?;
        Ok(tx.commit()?)
    }
}
