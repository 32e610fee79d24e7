//! Reading an OpenClaw home: the JSON files of 2026.3.31, or the SQLite databases of 2026.9.6. Nothing in it is written.

mod config;
mod draft;
mod files;
#[cfg(any(test, fuzzing))]
#[path = "../../testing/fuzz/import.rs"]
pub mod fuzz;
mod history;
mod jobs;
mod models;
mod settings;
mod sqlite;
mod telegram;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use files::Copier;
pub use history::History;
pub use jobs::ForeignJob;

use crate::config::{Document, Source};
use crate::host::disk::{FileError, about};
use crate::store::StoreError;
use crate::types::{Address, ChannelId, MAIN_AGENT, redact, text};
use config::{Config, entries, items, take};
use sqlite::Database;

const LARGEST_JSON: u64 = 64 << 20;
/// What is read, and what is only a log, a cache or a copy.
const ACCOUNTED_FOR: [&str; 23] = [
    ".env",
    "agents",
    "cache",
    "canvas",
    "clawdbot.json",
    "completions",
    "credentials",
    "cron",
    "exec-approvals.json",
    "logs",
    "memory",
    "openclaw.json",
    "skills",
    "state",
    "tasks",
    "telegram",
    "tmp",
    "update-check.json",
    "workspace",
    "identity",
    "devices",
    "config-journal",
    "plugin-skills",
];

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("there is no readable openclaw.json in {0}")]
    NoSettings(PathBuf),
    #[error("{0}: it is over 64 MiB")]
    TooLarge(PathBuf),
    #[error("{0} is past the limit of {1} included files")]
    TooManyIncludes(PathBuf, u32),
    #[error("{0} is missing, or includes itself")]
    BadInclude(PathBuf),
    #[error("{0} holds peaclaw's own state, so it cannot be copied into it")]
    HoldsOurState(PathBuf),
    #[error("cannot copy {from} to {to}: {cause}")]
    Copy { from: PathBuf, to: PathBuf, cause: io::Error },
    #[error("this home is in SQLite, and reading it needs {0} ({1}). On Debian: apt install sqlite3 zstd")]
    NoProgram(&'static str, io::Error),
    #[error("zstd could not unpack a message")]
    Unpacking,
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Default, Serialize)]
pub struct Report {
    pub carried: Vec<String>,
    pub left: Vec<String>,
}

impl Report {
    pub fn carry(&mut self, what: String) {
        self.carried.push(redact::scrub(&text::line(&what, 2000)));
    }

    pub fn leave(&mut self, what: String) {
        let what = redact::scrub(&text::line(&what, 2000));
        self.left.extend((!self.left.contains(&what)).then_some(what));
    }
}

pub struct Agent {
    pub theirs: String,
    /// Their default agent is our `main`, whatever its name.
    pub ours: String,
    pub workspace: PathBuf,
    settings: Value,
    database: Option<Database>,
}

pub struct Home {
    pub folder: PathBuf,
    pub agents: Vec<Agent>,
    /// Known once the settings are translated.
    pub guests: Vec<(ChannelId, String)>,
    /// Likewise. Settings name no owner while their bot has no token.
    pub first_owner: Option<Address>,
    /// The Telegram accounts, likewise.
    accounts: Vec<(String, ChannelId)>,
    config: Config,
    database: Option<Database>,
}

impl Home {
    pub fn open(folder: &Path, report: &mut Report) -> Result<Self, ImportError> {
        let folder = folder.canonicalize().map_err(about(folder))?;
        let mut config = Config::read(&folder, report)?;
        let database = Database::open(&folder.join("state/openclaw.sqlite"))?;
        database.as_ref().map_or(Ok(()), |_| sqlite::has_programs())?;
        let agents = agents(&folder, &mut config)?;
        let strange = names(&folder).into_iter().filter(|name| {
            let is_workspace = agents.iter().any(|agent| agent.workspace == folder.join(name));
            !is_workspace && !ACCOUNTED_FOR.contains(&name.as_str()) && !name.contains(".json")
        });
        let strange = strange.chain(
            names(&folder.join("credentials"))
                .into_iter()
                .filter_map(|name| (!name.starts_with("telegram-")).then(|| format!("credentials/{name}"))),
        );
        strange.for_each(|name| report.leave(format!("{name} in the home: peaclaw has no use for it.")));
        for id in names(&folder.join("agents")).iter().filter(|id| agents.iter().all(|agent| agent.theirs != **id)) {
            report.leave(format!("agents/{id}: the settings name no such agent."));
        }
        Ok(Self { folder, agents, guests: Vec::new(), first_owner: None, accounts: Vec::new(), config, database })
    }

    /// `present` with the home's settings added. A key that it has already is never changed.
    pub fn settings(
        &mut self,
        source: &Source,
        present: Document,
        report: &mut Report,
    ) -> Result<Document, ImportError> {
        let mut draft = draft::Draft::new(source, present, report);
        models::translate(self, &mut draft)?;
        telegram::translate(self, &mut draft)?;
        settings::translate(self, &mut draft)?;
        Ok(draft.finish())
    }

    /// 2026.9.6 keeps the heartbeat's checklist in its database.
    pub fn checklist(&self, agent: &Agent) -> Result<Option<String>, ImportError> {
        let query = "SELECT json_array(agent_id, content) FROM cron_job_scratch JOIN cron_jobs USING (store_key, job_id) \
                     WHERE payload_kind = 'heartbeat'";
        let rows: Vec<(String, String)> = rows(&self.database, query)?;
        Ok(rows.into_iter().find(|(id, _)| *id == agent.theirs).map(|(_, checklist)| checklist))
    }

    fn our_agent(&self, theirs: Option<&str>) -> &str {
        let named = self.agents.iter().find(|agent| theirs.is_some_and(|id| id.eq_ignore_ascii_case(&agent.theirs)));
        named.map_or(MAIN_AGENT, |agent| &agent.ours)
    }
}

/// The default one first.
fn agents(home: &Path, config: &mut Config) -> Result<Vec<Agent>, ImportError> {
    let listed = items(config.take("agents.list")).into_iter();
    let mut all: Vec<_> =
        listed.filter_map(|mut agent| Some((config::word(&take(&mut agent, "id"))?, agent))).collect();
    all.extend(entries(config.take("agents.entries")));
    if all.is_empty() {
        all.push((MAIN_AGENT.to_owned(), Value::Null));
    }
    let marked = all.iter().position(|(_, agent)| agent["default"] == true);
    all.swap(0, marked.unwrap_or(0));
    let (mut agents, mut usual) = (Vec::new(), config::word(&config.take("agents.defaults.workspace")));
    for (id, mut settings) in all {
        let theirs = id.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
        let (ours, folder) = match (agents.is_empty(), theirs.as_str()) {
            (true, _) => (MAIN_AGENT, "workspace".to_owned()),
            (false, id) => (if id == MAIN_AGENT { "main-2" } else { id }, format!("workspace-{id}")),
        };
        take(&mut settings, "default");
        let named = config::word(&take(&mut settings, "workspace")).or(usual.take());
        let workspace = locate(home, &named.unwrap_or(folder));
        let database = Database::open(&home.join("agents").join(&theirs).join("agent/openclaw-agent.sqlite"))?;
        agents.push(Agent { ours: ours.to_owned(), theirs, workspace, settings, database });
    }
    Ok(agents)
}

/// Those that have the shape of `Row`.
fn rows<Row: DeserializeOwned>(database: &Option<Database>, query: &str) -> Result<Vec<Row>, ImportError> {
    let mut rows = Vec::new();
    if let Some(database) = database {
        database.each(query, &mut |row| {
            rows.extend(serde_json::from_value(row).ok());
            Ok(())
        })?;
    }
    Ok(rows)
}

/// A path from the settings, in a home that may have been copied from another host.
fn locate(home: &Path, written: &str) -> PathBuf {
    let inside = written.split_once("/.openclaw/").map(|(_, rest)| home.join(rest)).filter(|path| path.exists());
    inside.unwrap_or_else(|| written.strip_prefix("~/").map_or(home.join(written), |rest| home.with_file_name(rest)))
}

fn names(folder: &Path) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        names.insert(entry.file_name().to_string_lossy().into_owned());
    }
    names
}

/// Empty if there is no such file.
fn read_text(path: &Path) -> Result<String, ImportError> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(LARGEST_JSON + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(about(path)(error).into()),
        _ if bytes.len() as u64 > LARGEST_JSON => Err(ImportError::TooLarge(path.to_owned())),
        _ => Ok(text::decode(&bytes)),
    }
}

/// Null if there is no such file.
fn read_json(path: &Path) -> Result<Value, ImportError> {
    match read_text(path)?.trim_end() {
        "" => Ok(Value::Null),
        text => Ok(crate::skills::json5::parse(text).map_err(io::Error::other).map_err(about(path))?),
    }
}
