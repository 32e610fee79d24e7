//! Commands in the background. Each stands for the row that its end will be, so whatever stops rows stops them too.

use std::rc::Rc;

use super::{Inbox, LostCommand, Row};
use crate::gateway::db::Tx;
use crate::store::Key;
use crate::types::{SessionKey, text};

pub(super) struct Command {
    key: Key,
    sequel: Row,
    kill: Box<dyn Fn()>,
}

impl Inbox {
    /// `if_lost` is queued by the next start, unless `end_command` has been given the key.
    pub fn detach_command(self: &Rc<Self>, tx: &mut Tx, if_lost: Row, kill: Box<dyn Fn()>) -> Key {
        let key = Key::name(&text::random_code(8));
        tx.put(&key, &LostCommand(if_lost.clone()));
        let command = Command { key: key.clone(), sequel: if_lost, kill };
        tx.then(self, |inbox| inbox.commands.borrow_mut().push(command));
        key
    }

    /// False if it had been stopped, so that its end is no news.
    pub fn end_command(self: &Rc<Self>, tx: &mut Tx, key: Key) -> bool {
        let is_running = self.commands.borrow().iter().any(|command| command.key == key);
        if is_running {
            tx.delete::<LostCommand>(&key);
            tx.then(self, move |inbox| {
                let ended: Vec<_> = inbox.commands.borrow_mut().extract_if(.., |command| command.key == key).collect();
                ended.iter().for_each(|command| (command.kill)());
            });
        }
        is_running
    }

    pub fn has_commands(&self, session: &SessionKey) -> bool {
        self.commands.borrow().iter().any(|command| command.sequel.caller.session == *session)
    }

    pub(super) fn stop_commands(self: &Rc<Self>, tx: &mut Tx, pick: &dyn Fn(&Row) -> bool) -> Vec<Row> {
        let commands = self.commands.borrow();
        let stop = |command: &Command| {
            self.end_command(tx, command.key.clone());
            command.sequel.clone()
        };
        commands.iter().filter(|command| pick(&command.sequel)).map(stop).collect()
    }
}
