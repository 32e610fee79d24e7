//! What an owner has allowed for good.

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{ApprovalError, Approvals, Asked, in_words, subject};
use crate::gateway::db::Tx;
use crate::gateway::message::{ChatMessage, Report, visible};
use crate::net::Target;
use crate::store::{Key, Kind, Record, StoreError};
use crate::tools::Question;
use crate::types::{Caller, MAIN_AGENT, Permit, Rights, text};

const PAGE: usize = 10;

/// It holds for this agent's callers with at least these rights.
#[derive(Serialize, Deserialize)]
struct StandingPermit {
    permit: Permit,
    rights: Rights,
    agent: String,
}

impl Record for StandingPermit {
    const KIND: Kind = Kind::Permit;
}

impl Approvals {
    pub fn is_allowed(&self, caller: &Caller, question: &Question) -> bool {
        // An owner's own chat is no new recipient.
        if matches!(&question.permit, Permit::Recipient(to) if self.access.is_owner(to.channel, &to.chat)) {
            return true;
        }
        let agent = caller.session.agent();
        let holds = |known: StandingPermit| {
            known.permit == question.permit && caller.rights >= known.rights && known.agent == agent
        };
        question.always && self.db.get(&key(&question.permit, agent)).ok().flatten().is_some_and(holds)
    }

    /// Allows a host for good without waiting to be asked.
    pub fn allow_host(&self, tx: &mut Tx, target: &str) -> Result<Permit, ApprovalError> {
        let Target { host, port } =
            Target::parse(target, Some(443)).ok_or_else(|| ApprovalError::NoHost(target.to_owned()))?;
        let permit = Permit::Host { host, port };
        tracing::info!(
            audit = "approval",
            verdict = "always",
            by = "terminal",
            subject = subject(&permit),
            "approval given"
        );
        let standing = StandingPermit { permit, rights: Rights::Owner, agent: MAIN_AGENT.to_owned() };
        tx.put(&key(&standing.permit, MAIN_AGENT), &standing);
        Ok(standing.permit)
    }

    /// `target` is a permit's id or what it allows. Returns a line for each that it names.
    pub fn revoke(&self, tx: &mut Tx, target: &str) -> Result<String, ApprovalError> {
        let mut revoked = Vec::new();
        for (key, known) in self.db.all::<StandingPermit>()? {
            let subject = subject(&known.permit);
            let host = matches!(&known.permit, Permit::Host { host, .. } if host == target);
            if key.first_name() == target || subject == target || host {
                tracing::info!(audit = "revocation", subject, "approval revoked");
                tx.delete::<StandingPermit>(&key);
                revoked.push(format!("Revoked: {}", visible(&in_words(&self.access, &known.permit))));
            }
        }
        if revoked.is_empty() { Err(ApprovalError::NoPermit) } else { Ok(revoked.join("\n")) }
    }

    /// What `list` has, for a chat.
    pub fn overview(&self, page: usize) -> Result<ChatMessage, StoreError> {
        let mut message = ChatMessage::default();
        for (asked, number) in self.questions().iter().take(PAGE).zip(1..) {
            message = message.plain(format!("Waiting, question {number}: {}", visible(&asked.wording.question)));
            message = message.button(format!("Show question {number}"), format!("/approve {} show", asked.id));
        }
        for (_, offer) in crate::skills::install::waiting_for_approval(&self.settings.get()) {
            message = message.plain(format!("Waiting, further up in this chat: the skill {}.", visible(&offer.name)));
        }
        let all = self.db.all::<StandingPermit>()?;
        for ((key, known), number) in all.iter().zip(1..).skip(page.saturating_sub(1).saturating_mul(PAGE)).take(PAGE) {
            let whom = if known.agent == MAIN_AGENT { String::new() } else { format!(" for {}", known.agent) };
            message = message.plain(format!("{number}. Always allowed{whom}:"));
            message = message.code(&text::clip(&in_words(&self.access, &known.permit), 600));
            message = message.button(format!("Take back {number}"), format!("/approvals revoke {}", key.first_name()));
        }
        if all.len() > page.saturating_mul(PAGE) {
            message = message.button("More", format!("/approvals list {}", page + 1));
        }
        let Report { text, .. } = self.list()?;
        Ok(if message.segments.is_empty() {
            "Nothing is waiting or remembered.".into()
        } else {
            message.details(&text)
        })
    }

    pub fn list(&self) -> Result<Report, StoreError> {
        let (mut text, mut pending, mut allowed) = (String::new(), Vec::new(), Vec::new());
        for asked in self.questions() {
            let _ = writeln!(text, "Waiting, {}: {}", asked.id, asked.in_full());
            pending.push(json!({ "id": asked.id, "session": asked.caller.session, "permit": asked.permit }));
        }
        for (id, offer) in crate::skills::install::waiting_for_approval(&self.settings.get()) {
            let _ = writeln!(text, "Waiting, {id}: the skill {}, from {}", visible(&offer.name), offer.origin);
            pending.push(json!({ "id": id, "skill": offer.name }));
        }
        for (key, known) in self.db.all::<StandingPermit>()? {
            let whom = if known.agent == MAIN_AGENT { String::new() } else { format!(" for {}", known.agent) };
            let _ = writeln!(text, "Allowed{whom}, {}: {}", key.first_name(), visible(&subject(&known.permit)));
            allowed.push(json!({ "id": key.first_name(), "permit": known.permit, "agent": known.agent }));
        }
        Ok(Report::list(text, "Nothing is waiting or remembered.", json!({ "pending": pending, "allowed": allowed })))
    }
}

pub(super) fn remember(tx: &mut Tx, Asked { permit, caller, .. }: &Asked) {
    let agent = caller.session.agent();
    tx.put(&key(permit, agent), &StandingPermit { permit: permit.clone(), rights: caller.rights, agent: agent.into() });
}

fn key(permit: &Permit, agent: &str) -> Key {
    Key::name(&format!("{:010x}", text::fingerprint(&format!("{agent} {}", subject(permit))) >> 24))
}
