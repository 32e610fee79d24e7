//! `peaclaw run`: the gateway, in the foreground.

use std::os::unix::process::CommandExt;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::signal::unix::{Signal, SignalKind};

use super::{Failure, link};
use crate::api::Server;
use crate::config::{ConfigError, Live, Settings, Source};
use crate::gateway::{Gateway, Mode};
use crate::host::lock::{Holder, Lock, LockError};
use crate::host::watch::FileWatch;
use crate::host::{systemd, task};
use crate::net;

/// The unit restarts us after this exit code.
const RESTART_ME: u8 = 75;
const DRAIN: Duration = Duration::from_secs(120);

enum Ending {
    Stop,
    Restart,
}

struct Service {
    source: Source,
    settings: Live,
    gateway: Gateway,
}

pub fn run(source: &Source) -> Result<(), Failure> {
    let (settings, problem) = super::settings(source)?;
    let lock = take_lock(&settings)?;
    let ending = link::block_on(serve(source, settings, problem, lock.unclean()))??;
    drop(lock);
    match ending {
        Ending::Stop => Ok(()),
        Ending::Restart if std::env::var_os("NOTIFY_SOCKET").is_some() => {
            Err(Failure { code: RESTART_ME, message: "restarting, as an owner asked".to_owned() })
        }
        Ending::Restart => {
            let mut arguments = std::env::args_os();
            let error = std::process::Command::new(arguments.next().unwrap_or_default()).args(arguments).exec();
            Err(format!("cannot start again: {error}").into())
        }
    }
}

/// A terminal command holds the lock only for one message, so that is waited for.
fn take_lock(settings: &Settings) -> Result<Lock, Failure> {
    let start = Instant::now();
    loop {
        match Lock::acquire(&settings.state_dir, Holder::Service) {
            Err(LockError::Held { holder: Holder::Terminal, .. }) if start.elapsed() < link::LOCK_PATIENCE => {
                std::thread::sleep(Duration::from_millis(50));
            }
            acquired => return Ok(acquired?),
        }
    }
}

async fn serve(
    source: &Source,
    settings: Settings,
    problem: Option<ConfigError>,
    crashed: bool,
) -> Result<Ending, Failure> {
    let (stop, hangup) = (link::stop_signal()?, link::listen(SignalKind::hangup())?);
    let watch = FileWatch::new(source.path())
        .inspect_err(|error| tracing::info!(%error, "not watching the settings file; SIGHUP reloads it"))
        .ok();

    let settings = Live::new(settings);
    let gateway =
        Gateway::start(settings.clone(), net::Client::new(), Mode::Service, crashed).map_err(|why| why.to_string())?;
    let service = Service { source: source.clone(), settings: settings.clone(), gateway: gateway.clone() };
    gateway.follow_settings();
    // The chat still works without it, as it must on a disk that is full or read-only.
    let server = Server::bind(&settings.get().socket_path())
        .inspect_err(|error| tracing::error!(%error, "terminal commands will not work: no control socket"))
        .ok();
    service.announce(problem);
    let port = task::spawn(crate::api::port::serve(gateway.port()));
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "started; sandbox: {}", gateway.sandbox_report());
    systemd::ready();

    let restart = async {
        gateway.restart_wanted().await;
        gateway.drain(DRAIN).await;
        Ending::Restart
    };
    let ending = tokio::select! {
        () = stop => Ending::Stop,
        ending = restart => ending,
        ending = answer_terminals(server, &gateway) => ending,
        never = systemd::feed_watchdog(|| gateway.is_making_progress()) => match never {},
        ending = service.follow_settings(hangup, watch) => ending,
        never = gateway.follow_the_chat() => match never {},
    };
    systemd::stopping();
    port.abort();
    gateway.stop().await;
    tracing::info!("stopped");
    Ok(ending)
}

async fn answer_terminals(server: Option<Server>, gateway: &Gateway) -> Ending {
    let Some(mut server) = server else { return std::future::pending().await };
    loop {
        server.step(gateway).await;
    }
}

async fn saved(watch: &mut Option<FileWatch>) {
    match watch {
        Some(watch) => watch.changed().await,
        None => std::future::pending().await,
    }
}

impl Service {
    fn announce(&self, problem: Option<ConfigError>) {
        let settings = self.settings.get();
        if settings.channels.is_empty() && settings.port.is_none() {
            tracing::warn!("no Telegram token is set, nor any other channel, so only the terminal can talk to me");
        }
        for warning in &settings.warnings {
            tracing::warn!("{warning}");
        }
        if let Some(why) = &settings.overlay_problem {
            self.gateway.note_overlay_problem(why);
        }
        if problem.is_none() {
            self.source.remember_good(&settings);
        }
        self.gateway.set_settings_problem(problem.map(|problem| problem.to_string()));
    }

    async fn follow_settings(&self, mut hangup: Signal, mut watch: Option<FileWatch>) -> Ending {
        loop {
            tokio::select! {
                _ = hangup.recv() => {}
                () = saved(&mut watch) => {}
            }
            systemd::reloading();
            let earlier = self.reload().await;
            systemd::ready();
            if let Some(earlier) = earlier
                && self.gateway.try_out_reloaded(&earlier).await
            {
                self.announce(None);
            }
        }
    }

    /// Returns the earlier settings if the new ones are on trial: they change a connection that worked.
    async fn reload(&self) -> Option<Rc<Settings>> {
        let source = self.source.clone();
        // A secret may come from a program, which takes its time.
        let loaded = task::blocking(move || source.load()).await.ok()?;
        let old = self.settings.get();
        let usable =
            loaded.map_err(|problem| problem.to_string()).and_then(|new| match new.state_dir == old.state_dir {
                true => Ok(new),
                false => Err("state_dir cannot change while I run. Send /restart to use the new one.".to_owned()),
            });
        let new = usable.map_err(|problem| self.gateway.set_settings_problem(Some(problem))).ok()?;
        let earlier = self.gateway.reload(new).await;
        if earlier.is_none() {
            self.announce(None);
        }
        earlier
    }
}
