//! How many turns run at once. Each kind of work has slots of its own, so that none waits for another kind.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Row;
use crate::types::Rights;

/// The most urgent comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pool {
    Owners,
    Guests,
    /// Jobs, webhooks and news of background work.
    Unattended,
    Subagents,
}

impl Pool {
    const ALL: [Self; 4] = [Self::Owners, Self::Guests, Self::Unattended, Self::Subagents];

    pub fn of(row: &Row) -> Self {
        match row.caller.rights {
            _ if row.caller.session.depth() > 0 => Self::Subagents,
            _ if !row.is_awaited() => Self::Unattended,
            Rights::Owner => Self::Owners,
            Rights::Guest => Self::Guests,
        }
    }

    pub const fn size(self) -> u32 {
        if matches!(self, Self::Owners) { 4 } else { 3 }
    }
}

/// The right to run, until it is dropped.
pub struct Slot {
    _permits: Vec<OwnedSemaphorePermit>,
}

pub struct Slots([Arc<Semaphore>; 4]);

impl Default for Slots {
    fn default() -> Self {
        Self(Pool::ALL.map(|pool| Arc::new(Semaphore::new(pool.size() as usize))))
    }
}

impl Slots {
    pub async fn take(&self, pool: Pool) -> Slot {
        Slot { _permits: Vec::from_iter(self.0[pool as usize].clone().acquire_owned().await) }
    }

    /// For a turn that must run alone.
    pub async fn take_all(&self) -> Slot {
        let mut permits = Vec::new();
        for pool in Pool::ALL {
            permits.extend(self.0[pool as usize].clone().acquire_many_owned(pool.size()).await);
        }
        Slot { _permits: permits }
    }
}
