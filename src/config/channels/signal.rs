//! `[signal]`: a signal-cli daemon, and the account that it serves.

use super::{Form, Question, Service, without};
use crate::config::fields::Url;
use crate::config::reader::Table;

pub(super) const SERVICE: Service = Service {
    name: "signal",
    groups: "groups",
    only_user: None,
    person,
    group: |id| is_group(id).then(|| id.to_owned()).ok_or("expected a group's id, which ends in ="),
    read: |table| Connection::read(table).map(super::Connection::Signal),
    guide: "Register a number of my own with signal-cli, and keep this running:\n\
            signal-cli -a NUMBER daemon --http 127.0.0.1:8080 --receive-mode on-connection\n\
            It needs Java 25 and comes only for PCs, so beside a Raspberry Pi it runs on another computer.",
    questions: &[
        Question { key: "account", text: "That number, such as +4915112345678", form: Form::Text },
        Question { key: "url", text: "The daemon's address [http://127.0.0.1:8080]", form: Form::Text },
        Question { key: "allow_from", text: "Your own number", form: Form::List },
    ],
};

#[derive(Clone, Debug, PartialEq)]
pub struct Connection {
    pub account: String,
    /// With no trailing slash.
    pub url: String,
    /// The owners that are named by number. Everyone else is known by UUID, since a number can be hidden at any time.
    pub numbers: Vec<String>,
}

impl Connection {
    fn read(table: &mut Table) -> Option<Self> {
        let account = table.get::<String>("account").filter(|account| is_number(account));
        if account.is_none() {
            table.reject("account", r#"expected the number that signal-cli has, such as "+4915112345678""#);
        }
        let url = table.get("url").map_or_else(|| "http://127.0.0.1:8080".to_owned(), |Url(url)| url);
        let mut numbers = SERVICE.ids(table, "allow_from", |id| Ok(id.to_owned()));
        numbers.retain(|id| is_number(id));
        Some(Self { account: account?, url, numbers })
    }
}

fn person(id: &str) -> Result<String, &'static str> {
    let id = without(id, &["uuid"]);
    let is_uuid =
        id.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && id.bytes().all(|b| b == b'-' || b.is_ascii_hexdigit());
    let expected = r#"expected a number in quotes, such as "+4915112345678", or the id that /whoami shows"#;
    (is_uuid || is_number(id)).then(|| id.to_ascii_lowercase()).ok_or(expected)
}

fn is_number(id: &str) -> bool {
    id.strip_prefix('+').is_some_and(|it| (5..=15).contains(&it.len()) && it.bytes().all(|b| b.is_ascii_digit()))
}

/// A group's id is 16 or 32 bytes in base64, so it is padded.
pub fn is_group(id: &str) -> bool {
    id.ends_with('=') && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
}
