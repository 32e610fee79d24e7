//! `[feishu]`, for Lark too.

use super::{Form, Question, Service, key};
use crate::config::Secret;
use crate::config::fields::Url;
use crate::config::reader::Table;

pub(super) const SERVICE: Service = Service {
    name: "feishu",
    groups: "groups",
    only_user: None,
    person: |id| spelled(id, "ou_").ok_or("expected an open id, ou_…, which the bot tells whoever first writes to it"),
    group: |id| spelled(id, "oc_").ok_or("expected a chat id, oc_…, which is in the group's settings"),
    read,
    guide: "At open.feishu.cn/app or open.larksuite.com/app, make a custom app with the Bot feature; its id and secret \
            are under Credentials. Once peaclaw runs, give the app the permissions and events in \
            docs/channels/feishu.md, and publish it. Then send the bot your claim phrase.",
    questions: &[
        Question { key: "domain", text: "feishu or lark [feishu]", form: Form::Text },
        Question { key: "app_id", text: "The app's id, cli_…", form: Form::Text },
        Question { key: "app_secret", text: "The app's secret", form: Form::Secret },
        Question { key: "claim_phrase", text: "A claim phrase of 16 characters or more", form: Form::Secret },
    ],
};

#[derive(Clone, Debug, PartialEq)]
pub struct Connection {
    pub app_id: String,
    pub app_secret: Secret,
    /// A URL with no trailing slash.
    pub domain: String,
}

fn read(table: &mut Table) -> Option<super::Connection> {
    let app_id = table.get::<String>("app_id").and_then(|id| spelled(id.trim(), "cli_"));
    if app_id.is_none() {
        table.reject("app_id", "expected the app's id, cli_…, from Credentials in the developer console");
    }
    let app_secret = key(table, "app_secret", "", "the app's secret, from Credentials in the developer console");
    let domain = match table.get::<String>("domain").as_deref() {
        None | Some("feishu") => Some("https://open.feishu.cn".to_owned()),
        Some("lark") => Some("https://open.larksuite.com".to_owned()),
        Some(other) => Url::parse(other).map(|Url(url)| url),
    };
    if domain.is_none() {
        table.reject("domain", r#"expected "feishu", "lark" or the address of a private installation"#);
    }
    Some(super::Connection::Feishu(Connection { app_id: app_id?, app_secret: app_secret?, domain: domain? }))
}

fn spelled(id: &str, prefix: &str) -> Option<String> {
    let rest = id.strip_prefix(prefix)?;
    (!rest.is_empty() && rest.bytes().all(|byte| byte.is_ascii_alphanumeric())).then(|| id.to_owned())
}
