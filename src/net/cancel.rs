//! Ending a blocked request from another thread.

use std::{
    net::{Shutdown, TcpStream},
    sync::{Arc, Mutex, MutexGuard},
};

use super::Cause;
use crate::types::locked;

/// Once cancelled it stays so, and later requests under it fail at once.
#[derive(Clone, Default)]
pub struct Cancel(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    cancelled: bool,
    sockets: Vec<Arc<TcpStream>>,
}

impl Cancel {
    pub fn cancel(&self) {
        let mut state = self.state();
        state.cancelled = true;
        for socket in state.sockets.drain(..) {
            // It fails only if the socket is closed already.
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    /// For a future to hold, so that dropping the future ends the request.
    pub fn on_drop(&self) -> CancelOnDrop {
        CancelOnDrop(self.clone())
    }

    pub(super) fn check(&self) -> Result<(), Cause> {
        if self.state().cancelled { Err(Cause::Cancelled) } else { Ok(()) }
    }

    /// Cancelling closes `socket` for as long as the result is held.
    pub(super) fn watch(&self, socket: &Arc<TcpStream>) -> Result<Watch, Cause> {
        let mut state = self.state();
        if state.cancelled {
            return Err(Cause::Cancelled);
        }
        state.sockets.push(socket.clone());
        Ok(Watch { cancel: self.clone(), socket: socket.clone() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.0)
    }
}

pub struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

pub(super) struct Watch {
    cancel: Cancel,
    socket: Arc<TcpStream>,
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.cancel.state().sockets.retain(|socket| !Arc::ptr_eq(socket, &self.socket));
    }
}
