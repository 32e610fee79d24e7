//! The command line. A command is a variant of `Command`, and a file if it needs one.

mod appliance;
mod approvals;
mod ask;
mod audit;
mod backup;
mod chat;
mod config;
mod cron;
mod doctor;
mod editor;
#[cfg(any(test, fuzzing))]
#[path = "../testing/fuzz/cli.rs"]
pub mod fuzz;
mod import;
mod link;
#[cfg(feature = "manual")]
mod manual;
mod memory;
mod node;
mod paint;
mod pairing;
mod progress;
mod run;
mod sandbox_probe;
mod service;
mod sessions;
mod setup;
mod signin;
mod skills;
mod terminal;
mod update;

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use nix::unistd::geteuid;
use tracing::Level;

use crate::appliance::{ActionError, ProvisionError, UpdateError};
use crate::config::{ConfigError, Settings, Source};
use crate::gateway::Request;
use crate::host::disk::FileError;
use crate::host::identity::{self, StateDirError};
use crate::host::lock::LockError;
use crate::host::{log, panic};
use crate::maintenance::import::ImportError;
use crate::skills::SkillError;
use crate::skills::hub::RegistryError;
use crate::store::StoreError;
use crate::types::redact;

/// A personal AI assistant as an appliance
#[derive(Parser)]
#[command(name = "peaclaw", version, after_help = "With no command: setup if there are no settings, then chat.")]
struct Cli {
    /// The settings file [default: $PEACLAW_CONFIG, ~/.peaclaw/peaclaw.toml, /etc/peaclaw/peaclaw.toml]
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    config: Option<PathBuf>,
    /// Keep settings and state apart, in ~/.peaclaw-NAME
    #[arg(long, global = true, value_name = "NAME", value_parser = profile_name, display_order = 101)]
    profile: Option<String>,
    /// error, warn, info, debug or trace [default: info for run and node, else error]
    #[arg(long, global = true, value_name = "LEVEL", display_order = 102)]
    log_level: Option<Level>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Find a model and a bot, try them, and write the settings
    Setup(Box<setup::Args>),
    /// Sign in to ChatGPT, OpenRouter or an MCP server
    Signin {
        /// chatgpt, openrouter or the server's name. Without it, a sign-in's last address is read from a pipe
        name: Option<String>,
    },
    /// End a sign-in
    Signout { name: String },
    /// Talk in the terminal
    Chat,
    /// Print one answer on standard output
    Ask(ask::Args),
    /// Check the settings
    Config(config::Args),
    /// Install or remove the systemd service
    Service(service::Args),
    /// Run the gateway in the foreground
    Run,
    /// Run commands for a gateway on another machine, in the foreground
    Node,
    /// Pair, list and revoke the machines that run `peaclaw node`
    Nodes(Verbs<node::Verb>),
    /// Show how peaclaw is doing
    Status(Format),
    /// Show tokens and cost by day, model and cause
    Usage {
        /// How many days to cover [default: 7]
        #[arg(long)]
        days: Option<u32>,
        #[command(flatten)]
        format: Format,
    },
    /// List, read, export and delete conversations
    Sessions(Verbs<sessions::Verb>),
    /// Search notes and past conversations
    Memory(memory::Args),
    /// List, check and install skills
    Skills(skills::Args),
    /// Let strangers in as guests
    Pairing(Verbs<pairing::Verb>),
    /// Answer the assistant's questions, and see what is allowed for good
    Approvals(Verbs<approvals::Verb>),
    /// Look for faults, and say how to mend them
    Doctor(doctor::Args),
    /// Make, check and restore backups
    Backup(backup::Args),
    /// Take over an OpenClaw home: settings, keys, files, conversations, jobs and people
    Import(import::Args),
    /// Review the settings and file modes, and prove the sandbox
    Audit(audit::Args),
    /// Make and manage reminders and scheduled jobs
    Cron(Verbs<cron::Verb>),
    /// Send a message to every owner
    Notify { text: String },
    /// Try from inside the sandbox what must work and what must not
    SandboxProbe,
    /// Install a new version of the image or kit
    Update(update::Args),
    #[command(hide = true)]
    Appliance(appliance::Args),
}

#[derive(clap::Args)]
struct Format {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

/// A command with verbs, of which `list` is the default.
#[derive(clap::Args)]
struct Verbs<V: Subcommand> {
    #[command(subcommand)]
    verb: Option<V>,
    #[command(flatten)]
    format: Format,
}

impl Command {
    fn run(self, source: &Source) -> Result<(), Failure> {
        match self {
            Self::Setup(args) => setup::run(source, *args),
            Self::Signin { name } => signin::run(source, &name.unwrap_or_default()),
            Self::Signout { name } => link::print(source, Request::SignOut(name), false),
            Self::Chat => chat::run(source),
            Self::Ask(args) => ask::run(source, args),
            Self::Audit(args) => audit::run(source, args),
            Self::Doctor(args) => doctor::run(source, args),
            Self::Backup(args) => backup::run(source, args),
            Self::Import(args) => import::run(source, args),
            Self::Config(args) => config::run(source, args),
            Self::Service(args) => service::run(args),
            Self::Run => run::run(source),
            Self::Node => node::run(source),
            Self::Nodes(args) => link::print(source, node::request(args.verb), args.format.json),
            Self::Status(format) => link::print(source, Request::Status, format.json),
            Self::Usage { days, format } => link::print(source, Request::Usage(days), format.json),
            Self::Sessions(args) => sessions::run(source, args.verb, args.format.json),
            Self::Memory(args) => memory::run(source, args),
            Self::Skills(args) => skills::run(source, args),
            Self::Pairing(args) => link::print(source, pairing::request(args.verb), args.format.json),
            Self::Approvals(args) => link::print(source, approvals::request(args.verb), args.format.json),
            Self::Cron(args) => link::print(source, cron::request(args.verb), args.format.json),
            Self::Notify { text } => link::print(source, Request::Notify(text), false),
            Self::SandboxProbe => sandbox_probe::run(source),
            Self::Update(args) => update::run(source, args),
            Self::Appliance(args) => appliance::run(source, args),
        }
    }
}

/// Why a command did not succeed. An empty message means that it has said so already.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub code: u8,
    pub message: String,
}

impl Failure {
    const UNUSABLE_SETTINGS: u8 = 78;

    fn usage(message: &str) -> Self {
        Self { code: 2, message: message.to_owned() }
    }

    fn said(code: u8) -> Self {
        Self { code, message: String::new() }
    }

    /// For `map_err`: "cannot VERB PATH", and why.
    fn cannot(verb: &str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| format!("cannot {verb} {}: {error}", path.display()).into()
    }

    fn report(&self) {
        if !self.message.is_empty() {
            terminal::note(&format!("peaclaw: {}", redact::scrub(&self.message)));
        }
    }
}

macro_rules! fails_with_its_sentence {
    ($($error:ty),*) => {$(
        impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                Self { code: 1, message: error.to_string() }
            }
        }
    )*};
}

fails_with_its_sentence!(String, &str, FileError, LockError, StateDirError, StoreError, ImportError);
fails_with_its_sentence!(ActionError, ProvisionError, UpdateError);
fails_with_its_sentence!(crate::channel::Fault, RegistryError, SkillError, skills::NotInstalled);

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self { code: Self::UNUSABLE_SETTINGS, message: error.to_string() }
    }
}

pub fn command() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    #[cfg(feature = "manual")]
    if let Some(share) = std::env::var_os("PEACLAW_WRITE_MANUAL") {
        return manual::write(share.as_ref());
    }
    let mut matches = command().get_matches();
    // Other commands tell the user themselves, and a gateway inside them must not chatter.
    let usual_level =
        if matches!(matches.subcommand_name(), Some("run" | "node")) { Level::INFO } else { Level::ERROR };
    let cli = Cli::from_arg_matches_mut(&mut matches).unwrap_or_else(|error| error.exit());
    log::init(cli.log_level.unwrap_or(usual_level));
    panic::install();
    let source = Source::new(cli.config, cli.profile.as_deref());
    let outcome = match cli.command {
        Some(command) => command.run(&source),
        None => chat::first_run(&source),
    };
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    failure.report();
    ExitCode::from(failure.code)
}

/// The settings to work with and, if they are the last good ones, what is wrong with the file. Afterwards the state
/// directory exists and this process is its owner.
fn settings(source: &Source) -> Result<(Settings, Option<ConfigError>), Failure> {
    // What root read before it became the service's user, who may be unable to read the file or a secret again.
    static READ_AS_ROOT: OnceLock<Settings> = OnceLock::new();
    let was_root = geteuid().is_root();
    let (settings, error) = match (source.load_or_last_good(), READ_AS_ROOT.get()) {
        (Ok((_, Some(_))) | Err(_), Some(earlier)) => (earlier.clone(), None),
        (Ok(loaded), _) => loaded,
        // The last good settings are trusted only by the user who wrote them.
        (Err(error), None) => {
            let folder = source.likely_state_dir().filter(|folder| was_root && identity::become_owner(folder).is_ok());
            (folder.and_then(|folder| source.last_good(&folder)).ok_or_else(|| error.clone())?, Some(error))
        }
    };
    identity::prepare_state_dir(&settings.state_dir)?;
    if was_root && !geteuid().is_root() {
        READ_AS_ROOT.set(settings.clone()).ok();
    }
    Ok((settings, error))
}

fn profile_name(name: &str) -> Result<String, &'static str> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if plain && !name.is_empty() { Ok(name.to_owned()) } else { Err("use letters, digits, - and _") }
}
