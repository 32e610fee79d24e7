//! IRC, over one connection. The thread that receives does all the reading, also for those who send.

mod accounts;
#[cfg(any(test, fuzzing))]
#[path = "../../testing/fuzz/channel/irc.rs"]
pub mod fuzz;
mod line;
mod login;
mod session;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::backlog::Backlog;
use super::locked;
use crate::channel::{Batch, Channel, Fault, Post, Segment, Traits};
use crate::config::channels::irc::{Connection, channel, person};
use crate::net::{Cancel, Client, Stream};
use crate::types::{Act, Address, Sender, text};
use session::Session;

const POLL: Duration = Duration::from_secs(45);
const LOGIN: Duration = Duration::from_secs(60);
const ANSWER: Duration = Duration::from_secs(20);
/// With its tags.
const LONGEST_LINE: usize = 8191 + 512;
/// Lines that go out at once after a pause.
const BURST: u32 = 4;
/// Threads of the pool that may wait for their turn here.
const MOST_SENDERS: usize = 3;
/// Leaves the backlog room for those who wait for a WHOIS.
const BATCH: usize = 50;

pub struct Irc {
    settings: Arc<Connection>,
    owners: Vec<String>,
    client: Client,
    closed: Cancel,
    link: Mutex<Option<Arc<Link>>>,
    /// Whether the last connection ended soon after it began.
    was_brief: AtomicBool,
    backlog: Mutex<Backlog>,
    notes: Mutex<Vec<String>>,
    senders: AtomicUsize,
    /// When the lines sent so far are paid for. Whoever holds it is the one who sends.
    turn: Mutex<Instant>,
}

struct Link {
    stream: Stream,
    start: Instant,
    unread: Mutex<Vec<u8>>,
    /// Absent once the connection has ended.
    session: Mutex<Option<Session>>,
    changed: Condvar,
}

impl Irc {
    pub fn new(settings: &Connection, owners: &[String], client: Client) -> Self {
        Self {
            settings: Arc::new(settings.clone()),
            owners: owners.to_vec(),
            client,
            closed: Cancel::default(),
            link: Mutex::default(),
            was_brief: AtomicBool::new(false),
            backlog: Mutex::default(),
            notes: Mutex::default(),
            senders: AtomicUsize::new(0),
            turn: Mutex::new(Instant::now()),
        }
    }

    fn connect(&self) -> Result<Link, Fault> {
        let (Connection { host, port, tls, .. }, start) = (&*self.settings, Instant::now());
        let stream = self.client.stream(host, *port, *tls, &self.closed).map_err(|error| {
            // To TLS, a port without it looks like a server that is slow.
            let when = if error.is_lasting() { "" } else { "if this lasts, " };
            Fault::Unavailable(format!("{error}; {when}check irc.host, irc.port and irc.tls"))
        })?;
        let session = Mutex::new(Some(Session::new(self.settings.clone(), self.owners.clone(), start)));
        let link = Link { stream, start, unread: Mutex::default(), session, changed: Condvar::new() };
        link.with(Session::introduce)?;
        while !link.with(|session| session.is_welcome)? {
            if !link.hear(LOGIN.saturating_sub(start.elapsed()))? || start.elapsed() > LOGIN {
                return Err(Fault::Unavailable(format!("{host} did not welcome me; check irc.port and irc.tls")));
            }
        }
        Ok(link)
    }

    /// Goes on while lines are ready, so that a PING is answered even if the store takes nothing.
    fn listen(&self, link: &Link, longest: Duration) -> Result<(), Fault> {
        let (start, mut count) = (Instant::now(), 0);
        loop {
            link.with(|session| session.tend(Instant::now()))??;
            count += link.with(|session| self.collect(session))?;
            let has_news = !locked(&self.backlog).is_empty() || !locked(&self.notes).is_empty();
            let wait = if has_news { Duration::ZERO } else { longest.saturating_sub(start.elapsed()) };
            let wait = if link.with(|session| session.accounts.is_waiting())? { wait.min(ANSWER) } else { wait };
            if count >= BATCH || start.elapsed() > longest || !link.hear(wait)? {
                return Ok(());
            }
        }
    }

    /// Says how many messages there were.
    fn collect(&self, session: &mut Session) -> usize {
        locked(&self.notes).append(&mut session.notes);
        let messages = session.release(Instant::now());
        let count = messages.len();
        messages.into_iter().for_each(|message| locked(&self.backlog).push(message.id.clone(), message));
        count
    }

    fn link(&self) -> Result<Arc<Link>, Fault> {
        locked(&self.link).clone().ok_or_else(disconnected)
    }

    fn deliver(&self, link: &Link, chat: &str, words: &str) -> Result<(), Fault> {
        let (mut paid, pace, now) = (locked(&self.turn), self.settings.pace, Instant::now());
        std::thread::sleep(paid.saturating_duration_since(now).saturating_sub(pace * (BURST - 1)));
        let (target, guard) = match chat.strip_prefix(Sender::UNPROVEN) {
            _ if channel(chat).is_ok() => (chat.to_owned(), line::commands_a_bot(words)),
            nick if line::is_service(nick.unwrap_or(chat)) => {
                return Err(Fault::Refused("That is a service, which would take the message as a command.".to_owned()));
            }
            _ if person(chat).is_err() => return Err(Fault::Refused("That is no IRC nick or channel.".to_owned())),
            Some(nick) => (nick.to_owned(), false),
            None => (link.holder(chat)?, false),
        };
        *paid = now.max(*paid) + pace;
        match link.exchange(&target, &["PRIVMSG ", &target, " :", if guard { "\u{200b}" } else { "" }, words]) {
            // The account had that nick a moment ago, so it may just have taken another.
            Err(Fault::Away(why)) if person(chat).is_ok() && !chat.starts_with(Sender::UNPROVEN) => {
                Err(Fault::Unavailable(why))
            }
            sent => sent,
        }
    }
}

impl Link {
    /// Sends whatever `work` has had the session say.
    fn with<T>(&self, work: impl FnOnce(&mut Session) -> T) -> Result<T, Fault> {
        let mut session = locked(&self.session);
        let outcome = work(session.as_mut().ok_or_else(disconnected)?);
        self.flush(&mut session).map(|()| outcome)
    }

    fn flush(&self, session: &mut MutexGuard<Option<Session>>) -> Result<(), Fault> {
        let out = session.as_mut().map(|session| std::mem::take(&mut session.out)).unwrap_or_default();
        if out.is_empty() { Ok(()) } else { Ok(self.stream.write(out.as_bytes())?) }
    }

    /// Takes one line, and says whether one came.
    fn hear(&self, wait: Duration) -> Result<bool, Fault> {
        let (mut unread, start) = (locked(&self.unread), Instant::now());
        let end = loop {
            match unread.iter().position(|byte| *byte == b'\n') {
                Some(end) => break end,
                None if unread.len() > LONGEST_LINE => {
                    return Err(Fault::Unavailable("the server does not speak IRC; check irc.port".to_owned()));
                }
                None if self.stream.read(&mut unread, wait.saturating_sub(start.elapsed()))? => {}
                None => return Ok(false),
            }
        };
        let line = String::from_utf8_lossy(unread[..end].strip_suffix(b"\r").unwrap_or(&unread[..end])).into_owned();
        unread.drain(..=end);
        self.with(|session| session.hear(&line, Instant::now()))??;
        self.changed.notify_all();
        Ok(true)
    }

    /// IRC confirms nothing, but answers in order: once a PING that follows a line is answered, so is the line. And
    /// with one line on its way at most, a server that reads slowly is never flooded.
    fn exchange(&self, target: &str, line: &[&str]) -> Result<(), Fault> {
        let token = text::random_code(6);
        self.with(|session| {
            (session.target, session.refusal) = (target.to_owned(), None);
            session.say(line);
            session.say(&["PING :", &token]);
        })?;
        let is_open = |session: &mut Option<Session>| session.as_ref().is_some_and(|session| session.pong != token);
        let waited = self.changed.wait_timeout_while(locked(&self.session), ANSWER, is_open);
        let mut session = waited.unwrap_or_else(PoisonError::into_inner).0;
        session.iter_mut().for_each(|session| session.target.clear());
        match session.as_mut().filter(|session| session.pong == token) {
            Some(session) => session.refusal.take().map_or(Ok(()), Err),
            None => Err(Fault::Doubtful("the server did not answer".to_owned())),
        }
    }

    /// The nick that has this account now: the one that had it last, or the one of the same name.
    fn holder(&self, account: &str) -> Result<String, Fault> {
        let away =
            || Fault::Away(format!("nobody whom I can find is logged in as {account} (the mere nick is ~{account})"));
        let known =
            || self.with(|session| session.accounts.holder(account).map(|it| (it.nick.clone(), it.is_there, it.until)));
        let last = match known()? {
            Some((nick, is_there, until)) if Instant::now() < until => {
                return is_there.then_some(nick).ok_or_else(away);
            }
            last => last.map(|(nick, ..)| nick).filter(|nick| !nick.eq_ignore_ascii_case(account)),
        };
        for nick in last.as_deref().into_iter().chain([account]) {
            self.with(|session| session.accounts.note(account, nick, false, Instant::now()))?;
            if let Err(Fault::Doubtful(why) | Fault::Unavailable(why)) = self.exchange(nick, &["WHOIS ", nick]) {
                return Err(Fault::Unavailable(why));
            }
            match known()? {
                Some((nick, true, _)) => return Ok(nick),
                Some((new, ..)) if new != nick => return Err(Fault::Unavailable(format!("{nick} is now {new}"))),
                _ => {}
            }
        }
        self.with(|session| session.accounts.note_absent(account, Instant::now()))?;
        Err(away())
    }
}

impl Channel for Irc {
    fn traits(&self) -> Traits {
        Traits::default()
    }

    fn check(&self) -> Result<String, Fault> {
        let leave = |session: &mut Session| {
            session.say(&["QUIT"]);
            format!("I can connect to {} as {}.", self.settings.host, session.nick)
        };
        self.connect().and_then(|link| link.with(leave))
    }

    fn receive(&self, cursor: Option<&str>) -> Result<Batch, Fault> {
        locked(&self.backlog).confirm(cursor);
        let (link, longest) = match self.link() {
            Ok(link) => (link, POLL),
            Err(_) => (Arc::new(self.connect()?), Duration::ZERO),
        };
        // Sends may begin only after the JOINs.
        let listened = self.listen(&link, longest);
        *locked(&self.link) = listened.is_ok().then(|| link.clone());
        if let Err(fault) = listened {
            if let Some(mut session) = locked(&link.session).take() {
                session.accounts.give_up();
                self.collect(&mut session);
            }
            link.changed.notify_all();
            // A server that keeps throwing us out bans those who hurry back.
            let is_brief = link.start.elapsed() < LOGIN;
            let is_unwelcome = self.was_brief.swap(is_brief, Ordering::Relaxed) && is_brief;
            // What came last is stored first, since connecting again may take long.
            if locked(&self.backlog).is_empty() {
                return Err(if is_unwelcome { Fault::Refused(fault.to_string()) } else { fault });
            }
        }
        Ok(locked(&self.backlog).batch())
    }

    fn notes(&self) -> Vec<String> {
        std::mem::take(&mut locked(&self.notes))
    }

    fn close(&self) {
        self.closed.cancel();
    }

    fn split(&self, message: &[Segment]) -> Vec<String> {
        line::parts(message)
    }

    fn send(&self, to: &Address, post: &Post) -> Result<Option<String>, Fault> {
        if !matches!(post.act, Act::Say { .. }) {
            return Err(Fault::Refused("IRC has only text: no files, edits, reactions or polls.".to_owned()));
        }
        let link = self.link()?;
        let has_room = self.senders.fetch_add(1, Ordering::Relaxed) < MOST_SENDERS;
        let sent = if has_room { self.deliver(&link, &to.chat, &post.text) } else { Err(Fault::Wait(Duration::ZERO)) };
        self.senders.fetch_sub(1, Ordering::Relaxed);
        sent.map(|()| None)
    }

    fn download(&self, _: &str, _: &Cancel) -> Result<Box<dyn std::io::Read>, Fault> {
        Err(Fault::Refused("IRC has no files".to_owned()))
    }

    fn typing(&self, _: &Address) -> Result<(), Fault> {
        self.link().map(drop)
    }
}

fn disconnected() -> Fault {
    Fault::Unavailable("I am not connected to the IRC server".to_owned())
}
