//! Every request that leaves for a model is put to a meter first, and counted however it ends.

use super::catalogue::{self, price};
use crate::config::{Price, Settings};
use crate::types::{ModelRef, Usage};

/// What an unknown price is taken for: a dear model's, so that a limit errs on the safe side.
pub const STAND_IN: Price = Price { input: 5.0, output: 25.0, cache_read: 0.5, cache_write: 6.25 };
const EMBEDDING_STAND_IN: Price = Price { input: 0.2, ..STAND_IN };

pub trait Meter {
    fn allows(&self, model: &ModelRef) -> bool;
    fn count(&self, model: &ModelRef, charge: Charge);
}

/// For the test of a connection during setup, when there is no store to count in.
pub struct Unmetered;

impl Meter for Unmetered {
    fn allows(&self, _: &ModelRef) -> bool {
        true
    }

    fn count(&self, _: &ModelRef, _: Charge) {}
}

/// What one request is to be counted as. One that was refused has no tokens.
#[derive(Clone, Copy, Debug, Default)]
pub struct Charge {
    pub usage: Usage,
    /// In US dollars, if the server said.
    pub stated_usd: Option<f64>,
    pub is_embedding: bool,
}

impl Charge {
    pub fn of(usage: Usage) -> Self {
        Self { usage, ..Self::default() }
    }

    /// The bill, if it is known. The server's figure wins, except that a gateway also says 0 of a model whose price it
    /// does not know.
    pub fn usd(&self, settings: &Settings, model: &ModelRef) -> Option<f64> {
        let listed = || price(settings, model).map(|price| price.cost(&self.usage));
        let refused = (self.usage.total() == 0).then_some(0.0);
        self.stated_usd.filter(|usd| *usd > 0.0).or_else(listed).or(self.stated_usd).or(refused)
    }

    /// What it counts as against a limit in dollars. A plan sends no bill, but a loop can use it up for a week, so its
    /// calls count as they would with a key.
    pub fn worth(&self, settings: &Settings, model: &ModelRef) -> f64 {
        let stand_in = if self.is_embedding { EMBEDDING_STAND_IN } else { STAND_IN };
        let provider = settings.providers.get(&model.provider);
        if provider.is_some_and(|it| it.is_plan && it.prices.iter().all(|(name, _)| *name != model.name)) {
            return catalogue::Row::of(model).and_then(|row| row.price).unwrap_or(stand_in).cost(&self.usage);
        }
        self.usd(settings, model).unwrap_or_else(|| stand_in.cost(&self.usage))
    }
}

/// Counts a request when it is dropped, so that one which is cancelled counts too.
pub(super) struct Metered<'a> {
    pub meter: &'a dyn Meter,
    pub model: &'a ModelRef,
    /// As far as it has got. `None` if it never left.
    pub charge: Option<Charge>,
}

impl Metered<'_> {
    /// Providers bill what they have begun to answer, and an answer that we did not wait for. They bill no refusal.
    pub fn failed(&mut self, failure: &super::Failure) {
        let has_written = self.charge.is_some_and(|charge| charge.usage.output > 0);
        if failure.is_unsent {
            self.charge = None;
        } else if failure.status.is_some() || (failure.class != super::Class::Outage && !has_written) {
            self.charge = Some(Charge::default());
        }
    }
}

impl Drop for Metered<'_> {
    fn drop(&mut self) {
        self.charge.into_iter().for_each(|charge| self.meter.count(self.model, charge));
    }
}
