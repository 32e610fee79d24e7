//! `[node]`: the gateway that `peaclaw node` works for.

use super::reader::Table;

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// `host` or `host:port`.
    pub gateway: String,
    /// The fingerprint of the gateway's key, without dashes.
    pub gateway_key: String,
    pub name: String,
}

impl Node {
    /// Letters in a fingerprint, of five bits each.
    pub const KEY_LETTERS: usize = 24;

    pub fn is_name(name: &str) -> bool {
        super::agents::is_name(name)
    }

    pub(super) fn read(table: &mut Table) -> Option<Self> {
        let [gateway, key, name] =
            ["gateway", "gateway_key", "name"].map(|key| table.get::<String>(key).unwrap_or_default());
        if !table.is_present() {
            return None;
        }
        if gateway.is_empty() || gateway.contains(['/', ' ']) {
            table.reject("gateway", r#"expected the gateway's address and port, such as "192.168.1.2:18789""#);
        }
        let gateway_key = key.replace('-', "").to_ascii_uppercase();
        if gateway_key.len() != Self::KEY_LETTERS {
            table.reject("gateway_key", "expected the key that the gateway gives in answer to /nodes add");
        }
        if !Self::is_name(&name) {
            table.reject("name", "expected a name for this machine, of small letters, digits, - and _");
        }
        Some(Self { gateway, gateway_key, name })
    }
}
