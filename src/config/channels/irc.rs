//! `[irc]`: one nick on one network.

use std::time::Duration;

use super::{Form, Question, Service};
use crate::config::Secret;
use crate::config::reader::Table;
use crate::types::Sender;

/// Of a nick, an account and a channel. With these, a line's room for text is known before connecting.
const LONGEST_NICK: usize = 30;
const LONGEST_CHANNEL: usize = 50;
const MOST_CHANNELS: usize = 40;

pub(super) const SERVICE: Service = Service {
    name: "irc",
    groups: "channels",
    only_user: None,
    person,
    group: channel,
    read: |table| Connection::read(table).map(super::Connection::Irc),
    guide: "Choose a network and a nick for the bot. Only a services (NickServ) account can be an owner. Whoever has a \
            listed name as a mere nick is a guest.",
    questions: &[
        Question { key: "host", text: "Server, such as irc.libera.chat", form: Form::Text },
        Question { key: "tls", text: "TLS, true or false (Enter for true)", form: Form::Text },
        Question { key: "port", text: "Port (Enter for 6697, or 6667 without TLS)", form: Form::Text },
        Question { key: "nick", text: "The bot's nick", form: Form::Text },
        Question { key: "password", text: "The password of its account, if it has one", form: Form::Secret },
        Question { key: "channels", text: "Channels to join, such as #home", form: Form::List },
        Question { key: "allow_from", text: "Your account", form: Form::List },
    ],
};

#[derive(Clone, Debug, PartialEq)]
pub struct Connection {
    pub host: String,
    pub port: u16,
    pub tls: bool,
    pub nick: String,
    /// An account and its password.
    pub sasl: Option<(String, Secret)>,
    pub server_password: Option<Secret>,
    /// Each with its key.
    pub channels: Vec<(String, Option<Secret>)>,
    /// Between lines, after the first few.
    pub pace: Duration,
}

impl Connection {
    fn read(table: &mut Table) -> Option<Self> {
        // An IPv6 address has more colons than one.
        let is_host = |host: &String| !host.is_empty() && !host.contains(['/', ' ']) && host.matches(':').count() != 1;
        let host = table.get("host").filter(is_host);
        if host.is_none() {
            table.reject(
                "host",
                r#"expected the server's name alone, such as "irc.libera.chat"; a port goes in irc.port"#,
            );
        }
        let tls = table.get("tls").unwrap_or(true);
        let port = u16::try_from(table.get::<u32>("port").unwrap_or(if tls { 6697 } else { 6667 })).ok();
        if port.is_none_or(|port| port == 0) {
            table.reject("port", "expected a number from 1 to 65535");
        }
        let nick = table.get("nick").filter(|nick: &String| is_name(nick));
        if nick.is_none() {
            table.reject("nick", r#"expected the bot's nick, one word of up to 30 letters, such as "pea""#);
        }
        let (account, password) = (table.get::<String>("account"), table.get::<Secret>("password"));
        if password.is_some() && !tls {
            table.warn("password", "without tls, this crosses the network unencrypted");
        }
        let server_password: Option<Secret> = table.get("server_password");
        if server_password.as_ref().is_some_and(|it| it.expose().contains(char::is_control)) {
            table.reject("server_password", "expected one line");
        }
        if SERVICE.ids(table, "allow_from", person).iter().any(|id| id.starts_with(Sender::UNPROVEN)) {
            table.reject("allow_from", "write the name without ~; it makes the account an owner and the nick a guest");
        }
        let pace = table.get("pace").unwrap_or(Duration::from_secs(1));
        if pace > Duration::from_secs(10) {
            table.reject("pace", r#"expected a time of at most "10s""#);
        }
        let (channels, sasl) = (channels(table), account.or(nick.clone()).zip(password));
        Some(Self { host: host?, port: port?, tls, nick: nick?, sasl, server_password, channels, pace })
    }
}

fn channels(table: &mut Table) -> Vec<(String, Option<Secret>)> {
    let mut channels: Vec<_> = SERVICE.ids(table, "channels", channel).into_iter().map(|name| (name, None)).collect();
    if channels.len() > MOST_CHANNELS {
        table.reject("channels", "expected 40 channels at most");
    }
    table.section("keys", |keys| {
        for name in keys.names() {
            let key = keys.get(name).filter(|key: &Secret| is_word(key.expose(), LONGEST_CHANNEL));
            match channels.iter_mut().find(|(channel, _)| channel.eq_ignore_ascii_case(name)) {
                _ if key.is_none() => keys.reject(name, "expected one word, with no comma"),
                Some((_, its_key)) => *its_key = key,
                None => keys.warn(name, "this is not in irc.channels"),
            }
        }
    });
    channels
}

/// An account, or with `~` a nick. Only ASCII is folded, since some servers tell `[` from `{`.
pub fn person(id: &str) -> Result<String, &'static str> {
    let is_good = is_name(id.strip_prefix(Sender::UNPROVEN).unwrap_or(id));
    is_good.then(|| id.to_ascii_lowercase()).ok_or(r#"expected an account or a nick, such as "anna""#)
}

pub fn channel(id: &str) -> Result<String, &'static str> {
    let is_good = id.starts_with(['#', '&']) && is_word(id, LONGEST_CHANNEL);
    is_good.then(|| id.to_ascii_lowercase()).ok_or(r##"expected a channel, such as "#home"; its key goes in irc.keys"##)
}

/// With any of these, a target would be a channel, a server, or everyone who matches a mask.
fn is_name(name: &str) -> bool {
    is_word(name, LONGEST_NICK) && !name.contains(['~', '#', '&', '+', '!', '@', '%', '$', '*', '?'])
}

fn is_word(text: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len()) && !text.starts_with(':') && !text.contains(|c| c <= ' ' || c == ',')
}
