//! `peaclaw node`: working for a gateway on another machine. `peaclaw nodes`: pairing them, at the gateway.

use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{Failure, link};
use crate::config::{Live, Node, Settings, Source};
use crate::gateway::Request;
use crate::host::disk;
use crate::host::lock::{Holder, Lock};
use crate::host::systemd;
use crate::net::websocket::WebSocket;
use crate::net::{Target, pinned};
use crate::sandbox::Sandbox;
use crate::store::Store;
use crate::tools::Tools;
use crate::tools::nodes::Nodes;
use crate::tools::nodes::wire::{self, Frame};
use crate::types::{redact, text};
use crate::workspace::Workspace;

const USUAL_PORT: u16 = 18789;
const DIAL_TIME: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(clap::Subcommand)]
pub enum Verb {
    /// List the nodes that are waiting or paired
    List,
    /// Let new nodes ask for an hour, and print their settings
    Add,
    /// Pair the node that shows this code
    Approve { code: String },
    /// Unpair a node, and end its commands
    Revoke { name: String },
}

pub fn request(verb: Option<Verb>) -> Request {
    match verb.unwrap_or(Verb::List) {
        Verb::List => Request::Nodes,
        Verb::Add => Request::ManageNodes("add".to_owned()),
        Verb::Approve { code } => Request::ManageNodes(format!("approve {code}")),
        Verb::Revoke { name } => Request::ManageNodes(format!("revoke {name}")),
    }
}

struct Worker {
    node: Node,
    target: Target,
    secret: String,
    about: String,
    tools: Tools,
}

pub fn run(source: &Source) -> Result<(), Failure> {
    // The unit does not start it again after this code.
    let lasting = |message: String| Failure { code: Failure::UNUSABLE_SETTINGS, message };
    let settings = match super::settings(source)? {
        (settings, None) => settings,
        // Earlier settings may allow what these were written to forbid.
        (_, Some(problem)) => return Err(problem.into()),
    };
    let missing = || format!("{} has no [node]. The gateway's /nodes add gives it.", source.path().display());
    let node = settings.node.clone().ok_or_else(|| lasting(missing()))?;
    let target = Target::parse(&node.gateway, Some(USUAL_PORT))
        .ok_or_else(|| lasting("node.gateway is not HOST or HOST:PORT".to_owned()))?;
    let lock = Lock::acquire(&settings.state_dir, Holder::Service)?;
    let store = Store::open(&settings.state_dir, lock.unclean())?;
    let refusal = link::block_on(async {
        let stop = link::stop_signal()?;
        let worker = Worker::new(node, target, settings, store.clone())?;
        systemd::ready();
        Ok::<_, Failure>(tokio::select! {
            () = stop => None,
            never = systemd::feed_watchdog(|| true) => match never {},
            why = worker.work() => Some(why),
        })
    });
    store.close();
    refusal??.map_or(Ok(()), |why| Err(lasting(format!("the gateway refuses: {}", text::line(&why, 200)))))
}

/// Made at the first start. Commands cannot read it.
fn secret(settings: &Settings) -> Result<String, Failure> {
    let path = settings.state_dir.join("node.secret");
    let secret = match std::fs::read_to_string(&path) {
        Ok(secret) if !secret.is_empty() => Ok(secret),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => {
            let secret = text::random_code(52);
            disk::write(&path, disk::PRIVATE, secret.as_bytes()).map(|()| secret)
        }
    };
    secret.inspect(|secret| redact::learn(secret)).map_err(Failure::cannot("use", &path))
}

fn announce(state: &str) {
    tracing::info!("{state}");
    systemd::status(state);
}

impl Worker {
    fn new(node: Node, target: Target, settings: Settings, store: Store) -> Result<Self, Failure> {
        let (secret, folder, grants) = (secret(&settings)?, settings.workspace_dir(), settings.exec.sandbox.clone());
        let workspace = Workspace::open(&folder).map_err(Failure::cannot("open the workspace", &folder))?;
        let (live, workspace) = (Live::new(settings), Rc::new(workspace));
        let sandbox = Rc::new(Sandbox::new(live.clone()));
        let about = format!(
            "{}; granted to read {:?} and to write {:?}; sandbox: {}",
            std::env::consts::ARCH,
            grants.readable,
            grants.writable,
            sandbox.report()
        );
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "started as a node; {about}");
        let tools = Tools::new(
            live.clone(),
            workspace.clone(),
            sandbox,
            crate::memory::Memory::new(live, workspace, store.clone(), crate::net::Client::new()),
            crate::net::Client::new(),
            store.clone(),
            Rc::new(Nodes::new(store)),
        );
        Ok(Self { node, target, secret, about: text::line(&about, 1000), tools })
    }

    /// Keeps a link up until the gateway refuses, and says why it did.
    async fn work(&self) -> String {
        let (mut pause, mut last) = (FIRST_PAUSE, String::new());
        loop {
            let start = Instant::now();
            let error = match self.link().await {
                Ok(why) => return why,
                Err(error) => format!("no link to {}: {error}. I will keep trying", self.target),
            };
            if start.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            // A gateway that stays away is logged once.
            if error != last || pause == FIRST_PAUSE {
                tracing::warn!("{error}");
            }
            systemd::status(&error);
            tokio::time::sleep(pause).await;
            (pause, last) = (LONGEST_PAUSE.min(pause * 2), error);
        }
    }

    async fn link(&self) -> io::Result<String> {
        let stream = tokio::time::timeout(DIAL_TIME, pinned::connect(&self.target, &self.node.gateway_key)).await??;
        let mut socket = WebSocket::client(stream, wire::BUFFER_BYTES);
        socket.send(&Frame::Hello(self.node.name.clone(), self.secret.clone(), self.about.clone()).encode());
        let mut frame = Frame::receive(&mut socket).await?;
        loop {
            frame = match frame {
                Frame::Waiting => {
                    let fingerprint = pinned::fingerprint(self.secret.as_bytes());
                    let code = wire::code(&fingerprint);
                    announce(&format!("waiting to be paired. Send the gateway: /nodes approve {code}"));
                    Frame::receive(&mut socket).await?
                }
                Frame::Welcome => {
                    announce(&format!("connected to {}", self.target));
                    self.tools.serve(&mut socket).await?
                }
                Frame::Refused(why) => return Ok(why),
                _ => return Err(wire::unexpected()),
            };
        }
    }
}
