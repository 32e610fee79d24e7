//! `[discord]`.

use super::{Form, Question, Service, key};
use crate::config::Secret;
use crate::config::fields::Url;
use crate::config::reader::Table;

pub(super) const SERVICE: Service = Service {
    name: "discord",
    groups: "groups",
    only_user: None,
    person: number,
    // People and channels have ids of one kind, and the mark tells them apart.
    group: |id| Ok(format!("#{}", number(id.strip_prefix('#').unwrap_or(id))?)),
    read,
    guide: "At discord.com/developers/applications, make an application. Under Bot, turn on Message Content Intent and \
            reset the token. Under OAuth2, make a URL with the scope \"bot\", and open it to add the bot to a server of \
            yours. For your own id, turn on Developer Mode in Discord's settings and choose Copy User ID on your name.",
    questions: &[
        Question { key: "token", text: "The bot's token", form: Form::Secret },
        Question { key: "allow_from", text: "Your user id", form: Form::List },
    ],
};

#[derive(Clone, Debug, PartialEq)]
pub struct Connection {
    pub token: Secret,
    /// Without the version.
    pub api_root: String,
}

fn read(table: &mut Table) -> Option<super::Connection> {
    let token = key(table, "token", "", "the bot's token, from Bot in Discord's Developer Portal");
    let api_root = table.get("api_root").map_or_else(|| "https://discord.com/api".to_owned(), |Url(url)| url);
    Some(super::Connection::Discord(Connection { token: token?, api_root }))
}

fn number(id: &str) -> Result<String, &'static str> {
    let expected = "expected a numeric id, which Copy ID gives in Developer Mode; a name can change hands";
    id.parse::<u64>().map(|id| id.to_string()).map_err(|_| expected)
}
