//! Scheduled backups, those that an owner asks for, and the snapshot that the terminal asks for.

mod offer;

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use super::access::Access;
use super::db::Db;
use super::message::ChatMessage;
use super::outbox::{Outbox, Outgoing};
use super::sessions::Sessions;
use crate::appliance::{Drive, DriveError};
use crate::channel::{Fault, Post};
use crate::config::Live;
use crate::host::task;
use crate::maintenance::backup::{self, Backup, Scope, Spool};
use crate::store::{self, Key, Kind, Record, StoreError};
use crate::types::transcript::ChatEvent;
use crate::types::{Act, FileForm, OpenFile, UnixMs};

const RETRY: Duration = Duration::from_secs(6 * 3600);
/// The clock may be set meanwhile, as it is after each boot of a board without a battery.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);
const LARGEST_FOR_A_CHAT: u64 = 50 << 20;
const AFTER_DAMAGE: &str = "My store was damaged, so this backup and later ones lack whatever was lost then. Keep the \
                            last earlier backup, which has it.";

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
        self.tried.map_or(Duration::ZERO, |tried| pause.saturating_sub(now.apart(tried)))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("Backups are off. Send /backup in your chat with me to turn them on.")]
    NoPassphrase,
    #[error("A backup is being made already.")]
    Busy,
    #[error("cannot copy the store: {0}")]
    Snapshot(io::Error),
    #[error("cannot write in {}: {error}. Is the drive mounted, and may the service write there?", folder.display())]
    Folder { folder: PathBuf, error: io::Error },
    #[error(transparent)]
    Drive(#[from] DriveError),
    #[error("it is over the 50 MB that a chat takes. Ask me to clear out large files, or to keep backups on a drive.")]
    TooLarge,
    #[error("there is no owner to send it to.")]
    NoOwner,
    #[error("{0}")]
    Unsent(Fault),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl BackupError {
    fn in_a_chat(&self) -> ChatMessage {
        let why = match self {
            Self::Folder { .. } => "I cannot write to the backup drive. Check that it is plugged in and has room.",
            Self::Drive(DriveError::Unusable(_) | DriveError::Unwritable(_)) => "I cannot write to the USB drive.",
            Self::Drive(plain) => &plain.to_string(),
            Self::TooLarge => "it is over the 50 MB that a chat takes. Ask me to clear out my biggest files.",
            Self::Unsent(Fault::Refused(why)) => &format!("I could not send it to you. {why}"),
            Self::Unsent(_) | Self::NoOwner => "I could not send it to you.",
            Self::NoPassphrase | Self::Busy => return self.to_string().into(),
            _ => "I could not write it. My disk may be full.",
        };
        let exact = self.to_string();
        let message = ChatMessage::from(format!("The backup failed: {why}")).button("Try again", "/backup");
        let message = message.details(if exact == why { "" } else { &exact });
        if matches!(self, Self::Drive(_)) {
            message.button("Use another drive, or none", "/backup drive")
        } else {
            message
        }
    }
}

pub struct Backups {
    settings: Live,
    db: Rc<Db>,
    sessions: Rc<Sessions>,
    access: Rc<Access>,
    outbox: Rc<Outbox>,
    timer: RefCell<Option<JoinHandle<()>>>,
    busy: Cell<bool>,
    /// The store may be unable to take it, and a full disk must not bring a try each hour.
    history: RefCell<Option<History>>,
    /// The latest, until the next start.
    for_the_page: RefCell<Option<OpenFile>>,
}

impl Backups {
    pub fn new(
        settings: &Live,
        db: &Rc<Db>,
        sessions: &Rc<Sessions>,
        access: &Rc<Access>,
        outbox: &Rc<Outbox>,
    ) -> Rc<Self> {
        Rc::new(Self {
            settings: settings.clone(),
            db: db.clone(),
            sessions: sessions.clone(),
            access: access.clone(),
            outbox: outbox.clone(),
            timer: RefCell::default(),
            busy: Cell::new(false),
            history: RefCell::default(),
            for_the_page: RefCell::default(),
        })
    }

    /// Starts one for an owner, who is told how it went.
    pub fn start(self: &Rc<Self>) -> Result<(), BackupError> {
        self.settings.get().backup.passphrase.as_ref().ok_or(BackupError::NoPassphrase)?;
        if self.busy.replace(true) {
            return Err(BackupError::Busy);
        }
        task::spawn(self.clone().back_up(true));
        Ok(())
    }

    /// The same, after any that is under way.
    pub fn start_next(self: &Rc<Self>) {
        if let Err(BackupError::Busy) = self.start() {
            let backups = self.clone();
            task::spawn(async move {
                task::wait_while(LONGEST_SLEEP, || backups.busy.get()).await;
                backups.start().ok();
            });
        }
    }

    /// With no backups scheduled, there is no timer.
    pub fn follow_settings(self: &Rc<Self>) {
        let (backups, settings) = (self.clone(), self.settings.get());
        let wanted = settings.backup.passphrase.is_some() && !settings.backup.every.is_zero();
        let keep_time = async move {
            loop {
                let wait = backups.history().wait(settings.backup.every, UnixMs::now());
                let has_place = settings.backup.drive.is_some() || settings.backup.folder.is_some();
                let nowhere = !has_place && backups.access.owners().is_empty();
                if wait.is_zero() && !nowhere && !backups.busy.replace(true) {
                    // A task of its own, which a change of the settings does not cut off.
                    task::spawn(backups.clone().back_up(false));
                }
                tokio::time::sleep(if wait.is_zero() { LONGEST_SLEEP } else { wait.min(LONGEST_SLEEP) }).await;
            }
        };
        if let Some(old) = self.timer.replace(wanted.then(|| task::spawn(keep_time))) {
            old.abort();
        }
    }

    pub fn history(&self) -> History {
        let known = self.history.borrow().clone();
        known.or_else(|| self.db.get(&Key::default()).ok().flatten()).unwrap_or_default()
    }

    /// The backup of this name, if it waits to be downloaded.
    pub fn waiting(&self, name: &str) -> Option<OpenFile> {
        self.for_the_page.borrow().clone().filter(|file| file.name == name)
    }

    /// Copies the store into `spool`.
    pub async fn snapshot(&self, spool: io::Result<File>) -> Result<File, BackupError> {
        let snapshot = self.db.snapshot()?;
        let write = move || spool.and_then(|mut file| snapshot.write(&mut file).map(|()| file));
        task::blocking(write).await.flatten().map_err(BackupError::Snapshot)
    }

    fn record(&self, history: &History, news: Option<ChatMessage>) {
        self.history.replace(Some(history.clone()));
        self.db.commit_or_defer(|tx| {
            tx.put(&Key::default(), history);
            let Some(news) = news else { return };
            for session in self.outbox.sessions_of(&self.access.owners()) {
                tx.record(
                    &session,
                    ChatEvent::ForModel(format!("Of a backup, the owner was told: {}", news.text_with_details())),
                );
            }
            self.outbox.tell_owners(tx, news);
        });
    }

    /// The try is recorded first, so that one which kills the gateway is not repeated at each start.
    async fn back_up(self: Rc<Self>, asked: bool) {
        let now = UnixMs::now();
        let before = History { tried: Some(now), ..self.history() };
        self.record(&before, None);
        match self.make(now).await {
            Ok((news, notable)) => {
                let after_damage = before.made < store::times_damaged(&self.settings.get().state_dir).into_iter().max();
                let news = if after_damage { format!("{news}\n{AFTER_DAMAGE}") } else { news };
                let is_told = asked || notable || after_damage || before.problem.is_some();
                self.record(&History { made: Some(now), problem: None, ..before }, is_told.then(|| news.into()));
            }
            Err(why) => {
                tracing::error!("the backup failed: {why}");
                let problem = Some(why.to_string());
                let news = (asked || problem != before.problem).then(|| why.in_a_chat());
                self.record(&History { problem, ..before }, news);
            }
        }
        self.busy.set(false);
    }

    /// What can be said of it, and whether that is worth saying unasked.
    async fn make(&self, now: UnixMs) -> Result<(String, bool), BackupError> {
        let settings = (*self.settings.get()).clone();
        let passphrase = settings.backup.passphrase.clone().ok_or(BackupError::NoPassphrase)?;
        let records = self.snapshot(Spool::unnamed(&settings.state_dir)).await?;
        let write = move || {
            let name = Backup::file_name(now);
            let whole =
                Backup { settings: &settings, records: &records, scope: Scope::Whole, passphrase: Some(&passphrase) };
            let keep = settings.backup.keep as usize;
            if let Some(id) = &settings.backup.drive {
                let folder = Drive::borrow(id)?;
                let missed = backup::to_folder(&whole, &folder.path(), &name, keep).map_err(DriveError::from)?;
                let news = "The backup is on the USB drive, which is safe to pull out. Only your passphrase opens it.";
                return Ok((news.to_owned(), missed, None));
            } else if let Some(folder) = &settings.backup.folder {
                let written = backup::to_folder(&whole, folder, &name, keep);
                let missed = written.map_err(|error| BackupError::Folder { folder: folder.clone(), error })?;
                return Ok((format!("Saved {name} in {}.", folder.display()), missed, None));
            }
            let mut file = Spool::unnamed(&settings.state_dir)?;
            let missed = Backup { scope: Scope::Light, ..whole }.write(&mut file)?;
            let news = "That file is my backup: notes, conversations, reminders, settings and keys. Only your passphrase opens it.";
            Ok::<_, BackupError>((news.to_owned(), missed, Some(OpenFile::new(&name, file)?)))
        };
        let (news, missed, file) = task::blocking(write).await??;
        let notable = file.is_some() || !missed.is_empty();
        if let Some(file) = file {
            self.send(file).await?;
        }
        Ok(([&[news], missed.as_slice()].concat().join("\n"), notable))
    }

    /// It has no outbox row, since the file has no name to outlast a restart by. The schedule tries again.
    async fn send(&self, file: OpenFile) -> Result<(), BackupError> {
        if file.size > LARGEST_FOR_A_CHAT {
            return Err(BackupError::TooLarge);
        }
        let (speaker, path) = (self.sessions.terminal_caller().into(), file.name.clone());
        let post = Post {
            file: Some(file),
            ..Post::new(Act::File { speaker, path, form: FileForm::Document }, String::new())
        };
        let mut outcome = Err(BackupError::NoOwner);
        for owner in self.access.owners() {
            if owner.is_page_owner() {
                self.for_the_page.replace(post.file.clone());
                let row = Outgoing::new(&owner, post.act.clone(), Default::default());
                self.db.commit_or_defer(|tx| _ = self.outbox.post(tx, row));
                return Ok(());
            }
            let sent = self.outbox.attempt_patiently(&owner, &post).await;
            outcome = outcome.or(sent.map(drop).map_err(BackupError::Unsent));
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
