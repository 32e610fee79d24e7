//! Commands in the background. A session is promised word of each one's end, so that word is stored beforehand.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::change::Change;
use super::inbox::{Input, Row};
use super::{Gateway, Mode};
use crate::store::{Key, Kind, Record};
use crate::types::text;

/// The row that the next start puts in the inbox, unless the command ends first.
#[derive(Serialize, Deserialize)]
pub struct Detached(Row);

impl Record for Detached {
    const KIND: Kind = Kind::Background;
}

/// A later turn for the caller of `origin`, which began the turn that ran the command.
fn sequel(origin: &Row, text: String) -> Row {
    let input = match origin.input.job() {
        Some(job) => Input::Job(job.sequel(text)),
        None => Input::Notice(text),
    };
    Row::new(&origin.caller, input)
}

impl Gateway {
    /// It rides on the commit of the call's result, which is where the promise is made.
    pub(super) fn note_detached(self: &Rc<Self>, origin: &Row, if_lost: String) -> Key {
        let (key, mut change) = (Key::name(&text::random_code(8)), Change::default());
        change.batch.put(&key, &Detached(sequel(origin, if_lost)));
        self.owe(change);
        key
    }

    pub(super) fn end_detached(self: &Rc<Self>, key: &Key, origin: &Row, notice: Option<String>) {
        let mut change = Change::default();
        change.batch.delete::<Detached>(key);
        match notice {
            Some(text) if self.lane_is_full(&origin.caller.session) => change.say(&origin.caller.address, text),
            Some(text) => change.start(sequel(origin, text)),
            None => {}
        }
        self.commit_or_owe(change);
    }

    /// Left to the service, since a command such as `status` calls no model.
    pub(super) fn report_lost_commands(self: &Rc<Self>, lost: Vec<(Key, Detached)>) {
        for (key, Detached(row)) in lost.into_iter().filter(|_| self.mode == Mode::Service) {
            let mut change = Change::default();
            change.batch.delete::<Detached>(&key);
            change.start(row);
            self.commit_or_owe(change);
        }
    }
}
