//! `peaclaw audit`: reviews the settings and file modes, and proves the sandbox by trying to leave it.

use serde_json::json;

use super::{Failure, link, terminal};
use crate::config::{Live, Source};
use crate::host::identity;
use crate::maintenance::audit::{self, Finding, Severity};
use crate::sandbox::{Probe, Sandbox};

#[derive(clap::Args)]
pub struct Args {
    /// Take permissions on the settings, secrets and hooks away from other users
    #[arg(long)]
    fix: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(source: &Source, args: Args) -> Result<(), Failure> {
    let settings = source.load()?;
    let mut findings = audit::review(&settings);
    // Before root becomes the service's user, who does not own the settings.
    if args.fix {
        findings.iter_mut().for_each(Finding::fix);
    }
    identity::prepare_state_dir(&settings.state_dir)?;
    let (report, probes) = link::block_on(async {
        let sandbox = Sandbox::new(Live::new(settings));
        let report = sandbox.report();
        let probes = if report.enforced { sandbox.probe().await } else { Vec::new() };
        (report, probes)
    })?;
    if !report.enforced {
        let text = format!("No command can run: {}.", report.method);
        findings.push(Finding::new("sandbox.unavailable", Severity::Warn, text));
    }
    for gap in &report.gaps {
        findings.push(Finding::new("sandbox.gap", Severity::Info, format!("On this host, {gap}.")));
    }
    findings.sort_by_key(|finding| finding.severity);

    let critical = findings.iter().any(|finding| finding.severity == Severity::Critical && !finding.fixed);
    let ok = !critical && probes.iter().all(|probe| probe.passed);
    if args.json {
        terminal::say(&json!({ "ok": ok, "findings": findings, "sandbox": report, "probes": probes }).to_string())?;
    } else {
        terminal::say(&describe(&findings, &report.method, &probes))?;
    }
    if ok { Ok(()) } else { Err(Failure::said(1)) }
}

fn describe(findings: &[Finding], method: &str, probes: &[Probe]) -> String {
    let mut lines: Vec<String> = findings.iter().map(ToString::to_string).collect();
    if findings.is_empty() {
        lines.push("Nothing to report in the settings or the file modes.".to_owned());
    }
    if findings.iter().any(Finding::is_fixable) {
        lines.push("`peaclaw audit --fix` repairs the modes.".to_owned());
    }
    if !probes.is_empty() {
        lines.push(format!("\nTried in the sandbox ({method}):"));
        lines.extend(probes.iter().map(ToString::to_string));
    }
    lines.join("\n")
}
