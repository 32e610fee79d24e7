//! Reaching the gateway from a terminal command. If none is running, one is started inside this process for as long as
//! the request takes, and is reached through the same socket.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::{Mutex, Once, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;

use super::{Failure, terminal};
use crate::api::client::Connection;
use crate::api::{Call, Server};
use crate::config::{Live, Settings, Source};
use crate::gateway::{Event, Gateway, Mode, Request, Verdict};
use crate::host::lock::{Holder, Lock, LockError};
use crate::net;
use crate::types::locked;

pub const LOCK_PATIENCE: Duration = Duration::from_secs(10);
const CUT_OFF: &str = "The gateway stopped before it had finished. It will carry on when it next starts, and the \
                       answer will be shown with your next message.";

/// The socket of the gateway that Ctrl-C should stop, while a turn is being waited for.
static TALKING_TO: Mutex<Option<PathBuf>> = Mutex::new(None);
/// The session that the chat has moved to.
static SESSION: Mutex<Option<String>> = Mutex::new(None);

/// Runs `work` on a runtime of one thread.
pub fn block_on<T>(work: impl Future<Output = T>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(crate::host::task::MOST_THREADS)
        .build()
        .map_err(|error| format!("cannot start the runtime: {error}"))?;
    let tasks = tokio::task::LocalSet::new();
    let result = tasks.block_on(&runtime, work);
    // Dropping the tasks ends their commands and requests. A call that is still blocked is not waited for.
    let context = runtime.enter();
    drop((tasks, context));
    runtime.shutdown_background();
    Ok(result)
}

pub fn listen(kind: SignalKind) -> Result<Signal, Failure> {
    Ok(signal(kind).map_err(|error| format!("cannot listen for signals: {error}"))?)
}

/// Resolves at SIGTERM or SIGINT. Both are caught from this call on.
pub fn stop_signal() -> Result<impl Future<Output = ()>, Failure> {
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Sends a message, slash command or `!command`, and passes on the events until its turn ends.
pub fn talk(source: &Source, text: &str, on_event: &mut dyn FnMut(Event)) -> Result<(), Failure> {
    let settings = settings(source)?;
    static LISTEN: Once = Once::new();
    LISTEN.call_once(|| drop(std::thread::Builder::new().spawn(stop_on_interrupt)));
    set_talking_to(Some(settings.socket_path()));
    let called = call(settings, &saying(text), on_event);
    set_talking_to(None);
    called
}

/// Has `talk` and Ctrl-C go to this session from now on.
pub fn talk_in(session: String) {
    *locked(&SESSION) = Some(session);
}

fn saying(text: &str) -> Call {
    let request = match locked(&SESSION).clone() {
        Some(session) => Request::TalkIn(session, text.to_owned()),
        None => Request::Talk(text.to_owned()),
    };
    Call { request, json: false }
}

pub fn answer(source: &Source, id: &str, verdict: &str) -> Result<(), Failure> {
    let verdict = Verdict::parse(verdict).unwrap_or(Verdict::Deny);
    ask(source, Request::Approve(id.to_owned(), verdict), false).map(drop)
}

/// Makes a request that has one answer.
pub fn ask(source: &Source, request: Request, json: bool) -> Result<String, Failure> {
    let mut answer = Ok(String::new());
    call(settings(source)?, &Call { request, json }, &mut |event| match event {
        Event::Answer(text) => answer = Ok(text),
        Event::Failed(why) => answer = Err(why.into()),
        Event::Note(text) => terminal::note(&text),
        _ => {}
    })?;
    answer
}

pub fn print(source: &Source, request: Request, json: bool) -> Result<(), Failure> {
    terminal::say(&ask(source, request, json)?)
}

/// A gateway that runs on its last good settings must still be reachable.
pub fn settings(source: &Source) -> Result<Settings, Failure> {
    static WARN: Once = Once::new();
    let (settings, problem) = super::settings(source)?;
    if let Some(problem) = problem {
        WARN.call_once(|| terminal::note(&format!("peaclaw: using the last good settings. {problem}")));
    }
    Ok(settings)
}

fn call(settings: Settings, call: &Call, on_event: &mut dyn FnMut(Event)) -> Result<(), Failure> {
    let (start, socket) = (Instant::now(), settings.socket_path());
    let mut embedded = None;
    loop {
        let unreached = match Connection::open(&socket).map(|connection| connection.call(call, on_event)) {
            Ok(Ok(())) => return Ok(()),
            // A reset means that the request was never read, so it is safe to repeat.
            Ok(Err(error)) if matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe) => error,
            Ok(Err(error)) if error.kind() == ErrorKind::UnexpectedEof => return Err(CUT_OFF.into()),
            Ok(Err(error)) => return Err(format!("cannot read the gateway's answer: {error}").into()),
            Err(error) => error,
        };
        if start.elapsed() > LOCK_PATIENCE || unreached.kind() == ErrorKind::PermissionDenied {
            return Err(unreachable(&settings, &unreached).into());
        }
        if embedded.is_none() {
            embedded = Embedded::start(&settings)?;
        }
        if embedded.is_none() {
            std::thread::sleep(Duration::from_millis(25));
        }
    }
}

fn unreachable(settings: &Settings, error: &io::Error) -> String {
    let remedy = match error.kind() {
        ErrorKind::PermissionDenied => "It belongs to another user: try the command with sudo.",
        _ if nix::unistd::access(&settings.state_dir, nix::unistd::AccessFlags::W_OK).is_err() => {
            "The state directory is read-only, so there is no socket. /status in the chat still works."
        }
        _ if settings.node.is_some() => {
            "This is a node, which has no socket. `systemctl status peaclaw` shows its link."
        }
        _ => "Another peaclaw holds the lock and does not answer: restart it.",
    };
    format!("cannot reach the gateway at {}: {error}. {remedy}", settings.socket_path().display())
}

struct Embedded {
    done: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Embedded {
    /// `None` if another process has the lock, and so has a socket or soon will.
    fn start(settings: &Settings) -> Result<Option<Self>, Failure> {
        let lock = match Lock::acquire(&settings.state_dir, Holder::Terminal) {
            Err(LockError::Held { .. }) => return Ok(None),
            acquired => acquired?,
        };
        let ((ready, started), (done, finished)) = (mpsc::channel(), oneshot::channel());
        let settings = settings.clone();
        let thread = std::thread::Builder::new().spawn(move || {
            if let Err(why) = block_on(serve(settings, lock.unclean(), &ready, finished)).flatten() {
                let _ = ready.send(Err(why));
            }
            drop(lock);
        });
        let thread = thread.map_err(|error| format!("cannot start a thread: {error}"))?;
        let embedded = Self { done: Some(done), thread: Some(thread) };
        started.recv().unwrap_or(Ok(())).map(|()| Some(embedded))
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        self.done.take();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

async fn serve(
    settings: Settings,
    crashed: bool,
    ready: &mpsc::Sender<Result<(), Failure>>,
    finished: oneshot::Receiver<()>,
) -> Result<(), Failure> {
    let socket = settings.socket_path();
    let gateway = Gateway::start(Live::new(settings), net::Client::new(), Mode::Embedded, crashed)
        .map_err(|why| why.to_string())?;
    let mut server = Server::bind(&socket).map_err(Failure::cannot("make", &socket))?;
    let _ = ready.send(Ok(()));
    let mut finished = std::pin::pin!(async {
        finished.await.ok();
        gateway.finish_chores().await;
    });
    loop {
        tokio::select! {
            () = server.step(&gateway) => {}
            () = &mut finished => break,
        }
    }
    // Another command may have found our socket meanwhile.
    while !server.is_idle() {
        server.step(&gateway).await;
    }
    drop(server);
    gateway.stop().await;
    Ok(())
}

fn set_talking_to(socket: Option<PathBuf>) -> Option<PathBuf> {
    std::mem::replace(&mut locked(&TALKING_TO), socket)
}

/// The first Ctrl-C of a turn is `/stop`. Any other ends the program, as usual.
fn stop_on_interrupt() {
    let _ = block_on(async {
        while tokio::signal::ctrl_c().await.is_ok() {
            let stop = saying("/stop");
            let connection = set_talking_to(None).and_then(|socket| Connection::open(&socket).ok());
            if connection.is_none_or(|connection| connection.call(&stop, &mut drop).is_err()) {
                std::process::exit(130);
            }
        }
    });
}
