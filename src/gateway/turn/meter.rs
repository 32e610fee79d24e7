//! Holding calls to models to the budget, and counting them.

use super::context::Turn;
use crate::gateway::budget::Category;
use crate::gateway::state::State;
use crate::gateway::watcher::Event;
use crate::model::{Charge, Meter};
use crate::types::ModelRef;

pub struct BudgetMeter<'a> {
    pub state: &'a State,
    pub category: Category,
    pub turn: Option<&'a Turn>,
}

impl<'a> BudgetMeter<'a> {
    /// For a command that calls a model with no turn.
    pub fn of_terminal(state: &'a State) -> Self {
        Self { state, category: Category::Owner, turn: None }
    }
}

impl Meter for BudgetMeter<'_> {
    fn allows(&self, model: &ModelRef) -> bool {
        self.state.budget.allows(self.category, model).is_ok()
    }

    /// The counts ride on the turn's own commits, so they cost no write.
    fn count(&self, model: &ModelRef, charge: Charge) {
        self.turn.inspect(|turn| turn.add_usage(charge.usage));
        let (state, mut tx) = (self.state, self.state.db.begin());
        let Some(warning) = state.budget.record(&mut tx, self.category, model, charge) else { return tx.defer() };
        state.outbox.tell_owners(&mut tx, state.budget.with_button(warning.to_string()));
        tx.commit_or_defer();
        if let Some(turn) = self.turn.filter(|_| self.category != Category::Guest) {
            turn.tell(&Event::Note(warning.to_string()));
        }
    }
}
