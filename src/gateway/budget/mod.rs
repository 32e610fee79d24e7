//! Counting tokens and money, and holding them to the daily limits.

mod by_chat;
mod ledger;
mod report;

use std::cell::RefCell;
use std::rc::Rc;

pub use ledger::{Amount, Category, Today};
use ledger::{Date, Level, Line};
pub use report::dollars;

use super::db::{Db, Tx};
use super::message::ChatMessage;
use crate::config::{Budget as Limits, Live};
use crate::model::Charge;
use crate::store::Key;
use crate::types::{Caller, ModelRef, UnixMs, Usage};

const HOW_TO_RAISE: &str = "/budget raise allows more for today.";
/// The rest of the day's dollars is kept for the owners.
const GUESTS_STOP_AT: f64 = 0.8;

#[derive(Debug, thiserror::Error)]
pub enum BudgetError {
    #[error("Today's budget is nearly used up: {standing}. {HOW_TO_RAISE}")]
    Low { standing: String },
    #[error("Today's budget is used up, so I will spend no more until midnight: {standing}. {HOW_TO_RAISE}")]
    UsedUp { standing: String },
    #[error("Guests have used up today's allowance. I can answer again tomorrow.")]
    GuestsUsedUp,
    #[error("Today's allowance for this chat is used up. I can answer again tomorrow, or when my owner allows more.")]
    FamilyUsedUp,
    #[error("There is no daily budget. To have one, tell me how much I may spend a day.")]
    NoLimits,
    #[error("The budget has no such limit. Name the amount in {}.", if *.in_dollars { "dollars, as $2" } else { "tokens, as 500k" })]
    OtherUnit { in_dollars: bool },
}

pub struct Budget {
    settings: Live,
    db: Rc<Db>,
    today: RefCell<Today>,
}

impl Budget {
    pub fn new(settings: &Live, db: &Rc<Db>) -> Rc<Self> {
        Rc::new(Self { settings: settings.clone(), db: db.clone(), today: RefCell::default() })
    }

    pub fn restore(&self, today: Option<Today>) {
        self.today.replace(today.unwrap_or_default());
    }

    /// The sum over the categories that `counts` picks.
    pub fn spent_today(&self, counts: fn(Category) -> bool) -> Usage {
        let mut sum = Usage::default();
        self.today().day.lines.iter().filter(|line| counts(line.category)).for_each(|line| sum.add(line.usage));
        sum
    }

    pub fn allows(&self, category: Category, model: &ModelRef) -> Result<(), BudgetError> {
        let (settings, is_guests) = (self.settings.get(), category == Category::Guest);
        let used_up = self.is_used_up(model, if is_guests { GUESTS_STOP_AT } else { 1.0 });
        let by_guests = || self.spent_today(|it| it == Category::Guest).total().saturating_sub(self.family_tokens());
        match is_guests {
            false if used_up => Err(BudgetError::UsedUp { standing: report::standing(&self.today(), settings.budget) }),
            true if used_up || by_guests() >= settings.guests.daily_tokens => Err(BudgetError::GuestsUsedUp),
            _ => Ok(()),
        }
    }

    /// `share` is of the dollars. A limit in those does not hold back a model that costs nothing.
    fn is_used_up(&self, model: &ModelRef, share: f64) -> bool {
        let (settings, today, name) = (self.settings.get(), self.today(), model.to_string());
        // A local server that names a cost passes its calls on.
        let is_paid = Charge::of(Usage { input: 1, output: 1, ..Usage::default() }).worth(&settings, model) > 0.0
            || today.day.lines.iter().any(|line| line.model == name && line.usd > Some(0.0));
        let (limits, charged) = (today.limits(settings.budget), today.charged());
        limits.daily_tokens.is_some_and(|limit| charged.tokens >= limit)
            || limits.daily_usd.is_some_and(|limit| is_paid && charged.usd >= limit * share)
    }

    /// Whether less than a fifth is left.
    pub fn is_short(&self) -> bool {
        let (today, limits) = (self.today(), self.settings.get().budget);
        today.level(limits) > Level::Ample
    }

    /// Adds the button that allows one more day's worth.
    pub fn with_button(&self, words: String) -> ChatMessage {
        let usd = self.settings.get().budget.daily_usd;
        let (label, command) = match usd {
            None => ("Allow more today".to_owned(), "/budget more"),
            Some(0.0) => ("Allow $1.00 today".to_owned(), "/budget raise $1"),
            Some(usd) => (format!("Allow {} more today", dollars(usd)), "/budget more"),
        };
        ChatMessage::from(words).button(label, command)
    }

    /// Returns a warning for the owners, if this call earned one.
    pub fn record(
        self: &Rc<Self>,
        tx: &mut Tx,
        category: Category,
        model: &ModelRef,
        charge: Charge,
    ) -> Option<BudgetError> {
        let (settings, mut today) = (self.settings.get(), self.today());
        let (usage, usd) = (charge.usage, charge.usd(&settings, model));
        today.estimated += charge.worth(&settings, model) - usd.unwrap_or(0.0);
        today.day.add(Line { model: model.to_string(), category, calls: 1, usage, usd });
        let level = today.level(settings.budget);
        let warning = (level > today.warned).then(|| warning(&today, settings.budget));
        today.warned = level;
        self.save(tx, today);
        warning
    }

    /// How much of each limit is gone.
    pub fn standing(&self) -> Result<String, BudgetError> {
        Ok(format!("Today: {}. {HOW_TO_RAISE}", report::standing(&self.today(), self.limits()?)))
    }

    /// Allows `more` for today, or else one more day's worth. Returns the new standing.
    pub fn raise(self: &Rc<Self>, tx: &mut Tx, more: Option<Amount>, by: &Caller) -> Result<String, BudgetError> {
        let (limits, mut today) = (self.limits()?, self.today());
        let Limits { daily_tokens, daily_usd, .. } = limits;
        let more = more.unwrap_or(Amount { tokens: daily_tokens.unwrap_or(0), usd: daily_usd.unwrap_or(0.0) });
        if (more.tokens > 0 && daily_tokens.is_none()) || (more.usd > 0.0 && daily_usd.is_none()) {
            return Err(BudgetError::OtherUnit { in_dollars: daily_usd.is_some() });
        }
        today.raised = today.raised.plus(more);
        today.warned = today.level(limits);
        tracing::info!(
            audit = "budget",
            sender = by.sender.id,
            more.tokens,
            more.usd,
            "an owner raised today's budget"
        );
        let standing = report::standing(&today, limits);
        self.save(tx, today);
        Ok(standing)
    }

    fn limits(&self) -> Result<Limits, BudgetError> {
        let limits = self.settings.get().budget;
        if limits.daily_tokens.is_none() && limits.daily_usd.is_none() {
            Err(BudgetError::NoLimits)
        } else {
            Ok(limits)
        }
    }

    /// A day ends when it is next looked at, so that midnight needs no timer.
    fn today(&self) -> Today {
        let ended = self.today.borrow_mut().follow(Date::of(UnixMs::now(), &self.settings.get().timezone));
        let today = self.today.borrow().clone();
        if let Some(ended) = ended.filter(|ended| !ended.lines.is_empty()) {
            self.db.defer(|tx| {
                tx.put(&ended.key(), &ended);
                tx.put(&Key::default(), &today);
            });
        }
        today
    }

    fn save(self: &Rc<Self>, tx: &mut Tx, today: Today) {
        tx.put(&Key::default(), &today);
        tx.then(self, |budget| drop(budget.today.replace(today)));
    }
}

fn warning(today: &Today, limits: Limits) -> BudgetError {
    let standing = report::standing(today, limits);
    if today.level(limits) == Level::UsedUp { BudgetError::UsedUp { standing } } else { BudgetError::Low { standing } }
}
