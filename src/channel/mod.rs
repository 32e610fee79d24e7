//! The chat services, each behind the gateway's `Channel` trait.

mod backlog;
mod bridge;
mod cache;
mod discord;
mod error;
mod feishu;
#[cfg(any(test, fuzzing))]
#[path = "../testing/fuzz/channel/common.rs"]
pub mod fuzz;
mod http;
mod interface;
mod irc;
mod json;
mod markup;
mod matrix;
mod mentions;
mod notes;
mod push;
mod reactions;
mod secret;
mod signal;
mod slack;
pub mod telegram;
mod whatsapp;

use std::rc::Rc;
use std::sync::Arc;

use error::CallError;
pub use interface::*;
pub use markup::{Piece, outline, words_of};
pub use secret::{comes_with_secret, holds_secret};

use crate::config::Account;
use crate::config::Live;
use crate::config::channels::Connection;
use crate::net::Client;
use crate::sandbox::Sandbox;
use crate::store::Store;
use crate::types::locked;

/// What a running gateway lends its channels.
#[derive(Clone)]
pub struct Facilities {
    pub settings: Live,
    pub sandbox: Rc<Sandbox>,
    pub menu: Menu,
    /// For records of their own. When `receive` is given a cursor, that is deferred already, so a commit stores both.
    pub store: Store,
}

/// The name and the help line of each chat command.
pub type Menu = Vec<(String, String)>;
/// Telegram's limit.
pub const MOST_IN_A_MENU: usize = 100;

/// Does no I/O: a channel connects in its first `receive`. Without `facilities` it can only be checked.
pub fn connect(account: &Account, client: &Client, facilities: Option<&Facilities>) -> Arc<dyn Channel> {
    let client = client.clone();
    match &account.connection {
        Connection::Telegram(settings) => {
            let menu = facilities.map(|lent| lent.menu.clone()).unwrap_or_default();
            Arc::new(telegram::Telegram::new(account.channel, settings, client, menu))
        }
        Connection::Signal(settings) => Arc::new(signal::Signal::new(settings, client)),
        Connection::Bridge(settings) => Arc::new(bridge::Bridge::new(account.channel, settings, facilities)),
        Connection::Irc(settings) => Arc::new(irc::Irc::new(settings, &account.owners, client)),
        Connection::Matrix(settings) => {
            let store = facilities.map(|lent| lent.store.clone());
            Arc::new(matrix::Matrix::new(settings, &account.owners, client, store))
        }
        Connection::Discord(settings) => Arc::new(discord::Discord::new(settings, client)),
        Connection::Feishu(settings) => Arc::new(feishu::Feishu::new(settings, client)),
        Connection::Slack(settings) => Arc::new(slack::Slack::new(settings, client)),
        Connection::WhatsApp(settings) => Arc::new(whatsapp::WhatsApp::new(settings, client)),
    }
}
