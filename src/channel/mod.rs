//! The chat services, each behind the gateway's `Channel` trait.

#[cfg(any(feature = "discord", feature = "feishu", feature = "signal", feature = "slack"))]
mod app;
#[cfg(feature = "channels")]
mod backlog;
#[cfg(feature = "bridge")]
mod bridge;
#[cfg(feature = "discord")]
mod discord;
#[cfg(feature = "feishu")]
mod feishu;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
#[cfg(feature = "irc")]
mod irc;
mod markup;
#[cfg(feature = "matrix")]
mod matrix;
#[cfg(feature = "channels")]
mod rest;
#[cfg(feature = "signal")]
mod signal;
#[cfg(feature = "slack")]
mod slack;
pub mod telegram;

use std::rc::Rc;
use std::sync::Arc;

use crate::config::Account;
use crate::config::channels::Connection;
use crate::gateway::Gateway;
use crate::gateway::channel::Channel;
use crate::net::Client;
use crate::types::locked;

/// Does no I/O: a channel connects in its first `receive`. A bridge does so only under a gateway.
pub fn connect(account: &Account, client: &Client, gateway: Option<&Rc<Gateway>>) -> Arc<dyn Channel> {
    #[cfg(not(feature = "bridge"))]
    let _ = gateway;
    let client = client.clone();
    match &account.connection {
        Connection::Telegram(settings) => Arc::new(telegram::Telegram::new(account.channel, settings, client)),
        #[cfg(feature = "signal")]
        Connection::Signal(settings) => Arc::new(signal::Signal::new(settings, client)),
        #[cfg(feature = "bridge")]
        Connection::Bridge(settings) => Arc::new(bridge::Bridge::new(account.channel, settings, gateway)),
        #[cfg(feature = "irc")]
        Connection::Irc(settings) => Arc::new(irc::Irc::new(settings, &account.owners, client)),
        #[cfg(feature = "matrix")]
        Connection::Matrix(settings) => Arc::new(matrix::Matrix::new(settings, &account.owners, client)),
        #[cfg(feature = "discord")]
        Connection::Discord(settings) => Arc::new(discord::Discord::new(settings, client)),
        #[cfg(feature = "feishu")]
        Connection::Feishu(settings) => Arc::new(feishu::Feishu::new(settings, client)),
        #[cfg(feature = "slack")]
        Connection::Slack(settings) => Arc::new(slack::Slack::new(settings, client)),
    }
}
