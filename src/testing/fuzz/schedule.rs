use jiff::tz::TimeZone;

use super::{Job, JobFields, JobId, Schedule, checklist, finding, phrase};
use crate::testing::fuzz::check::{Check, text};
use crate::types::{Address, Caller, ChannelId, Place, Rights, Sender, SessionKey, UnixMs};

/// Two days before the clocks go forward.
const NOW: UnixMs = UnixMs(1_743_159_600_000);

pub const CHECKS: &[Check] = &[
    Check {
        name: "time-phrase",
        run: time_phrase,
        samples: &[
            b"in 1 hour and 30 mins tea",
            b"at 6:30 pm on friday call",
            b"every weekday at 7.15 pills",
            b"2027-01-31T09:00:05.000+05:30",
            b"tomorrow 2:30",
        ],
    },
    Check {
        name: "job",
        run: job,
        samples: &[
            br#"{"schedule":{"expr":"*/5 2 1-7 * mon","tz":"Asia/Tokyo"},"payload":{"message":"a","model":"b/c"},"sessionTarget":"session:d"}"#,
            br#"{"schedule":{"kind":"every","everyMs":60000,"anchorMs":5},"payload":{"command":"a","on":"output"},"max_late":"1h"}"#,
            br#"{"schedule":{"topic":"a/+/#","field":"b.c","above":-1.5,"below":"-9","for":"2m","filter":{"d":true}},"payload":{"text":"a"},"once":true}"#,
            br#"{"schedule":"{\"at\":\"20m\"}","payload":{"text":"a","repeat":"5m","times":2.0,"tell":"me"},"delivery":{"to":-4}}"#,
        ],
    },
    Check { name: "checklist", run: tasks, samples: &[b"# A\n<!-- b\n-->\n- [ ]\n```\n- water\n**HEARTBEAT_OK**"] },
    Check { name: "watcher-output", run: output, samples: &["a\né b\nc\0a\nè b\nd\nc".as_bytes()] },
];

fn home() -> Option<TimeZone> {
    TimeZone::get("Europe/Berlin").ok()
}

fn time_phrase(bytes: &[u8]) -> Option<()> {
    let (text, home) = (text(bytes), home()?);
    let (schedule, rest) = phrase::when(&text, NOW, &home)?;
    assert!(text.trim().ends_with(rest) && rest.len() < text.len());
    let shouted = phrase::when(&format!(" {} ", text.to_ascii_uppercase()), NOW, &home).map(|(schedule, _)| schedule);
    assert_eq!(shouted.as_ref(), Some(&schedule));
    if let Schedule::At(at) = schedule {
        assert!(!at.display(&home).is_empty());
    }
    Some(())
}

/// A job that was accepted comes due, and reads back from its own JSON as the same job.
fn job(bytes: &[u8]) -> Option<()> {
    let (home, address) = (home()?, Address::new(ChannelId::Telegram, "7"));
    let (session, sender) = (SessionKey::new("telegram:direct:7"), Sender { id: "7".into(), name: String::new() });
    let maker = Caller { session, address, place: Place::Private, sender, rights: Rights::Owner };
    let read = |fields: &JobFields| Job::from_fields(JobId::from_random(0), &maker, fields, NOW, &home);
    let fields = JobFields::of(&serde_json::from_slice(bytes).ok()?).ok()?;
    let mut job = read(&fields).ok()?;
    assert!(job.state.next.is_some());
    let again = read(&JobFields::of(&job.to_json(NOW, &home)).unwrap()).unwrap();
    assert_eq!((&again.schedule, &again.payload, &again.to), (&job.schedule, &job.payload, &job.to));
    job.patch(&fields, NOW, &home).ok();
    Some(())
}

fn tasks(bytes: &[u8]) -> Option<()> {
    let text = text(bytes);
    assert!(checklist::has_tasks(&format!("- water\n{text}")));
    assert!(checklist::alert(&format!("The disk is full.\n{text}")).is_some_and(|alert| alert.contains("full")));
    Some(())
}

/// The input is the last output, a zero and the new one. Each is made long enough to be compared.
fn output(bytes: &[u8]) -> Option<()> {
    let (text, more) = (text(bytes), "x".repeat(finding::FINDING_BYTES));
    let (old, new) = text.split_once('\0')?;
    for [old, new] in [[old, new].map(|it| format!("{it}{more}")), [old, new].map(|it| format!("{more}{it}"))] {
        assert!(finding::of(Some(&old), &new).len() <= finding::FINDING_BYTES);
    }
    Some(())
}
