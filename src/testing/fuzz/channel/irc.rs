use std::sync::Arc;
use std::time::Instant;

use super::line;
use super::session::Session;
use crate::channel::fuzz::{assert_shown, messages};
use crate::config::Source;
use crate::config::channels::Connection;
use crate::testing::fuzz::check::{Check, MARKDOWN};

pub const MARKUP: Check = Check { name: "irc-markup", run: markup, samples: MARKDOWN };
pub const EVENT: Check = Check {
    name: "irc-lines",
    run: lines,
    samples: &[b":s CAP * LS :sasl=PLAIN account-tag\n:s CAP * ACK :account-tag\n:s 433 * pea :in use\n:s 001 pea :hi\n\
        :s 005 pea CASEMAPPING=ascii :are\n:s 376 pea :end\nPING :a\n:pea!u@h JOIN #a\n@account=anna;b :anna!u@h PRIVMSG #a :pea: \x034,5c\xe9\n\
        :bob!u@h PRIVMSG pea :d\n:s 330 pea bob anna :is\n:s 318 pea bob :end\n:bob!u@h NICK e\n:f!u@h KICK #a pea :g"],
};

fn markup(bytes: &[u8]) -> Option<()> {
    for message in messages(bytes) {
        let parts = line::parts(&message);
        assert!(parts.iter().all(|part| part.len() <= 339 && !part.contains(char::is_control)));
        assert_shown(&message, 0, &parts.concat());
    }
    Some(())
}

/// Nothing that the server says can make us send a line of its choosing.
fn lines(bytes: &[u8]) -> Option<()> {
    let source = Source::new(Some("/nonexistent/peaclaw.toml".into()), None);
    let mut accounts = source.parse("irc = { host = 'irc.invalid', nick = 'pea', channels = '#a' }").unwrap().channels;
    let Connection::Irc(settings) = accounts.pop()?.connection else { return None };
    let now = Instant::now();
    let mut session = Session::new(Arc::new(settings), vec!["anna".into()], now);
    for line in bytes.split(|byte| *byte == b'\n') {
        session.hear(&String::from_utf8_lossy(line), now).ok()?;
    }
    for sent in session.out.split_terminator("\r\n") {
        let verb = sent.split(' ').next()?;
        let is_ours = "CAP NICK PONG WHOIS JOIN MODE AUTHENTICATE".split(' ').any(|ours| ours == verb);
        assert!(is_ours && !sent.contains(['\r', '\n', '\0']), "{sent:?}");
    }
    session.is_welcome.then_some(())
}
