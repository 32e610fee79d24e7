//! Changing the settings while the gateway runs. A change is checked first, and one that cuts us off is taken back.

mod trial;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;

pub use trial::Proof;

use super::access::Access;
use super::channels::{Channels, Fingerprint};
use super::db::{CannotSave, Db};
use super::mode::Mode;
use super::outbox::Outbox;
use crate::config::{ChangeError, Live, Overlay, Revision, Settings};
use crate::host::task;
use crate::types::Address;

/// How long new settings have to show that they work.
pub const TRIAL: Duration = Duration::from_secs(30);
const LEAVE_TAKING: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("I am still trying the last change. Send that again in half a minute.")]
    OnTrial,
    #[error("Nothing is changed. {0}")]
    Invalid(ChangeError),
    #[error("Nothing is changed: that would cut you off from me.")]
    CutsOff,
    #[error("Nothing is changed: a webhook is set in the settings file, since a wrong one would cut you off.")]
    Webhook,
    #[error("There is nothing to undo.")]
    NothingToUndo,
    #[error("{0}")]
    Unsaved(ChangeError),
    #[error(transparent)]
    Store(#[from] CannotSave),
}

/// The owner who asks for a change.
#[derive(Clone, Copy)]
pub struct Author<'a> {
    pub at: &'a Address,
    /// The overlay is saved before this message is marked as handled, so after a power cut it may come again.
    pub message: Option<Fingerprint>,
}

pub struct SettingsEditor {
    settings: Live,
    db: Rc<Db>,
    access: Rc<Access>,
    channels: Rc<Channels>,
    outbox: Rc<Outbox>,
    mode: Mode,
    trials: Cell<u32>,
    revised: Notify,
}

impl SettingsEditor {
    pub fn new(
        settings: &Live,
        db: &Rc<Db>,
        access: &Rc<Access>,
        channels: &Rc<Channels>,
        outbox: &Rc<Outbox>,
        mode: Mode,
    ) -> Rc<Self> {
        Rc::new(Self {
            settings: settings.clone(),
            db: db.clone(),
            access: access.clone(),
            channels: channels.clone(),
            outbox: outbox.clone(),
            mode,
            trials: Cell::new(0),
            revised: Notify::new(),
        })
    }

    pub fn revise(&self, revision: &Revision, by: Author) -> Result<Rc<Settings>, SettingsError> {
        let old = self.settings.get();
        if revision.keys().any(|key| key.starts_with("tools")) {
            Overlay::rehearse(&old, revision).map_err(SettingsError::Invalid)?;
        }
        self.put_in_force(Overlay::of(&old).revised(&old, revision), by)
    }

    pub fn undo(&self, by: Author) -> Result<Rc<Settings>, SettingsError> {
        self.put_in_force(Overlay::of(&self.settings.get()).undone().ok_or(SettingsError::NothingToUndo)?, by)
    }

    pub fn put_in_force(&self, mut overlay: Overlay, by: Author) -> Result<Rc<Settings>, SettingsError> {
        let (old, Author { at, message }) = (self.settings.get(), by);
        overlay.cause = message.map(|message| message.0);
        let saved = Overlay::of(&old);
        if overlay.cause.is_some() && overlay.cause == saved.cause {
            // The first try may have failed after writing the file, before it was safe or in force.
            return self.adopt(&saved, saved.settle(&old).map_err(SettingsError::Invalid)?);
        }
        // The message could not be marked as handled, so it would be obeyed again and again.
        self.db.must_work("change settings")?;
        if self.trials.get() > 0 || self.mode == Mode::Service && saved.on_trial.is_some() {
            return Err(SettingsError::OnTrial);
        }
        let new = overlay.settle(&old).map_err(SettingsError::Invalid)?;
        if !at.channel.is_console() {
            let person = at.whole_chat();
            let person = &Address::new(person.channel.service(), person.chat);
            let is_dropped = self.access.owners().contains(person) && !self.access.owners_by(&new).contains(person);
            if !new.has_channel(at.channel.service()) || is_dropped && !person.is_page_owner() {
                return Err(SettingsError::CutsOff);
            }
            // No trial can show that Telegram reaches a webhook, and one that it does not would leave us deaf.
            if new.has_new_webhook(&old) {
                return Err(SettingsError::Webhook);
            }
        }
        overlay.on_trial = (!at.channel.is_console() && !old.connects_like(&new)).then(|| at.clone());
        self.adopt(&overlay, new)
    }

    /// Resolves when the overlay has changed. It serves one waiter.
    pub async fn revised(&self) {
        self.revised.notified().await;
    }

    /// Call it once the channels follow the settings. It keeps or undoes a change from the chat that is on trial.
    pub async fn settle_overlay(self: &Rc<Self>) {
        let Some(owner) = Overlay::of(&self.settings.get()).on_trial else { return };
        let settled = || {
            let mut overlay = Overlay::of(&self.settings.get());
            overlay.on_trial = None;
            overlay
        };
        let keep = async || {
            task::spawn(self.clone().report_other_channels(owner.clone()));
            settled().save(&self.settings.get().state_dir).map_err(SettingsError::Unsaved)
        };
        let undo = |why| {
            let earlier = settled().undone().unwrap_or_default();
            self.adopt(&earlier, earlier.settle(&self.settings.get()).map_err(SettingsError::Invalid)?)?;
            self.outbox
                .say_now(&owner, format!("I could not reach you after that change ({why}), so I have undone it."));
            Ok(())
        };
        if let Err(why) = self.try_out(Proof::Reaches(&owner), TRIAL, keep, undo).await {
            tracing::error!("could not end the trial of a change of settings: {why}");
        }
    }

    /// Takes a saved file's settings. Those whom it no longer names as owners are told while they can be reached.
    pub async fn replace(&self, new: Settings) {
        let (owners, staying, old) = (self.access.owners(), self.access.owners_by(&new), self.settings.get());
        let leaving: Vec<_> = owners
            .iter()
            .filter(|it| !it.is_page_owner() && (new.channels.is_empty() || !staying.contains(it)))
            .cloned()
            .collect();
        if !leaving.is_empty() && owners.iter().any(|owner| self.channels.is_well(owner.channel)) {
            let note = "My settings file has changed, and by it you are no longer my owner here.";
            self.db.commit_or_defer(|tx| self.outbox.say_to_all(tx, &leaving, note));
            task::wait_while(LEAVE_TAKING, || !old.connects_like(&new) && self.outbox.is_sending()).await;
        }
        tracing::info!(changed = old.changed_keys(&new).join(", "), "reloaded the settings");
        self.settings.set(new);
    }

    fn adopt(&self, overlay: &Overlay, new: Settings) -> Result<Rc<Settings>, SettingsError> {
        let old = self.settings.get();
        overlay.save(&old.state_dir).map_err(SettingsError::Unsaved)?;
        tracing::info!(audit = "settings", changed = old.changed_keys(&new).join(", "), "changed from the chat");
        self.settings.set(new);
        self.revised.notify_one();
        Ok(self.settings.get())
    }
}
