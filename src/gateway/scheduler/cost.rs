//! What a recurring job will cost, going by the size of its first request.

use super::Scheduler;
use crate::gateway::budget::dollars;
use crate::model::Charge;
use crate::schedule::{Job, Payload, Session};
use crate::types::{Message, UnixMs, Usage};

/// What a short answer adds to a run's tokens.
const ANSWER_TOKENS: u64 = 300;
/// Of a day's budget.
const LARGE_SHARE: f64 = 0.25;
/// What is much in a day where no limit says so, as for a model at home.
const MANY_TOKENS: f64 = 1e6;
const MINUTES_A_MONTH: u64 = 30 * 24 * 60;

pub(super) struct Estimate {
    /// In a month.
    runs: u64,
    /// Of one run.
    tokens: u64,
    usd: f64,
}

impl Scheduler {
    /// `None` for a job that runs once, or calls no model.
    pub(super) fn estimate(&self, job: &Job) -> Option<Estimate> {
        let (light, message, model) = match &job.payload {
            Payload::SystemEvent(text) => (false, text, None),
            Payload::AgentTurn(it) | Payload::Watcher { wake: Some(it), .. } => {
                (it.light, &it.message, it.model.clone())
            }
            _ => return None,
        };
        let (caller, settings) = (self.speaker(job), self.settings.get());
        let agent = self.agents.of(&caller.session).ok().filter(|_| job.schedule.recurs())?;
        let so_far = (job.session != Session::Isolated).then(|| self.db.conversation(&caller.session).ok()).flatten();
        let history: usize = so_far.iter().flat_map(|it| it.messages()).map(Message::size).sum();
        let input = agent.opening_tokens(&caller, light, message) + history as u64 / 4;
        let charge = Charge::of(Usage { input, output: ANSWER_TOKENS, ..Usage::default() });
        let model =
            model.or_else(|| agent.model_for(&so_far.map(|it| it.choice().clone()).unwrap_or_default(), &caller));
        Some(Estimate {
            runs: job.schedule.runs_a_month(UnixMs::now(), &settings.timezone),
            tokens: charge.usage.total(),
            usd: model.map_or(0.0, |model| charge.worth(&settings, &model)),
        })
    }

    /// Whether it would take a large part of the budget. A watcher of changes is taken to find few, unless it looks
    /// more often than once a minute.
    pub(super) fn is_costly(&self, job: &Job) -> bool {
        let Some(Estimate { runs, tokens, usd }) = self.estimate(job) else { return false };
        if matches!(job.payload, Payload::Watcher { changes_only: true, .. }) && runs < 2 * MINUTES_A_MONTH {
            return false;
        }
        let (limits, a_day) = (self.settings.get().budget, runs as f64 / 30.0);
        a_day * tokens as f64 > limits.daily_tokens.map_or(MANY_TOKENS, |limit| limit as f64 * LARGE_SHARE)
            || limits.daily_usd.is_some_and(|limit| a_day * usd > limit * LARGE_SHARE)
    }
}

impl Estimate {
    pub fn in_words(&self, job: &Job) -> String {
        let Self { runs, tokens, usd } = self;
        if job.payload.is_watcher() {
            return format!("Checks cost no tokens, and each finding about {tokens}.");
        }
        let money =
            if *usd > 0.0 { format!(", or {} a day", dollars(*runs as f64 * usd / 30.0)) } else { String::new() };
        let more = if job.session == Session::Isolated { "Tool calls" } else { "Tool calls and later messages" };
        format!("About {} tokens a month: {runs} runs of {tokens}{money}. {more} add to that.", runs * tokens)
    }
}
