//! How the gateway is doing, from memory alone.

use serde::Serialize;

use super::channels::LinkStatus;
use super::mode::Mode;
use super::state::State;
use crate::host::board::Board;
use crate::model::in_place_of;
use crate::sandbox;
use crate::types::{Rights, Usage};

#[derive(Serialize)]
pub struct Status {
    version: &'static str,
    /// False if the gateway was started only to answer this.
    running: bool,
    pid: u32,
    uptime_secs: u64,
    model: Option<String>,
    channels: Vec<LinkStatus>,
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
struct StoreStatus {
    ok: bool,
    problem: Option<String>,
}

impl Status {
    pub fn of(state: &State) -> Self {
        let (settings, problem) = (state.settings(), state.db.problem());
        Self {
            version: env!("CARGO_PKG_VERSION"),
            running: state.mode == Mode::Service,
            pid: std::process::id(),
            uptime_secs: state.health.uptime().as_secs(),
            model: settings.agent.model.as_ref().map(|model| in_place_of(&settings, model).to_string()),
            channels: state.channels.statuses(),
            store: StoreStatus { ok: problem.is_none(), problem },
            sandbox: state.agents.sandbox().report(),
            browser_gap: settings.browser.as_ref().and_then(crate::config::Browser::gap),
            settings_problem: state.health.settings_problem(),
            turns_running: state.inbox.turns_running(),
            unanswered: state.inbox.count(&|_| true),
            unsent: state.outbox.unsent(),
            approvals_waiting: state.approvals.questions().len(),
            tokens_today: state.budget.spent_today(|_| true),
            board: Board::read(&settings.state_dir),
        }
    }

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

fn span(secs: u64) -> String {
    match secs {
        0..120 => format!("{secs} s"),
        120..7200 => format!("{} min", secs / 60),
        7200..172_800 => format!("{} h", secs / 3600),
        _ => format!("{} days", secs / 86_400),
    }
}
