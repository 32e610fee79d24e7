//! `peaclaw doctor`. The gateway makes most checks, since it has the service's own view of the host.

use serde_json::json;

use super::progress::Progress;
use super::{Failure, link, terminal};
use crate::channel;
use crate::config::Source;
use crate::gateway::Request;
use crate::maintenance::doctor::{Diagnosis, Verdict};
use crate::net::Client;
use crate::types::redact;

#[derive(clap::Args)]
pub struct Args {
    /// Repair what is safe to repair: the modes of the settings, secrets and hooks
    #[arg(long)]
    fix: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(source: &Source, args: Args) -> Result<(), Failure> {
    let mut found = Diagnosis::default();
    let loaded = source.load();
    match &loaded {
        // Before root becomes the service's user, who does not own the settings.
        Ok(settings) => found.modes(settings, args.fix),
        Err(error) => found.add("settings", Verdict::Fault, &error.to_string()),
    }
    match examine(source) {
        Ok(more) => {
            let checks = more.checks.into_iter();
            found.checks.extend(checks.filter(|check| loaded.is_ok() || check.check != "settings"));
        }
        Err(failure) if failure.code == Failure::UNUSABLE_SETTINGS => {}
        Err(failure) => found.add("gateway", Verdict::Fault, &failure.message),
    }
    let ok = found.faults() == 0;
    let report = if args.json { json!({ "ok": ok, "checks": found.checks }).to_string() } else { found.to_string() };
    terminal::say(&redact::scrub_known(&report))?;
    if ok { Ok(()) } else { Err(Failure::said(1)) }
}

fn examine(source: &Source) -> Result<Diagnosis, Failure> {
    let settings = link::settings(source)?;
    let _progress = Progress::start("checking");
    let answer = link::ask(source, Request::Doctor, true)?;
    let mut found: Diagnosis = serde_json::from_str(&answer).map_err(|error| error.to_string())?;
    for account in &settings.channels {
        match (account.channel.to_string(), channel::connect(account, &Client::new(), None).check()) {
            (channel, Ok(who)) => found.add(&channel, Verdict::Ok, &who),
            (channel, Err(why)) => found.add(&channel, Verdict::Fault, &why.to_string()),
        }
    }
    Ok(found)
}
