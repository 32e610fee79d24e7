//! Pairing nodes, and letting them in. An owner opens the door for an hour, and then approves each by its code.

use std::cell::Cell;
use std::fmt::Write;
use std::io;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Gateway;
use super::change::Change;
use super::commands::{Invocation, Reply, first_word};
use super::control::Report;
use super::offers::allow_or_deny;
use crate::channel::Segment;
use crate::config::Node;
use crate::net::pinned::{self, GatewayKey};
use crate::net::websocket::{Stream, WebSocket};
use crate::store::{Key, Kind, Record, StoreError};
use crate::tools::nodes::Paired;
use crate::tools::nodes::wire::{self, Frame};
use crate::types::UnixMs;

const OPEN_FOR: Duration = Duration::from_secs(3600);
const MOST_WAITING: usize = 3;
const MOST_PAIRED: usize = 16;
const HELLO_BYTES: usize = 16 << 10;
const HELLO_TIME: Duration = Duration::from_secs(10);
/// How often a node that waits finds out whether the hour is over.
const RECHECK: Duration = Duration::from_secs(60);

/// Made by the first `/nodes add`. Until then the port answers no node.
#[derive(Serialize, Deserialize)]
struct Door {
    key: GatewayKey,
    opened: UnixMs,
}

impl Record for Door {
    const KIND: Kind = Kind::NodeDoor;
}

/// A node that has dialled, and is not paired.
#[derive(Clone)]
pub struct Applicant {
    /// Of its secret, which is not kept.
    fingerprint: String,
    name: String,
    address: IpAddr,
    denied: bool,
}

impl Applicant {
    fn code(&self) -> &str {
        wire::code(&self.fingerprint)
    }
}

enum Standing {
    Paired(String),
    Waiting,
    Refused(&'static str),
}

pub fn command(Invocation { gateway, arguments, change, .. }: Invocation) -> Reply {
    if arguments.is_empty() || arguments == "list" {
        return Ok(gateway.list_nodes()?.text);
    }
    gateway.manage_nodes(arguments, change)
}

impl Gateway {
    pub(super) fn manage_nodes(&self, words: &str, change: &mut Change) -> Reply {
        match first_word(words) {
            ("add", _) => self.open_door(change),
            ("approve", code) => self.approve_node(code, change),
            ("deny", code) => {
                let at = self.applicant(code)?;
                self.applicants.borrow_mut()[at].denied = true;
                self.publish_news();
                Ok("It stays out.".to_owned())
            }
            ("revoke", name) => {
                let found = self.nodes.paired()?.into_iter().find(|(_, node)| node.name.eq_ignore_ascii_case(name));
                change.batch.delete::<Paired>(&found.ok_or("No node has that name. /nodes lists them.")?.0);
                tracing::info!(audit = "pairing", node = name, "revoked a node");
                Ok(format!("Revoked {name}."))
            }
            _ => Err("Send /nodes, /nodes add, /nodes approve CODE or /nodes revoke NAME.".to_owned()),
        }
    }

    pub(super) fn list_nodes(&self) -> Result<Report, String> {
        let (mut text, mut pending, mut paired) = (String::new(), Vec::new(), Vec::new());
        let is_open = self.is_door_open()?;
        for applicant in self.applicants.borrow().iter().filter(|applicant| is_open && !applicant.denied) {
            let (name, code, address) = (&applicant.name, applicant.code(), applicant.address.to_string());
            writeln!(text, "{name}: waiting at {address}, with the code {code}").ok();
            pending.push(json!({ "name": name, "code": code, "address": address }));
        }
        for (_, Paired { name }) in self.nodes.paired()? {
            let connected = self.nodes.about(&name).is_some();
            writeln!(text, "{name}: {}", if connected { "connected" } else { "not connected" }).ok();
            paired.push(json!({ "name": name, "connected": connected }));
        }
        let json = json!({ "pending": pending, "paired": paired });
        Ok(Report::list(text, "No node is waiting or paired. /nodes add begins.", json))
    }

    fn open_door(&self, change: &mut Change) -> Reply {
        let settings = self.settings();
        let listen = settings.port.as_ref().ok_or("A node dials my port, so first set up [gateway].")?.listen;
        let door = change.batch.get(&Key::default()).map_or_else(|| self.store.get(&Key::default()), Ok)?;
        let key = door.map_or_else(GatewayKey::generate, |door: Door| Ok(door.key))?;
        let mut fingerprint = key.fingerprint().map_err(|error| format!("My key cannot be used: {error}."))?;
        for at in (4..fingerprint.len()).step_by(4).rev() {
            fingerprint.insert(at, '-');
        }
        change.batch.put(&Key::default(), &Door { key, opened: UnixMs::now() });
        self.applicants.take();
        let address =
            if listen.ip().is_unspecified() { format!("MY-ADDRESS:{}", listen.port()) } else { listen.to_string() };
        let note =
            if listen.ip().is_loopback() { "\n\nOnly this machine can reach gateway.listen as it is." } else { "" };
        Ok(format!(
            "Put this in the other machine's settings, and within the hour start `peaclaw node` there.\n\n\
             [node]\nname = \"desk\"\ngateway = \"{address}\"\ngateway_key = \"{fingerprint}\"{note}"
        ))
    }

    fn is_door_open(&self) -> Result<bool, StoreError> {
        let now = UnixMs::now();
        // A time in the future is one that the clock jumped over.
        let is_open = |door: Door| now.since(door.opened).max(door.opened.since(now)) < OPEN_FOR;
        Ok(self.store.get(&Key::default())?.is_some_and(is_open))
    }

    fn applicant(&self, code: &str) -> Result<usize, String> {
        let found = self.applicants.borrow().iter().position(|it| it.code().eq_ignore_ascii_case(code));
        let is_open = self.is_door_open()?;
        Ok(found.filter(|_| is_open).ok_or("No node is waiting with that code. /nodes add lets it ask again.")?)
    }

    fn approve_node(&self, code: &str, change: &mut Change) -> Reply {
        let (at, paired) = (self.applicant(code)?, self.nodes.paired()?);
        let Applicant { fingerprint, name, .. } = self.applicants.borrow()[at].clone();
        if paired.iter().any(|(_, node)| node.name == name) {
            return Err(format!("A node is called {name} already. To replace it, first send /nodes revoke {name}."));
        }
        if paired.len() >= MOST_PAIRED {
            return Err(format!("{MOST_PAIRED} nodes are paired, which is the most. Revoke one first."));
        }
        self.applicants.borrow_mut().remove(at);
        tracing::info!(audit = "pairing", node = name, "paired a node");
        let reply = format!("Paired the node {name}.");
        change.batch.put(&Key::name(&fingerprint), &Paired { name });
        Ok(reply)
    }

    /// The key by which nodes know this gateway.
    pub fn node_key(&self) -> io::Result<GatewayKey> {
        let door: Option<Door> = self.store.get(&Key::default()).ok().flatten();
        Ok(door.ok_or_else(|| io::Error::other("a node dialled before /nodes add"))?.key)
    }

    /// Serves one node's connection. `known` is set once it has shown that it is paired.
    pub async fn attend_node(
        self: &Rc<Self>,
        stream: Box<dyn Stream>,
        address: IpAddr,
        known: &Cell<bool>,
    ) -> io::Result<()> {
        let (mut socket, mut news) = (WebSocket::server(stream, HELLO_BYTES), self.news());
        let (applicant, about) = match tokio::time::timeout(HELLO_TIME, Frame::receive(&mut socket)).await?? {
            Frame::Hello(name, secret, about) if Node::is_name(&name) => {
                (Applicant { fingerprint: pinned::fingerprint(secret.as_bytes()), name, address, denied: false }, about)
            }
            _ => return Err(wire::unexpected()),
        };
        let mut told = false;
        let why = loop {
            match self.standing(&applicant).map_err(|error| io::Error::other(error.to_string()))? {
                Standing::Refused(why) => break why,
                Standing::Waiting => {
                    if !std::mem::replace(&mut told, true) {
                        socket.send(&Frame::Waiting.encode());
                    }
                    tokio::select! {
                        _ = tokio::time::timeout(RECHECK, news.changed()) => {}
                        frame = Frame::receive(&mut socket) => return frame.map(drop),
                    }
                }
                Standing::Paired(name) => {
                    known.set(true);
                    tracing::info!(node = name, %address, "a node connected");
                    let key = Key::name(&applicant.fingerprint);
                    let is_revoked = || matches!(self.store.get::<Paired>(&key), Ok(None));
                    let revoked = async { while news.changed().await.is_ok() && !is_revoked() {} };
                    tokio::select! {
                        biased;
                        () = revoked => break "its owner has revoked this node",
                        error = self.nodes.carry(&name, &about, &mut socket) => {
                            tracing::info!(node = name, %error, "lost a node");
                            return Ok(());
                        }
                    }
                }
            }
        };
        socket.send(&Frame::Refused(why.to_owned()).encode());
        socket.close(1000).await
    }

    /// Asks the owners about a node that is new.
    fn standing(self: &Rc<Self>, applicant: &Applicant) -> Result<Standing, StoreError> {
        if let Some(Paired { name }) = self.store.get(&Key::name(&applicant.fingerprint))? {
            return Ok(Standing::Paired(name));
        }
        if !self.is_door_open()? {
            return Ok(Standing::Refused("this node is not paired. Send it /nodes add, and pair within the hour"));
        }
        let earlier = self.applicants.borrow().iter().find(|other| other.code() == applicant.code()).cloned();
        match earlier {
            Some(earlier) if earlier.denied || earlier.fingerprint != applicant.fingerprint => {
                return Ok(Standing::Refused("its owner said no"));
            }
            Some(_) => return Ok(Standing::Waiting),
            None if self.applicants.borrow().len() >= MOST_WAITING => {
                return Ok(Standing::Refused("too many nodes have asked. Send it /nodes add again"));
            }
            None => self.applicants.borrow_mut().push(applicant.clone()),
        }
        let (code, mut change) = (applicant.code(), Change::default());
        for owner in self.owners() {
            let question = "A machine asks to be my node. Allow it only if it shows this same code.";
            let who = format!("{code} {} at {}", applicant.name, applicant.address);
            let (allow, deny) = (format!("/nodes approve {code}"), format!("/nodes deny {code}"));
            let message = vec![Segment::Plain(question.to_owned()), Segment::Code(who), Segment::Plain(allow.clone())];
            change.send(&owner, message, allow_or_deny(allow, deny));
        }
        self.commit_or_owe(change);
        Ok(Standing::Waiting)
    }
}
