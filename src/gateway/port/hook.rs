//! A webhook's call as a guest's turn. Its caller does not wait, so what is said to it goes to a chat instead.

use std::rc::Rc;

use super::Declined;
use crate::channel::Segment;
use crate::gateway::Gateway;
use crate::gateway::change::Change;
use crate::gateway::inbox::Input;
use crate::gateway::outbox::Outgoing;
use crate::types::{Act, Address, Caller, ChannelId, Place, Rights, Sender, SessionKey, redact};

/// With the hook's name, the chat of its address, whose thread is where its answer goes.
const HOOK: &str = "hook:";
const TO_NOBODY: &str = "nobody";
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

impl Gateway {
    /// `Ok` means that it is in the inbox.
    pub fn accept_hook(self: &Rc<Self>, call: HookCall) -> Result<(), Declined> {
        if !self.settings().agents.has(&call.agent) {
            return Err(Declined::Invalid("There is no such agent.".to_owned()));
        }
        if call.to.as_ref().is_some_and(|to| self.known_chat(to).is_none()) {
            return Err(Declined::Invalid("`to` must be an owner, a paired guest or an allowed group.".to_owned()));
        }
        if self.hooks_waiting() >= MOST_WAITING {
            return Err(Declined::Busy);
        }
        let thread = if call.deliver { call.to } else { Some(TO_NOBODY.to_owned()) };
        let caller = Caller {
            session: SessionKey::of(&call.agent, &format!("{HOOK}{}", call.session)),
            address: Address { channel: ChannelId::Terminal, chat: format!("{HOOK}{}", call.name), thread },
            place: Place::Private,
            sender: Sender { id: format!("hook-{}", call.name), name: "Webhook".to_owned() },
            rights: Rights::Guest,
        };
        let mut change = Change::default();
        if self.enqueue(&caller, Input::Notice(redact::scrub_known(&call.message)), &mut change).is_some() {
            return Err(Declined::Busy);
        }
        self.commit(change).map(drop).map_err(|error| Declined::Unsaved(error.to_string()))
    }

    /// The messages that stand for `outgoing`, which is itself unless it is said to a hook.
    pub(in crate::gateway) fn readdress(&self, mut outgoing: Outgoing) -> Vec<Outgoing> {
        let Some(name) = hook_name(&outgoing.to) else { return vec![outgoing] };
        let by_model =
            matches!(outgoing.act, Act::File { .. }) || matches!(outgoing.message[..], [Segment::Markdown(_), ..]);
        let named = outgoing.to.thread.as_deref().filter(|_| by_model);
        if named == Some(TO_NOBODY) {
            return Vec::new();
        }
        let chats = self.audience(named.and_then(|to| self.known_chat(to)).as_ref());
        outgoing.message.insert(0, Segment::Plain(format!("From the webhook {name}:")));
        chats.into_iter().map(|to| Outgoing { to, ..outgoing.clone() }).collect()
    }

    fn known_chat(&self, to: &str) -> Option<Address> {
        let is_known = |to: &Address, place| matches!(self.rights(to, place, &to.chat), Ok(Some(_)));
        let to = crate::config::channels::address(to, self.settings().first_channel());
        to.filter(|to| is_known(to, Place::Group) || is_known(to, Place::Private))
    }

    fn hooks_waiting(&self) -> usize {
        let lanes = self.lanes.borrow();
        lanes.values().flat_map(|lane| &lane.rows).filter(|(_, row)| hook_name(&row.caller.address).is_some()).count()
    }
}

fn hook_name(address: &Address) -> Option<&str> {
    address.chat.strip_prefix(HOOK).filter(|_| address.channel == ChannelId::Terminal)
}
