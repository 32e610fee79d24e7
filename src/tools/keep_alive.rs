//! Helpers that outlast a call, such as an MCP server: started on first use, lent to one call at a time, and ended
//! when idle. With none running, there is no task and no timer.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::host::task;
use crate::types::LocalFuture;

const FAREWELL: Duration = Duration::from_secs(5);

pub trait KeptAlive: 'static {
    /// Answers whatever it says between calls, and resolves when it has gone. Cancel-safe.
    fn idle(&mut self) -> LocalFuture<'_, ()>;
    /// Lets it end in good order. It is dropped afterwards, done or not.
    fn shut_down(&mut self) -> LocalFuture<'_, ()>;
}

pub struct Slot<T> {
    held: Rc<Mutex<Option<T>>>,
    keeper: RefCell<Option<JoinHandle<()>>>,
}

pub struct Lease<'a, T: KeptAlive> {
    pub held: MutexGuard<'a, Option<T>>,
    _afterwards: Afterwards<'a, T>,
}

/// Hands the helper to a keeper, even if the call was dropped while it waited for its turn.
struct Afterwards<'a, T: KeptAlive>(&'a Slot<T>, Duration);

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self { held: Rc::default(), keeper: RefCell::default() }
    }
}

impl<T: KeptAlive> Slot<T> {
    pub async fn lease(&self, idle: Duration) -> Lease<'_, T> {
        self.replace_keeper(None);
        let _afterwards = Afterwards(self, idle);
        Lease { held: self.held.lock().await, _afterwards }
    }

    fn replace_keeper(&self, keeper: Option<JoinHandle<()>>) {
        if let Some(earlier) = self.keeper.replace(keeper) {
            earlier.abort();
        }
    }
}

impl<T: KeptAlive> Drop for Afterwards<'_, T> {
    fn drop(&mut self) {
        let (held, idle) = (self.0.held.clone(), self.1);
        // The lock is fair, so calls that are waiting come first.
        self.0.replace_keeper(Some(task::spawn(async move {
            let mut held = held.lock().await;
            if let Some(helper) = held.as_mut() {
                timeout(idle, helper.idle()).await.ok();
            }
            shut_down(held.take()).await;
        })));
    }
}

pub async fn shut_down(helper: Option<impl KeptAlive>) {
    if let Some(mut helper) = helper {
        timeout(FAREWELL, helper.shut_down()).await.ok();
    }
}
