//! What a server's tool does in the world, and so what an owner must allow before it is called.

use super::requested::Requested;
use super::wire::Annotations;
use crate::config::{McpServer, McpTransport, WebAsk};
use crate::net::Reach;
use crate::tools::provenance::destination::{is_named, words_of};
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

    let is_unasked = call.policy.is_unasked(call.name);
    let requested = if is_unasked { Requested::default() } else { Requested::in_arguments(&call.arguments) };
    let mut passages = Vec::new();
    for (url, is_in_prose) in &requested.addresses {
        // A tool that writes may send all its other values there.
        let sends = !is_read_only && !is_in_prose && requested.has_other_values;
        let (load, data) =
            if sends { (Load::Data, outside::as_lines(&call.arguments)) } else { (Load::Nothing, String::new()) };
        passages.push(Passage::to(call, url, load, &exact, &data)?);
    }
    let mut asked: Vec<_> = passages.iter_mut().filter_map(|passage| passage.approval.take()).collect();
    let for_the_call = || Approval::new(call.permit(), "web.ask").showing(&exact).worded(wording());
    // Several choices at once are not priced, and "Always" for one host must not cover another.
    let for_addresses = match (passages.len(), asked.pop()) {
        _ if requested.has_unreadable && call.settings.web.ask != WebAsk::Off => Some(for_the_call()),
        (2.., Some(_)) | (4.., None) => Some(for_the_call()),
        (_, one) => one.filter(|_| call.policy.is_free(call.name)),
    };
    Ok((deed.flatten().or(for_addresses), passages))
}
