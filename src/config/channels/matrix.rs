//! `[matrix]`: one account on one homeserver.

use super::{Form, Question, Service};
use crate::config::Secret;
use crate::config::fields::Url;
use crate::config::reader::Table;

pub(super) const SERVICE: Service = Service {
    name: "matrix",
    groups: "groups",
    only_user: None,
    person: |id| match id.starts_with('@') && id.contains(':') {
        true => Ok(id.to_owned()),
        false => Err(r#"expected a whole user id, such as "@anna:example.org""#),
    },
    group: |id| match id.starts_with('!') {
        true => Ok(id.to_owned()),
        false => Err("expected a room's id, which begins with ! and is in its advanced settings; an alias can move"),
    },
    read: |table| Connection::read(table).map(super::Connection::Matrix),
    guide: "Register a new Matrix account for the bot, in any app. Once it is set up here, start a chat with it.",
    questions: &[
        Question { key: "homeserver", text: "Homeserver, such as https://matrix.org", form: Form::Text },
        Question { key: "user", text: "The bot's user id (Enter to use an access token)", form: Form::Text },
        Question { key: "password", text: "Its password (Enter to use an access token)", form: Form::Secret },
        Question { key: "access_token", text: "Its access token (Enter if you gave a password)", form: Form::Secret },
        Question { key: "allow_from", text: "Your own id, such as @anna:matrix.org", form: Form::List },
    ],
};

#[derive(Clone, Debug, PartialEq)]
pub struct Connection {
    /// With no trailing slash.
    pub homeserver: String,
    pub login: Login,
    /// These are joined, and are groups even with one person in them.
    pub groups: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Login {
    Token(Secret),
    Password { user: String, password: Secret },
}

impl Connection {
    fn read(table: &mut Table) -> Option<Self> {
        let homeserver: Option<Url> = table.get("homeserver");
        if !table.has("homeserver") {
            table.reject("homeserver", r#"this key is needed, such as "https://matrix.org""#);
        }
        let login = match (table.get::<Secret>("access_token"), table.get("user"), table.get("password")) {
            (Some(token), _, None) if token.is_one_word() => Some(Login::Token(token)),
            (None, Some(user), Some(password)) => Some(Login::Password { user, password }),
            _ => None,
        };
        if login.is_none() {
            table.reject("access_token", "expected either this, as one word, or else user and password");
        }
        let groups = SERVICE.ids(table, "groups", SERVICE.group);
        Some(Self { homeserver: homeserver?.0, login: login?, groups })
    }
}
