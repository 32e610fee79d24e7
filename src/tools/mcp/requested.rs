//! The addresses among a call's arguments, which its server may fetch. Servers read addresses more loosely than we do.

use serde_json::{Value, json};
use url::Host;

use crate::net::Url;
use crate::tools::provenance::destination::{is_prose, values, words_of};
use crate::tools::web::is_one_of;

/// Parameters, by the last word of their names.
const ADDRESS: &str = "url urls uri uris link links href";
const SITE: &str = "website websites site sites webpage host hosts hostname domain domains endpoint";
const FILE: &str = "path paths file files filename directory folder repo pattern";

#[derive(Default)]
pub struct Requested {
    /// Each with whether it stands in a text for people, and so is not where the call goes.
    pub addresses: Vec<(Url, bool)>,
    /// Something may lead to a host, and cannot be checked.
    pub has_unreadable: bool,
    pub has_other_values: bool,
}

impl Requested {
    pub fn in_arguments(arguments: &Value) -> Self {
        let mut found = Self::default();
        found.search(arguments);
        found
    }

    pub fn is_empty(&self) -> bool {
        self.addresses.is_empty() && !self.has_unreadable
    }

    fn search(&mut self, arguments: &Value) {
        for (name, value) in values(arguments) {
            match serde_json::from_str(&value) {
                // It is unpacked before the server gets it, if the tool's schema says so.
                Ok(inner @ (Value::Array(_) | Value::Object(_) | Value::String(_))) if !is_prose(name) => {
                    self.search(&json!({name: inner}));
                }
                _ => self.read(name, value.trim()),
            }
        }
    }

    fn read(&mut self, name: &str, value: &str) {
        let is_whole = leads_to_host(name, value) || is_called(name, ADDRESS) && Url::given(value).is_ok();
        let is_list = is_whole && !is_prose(name) || is_called(name, ADDRESS) || is_called(name, SITE);
        let words = value.split(|c: char| c.is_whitespace() || ",;<>\"'".contains(c)).skip(usize::from(is_whole));
        // A comma is common within an address, so what follows one must have a scheme or a query of its own.
        let others = words.filter(|word| is_list && leads_to_host(if is_whole { "path" } else { name }, word));
        for text in is_whole.then_some(value).into_iter().chain(others) {
            // Parsers disagree on where a backslash leaves the host.
            match Url::given(text).ok().filter(|_| !text.contains('\\')) {
                Some(url) => self.addresses.push((url, is_prose(name))),
                None => self.has_unreadable = true,
            }
        }
        self.has_other_values |= !value.is_empty() && (!is_whole || is_prose(name));
    }
}

fn is_called(name: &str, names: &str) -> bool {
    words_of(name).last().is_some_and(|last| is_one_of(last, names))
}

fn leads_to_host(name: &str, text: &str) -> bool {
    if url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
        return true;
    }
    let word = text.split_whitespace().next().unwrap_or_default().replace('\\', "/");
    let after_slashes = word.split_once("//").filter(|(scheme, _)| scheme.is_empty() || scheme.ends_with(':'));
    let rest = after_slashes.map_or(word.as_str(), |(_, rest)| rest);
    let is_meant = is_called(name, ADDRESS) || is_called(name, SITE);
    let is_local = rest.starts_with(['/', '.']) && !word.starts_with("//");
    let Some(url) = url::Url::parse(&format!("https://{rest}")).ok().filter(|_| !is_local) else {
        return word.to_lowercase().starts_with("http") && after_slashes.is_some();
    };
    let is_name = matches!(url.host(), Some(Host::Domain(name)) if name.trim_matches('.').contains('.'));
    let is_number = matches!(url.host(), Some(Host::Ipv4(_) | Host::Ipv6(_)));
    let has_query = url.query().is_some_and(|query| !query.is_empty());
    let has_path = url.path() != "/" && word.len() == text.len() && !is_called(name, FILE);
    let is_explicit = after_slashes.is_some() || has_query;
    !is_prose(name) && (is_name && (is_explicit || is_meant || has_path) || is_number && is_explicit)
}
