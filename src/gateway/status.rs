//! How the gateway is doing, from memory alone.

use serde::Serialize;

use super::{Gateway, Mode};
use crate::host::board::Board;
use crate::host::systemd;
use crate::sandbox;
use crate::types::{ChannelId, Rights, Usage, redact};

#[derive(Serialize)]
pub struct Status {
    version: &'static str,
    /// False if the gateway was started only to answer this.
    running: bool,
    pid: u32,
    uptime_secs: u64,
    model: Option<String>,
    channels: Vec<ChannelStatus>,
    store: StoreStatus,
    sandbox: sandbox::Report,
    browser_gap: Option<String>,
    settings_problem: Option<String>,
    turns_running: usize,
    unanswered: usize,
    unsent: usize,
    approvals_waiting: usize,
    tokens_today: Usage,
    board: Board,
}

#[derive(Serialize)]
struct ChannelStatus {
    name: ChannelId,
    /// Since a poll last completed.
    heard_secs_ago: Option<u64>,
    problem: Option<String>,
}

#[derive(Serialize)]
struct StoreStatus {
    ok: bool,
    problem: Option<String>,
}

impl ChannelStatus {
    fn state(&self) -> &str {
        match (&self.problem, self.heard_secs_ago) {
            (Some(problem), _) => problem,
            (None, Some(_)) => "listening",
            (None, None) => "connecting",
        }
    }
}

impl Status {
    /// A guest learns nothing about the machine.
    pub fn text(&self, rights: Rights) -> String {
        let mut lines = vec![match self.running {
            true => format!("peaclaw {}, up {}", self.version, span(self.uptime_secs)),
            false => format!("peaclaw {}. The gateway is not running; `peaclaw run` starts it.", self.version),
        }];
        lines.push(format!("Model: {}", self.model.as_deref().unwrap_or("none; `peaclaw setup` adds one")));
        if rights == Rights::Guest {
            return lines.join("\n");
        }
        for channel in &self.channels {
            let heard = channel.heard_secs_ago.map(|secs| format!(" (last heard {} ago)", span(secs)));
            lines.push(format!("Channel {}: {}{}", channel.name, channel.state(), heard.unwrap_or_default()));
        }
        lines.push(format!("Sandbox: {}", self.sandbox));
        lines.extend(self.browser_gap.iter().map(|gap| format!("Note: {gap}")));
        lines.push(format!("Store: {}", self.store.problem.as_deref().unwrap_or("ok")));
        lines.extend(self.settings_problem.iter().map(|why| format!("Settings: using the last good ones. {why}")));
        lines.push(format!(
            "Work: {} running, {} unanswered, {} unsent, {} awaiting approval",
            self.turns_running, self.unanswered, self.unsent, self.approvals_waiting
        ));
        let tokens = self.tokens_today;
        let (input, cached, output) = (tokens.prompt(), tokens.cache_hit_percent(), tokens.output);
        lines.push(format!("Tokens today: {input} in ({cached}% from cache), {output} out"));
        lines.extend(self.board.lines());
        lines.join("\n")
    }
}

impl Gateway {
    pub(super) fn status(&self) -> Status {
        let (settings, problem) = (self.settings(), self.store.problem());
        Status {
            version: env!("CARGO_PKG_VERSION"),
            running: self.mode == Mode::Service,
            pid: std::process::id(),
            uptime_secs: self.started.elapsed().as_secs(),
            model: settings.agent.model.as_ref().map(ToString::to_string),
            channels: self.channel_statuses(),
            store: StoreStatus { ok: problem.is_none(), problem },
            sandbox: self.sandbox_report(),
            browser_gap: settings.browser.as_ref().and_then(crate::config::Browser::gap),
            settings_problem: self.settings_problem.borrow().clone(),
            turns_running: self.turns_running(),
            unanswered: self.unanswered(),
            unsent: self.unsent(),
            approvals_waiting: self.undecided().count(),
            tokens_today: self.spent_today(|_| true),
            board: Board::read(&settings.state_dir),
        }
    }

    /// Sets the line that `systemctl status` shows.
    pub fn publish_status(&self) {
        if self.mode != Mode::Service {
            return;
        }
        let channels = self.channel_statuses();
        let mut parts: Vec<_> =
            channels.iter().map(|channel| format!("{}: {}", channel.name, channel.state())).collect();
        parts
            .push(self.settings().agent.model.as_ref().map_or("no model".to_owned(), |model| format!("model {model}")));
        parts.extend(self.store.problem().map(|why| format!("cannot save: {why}")));
        parts.extend(self.settings_problem.borrow().iter().map(|_| "using the last good settings".to_owned()));
        systemd::status(&redact::scrub(&parts.join("; ")));
    }

    fn channel_statuses(&self) -> Vec<ChannelStatus> {
        let links = self.links.borrow();
        let statuses = links.iter().map(|(name, link)| ChannelStatus {
            name: *name,
            heard_secs_ago: link.heard.get().map(|at| at.elapsed().as_secs()),
            problem: link.problem.borrow().clone(),
        });
        statuses.collect()
    }
}

fn span(secs: u64) -> String {
    match secs {
        0..120 => format!("{secs} s"),
        120..7200 => format!("{} min", secs / 60),
        7200..172_800 => format!("{} h", secs / 3600),
        _ => format!("{} days", secs / 86_400),
    }
}
