//! When a simulated disk fails, and how.

use std::time::{Duration, Instant};

use fastrand::Rng;
use nix::errno::Errno;

/// Enough calls for the store to be opened again, so that a passing fault stays one.
const CALM_CALLS: u32 = 25;

#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    /// Of the store's first bytes, which needs no room.
    Overwrite,
    Write,
    Sync,
}

#[derive(Clone, Copy)]
enum Fault {
    Full,
    BadWrites,
    BadSyncs,
    Dead,
}

pub struct Faults {
    rng: Rng,
    lasting: Option<(Fault, Instant)>,
    calm: u32,
    pub count: FaultCount,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct FaultCount {
    pub passing: usize,
    pub lasting: usize,
    pub full_disks: usize,
}

impl Fault {
    fn error(self, call: Call) -> Option<Errno> {
        match (self, call) {
            (Self::Full, Call::Write | Call::Sync) => Some(Errno::ENOSPC),
            (Self::BadWrites, Call::Write | Call::Overwrite) | (Self::BadSyncs, Call::Sync) | (Self::Dead, _) => {
                Some(Errno::EIO)
            }
            _ => None,
        }
    }
}

impl Faults {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), lasting: None, calm: 0, count: FaultCount::default() }
    }

    pub fn strike(&mut self, call: Call) -> Option<Errno> {
        if let Some((fault, _)) = self.lasting.filter(|(_, until)| Instant::now() < *until) {
            return fault.error(call);
        }
        self.calm = self.calm.saturating_sub(1);
        // There are several writes to each sync.
        if self.calm > 0 || self.rng.u32(..if call == Call::Sync { 12 } else { 40 }) > 0 {
            return None;
        }
        let fault = [Fault::Full, Fault::BadWrites, Fault::BadSyncs, Fault::Dead][self.rng.usize(..4)];
        let error = fault.error(call)?;
        self.calm = CALM_CALLS;
        self.count.full_disks += usize::from(error == Errno::ENOSPC);
        // The longer outlasts the gateway's first pause.
        match [100, 100, 100, 3500].get(self.rng.usize(..32)) {
            Some(ms) => {
                self.lasting = Some((fault, Instant::now() + Duration::from_millis(*ms)));
                self.count.lasting += 1;
            }
            None => self.count.passing += 1,
        }
        Some(error)
    }
}
