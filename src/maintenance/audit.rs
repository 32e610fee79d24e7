//! A review of the settings and of file modes, for what weakens the boundary.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fmt, io};

use serde::Serialize;

use crate::config::{Ask, Grant, Privilege, Settings, ToolRules};
use crate::host::hardware::Hardware;
use crate::net::Reach;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Critical,
    Warn,
    Info,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    /// A stable name, for scripts.
    pub check: &'static str,
    pub severity: Severity,
    /// What is wrong, and the remedy.
    pub text: String,
    pub fixed: bool,
    #[serde(skip)]
    repair: Option<Repair>,
}

/// The only repair that is always safe: taking permissions away from other users.
#[derive(Debug)]
struct Repair {
    path: PathBuf,
    bits: u32,
}

impl Repair {
    fn make(self) -> io::Result<()> {
        // By descriptor and from its present mode, so that swapping the file can never widen one.
        let file = fs::File::open(self.path)?;
        file.set_permissions(Permissions::from_mode(file.metadata()?.mode() & !self.bits))
    }
}

impl Finding {
    pub fn new(check: &'static str, severity: Severity, text: String) -> Self {
        Self { check, severity, text, fixed: false, repair: None }
    }

    pub fn is_fixable(&self) -> bool {
        self.repair.is_some()
    }

    pub fn fix(&mut self) {
        match self.repair.take().map(Repair::make) {
            Some(Ok(())) => self.fixed = true,
            Some(Err(error)) => self.text += &format!(" The repair failed: {error}. Try it with sudo."),
            None => {}
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = match self.severity {
            _ if self.fixed => "fixed",
            Severity::Critical => "CRITICAL",
            Severity::Warn => "warn",
            Severity::Info => "info",
        };
        write!(f, "{label} {}: {}", self.check, self.text)
    }
}

pub fn review(settings: &Settings) -> Vec<Finding> {
    let mut review = Review(Vec::new());
    review.modes(settings);
    review.commands(settings);
    settings.tools.granting().for_each(|rules| review.grants(rules, settings));
    review.services(settings);
    if let Some(gap) = settings.browser.as_ref().and_then(crate::config::Browser::gap) {
        review.add("browser.remote", Severity::Warn, format!("Mind that {gap}."));
    }
    settings.port.iter().for_each(|port| review.port(port));
    for warning in &settings.warnings {
        review.add("settings.warning", Severity::Info, warning.clone());
    }
    review.0
}

struct Review(Vec<Finding>);

impl Review {
    fn add(&mut self, check: &'static str, severity: Severity, text: String) {
        self.0.push(Finding::new(check, severity, text));
    }

    fn modes(&mut self, settings: &Settings) {
        // A group may read: the packaged settings belong to root, and the service reads them through its group.
        for path in &settings.private_paths {
            self.forbid("mode.secrets", path, 0o027, "Other users can read or change");
        }
        for program in settings.programs() {
            self.forbid("mode.hook", program, 0o002, "Other users can change the program");
        }
        let mut folders: Vec<&Path> =
            settings.private_paths.iter().chain(settings.programs()).filter_map(|path| path.parent()).collect();
        folders.sort();
        folders.dedup();
        for folder in folders {
            // In a sticky folder, nobody can replace another's file.
            if fs::metadata(folder).is_ok_and(|found| found.mode() & 0o1002 == 0o002) {
                let text = format!(
                    "Other users can replace files in {}. Move ours, or run chmod o-w on it.",
                    folder.display()
                );
                self.add("mode.folder", Severity::Critical, text);
            }
        }
    }

    /// Reports a path that has any of these mode bits.
    fn forbid(&mut self, check: &'static str, path: &Path, bits: u32, risk: &str) {
        let file = fs::metadata(path).ok().filter(fs::Metadata::is_file);
        let Some(mode) = file.map(|found| found.mode() & 0o7777).filter(|mode| mode & bits != 0) else {
            return;
        };
        let text = format!("{risk} {} (mode {mode:o}). It should be {:o}.", path.display(), mode & !bits);
        let repair = Some(Repair { path: path.to_owned(), bits });
        self.0.push(Finding { repair, ..Finding::new(check, Severity::Critical, text) });
    }

    fn commands(&mut self, settings: &Settings) {
        let exec = &settings.exec;
        if exec.elevated {
            let text = "exec.elevated is on: a command that an owner approves can read the keys. Read each one.";
            self.add("exec.elevated", Severity::Warn, text.into());
        }
        if exec.sandbox.shared_network {
            let text = "exec.shared_network is on: without namespaces, a command can get round the proxy.";
            self.add("exec.shared_network", Severity::Warn, text.into());
        }
        for rule in exec.allow_hosts.iter().map(ToString::to_string).filter(|rule| rule.starts_with('*')) {
            let text =
                format!("exec.allow_hosts has {rule}: whoever can get a name there can be sent workspace files.");
            self.add("exec.wildcard_host", Severity::Warn, text);
        }
        for path in exec.sandbox.writable.iter().chain(&exec.sandbox.devices) {
            self.add("exec.grant", Severity::Info, format!("Commands can write to {}.", path.display()));
        }
        for (word, _) in Hardware::ALL.iter().filter(|(_, kind)| exec.hardware.contains(kind)) {
            self.add("exec.hardware", Severity::Info, format!("Owners' commands can use the {word} devices."));
        }
        if !exec.allowlist.is_empty() && exec.ask != Ask::OnMiss {
            let text = r#"exec.allowlist has no effect unless exec.ask is "on-miss"."#;
            self.add("exec.unused_allowlist", Severity::Info, text.into());
        }
    }

    fn grants(&mut self, rules: &ToolRules, settings: &Settings) {
        let has = |privilege| rules.grant.contains(&Grant::Privilege(privilege));
        let shell = rules.grant.iter().any(|grant| matches!(grant, Grant::Tools(pattern) if pattern.matches("exec")));
        if shell || has(Privilege::Workspace) {
            let text = format!(
                "{}.grant lets guests read the whole workspace, and change the instructions that owners' turns follow.",
                rules.name
            );
            self.add("guests.workspace", Severity::Warn, text);
        }
        if has(Privilege::Web) {
            let text = format!("{}.grant lets guests use the private hosts and credentials in [web].", rules.name);
            self.add("guests.web", Severity::Warn, text);
        }
        if has(Privilege::Elevated) && settings.exec.elevated {
            let text =
                format!("{}.grant lets guests put unconfined commands before an owner. Remove that.", rules.name);
            self.add("guests.elevated", Severity::Critical, text);
        }
    }

    fn port(&mut self, port: &crate::config::Port) {
        if port.auth == crate::config::Auth::None {
            let text = r#"gateway.auth is "none": every user and program on this host is an owner. Set a token."#;
            self.add("gateway.no_auth", Severity::Critical, text.into());
        }
        if !port.listen.ip().is_loopback() && !port.is_encrypted() {
            let text = "The port takes its token over the network unencrypted. Set [gateway.tls], or use a VPN.";
            self.add("gateway.cleartext", Severity::Warn, text.into());
        }
    }

    fn services(&mut self, settings: &Settings) {
        let keyed = settings.providers.iter().filter(|(_, provider)| !provider.api_keys.is_empty());
        let providers =
            keyed.map(|(name, provider)| (format!("providers.{name}.base_url"), provider.base_url.as_str()));
        let channels = settings
            .channels
            .iter()
            .filter_map(|it| it.connection.url().map(|(key, url)| (format!("{}.{key}", it.channel), url)));
        let keyed = providers.chain(channels);
        let keyed = keyed.chain(
            settings.web.credentials.iter().map(|own| (format!("web.credentials.{}", own.name), own.url.as_str())),
        );
        for (key, _) in keyed.filter(|(_, url)| is_in_the_clear(url)) {
            self.add(
                "net.cleartext",
                Severity::Warn,
                format!("{key} sends a key over the network unencrypted. Use https."),
            );
        }
        let tables = settings.channels.iter().filter(|it| it.channel == it.channel.service());
        for account in tables.filter(|it| it.claim_phrase.is_some() && !it.owners.is_empty()) {
            let text = format!("{}.claim_phrase is set although an owner is named. Remove it.", account.channel);
            self.add(
                if account.bot().is_some() { "telegram.claim_phrase" } else { "channel.claim_phrase" },
                Severity::Warn,
                text,
            );
        }
    }
}

fn is_in_the_clear(url: &str) -> bool {
    url.starts_with("http://") && Reach::of_url(url) != Reach::Loopback
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn risky_settings_are_found_and_the_defaults_are_clean() {
        for (text, expected) in [
            ("", &[][..]),
            ("exec.allow_hosts = ['*.example.com', 'example.org']", &["exec.wildcard_host"]),
            (
                "telegram = { token = '1:a', allow_from = [1], groups = [-4] }\ntools.groups.-4.grant = 'group:runtime'",
                &["guests.workspace"],
            ),
            (
                "exec.elevated = true\ntools.guests.grant = ['exec', 'elevated']",
                &["exec.elevated", "guests.workspace", "guests.elevated"],
            ),
            ("providers.a = { base_url = 'http://[::1]:80/v1', api_key = 'k' }", &[]),
            ("providers.a = { base_url = 'http://localhost.example.com', api_key = 'k' }", &["net.cleartext"]),
        ] {
            let findings = review(&Settings::for_test(Path::new("/nonexistent"), text));
            assert_eq!(findings.iter().map(|finding| finding.check).collect::<Vec<_>>(), expected, "{text}");
        }
    }
}
