//! Holding calls to models to the budget, and counting them.

use super::context::Turn;
use crate::gateway::budget::{BudgetError, Category};
use crate::gateway::state::State;
use crate::gateway::watcher::Event;
use crate::model::{Charge, Meter};
use crate::types::{Address, Caller, ModelRef, Role};

pub struct BudgetMeter<'a> {
    pub state: &'a State,
    pub category: Category,
    pub turn: Option<&'a Turn>,
    /// Whom it is for, where there is no turn to say.
    pub caller: Option<&'a Caller>,
}

impl<'a> BudgetMeter<'a> {
    /// For a command that calls a model with no turn.
    pub fn of_terminal(state: &'a State) -> Self {
        Self { state, category: Category::Owner, turn: None, caller: None }
    }

    pub fn check(&self, model: &ModelRef) -> Result<(), BudgetError> {
        match self.spender() {
            Some((chat, Role::Family)) => self.state.budget.allows_family(chat, model),
            _ => self.state.budget.allows(self.category, model),
        }
    }

    /// The chat that the call is for, unless that is an owner's.
    fn spender(&self) -> Option<(&'a Address, Role)> {
        let caller =
            self.turn.map(|turn| &turn.head().caller).or(self.caller).filter(|_| self.category == Category::Guest)?;
        Some((&caller.address, self.state.access.role_of(caller)))
    }
}

impl Meter for BudgetMeter<'_> {
    fn allows(&self, model: &ModelRef) -> bool {
        self.check(model).is_ok()
    }

    /// The counts ride on the turn's own commits, so they cost no write.
    fn count(&self, model: &ModelRef, charge: Charge) {
        self.turn.inspect(|turn| turn.add_usage(charge.usage));
        let (state, mut tx) = (self.state, self.state.db.begin());
        self.spender().into_iter().for_each(|(chat, role)| state.budget.record_in(&mut tx, chat, role, model, charge));
        let Some(warning) = state.budget.record(&mut tx, self.category, model, charge) else { return tx.defer() };
        state.outbox.tell_owners(&mut tx, state.budget.with_button(warning.to_string()));
        tx.commit_or_defer();
        if let Some(turn) = self.turn.filter(|_| self.category != Category::Guest) {
            turn.tell(&Event::Note(warning.to_string()));
        }
    }
}
