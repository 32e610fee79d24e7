//! `[mqtt]`: the broker whose messages can fire jobs.

use super::Secret;
use super::reader::Table;

#[derive(Clone, Debug, PartialEq)]
pub struct Mqtt {
    pub host: String,
    pub port: u16,
    pub tls: bool,
    pub username: Option<String>,
    pub password: Option<Secret>,
}

impl Mqtt {
    pub(super) fn read(table: &mut Table) -> Option<Self> {
        let (broker, username, password) =
            (table.get::<String>("broker"), table.get("username"), table.get("password"));
        // No errors, since from the chat the keys come one after the other.
        if table.is_present() && !table.has("broker") {
            table.warn("broker", "unused until it has one");
        } else if table.has("password") && !table.has("username") {
            table.warn("password", "unused until there is a username");
        }
        let Some((host, port, tls)) = address(&broker?) else {
            let expected = r#"expected a host, as in "192.168.1.20", "nas.local:1884" or "mqtts://broker.example""#;
            table.reject("broker", expected);
            return None;
        };
        Some(Self { host, port, tls, username, password })
    }
}

fn address(broker: &str) -> Option<(String, u16, bool)> {
    let (scheme, rest) = broker.split_once("://").unwrap_or(("mqtt", broker));
    let (tls, usual_port) = match scheme {
        "mqtt" | "tcp" => (false, 1883),
        "mqtts" | "ssl" => (true, 8883),
        _ => return None,
    };
    let url = url::Url::parse(&format!("mqtt://{rest}")).ok()?;
    let is_bare = !rest.contains(['@', '?', '#']) && matches!(url.path(), "" | "/");
    let host = url.host_str().filter(|_| is_bare)?.trim_matches(['[', ']']);
    Some((host.to_owned(), url.port().unwrap_or(usual_port), tls))
}
