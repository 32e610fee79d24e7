use serde_json::Value;

use super::config::{self, Config};
use super::history::Tree;
use super::{Home, Report};
use crate::testing::fuzz::check::{Check, text};
use crate::types::{Address, ChannelId, MAIN_AGENT};

const TRANSCRIPT: &[u8] = br#"{"type":"message","id":"a","parentId":null,"message":{"role":"user","content":"Hi","timestamp":1}}
{"type":"message","id":"b","parentId":"a","message":{"role":"assistant","content":[{"type":"toolCall","id":"c","name":"d"}]}}
{"type":"message","id":"e","parentId":"b","message":{"role":"toolResult","content":[{"type":"image"}]}}
{"type":"compaction","id":"f","parentId":"e","summary":"g","firstKeptEntryId":"b"}
{"type":"leaf","targetId":"f"}
"#;

pub const CHECKS: &[Check] = &[
    Check { name: "import-history", run: history, samples: &[TRANSCRIPT] },
    Check { name: "import-variables", run: variables, samples: &[b"export FUZZ_A='b c' # d\nx${FUZZ_A}$${E}${f}"] },
    Check {
        name: "import-job",
        run: job,
        samples: &[
            br#"{"id":1,"schedule":{"at":"2030-01-01T09:00"},"payload":{"model":"a/b"},"delivery":{"to":"telegram:-4:topic:5"}}"#,
            br#"{"schedule":"0 7 * * *","message":"a"}"#,
        ],
    },
];

fn history(bytes: &[u8]) -> Option<()> {
    let mut tree = Tree::default();
    tree.read(&mut &*bytes).ok()?;
    let history = tree.history();
    assert!(history.start <= history.entries.len() && history.entries.len() <= bytes.split(|b| *b == b'\n').count());
    history.entries.first().map(drop)
}

fn variables(bytes: &[u8]) -> Option<()> {
    let text = text(bytes);
    let (first, rest) = text.split_once('\n')?;
    let config = Config { json: Value::Null, variables: config::assignment(first).into_iter().collect() };
    let expanded = config.expand(rest).ok()?;
    assert!(expanded == rest || rest.contains("${"));
    Some(())
}

fn job(bytes: &[u8]) -> Option<()> {
    let (folder, config) = ("/nonexistent".into(), Config { json: Value::Null, variables: Default::default() });
    let home = Home {
        first_owner: None,
        folder,
        agents: Vec::new(),
        guests: Vec::new(),
        accounts: Vec::new(),
        config,
        database: None,
    };
    let mut given = serde_json::from_slice(bytes).ok().filter(Value::is_object)?;
    given["agentId"] = "unknown".into();
    let job = home.job(given, &mut Report::default())?;
    assert_eq!(job.agent, MAIN_AGENT);
    job.fields.recipients(&Address::new(ChannelId::Telegram, "7")).ok().map(drop)
}
