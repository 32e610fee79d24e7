//! The log: journal entries with fields under systemd, and lines on standard error elsewhere. Both are scrubbed.

use std::collections::VecDeque;
use std::fmt::{self, Write as _};
use std::io::{self, Write as _};
use std::sync::Mutex;

use tracing::field::{Field, Value, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_journald::{Priority, PriorityMappings};
use tracing_subscriber::Registry;
use tracing_subscriber::layer::{Layered, SubscriberExt};

use crate::types::{locked, redact, text};

const LONGEST_VALUE: usize = 4096;
const RECENT_LINES: usize = 100;
const RECENT_BYTES: usize = 240;

/// For `/logs`, since the service's user may not read the journal.
static RECENT: Mutex<VecDeque<String>> = Mutex::new(VecDeque::new());

type Journal = Layered<tracing_journald::Layer, Registry>;

pub fn init(level: Level) {
    let journal = stderr_is_journal().then(journal).flatten();
    tracing::subscriber::set_global_default(Log { level, journal }).ok();
}

/// The last `count` lines that hold `word`, oldest first.
pub fn recent(count: usize, word: &str) -> Vec<String> {
    let (recent, word) = (locked(&RECENT), word.to_lowercase());
    let mut lines: Vec<_> = recent.iter().filter(|line| line.to_lowercase().contains(&word)).cloned().collect();
    lines.split_off(lines.len().saturating_sub(count))
}

fn keep_recent(line: &str) {
    let mut recent = locked(&RECENT);
    if recent.len() == RECENT_LINES {
        recent.pop_front();
    }
    recent.push_back(text::line(line, RECENT_BYTES));
}

/// A terminal in a desktop session inherits the variable too, so it counts only if it names our own stream.
fn stderr_is_journal() -> bool {
    let stream = nix::sys::stat::fstat(io::stderr()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM").is_ok_and(|named| named == stream))
}

fn journal() -> Option<Journal> {
    let priorities = PriorityMappings { info: Priority::Informational, debug: Priority::Debug, ..Default::default() };
    let layer = tracing_journald::layer().ok()?.with_field_prefix(None).with_priority_mappings(priorities);
    Some(Registry::default().with(layer.with_syslog_identifier("peaclaw".into())))
}

/// Takes events only. A span's fields would reach the journal unscrubbed.
struct Log {
    level: Level,
    journal: Option<Journal>,
}

impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        // The audit trail has no gaps at `warn`.
        let audited = self.level == Level::WARN && metadata.fields().field("audit").is_some();
        metadata.is_event() && (*metadata.level() <= self.level || audited)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level.max(Level::INFO).into())
    }

    fn event(&self, event: &Event<'_>) {
        let mut entry = Entry::default();
        event.record(&mut entry);
        let line = format!("{:.0} {:5} {}\n", jiff::Timestamp::now(), event.metadata().level(), entry.line());
        keep_recent(&line);
        match &self.journal {
            Some(journal) => entry.send(event.metadata(), journal),
            None => drop(io::stderr().write_all(line.as_bytes())),
        }
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}

/// An event's values, each scrubbed and on one line, so that nobody's text can pass for an entry of its own.
#[derive(Default)]
struct Entry(Vec<(&'static str, String)>);

impl Visit for Entry {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.push((field.name(), text::line(&redact::scrub(value), LONGEST_VALUE)));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

impl Entry {
    fn get(&self, wanted: &str) -> Option<&String> {
        self.0.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value)
    }

    fn line(&self) -> String {
        let mut line = self.get("message").cloned().unwrap_or_default();
        for (name, value) in self.0.iter().filter(|(name, _)| *name != "message") {
            let quote = if value.contains(' ') { "\"" } else { "" };
            write!(line, " {name}={quote}{}{quote}", value.replace('"', "\\\"")).ok();
        }
        line
    }

    /// The message repeats the fields, since it is all that plain `journalctl` shows.
    fn send(&self, metadata: &'static Metadata<'static>, journal: &dyn Subscriber) {
        let line = self.line();
        let value_of = |field: Field| if field.name() == "message" { Some(&line) } else { self.get(field.name()) };
        let values: Vec<_> = metadata.fields().iter().map(|field| Some(value_of(field)? as &dyn Value)).collect();
        journal.event(&Event::new(metadata, &metadata.fields().value_set_all(&values)));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use tracing_subscriber::Layer;
    use tracing_subscriber::layer::Context;

    use super::*;

    struct OnEvent<F>(F);

    impl<F: Fn(&Event<'_>) + 'static> Layer<Registry> for OnEvent<F> {
        fn on_event(&self, event: &Event<'_>, _: Context<'_, Registry>) {
            self.0(event);
        }
    }

    #[test]
    fn what_is_sent_on_is_scrubbed_and_keeps_its_fields() {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let sink = seen.clone();
        let journal = Registry::default().with(OnEvent(move |event: &Event<'_>| {
            event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
                sink.lock().unwrap().push(format!("{field}: {value:?}"));
            });
        }));
        let log = Registry::default().with(OnEvent(move |event: &Event<'_>| {
            let mut entry = Entry::default();
            event.record(&mut entry);
            entry.send(event.metadata(), &journal);
        }));
        redact::learn("logged-secret-1");
        tracing::subscriber::with_default(log, || {
            tracing::warn!(session = "a\nb", url = %"/logged-secret-1/", tries = 2, "bad key {}", "logged-secret-1");
        });
        let message = r#"message: "bad key [redacted] session=\"a b\" url=/[redacted]/ tries=2""#;
        assert_eq!(*seen.lock().unwrap(), [message, r#"session: "a b""#, r#"url: "/[redacted]/""#, r#"tries: "2""#]);
    }
}
