//! Scheduled backups, `/backup`, and the snapshot that the terminal asks for.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use super::change::Change;
use super::commands::{Invocation, Reply};
use super::control::Report;
use super::{Gateway, Mode};
use crate::channel::Post;
use crate::host::task;
use crate::maintenance::backup::{self, Backup, Scope, Spool};
use crate::store::{self, Key, Kind, Record};
use crate::types::{Act, FileForm, OpenFile, UnixMs};

const RETRY: Duration = Duration::from_secs(6 * 3600);
/// The clock may be set meanwhile, as it is after each boot of a board without a battery.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);
const LARGEST_FOR_A_CHAT: u64 = 50 << 20;
const NO_PASSPHRASE: &str = "Backups are off. Make up a passphrase of 16 characters or more, write it down somewhere \
                             safe, and send /secret backup.passphrase followed by it.";
const AFTER_DAMAGE: &str = "My store was damaged, so this backup and later ones lack the conversations, jobs and \
                            guests from before that. Keep the last earlier backup, which has them.";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History {
    tried: Option<UnixMs>,
    pub made: Option<UnixMs>,
    /// Why the last try failed.
    pub problem: Option<String>,
}

impl Record for History {
    const KIND: Kind = Kind::Backup;
}

impl History {
    fn wait(&self, every: Duration, now: UnixMs) -> Duration {
        let pause = if self.made == self.tried { every } else { every.min(RETRY) };
        // A try in the future is one that the clock has jumped back over.
        self.tried.map_or(Duration::ZERO, |tried| pause.saturating_sub(now.since(tried).max(tried.since(now))))
    }
}

#[derive(Default)]
pub struct Backups {
    timer: RefCell<Option<JoinHandle<()>>>,
    busy: Cell<bool>,
    /// The store may be unable to take it, and a full disk must not bring a try each hour.
    history: RefCell<Option<History>>,
}

pub fn command(Invocation { gateway, caller, .. }: Invocation) -> Reply {
    if gateway.mode != Mode::Service {
        return Err("The gateway is not running. Use `peaclaw backup create`.".to_owned());
    }
    gateway.settings().backup.passphrase.as_ref().ok_or(NO_PASSPHRASE)?;
    if gateway.backups.busy.replace(true) {
        return Err("A backup is being made already.".to_owned());
    }
    tracing::info!(audit = "backup", sender = caller.sender.id, "an owner asked for a backup");
    task::spawn(gateway.clone().back_up(true));
    Ok("Making a backup.".to_owned())
}

impl Gateway {
    /// Takes up the settings for backups. With none scheduled, there is no timer.
    pub fn schedule_backups(self: &Rc<Self>) {
        let (gateway, settings) = (self.clone(), self.settings());
        let every = settings.backup.every;
        let keep_time = async move {
            loop {
                let wait = gateway.backup_history().wait(every, UnixMs::now());
                let nowhere = settings.backup.folder.is_none() && gateway.owners().is_empty();
                if wait.is_zero() && !nowhere && !gateway.backups.busy.replace(true) {
                    // A task of its own, which a change of the settings does not cut off.
                    task::spawn(gateway.clone().back_up(false));
                }
                tokio::time::sleep(if wait.is_zero() { LONGEST_SLEEP } else { wait.min(LONGEST_SLEEP) }).await;
            }
        };
        let wanted = self.settings().backup.passphrase.is_some() && !every.is_zero();
        if let Some(old) = self.backups.timer.replace(wanted.then(|| task::spawn(keep_time))) {
            old.abort();
        }
    }

    pub(super) fn backup_history(&self) -> History {
        let known = self.backups.history.borrow().clone();
        known.or_else(|| self.store.get(&Key::default()).ok().flatten()).unwrap_or_default()
    }

    fn record_backup(self: &Rc<Self>, history: &History, mut change: Change) {
        self.backups.history.replace(Some(history.clone()));
        change.batch.put(&Key::default(), history);
        self.commit_or_owe(change);
    }

    /// Fills the spool that a terminal command has made.
    pub(super) async fn snapshot_for_terminal(self: &Rc<Self>, code: &str) -> Result<Report, String> {
        self.snapshot(Spool::claim(&self.settings().state_dir, code)).await?;
        Ok(Report { text: "Copied.".to_owned(), json: true.into() })
    }

    async fn snapshot(self: &Rc<Self>, spool: io::Result<File>) -> Result<File, String> {
        // For what is owed. A store that cannot be written is all the more worth saving.
        self.commit(Change::default()).ok();
        let snapshot = self.store.snapshot()?;
        let write = move || spool.and_then(|mut file| snapshot.write(&mut file).map(|()| file));
        let written = task::blocking(write).await.flatten();
        written.map_err(|error| format!("cannot copy the store: {error}"))
    }

    /// The try is recorded first, so that one which kills the gateway is not repeated at each start.
    async fn back_up(self: Rc<Self>, asked: bool) {
        let now = UnixMs::now();
        let mut history = History { tried: Some(now), ..self.backup_history() };
        self.record_backup(&history, Change::default());

        let mut outcome = self.make_backup(now).await;
        // The history was lost with the store, so this is the first since.
        if let (Ok((news, notable)), None) = (&mut outcome, history.made)
            && !store::times_damaged(&self.settings().state_dir).is_empty()
        {
            (*news, *notable) = (format!("{news}\n{AFTER_DAMAGE}"), true);
        }
        let news = match &outcome {
            Ok((news, notable)) => (asked || *notable || history.problem.is_some()).then(|| news.clone()),
            Err(why) => {
                tracing::error!("the backup failed: {why}");
                let is_new = history.problem.as_ref() != Some(why);
                (asked || is_new).then(|| format!("The backup failed: {why}"))
            }
        };
        history.problem = outcome.err();
        history.made = if history.problem.is_none() { Some(now) } else { history.made };
        let mut change = Change::default();
        if let Some(news) = news {
            self.tell_owners(&news, &mut change);
        }
        self.record_backup(&history, change);
        self.backups.busy.set(false);
    }

    /// What can be said of it, and whether that is worth saying unasked.
    async fn make_backup(self: &Rc<Self>, now: UnixMs) -> Result<(String, bool), String> {
        let settings = (*self.settings()).clone();
        let passphrase = settings.backup.passphrase.clone().ok_or(NO_PASSPHRASE)?;
        let records = self.snapshot(Spool::unnamed(&settings.state_dir)).await?;
        let write = move || {
            let name = Backup::file_name(now);
            let whole =
                Backup { settings: &settings, records: &records, scope: Scope::Whole, passphrase: Some(&passphrase) };
            if let Some(folder) = &settings.backup.folder {
                let written = backup::to_folder(&whole, folder, &name, settings.backup.keep as usize);
                let at = folder.display();
                let missed = written.map_err(|error| {
                    format!("cannot write in {at}: {error}. Is the drive mounted, and may the service write there?")
                })?;
                return Ok((format!("Saved {name} in {at}."), missed, None));
            }
            let spooled = Spool::unnamed(&settings.state_dir).and_then(|mut file| {
                Ok((Backup { scope: Scope::Light, ..whole }.write(&mut file)?, OpenFile::new(&name, file)?))
            });
            let (missed, file) = spooled.map_err(|error| error.to_string())?;
            let news = "That file is my backup, with my settings and keys. Only your passphrase opens it.";
            Ok::<_, String>((news.to_owned(), missed, Some(file)))
        };
        let (news, missed, file) = task::blocking(write).await.map_err(|error| error.to_string())??;
        let notable = file.is_some() || !missed.is_empty();
        if let Some(file) = file {
            self.send_backup(file).await?;
        }
        Ok(([&[news], missed.as_slice()].concat().join("\n"), notable))
    }

    /// Not through the outbox, since the file has no name to outlast a restart by. The schedule tries again.
    async fn send_backup(&self, file: OpenFile) -> Result<(), String> {
        if file.size > LARGEST_FOR_A_CHAT {
            return Err("it is over the 50 MB that a chat takes. Clear out the workspace, or set backup.folder.".into());
        }
        let act =
            Act::File { speaker: self.terminal_caller().into(), path: file.name.clone(), form: FileForm::Document };
        let post = Post { file: Some(file), ..Post::new(act, String::new()) };
        let mut outcome = Err("there is no owner to send it to.".to_owned());
        for owner in self.owners() {
            let sent = self.attempt(&owner, Some(post.clone())).await;
            outcome = outcome.or(sent.map(drop).map_err(|fault| fault.to_string()));
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_try_is_repeated_sooner_and_a_wrong_clock_does_not_stop_backups() {
        let (at, hours) = (|hours: i64| UnixMs(hours * 3_600_000), |hours: u64| Duration::from_secs(hours * 3600));
        let wait = |tried, made, now| {
            History { tried: Some(at(tried)), made: Some(at(made)), problem: None }.wait(hours(24), at(now))
        };
        assert_eq!([wait(10, 10, 11), wait(10, 10, 34)], [hours(23), hours(0)]);
        assert_eq!(wait(40, 10, 41), hours(5));
        assert_eq!(wait(9000, 9000, 11), hours(0));
    }
}
