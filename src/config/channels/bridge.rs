//! `[bridge.NAME]`: a channel that is a program.

use std::num::NonZeroU32;
use std::time::Duration;

use super::{Account, Form, LONGEST_ID, Question, Service};
use crate::config::confined::{Confined, values};
use crate::config::reader::Table;
use crate::config::{HostRule, Secret};
use crate::types::{ChannelId, ShortName};

/// Begins the id of a group, so that it is no person's.
pub const GROUP: char = '#';

pub(super) const SERVICE: Service = Service {
    name: "bridge",
    groups: "groups",
    only_user: None,
    person: |id| plain(id).filter(|id| !id.starts_with(GROUP)).map(str::to_owned).ok_or(EXPECTED),
    group: |id| plain(id.strip_prefix(GROUP).unwrap_or(id)).map(|id| format!("{GROUP}{id}")).ok_or(EXPECTED),
    read: |table| Some(super::Connection::Bridge(Connection::read(table))),
    guide: "",
    questions: &[],
};
const EXPECTED: &str = "expected an id with no space in it, as /whoami shows it";

/// The bridge that comes with peaclaw, as `setup` writes its table.
pub(super) const MAIL: Service = Service {
    name: "bridge-mail",
    guide: "I need Python 3.11 and a mailbox of my own, with a password that works for IMAP and SMTP.",
    questions: &[
        question("command", r#"["python3", "/usr/share/peaclaw/bridges/mail.py"]"#, Form::Fixed),
        question("max_chars", "100000", Form::Fixed),
        question("timeout", "\"10m\"", Form::Fixed),
        question("env.MAIL_ADDRESS", "My address", Form::Text),
        question("env.MAIL_PASSWORD", "Its password", Form::Secret),
        question("env.MAIL_IMAP", "Its IMAP server, such as imap.example.org", Form::Host),
        question("env.MAIL_SMTP", "Its SMTP server, such as smtp.example.org", Form::Host),
        question(
            "env.MAIL_VERIFIER",
            "The first word of the top Authentication-Results line in mail to it (without one, you are a guest)",
            Form::Text,
        ),
        question("allow_from", "Your own address, in small letters", Form::List),
    ],
    ..SERVICE
};

const fn question(key: &'static str, text: &'static str, form: Form) -> Question {
    Question { key, text, form }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Connection {
    pub program: Confined,
    pub env: Vec<(String, Secret)>,
    pub allow_hosts: Vec<HostRule>,
    /// For its answer to any request.
    pub timeout: Duration,
    /// Of one message. It is a setting since a long answer must be cut alike whether or not the program runs.
    pub max_chars: usize,
}

pub(super) fn read(all: &mut Table) -> Vec<Account> {
    let names = all.names();
    let account = |name| {
        let channel = ShortName::new(name).map(ChannelId::Bridge);
        if channel.is_none() {
            all.reject(name, "a bridge's name has up to 15 small letters, digits and _");
        }
        all.section(name, |table| SERVICE.account(table, channel?))
    };
    names.into_iter().filter_map(account).collect()
}

impl Connection {
    fn read(table: &mut Table) -> Self {
        if !table.has("command") {
            table.reject("command", r#"a bridge needs command = ["program", "argument"]"#);
        }
        let timeout = table.get("timeout").unwrap_or(Duration::from_secs(120));
        if timeout < Duration::from_secs(1) {
            table.reject("timeout", r#"expected "1s" or more"#);
        }
        let max_chars = table.get("max_chars").map_or(4000, NonZeroU32::get) as usize;
        if !(100..=100_000).contains(&max_chars) {
            table.reject("max_chars", "expected a number from 100 to 100000");
        }
        let (env, allow_hosts) = (table.section("env", values), table.list("allow_hosts"));
        // It says who is an owner, which is worth as much as any key.
        Self { program: Confined::read(table, true), env, allow_hosts, timeout, max_chars }
    }
}

/// `id`, if it can name a person, a group, a thread or a message.
pub fn plain(id: &str) -> Option<&str> {
    let is_odd = |c: char| c.is_whitespace() || c.is_control();
    ((1..LONGEST_ID).contains(&id.len()) && !id.contains(is_odd)).then_some(id)
}
