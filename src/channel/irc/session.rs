//! One connection's state, and what each line from the server does to it. No I/O: what is to be sent gathers in `out`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::accounts::Accounts;
use super::line::{self, Line};
use super::login::Login;
use crate::channel::{Content, Extras, Fault, Inbound};
use crate::config::channels::irc::{Connection, person};
use crate::types::{Address, ChannelId, Place, Sender, text};

const QUIET: Duration = Duration::from_secs(90);
const DEAD: Duration = Duration::from_secs(130);
const NICK_RETRY: Duration = Duration::from_secs(60);
/// Long enough not to provoke whoever kicked us.
const JOIN_RETRY: Duration = Duration::from_secs(900);
const MOST_NOTES: usize = 10;

pub struct Session {
    pub(super) settings: Arc<Connection>,
    pub(super) owners: Vec<String>,
    pub out: String,
    pub notes: Vec<String>,
    pub(super) login: Login,
    pub is_welcome: bool,
    pub nick: String,
    pub(super) has_account_tag: bool,
    /// Whether `[]\` are the capitals of `{}|`.
    pub(super) folds_brackets: bool,
    pub accounts: Accounts,
    joined: Vec<String>,
    heard: Instant,
    is_pinged: bool,
    next_nick: Instant,
    next_join: Instant,
    /// The target of the line that is on its way.
    pub target: String,
    /// Why that line was not delivered.
    pub refusal: Option<Fault>,
    /// The token of the latest PONG.
    pub pong: String,
}

impl Session {
    pub fn new(settings: Arc<Connection>, owners: Vec<String>, now: Instant) -> Self {
        Self {
            nick: settings.nick.clone(),
            settings,
            owners,
            out: String::new(),
            notes: Vec::new(),
            login: Login::default(),
            is_welcome: false,
            has_account_tag: false,
            folds_brackets: true,
            accounts: Accounts::default(),
            joined: Vec::new(),
            heard: now,
            is_pinged: false,
            next_nick: now + NICK_RETRY,
            next_join: now,
            target: String::new(),
            refusal: None,
            pong: String::new(),
        }
    }

    /// One line, whatever the pieces hold.
    pub fn say(&mut self, pieces: &[&str]) {
        self.out += &pieces.concat().replace(['\r', '\n', '\0'], " ");
        self.out += "\r\n";
    }

    pub fn hear(&mut self, line: &str, now: Instant) -> Result<(), Fault> {
        let line = Line::parse(line);
        (self.heard, self.is_pinged) = (now, false);
        match line.command {
            "PING" => self.say(&["PONG :", line.last()]),
            "PONG" if line.last() != "alive" => self.pong = line.last().to_owned(),
            "ERROR" => {
                let why = format!("the server ended the connection: {}", text::line(line.last(), 200));
                // Before the welcome it is a wrong password, a ban, or too many attempts.
                return Err(if self.is_welcome { Fault::Unavailable(why) } else { Fault::Refused(why) });
            }
            _ if !self.is_welcome => self.log_in(&line)?,
            "PRIVMSG" => drop(self.message(&line).map(|message| self.identify(message, &line, now))),
            _ => {
                self.follow_accounts(&line, now);
                self.follow_self(&line, now);
            }
        }
        Ok(())
    }

    /// Does what is due.
    pub fn tend(&mut self, now: Instant) -> Result<(), Fault> {
        if now > self.heard + DEAD && self.is_pinged {
            return Err(Fault::Unavailable("the server no longer answers".to_owned()));
        }
        if now > self.heard + QUIET && !self.is_pinged {
            (self.heard, self.is_pinged) = (now - QUIET, true);
            self.say(&["PING :alive"]);
        }
        let settings = self.settings.clone();
        if now >= self.next_nick && !self.is_me(&settings.nick) {
            self.next_nick = now + NICK_RETRY;
            self.say(&["NICK ", &settings.nick]);
        }
        if now >= self.next_join {
            self.next_join = now + JOIN_RETRY;
            let missing: Vec<_> = settings.channels.iter().filter(|(name, _)| !self.is_in(name)).collect();
            for some in missing.chunks(4) {
                // Keys go by position, so those who have one come first.
                let (mut names, mut keys) = (Vec::new(), Vec::new());
                for (name, key) in some {
                    names.insert(if key.is_some() { keys.len() } else { names.len() }, name.as_str());
                    keys.extend(key.iter().map(|key| key.expose()));
                }
                self.say(&["JOIN ", [names.join(","), keys.join(",")].join(" ").trim_end()]);
            }
        }
        Ok(())
    }

    pub(super) fn report(&mut self, note: String) {
        if self.notes.len() < MOST_NOTES {
            self.notes.push(note);
        }
    }

    pub(super) fn same(&self, one: &str, other: &str) -> bool {
        let fold = |byte: u8| match byte {
            b'['..=b']' if self.folds_brackets => byte + 32,
            _ => byte.to_ascii_lowercase(),
        };
        one.bytes().map(fold).eq(other.bytes().map(fold))
    }

    pub(super) fn is_me(&self, nick: &str) -> bool {
        self.same(nick, &self.nick)
    }

    pub(super) fn is_in(&self, channel: &str) -> bool {
        self.joined.iter().any(|joined| self.same(joined, channel))
    }

    /// As the settings spell it.
    fn listed(&self, channel: &str) -> Option<String> {
        self.settings.channels.iter().map(|(name, _)| name).find(|name| self.same(name, channel)).cloned()
    }

    fn follow_self(&mut self, line: &Line, now: Instant) {
        let why = text::line(&line::unformatted(line.last()), 200);
        let (subject, channel) = (line.param(1), self.listed(line.param(0)));
        match line.command {
            "NICK" if self.is_me(line.nick) => self.nick = line.param(0).to_owned(),
            "NICK" | "QUIT" if self.same(line.nick, &self.settings.nick) => self.next_nick = now,
            "JOIN" if self.is_me(line.nick) => self.joined.extend(channel.filter(|name| !self.is_in(name))),
            "INVITE" if self.listed(subject).is_some_and(|name| !self.is_in(&name)) => self.next_join = now,
            "KICK" | "PART" if self.is_me(if line.command == "KICK" { subject } else { line.nick }) => {
                let Some(channel) = channel else { return };
                self.joined.retain(|joined| *joined != channel);
                self.next_join = now + JOIN_RETRY;
                self.report(format!("I was put out of {channel} ({why}). I will try it again every 15 minutes."));
            }
            "403" | "405" | "437" | "470" | "471" | "473" | "474" | "475" | "476" | "477" | "479" | "489" | "520"
                if self.listed(subject).is_some_and(|name| !self.is_in(&name)) && !self.same(subject, &self.target) =>
            {
                let remedy = if line.command == "475" { " Its key goes in irc.keys." } else { "" };
                self.report(format!("I cannot join {subject} ({why}).{remedy} I will try again every 15 minutes."));
            }
            // Any error about the target, or word that it takes no messages from us.
            code if (code.starts_with(['4', '5']) || code == "716") && self.same(subject, &self.target) => {
                let why = format!("{subject}: {why}");
                let is_away = code == "401" && person(subject).is_ok();
                self.refusal = Some(if is_away { Fault::Away(why) } else { Fault::Refused(why) });
            }
            _ => {}
        }
    }

    /// CTCP and other bots are passed over, as NOTICE is, so that no two programs answer each other for ever.
    fn message(&self, line: &Line) -> Option<Inbound> {
        let (target, words) = (line.param(0), line.param(1));
        // Messages come in a batch when they are history.
        let is_marked = line.tag("bot").or(line.tag("batch")).is_some() || line::is_service(line.nick);
        if words.starts_with('\x01') || is_marked || line.origin.is_empty() || self.is_me(line.nick) {
            return None;
        }
        let id = person(&format!("{}{}", Sender::UNPROVEN, line.nick)).ok()?;
        let (place, chat) =
            if self.is_me(target) { (Place::Private, id.clone()) } else { (Place::Group, self.listed(target)?) };
        let words = Some(line::unformatted(words)).filter(|words| !words.trim().is_empty())?;
        let is_between = |c: char| !c.is_alphanumeric() && !r"-_[]\`^{}|".contains(c);
        let (first, rest) = words.trim_start_matches('@').split_once([':', ',', ' ']).unwrap_or_default();
        // "pea soup" keeps its first word.
        let is_prose = words.starts_with(&format!("{first} ")) && !rest.trim_start().starts_with(['!', '/']);
        let text = if self.is_me(first) && !is_prose && !rest.trim().is_empty() { rest } else { &words };
        Some(Inbound {
            id: text::random_code(12),
            group_name: if place == Place::Group { chat.clone() } else { String::new() },
            address: Address::new(ChannelId::Irc, chat),
            place,
            sender: Sender { id, name: line.nick.to_owned() },
            addressed: place == Place::Private || words.split(is_between).any(|word| self.is_me(word)),
            in_burst: false,
            sent: None,
            content: Content::Text { text: text.trim().to_owned(), quoted: None, extras: Extras::default() },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quiet_brings_a_ping_and_then_the_end_and_what_was_lost_is_tried_again() {
        let (host, nick, channels) = ("h".into(), "pea".into(), vec![("#home".into(), None)]);
        let settings =
            Connection { host, port: 1, tls: false, nick, sasl: None, server_password: None, channels, pace: QUIET };
        let start = Instant::now();
        let mut session = Session::new(Arc::new(settings), Vec::new(), start);
        let mut at = |secs, lines: &[&str]| {
            let now = start + Duration::from_secs(secs);
            lines.iter().for_each(|line| session.hear(line, now).unwrap());
            session.tend(now).map(|()| std::mem::take(&mut session.out))
        };
        assert_eq!(at(0, &[":s 001 pea1 :Hi", ":s 422 pea1 :No MOTD"]).unwrap(), "JOIN #home\r\n");
        assert_eq!(at(60, &[":pea1!u@h JOIN #HOME"]).unwrap(), "NICK pea\r\n");
        assert_eq!(at(65, &[":Pea!u@h QUIT :Ping timeout"]).unwrap(), "NICK pea\r\n");
        assert_eq!(at(70, &[":pea1!u@h NICK pea", ":op!u@h KICK #home pea :out"]).unwrap(), "");
        assert_eq!(at(161, &[]).unwrap(), "PING :alive\r\n");
        assert_eq!(at(970, &[":s PONG s :alive"]).unwrap(), "JOIN #home\r\n");
        assert_eq!(at(1100, &[]).unwrap(), "PING :alive\r\n");
        assert_eq!(at(1130, &[]).unwrap(), "");
        assert!(at(1141, &[]).is_err());
    }
}
