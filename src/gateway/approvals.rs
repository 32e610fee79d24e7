//! Asking an owner, and remembering what they allowed for good.

use std::cell::{Cell, RefCell};
use std::fmt::Write;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Notify;

use super::Gateway;
use super::change::Change;
use super::control::Report;
use super::terminal::{self, Event};
use super::turn::Journal;
use crate::channel::{Button, Segment};
use crate::net::Target;
use crate::store::{Key, Kind, Record};
use crate::tools::{Answer, Question};
use crate::types::{Address, Caller, ChannelId, MAIN_AGENT, Permit, Rights, SessionKey, UnixMs, text};

/// A command that tries host after host cannot bury its owner in prompts.
const PENDING_PER_SESSION: usize = 5;
/// Beyond this, the question is repeated beside its buttons, so that the end of a command cannot pass for all of it.
const LONG_BYTES: usize = 600;
const LONG_LINES: usize = 12;
/// Hosts whose commands gave up waiting, and that can still be allowed for good.
const MOST_MISSED: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Once,
    Always,
    Deny,
}

impl Verdict {
    /// Takes OpenClaw's spellings too.
    pub fn parse(word: &str) -> Option<Self> {
        match word.to_lowercase().as_str() {
            "once" | "allow" | "allow-once" => Some(Self::Once),
            "always" | "allow-always" => Some(Self::Always),
            "deny" | "reject" | "block" => Some(Self::Deny),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Asked {
    pub id: String,
    pub caller: Caller,
    pub permit: Permit,
    command: Option<String>,
    pub always: bool,
    pub expires: UnixMs,
    verdict: Option<Verdict>,
}

/// A permit given for good. It holds for this agent's callers with at least these rights.
#[derive(Serialize, Deserialize)]
struct Remembered {
    permit: Permit,
    rights: Rights,
    agent: String,
}

impl Record for Remembered {
    const KIND: Kind = Kind::Permit;
}

pub struct Approval {
    asked: RefCell<Asked>,
    answered: Notify,
    waiters: Cell<usize>,
}

/// A place among those waiting for an approval. When the last one leaves, the question is withdrawn.
pub struct Waiting {
    gateway: Rc<Gateway>,
    approval: Rc<Approval>,
}

impl Asked {
    pub fn prompt(&self) -> Vec<Segment> {
        let question = match self.permit {
            Permit::Host { .. } => "Allow sending data to this host?",
            Permit::Command(_) => "Allow this command to run in the sandbox?",
            Permit::Elevated(_) => {
                "Allow this command to run OUTSIDE the sandbox? It could read your keys and all that peaclaw stores."
            }
            Permit::Call { .. } => "Allow this tool call?",
            Permit::Skill(_) => "Allow this skill to do this?",
            Permit::Action(_) => "Allow this action to run as root?",
            Permit::Settings { grave: false, .. } => "Allow this change to my settings?",
            Permit::Settings { grave: true, .. } => {
                "Allow this change to my settings? One like it can give away keys or rights, so allow it only if you \
                 asked for it."
            }
            Permit::Recipient(_) => "Allow a message to this chat?",
        };
        let subject = visible(&subject(&self.permit));
        let is_long = subject.len() > LONG_BYTES || subject.lines().count() > LONG_LINES;
        let mut prompt = vec![Segment::Plain(question.to_owned()), Segment::Code(subject)];
        if let (Permit::Recipient(_), Some(message)) = (&self.permit, &self.command) {
            prompt.extend([Segment::Plain("The message:".to_owned()), Segment::Code(visible(message))]);
        } else if let Some(command) = &self.command {
            // It is only background, and must not push the host out of sight.
            let command = text::clip(&visible(&command.split_whitespace().collect::<Vec<_>>().join(" ")), LONG_BYTES);
            prompt.extend([Segment::Plain("It is for:".to_owned()), Segment::Code(command)]);
        }
        if is_long {
            prompt
                .push(Segment::Plain(format!("That is long, and may span several messages. Read it all. {question}")));
        }
        if self.caller.rights == Rights::Guest {
            prompt.push(Segment::Plain(format!("It is for a guest, in {}.", self.caller.session)));
        }
        if self.caller.session.depth() > 0 {
            prompt.push(Segment::Plain("A sub-agent is asking.".to_owned()));
        }
        prompt
    }

    pub fn for_terminal(&self) -> Event {
        Event::Ask { id: self.id.clone(), text: terminal::plain(&self.prompt()), always: self.always }
    }
}

impl Waiting {
    pub fn asked(&self) -> Asked {
        self.approval.asked.borrow().clone()
    }

    pub async fn answer(self) -> Answer {
        let asked = self.asked();
        // A clock that was set back must not stretch the wait.
        let patience = asked.expires.since(UnixMs::now()).min(self.gateway.settings().approvals.expire);
        if asked.verdict.is_none() {
            let _ = tokio::time::timeout(patience, self.approval.answered.notified()).await;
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
        self.approval.waiters.set(self.approval.waiters.get() - 1);
        if self.approval.waiters.get() == 0 {
            self.gateway.approvals.borrow_mut().retain(|other| !Rc::ptr_eq(other, &self.approval));
            let asked = self.asked();
            if asked.verdict.is_none() && asked.expires > UnixMs::now() && matches!(asked.permit, Permit::Host { .. }) {
                audit(&asked, "withdrawn", "nobody");
                let mut missed = self.gateway.missed_hosts.borrow_mut();
                missed.insert(0, asked);
                missed.truncate(MOST_MISSED);
            }
        }
    }
}

impl Gateway {
    pub(super) fn is_remembered(&self, caller: &Caller, question: &Question) -> bool {
        // An owner's own chat is no new recipient.
        if matches!(&question.permit, Permit::Recipient(to) if self.is_owner(to.channel, &to.chat)) {
            return true;
        }
        let agent = caller.session.agent();
        let holds = |known: Remembered| {
            known.permit == question.permit && caller.rights >= known.rights && known.agent == agent
        };
        question.always && self.store.get(&permit_key(&question.permit, agent)).ok().flatten().is_some_and(holds)
    }

    /// Joins the same question if it is open already, as it is after a restart. Says whether it must still be asked.
    /// `None` if the session has too many open.
    pub(super) fn open_approval(self: &Rc<Self>, caller: &Caller, question: Question) -> Option<(Waiting, bool)> {
        let mut approvals = self.approvals.borrow_mut();
        let ours = || approvals.iter().filter(|open| open.asked.borrow().caller.session == caller.session);
        let open = ours().find(|open| {
            let asked = open.asked.borrow();
            asked.permit == question.permit && asked.command == question.command
        });
        let (is_new, open) = (open.is_none(), open.cloned());
        if is_new && ours().count() >= PENDING_PER_SESSION {
            return None;
        }
        let approval = open.unwrap_or_else(|| {
            approvals.push(approval(Asked {
                id: text::random_code(8).to_lowercase(),
                caller: caller.clone(),
                always: question.always && !matches!(question.permit, Permit::Elevated(_)),
                permit: question.permit,
                command: question.command,
                expires: UnixMs::now().plus(self.settings().approvals.expire),
                verdict: None,
            }));
            approvals[approvals.len() - 1].clone()
        });
        approval.waiters.set(approval.waiters.get() + 1);
        Some((Waiting { gateway: self.clone(), approval }, is_new))
    }

    /// An owner is asked where they spoke. For anyone else, every owner is asked.
    pub(super) fn approvers(&self, from: &Caller) -> Vec<Address> {
        let here = from.rights == Rights::Owner && from.address.channel != ChannelId::Terminal;
        if here { vec![from.address.clone()] } else { self.owners() }
    }

    pub(super) fn prompt_owners(&self, asked: &Asked, change: &mut Change) {
        let id = &asked.id;
        let choices = [("Allow once", "once"), ("Always", "always"), ("Deny", "deny")];
        let choices = choices.into_iter().filter(|(_, word)| asked.always || *word != "always");
        let words: Vec<_> = choices.clone().map(|(_, word)| word).collect();
        let buttons: Vec<_> = choices.map(|choice| button(id, choice)).collect();
        let mut prompt = asked.prompt();
        prompt.push(Segment::Plain(format!("/approve {id} {}", words.join("|"))));

        let from = &asked.caller;
        for to in self.approvers(from) {
            change.send(&to, prompt.clone(), buttons.clone());
        }
        if from.rights == Rights::Guest {
            change.say(&from.address, "That needs my owner's approval, so I have asked them.");
        }
    }

    /// Only for an owner. `id` may be shortened, or empty if one question is open.
    pub(super) fn approve(&self, id: &str, verdict: Verdict, by: &str, change: &mut Change) -> Result<String, String> {
        if let Some(reply) = self.decide_offer(id, verdict, by) {
            return reply;
        }
        let matching: Vec<_> = self.undecided().filter(|open| open.asked.borrow().id.starts_with(id)).collect();
        let approval = match matching.as_slice() {
            [one] => one,
            [] => return self.approve_missed(id, verdict, by, change),
            _ => return Err("Several questions are open. Give the id of one.".to_owned()),
        };
        let mut asked = approval.asked.borrow_mut();
        let key = Key::name(asked.caller.session.as_str());
        // Without the journal, a restart would find the message handled and the question still open.
        let journal = self.record::<Journal>(&key, change);
        let journal = journal.map_err(|error| format!("Answer {} again in a while: {error}.", asked.id))?;
        if verdict == Verdict::Always {
            if !asked.always {
                return Err("This can only be allowed once at a time.".to_owned());
            }
            remember(asked.permit.clone(), asked.caller.rights, asked.caller.session.agent(), change);
        }
        asked.verdict = Some(verdict);
        if let Some(mut journal) = journal
            && journal.asked.as_ref().is_some_and(|stored| stored.id == asked.id)
        {
            journal.asked = Some(asked.clone());
            change.batch.put(&key, &journal);
        }
        approval.answered.notify_waiters();
        let (word, reply) = match verdict {
            Verdict::Once => ("once", "Allowed once."),
            Verdict::Always => ("always", "Allowed from now on."),
            Verdict::Deny => ("deny", "Denied."),
        };
        audit(&asked, word, by);
        Ok(reply.to_owned())
    }

    /// An owner is often slower than a command's own time-out.
    fn approve_missed(&self, id: &str, verdict: Verdict, by: &str, change: &mut Change) -> Result<String, String> {
        let mut missed = self.missed_hosts.borrow_mut();
        let found = missed.iter().position(|asked| asked.id == id && asked.expires > UnixMs::now());
        let found = found.ok_or("No such question is open. It was answered already, or it expired.")?;
        if verdict == Verdict::Once {
            return Err("That command has ended. Ask me to try again, or choose Always.".to_owned());
        }
        let asked = missed.remove(found);
        audit(&asked, if verdict == Verdict::Deny { "deny" } else { "always" }, by);
        if verdict == Verdict::Deny {
            return Ok("Denied.".to_owned());
        }
        remember(asked.permit, asked.caller.rights, asked.caller.session.agent(), change);
        Ok("Allowed from now on. That command has ended, so ask me to try again.".to_owned())
    }

    /// Allows a host for good without waiting to be asked.
    pub(super) fn allow_host(&self, target: &str, change: &mut Change) -> Result<String, String> {
        let Target { host, port } = Target::parse(target, Some(443))
            .ok_or_else(|| format!("{target} is not HOST or HOST:PORT. A pattern goes in exec.allow_hosts."))?;
        let permit = Permit::Host { host, port };
        let open = self.undecided().map(|open| open.asked.borrow().clone());
        for asked in open.filter(|asked| asked.permit == permit && asked.caller.rights == Rights::Owner) {
            self.approve(&asked.id, Verdict::Once, "terminal", change)?;
        }
        let subject = subject(&permit);
        tracing::info!(audit = "approval", verdict = "always", by = "terminal", subject, "approval given");
        remember(permit, Rights::Owner, MAIN_AGENT, change);
        Ok(format!("Commands may reach {subject} from now on."))
    }

    /// `target` is a permit's id or what it allows.
    pub(super) fn revoke_permit(&self, target: &str, change: &mut Change) -> Result<String, String> {
        let mut revoked = Vec::new();
        for (key, known) in self.store.all::<Remembered>()? {
            let subject = subject(&known.permit);
            let host = matches!(&known.permit, Permit::Host { host, .. } if host == target);
            if key.first_name() == target || subject == target || host {
                tracing::info!(audit = "revocation", subject, "approval revoked");
                change.batch.delete::<Remembered>(&key);
                revoked.push(format!("Revoked: {}", visible(&subject)));
            }
        }
        if revoked.is_empty() {
            return Err(format!("Nothing called {target} is allowed. `peaclaw approvals list` shows what is."));
        }
        Ok(revoked.join("\n"))
    }

    pub(super) fn list_approvals(&self) -> Result<Report, String> {
        let (mut text, mut pending, mut allowed) = (String::new(), Vec::new(), Vec::new());
        for approval in self.undecided() {
            let asked = approval.asked.borrow();
            let _ = writeln!(text, "Waiting, {}: {}", asked.id, terminal::plain(&asked.prompt()));
            pending.push(json!({ "id": asked.id, "session": asked.caller.session, "permit": asked.permit }));
        }
        for (id, offer) in crate::skills::install::offers(&self.settings()) {
            let _ = writeln!(text, "Waiting, {id}: the skill {}, from {}", visible(&offer.name), offer.origin);
            pending.push(json!({ "id": id, "skill": offer.name }));
        }
        for (key, known) in self.store.all::<Remembered>()? {
            let whom = if known.agent == MAIN_AGENT { String::new() } else { format!(" for {}", known.agent) };
            let _ = writeln!(text, "Allowed{whom}, {}: {}", key.first_name(), visible(&subject(&known.permit)));
            allowed.push(json!({ "id": key.first_name(), "permit": known.permit, "agent": known.agent }));
        }
        Ok(Report::list(text, "Nothing is waiting or remembered.", json!({ "pending": pending, "allowed": allowed })))
    }

    pub(super) fn undecided(&self) -> impl Iterator<Item = Rc<Approval>> {
        self.approvals.borrow().clone().into_iter().filter(|open| open.asked.borrow().verdict.is_none())
    }

    pub(super) fn open_questions(&self) -> Vec<Asked> {
        self.undecided().map(|open| open.asked.borrow().clone()).collect()
    }

    pub(super) fn restore_approvals(&self, journals: Vec<(Key, Journal)>) {
        self.approvals.borrow_mut().extend(journals.into_iter().filter_map(|(_, turn)| turn.asked).map(approval));
    }

    /// Drops a restored question that its turn did not come back for.
    pub(super) fn forget_approvals(&self, session: &SessionKey) {
        let wanted = |open: &Rc<Approval>| open.waiters.get() > 0 || open.asked.borrow().caller.session != *session;
        self.approvals.borrow_mut().retain(wanted);
    }
}

pub(super) fn button(id: &str, (label, word): (&str, &str)) -> Button {
    Button { label: label.into(), data: format!("/approve {id} {word}") }
}

fn approval(asked: Asked) -> Rc<Approval> {
    Rc::new(Approval { asked: RefCell::new(asked), answered: Notify::new(), waiters: Cell::new(0) })
}

fn remember(permit: Permit, rights: Rights, agent: &str, change: &mut Change) {
    change.batch.put(&permit_key(&permit, agent), &Remembered { permit, rights, agent: agent.to_owned() });
}

fn permit_key(permit: &Permit, agent: &str) -> Key {
    Key::name(&format!("{:010x}", text::fingerprint(&format!("{agent} {}", subject(permit))) >> 24))
}

fn audit(asked: &Asked, verdict: &str, by: &str) {
    let (session, id, subject) = (&asked.caller.session, &asked.id, text::line(&subject(&asked.permit), 2000));
    tracing::info!(audit = "approval", %session, id, verdict, by, subject, "approval decided");
}

pub(super) fn subject(permit: &Permit) -> String {
    match permit {
        Permit::Host { host, port } if host.contains(':') => format!("[{host}]:{port}"),
        Permit::Host { host, port } => format!("{host}:{port}"),
        Permit::Command(text) | Permit::Elevated(text) | Permit::Action(text) | Permit::Skill(text) => text.clone(),
        Permit::Settings { change, .. } => change.clone(),
        Permit::Call { tool, arguments } => format!("{tool} {arguments}"),
        Permit::Recipient(Address { channel, chat, thread: None }) => format!("{channel}:{chat}"),
        Permit::Recipient(Address { channel, chat, thread: Some(topic) }) => format!("{channel}:{chat}:topic:{topic}"),
    }
}

/// Spells out every character that could hide or reorder what the owner is shown.
pub(super) fn visible(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        let filler = matches!(c, '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}' | '\u{2800}');
        if matches!(c, '\n' | '\\' | '\'' | '"') || (c.escape_debug().len() == 1 && !filler) {
            shown.push(c);
        } else {
            shown.extend(c.escape_unicode());
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_are_spelled_out_and_ordinary_ones_are_not() {
        assert_eq!(visible("echo \"é 日本\" \\\n'x'"), "echo \"é 日本\" \\\n'x'");
        assert_eq!(visible("a\u{202e}b\r\u{1b}\u{200b}"), "a\\u{202e}b\\u{d}\\u{1b}\\u{200b}");
    }
}
