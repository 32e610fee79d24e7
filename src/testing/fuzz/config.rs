use super::document::Document;
use super::reader::{self, Input};
use super::{HostRule, Revision, Source, Verb, channels};
use crate::testing::fuzz::check::{Check, text};
use crate::types::ChannelId;

const SETTINGS: &[&[u8]] = &[
    b"agent.model = 'lan/a'\nbudget = {daily_tokens = 5}\nagent.fallbacks = [\"lan/b\"]\nagent.context_tokens = 32_000\n\
      [providers.lan]\nbase_url = 'http://[::1]:8/v1'\napi_key = ['one']\n",
    b"telegram = { token = '1234567:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA', allow_from = [1, '2'], groups = -4 }\n\
      budget.daily_usd = 1.5\nheartbeat.every = '1h30m'\n[exec]\nallow_hosts = ['*.a.org:443']\n[agents.work]\n",
];

pub const CHECKS: &[Check] = &[
    Check { name: "settings", run: settings, samples: SETTINGS },
    Check { name: "settings-writer", run: writer, samples: SETTINGS },
    Check {
        name: "revision",
        run: revision,
        samples: &[
            b"exec.allow_hosts [\"a\", 'b']",
            b"providers.\"x y\" {base_url = 'c', d.e = 1}",
            b"agent.model a/b",
        ],
    },
    Check { name: "host-rule", run: host_rule, samples: &[b"*.Example.org.:443", b"[fe80::1]:80", b"0::"] },
    Check { name: "chat-address", run: address, samples: &[b"telegram:group:-4001:topic:55", b"user:1001"] },
];

fn settings(bytes: &[u8]) -> Option<()> {
    let text = text(bytes);
    // A secret can name a program to run, or a file to read.
    let plain = Document::parse(&text).unwrap_or_default().to_string().replace("\n[exec]\n", "");
    if plain.contains("exec") || plain.contains("file") {
        return None;
    }
    let source = Source::locate(Some("/nonexistent/peaclaw.toml".into()), None, |_| None, true);
    let Err(error) = reader::parse(Input { rehearsal: true, ..source.input(&text) }) else { return Some(()) };
    let shown = error.to_string();
    assert!((1..=11).contains(&shown.lines().count()) && shown.len() < 10_000, "{shown}");
    assert!(error.problems.iter().all(|problem| problem.line <= Some(text.split('\n').count())));
    None
}

fn writer(bytes: &[u8]) -> Option<()> {
    let document = Document::parse(&text(bytes))?;
    assert_eq!(Document::parse(&document.to_string()), Some(document));
    Some(())
}

/// What an owner is shown is a line for each edit, and none of them reaches what only the file may say.
fn revision(bytes: &[u8]) -> Option<()> {
    let text = text(bytes);
    let (key, value) =
        text.rsplit_once(" {").map_or(text.split_once(' '), |(key, _)| Some((key, &text[key.len() + 1..])))?;
    for verb in [Verb::Add, Verb::Set] {
        let revision = Revision::typed(verb, key, value).ok()?;
        assert_eq!(revision.to_string().lines().count(), revision.0.len());
        for edit in &revision.0 {
            let line = Document::parse(&format!("{} = {}", edit.key, edit.outcome(Some("['z']"))?))?;
            assert!(line.under("").all(|(key, _)| key.starts_with(&edit.key) && key != "state_dir"));
        }
    }
    Some(())
}

fn host_rule(bytes: &[u8]) -> Option<()> {
    let rule = HostRule::parse(&text(bytes))?;
    assert_eq!(HostRule::parse(&rule.to_string()), Some(rule));
    Some(())
}

fn address(bytes: &[u8]) -> Option<()> {
    let address = channels::address(&text(bytes), ChannelId::Telegram)?;
    for id in [address.chat].into_iter().chain(address.thread) {
        assert!((1..=310).contains(&id.len()) && !id.contains([' ', '\r', '\n', '\0']), "{id:?}");
    }
    Some(())
}
