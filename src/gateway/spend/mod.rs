//! Counting tokens and money, and holding them to the budget. The counts ride on the turn's own commits, so they cost
//! no write.

mod ledger;
mod report;

use std::rc::Rc;

use ledger::{Amount, Date, Level, Line};
pub use ledger::{Cause, Today};
pub use report::usage;

use super::Gateway;
use super::change::Change;
use super::commands::{Invocation, Reply, first_word};
use crate::config::Budget;
use crate::model;
use crate::store::Key;
use crate::types::{Caller, ModelRef, Rights, UnixMs, Usage};

const HOW_TO_RAISE: &str = "/budget raise allows more for today.";

impl Gateway {
    /// The sum over causes that `counts` picks.
    pub(super) fn spent_today(&self, counts: fn(Cause) -> bool) -> Usage {
        let mut sum = Usage::default();
        self.current_day().day.lines.iter().filter(|line| counts(line.cause)).for_each(|line| sum.add(line.usage));
        sum
    }

    pub(super) fn may_spend(&self, caller: &Caller) -> Result<(), String> {
        let (settings, today) = (self.settings(), self.current_day());
        let used_up = today.level(settings.budget) == Level::UsedUp;
        match caller.rights {
            Rights::Owner if used_up => Err(warning(&today, settings.budget)),
            Rights::Guest
                if used_up
                    || self.spent_today(|cause| cause == Cause::Guest).total() >= settings.guests.daily_tokens =>
            {
                Err("Guests have used up today's allowance. I can answer again tomorrow.".to_owned())
            }
            _ => Ok(()),
        }
    }

    /// Returns the warning that the owners were sent, if this call earned one.
    pub(super) fn record_spend(
        self: &Rc<Self>,
        caller: &Caller,
        cause: Cause,
        model: &ModelRef,
        usage: Usage,
    ) -> Option<String> {
        // Whatever a guest sets going comes out of the guests' allowance.
        let cause = if caller.rights == Rights::Guest { Cause::Guest } else { cause };
        let (settings, mut today) = (self.settings(), self.current_day());
        let usd = model::price(&settings, model).map(|price| price.cost(&usage));
        today.day.add(Line { model: model.to_string(), cause, calls: 1, usage, usd });
        let level = today.level(settings.budget);
        let warning = (level > today.warned).then(|| warning(&today, settings.budget));
        today.warned = level;
        self.keep_day(today);
        let mut change = Change::default();
        self.tell_owners(warning.as_ref()?, &mut change);
        self.commit_or_owe(change);
        warning
    }

    fn current_day(&self) -> Today {
        let clock = Date::of(UnixMs::now(), &self.settings().timezone);
        let mut today = self.today.borrow_mut();
        if let Some(ended) = today.follow(clock).filter(|ended| !ended.lines.is_empty()) {
            let mut owed = self.owed.borrow_mut();
            owed.put(&ended.key(), &ended);
            owed.put(&Key::default(), &*today);
        }
        today.clone()
    }

    fn keep_day(&self, today: Today) {
        self.owed.borrow_mut().put(&Key::default(), &today);
        self.today.replace(today);
    }
}

fn warning(today: &Today, budget: Budget) -> String {
    let state = if today.level(budget) == Level::UsedUp {
        "is used up, so I will call no model until midnight"
    } else {
        "is nearly used up"
    };
    format!("Today's budget {state}: {}. {HOW_TO_RAISE}", report::standing(today, budget))
}

/// `/budget`, and `/budget raise [AMOUNT]`.
pub fn budget(Invocation { gateway, caller, arguments, .. }: Invocation) -> Reply {
    let (budget, mut today) = (gateway.settings().budget, gateway.current_day());
    if budget.daily_tokens.is_none() && budget.daily_usd.is_none() {
        return Ok("There is no daily budget. Set daily_tokens or daily_usd under [budget] in the settings.".to_owned());
    }
    let more = match first_word(arguments) {
        ("", _) => return Ok(format!("Today: {}. {HOW_TO_RAISE}", report::standing(&today, budget))),
        ("raise", "") => {
            Some(Amount { tokens: budget.daily_tokens.unwrap_or(0), usd: budget.daily_usd.unwrap_or(0.0) })
        }
        ("raise", amount) => Amount::parse(amount),
        _ => None,
    };
    let more = more.ok_or("Send /budget raise for one more day's worth, or name the amount, as 500k or $2.")?;
    if (more.tokens > 0 && budget.daily_tokens.is_none()) || (more.usd > 0.0 && budget.daily_usd.is_none()) {
        let unit = if budget.daily_usd.is_some() { "dollars, as $2" } else { "tokens, as 500k" };
        return Err(format!("The budget has no such limit. Name the amount in {unit}."));
    }
    today.raised = today.raised.plus(more);
    today.warned = today.level(budget);
    tracing::info!(
        audit = "budget",
        sender = caller.sender.id,
        more.tokens,
        more.usd,
        "an owner raised today's budget"
    );
    let reply = format!("Raised until midnight: {}.", report::standing(&today, budget));
    gateway.keep_day(today);
    Ok(reply)
}
