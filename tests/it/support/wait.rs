//! Waiting for conditions, so that no test depends on how fast the machine is.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(90);
pub(super) const STEP: Duration = Duration::from_millis(10);

/// The first value that `probe` gives, unless patience runs out.
pub(super) fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let found = probe();
        if found.is_some() || start.elapsed() > PATIENCE {
            return found;
        }
        std::thread::sleep(STEP);
    }
}

#[track_caller]
pub fn wait_for<T>(probe: impl FnMut() -> Option<T>) -> T {
    poll(probe).expect("the condition never came true")
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    wait_for(|| condition().then_some(()));
}

/// Holds a fake service at a known stage until the test opens it.
#[derive(Clone, Default)]
pub struct Gate {
    reached: Arc<AtomicBool>,
    open: Arc<AtomicBool>,
}

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    /// Returns once a request is being held.
    #[track_caller]
    pub fn wait_reached(&self) {
        wait_until(|| self.reached.load(SeqCst));
    }

    pub fn open(&self) {
        self.open.store(true, SeqCst);
    }

    /// False if the client left before the gate opened.
    pub(super) fn pass(&self, client_gone: impl Fn() -> bool) -> bool {
        self.reached.store(true, SeqCst);
        while !client_gone() {
            if self.open.load(SeqCst) {
                return true;
            }
            std::thread::sleep(STEP);
        }
        false
    }
}
