//! Which agent and session a chat belongs to. The keys are OpenClaw's.

use crate::config::Settings;
use crate::types::{Address, Place, Rights, SessionKey};

pub fn key_of(settings: &Settings, address: &Address, place: Place, rights: Rights) -> SessionKey {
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

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::types::ChannelId;

    const LINKS: &str = "identity_links.anna = ['telegram:1', 'telegram:2', 'terminal']";

    fn key(text: &str, chat: &str, thread: Option<&str>, rights: Rights) -> String {
        let settings = Settings::for_test(Path::new("/nonexistent"), text);
        let channel = if chat == "local" { ChannelId::Terminal } else { ChannelId::Telegram };
        let place = if chat.starts_with('-') { Place::Group } else { Place::Private };
        let address = Address { thread: thread.map(str::to_owned), ..Address::new(channel, chat) };
        key_of(&settings, &address, place, rights).to_string()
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
