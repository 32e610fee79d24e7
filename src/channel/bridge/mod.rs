//! A channel that is a confined program. It runs under a task on the gateway's thread, to which these methods hand
//! their orders.

#[cfg(any(test, fuzzing))]
#[path = "../../testing/fuzz/channel/bridge.rs"]
pub mod fuzz;
mod lines;
mod program;

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::markup::{self, Document, Markup};
use super::notes::Notes;
use crate::channel::Facilities;
use crate::channel::{Batch, Channel, Fault, Post, Segment, Traits, json};
use crate::config::channels::bridge::Connection;
use crate::host::task;
use crate::net::Cancel;
use crate::sandbox::SYSTEM_PATH;
use crate::types::{Address, ChannelId, OpenFile};
use crate::workspace::Workspace;
use program::Supervisor;

/// Where in its folder the program finds the files that it is to send.
const OUTGOING: &str = "outgoing";

type Reply<T> = oneshot::Sender<Result<T, Fault>>;

enum Order {
    Poll(Option<String>, Reply<Batch>),
    Request(Value, Reply<Option<String>>),
    Close,
}

pub struct Bridge {
    orders: mpsc::UnboundedSender<Order>,
    command: Vec<String>,
    max_chars: usize,
    /// The program's working folder. It can change anything in there, so that is opened by handle.
    folder: PathBuf,
    notes: Arc<Notes>,
}

impl Bridge {
    pub fn new(channel: ChannelId, connection: &Connection, facilities: Option<&Facilities>) -> Self {
        // Each order's sender waits for the reply, which bounds the queue.
        let (orders, queue) = mpsc::unbounded_channel();
        let (mut folder, notes) = (PathBuf::new(), Arc::<Notes>::default());
        if let Some(facilities) = facilities {
            let supervisor = Supervisor::new(channel, connection.clone(), facilities.clone(), queue, notes.clone());
            folder = supervisor.settings().workspace_dir();
            task::spawn(supervisor.run());
        }
        Self { orders, command: connection.program.command.clone(), max_chars: connection.max_chars, folder, notes }
    }

    fn request(&self, request: Value) -> Result<Option<String>, Fault> {
        let (reply, answer) = oneshot::channel();
        self.orders.send(Order::Request(request, reply)).ok();
        answer.blocking_recv().unwrap_or_else(|_| Err(closed()))
    }

    fn send_file(&self, request: Value, name: &str, file: &OpenFile) -> Result<Option<String>, Fault> {
        let stage = || {
            let outgoing = Workspace::open(&self.folder)?.subfolder(OUTGOING)?;
            if !outgoing.exists(name) {
                outgoing.save(name, &mut file.reader(), file.size)?;
            }
            io::Result::Ok(outgoing)
        };
        let outgoing = stage().map_err(|error| Fault::Refused(format!("I cannot hand it to the bridge: {error}.")))?;
        let file = json!({"path": format!("{OUTGOING}/{name}"), "name": file.name, "type": file.format.mime()});
        let outcome = self.request(json::object(&[&request, &json!({"file": file})]));
        // An outage must not cost a new copy at each try.
        if !matches!(outcome, Err(Fault::Unavailable(_) | Fault::Wait(_))) {
            outgoing.remove(name).ok();
        }
        outcome
    }
}

impl Channel for Bridge {
    fn traits(&self) -> Traits {
        Traits::default()
    }

    /// A second copy of the program could log the first one out, so it is only looked for.
    fn check(&self) -> Result<String, Fault> {
        let exists = |word: &str| SYSTEM_PATH.split(':').any(|folder| Path::new(folder).join(word).exists());
        let mut needed = self.command.iter().enumerate().filter(|(at, word)| *at == 0 || word.starts_with('/'));
        match needed.find(|(_, word)| !exists(word)) {
            Some((_, word)) => {
                Err(Fault::Refused(format!("the bridge's command needs {word}, which is not installed")))
            }
            None => Ok("The bridge's program is installed. `peaclaw status` shows whether it connects.".to_owned()),
        }
    }

    fn receive(&self, cursor: Option<&str>) -> Result<Batch, Fault> {
        let (reply, answer) = oneshot::channel();
        self.orders.send(Order::Poll(cursor.map(str::to_owned), reply)).ok();
        answer.blocking_recv().unwrap_or_else(|_| Err(closed()))
    }

    fn notes(&self) -> Vec<String> {
        self.notes.take()
    }

    fn close(&self) {
        self.orders.send(Order::Close).ok();
    }

    fn split(&self, message: &[Segment]) -> Vec<String> {
        let size = |html: &str| markup::plain(html).chars().count();
        Markup { limit: self.max_chars, size, write: Document::html }.parts(message)
    }

    fn send(&self, to: &Address, post: &Post) -> Result<Option<String>, Fault> {
        let request = lines::post(to, post);
        match &post.file {
            Some(file) => self.send_file(request, &post.key.to_string(), file),
            None => self.request(request),
        }
    }

    fn download(&self, handle: &str, _: &Cancel) -> Result<Box<dyn Read>, Fault> {
        match Workspace::existing(&self.folder).and_then(|folder| folder.file(handle)) {
            Ok(file) => Ok(Box::new(file)),
            Err(error) => Err(Fault::Refused(format!("it is no file in the bridge's folder: {error}"))),
        }
    }

    fn typing(&self, to: &Address) -> Result<(), Fault> {
        match self.request(lines::request(to, &json!({"type": "typing"}))) {
            Ok(_) | Err(Fault::Refused(_)) => Ok(()),
            Err(fault) => Err(fault),
        }
    }
}

fn closed() -> Fault {
    Fault::Unavailable("the bridge is closed".to_owned())
}
