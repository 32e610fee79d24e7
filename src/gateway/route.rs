//! Which agent and session a chat belongs to. The keys are OpenClaw's.

use serde::{Deserialize, Serialize};

use super::Gateway;
use super::change::Change;
use crate::config::Settings;
use crate::store::{Key, Kind, Record, StoreError};
use crate::types::{Address, Caller, ChannelId, Place, Rights, SessionKey};

/// Who last spoke in a session, and where. It is rewritten only when the chat or the rights differ.
#[derive(Serialize, Deserialize)]
pub struct Origin(pub Caller);

impl Record for Origin {
    const KIND: Kind = Kind::Origin;
}

pub fn terminal_session(settings: &Settings) -> SessionKey {
    session_key(settings, &Address::new(ChannelId::Terminal, "local"), Place::Private, Rights::Owner)
}

fn session_key(settings: &Settings, address: &Address, place: Place, rights: Rights) -> SessionKey {
    let Address { channel, chat, thread } = address;
    let rest = match (place, thread) {
        (Place::Private, None) => settings.session.private_key(address, rights),
        (Place::Private, Some(thread)) => {
            format!("{}:thread:{chat}:{thread}", settings.session.private_key(address, rights))
        }
        (Place::Group, None) => format!("{channel}:group:{chat}"),
        (Place::Group, Some(thread)) => format!("{channel}:group:{chat}:topic:{thread}"),
    };
    SessionKey::of(settings.agents.bound_to(address), &rest)
}

impl Gateway {
    /// A former owner gets a session beside the one that they held, whose past they could otherwise search.
    pub(super) fn route(&self, address: &Address, place: Place, rights: Rights) -> Result<SessionKey, StoreError> {
        let session = session_key(&self.settings(), address, place, rights);
        let barred = (rights, place) == (Rights::Guest, Place::Private)
            && self.origin(&session)?.is_some_and(|earlier| earlier.rights == Rights::Owner);
        Ok(if barred { session.and("guest") } else { session })
    }

    pub(super) fn origin(&self, session: &SessionKey) -> Result<Option<Caller>, StoreError> {
        Ok(self.store.get(&Key::name(session.as_str()))?.map(|Origin(caller)| caller))
    }

    pub(super) fn note_origin(&self, caller: &Caller, change: &mut Change) {
        let same = |known: Caller| known.address == caller.address && known.rights == caller.rights;
        if !self.origin(&caller.session).ok().flatten().is_some_and(same) {
            change.batch.put(&Key::name(caller.session.as_str()), &Origin(caller.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    const LINKS: &str = "identity_links.anna = ['telegram:1', 'telegram:2', 'terminal']";

    fn key(text: &str, chat: &str, thread: Option<&str>, rights: Rights) -> String {
        let settings = Settings::for_test(Path::new("/nonexistent"), text);
        let channel = if chat == "local" { ChannelId::Terminal } else { ChannelId::Telegram };
        let place = if chat.starts_with('-') { Place::Group } else { Place::Private };
        let address = Address { thread: thread.map(str::to_owned), ..Address::new(channel, chat) };
        session_key(&settings, &address, place, rights).to_string()
    }

    #[test]
    fn owners_have_openclaws_keys_and_no_guest_has_one_of_a_linked_owner() {
        for (scope, linked, unlinked, terminal) in [
            ("main", "main", "main", "main"),
            ("per-peer", "direct:anna", "direct:3", "direct:anna"),
            ("per-channel-peer", "telegram:direct:anna", "telegram:direct:3", "main"),
        ] {
            let text = format!("[session]\ndm_scope = '{scope}'\n{LINKS}");
            let owners = ["1", "3", "local"].map(|chat| key(&text, chat, None, Rights::Owner));
            assert_eq!(owners, [linked, unlinked, terminal].map(|rest| format!("agent:main:{rest}")));
            let guests = ["2", "4", "5"].map(|chat| key(&text, chat, None, Rights::Guest));
            assert!(guests.iter().all(|guest| !owners.contains(guest)) && guests[1] != guests[2], "{guests:?}");
        }
    }

    #[test]
    fn the_narrowest_binding_wins() {
        let text =
            "agents.a.bind = 'telegram'\nagents.b.bind = 'telegram:-4'\nagents.main.bind = 'telegram:-4:topic:7'";
        assert_eq!(key(text, "-4", Some("7"), Rights::Guest), "agent:main:telegram:group:-4:topic:7");
        assert_eq!(key(text, "-4", Some("8"), Rights::Guest), "agent:b:telegram:group:-4:topic:8");
        assert_eq!(key(text, "-5", None, Rights::Guest), "agent:a:telegram:group:-5");
        assert_eq!(key(text, "local", None, Rights::Owner), "agent:main:main");
    }
}
