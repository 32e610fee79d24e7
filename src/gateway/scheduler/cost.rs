//! What a recurring job will cost, going by the size of its first request.

use super::Scheduler;
use crate::gateway::budget::dollars;
use crate::gateway::db::Tx;
use crate::model::Charge;
use crate::schedule::{Job, Payload, Session};
use crate::types::{Message, Permit, UnixMs, Usage};

/// What a short answer adds to a run's tokens.
const ANSWER_TOKENS: u64 = 300;
/// Of a day's budget.
const LARGE_SHARE: f64 = 0.25;
/// What is much in a day where no limit says so, as for a model at home.
const MANY_TOKENS: f64 = 1e6;
const MINUTES_A_MONTH: u64 = 30 * 24 * 60;
const FINDINGS_JUDGED: usize = 15;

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

    /// Whether it would take a large part of the budget, or bring all jobs together to twice that.
    pub(super) fn is_costly(&self, job: &Job) -> bool {
        let (own, mut others) = (self.expected_load(job), Vec::new());
        let counts = |other: &Job| other.enabled && other.id != job.id && !other.payload.is_reminder();
        if own > 0.0 && own <= 1.0 {
            self.db.each(&mut |other: Job| others.extend(counts(&other).then_some(other.id))).ok();
        }
        let loads = others.iter().filter_map(|id| Some(self.expected_load(&self.db.get(&id.key()).ok()??)));
        own > 1.0 || own + loads.sum::<f64>() > 2.0
    }

    /// A watcher of changes is taken to find few, unless it looks more often than once a minute.
    fn expected_load(&self, job: &Job) -> f64 {
        let Some(estimate) = self.estimate(job) else { return 0.0 };
        let finds_few = matches!(job.payload, Payload::Watcher { changes_only: true, .. });
        if finds_few && estimate.runs < 2 * MINUTES_A_MONTH {
            0.0
        } else {
            self.load(&estimate, estimate.runs as f64 / 30.0)
        }
    }

    /// What so many runs a day take, where 1 is a large part of the budget.
    fn load(&self, Estimate { tokens, usd, .. }: &Estimate, a_day: f64) -> f64 {
        let limits = self.settings.get().budget;
        let of_tokens = *tokens as f64 / limits.daily_tokens.map_or(MANY_TOKENS, |limit| limit as f64 * LARGE_SHARE);
        a_day * of_tokens.max(limits.daily_usd.map_or(0.0, |limit| usd / (limit * LARGE_SHARE)))
    }

    /// Pauses a watcher that was taken to find few and finds many. Its owner is asked only once.
    pub(super) fn review_findings(&self, tx: &mut Tx, job: &mut Job, now: UnixMs) {
        let asked = Permit::Call { tool: "cron".to_owned(), arguments: "wake the model often".to_owned() };
        let Some(first) = job.state.runs.iter().rev().nth(FINDINGS_JUDGED) else { return };
        let a_day = FINDINGS_JUDGED as f64 * 86_400.0 / now.since(first.at).as_secs_f64().max(1.0);
        if !job.state.permits.contains(&asked)
            && self.expected_load(job) == 0.0
            && self.estimate(job).is_some_and(|it| self.load(&it, a_day) > 1.0)
        {
            job.state.permits.push(asked);
            let why =
                "This finds something so often that it would use a large part of what I may spend, so I have paused it";
            self.pause_and_tell(tx, job, why);
        }
    }
}

impl Estimate {
    /// `None` where there is no sum of money to name.
    pub fn in_words(&self, job: &Job) -> Option<String> {
        let Self { runs, usd, .. } = *self;
        let verb = if job.enabled { "It will" } else { "While paused it costs nothing. Resumed, it will" };
        Some(match (job.waits_for_news(), usd > 0.0) {
            (true, true) => format!("Checking is free. Each finding costs about {}.", dollars(usd)),
            (true, false) => "Checking is free.".to_owned(),
            (false, true) if runs > 0 => format!("{verb} cost at least {} a month.", dollars(runs as f64 * usd)),
            (false, _) => return None,
        })
    }

    pub fn exactly(&self, job: &Job) -> String {
        let Self { runs, tokens, usd } = self;
        if job.waits_for_news() {
            return format!("Checks cost no tokens, and each finding about {tokens}.");
        }
        let money =
            if *usd > 0.0 { format!(", or {} a day", dollars(*runs as f64 * usd / 30.0)) } else { String::new() };
        let more = if job.session == Session::Isolated { "Tool calls" } else { "Tool calls and later messages" };
        format!("About {} tokens a month: {runs} runs of {tokens}{money}. {more} add to that.", runs * tokens)
    }
}
