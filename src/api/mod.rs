//! The control socket. A request is one JSON object posted to `/control`, and the answer is a stream of events, one
//! JSON value a line, that ends with `null`.

pub mod client;
pub mod port;
mod server;

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use server::Server;

use crate::gateway::Request;

const ROUTE: &str = "/control";

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub request: Request,
    /// Whether a report is wanted as JSON.
    pub json: bool,
}

/// Gives `use_path` a name for the socket that fits in a socket address, which holds only 107 bytes.
fn with_short_path<T>(socket: &Path, use_path: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (socket.parent(), socket.file_name()) {
        (Some(folder), Some(name)) if socket.as_os_str().len() > 100 => {
            let folder = File::open(folder)?;
            use_path(&PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name))
        }
        _ => use_path(socket),
    }
}
