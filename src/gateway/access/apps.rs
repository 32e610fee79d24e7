//! Pairing OpenClaw's apps and node host. A setup code only lets one ask, and an owner's answer makes it a `Device`.

use std::net::IpAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{Access, Device, Scopes};
use crate::gateway::db::Tx;
use crate::store::{Key, StoreError};
use crate::tools::nodes::Paired;
use crate::types::{Address, UnixMs};

const ANSWER_TIME: Duration = Duration::from_secs(3600);
const MOST_WAITING: usize = 8;

/// An app that has shown that it holds its key.
#[derive(Clone)]
pub struct App {
    /// The digest of that key.
    pub id: String,
    pub name: String,
    pub address: IpAddr,
    /// Whether it comes to be used, and not to chat.
    pub is_node: bool,
    /// What it wants for chatting, on this connection or another.
    pub wants: Scopes,
}

/// Kept only in memory.
#[derive(Clone)]
pub struct Applicant {
    pub app: App,
    pub is_denied: bool,
    /// Who invited it.
    person: Address,
    asked: Instant,
}

impl Access {
    pub fn add_applicant(&self, app: &App, person: Address, now: Instant) {
        let mut applicants = self.applicants.borrow_mut();
        applicants.retain(|other| other.app.id != app.id);
        applicants.truncate(MOST_WAITING - 1);
        applicants.insert(0, Applicant { app: app.clone(), is_denied: false, person, asked: now });
    }

    pub fn applicants(&self, now: Instant) -> Vec<Applicant> {
        self.applicants.borrow().iter().filter(|it| now - it.asked < ANSWER_TIME).cloned().collect()
    }

    pub fn deny_app(self: &Rc<Self>, tx: &mut Tx, applicant: Applicant) {
        tracing::info!(audit = "pairing", device = applicant.app.name, "denied a device");
        tx.then(self, move |access| {
            access.applicants.borrow_mut().iter_mut().for_each(|it| it.is_denied |= it.app.id == applicant.app.id);
        });
    }

    /// Gives it what it wants, up to `most`, and returns its name. One that is paired already keeps what it has not asked for.
    pub fn pair_app(self: &Rc<Self>, tx: &mut Tx, applicant: Applicant, most: Scopes) -> Result<String, StoreError> {
        let (Applicant { app, person, .. }, key) = (&applicant, Key::name(&applicant.app.id));
        let (name, had) = match self.paired_app(&app.id, false)? {
            Some(known) => (known.name, known.scopes),
            None => {
                tx.delete::<Paired>(&key);
                (self.free_name(app)?, None)
            }
        };
        let scopes = had.filter(|_| app.wants == Scopes::NONE).unwrap_or(app.wants.within(most));
        self.put_device(tx, app.id.clone(), person.clone(), name.clone(), Some(scopes))?;
        if app.is_node {
            tx.put(&key, &Paired { name: name.clone(), app_since: Some(UnixMs::now()) });
        }
        tx.then(self, move |access| access.applicants.borrow_mut().retain(|it| it.app.id != applicant.app.id));
        Ok(name)
    }

    /// `None` once it is revoked, or whoever invited it is no longer an owner.
    pub fn paired_app(&self, id: &str, as_node: bool) -> Result<Option<Device>, StoreError> {
        if as_node && self.db.get::<Paired>(&Key::name(id))?.is_none() {
            return Ok(None);
        }
        Ok(self.device_by_id(id)?.filter(|it| it.scopes.is_some() && self.is_owner(it.person.channel, &it.person.chat)))
    }

    /// Unpairs those that a change of the port's token or of the owners has ended, so that none stays on as a node.
    pub fn remove_ended_apps(&self, tx: &mut Tx) {
        for app in self.stored_devices().unwrap_or_default() {
            if app.scopes.is_some() && matches!(self.paired_app(&app.id, false), Ok(None)) {
                self.remove_device(tx, &app);
            }
        }
    }

    /// The model and `/nodes revoke` go by names, so no two apps or nodes share one.
    fn free_name(&self, app: &App) -> Result<String, StoreError> {
        let nodes = self.db.all::<Paired>()?.into_iter().filter(|(key, _)| *key != Key::name(&app.id));
        let apps = self.devices()?.into_iter().filter(|it| it.scopes.is_some() && it.id != app.id);
        let taken: Vec<_> = nodes.map(|(_, node)| node.name).chain(apps.map(|it| it.name)).collect();
        let (mut name, mut number) = (app.name.clone(), 1);
        while taken.iter().any(|other| other.eq_ignore_ascii_case(&name)) {
            number += 1;
            name = format!("{} {number}", app.name);
        }
        Ok(name)
    }
}
