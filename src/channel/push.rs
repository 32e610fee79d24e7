//! From events that a service pushes one by one to the batches that the gateway asks for.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::channel::backlog::Backlog;
use crate::channel::{Batch, CallError, Fault, Inbound, locked};

const POLL: Duration = Duration::from_secs(60);

pub enum Pushed {
    /// With its mark, which comes back once it is stored.
    Message(String, Box<Inbound>),
    /// The connection works, and this is our place in it, where the service has such a thing.
    Alive(Option<String>),
    /// Something that only kept the connection going.
    Noise,
    Nothing,
}

pub trait EventSource: Send {
    /// Connects if need be. After an error the connection is gone.
    fn next(&mut self, cursor: Option<&str>, wait: Duration) -> Result<Pushed, CallError>;

    /// The message with this mark is stored. A service that takes acknowledgements offers it again until it has one.
    fn confirm(&mut self, _mark: &str) {}
}

pub struct PushReceiver(Mutex<(Box<dyn EventSource>, Backlog)>);

impl PushReceiver {
    pub fn new(source: impl EventSource + 'static) -> Self {
        Self(Mutex::new((Box::new(source), Backlog::default())))
    }

    /// While the store fails it goes on reading, so that the connection lives and an owner's commands get through.
    pub fn receive(&self, cursor: Option<&str>) -> Result<Batch, Fault> {
        let (source, backlog) = &mut *locked(&self.0);
        backlog.confirm(cursor).iter().for_each(|mark| source.confirm(mark));
        let start = Instant::now();
        while let Some(left) = POLL.checked_sub(start.elapsed()) {
            let is_idle = backlog.is_empty();
            match source.next(cursor, if is_idle { left } else { Duration::ZERO }).map_err(CallError::in_receiving)? {
                Pushed::Message(mark, message) => {
                    backlog.push(mark, *message);
                    break;
                }
                Pushed::Alive(cursor) if is_idle => return Ok(Batch { messages: Vec::new(), cursor }),
                Pushed::Nothing if !is_idle => break,
                _ => {}
            }
        }
        Ok(backlog.batch())
    }
}
