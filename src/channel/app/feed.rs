//! From events that are pushed one by one to the batches that the gateway asks for.

use std::time::{Duration, Instant};

use super::Trouble;
use crate::channel::backlog::Backlog;
use crate::channel::{Batch, Fault, Inbound};

const POLL: Duration = Duration::from_secs(60);

pub enum Heard {
    /// With its mark, which comes back once it is stored.
    Message(String, Box<Inbound>),
    /// The connection works, and this is our place in it, where the service has such a thing.
    Alive(Option<String>),
    /// Something that only kept the connection going.
    Noise,
    Nothing,
}

pub trait Source: Send {
    /// Connects if need be. After an error the connection is gone.
    fn hear(&mut self, cursor: Option<&str>, wait: Duration) -> Result<Heard, Trouble>;

    /// The message with this mark is stored. If the service cannot be told, it will offer that again.
    fn confirm(&mut self, mark: &str);
}

pub struct Feed {
    source: Box<dyn Source>,
    backlog: Backlog,
}

impl Feed {
    pub fn new(source: Box<dyn Source>) -> Self {
        Self { source, backlog: Backlog::default() }
    }

    /// While the store fails it goes on reading, so that the connection lives and an owner's commands get through.
    pub fn receive(&mut self, cursor: Option<&str>) -> Result<Batch, Fault> {
        self.backlog.confirm(cursor).iter().for_each(|mark| self.source.confirm(mark));
        let start = Instant::now();
        while let Some(left) = POLL.checked_sub(start.elapsed()) {
            let is_idle = self.backlog.is_empty();
            match self.source.hear(cursor, if is_idle { left } else { Duration::ZERO }) {
                Ok(Heard::Message(mark, message)) => {
                    self.backlog.push(mark, *message);
                    break;
                }
                Ok(Heard::Alive(cursor)) if is_idle => {
                    return Ok(Batch { messages: Vec::new(), cursor });
                }
                Ok(Heard::Nothing) if !is_idle => break,
                Ok(_) => {}
                Err(Trouble::Login(why)) => return Err(Fault::Refused(why)),
                Err(Trouble::Other(fault)) => return Err(fault),
            }
        }
        Ok(self.backlog.batch())
    }
}
