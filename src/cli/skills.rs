//! `peaclaw skills`. It works on the folders, so it needs no gateway, and a running one sees the result at once.

use std::path::Path;

use serde_json::{Value, json};

use super::{Failure, link, terminal};
use crate::config::{Settings, Source};
use crate::net::Cancel;
use crate::skills::hub::{self, ClawHub, Listing, RegistryError};
use crate::skills::install::{self, Candidate, Origin};
use crate::skills::{self, Bundle, Library, SkillError};
use crate::types::MAIN_AGENT;
use crate::workspace::Workspace;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
    /// Whose skills
    #[arg(long, global = true, value_name = "ID", default_value = MAIN_AGENT)]
    agent: String,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Show every skill, and why it is off if it is
    List,
    /// Show one skill
    Info { name: String },
    /// Scan every skill and show what needs attention. Fails if one cannot be loaded
    Check,
    /// Search ClawHub
    Search { query: Vec<String> },
    /// Review a skill and install it. Nothing is run
    Install {
        /// A folder, a ZIP or tar archive, or a name on ClawHub such as @publisher/weather
        skill: String,
        /// The version on ClawHub [default: the latest]
        #[arg(long)]
        version: Option<String>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Install the latest version of one or all skills from ClawHub
    Update {
        name: Option<String>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Delete an installed skill
    #[command(alias = "uninstall")]
    Remove { name: String },
}

#[derive(Clone, Copy, clap::Args)]
struct Consent {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Go on although the scan found a danger, or with --yes although ClawHub finds it suspicious
    #[arg(long)]
    force: bool,
}

pub fn run(source: &Source, Args { verb, agent, json }: Args) -> Result<(), Failure> {
    // First, since loading the settings gives up root.
    let local = match &verb {
        Some(Verb::Install { skill, .. }) if !hub::is_name(skill) || Path::new(skill).exists() => Some(read(skill)?),
        _ => None,
    };
    let settings = link::settings(source)?;
    if !settings.agents.has(&agent) {
        return Err(format!("there is no agent called {agent} in the settings").into());
    }
    let settings = &settings.of_agent(&agent);
    skills::unpack(settings);
    let (library, hub) = (Library::load(settings), ClawHub { settings, cancel: &Cancel::default() });
    let print = |text: String, facts: Value| terminal::say(&if json { facts.to_string() } else { text });
    let done = |text: String| print(text.clone(), json!({ "done": text }));
    let from_hub = |name: &str, version: Option<&str>, consent| {
        let candidate = match hub.candidate(name, version) {
            Err(SkillError::Registry(RegistryError::Ambiguous(listings))) if terminal::is_interactive() => {
                hub.candidate(&choose(&listings).ok_or(NotInstalled::Declined)?.name, version)
            }
            candidate => candidate,
        };
        put(settings, candidate?, name, consent)
    };
    match verb.unwrap_or(Verb::List) {
        Verb::List => print(library.list(), library.to_json()),
        Verb::Info { name } => print(library.find(&name)?.info(), library.find(&name)?.to_json()),
        Verb::Check => {
            print(library.check(), library.to_json())?;
            if library.is_sound() { Ok(()) } else { Err(Failure::said(1)) }
        }
        Verb::Search { query } => {
            let hits = hub.search(&query.join(" "))?;
            print(hub::describe(&hits), json!(hits))
        }
        Verb::Install { skill, version, consent } => done(match local {
            Some((bundle, path)) => {
                let candidate = Candidate::review(settings, bundle, Origin::Path(path.clone()), skills::stem(&path))?;
                put(settings, candidate, &path, consent)?
            }
            None => from_hub(&skill, version.as_deref(), consent)?,
        }),
        Verb::Update { name: Some(name), consent } => done(from_hub(&library.registry_name(&name)?, None, consent)?),
        Verb::Update { name: None, consent } => {
            let names = library.registry_names();
            let outcomes = names.iter().map(|name| {
                from_hub(name, None, consent).inspect_err(|why| terminal::note(&format!("{name}: {why}"))).ok()
            });
            let updated: Vec<_> = outcomes.flatten().collect();
            done(if names.is_empty() { "No skill came from the registry.".to_owned() } else { updated.join("\n") })?;
            if updated.len() == names.len() { Ok(()) } else { Err(Failure::said(1)) }
        }
        Verb::Remove { name } => done(install::remove(settings, &name)?),
    }
}

/// With its full path.
fn read(path: &str) -> Result<(Bundle, String), SkillError> {
    let read = Path::new(path).canonicalize().and_then(|real| {
        let folder = real.parent().filter(|_| !real.is_dir()).unwrap_or(&real);
        let inner = real.strip_prefix(folder).unwrap_or(&real).to_string_lossy();
        Ok((Bundle::open(&Workspace::existing(folder)?, &inner)?, real.to_string_lossy().into_owned()))
    });
    read.map_err(|cause| SkillError::Disk { attempt: format!("install {path}"), cause })
}

fn choose(listings: &[Listing]) -> Option<&Listing> {
    terminal::forget_typeahead();
    terminal::note("Several publishers have a skill of that name:");
    (1..).zip(listings).for_each(|(number, listing)| terminal::note(&format!("{number}. {listing}")));
    let answer = terminal::prompt("Which one? ")?;
    (1..).zip(listings).find(|(number, it)| answer.parse() == Ok(*number) || answer == it.name).map(|(_, it)| it)
}

#[derive(Debug, thiserror::Error)]
pub enum NotInstalled {
    #[error("Not installed, because of the danger. If you have read it and trust it, add --force.")]
    Dangerous,
    #[error("Not installed, since there is no terminal to ask at. Add --yes to agree.")]
    NobodyToAsk,
    #[error("Not installed.")]
    Declined,
    #[error("Another install came between. Try again.")]
    Superseded,
    #[error(transparent)]
    Failed(#[from] SkillError),
}

fn put(
    settings: &Settings,
    candidate: Option<Candidate>,
    given: &str,
    consent: Consent,
) -> Result<String, NotInstalled> {
    let Some(candidate) = candidate else { return Ok(format!("{given} is up to date.")) };
    terminal::forget_typeahead();
    terminal::note(&candidate.summary);
    if (candidate.dangerous || (candidate.suspicious && consent.yes)) && !consent.force {
        return Err(NotInstalled::Dangerous);
    }
    if !consent.yes && !terminal::is_interactive() {
        return Err(NotInstalled::NobodyToAsk);
    }
    let agrees =
        || terminal::prompt("Install? (y/n) ").is_some_and(|word| ["y", "yes"].contains(&&*word.to_lowercase()));
    if !consent.yes && !agrees() {
        return Err(NotInstalled::Declined);
    }
    Ok(install::decide(settings, &candidate.offer(settings)?, true).ok_or(NotInstalled::Superseded)??)
}
