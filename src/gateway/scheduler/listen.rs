//! Jobs that wait for something to happen in the home. Each has a connection, on a thread of its own, for just as long
//! as it waits. A reading that fires makes its job due, and from there it is run like any other.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;

use super::deafness::{Deafness, Trouble};
use super::{ManageError, Scheduler, show, sightings};
use crate::gateway::channels::backoff;
use crate::gateway::db::Tx;
use crate::gateway::message::ChatMessage;
use crate::home::{self, Account, Fault, News, Subscription};
use crate::host::task;
use crate::net::Cancel;
use crate::schedule::{Job, JobId, Lookout, Reading, Source, Verdict};
use crate::store::StoreError;
use crate::types::{Rights, UnixMs, text};

const MOST_LISTENERS: usize = 32;
/// Home Assistant counts wrong tokens, and can ban for them. A new one is tried at once.
const AFTER_REFUSAL: Duration = Duration::from_secs(3600);
/// A connection that ends sooner was no recovery.
const STEADY: Duration = Duration::from_secs(10);

pub(super) struct Listener {
    pub job: JobId,
    pub lookout: RefCell<Lookout>,
    pub deafness: RefCell<Option<Deafness>>,
}

/// A listener's work, with the account that it was started for.
pub(super) struct Listening {
    pub listener: Rc<Listener>,
    account: Option<Account>,
    task: AbortHandle,
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Scheduler {
    /// Starts, restarts or ends a job's listener, as the stored job and the settings now have it.
    pub(super) fn follow_trigger(self: &Rc<Self>, id: JobId, job: Option<&Job>) -> Result<(), StoreError> {
        let Some(trigger) = job.and_then(Job::listens_for) else {
            self.listening.borrow_mut().remove(&id);
            return Ok(());
        };
        let (account, mut all) = (Account::of(&self.settings.get(), &trigger.source), self.listening.borrow_mut());
        let listener = match all.get(&id).filter(|old| old.listener.lookout.borrow().trigger == *trigger) {
            Some(old) if old.account == account => return Ok(()),
            Some(old) => old.listener.clone(),
            None => {
                let stored = self.db.get::<Lookout>(&id.key())?.filter(|it| it.trigger == *trigger);
                let lookout = stored.unwrap_or_else(|| Lookout::new(trigger.clone(), text::random_code(16)));
                Rc::new(Listener { job: id, lookout: RefCell::new(lookout), deafness: RefCell::default() })
            }
        };
        let task = task::spawn(self.clone().keep_listening(listener.clone(), account.clone())).abort_handle();
        all.insert(id, Listening { listener, account, task });
        Ok(())
    }

    /// Forgets a lookout that `job` has no more use for, so that nothing is made up for after a pause.
    pub(super) fn retire_lookout(self: &Rc<Self>, tx: &mut Tx, id: JobId, job: Option<&Job>) {
        let Ok(Some(Lookout { trigger, queue, .. })) = tx.get(&id.key()) else { return };
        if job.and_then(Job::listens_for) == Some(&trigger) {
            return;
        }
        tx.delete::<Lookout>(&id.key());
        tx.then(self, move |scheduler| {
            scheduler.listening.borrow_mut().remove(&id);
            if let Some(Account::Broker(broker)) = Account::of(&scheduler.settings.get(), &trigger.source) {
                let client = scheduler.client.clone();
                drop(task::blocking(move || drop(home::mqtt::drop_queue(&client, &broker, &queue))));
            }
        });
    }

    pub(super) fn vet_trigger(&self, job: &Job) -> Result<(), ManageError> {
        let Some(trigger) = job.schedule.trigger() else { return Ok(()) };
        if job.maker.rights != Rights::Owner {
            return Err(ManageError::HomeIsOwners);
        }
        if job.listens_for().is_none() {
            return Ok(());
        }
        let mut others = 0;
        self.db.each(&mut |it: Job| others += usize::from(it.id != job.id && it.listens_for().is_some()))?;
        match (Account::of(&self.settings.get(), &trigger.source), &trigger.source) {
            (None, Source::Topic(_)) => Err(ManageError::NoBroker),
            (None, _) => Err(ManageError::NoHomeAssistant),
            _ if others < MOST_LISTENERS => Ok(()),
            _ => Err(ManageError::TooMany { limit: MOST_LISTENERS, whose: "that watch the home" }),
        }
    }

    pub(super) fn last_reading(&self, id: JobId) -> Option<Reading> {
        let all = self.listening.borrow();
        let listener = &all.get(&id).filter(|it| it.listener.deafness.borrow().is_none())?.listener;
        listener.lookout.borrow().last.clone()
    }

    async fn keep_listening(self: Rc<Self>, listener: Rc<Listener>, account: Option<Account>) {
        let Some(account) = account else { return self.go_deaf(&listener, Trouble::NotSetUp, "") };
        let mut failures = 0;
        loop {
            let (start, fault) = (Instant::now(), self.connection(&listener, &account).await);
            let (trouble, pause) = match fault {
                Fault::LoginRefused(_) => (Trouble::LoginRefused, AFTER_REFUSAL),
                Fault::Forbidden(_) => (Trouble::Forbidden, AFTER_REFUSAL),
                Fault::Net(_) | Fault::Broken(_) => {
                    failures = if start.elapsed() < STEADY { failures + 1 } else { 1 };
                    (Trouble::Unreachable, backoff(failures))
                }
            };
            self.go_deaf(&listener, trouble, &fault.to_string());
            tokio::time::sleep(pause).await;
        }
    }

    /// Follows one connection to its end.
    async fn connection(self: &Rc<Self>, listener: &Listener, account: &Account) -> Fault {
        let Lookout { trigger, queue, cursor, .. } = listener.lookout.borrow().clone();
        let (wanted, cancel) = (Subscription { account: account.clone(), trigger, queue, cursor }, Cancel::default());
        let (_guard, client, (sender, mut heard)) = (cancel.on_drop(), self.client.clone(), mpsc::channel(1));
        let listen = move || {
            let fault = home::listen(&client, &wanted, &cancel, &mut |news| {
                let (done, stored) = oneshot::channel();
                let _ = sender.blocking_send(Ok((news, done)));
                stored.blocking_recv().map_err(|_| Fault::Broken(String::new()))
            });
            let _ = sender.blocking_send(Err(fault));
        };
        // If there is no thread to be had, nothing is heard, as when a connection ends.
        let _ = std::thread::Builder::new().name("home".to_owned()).spawn(listen);
        let mut is_live = false;
        let fault = loop {
            // Until what was missed has been heard, a condition may only seem to last.
            let ripe = listener.lookout.borrow().ripe_at().filter(|_| is_live).map(|at| at.since(UnixMs::now()));
            let overdue = listener.deafness.borrow().as_ref().and_then(|it| it.told_in(Instant::now()));
            let wait = ripe.into_iter().chain(overdue).min().unwrap_or(Duration::MAX);
            match tokio::time::timeout(wait, heard.recv()).await {
                Ok(Some(Ok((news, done)))) => {
                    is_live |= matches!(news, News::Listening);
                    self.take_news(listener, news).await;
                    let _ = done.send(());
                }
                Ok(Some(Err(fault))) => break fault,
                Ok(None) => break Fault::Broken("I cannot start a thread".to_owned()),
                Err(_) if ripe == Some(wait) => self.ripen(listener, UnixMs::now()).await,
                Err(_) => self.tell_of_deafness(listener),
            }
        };
        if is_live {
            listener.lookout.borrow_mut().lose_touch();
        }
        fault
    }

    async fn take_news(self: &Rc<Self>, listener: &Listener, news: News) {
        let reading = match news {
            News::Reading(reading) => reading,
            News::NoSuchEntity => return self.go_deaf(listener, Trouble::NoSuchEntity, ""),
            News::Listening => {
                if !matches!(self.db.get::<Lookout>(&listener.job.key()), Ok(Some(_))) {
                    self.store(listener, Verdict::Noted).await;
                }
                return self.hear_again(listener, false);
            }
        };
        self.ripen(listener, reading.at).await;
        let verdict = listener.lookout.borrow_mut().hear(reading);
        if verdict != Verdict::Unusable {
            self.hear_again(listener, true);
        } else if listener.lookout.borrow().needs_every_reading() {
            self.go_deaf(listener, Trouble::NoReading, "");
        } else {
            self.hear_again(listener, false);
        }
        if !matches!(verdict, Verdict::Nothing | Verdict::Unusable) {
            self.store(listener, verdict).await;
        }
    }

    async fn ripen(self: &Rc<Self>, listener: &Listener, now: UnixMs) {
        let ripe = || listener.lookout.borrow_mut().ripe(now);
        while let Some(reading) = ripe() {
            self.store(listener, Verdict::Fires(reading)).await;
        }
    }

    /// Stores the lookout in one commit with what follows from `verdict`. While a run waits anyway, that rides on the
    /// run's own commit, so a sensor that flaps costs no more writes than runs.
    async fn store(self: &Rc<Self>, listener: &Listener, verdict: Verdict) {
        let key = listener.job.key();
        let run_waits = matches!(self.db.get::<Job>(&key), Ok(Some(job)) if job.has_fired());
        if let Verdict::Fires(reading) = &verdict {
            listener.lookout.borrow_mut().sight(reading.clone(), run_waits);
        }
        let write = |tx: &mut Tx| {
            let lookout = listener.lookout.borrow();
            let mut job = match tx.get::<Job>(&key) {
                Ok(Some(job)) if job.listens_for() == Some(&lookout.trigger) => job,
                Ok(_) => return,
                Err(error) => return tx.spoil(error),
            };
            tx.put(&key, &*lookout);
            if verdict == Verdict::AlreadySo {
                let (zone, title) = (&self.settings.get().timezone, show::title(&job));
                let note = ChatMessage::from(format!("What {title} waits for is so already."));
                let note = note.and(sightings::in_words(&lookout.trigger, lookout.last.as_slice(), 0, zone));
                let note = note.plain("It comes when that has ended and happens again.");
                self.tell_maker(tx, &job, show::with_buttons(note, &job));
            } else if matches!(verdict, Verdict::Fires(_)) && !job.has_fired() {
                job.fire(UnixMs::now());
                self.save(tx, &job);
            }
        };
        if run_waits { self.db.defer(write) } else { self.db.commit_patiently(&write).await }
    }
}
