//! What a server's tool does in the world, and so what an owner must allow before it is called.

use serde_json::Value;

use super::wire::Annotations;
use crate::config::{McpServer, McpTransport};
use crate::net::{Reach, Url};
use crate::tools::provenance::destination::{is_named, values, words_of};
use crate::tools::provenance::outside;
use crate::tools::web::{Load, Passage, is_one_of};
use crate::tools::{Approval, Call, Failure, Wording};
use crate::types::text;

/// To name someone is not to ask for this.
const DESTROYING: &str = "delete remove cancel revoke ban kick drop destroy erase purge";

/// Whether its results can hold a stranger's text. A program on this machine may well fetch mail, and is no device.
pub fn hears_strangers(server: &McpServer, hints: Annotations) -> bool {
    let is_device = matches!(&server.transport, McpTransport::Http { url, .. } if Reach::of_url(url) == Reach::Home);
    !is_device || hints.open_world_hint == Some(true)
}

/// One question at most: for the deed, which shows all its arguments, or else for the addresses among them.
pub fn approval<'a>(
    call: &Call<'a>,
    (server, tool): (&str, &str),
    hints: Annotations,
) -> Result<(Option<Approval>, Vec<Passage<'a>>), Failure> {
    let exact = format!("{} {}", call.name, call.arguments);
    let is_read_only = hints.read_only_hint == Some(true);
    let words = words_of(tool);
    let question = format!("May I have {server} do this: {}?", text::line(&words.join(" "), 80));
    let wording = || Wording::new(&question, &outside::as_lines(&call.arguments));
    let destroys = hints.destructive_hint == Some(true) || words.iter().any(|word| is_one_of(word, DESTROYING));
    let is_named = |said: &str| !destroys && is_named(tool, &call.arguments, said);
    let deed = (!is_read_only).then(|| outside::approval(call, &format!("{server}__{tool}"), wording(), &is_named));

    let mut passages = Vec::new();
    for url in requested(&call.arguments).into_iter().filter(|_| !call.policy.is_unasked(call.name)) {
        passages.push(Passage::to(call, &url, Load::Nothing, &exact, "")?);
    }
    let mut asked: Vec<_> = passages.iter_mut().filter_map(|passage| passage.approval.take()).collect();
    // Several choices at once are not priced, and "Always" for one host must not cover another.
    let for_addresses = match (passages.len(), asked.pop()) {
        (2.., Some(_)) | (4.., None) => Some(Approval::new(call.permit(), "web.ask").showing(&exact).worded(wording())),
        (_, one) => one.filter(|_| call.policy.is_free(call.name)),
    };
    Ok((deed.flatten().or(for_addresses), passages))
}

/// The arguments that are addresses, which the server may fetch.
fn requested(arguments: &Value) -> Vec<Url> {
    let address = |(name, value): (&str, String)| {
        let is_meant = words_of(name).last().is_some_and(|word| is_one_of(word, "url urls uri link href"));
        if is_meant { Url::given(&value).ok() } else { Url::parse(&value) }
    };
    values(arguments).into_iter().filter_map(address).collect()
}
