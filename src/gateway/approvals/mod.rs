//! Asking an owner: the questions that are open, and the answers that stand.

mod question;
mod standing;
mod suggestions;
mod wording;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use tokio::sync::Notify;

pub use question::{Asked, Verdict, skill_prompt, subject};
pub use wording::in_words;

use super::access::Access;
use super::db::{Db, Tx};
use super::outbox::Outbox;
use crate::config::Live;
use crate::store::StoreError;
use crate::tools::{Answer, Question};
use crate::types::{Address, Caller, Permit, Rights, SessionKey, UnixMs, text};

/// A command that tries host after host cannot bury its owner in prompts.
const PENDING_PER_SESSION: usize = 5;
/// Hosts whose commands gave up waiting, and that can still be allowed for good.
const MOST_MISSED: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum ApprovalError {
    #[error("No such question is open. It was answered already, or it expired.")]
    NotOpen,
    #[error("Several questions are open. Press a button under the one that you mean.")]
    Ambiguous,
    #[error("This can only be allowed once at a time.")]
    OnlyOnce,
    #[error("That command has ended. Ask me to try again, or choose Always.")]
    CommandEnded,
    #[error("Answer it again in a while: {0}.")]
    Unsaved(StoreError),
    #[error("{0} is not HOST or HOST:PORT. A pattern goes in exec.allow_hosts.")]
    NoHost(String),
    #[error("Nothing like that is allowed now. /approvals or `peaclaw approvals list` shows what is.")]
    NoPermit,
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub enum Decided {
    /// With its verdict, for the turn that waits.
    InTime(Box<Asked>),
    AfterItsCommand,
}

struct OpenQuestion {
    asked: RefCell<Asked>,
    answered: Notify,
    waiters: Cell<usize>,
}

impl OpenQuestion {
    fn new(asked: Asked) -> Rc<Self> {
        Rc::new(Self { asked: RefCell::new(asked), answered: Notify::new(), waiters: Cell::new(0) })
    }
}

/// A place among those waiting for an answer. When the last one leaves, the question is withdrawn.
pub struct Waiting {
    approvals: Rc<Approvals>,
    question: Rc<OpenQuestion>,
    /// Whether it has yet to be put to anyone. After a restart it is open already.
    pub is_new: bool,
}

impl Waiting {
    pub fn asked(&self) -> Asked {
        self.question.asked.borrow().clone()
    }

    pub async fn answer(self) -> Answer {
        let asked = self.asked();
        // A clock that was set back must not stretch the wait.
        let patience = asked.expires.since(UnixMs::now()).min(self.approvals.settings.get().approvals.expire);
        if asked.verdict.is_none() {
            let _ = tokio::time::timeout(patience, self.question.answered.notified()).await;
        }
        match self.asked().verdict {
            Some(Verdict::Once | Verdict::Always) => Answer::Allowed,
            Some(Verdict::Deny) => Answer::Denied,
            None => {
                audit(&asked, "expired", "nobody");
                Answer::Expired
            }
        }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.question.waiters.set(self.question.waiters.get() - 1);
        if self.question.waiters.get() > 0 {
            return;
        }
        self.approvals.open.borrow_mut().retain(|other| !Rc::ptr_eq(other, &self.question));
        let asked = self.asked();
        if asked.verdict.is_none() && asked.expires > UnixMs::now() && matches!(asked.permit, Permit::Host { .. }) {
            audit(&asked, "withdrawn", "nobody");
            let mut missed = self.approvals.missed_hosts.borrow_mut();
            missed.insert(0, asked);
            missed.truncate(MOST_MISSED);
        }
    }
}

pub struct Approvals {
    settings: Live,
    db: Rc<Db>,
    access: Rc<Access>,
    outbox: Rc<Outbox>,
    open: RefCell<Vec<Rc<OpenQuestion>>>,
    missed_hosts: RefCell<Vec<Asked>>,
}

impl Approvals {
    pub fn new(settings: &Live, db: &Rc<Db>, access: &Rc<Access>, outbox: &Rc<Outbox>) -> Rc<Self> {
        let (settings, db, access, outbox) = (settings.clone(), db.clone(), access.clone(), outbox.clone());
        Rc::new(Self { settings, db, access, outbox, open: RefCell::default(), missed_hosts: RefCell::default() })
    }

    pub fn restore(&self, questions: impl Iterator<Item = Asked>) {
        let worded = |asked: Asked| {
            let question = Question { command: asked.command.clone(), ..Question::new(asked.permit.clone()) };
            OpenQuestion::new(Asked { wording: wording::of(&self.access, &asked.caller, &question), ..asked })
        };
        self.open.borrow_mut().extend(questions.map(worded));
    }

    /// Drops a restored question that its turn did not come back for.
    pub fn forget(&self, session: &SessionKey) {
        self.open.borrow_mut().retain(|open| open.waiters.get() > 0 || open.asked.borrow().caller.session != *session);
    }

    /// Joins the same question if it is open already. `None` if the session has too many open.
    pub fn wait_for(self: &Rc<Self>, caller: &Caller, question: Question, now: UnixMs) -> Option<Waiting> {
        let mut all = self.open.borrow_mut();
        let ours = || all.iter().filter(|open| open.asked.borrow().caller.session == caller.session);
        let same = ours().find(|open| {
            let asked = open.asked.borrow();
            asked.permit == question.permit && asked.command == question.command
        });
        let (is_new, same) = (same.is_none(), same.cloned());
        if is_new && ours().count() >= PENDING_PER_SESSION {
            return None;
        }
        let wording = wording::of(&self.access, caller, &question);
        same.iter().for_each(|open| open.asked.borrow_mut().wording.clone_from(&wording));
        let question = same.unwrap_or_else(|| {
            let new = OpenQuestion::new(Asked {
                id: text::random_code(8).to_lowercase(),
                caller: caller.clone(),
                always: question.always && !matches!(question.permit, Permit::Elevated(_)),
                permit: question.permit,
                command: question.command,
                expires: now.plus(self.settings.get().approvals.expire),
                verdict: None,
                wording,
            });
            all.push(new.clone());
            new
        });
        question.waiters.set(question.waiters.get() + 1);
        Some(Waiting { approvals: self.clone(), question, is_new })
    }

    /// An owner is asked in the chat where they spoke. For anyone else, every owner is asked.
    pub fn approvers(&self, from: &Caller) -> Vec<Address> {
        let here = from.rights == Rights::Owner && !from.address.channel.is_console();
        if here { vec![from.address.clone()] } else { self.access.owners() }
    }

    pub fn put_to_owners(&self, tx: &mut Tx, asked: &Asked) {
        self.outbox.say_to_all(tx, &self.approvers(&asked.caller), asked.for_chat());
        if asked.caller.rights == Rights::Guest && !asked.caller.address.is_speaker() {
            self.outbox.say(tx, &asked.caller.address, "That needs my owner's approval, so I have asked them.");
        }
    }

    /// Only for an owner. `id` may be shortened, or empty if one question is open.
    pub fn decide(
        self: &Rc<Self>,
        tx: &mut Tx,
        id: &str,
        verdict: Verdict,
        by: &str,
    ) -> Result<Decided, ApprovalError> {
        let matching: Vec<_> = self.undecided().filter(|open| open.asked.borrow().id.starts_with(id)).collect();
        let question = match matching.as_slice() {
            [one] => one,
            [] => return self.decide_missed(tx, id, verdict, by).map(|()| Decided::AfterItsCommand),
            _ => return Err(ApprovalError::Ambiguous),
        };
        let asked = Asked { verdict: Some(verdict), ..question.asked.borrow().clone() };
        match verdict {
            Verdict::Always if !asked.always => return Err(ApprovalError::OnlyOnce),
            Verdict::Always => standing::remember(tx, &asked),
            Verdict::Once | Verdict::Deny => {}
        }
        let by = by.to_owned();
        tx.then(question, move |question| {
            question.asked.borrow_mut().verdict = Some(verdict);
            question.answered.notify_waiters();
            audit(&question.asked.borrow(), verdict.word(), &by);
        });
        Ok(Decided::InTime(Box::new(asked)))
    }

    /// Closes those of these questions that are undecided, and says whether there was one.
    pub fn withdraw(&self, ids: &[String]) -> bool {
        let goes = |open: &mut Rc<OpenQuestion>| {
            open.asked.borrow().verdict.is_none() && ids.contains(&open.asked.borrow().id)
        };
        self.open.borrow_mut().extract_if(.., goes).count() > 0
    }

    pub fn question(&self, id: &str) -> Result<Asked, ApprovalError> {
        self.questions().into_iter().find(|asked| asked.id.starts_with(id)).ok_or(ApprovalError::NotOpen)
    }

    pub fn questions(&self) -> Vec<Asked> {
        self.undecided().map(|open| open.asked.borrow().clone()).collect()
    }

    /// An owner is often slower than a command's own time-out.
    fn decide_missed(self: &Rc<Self>, tx: &mut Tx, id: &str, verdict: Verdict, by: &str) -> Result<(), ApprovalError> {
        let is_it = |asked: &&Asked| asked.id == id && asked.expires > UnixMs::now();
        let asked = self.missed_hosts.borrow().iter().find(is_it).cloned().ok_or(ApprovalError::NotOpen)?;
        match verdict {
            Verdict::Once => return Err(ApprovalError::CommandEnded),
            Verdict::Always => standing::remember(tx, &asked),
            Verdict::Deny => {}
        }
        audit(&asked, verdict.word(), by);
        tx.then(self, move |approvals| approvals.missed_hosts.borrow_mut().retain(|other| other.id != asked.id));
        Ok(())
    }

    fn undecided(&self) -> impl Iterator<Item = Rc<OpenQuestion>> {
        self.open.borrow().clone().into_iter().filter(|open| open.asked.borrow().verdict.is_none())
    }
}

fn audit(asked: &Asked, verdict: &str, by: &str) {
    let (session, id, subject) = (&asked.caller.session, &asked.id, text::line(&subject(&asked.permit), 2000));
    tracing::info!(audit = "approval", %session, id, verdict, by, subject, "approval decided");
}
