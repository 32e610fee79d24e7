//! Each private chat's own menu of commands, on Telegram.

use std::rc::Rc;
use std::time::Duration;

use super::Channels;
use crate::channel::Menu;
use crate::host::task;
use crate::types::{Address, ChannelId, text};

/// Making a menu can mean reading every skill, which must not hold up the answer, nor be done for each message of a burst.
const PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Default)]
pub(super) struct ChatMenu {
    /// The fingerprint of what the service was last given in this run.
    shown: Option<u64>,
    is_due: bool,
}

impl Channels {
    /// Soon gives the service this chat's menu, if that has changed. After a failure, the next message tries again.
    pub fn follow_menu(self: &Rc<Self>, chat: &Address, make: Box<dyn FnOnce() -> Menu>) {
        let (channels, chat) = (self.clone(), chat.whole_chat());
        if chat.channel.service() != ChannelId::Telegram
            || std::mem::replace(&mut self.menus.borrow_mut().entry(chat.clone()).or_default().is_due, true)
        {
            return;
        }
        task::spawn(async move {
            tokio::time::sleep(PAUSE).await;
            let menu = make();
            let shown = Some(text::fingerprint(&format!("{menu:?}")));
            let before = channels.menus.borrow_mut().insert(chat.clone(), ChatMenu { shown, is_due: false });
            if before.is_some_and(|before| before.shown == shown) {
                return;
            }
            let to = chat.clone();
            if let Err(why) = channels.call(chat.channel, move |channel| channel.set_menu(&to, &menu)).await {
                tracing::info!(chat = chat.chat, "cannot set the chat's menu: {why}");
                channels.menus.borrow_mut().entry(chat).or_default().shown = None;
            }
        });
    }
}
