//! Buttons for a chat that has none: each gets a number, and sending that presses it.
//!
//! A number does not show what it does, so a fooled model could pass one off as another. So the numbers are drawn at
//! random, which keeps it from naming one, and one from before its latest words is explained instead of pressed.

use serde::{Deserialize, Serialize};

use super::{Outbox, Outgoing};
use crate::channel::{Button, Buttons, Content, Inbound};
use crate::gateway::db::Tx;
use crate::store::{Key, Kind, Record, StoreError};
use crate::types::{Address, Phrases, Place, text};

const KEPT: usize = 100;

/// The latest buttons of one chat.
#[derive(Default, Serialize, Deserialize)]
struct NumberedButtons {
    /// Oldest first.
    buttons: Vec<(u16, Button)>,
    /// How many of them have come since the model or a job last spoke.
    fresh: usize,
}

impl Record for NumberedButtons {
    const KIND: Kind = Kind::NumberedButtons;
}

impl NumberedButtons {
    /// Gives it three digits that no kept button has.
    fn add(&mut self, button: Button) -> u16 {
        let number = loop {
            let drawn = 100 + (text::fingerprint(&text::random_code(8)) % 900) as u16;
            if self.find(drawn).is_none() {
                break drawn;
            }
        };
        self.buttons.drain(..self.buttons.len().saturating_sub(KEPT - 1));
        self.buttons.push((number, button));
        self.fresh = KEPT.min(self.fresh + 1);
        number
    }

    /// With whether it is fresh.
    fn find(&self, number: u16) -> Option<(&Button, bool)> {
        let (age, (_, button)) = self.buttons.iter().rev().enumerate().find(|(_, (known, _))| *known == number)?;
        Some((button, age < self.fresh))
    }

    /// What the press sends, which for a button that is gone is nothing, and for one to be explained is its number.
    /// `None` if the number is just a number, and may be an answer to the model.
    fn pressed(&self, number: u16, has_slash: bool) -> Option<String> {
        let is_harmless =
            |data: &str| data.is_empty() || data.starts_with(Button::CHOICE) || data.starts_with("/details ");
        match self.find(number) {
            Some((button, is_fresh)) if is_fresh || has_slash && is_harmless(&button.data) => Some(button.data.clone()),
            Some(_) => has_slash.then(|| format!("/{number}")),
            None => has_slash.then(String::new),
        }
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
        // A reminder holds the model's words too, or a stranger's.
        let is_models = row.by_model().is_some() || row.receipt.is_some();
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
            button.data = format!("/{}", known.add(button.clone()));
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

    /// The button that has this number in the chat.
    pub fn numbered_button(&self, chat: &Address, number: &str) -> Option<Button> {
        let number = number.parse().ok()?;
        Some(self.db.get::<NumberedButtons>(&key(chat)).ok()??.find(number)?.0.clone())
    }

    pub fn forget_buttons(&self, tx: &mut Tx, chat: &Address, phrases: &Phrases) -> Result<(), StoreError> {
        let key = key(&chat.whole_chat());
        if let Some(mut known) = tx.get::<NumberedButtons>(&key)? {
            for (_, Button { label, data }) in &mut known.buttons {
                if phrases.are_in(label) || phrases.are_in(data) {
                    (*label, *data) = Default::default();
                }
            }
            tx.put(&key, &known);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fresh_number_presses_a_command() {
        let mut known = NumberedButtons::default();
        let mut add = |data: String| known.add(Button { label: String::new(), data });
        let numbers: Vec<_> = (0..1000).map(|count| add(format!("/do {count}"))).collect();
        let (choice, newest) = (add("=Tea".into()), add("/stop".into()));
        for (number, count) in numbers.iter().zip(0..).skip(1002 - KEPT) {
            assert_eq!(known.pressed(*number, false), Some(format!("/do {count}")));
        }
        known.fresh = 1;
        let older = numbers[999];
        let pressed = [newest, choice, older, 7].map(|number| known.pressed(number, true).unwrap());
        assert_eq!(pressed, ["/stop", "=Tea", &format!("/{older}"), ""]);
        assert_eq!([choice, older, 7].map(|number| known.pressed(number, false)), [None, None, None]);
    }
}
