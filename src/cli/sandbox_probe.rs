//! `peaclaw sandbox-probe`: trying the sandbox for real, as an update does before it is kept.

use super::{Failure, link, terminal};
use crate::config::{Live, Source};
use crate::sandbox::Sandbox;

pub fn run(source: &Source) -> Result<(), Failure> {
    let (settings, _) = super::settings(source)?;
    let sandbox = Sandbox::new(Live::new(settings));
    terminal::say(&format!("Sandbox: {}", sandbox.report()))?;
    let probes = link::block_on(sandbox.probe())?;
    for probe in &probes {
        terminal::say(&format!("{} {}: {}", if probe.passed { "ok    " } else { "FAILED" }, probe.name, probe.detail))?;
    }
    if probes.is_empty() || probes.iter().any(|probe| !probe.passed) { Err(Failure::said(1)) } else { Ok(()) }
}
