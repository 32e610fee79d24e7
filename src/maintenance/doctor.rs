//! Finding out why peaclaw does not work. No check costs a token, and each fault comes with its remedy.

use std::fmt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::audit;
use crate::config::Settings;
use crate::host::board::Board;
use crate::model;
use crate::net::{Cancel, Client, Method, Request, Step};
use crate::sandbox;
use crate::signin::Service;
use crate::store::Unreadable;
use crate::types::{MAIN_AGENT, ModelRef, UnixMs};

const PATIENCE: Duration = Duration::from_secs(10);
const TOLERATED_SKEW: Duration = Duration::from_secs(300);
const SET_THE_CLOCK: &str = "Let the host reach a time server (UDP port 123), and run `timedatectl set-ntp true`.";
const UNIT_FOLDERS: [&str; 3] = ["/etc/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    Fixed,
    Warn,
    Fault,
}

#[derive(Serialize, Deserialize)]
pub struct Check {
    pub check: String,
    pub verdict: Verdict,
    pub text: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Diagnosis {
    pub checks: Vec<Check>,
}

/// What only a gateway knows.
pub struct Inside {
    pub running: bool,
    pub settings_problem: Option<String>,
    pub store_problem: Option<String>,
    pub unreadable: Option<Unreadable>,
    pub sandbox: sandbox::Report,
    pub owners: usize,
    /// Each with its problem.
    pub channels: Vec<(String, Option<String>)>,
    pub backup_made: Option<UnixMs>,
    pub backup_problem: Option<String>,
}

impl Diagnosis {
    /// It blocks on the network.
    pub fn of(settings: &Settings, inside: Inside) -> Self {
        let mut found = Self::default();
        found.settings(settings, &inside);
        found.services(settings, &Client::new());
        for (name, problem) in &inside.channels {
            found.judge(name, problem.clone(), "No problem in receiving.");
        }
        found.host(settings, &inside);
        found.unit(&inside);
        found.backups(settings, &inside);
        found
    }

    pub fn add(&mut self, check: &str, verdict: Verdict, text: &str) {
        self.checks.push(Check { check: check.to_owned(), verdict, text: text.to_owned() });
    }

    pub fn judge(&mut self, check: &str, fault: Option<String>, otherwise: &str) {
        match fault {
            Some(fault) => self.add(check, Verdict::Fault, &fault),
            None => self.add(check, Verdict::Ok, otherwise),
        }
    }

    pub fn faults(&self) -> usize {
        self.checks.iter().filter(|check| check.verdict == Verdict::Fault).count()
    }

    /// Taking permissions away from other users is the one repair that is always safe.
    pub fn modes(&mut self, settings: &Settings, fix: bool) {
        for mut finding in audit::review(settings).into_iter().filter(audit::Finding::is_fixable) {
            if fix {
                finding.fix();
            } else {
                finding.text += " `peaclaw doctor --fix` repairs that.";
            }
            self.add("modes", if finding.fixed { Verdict::Fixed } else { Verdict::Fault }, &finding.text);
        }
    }

    fn settings(&mut self, settings: &Settings, inside: &Inside) {
        let problem = inside.settings_problem.as_ref().map(|why| format!("The last good ones are in force. {why}"));
        self.judge("settings", problem, "They load.");
        for warning in settings.warnings.iter().chain(&settings.overlay_problem) {
            self.add("settings", Verdict::Warn, warning);
        }
        if settings.agent.model.is_none() {
            self.add("model", Verdict::Fault, "None is set. Run `peaclaw setup`.");
        }
        if settings.channels.is_empty() && settings.port.is_none() {
            self.add(
                "telegram",
                Verdict::Warn,
                "There is no bot, so only the terminal works. `peaclaw setup` adds one.",
            );
        } else if inside.owners == 0 && !settings.channels.is_empty() {
            self.add("telegram", Verdict::Warn, "The bot has no owner. Send it the claim phrase, or set allow_from.");
        }
    }

    fn services(&mut self, settings: &Settings, client: &Client) {
        let mut models: Vec<ModelRef> = Vec::new();
        for id in [MAIN_AGENT].into_iter().chain(settings.agents.others()) {
            let agent = settings.of_agent(id).agent;
            for model in agent.model.into_iter().chain(agent.fallbacks) {
                let model = model::in_place_of(settings, &model);
                models.extend((!models.contains(&model)).then_some(model));
            }
        }
        let mut dates = Vec::new();
        if let Some(bot) = settings.bots().next() {
            self.reach(client, &bot.api_root, &mut dates);
        }
        for (name, provider) in &settings.providers {
            let used: Vec<_> = models.iter().filter(|model| model.provider == *name).collect();
            let (check, set_key) = (format!("provider {name}"), format!("/secret providers.{name}.api_key KEY"));
            if used.is_empty() {
                continue;
            } else if let Some(plan) = Service::provider(settings, client, name).filter(|_| provider.is_plan) {
                self.reach(client, &provider.base_url, &mut dates);
                match plan.has_tokens() {
                    true => self.add(&check, Verdict::Ok, "It is signed in."),
                    false => self.add(&check, Verdict::Fault, &format!("It is not signed in. Send /signin {name}.")),
                }
            } else if provider.key_variable.is_some() && provider.api_keys.is_empty() {
                self.add(&check, Verdict::Fault, &format!("It has no key. Give one with {set_key}."));
            } else if self.reach(client, &provider.base_url, &mut dates) {
                self.provider(&check, model::list(client, provider, &Cancel::default()), &used, &set_key);
            }
        }
        self.clock(&dates, SystemTime::now());
    }

    /// Asks for the bare address, with no key. Any answer shows that the way there works.
    fn reach(&mut self, client: &Client, url: &str, dates: &mut Vec<SystemTime>) -> bool {
        let request = Request { method: Method::Get, url, headers: &[], body: &[], silence: PATIENCE };
        let error = match client.send(&request, &Cancel::default()) {
            Ok(response) => {
                dates.extend(response.header("date").and_then(|date| httpdate::parse_http_date(date).ok()));
                let how = if url.starts_with("https:") { "with a valid certificate" } else { "without TLS" };
                self.add("network", Verdict::Ok, &format!("{url} answers, {how}."));
                return true;
            }
            Err(error) => error,
        };
        let (check, remedy) = match error.step() {
            Step::Lookup => ("dns", "Check the cable or Wi-Fi, the router's name server, and the address."),
            Step::Clock => ("clock", SET_THE_CLOCK),
            Step::Tls => ("tls", "Look for a captive portal. For a private authority, set SSL_CERT_FILE."),
            Step::Other => ("network", "Check that the server runs, and its address in the settings."),
        };
        self.add(check, Verdict::Fault, &format!("{error}. {remedy}"));
        false
    }

    fn provider(
        &mut self,
        check: &str,
        listed: Result<Vec<model::Listed>, model::ListError>,
        used: &[&ModelRef],
        set_key: &str,
    ) {
        let names = match listed {
            Ok(names) => names,
            Err(model::ListError::NoList) => {
                return self.add(check, Verdict::Warn, "It lists no models. If it does not answer, check base_url.");
            }
            Err(why) => return self.add(check, Verdict::Fault, &format!("{why}. For a new key: {set_key}.")),
        };
        for model in used {
            // A list may have only the dated or tagged form of a name.
            match names.iter().any(|listed| listed.name.starts_with(&model.name)) {
                true => self.add(check, Verdict::Ok, &format!("It offers {}.", model.name)),
                false => self.add(check, Verdict::Warn, &format!("It does not list {}. Check the name.", model.name)),
            }
        }
    }

    /// One server's clock may be wrong itself, so the nearest counts.
    fn clock(&mut self, dates: &[SystemTime], now: SystemTime) {
        let skews = dates.iter().map(|date| now.duration_since(*date).unwrap_or_else(|ahead| ahead.duration()));
        match skews.min() {
            None => self.add("clock", Verdict::Warn, "No server told the time, so it is unchecked."),
            Some(skew) if skew <= TOLERATED_SKEW => self.add("clock", Verdict::Ok, "It agrees with the servers."),
            Some(skew) => {
                self.add(
                    "clock",
                    Verdict::Fault,
                    &format!("It is {} minutes off. {SET_THE_CLOCK}", skew.as_secs() / 60),
                );
            }
        }
    }

    fn host(&mut self, settings: &Settings, inside: &Inside) {
        let method = &inside.sandbox.method;
        self.judge("sandbox", (!inside.sandbox.enforced).then(|| format!("No command can run: {method}.")), method);
        let troubles = Board::read(&settings.state_dir).troubles();
        if troubles.is_empty() {
            self.add("disk", Verdict::Ok, "It is writable and has room.");
        }
        troubles.iter().for_each(|trouble| self.add("board", Verdict::Fault, &trouble.to_string()));
        let problem =
            inside.store_problem.as_ref().map(|why| format!("Nothing is saved: {why}. Free some room, or restart."));
        let names = std::fs::read_dir(&settings.state_dir).into_iter().flatten().flatten().map(|file| file.file_name());
        let damaged = names.filter_map(|name| name.into_string().ok()).find(|name| name.starts_with("damaged-"));
        let damaged = damaged.map(|name| {
            format!("A damaged store was set aside, and this one has what was sound in it. If you miss something, restore a backup. Then delete {name}.")
        });
        self.judge(
            "store",
            problem.or(damaged).or(inside.unreadable.as_ref().map(Unreadable::notice)),
            "It can be used.",
        );
    }

    fn unit(&mut self, inside: &Inside) {
        let has = |name: &str| UNIT_FOLDERS.iter().any(|folder| Path::new(folder).join(name).exists());
        let (verdict, text) = match (has("peaclaw.service"), has("multi-user.target.wants/peaclaw.service")) {
            (false, _) if inside.running => {
                (Verdict::Warn, "Nothing starts it at boot. Run `sudo peaclaw service install`.")
            }
            (false, _) => {
                (Verdict::Warn, "The gateway is not running. Run `peaclaw run`, or `sudo peaclaw service install`.")
            }
            (true, false) => (Verdict::Warn, "It does not start at boot. Run `sudo systemctl enable --now peaclaw`."),
            (true, true) if inside.running => (Verdict::Ok, "The gateway runs, and starts at boot."),
            (true, true) => (Verdict::Fault, "The gateway is not running. See `journalctl -u peaclaw`, then start it."),
        };
        self.add("unit", verdict, text);
    }

    fn backups(&mut self, settings: &Settings, inside: &Inside) {
        if settings.backup.passphrase.is_none() {
            return self.add("backup", Verdict::Warn, "None is scheduled. /backup says how.");
        }
        let last = inside.backup_made.map_or("none yet".to_owned(), |at| at.display(&settings.timezone));
        let problem =
            inside.backup_problem.as_ref().map(|why| format!("The last try failed: {why} /backup tries again."));
        self.judge("backup", problem, &format!("The last one: {last}."));
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for Check { check, verdict, text } in &self.checks {
            let label = match verdict {
                Verdict::Ok => "ok",
                Verdict::Fixed => "fixed",
                Verdict::Warn => "warn",
                Verdict::Fault => "FAULT",
            };
            writeln!(out, "{label:5} {check}: {text}")?;
        }
        match self.faults() {
            0 => out.write_str("No fault found."),
            faults => write!(out, "Faults: {faults}."),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_is_at_fault_only_if_every_server_disagrees() {
        let (now, hour) = (SystemTime::now(), Duration::from_secs(3600));
        for (dates, faults) in [(vec![], 0), (vec![now + hour, now], 0), (vec![now + hour], 1), (vec![now - hour], 1)] {
            let mut found = Diagnosis::default();
            found.clock(&dates, now);
            assert_eq!(found.faults(), faults, "{found}");
        }
    }
}
