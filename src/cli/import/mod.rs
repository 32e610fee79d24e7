//! `peaclaw import DIR`. Under sudo it stays root, who alone can read both the home and the service's folders.

mod records;

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{Gid, Uid, setfsgid, setfsuid};
use serde_json::json;

use super::progress::Progress;
use super::{Failure, setup, terminal};
use crate::config::{Document, Settings, Source};
use crate::host::identity;
use crate::host::lock::{Holder, Lock};
use crate::maintenance::import::{Copier, Home, ImportError, Report};
use crate::store::{Batch, Store};
use crate::types::text;
use records::Import;

#[derive(clap::Args)]
pub struct Args {
    /// OpenClaw's home, such as ~/.openclaw. It is only read
    #[arg(value_name = "DIR")]
    home: PathBuf,
    /// Say what would be carried over, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(source: &Source, Args { home, dry_run, json }: Args) -> Result<(), Failure> {
    let (mut report, path) = (Report::default(), source.path());
    let old = match fs::read(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(Failure::cannot("read", path)(error)),
        read => text::decode(&read.unwrap_or_default()),
    };
    source.parse(&old)?;
    let present = Document::parse(&old).unwrap_or_default();
    let progress = Progress::start("importing");
    let mut home = Home::open(&home, &mut report)?;
    let document = home.settings(source, present.clone(), &mut report)?;
    let settings = source.parse(&document.to_string())?;
    let state_dir = &settings.state_dir;
    if state_dir.starts_with(&home.folder) || path.starts_with(&home.folder) {
        return Err("peaclaw's settings and state must lie outside the home that is imported".into());
    }

    if !dry_run {
        identity::create(state_dir).map_err(Failure::cannot("make", state_dir))?;
    }
    let has_store = !dry_run || Store::exists(state_dir);
    let lock = || as_owner(state_dir, || Lock::acquire(state_dir, Holder::Terminal));
    let _lock = has_store.then(lock).transpose()?;
    if !dry_run && document != present {
        let copy = setup::save(path, &format!("# With the settings that `peaclaw import` found.\n{document}"));
        let copy = copy.map_err(Failure::cannot("write", path))?;
        report.carried.extend(copy.map(|copy| format!("Your earlier settings file is kept as {}.", copy.display())));
    }
    copy_files(&home, &settings, dry_run, &mut report)?;
    let store = has_store.then(|| as_owner(state_dir, || Store::open(state_dir, false))).transpose()?;
    let commit = |batch: &Batch| match store.as_ref().filter(|_| !dry_run) {
        Some(store) => Ok(as_owner(state_dir, || store.commit(batch))?),
        None => Ok(()),
    };
    let adopted = Import { settings: &settings, store: store.as_ref(), commit: &commit }.run(&home, &mut report);
    store.iter().for_each(Store::close);
    adopted?;
    drop(progress);
    terminal::say(&if json { json!(report).to_string() } else { describe(&report, dry_run) })
}

fn copy_files(home: &Home, settings: &Settings, dry: bool, report: &mut Report) -> Result<(), ImportError> {
    let copier = Copier { state_dir: &settings.state_dir, starters: &crate::agent::starters(), dry };
    for agent in &home.agents {
        let to = settings.of_agent(&agent.ours).workspace_dir();
        match agent.workspace.is_dir() {
            true => copier.copy(&agent.workspace, &to, report)?,
            false => report.leave(format!("The workspace {}: there is no such folder.", agent.workspace.display())),
        }
        if let Some(checklist) = home.checklist(agent)?
            && copier.add(&to, "HEARTBEAT.md", &checklist)?
        {
            report.carry(format!("The heartbeat's checklist of {}.", agent.theirs));
        }
    }
    let skills = home.folder.join("skills");
    if skills.is_dir() { copier.copy(&skills, &settings.skills_dir(), report) } else { Ok(()) }
}

/// What root makes in `work` belongs to the folder's owner. For anyone else this changes nothing.
fn as_owner<T>(folder: &Path, work: impl FnOnce() -> T) -> T {
    let Ok(owner) = folder.metadata() else { return work() };
    let (group, user) = (setfsgid(Gid::from_raw(owner.gid())), setfsuid(Uid::from_raw(owner.uid())));
    let outcome = work();
    setfsuid(user);
    setfsgid(group);
    outcome
}

fn describe(report: &Report, dry_run: bool) -> String {
    let list = |lines: &[String]| if lines.is_empty() { "Nothing.".to_owned() } else { lines.join("\n  ") };
    let (carried, next) = match dry_run {
        true => ("Would be carried over", "Nothing was changed."),
        false => ("Carried over", "Stop OpenClaw, since a bot answers from one place only. Then: peaclaw doctor"),
    };
    format!("{carried}:\n  {}\n\nNot carried over:\n  {}\n\n{next}", list(&report.carried), list(&report.left))
}
