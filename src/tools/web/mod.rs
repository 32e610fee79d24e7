//! `web_fetch` and `web_search`, and the rule for when a host needs an owner's approval.

mod body;
mod fetch;
#[cfg(any(test, fuzzing))]
#[path = "../../testing/fuzz/web.rs"]
pub mod fuzz;
mod html;
mod markdown;
mod page;
mod search;
mod window;

use std::fmt::Write;

use super::{Approval, Call, Failure, Tool};
use crate::config::{Ask, HostRule, Privilege, Web};
use crate::net::Target;
pub use crate::net::Url;
use crate::types::Permit;
use crate::types::arguments::Schema;
pub(super) use fetch::TOOL as FETCH;
pub use html::is_one_of;
pub use window::{Span, SpanArguments, Window};

pub const TOOLS: &[Tool] = &[fetch::TOOL, search::TOOL];

/// Some sites refuse a name that does not begin like a browser's.
const USER_AGENT: &str = concat!("Mozilla/5.0 (compatible; peaclaw/", env!("CARGO_PKG_VERSION"), ")");

/// Tells those who may send data how to, and where a credential awaits.
pub fn offer_sending(description: &mut String, schema: &mut Schema, web: &Web) {
    schema.show(&["method", "headers", "body"]);
    for credential in &web.credentials {
        write!(description, " {} ({}) gets its token automatically.", credential.url, credential.name).ok();
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Reading,
    Sending,
}

/// What an owner must allow before `what` goes to this host, and by which rule. It is the permit that commands need.
pub fn approval(call: &Call, to: &Target, purpose: Purpose, what: &str) -> Result<Option<Approval>, Failure> {
    let (web, names) = (&call.settings.web, |rule: &HostRule| rule.matches(&to.host, to.port));
    let listed = web.allow_hosts.iter().chain(&call.settings.exec.allow_hosts).any(names);
    let rule = match web.ask {
        Ask::Always => "web.ask",
        Ask::OnMiss if !listed => "web.ask",
        Ask::Off if !listed && purpose == Purpose::Sending => "web.allow_hosts",
        _ => return Ok(None),
    };
    if !call.policy.grants(Privilege::Hosts) {
        return Err(Failure::refused(rule, &format!("{to} needs an owner's approval, which a guest cannot ask for.")));
    }
    let permit = Permit::Host { host: to.host.clone(), port: to.port };
    Ok(Some(Approval::new(permit, rule).rememberable(web.ask != Ask::Always).showing(what)))
}
