//! The gateway's end: which nodes are paired, which are connected, and the calls that are out.

use std::cell::{Cell, RefCell};
use std::io;

use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use super::NodeError;
use super::wire::{self, BUFFER_BYTES, FRAME_BYTES, Frame};
use crate::net::websocket::WebSocket;
use crate::store::{Key, Kind, Record, Store, StoreError};
use crate::types::text;

/// Stored under the fingerprint of the node's secret.
#[derive(Serialize, Deserialize)]
pub struct Paired {
    pub name: String,
}

impl Record for Paired {
    const KIND: Kind = Kind::Node;
}

pub struct Nodes {
    store: Store,
    links: RefCell<Vec<Link>>,
    last_call: Cell<u64>,
}

struct Link {
    name: String,
    /// In the node's own words.
    about: String,
    /// The only strong sender, so that dropping the link ends its connection.
    orders: mpsc::UnboundedSender<Order>,
}

/// Whether it failed, and its text.
type Reply = (bool, String);

enum Order {
    Call(u64, String, oneshot::Sender<Reply>),
    Stop(u64),
}

/// A call that is out. Dropping it stops the call on the node.
pub struct Sent {
    id: u64,
    orders: mpsc::WeakUnboundedSender<Order>,
    result: oneshot::Receiver<Reply>,
}

impl Sent {
    /// `None` if the link dropped first.
    pub async fn result(&mut self) -> Option<Reply> {
        (&mut self.result).await.ok()
    }
}

impl Drop for Sent {
    fn drop(&mut self) {
        if let Some(orders) = self.orders.upgrade() {
            orders.send(Order::Stop(self.id)).ok();
        }
    }
}

impl Nodes {
    pub fn new(store: Store) -> Self {
        Self { store, links: RefCell::default(), last_call: Cell::default() }
    }

    pub fn paired(&self) -> Result<Vec<(Key, Paired)>, StoreError> {
        self.store.all()
    }

    /// What a node has said of itself, while it is connected.
    pub fn about(&self, name: &str) -> Option<String> {
        let links = self.links.borrow();
        links.iter().find(|link| link.name == name && !link.orders.is_closed()).map(|link| link.about.clone())
    }

    /// A call belongs to the connection that it was sent on, so none is ever sent twice.
    pub fn send(&self, name: &str, tool: &str, arguments: String, room: usize) -> Result<Sent, NodeError> {
        let id = self.last_call.get() + 1;
        self.last_call.set(id);
        let frame = Frame::Call(id, tool.to_owned(), arguments, room as u64).encode();
        if frame.len() > FRAME_BYTES {
            return Err(NodeError::TooLarge);
        }
        let (links, (reply, result)) = (self.links.borrow(), oneshot::channel());
        let link =
            links.iter().find(|link| link.name == name).ok_or_else(|| NodeError::NotConnected(name.to_owned()))?;
        link.orders.send(Order::Call(id, frame, reply)).map_err(|_| NodeError::NotConnected(name.to_owned()))?;
        Ok(Sent { id, orders: link.orders.downgrade(), result })
    }

    /// Carries a paired node's calls until the link drops, or a newer one from the same node replaces it.
    pub async fn carry(&self, name: &str, about: &str, socket: &mut WebSocket) -> io::Error {
        let (sender, mut orders) = mpsc::unbounded_channel();
        self.links.borrow_mut().retain(|link| link.name != name && !link.orders.is_closed());
        self.links.borrow_mut().push(Link { name: name.to_owned(), about: text::line(about, 400), orders: sender });
        socket.longest = BUFFER_BYTES;
        socket.send(&Frame::Welcome.encode());
        let mut out: Vec<(u64, oneshot::Sender<Reply>)> = Vec::new();
        loop {
            tokio::select! {
                frame = Frame::receive(socket) => match frame {
                    Ok(Frame::Done(id, failed, text)) => {
                        if let Some(at) = out.iter().position(|call| call.0 == id) {
                            out.remove(at).1.send((failed, text)).ok();
                        }
                    }
                    Ok(_) => return wire::unexpected(),
                    Err(error) => return error,
                },
                order = orders.recv() => match order {
                    Some(Order::Call(id, frame, reply)) => {
                        socket.send(&frame);
                        out.push((id, reply));
                    }
                    Some(Order::Stop(id)) => {
                        if let Some(at) = out.iter().position(|call| call.0 == id) {
                            out.remove(at);
                            socket.send(&Frame::Stop(id).encode());
                        }
                    }
                    None => return io::Error::other("it has dialled again"),
                },
            }
        }
    }
}
