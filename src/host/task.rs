//! Starting tasks. tokio's machinery for a task is compiled anew for each type of work, so here all work has one type.

use std::any::Any;
use std::io;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tokio::task::JoinHandle;

use crate::types::LocalFuture;

/// Threads are made as they are needed, and end when they are idle. Most of these are for sends that hang.
pub const MOST_THREADS: usize = 256;

type Outcome = Box<dyn Any + Send>;

/// Runs `work` on this thread, once the caller yields.
pub fn spawn(work: impl Future<Output = ()> + 'static) -> JoinHandle<()> {
    tokio::task::spawn_local::<LocalFuture<()>>(Box::pin(work))
}

/// Starts `work` in the pool of threads, where it runs to its end whether or not anybody waits for it.
pub fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Blocking<T> {
    let work: Box<dyn FnOnce() -> Outcome + Send> = Box::new(|| Box::new(work()));
    Blocking(tokio::task::spawn_blocking(work), PhantomData)
}

pub async fn wait_while(patience: Duration, busy: impl Fn() -> bool) {
    let start = Instant::now();
    while busy() && start.elapsed() < patience {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Fails only if the work panics or the runtime is shutting down.
pub struct Blocking<T>(JoinHandle<Outcome>, PhantomData<fn() -> T>);

impl<T: 'static> Future for Blocking<T> {
    type Output = io::Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let outcome = ready!(Pin::new(&mut self.0).poll(context))?;
        Poll::Ready(outcome.downcast().map(|it| *it).map_err(|_| io::ErrorKind::InvalidData.into()))
    }
}
