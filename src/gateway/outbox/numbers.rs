//! Buttons for a chat that has none: each gets a number, and sending that presses it.
//!
//! The numbers run on from message to message. So a reply that is late, or sent twice, cannot answer a newer question.

use serde::{Deserialize, Serialize};

use super::{Outbox, Outgoing};
use crate::channel::{Buttons, Content, Inbound};
use crate::gateway::db::Tx;
use crate::store::{Key, Kind, Record, StoreError};
use crate::types::{Address, Phrases, Place};

const KEPT: usize = 100;
const HIGHEST: u16 = 999;

/// The latest buttons of one chat.
#[derive(Default, Serialize, Deserialize)]
struct NumberedButtons {
    /// With what each sends, oldest first.
    buttons: Vec<(u16, String)>,
    /// How many of them have come since the model last spoke. A bare number may otherwise be an answer to the model.
    fresh: usize,
}

impl Record for NumberedButtons {
    const KIND: Kind = Kind::NumberedButtons;
}

impl NumberedButtons {
    fn add(&mut self, data: String) -> u16 {
        let number = self.buttons.last().map_or(0, |(last, _)| last % HIGHEST) + 1;
        self.buttons.drain(..self.buttons.len().saturating_sub(KEPT - 1));
        self.buttons.push((number, data));
        self.fresh = KEPT.min(self.fresh + 1);
        number
    }

    /// What the button sends, which for one that is gone is nothing. `None` if the number is just a number.
    fn pressed(&self, number: u16, has_slash: bool) -> Option<String> {
        let mut reach = self.buttons.iter().rev().take(if has_slash { KEPT } else { self.fresh });
        reach.find(|(known, _)| *known == number).map(|(_, data)| data.clone()).or(has_slash.then(String::new))
    }
}

fn key(chat: &Address) -> Key {
    Key::name(&chat.channel.to_string()).and_name(&chat.chat)
}

impl Outbox {
    /// In a group the commands are spelled out, since a number would have to be addressed to us.
    fn numbers_buttons(&self, chat: &Address) -> bool {
        self.channels.get(chat.channel).is_some_and(|channel| channel.traits().buttons == Buttons::Numbered)
            && !self.access.works_in(chat)
    }

    /// Puts `/NUMBER` in place of what each of a row's buttons sends. If the store cannot say which is next, they stay.
    pub(super) fn number_buttons(&self, tx: &mut Tx, row: &mut Outgoing) {
        let is_models = row.by_model().is_some();
        if row.buttons.is_empty() && !is_models || !self.numbers_buttons(&row.to) || !self.db.is_loaded() {
            return;
        }
        let Ok(mut known) = tx.get::<NumberedButtons>(&key(&row.to)).map(Option::unwrap_or_default) else { return };
        if row.buttons.is_empty() && known.fresh == 0 {
            return;
        }
        if is_models {
            known.fresh = 0;
        }
        for button in &mut row.buttons {
            button.data = format!("/{}", known.add(std::mem::take(&mut button.data)));
        }
        tx.put(&key(&row.to), &known);
    }

    /// Turns a message that is only a button's number into a press of it.
    pub fn read_as_press(&self, message: &mut Inbound) -> Result<(), StoreError> {
        let Content::Text { text, extras, .. } = &message.content else { return Ok(()) };
        let typed = text.trim().trim_end_matches('.');
        let digits = typed.strip_prefix('/').unwrap_or(typed);
        let is_alone = extras.files.is_empty() && message.place == Place::Private;
        let Some(number) = digits.parse().ok().filter(|_| is_alone && self.numbers_buttons(&message.address)) else {
            return Ok(());
        };
        let known: NumberedButtons = self.db.get(&key(&message.address))?.unwrap_or_default();
        if let Some(data) = known.pressed(number, digits != typed) {
            message.content = Content::Press { press: String::new(), data };
        }
        Ok(())
    }

    pub fn forget_buttons(&self, tx: &mut Tx, chat: &Address, phrases: &Phrases) -> Result<(), StoreError> {
        let key = key(&chat.whole_chat());
        if let Some(mut known) = tx.get::<NumberedButtons>(&key)? {
            known.buttons.iter_mut().filter(|(_, data)| phrases.are_in(data)).for_each(|(_, data)| data.clear());
            tx.put(&key, &known);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_dead_long_before_it_is_used_again() {
        let mut known = NumberedButtons::default();
        let numbers: Vec<_> = (1..=1001).map(|count| known.add(count.to_string())).collect();
        assert_eq!((&numbers[997..], known.buttons.len()), (&[998, 999, 1, 2][..], KEPT));
        assert_eq!([2, 950, 3].map(|number| known.pressed(number, true).unwrap()), ["1001", "950", ""]);
        known.fresh = 1;
        assert_eq!([2, 1].map(|number| known.pressed(number, false)), [Some("1001".to_owned()), None]);
    }
}
