//! What each chat of guests or family has spent today. Family have an allowance each, apart from the guests'.

use serde::{Deserialize, Serialize};

use super::ledger::Date;
use super::{Budget, BudgetError};
use crate::gateway::db::Tx;
use crate::model::Charge;
use crate::store::{Key, Kind, Record};
use crate::types::{Address, ModelRef, Role};

/// Of guests' chats, which count against their allowance whether they are listed or not.
const MOST_LISTED: usize = 100;
/// The rest of the day's dollars is kept for the owners.
const FAMILY_STOPS_AT: f64 = 0.95;

#[derive(Default, Serialize, Deserialize)]
struct SpentByChat {
    date: Date,
    chats: Vec<SpentInChat>,
}

impl Record for SpentByChat {
    const KIND: Kind = Kind::SpentByChat;
}

#[derive(Serialize, Deserialize)]
pub struct SpentInChat {
    chat: Address,
    pub tokens: u64,
    pub usd: f64,
    /// The part of `tokens` that was spent as family.
    as_family: u64,
}

impl Budget {
    pub fn spent_in(&self, chat: &Address) -> Option<SpentInChat> {
        self.by_chat().chats.into_iter().find(|it| it.chat == chat.whole_chat())
    }

    pub fn allows_family(&self, chat: &Address, model: &ModelRef) -> Result<(), BudgetError> {
        let spent = self.spent_in(chat).map_or(0, |it| it.as_family);
        let is_over = spent >= self.settings.get().family.daily_tokens || self.is_used_up(model, FAMILY_STOPS_AT);
        if is_over { Err(BudgetError::FamilyUsedUp) } else { Ok(()) }
    }

    /// Beside `record`, for a call that is not an owner's.
    pub fn record_in(&self, tx: &mut Tx, chat: &Address, role: Role, model: &ModelRef, charge: Charge) {
        let (mut today, chat, tokens) = (self.by_chat(), chat.whole_chat(), charge.usage.total());
        if today.chats.iter().all(|it| it.chat != chat) && (role == Role::Family || today.chats.len() < MOST_LISTED) {
            today.chats.push(SpentInChat { chat: chat.clone(), tokens: 0, usd: 0.0, as_family: 0 });
        }
        let Some(spent) = today.chats.iter_mut().find(|it| it.chat == chat) else { return };
        spent.tokens += tokens;
        spent.usd += charge.worth(&self.settings.get(), model);
        spent.as_family += if role == Role::Family { tokens } else { 0 };
        tx.put(&Key::default(), &today);
    }

    /// They are in the ledger as guests', which an earlier build can read.
    pub(super) fn family_tokens(&self) -> u64 {
        self.by_chat().chats.iter().map(|it| it.as_family).sum()
    }

    fn by_chat(&self) -> SpentByChat {
        let date = self.today().day.date;
        let stored = self.db.get::<SpentByChat>(&Key::default()).ok().flatten();
        stored.filter(|it| it.date == date).unwrap_or(SpentByChat { date, chats: Vec::new() })
    }
}
