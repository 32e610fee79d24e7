//! `[whatsapp]`: an agent on WhatsApp's Agent Platform.

use std::time::Duration;

use super::{Form, Question, Service, key};
use crate::config::Secret;
use crate::config::fields::Url;
use crate::config::reader::Table;

/// Stands for whoever made the agent, whatever id WhatsApp has for them.
pub const CREATOR: &str = "creator";
const ONLY_ONE: &str = "on WhatsApp I reach only whoever made the agent, as whatsapp:creator";

pub(super) const SERVICE: Service = Service {
    name: "whatsapp",
    groups: "groups",
    only_user: Some(CREATOR),
    person: |id| (id == CREATOR).then(|| id.to_owned()).ok_or(ONLY_ONE),
    group: |_| Err(ONLY_ONE),
    read,
    guide: "In WhatsApp on your phone, open Settings > Agents and create an agent. Not every country has that yet. Open its \
            chat, then Chat info > API key, and copy the key. Only you can write to that agent, and its chat is not \
            end-to-end encrypted.",
    questions: &[Question { key: "api_key", text: "The agent's API key", form: Form::Secret }],
};

#[derive(Clone, Debug, PartialEq)]
pub struct Connection {
    pub api_key: Secret,
    /// With the version.
    pub api_root: String,
    /// The time over which WhatsApp counts calls.
    pub rate_window: Duration,
}

fn read(table: &mut Table) -> Option<super::Connection> {
    let api_key = key(table, "api_key", "", "the agent's API key, from its Chat info in WhatsApp");
    let api_root = table.get("api_root").map_or_else(|| "https://api.whatsapp.com/agent/v1".to_owned(), |Url(url)| url);
    let rate_window = table.get("rate_window").unwrap_or(Duration::from_secs(60));
    if !(1..=240).contains(&rate_window.as_secs()) {
        table.reject("rate_window", r#"expected a time from "1s" to "4m""#);
    }
    Some(super::Connection::WhatsApp(Connection { api_key: api_key?, api_root, rate_window }))
}
