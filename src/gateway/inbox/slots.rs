//! How many turns run at once. Each kind of work has slots of its own, so that none waits for another kind.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Input, Row};
use crate::types::{ChannelId, Rights};

/// The most urgent comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pool {
    Owners,
    Guests,
    /// The ends of sub-agents and background commands, and messages from other sessions.
    News,
    Jobs,
    Webhooks,
    Subagents,
}

impl Pool {
    const ALL: [Self; 6] = [Self::Owners, Self::Guests, Self::News, Self::Jobs, Self::Webhooks, Self::Subagents];

    /// An owner who speaks in a group has a guest's rights, but does not wait for guests.
    pub fn of(row: &Row, is_owner: impl Fn(&Row) -> bool) -> Self {
        match row.input {
            _ if row.caller.session.depth() > 0 => Self::Subagents,
            _ if row.caller.address.channel == ChannelId::Hook => Self::Webhooks,
            Input::Job(_) => Self::Jobs,
            Input::Notice(_) => Self::News,
            _ if row.caller.rights == Rights::Owner || is_owner(row) => Self::Owners,
            _ => Self::Guests,
        }
    }

    pub const fn size(self) -> u32 {
        match self {
            Self::Owners => 4,
            Self::Guests | Self::Jobs | Self::Subagents => 3,
            Self::News | Self::Webhooks => 2,
        }
    }
}

/// The right to run, until it is dropped.
pub struct Slot {
    _permits: Vec<OwnedSemaphorePermit>,
}

pub struct Slots([Arc<Semaphore>; Pool::ALL.len()]);

impl Default for Slots {
    fn default() -> Self {
        Self(Pool::ALL.map(|pool| Arc::new(Semaphore::new(pool.size() as usize))))
    }
}

impl Slots {
    pub async fn take(&self, pool: Pool) -> Slot {
        Slot { _permits: Vec::from_iter(self.0[pool as usize].clone().acquire_owned().await) }
    }

    /// For a turn that must run alone. The owners' slots go last, so that they are served while it waits.
    pub async fn take_all(&self) -> Slot {
        let mut permits = Vec::new();
        for pool in Pool::ALL.into_iter().rev() {
            permits.extend(self.0[pool as usize].clone().acquire_many_owned(pool.size()).await);
        }
        Slot { _permits: permits }
    }
}
