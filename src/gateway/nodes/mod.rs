//! Pairing nodes, and letting them in. An owner opens pairing for an hour, and then approves each by its code.

use std::cell::{Cell, RefCell};
use std::fmt::Write;
use std::io;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::agents::Agents;
use super::db::{Db, Tx};
use super::message::{ChatMessage, Report};
use super::outbox::Outbox;
use crate::config::{Live, Node};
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
struct Pairing {
    key: GatewayKey,
    opened: UnixMs,
}

impl Record for Pairing {
    const KIND: Kind = Kind::NodePairing;
}

/// A node that has dialled, and is not paired.
#[derive(Clone)]
struct Applicant {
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

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error("A node dials my port, so first set up [gateway].")]
    NoPort,
    #[error("My key cannot be used: {0}.")]
    Key(io::Error),
    #[error("No node is waiting with that code. /nodes add lets it ask again.")]
    UnknownCode,
    #[error("No node has that name. /nodes lists them.")]
    UnknownName,
    #[error("A node is called {0} already. To replace it, first send /nodes revoke {0}.")]
    NameTaken(String),
    #[error("{MOST_PAIRED} nodes are paired, which is the most. Revoke one first.")]
    TooMany,
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub struct Nodes {
    settings: Live,
    db: Rc<Db>,
    agents: Rc<Agents>,
    outbox: Rc<Outbox>,
    applicants: RefCell<Vec<Applicant>>,
}

impl Nodes {
    pub fn new(settings: &Live, db: &Rc<Db>, agents: &Rc<Agents>, outbox: &Rc<Outbox>) -> Rc<Self> {
        let (settings, db, agents, outbox) = (settings.clone(), db.clone(), agents.clone(), outbox.clone());
        Rc::new(Self { settings, db, agents, outbox, applicants: RefCell::default() })
    }

    pub fn list(&self) -> Result<Report, StoreError> {
        let (mut text, mut pending, mut paired) = (String::new(), Vec::new(), Vec::new());
        let is_open = self.is_open()?;
        for applicant in self.applicants.borrow().iter().filter(|applicant| is_open && !applicant.denied) {
            let (name, code, address) = (&applicant.name, applicant.code(), applicant.address.to_string());
            writeln!(text, "{name}: waiting at {address}, with the code {code}").ok();
            pending.push(json!({ "name": name, "code": code, "address": address }));
        }
        for (_, Paired { name, .. }) in self.db.all()? {
            let connected = self.agents.nodes().about(&name).is_some();
            writeln!(text, "{name}: {}", if connected { "connected" } else { "not connected" }).ok();
            paired.push(json!({ "name": name, "connected": connected }));
        }
        let json = json!({ "pending": pending, "paired": paired });
        Ok(Report::list(text, "No node is waiting or paired. /nodes add begins.", json))
    }

    /// Opens pairing, and says what to put in the other machine's settings.
    pub fn open(self: &Rc<Self>, tx: &mut Tx) -> Result<String, NodeError> {
        let listen = self.settings.get().port.as_ref().ok_or(NodeError::NoPort)?.listen;
        let known = tx.get::<Pairing>(&Key::default())?;
        let key = known.map_or_else(GatewayKey::generate, |pairing| Ok(pairing.key)).map_err(NodeError::Key)?;
        let mut fingerprint = key.fingerprint().map_err(NodeError::Key)?;
        for at in (4..fingerprint.len()).step_by(4).rev() {
            fingerprint.insert(at, '-');
        }
        tx.put(&Key::default(), &Pairing { key, opened: UnixMs::now() });
        tx.then(self, |nodes| drop(nodes.applicants.take()));
        let address =
            if listen.ip().is_unspecified() { format!("MY-ADDRESS:{}", listen.port()) } else { listen.to_string() };
        let note =
            if listen.ip().is_loopback() { "\n\nOnly this machine can reach gateway.listen as it is." } else { "" };
        Ok(format!(
            "Put this in the other machine's settings, and within the hour start `peaclaw node` there.\n\n\
             [node]\nname = \"desk\"\ngateway = \"{address}\"\ngateway_key = \"{fingerprint}\"{note}"
        ))
    }

    fn is_open(&self) -> Result<bool, StoreError> {
        let now = UnixMs::now();
        let is_open = |pairing: Pairing| now.apart(pairing.opened) < OPEN_FOR;
        Ok(self.db.get(&Key::default())?.is_some_and(is_open))
    }

    fn applicant(&self, code: &str) -> Result<Applicant, NodeError> {
        let found = self.applicants.borrow().iter().find(|it| it.code().eq_ignore_ascii_case(code)).cloned();
        let is_open = self.is_open()?;
        found.filter(|_| is_open).ok_or(NodeError::UnknownCode)
    }

    /// Returns the node's name.
    pub fn approve(self: &Rc<Self>, tx: &mut Tx, code: &str) -> Result<String, NodeError> {
        let (Applicant { fingerprint, name, .. }, paired) = (self.applicant(code)?, self.db.all::<Paired>()?);
        if paired.iter().any(|(_, node)| node.name == name) {
            return Err(NodeError::NameTaken(name));
        }
        if paired.len() >= MOST_PAIRED {
            return Err(NodeError::TooMany);
        }
        tracing::info!(audit = "pairing", node = name, "paired a node");
        tx.put(&Key::name(&fingerprint), &Paired { name: name.clone(), app_since: None });
        tx.then(self, move |nodes| nodes.applicants.borrow_mut().retain(|other| other.fingerprint != fingerprint));
        Ok(name)
    }

    pub fn deny(self: &Rc<Self>, tx: &mut Tx, code: &str) -> Result<(), NodeError> {
        let denied = self.applicant(code)?.fingerprint;
        tx.then(self, move |nodes| {
            nodes.applicants.borrow_mut().iter_mut().for_each(|it| it.denied |= it.fingerprint == denied)
        });
        Ok(())
    }

    pub fn revoke(&self, tx: &mut Tx, name: &str) -> Result<(), NodeError> {
        let found = self.db.all::<Paired>()?.into_iter().find(|(_, node)| node.name.eq_ignore_ascii_case(name));
        tx.delete::<Paired>(&found.ok_or(NodeError::UnknownName)?.0);
        tracing::info!(audit = "pairing", node = name, "revoked a node");
        Ok(())
    }

    /// The key by which nodes know this gateway.
    pub fn key(&self) -> io::Result<GatewayKey> {
        let pairing: Option<Pairing> = self.db.get(&Key::default()).ok().flatten();
        Ok(pairing.ok_or_else(|| io::Error::other("a node dialled before /nodes add"))?.key)
    }

    /// Serves one node's connection. `known` is set once it has shown that it is paired.
    pub async fn attend(&self, stream: Box<dyn Stream>, address: IpAddr, known: &Cell<bool>) -> io::Result<()> {
        let (mut socket, mut news) = (WebSocket::server(stream, HELLO_BYTES), self.db.news());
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
                    let is_revoked = || matches!(self.db.get::<Paired>(&key), Ok(None));
                    let revoked = async { while news.changed().await.is_ok() && !is_revoked() {} };
                    tokio::select! {
                        biased;
                        () = revoked => break "its owner has revoked this node",
                        error = self.agents.nodes().carry(&name, &about, &mut socket) => {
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
    fn standing(&self, applicant: &Applicant) -> Result<Standing, StoreError> {
        if let Some(Paired { name, .. }) = self.db.get(&Key::name(&applicant.fingerprint))? {
            return Ok(Standing::Paired(name));
        }
        if !self.is_open()? {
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
        let (code, allow) = (applicant.code(), format!("/nodes approve {}", applicant.code()));
        let question = ChatMessage::from(
            "Another computer asks to work for me. Allow it only if it is yours, and shows this same code.",
        )
        .code(&format!("{code} {} at {}", applicant.name, applicant.address))
        .button("Allow", allow)
        .button("Deny", format!("/nodes deny {code}"));
        self.db.commit_or_defer(|tx| self.outbox.tell_owners(tx, question));
        Ok(Standing::Waiting)
    }
}
