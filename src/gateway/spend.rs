//! Counting tokens. The counts ride on the turn's own commits, so they cost no write.

use serde::{Deserialize, Serialize};

use super::Gateway;
use crate::store::{Key, Kind, Record};
use crate::types::{Caller, ModelRef, Rights, UnixMs, Usage};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    Owner,
    Guest,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Today {
    /// The local date, as `2026-03-06`.
    date: String,
    lines: Vec<(ModelRef, Cause, Usage)>,
}

impl Record for Today {
    const KIND: Kind = Kind::Today;
}

impl Gateway {
    /// The sum over causes that `counts` picks.
    pub(super) fn spent_today(&self, counts: fn(Cause) -> bool) -> Usage {
        let (today, mut sum) = (self.today.borrow(), Usage::default());
        if today.date == self.date() {
            today.lines.iter().filter(|(_, cause, _)| counts(*cause)).for_each(|(.., usage)| sum.add(*usage));
        }
        sum
    }

    pub(super) fn may_spend(&self, caller: &Caller) -> Result<(), String> {
        let limit = self.settings().guests.daily_tokens;
        if caller.rights == Rights::Guest && self.spent_today(|cause| cause == Cause::Guest).total() >= limit {
            return Err("Guests have used up today's allowance. I can answer again tomorrow.".to_owned());
        }
        Ok(())
    }

    pub(super) fn record_spend(&self, caller: &Caller, model: &ModelRef, usage: Usage) {
        let cause = if caller.rights == Rights::Owner { Cause::Owner } else { Cause::Guest };
        let (mut today, date) = (self.today.borrow_mut(), self.date());
        if today.date != date {
            *today = Today { date, lines: Vec::new() };
        }
        match today.lines.iter_mut().find(|line| line.0 == *model && line.1 == cause) {
            Some((.., sum)) => sum.add(usage),
            None => today.lines.push((model.clone(), cause, usage)),
        }
        self.owed.borrow_mut().put(&Key::default(), &*today);
    }

    fn date(&self) -> String {
        let now = UnixMs::now().in_zone(&self.settings().timezone);
        format!("{:04}-{:02}-{:02}", now.year(), now.month(), now.day())
    }
}
