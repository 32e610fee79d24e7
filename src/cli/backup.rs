//! `peaclaw backup create|verify|restore`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;

use super::progress::Progress;
use super::{Failure, link, setup, terminal};
use crate::api::client::Connection;
use crate::config::{self, Secret, Source};
use crate::gateway::Request;
use crate::host::identity;
use crate::host::lock::{Holder, Lock};
use crate::maintenance::backup::{self, Archive, Backup, PASSPHRASE_VARIABLE, Scope, Spool};
use crate::types::text;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Save conversations, jobs, people, workspaces and skills, while the gateway runs or not
    Create {
        /// A new file
        #[arg(long, short, value_name = "FILE")]
        output: PathBuf,
        /// Add the settings, the keys and the commands' home
        #[arg(long)]
        secrets: bool,
        /// Encrypt it with a passphrase, in the age format
        #[arg(long)]
        encrypt: bool,
    },
    /// Read a backup through, and say what it holds
    Verify { file: PathBuf },
    /// Restore a backup, with the gateway stopped
    Restore {
        file: PathBuf,
        /// Set aside the data that is there
        #[arg(long)]
        force: bool,
        /// Take the backup's settings even if there is a settings file, which is kept as .old
        #[arg(long)]
        settings: bool,
    },
}

pub fn run(source: &Source, args: Args) -> Result<(), Failure> {
    match args.verb {
        Verb::Create { output, secrets, encrypt } => {
            let passphrase = encrypt.then(|| new_passphrase(source)).transpose()?;
            // Before root becomes the service's user, who may be unable to write there.
            let file = backup::create_private(&output).map_err(Failure::cannot("create", &output))?;
            let scope = if secrets { Scope::Whole } else { Scope::NoSecrets };
            create(source, &file, &output, scope, passphrase.as_ref()).inspect_err(|_| {
                file.set_len(0).ok();
                fs::remove_file(&output).ok();
            })
        }
        Verb::Verify { file } => {
            let archive = open(source, &file)?;
            let found = Progress::during("checking", || archive.verify()).map_err(Failure::cannot("use", &file))?;
            terminal::say(&format!(
                "The backup is whole. peaclaw {} made it on {} UTC. It holds {} records, {} files and {}.",
                text::line(&found.version, 32),
                found.made.display(&TimeZone::UTC),
                found.records,
                found.files,
                if found.settings.is_some() { "the settings with their keys" } else { "no settings or keys" },
            ))
        }
        Verb::Restore { file, force, settings } => restore(source, &file, force, settings),
    }
}

fn create(
    source: &Source,
    mut file: &File,
    path: &Path,
    scope: Scope,
    passphrase: Option<&Secret>,
) -> Result<(), Failure> {
    let settings = link::settings(source)?;
    let spool = Spool::new(&settings.state_dir).map_err(Failure::cannot("write in", &settings.state_dir))?;
    link::ask(source, Request::Snapshot(spool.code.clone()), false)?;
    let written = Progress::during("saving", || {
        Backup { settings: &settings, records: &spool.file, scope, passphrase }.write(&mut file)
    });
    let missed = written.and_then(|missed| file.sync_all().map(|()| missed));
    missed.map_err(Failure::cannot("write", path))?.iter().for_each(|line| terminal::note(line));
    let secrets = match (scope, passphrase) {
        (Scope::NoSecrets, _) => "It holds no settings or keys; --secrets adds them.",
        (_, None) => "It holds your keys unencrypted, so keep it safe.",
        (_, Some(_)) => "It holds your settings and keys.",
    };
    terminal::say(&format!("Wrote {}. {secrets}", path.display()))
}

fn restore(source: &Source, path: &Path, force: bool, replace_settings: bool) -> Result<(), Failure> {
    let archive = open(source, path)?;
    let found = Progress::during("checking", || archive.verify()).map_err(Failure::cannot("use", path))?;
    let had_settings = found.settings.is_some();
    let text = found.settings.filter(|_| replace_settings || !source.path().exists());
    let text = text.map(|text| with_our_state_dir(source, text));
    let settings = match &text {
        Some(text) => source.parse(text).map_err(|error| match text::line(&found.version, 32) {
            theirs if theirs == env!("CARGO_PKG_VERSION") => Failure::from(error),
            theirs => {
                format!("peaclaw {theirs} made it, so restore it with that version. This one says: {error}").into()
            }
        })?,
        None if replace_settings => return Err("that backup holds no settings; nothing was changed".into()),
        None => source.load()?,
    };
    let state_dir = &settings.state_dir;
    if Connection::open(&settings.socket_path()).is_ok() {
        return Err("the gateway is running. Stop it first, as with `systemctl stop peaclaw`".into());
    }
    if !force && !backup::occupants(state_dir).is_empty() {
        let at = state_dir.display();
        return Err(format!("{at} is not empty, so nothing was changed. --force sets its data aside").into());
    }
    if let Some(text) = &text {
        setup::save(source.path(), text).map_err(Failure::cannot("write", source.path()))?;
    }
    identity::prepare_state_dir(&settings.state_dir)?;
    let _lock = Lock::acquire(state_dir, Holder::Terminal)?;
    let aside = Progress::during("restoring", || archive.restore(state_dir))
        .map_err(Failure::cannot("restore into", state_dir))?;
    let mut lines =
        vec![format!("Restored {} records and {} files into {}.", found.records, found.files, state_dir.display())];
    lines.extend(aside.map(|aside| format!("What was there is in {}.", aside.display())));
    lines.extend(match text {
        Some(_) => Some(format!("The settings are in {}.", source.path().display())),
        None if had_settings => Some("Your settings file was kept; --settings takes the backup's.".to_owned()),
        None => Some("The backup holds no keys, so give again any that you gave with /secret.".to_owned()),
    });
    terminal::say(&lines.join("\n"))
}

/// Settings from elsewhere must not send the data to another installation's folder.
fn with_our_state_dir(source: &Source, text: String) -> String {
    let ours = source.load().ok().filter(|ours| ours.show("state_dir").is_ok_and(|named| !named.is_empty()));
    let differs = |ours: &config::Settings| source.parse(&text).is_ok_and(|theirs| theirs.state_dir != ours.state_dir);
    let (Some(ours), Some(mut document)) = (ours.filter(differs), config::Document::parse(&text)) else { return text };
    document.set_text("state_dir", &ours.state_dir.to_string_lossy());
    document.to_string()
}

fn open(source: &Source, path: &Path) -> Result<Archive, Failure> {
    let file = File::open(path).map_err(Failure::cannot("open", path))?;
    let mut archive = Archive { file, passphrase: String::new() };
    if archive.is_encrypted() {
        archive.passphrase = known_passphrase(source).map_or_else(|| typed("Passphrase: "), Ok)?.expose().to_owned();
    }
    Ok(archive)
}

fn known_passphrase(source: &Source) -> Option<Secret> {
    let given = std::env::var(PASSPHRASE_VARIABLE).ok().filter(|words| !words.is_empty());
    given.map(|words| Secret::new(&words)).or_else(|| source.load().ok()?.backup.passphrase)
}

fn typed(question: &str) -> Result<Secret, Failure> {
    let words = terminal::prompt_secret(question).map(|words| Secret::new(&words));
    words.ok_or_else(|| format!("a passphrase is needed. Type it at a terminal, or set {PASSPHRASE_VARIABLE}").into())
}

fn new_passphrase(source: &Source) -> Result<Secret, Failure> {
    let (words, again) = match known_passphrase(source) {
        Some(known) => (known.clone(), known),
        None => (typed("Passphrase: ")?, typed("Again: ")?),
    };
    if words != again {
        Err("the two passphrases differ".into())
    } else if words.expose().chars().count() < config::Backup::SHORTEST_PASSPHRASE {
        Err("the passphrase must have 16 characters or more".into())
    } else {
        Ok(words)
    }
}
