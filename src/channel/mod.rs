//! The chat services, each behind the gateway's `Channel` trait.

#[cfg(feature = "channels")]
mod backlog;
mod markup;
#[cfg(feature = "channels")]
mod rest;
pub mod telegram;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::config::Account;
use crate::config::channels::Connection;
use crate::gateway::channel::Channel;
use crate::net::Client;

/// Does no I/O: a channel connects in its first `receive`.
pub fn connect(account: &Account, client: &Client) -> Arc<dyn Channel> {
    let client = client.clone();
    match &account.connection {
        Connection::Telegram(settings) => Arc::new(telegram::Telegram::new(account.channel, settings, client)),
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
