//! `[slack]`.

use super::{Form, Question, Service, key};
use crate::config::Secret;
use crate::config::fields::Url;
use crate::config::reader::Table;

pub(super) const SERVICE: Service = Service {
    name: "slack",
    groups: "groups",
    only_user: None,
    person: |id| spelled(id, ['U', 'W']).ok_or("expected a member id such as U012AB3CD, from Copy member ID"),
    group: |id| spelled(id, ['C', 'G']).ok_or("expected a channel id such as C012AB3CD, from the channel's details"),
    read,
    guide: "At api.slack.com/apps, make an app from the manifest in docs/channels/slack.md, and install it: that gives \
            the bot token. Under Basic Information, make an app-level token with the scope connections:write. Your own \
            id is under Copy member ID in your profile.",
    questions: &[
        Question { key: "bot_token", text: "The bot token, xoxb-…", form: Form::Secret },
        Question { key: "app_token", text: "The app-level token, xapp-…", form: Form::Secret },
        Question { key: "allow_from", text: "Your member id", form: Form::List },
    ],
};

#[derive(Clone, Debug, PartialEq)]
pub struct Connection {
    pub bot_token: Secret,
    pub app_token: Secret,
    pub api_root: String,
}

fn read(table: &mut Table) -> Option<super::Connection> {
    let bot_token = key(table, "bot_token", "xoxb-", "the token that begins with xoxb-, from OAuth & Permissions");
    let app_token = key(table, "app_token", "xapp-", "the token that begins with xapp-, from Basic Information");
    let api_root = table.get("api_root").map_or_else(|| "https://slack.com/api".to_owned(), |Url(url)| url);
    Some(super::Connection::Slack(Connection { bot_token: bot_token?, app_token: app_token?, api_root }))
}

/// A name is refused, since it can change hands.
fn spelled(id: &str, initials: [char; 2]) -> Option<String> {
    let is_id = id.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit()) && id.len() >= 9;
    (is_id && id.starts_with(initials)).then(|| id.to_owned())
}
