//! Storing the conversations, jobs and guests of an OpenClaw home, while no gateway runs.

use serde::{Deserialize, Serialize};

use crate::agent::Conversation;
use crate::config::Settings;
use crate::gateway::add_guest;
use crate::maintenance::import::{ForeignJob, History, Home, ImportError, Report};
use crate::schedule::{Job, JobId};
use crate::store::{Batch, Key, Kind, Record, Store, transcript};
use crate::types::{Address, Caller, Place, Rights, Sender, SessionKey, UnixMs, text};

/// Marks what has been imported, so that a second import neither doubles it nor brings back what was deleted since.
#[derive(Serialize, Deserialize)]
struct Imported;

impl Record for Imported {
    const KIND: Kind = Kind::Imported;
}

pub struct Import<'a> {
    pub settings: &'a Settings,
    /// Absent in a dry run that has none to look at.
    pub store: Option<&'a Store>,
    pub commit: &'a dyn Fn(&Batch) -> Result<(), ImportError>,
}

impl Import<'_> {
    pub fn run(&self, home: &Home, report: &mut Report) -> Result<(), ImportError> {
        for (channel, id) in &home.guests {
            if let Some(mut batch) = self.first_time(&format!("guest {channel} {id}"))? {
                add_guest(&mut batch, *channel, id);
                (self.commit)(&batch)?;
                report.carry(format!("The user {id}, as a guest."));
            }
        }
        for job in home.jobs(report)? {
            self.job(&job, home, report)?;
        }
        home.each_history(report, &mut |key, history, report| self.conversation(key, history, report))
    }

    /// A batch that marks it, unless it is marked.
    fn first_time(&self, what: &str) -> Result<Option<Batch>, ImportError> {
        let mut batch = Batch::default();
        batch.put(&Key::name(what), &Imported);
        Ok((!self.has::<Imported>(&Key::name(what))?).then_some(batch))
    }

    fn has<R: Record>(&self, key: &Key) -> Result<bool, ImportError> {
        Ok(self.store.map(|store| store.get::<R>(key)).transpose()?.flatten().is_some())
    }

    fn job(&self, job: &ForeignJob, home: &Home, report: &mut Report) -> Result<(), ImportError> {
        let Some(mut batch) = self.first_time(&format!("job {}", job.id))? else { return Ok(()) };
        let mut number = text::fingerprint(&job.id) as u32;
        while self.has::<Job>(&JobId::from_random(number).key())? {
            number = number.wrapping_add(1);
        }
        let (id, zone) = (JobId::from_random(number), &self.settings.timezone);
        match Job::from_fields(id, &self.maker(&job.agent, home), &job.fields, UnixMs::now(), zone) {
            Ok(ours) => {
                batch.put(&id.key(), &ours);
                (self.commit)(&batch)?;
                report.carry(format!("The job {}.", job.name));
            }
            Err(why) => report.leave(format!("The job {}: {why}", job.name)),
        }
        Ok(())
    }

    /// Only owners make jobs in OpenClaw, and it does not say which.
    fn maker(&self, agent: &str, home: &Home) -> Caller {
        let address = self.settings.owners().next().or(home.first_owner.clone()).unwrap_or(Address::terminal());
        let session = SessionKey::of(agent, &self.settings.session.private_key(&address, Rights::Owner));
        let sender = Sender { id: address.chat.clone(), name: "OpenClaw's owner".to_owned() };
        Caller { session, address, place: Place::Private, sender, rights: Rights::Owner }
    }

    fn conversation(&self, key: SessionKey, history: History, report: &mut Report) -> Result<(), ImportError> {
        let marked = self.first_time(&format!("session {key}"))?;
        let Some(mut batch) = marked.filter(|_| !history.entries.is_empty()) else { return Ok(()) };
        let begun = self.store.map(|store| transcript::last(store, &key)).transpose()?.flatten().is_some();
        let key = if begun { key.and("openclaw") } else { key };
        for (number, entry) in (0..).zip(&history.entries) {
            batch.put(&transcript::key(&key, number), entry);
        }
        Conversation::begin_at(&mut batch, &key, history.start as u64, history.summary);
        (self.commit)(&batch)?;
        let remark = if begun { ", beside the one that you have begun here" } else { "" };
        report.carry(format!("The conversation {key}, of {} messages{remark}.", history.entries.len()));
        Ok(())
    }
}
