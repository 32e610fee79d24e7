//! `peaclaw appliance`: what the image's units run as root. Not for people, so it is hidden.

use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Failure;
use crate::appliance::{self, Device};
use crate::config::Source;
use crate::types::text;

const PAUSE: Duration = Duration::from_secs(3);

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

pub fn run(source: &Source, Args { verb, seconds }: Args) -> Result<(), Failure> {
    let device = Device::new();
    let gateway = Gateway { source, deadline: Instant::now() + Duration::from_secs(seconds.into()) };
    Ok(match verb {
        Verb::Provision => appliance::provision(&device),
        Verb::Install => appliance::serve_install(&device),
        Verb::Trial => trial(&device, &gateway),
        Verb::Report => report(&device, &gateway),
        Verb::Actions => appliance::serve_actions(&device, source),
    }?)
}

/// Failing is enough to end the trial: the unit then restarts the board, and U-Boot takes the kept slot.
fn trial(device: &Device, gateway: &Gateway) -> Result<(), String> {
    match gateway.wait(&|| gateway.works().and_then(|()| gateway.confines())) {
        Ok(()) => appliance::keep_trial(device),
        Err(fault) => appliance::fail_trial(device, &fault).and(Err(fault)),
    }
}

fn report(device: &Device, gateway: &Gateway) -> Result<(), String> {
    let ending = appliance::update_ending(device).map(|ending| ending.to_string());
    // If the gateway never takes the news, the record stays for the next start.
    if ending.as_ref().is_some_and(|ending| gateway.wait(&|| gateway.run(&["notify", ending]).map(drop)).is_ok()) {
        appliance::forget_update(device)?;
    }
    let settings = gateway.source.load_or_last_good().map(|(settings, _)| settings);
    let mut lines = Vec::from_iter(ending);
    if settings.as_ref().is_ok_and(|settings| settings.agent.model.is_none()) {
        lines.push("PROBLEM: there is no model. Fill in model_key in peaclaw.txt.".into());
    }
    if settings.is_ok_and(|settings| settings.channels.is_empty()) {
        lines.push("PROBLEM: there is no bot. Fill in telegram_token in peaclaw.txt.".into());
    } else if let Err(fault) = gateway.wait(&|| gateway.works()) {
        lines.push(format!("PROBLEM: {}.", appliance::network_fault(device).unwrap_or(fault).trim_end_matches('.')));
    } else {
        lines.push("The bot is connected. If it is not yours yet, send it your claim_phrase.".into());
    }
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
    fn wait(&self, check: &dyn Fn() -> Result<(), String>) -> Result<(), String> {
        loop {
            let outcome = check();
            if outcome.is_ok() || Instant::now() >= self.deadline {
                return outcome;
            }
            std::thread::sleep(PAUSE);
        }
    }

    fn status(&self) -> Result<Value, String> {
        Ok(serde_json::from_str(&self.run(&["status", "--json"])?).unwrap_or_default())
    }

    fn works(&self) -> Result<(), String> {
        let status = self.status()?;
        if status["store"]["ok"] != true {
            return Err("its store cannot be used".into());
        }
        let channels = status["channels"].as_array().map_or(&[][..], Vec::as_slice);
        if channels.iter().any(|channel| !channel["heard_secs_ago"].is_null()) {
            return Ok(());
        }
        let cause = channels.iter().find_map(|channel| channel["problem"].as_str());
        Err(format!("it has not heard from the chat service ({})", cause.unwrap_or("no answer")))
    }

    /// The probe runs outside the service's unit, so the service is asked as well.
    fn confines(&self) -> Result<(), String> {
        if self.status()?["sandbox"]["enforced"] != true {
            return Err("it cannot confine commands".into());
        }
        self.run(&["sandbox-probe"]).map(drop).map_err(|error| format!("its sandbox does not hold ({error})"))
    }

    fn run(&self, arguments: &[&str]) -> Result<String, String> {
        // With no gateway a command would start one of its own, and take the service's lock.
        let (settings, _) = self.source.load_or_last_good().map_err(|error| text::line(&error.to_string(), 300))?;
        UnixStream::connect(settings.socket_path()).map_err(|_| "the program is not running")?;
        let mut command = Command::new("/proc/self/exe");
        command.arg("--config").arg(self.source.path()).args(arguments).stdin(Stdio::null());
        let output = command.output().map_err(|error| error.to_string())?;
        let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        if output.status.success() {
            return Ok(stdout.into_owned());
        }
        Err(text::line(stdout.lines().find(|line| line.starts_with("FAIL")).unwrap_or(&stderr), 300))
    }
}
