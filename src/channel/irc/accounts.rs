//! Who is behind a nick.
//!
//! Without `account-tag` only WHOIS tells, and it tells who has the nick when it is answered, not who wrote. They are
//! the same if that person is in a channel with us, and we saw nobody join or take the nick in between.

use std::time::{Duration, Instant};

use super::line::Line;
use super::session::Session;
use crate::channel::Inbound;
use crate::config::channels::irc::person;
use crate::types::{Place, Sender};

const MOST_HOLDERS: usize = 64;
const MOST_WAITING: usize = 40;
const WHOIS_PATIENCE: Duration = Duration::from_secs(20);
/// How long a WHOIS holds for a nick that we would see change hands.
const WATCHED: Duration = Duration::from_secs(10);
/// Servers hold up a client that asks about a nick which is not there.
const ABSENT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Accounts {
    /// In the order in which they came. Only the first is asked about.
    waiting: Vec<Waiting>,
    whois: Whois,
    /// The latest last.
    holders: Vec<Holder>,
}

struct Waiting {
    message: Inbound,
    origin: String,
    proof: Proof,
}

#[derive(PartialEq)]
enum Proof {
    Needed,
    Asked(Instant),
    Settled,
}

/// An answer that is coming in.
#[derive(Default)]
struct Whois {
    nick: String,
    origin: String,
    account: Option<String>,
    shares_channel: bool,
}

/// Where an account was last seen.
pub struct Holder {
    account: String,
    pub nick: String,
    pub is_there: bool,
    /// When to ask again.
    pub until: Instant,
}

impl Accounts {
    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn holder(&self, account: &str) -> Option<&Holder> {
        self.holders.iter().find(|holder| holder.account == account)
    }

    pub fn note_absent(&mut self, account: &str, now: Instant) {
        self.note(account, account, false, now + ABSENT);
    }

    pub fn note(&mut self, account: &str, nick: &str, is_there: bool, until: Instant) {
        self.holders.retain(|holder| holder.account != account);
        if self.holders.len() >= MOST_HOLDERS {
            self.holders.remove(0);
        }
        self.holders.push(Holder { account: account.to_owned(), nick: nick.to_owned(), is_there, until });
    }

    /// Those who wait stay mere nicks.
    pub fn give_up(&mut self) {
        self.waiting.iter_mut().for_each(|waiting| waiting.proof = Proof::Settled);
    }
}

impl Session {
    /// `message` is from the nick that `line` names, and becomes its account's if that is proven.
    pub(super) fn identify(&mut self, mut message: Inbound, line: &Line, now: Instant) {
        let tagged = line.tag("account").filter(|_| self.has_account_tag);
        if let Some(account) = tagged.and_then(|name| account(&name.replace(r"\\", r"\"))) {
            let is_known = |holder: &Holder| holder.is_there && holder.nick == line.nick;
            if message.addressed && !self.accounts.holder(&account).is_some_and(is_known) {
                self.accounts.note(&account, line.nick, true, now);
            }
            attribute(&mut message, account);
        } else if self.has_account_tag {
            self.doubt(line.nick, None, now);
        }
        let proof = if message.addressed && !self.has_account_tag { Proof::Needed } else { Proof::Settled };
        self.accounts.waiting.push(Waiting { message, origin: line.origin.to_owned(), proof });
    }

    /// Passes on the messages whose senders are settled, and asks about the next.
    pub fn release(&mut self, now: Instant) -> Vec<Inbound> {
        let mut released = Vec::new();
        loop {
            let is_crowded = self.accounts.waiting.len() > MOST_WAITING;
            let Some(first) = self.accounts.waiting.first_mut() else { return released };
            match first.proof {
                Proof::Needed if !is_crowded => {
                    first.proof = Proof::Asked(now);
                    let nick = first.message.sender.name.clone();
                    self.say(&["WHOIS ", &nick]);
                }
                Proof::Asked(at) if !is_crowded && now < at + WHOIS_PATIENCE => return released,
                _ => released.push(self.accounts.waiting.remove(0).message),
            }
        }
    }

    pub(super) fn follow_accounts(&mut self, line: &Line, now: Instant) {
        let is_subject = self.same(line.param(1), &self.accounts.whois.nick);
        match line.command {
            "311" => {
                let (nick, origin) = (line.param(1).to_owned(), [line.param(2), line.param(3)].join("@"));
                self.accounts.whois = Whois { nick, origin, ..Whois::default() };
            }
            "319" if is_subject => {
                let mut names = line.last().split(' ').map(|name| name.trim_start_matches(['~', '!', '@', '%', '+']));
                let is_joined = |name: &str| self.is_in(name) || name.starts_with("&#") && self.is_in(&name[1..]);
                self.accounts.whois.shares_channel |= names.any(is_joined);
            }
            "330" if is_subject => self.accounts.whois.account = account(line.param(2)),
            "318" => {
                let whois = Some(std::mem::take(&mut self.accounts.whois)).filter(|_| is_subject);
                self.conclude(line.param(1), &whois.unwrap_or_default(), now);
            }
            // Whom we meet in a channel that we have just joined, we have not watched.
            "JOIN" | "PART" | "KICK" if self.is_me(if line.command == "KICK" { line.param(1) } else { line.nick }) => {
                self.accounts.give_up();
                self.accounts.holders.iter_mut().for_each(|holder| holder.until = now);
            }
            "NICK" => {
                self.doubt(line.param(0), None, now);
                self.doubt(line.nick, Some(line.param(0)), now);
            }
            "JOIN" | "PART" | "QUIT" | "ACCOUNT" => self.doubt(line.nick, None, now),
            "KICK" => self.doubt(line.param(1), None, now),
            _ => {}
        }
    }

    fn conclude(&mut self, nick: &str, whois: &Whois, now: Instant) {
        let mut accounts = std::mem::take(&mut self.accounts);
        for holder in accounts.holders.iter_mut().filter(|holder| holder.is_there && self.same(&holder.nick, nick)) {
            (holder.is_there, holder.until) = (false, now);
        }
        if let Some(account) = &whois.account {
            accounts.note(account, nick, true, if whois.shares_channel { now + WATCHED } else { now });
        }
        for waiting in accounts.waiting.iter_mut().filter(|waiting| waiting.proof != Proof::Settled) {
            if !self.same(&waiting.message.sender.name, nick) {
                continue;
            }
            waiting.proof = Proof::Settled;
            match whois.account.clone().filter(|_| whois.origin == waiting.origin) {
                Some(account) if whois.shares_channel => attribute(&mut waiting.message, account),
                Some(account) if self.owners.contains(&account) => self.report(format!(
                    "I took {account} for a guest. This server lets me be sure of an account only while its user is in \
                     one of my channels, so please join one."
                )),
                _ => {}
            }
        }
        self.accounts = accounts;
    }

    /// Something has happened to `nick`, so what was known of it, or is about to be learnt, proves nothing.
    fn doubt(&mut self, nick: &str, renamed: Option<&str>, now: Instant) {
        let mut accounts = std::mem::take(&mut self.accounts);
        for waiting in accounts.waiting.iter_mut().filter(|waiting| self.same(&waiting.message.sender.name, nick)) {
            waiting.proof = Proof::Settled;
        }
        for holder in accounts.holders.iter_mut().filter(|holder| self.same(&holder.nick, nick)) {
            (holder.nick, holder.until) = (renamed.unwrap_or(nick).to_owned(), now);
        }
        self.accounts = accounts;
    }
}

fn account(name: &str) -> Option<String> {
    person(name).ok().filter(|id| !id.starts_with(Sender::UNPROVEN))
}

fn attribute(message: &mut Inbound, account: String) {
    if message.place == Place::Private {
        message.address.chat.clone_from(&account);
    }
    message.sender.id = account;
}
