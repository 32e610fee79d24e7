//! `[browser]`: the Chromium that the `browser` tool drives. Without the table there is no such tool.

use std::time::Duration;

use super::Confined;
use super::fields::Url;
use super::reader::Table;

/// Chromium starts with a hundred, and adds some twenty for each tab.
const THREADS: u32 = 512;

#[derive(Clone, Debug, PartialEq)]
pub struct Browser {
    pub place: BrowserPlace,
    pub timeout: Duration,
    pub idle: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum BrowserPlace {
    Local(Confined),
    /// The `host:port` of its debugging port.
    Remote(String),
}

impl Browser {
    /// What its owner should know, if the sandbox does not hold it.
    pub fn gap(&self) -> Option<String> {
        let BrowserPlace::Remote(place) = &self.place else { return None };
        Some(format!(
            "the browser at {place} is unconfined: pages reach whatever its host can, and its logins are used"
        ))
    }

    pub(super) fn read(table: &mut Table) -> Option<Self> {
        let place = if table.has("url") { remote(table) } else { Some(local(table)) };
        let timeout = table.get("timeout").unwrap_or(Duration::from_secs(90));
        let idle = table.get("idle").unwrap_or(Duration::from_secs(600));
        Some(Self { place: place.filter(|_| table.is_present())?, timeout, idle })
    }
}

fn local(table: &mut Table) -> BrowserPlace {
    let mut program = Confined::read(table, true);
    if program.command.is_empty() {
        program.command.push("chromium".to_owned());
    }
    if !table.has("max_processes") {
        program.sandbox.processes = THREADS;
    }
    BrowserPlace::Local(program)
}

fn remote(table: &mut Table) -> Option<BrowserPlace> {
    let Url(url) = table.get("url")?;
    let authority = url.strip_prefix("http://").filter(|rest| !rest.contains('/'));
    if authority.is_none() {
        table.reject("url", r#"expected Chromium's debugging port, such as "http://192.168.1.20:9222""#);
    }
    Some(BrowserPlace::Remote(authority?.to_owned()))
}
