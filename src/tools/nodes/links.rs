//! The gateway's end: which nodes are paired, which are connected, and the calls that are out.

use std::cell::{Cell, RefCell};
use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use super::NodeError;
use super::wire::{self, BUFFER_BYTES, FRAME_BYTES, Frame};
use crate::net::websocket::WebSocket;
use crate::store::{self, Key, Kind, Record, Store, StoreError};
use crate::types::{UnixMs, text};

/// What a frame adds to a call's arguments.
const ENVELOPE_BYTES: usize = 128;

/// Stored under the fingerprint of the node's secret, or of an app's key.
#[derive(Serialize, Deserialize)]
pub struct Paired {
    pub name: String,
    /// When it was paired, if it is one of OpenClaw's apps and not a peaclaw.
    pub app_since: Option<UnixMs>,
}

impl Record for Paired {
    const KIND: Kind = Kind::Node;

    fn upgrade(_: u8, body: &[u8]) -> Option<Self> {
        Some(Self { name: store::decode_body(body)?, app_since: None })
    }
}

pub struct Nodes {
    store: Store,
    links: RefCell<Vec<Link>>,
    last_call: Cell<u64>,
}

struct Link {
    name: String,
    /// A peaclaw's own words, or the commands that an app offers.
    about: String,
    /// The only strong sender, so that dropping the link ends its connection.
    orders: mpsc::UnboundedSender<Queued>,
}

/// Whether it failed, and its text.
type Reply = (bool, String);
type Queued = (Order, Option<oneshot::Sender<Reply>>);

pub enum Order {
    Call(RemoteCall),
    Stop(u64),
}

pub struct RemoteCall {
    pub id: u64,
    /// Of a tool, or of an app's command.
    pub name: String,
    pub arguments: String,
    /// For its result.
    pub room: usize,
    pub patience: Duration,
}

/// A call that is out. Dropping it stops the call on the node.
pub struct Sent {
    id: u64,
    patience: Duration,
    orders: mpsc::WeakUnboundedSender<Queued>,
    result: oneshot::Receiver<Reply>,
}

impl Sent {
    /// `None` if the link dropped first, or it took too long.
    pub async fn result(mut self) -> Option<Reply> {
        tokio::time::timeout(self.patience, &mut self.result).await.ok()?.ok()
    }
}

impl Drop for Sent {
    fn drop(&mut self) {
        if let Some(orders) = self.orders.upgrade() {
            orders.send((Order::Stop(self.id), None)).ok();
        }
    }
}

/// A connection's end of a link, whatever its protocol. The node counts as connected until this is dropped.
pub struct Line {
    orders: mpsc::UnboundedReceiver<Queued>,
    out: Vec<(u64, oneshot::Sender<Reply>)>,
}

impl Line {
    /// What to tell the node. `None` once a newer connection has taken its place. Cancel-safe.
    pub async fn next(&mut self) -> Option<Order> {
        loop {
            let (order, reply) = self.orders.recv().await?;
            match &order {
                Order::Call(call) => self.out.extend(reply.map(|reply| (call.id, reply))),
                Order::Stop(id) if self.take(*id).is_none() => continue,
                Order::Stop(_) => {}
            }
            return Some(order);
        }
    }

    /// Only a call that was sent on this line can be answered on it.
    pub fn finish(&mut self, id: u64, reply: Reply) {
        self.take(id).map(|waiting| waiting.send(reply));
    }

    fn take(&mut self, id: u64) -> Option<oneshot::Sender<Reply>> {
        let at = self.out.iter().position(|call| call.0 == id)?;
        Some(self.out.remove(at).1)
    }
}

impl Nodes {
    pub fn new(store: Store) -> Self {
        Self { store, links: RefCell::default(), last_call: Cell::default() }
    }

    pub fn paired(&self) -> Result<Vec<Paired>, StoreError> {
        Ok(self.store.all()?.into_iter().map(|(_, node): (Key, Paired)| node).collect())
    }

    /// What a node has said of itself, while it is connected.
    pub fn about(&self, name: &str) -> Option<String> {
        let links = self.links.borrow();
        links.iter().find(|link| link.name == name && !link.orders.is_closed()).map(|link| link.about.clone())
    }

    /// A call belongs to the connection that it was sent on, so none is ever sent twice.
    pub fn send(
        &self,
        node: &str,
        name: &str,
        arguments: String,
        room: usize,
        patience: Duration,
    ) -> Result<Sent, NodeError> {
        let id = self.last_call.get() + 1;
        self.last_call.set(id);
        if serde_json::Value::from(arguments.as_str()).to_string().len() + ENVELOPE_BYTES > FRAME_BYTES {
            return Err(NodeError::TooLarge);
        }
        let (links, (reply, result)) = (self.links.borrow(), oneshot::channel());
        let gone = || NodeError::NotConnected(node.to_owned());
        let link = links.iter().find(|link| link.name == node).ok_or_else(gone)?;
        let call = RemoteCall { id, name: name.to_owned(), arguments, room, patience };
        link.orders.send((Order::Call(call), Some(reply))).map_err(|_| gone())?;
        Ok(Sent { id, patience, orders: link.orders.downgrade(), result })
    }

    /// It takes the place of any earlier line to that node.
    pub fn connect(&self, name: &str, about: String) -> Line {
        let (sender, orders) = mpsc::unbounded_channel();
        self.links.borrow_mut().retain(|link| link.name != name && !link.orders.is_closed());
        self.links.borrow_mut().push(Link { name: name.to_owned(), about, orders: sender });
        Line { orders, out: Vec::new() }
    }

    /// Carries a paired peaclaw's calls until the link drops, or a newer one from the same node replaces it.
    pub async fn carry(&self, name: &str, about: &str, socket: &mut WebSocket) -> io::Error {
        let mut line = self.connect(name, text::line(about, 400));
        socket.longest = BUFFER_BYTES;
        socket.send(&Frame::Welcome.encode());
        loop {
            tokio::select! {
                frame = Frame::receive(socket) => match frame {
                    Ok(Frame::Done(id, failed, text)) => line.finish(id, (failed, text)),
                    Ok(_) => return wire::unexpected(),
                    Err(error) => return error,
                },
                order = line.next() => socket.send(&match order {
                    Some(Order::Call(call)) => Frame::Call(call.id, call.name, call.arguments, call.room as u64).encode(),
                    Some(Order::Stop(id)) => Frame::Stop(id).encode(),
                    None => return io::Error::other("it has dialled again"),
                }),
            }
        }
    }
}
