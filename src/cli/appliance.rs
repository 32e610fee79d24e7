//! `peaclaw appliance`: what the units of the image and the kit run as root. Not for people, so it is hidden.

use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde::Deserialize;

use super::Failure;
use crate::appliance::{self, Device};
use crate::config::{ConfigError, Source};
use crate::types::text;

const PAUSE: Duration = Duration::from_secs(3);
const NEW_TOKEN: &str = ". If the saved token no longer works, type a new one over (saved) in peaclaw.txt";

#[derive(clap::Args)]
pub struct Args {
    /// provision, install, trial, report or actions
    #[arg(value_enum)]
    verb: Verb,
    /// How long to wait for the gateway to work
    #[arg(long, default_value_t = 180)]
    seconds: u32,
}

#[derive(Clone, clap::ValueEnum)]
enum Verb {
    Provision,
    Install,
    Trial,
    Report,
    Actions,
}

/// Why the gateway does not count as working.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("{}", text::line(&.0.to_string(), 300))]
    Settings(#[from] ConfigError),
    #[error("the program is not running")]
    NotRunning,
    #[error(transparent)]
    CannotAsk(#[from] std::io::Error),
    /// With the command's own words.
    #[error("{0}")]
    CommandFailed(String),
    #[error("its store cannot be used")]
    Store,
    #[error("it has not heard from the chat service ({})", .0.as_deref().unwrap_or("no answer"))]
    Deaf(Option<String>),
    #[error("its web page cannot be reached")]
    NoPage,
    #[error("it cannot confine commands")]
    Unconfined,
    #[error("its sandbox does not hold ({0})")]
    SandboxLeaks(Box<Fault>),
}

/// The part of `peaclaw status --json` that a trial goes by.
#[derive(Deserialize)]
struct Status {
    store: StoreStatus,
    sandbox: SandboxStatus,
    channels: Vec<ChannelStatus>,
}

#[derive(Deserialize)]
struct StoreStatus {
    ok: bool,
}

#[derive(Deserialize)]
struct SandboxStatus {
    enforced: bool,
}

#[derive(Deserialize)]
struct ChannelStatus {
    heard_secs_ago: Option<u64>,
    problem: Option<String>,
}

pub fn run(source: &Source, Args { verb, seconds }: Args) -> Result<(), Failure> {
    let device = Device::new();
    let gateway = Gateway { source, deadline: Instant::now() + Duration::from_secs(seconds.into()) };
    match verb {
        Verb::Provision => Ok(appliance::provision(&device)?),
        Verb::Install => Ok(appliance::serve_install(&device)?),
        Verb::Trial => trial(&device, &gateway),
        Verb::Report => report(&device, &gateway),
        Verb::Actions => Ok(appliance::serve_actions(&device, source)?),
    }
}

/// Failing is enough to end the trial: the image then restarts into the kept slot, and a kit installs the kept package.
fn trial(device: &Device, gateway: &Gateway) -> Result<(), Failure> {
    match gateway.wait(&|| gateway.works().and_then(|()| gateway.confines())) {
        Ok(()) => Ok(appliance::keep_trial(device)?),
        Err(fault) => {
            appliance::fail_trial(device, &fault.to_string())?;
            Err(fault.to_string().into())
        }
    }
}

fn report(device: &Device, gateway: &Gateway) -> Result<(), Failure> {
    let ending = appliance::update_ending(device).map(|ending| ending.to_string());
    // If the gateway never takes the news, the record stays for the next start.
    if ending.as_ref().is_some_and(|ending| gateway.wait(&|| gateway.run(&["notify", ending]).map(drop)).is_ok()) {
        appliance::forget_update(device)?;
    }
    let settings = gateway.source.load_or_last_good().map(|(settings, _)| settings);
    let mut lines = Vec::from_iter(ending);
    if settings.as_ref().is_ok_and(|settings| settings.agent.model.is_none()) {
        lines.push("There is no model yet. Fill in model_key in peaclaw.txt, or sign in from the chat or page.".into());
    }
    let has_no_bot = settings.as_ref().is_ok_and(|settings| settings.channels.is_empty());
    let has_phrase = settings.as_ref().is_ok_and(|it| it.channels.iter().any(|account| account.claim_phrase.is_some()));
    let port = settings.ok().and_then(|settings| settings.port);
    if has_no_bot && port.is_none() {
        lines.push(
            "PROBLEM: there is no bot. Fill in telegram_token in peaclaw.txt, or whatsapp_key or page_password.".into(),
        );
    } else if let Err(fault) = gateway.wait(&|| gateway.listens()) {
        let advice = if matches!(fault, Fault::Deaf(Some(_))) { NEW_TOKEN } else { "" };
        let fault = appliance::network_fault(device).unwrap_or_else(|| format!("{fault}{advice}"));
        lines.push(format!("PROBLEM: {}.", fault.trim_end_matches('.')));
    } else if !has_no_bot {
        let next = if has_phrase { "If it is not yours yet, send it your claim_phrase." } else { "Write to it." };
        lines.push(format!("The bot is connected. {next}"));
    }
    lines.extend(appliance::whereabouts(device));
    lines.extend(port.map(|port| format!("The web page is at {}/", port.address())));
    appliance::write_status(device, &lines)?;
    tracing::info!("wrote the status file");
    Ok(())
}

/// The running gateway, seen through the program's own commands. Each of them gives up root for itself.
struct Gateway<'a> {
    source: &'a Source,
    deadline: Instant,
}

impl Gateway<'_> {
    fn wait(&self, check: &dyn Fn() -> Result<(), Fault>) -> Result<(), Fault> {
        loop {
            let outcome = check();
            if outcome.is_ok() || Instant::now() >= self.deadline {
                return outcome;
            }
            std::thread::sleep(PAUSE);
        }
    }

    fn status(&self) -> Result<Status, Fault> {
        Ok(serde_json::from_str(&self.run(&["status", "--json"])?).map_err(std::io::Error::from)?)
    }

    fn works(&self) -> Result<(), Fault> {
        let Status { store, channels, .. } = self.status()?;
        if !store.ok {
            return Err(Fault::Store);
        }
        if channels.iter().any(|channel| channel.heard_secs_ago.is_some()) {
            return Ok(());
        }
        // With no bot, the page is the way in.
        if let Some(port) = self.source.load_or_last_good()?.0.port.filter(|_| channels.is_empty()) {
            let is_open = std::net::TcpStream::connect_timeout(&port.listen, PAUSE).is_ok();
            return (is_open && appliance::network_fault(&Device::new()).is_none()).then_some(()).ok_or(Fault::NoPage);
        }
        Err(Fault::Deaf(channels.into_iter().find_map(|channel| channel.problem)))
    }

    /// On every channel, and now. For a trial it is enough that one has ever been heard.
    fn listens(&self) -> Result<(), Fault> {
        match self.status()?.channels.into_iter().find_map(|channel| channel.problem) {
            None => self.works(),
            problem => Err(Fault::Deaf(problem)),
        }
    }

    /// The probe runs outside the service's unit, so the service is asked as well.
    fn confines(&self) -> Result<(), Fault> {
        if !self.status()?.sandbox.enforced {
            return Err(Fault::Unconfined);
        }
        self.run(&["sandbox-probe"]).map(drop).map_err(|fault| Fault::SandboxLeaks(Box::new(fault)))
    }

    fn run(&self, arguments: &[&str]) -> Result<String, Fault> {
        // With no gateway a command would start one of its own, and take the service's lock.
        let (settings, _) = self.source.load_or_last_good()?;
        UnixStream::connect(settings.socket_path()).map_err(|_| Fault::NotRunning)?;
        let mut command = Command::new("/proc/self/exe");
        command.arg("--config").arg(self.source.path()).args(arguments).stdin(Stdio::null());
        let output = command.output()?;
        let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        if output.status.success() {
            return Ok(stdout.into_owned());
        }
        let complaint = stdout.lines().find(|line| line.starts_with("FAIL")).unwrap_or(&stderr);
        Err(Fault::CommandFailed(text::line(complaint, 300)))
    }
}
