//! How the gateway is doing, from memory alone.

use serde::Serialize;

use super::channels::LinkStatus;
use super::health::link_name;
use super::message::ChatMessage;
use super::mode::Mode;
use super::state::State;
use crate::host::board::Board;
use crate::model::in_place_of;
use crate::sandbox;
use crate::types::words::{count, list, rough_span};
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

    /// For a chat. `model` is that conversation's, and `spent` says what today has cost. What this kernel cannot
    /// enforce is nothing that the reader could mend, so it is behind Details.
    pub fn in_plain_words(&self, rights: Rights, model: Option<&str>, spent: &str) -> ChatMessage {
        let model = model.or(self.model.as_deref()).map(|model| model.split_once('/').map_or(model, |(_, name)| name));
        let model = model.map_or("I have no model yet.".to_owned(), |model| format!("My model is {model}."));
        let running = format!("I have been running for {} (peaclaw {}).", rough_span(self.uptime_secs), self.version);
        if rights == Rights::Guest {
            return format!("{running}\n{model}").into();
        }
        let mut troubles: Vec<_> =
            self.store.problem.iter().map(|why| format!("Nothing can be saved, because {why}.")).collect();
        let down = self.channels.iter().filter(|link| link.problem.is_some());
        troubles.extend(down.map(|link| format!("I cannot reach {}. I keep trying.", link_name(link.name))));
        troubles.extend(
            self.settings_problem
                .as_ref()
                .map(|_| "My settings file has a mistake, so I use the last good settings.".to_owned()),
        );
        troubles
            .extend((!self.sandbox.enforced).then(|| "I cannot run commands safely here, so I run none.".to_owned()));
        troubles.extend(
            self.browser_gap
                .as_ref()
                .map(|_| "My browser is not fenced in, so a harmful page could do more damage.".to_owned()),
        );
        troubles.extend(self.board.troubles().iter().map(ToString::to_string));
        let work = [
            (self.turns_running, "request", "being answered"),
            (self.approvals_waiting, "question", "waiting for your answer"),
            (self.unsent, "message", "still to send"),
        ];
        let work: Vec<_> = work
            .iter()
            .filter(|it| it.0 > 0)
            .map(|(many, thing, state)| format!("{} {state}", count(*many as u64, thing)))
            .collect();
        let mut lines =
            vec![if troubles.is_empty() { "All is well." } else { "Something needs attention:" }.to_owned()];
        lines.extend(troubles.iter().map(|trouble| format!("• {trouble}")));
        lines.extend([running, model, spent.to_owned()]);
        lines.extend((!work.is_empty()).then(|| format!("Just now: {}.", list(&work))));
        let message = ChatMessage::from(lines.join("\n")).details(&self.text(rights));
        let buttons = [
            (self.approvals_waiting > 0, "Open questions", "/approvals"),
            (!troubles.is_empty(), "Look for faults", "/doctor"),
        ];
        buttons
            .into_iter()
            .filter(|it| it.0)
            .fold(message, |message, (_, label, command)| message.button(label, command))
    }

    /// A guest learns nothing about the machine.
    pub fn text(&self, rights: Rights) -> String {
        let mut lines = vec![match self.running {
            true => format!("peaclaw {}, up {}", self.version, rough_span(self.uptime_secs)),
            false => format!("peaclaw {}. The gateway is not running; `peaclaw run` starts it.", self.version),
        }];
        lines.push(format!("Model: {}", self.model.as_deref().unwrap_or("none; `peaclaw setup` adds one")));
        if rights == Rights::Guest {
            return lines.join("\n");
        }
        for channel in &self.channels {
            let heard = channel.heard_secs_ago.map(|secs| format!(" (last heard {} ago)", rough_span(secs)));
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
