//! Conversations. A transcript is a tree, of which the path to the last entry is taken.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::config::{entries, items, word};
use super::{Agent, Home, ImportError, LARGEST_JSON, Report, about, names, read_json, rows, sqlite};
use crate::store::transcript::Entry;
use crate::types::{Assistant, Block, Message, ModelRef, SessionKey, ToolCall, ToolResult, UnixMs, redact, text};

const RESULT_BYTES: usize = 16 << 10;
/// Runs of jobs and sub-agents, which nobody goes on with.
const FLEETING: [&str; 3] = ["cron:", "subagent:", "hook:"];

#[derive(Default)]
pub struct History {
    pub entries: Vec<Entry>,
    /// The first entry that the model saw, and what stood for those before it.
    pub start: usize,
    pub summary: String,
}

type Each<'a> = &'a mut dyn FnMut(SessionKey, History, &mut Report) -> Result<(), ImportError>;

impl Home {
    /// One at a time, so that memory follows the longest and not their sum.
    pub fn each_history(&self, report: &mut Report, each: Each) -> Result<(), ImportError> {
        for agent in &self.agents {
            let folder = self.folder.join("agents").join(&agent.theirs).join("sessions");
            let query = "SELECT json_array(session_key, current_session_id) FROM session_nodes";
            let stored: Vec<(String, String)> = rows(&agent.database, query)?;
            let mut sessions: Vec<_> = stored.into_iter().map(|(key, id)| (key, id, None)).collect();
            for (key, about) in entries(read_json(&folder.join("sessions.json"))?) {
                let Some(id) = word(&about["sessionId"]).filter(|_| sessions.iter().all(|known| known.0 != key)) else {
                    continue;
                };
                let topic = key.rsplit_once(":topic:").map(|(_, topic)| format!("{id}-topic-{topic}.jsonl"));
                let named = [word(&about["sessionFile"]), topic].into_iter().flatten();
                let file = named
                    .filter_map(|path| Some(folder.join(Path::new(&path).file_name()?)))
                    .find(|file| file.exists());
                let file = file.unwrap_or_else(|| folder.join(format!("{id}.jsonl")));
                sessions.push((key, id, Some(file)));
            }
            let earlier =
                "SELECT 1 FROM session_windows WHERE session_id NOT IN (SELECT current_session_id FROM session_nodes)";
            let mut ended = rows::<u8>(&agent.database, earlier)?.len();
            ended += names(&folder).iter().filter(|name| name.contains(".jsonl.")).count();
            for (key, id, file) in sessions {
                let rest =
                    key.strip_prefix("agent:").and_then(|rest| rest.split_once(':')).map_or(&*key, |(_, rest)| rest);
                if FLEETING.iter().any(|kind| rest.starts_with(kind)) {
                    ended += 1;
                    continue;
                }
                let mut tree = Tree::default();
                let read = match file {
                    Some(file) => File::open(&file)
                        .and_then(|opened| tree.read(&mut BufReader::new(opened)))
                        .map_err(|error| about(&file)(error).into()),
                    None => tree.read_database(agent, &id),
                };
                match read {
                    Ok(()) => {
                        for what in tree.lost.iter() {
                            report.leave(format!("{what} in {key}."));
                        }
                        each(self.our_key(agent, rest), tree.history(), report)?;
                    }
                    Err(why) => report.leave(format!("The conversation {key}: {why}")),
                }
            }
            if ended > 0 {
                report.leave(format!(
                    "{ended} transcripts of {}'s ended conversations, jobs and sub-agents.",
                    agent.theirs
                ));
            }
        }
        Ok(())
    }

    fn our_key(&self, agent: &Agent, rest: &str) -> SessionKey {
        let of_account = |(account, channel): &(String, _)| {
            rest.strip_prefix(&format!("telegram:{account}:direct:")).map(|peer| format!("{channel}:direct:{peer}"))
        };
        // A guest's session always names its channel.
        let of_guest =
            |(channel, id): &(_, String)| (rest == format!("direct:{id}")).then(|| format!("{channel}:{rest}"));
        let renamed = self.accounts.iter().find_map(of_account).or_else(|| self.guests.iter().find_map(of_guest));
        SessionKey::of(&agent.ours, renamed.as_deref().unwrap_or(rest))
    }
}

/// A line of a transcript. A link that is null marks a root, and the oldest format has no links.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    r#type: String,
    id: Option<String>,
    #[serde(default, deserialize_with = "present")]
    parent_id: Option<Option<String>>,
    #[serde(default, deserialize_with = "present")]
    target_id: Option<Option<String>>,
    first_kept_entry_id: Option<String>,
    summary: Option<String>,
    message: Option<ForeignMessage>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ForeignMessage {
    role: String,
    /// Text, or a list of blocks.
    content: Value,
    timestamp: Value,
    model: Option<String>,
    tool_call_id: Option<String>,
    is_error: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ForeignBlock {
    r#type: String,
    text: Option<String>,
    id: Option<String>,
    name: Option<String>,
    arguments: Value,
}

fn present<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(from).map(Some)
}

enum Event {
    Said(Entry),
    /// A compaction or a reset: the model sees the summary, and the entries from `kept` on.
    Cut {
        summary: String,
        kept: Option<usize>,
    },
    Other,
}

#[derive(Default)]
pub(super) struct Tree {
    /// Each with its parent, which always comes earlier.
    events: Vec<(Option<usize>, Event)>,
    ids: BTreeMap<String, usize>,
    lost: Vec<&'static str>,
}

impl Tree {
    pub fn read(&mut self, file: &mut dyn Read) -> io::Result<()> {
        let mut file = BufReader::new(text::reader(Box::new(file), encoding_rs::UTF_8));
        loop {
            let mut line = Vec::new();
            match file.by_ref().take(LARGEST_JSON + 1).read_until(b'\n', &mut line)? as u64 {
                0 => return Ok(()),
                1..=LARGEST_JSON => {}
                _ => return Err(io::Error::other("it has a line of over 64 MiB")),
            }
            if !line.trim_ascii().is_empty() {
                self.add(serde_json::from_slice(&line).ok());
            }
        }
    }

    fn read_database(&mut self, agent: &Agent, id: &str) -> Result<(), ImportError> {
        let query = format!(
            "SELECT coalesce(json(event_json), json_quote(hex(event_zstd))) FROM transcript_events \
             WHERE session_id = '{}' ORDER BY seq",
            id.replace('\'', "''")
        );
        agent.database.iter().try_for_each(|database| {
            database.each(&query, &mut |row| {
                let row = if let Value::String(hex) = &row { sqlite::unzstd(hex)? } else { row };
                self.add(serde_json::from_value(row).ok());
                Ok(())
            })
        })
    }

    fn lose(&mut self, what: &'static str) {
        self.lost.extend((!self.lost.contains(&what)).then_some(what));
    }

    fn add(&mut self, line: Option<Line>) {
        let Some(line) = line else { return self.lose("Damaged lines") };
        let find = |id: Option<String>| self.ids.get(&id?).copied();
        let parent = match if line.r#type == "leaf" { line.target_id } else { line.parent_id } {
            Some(None) => None,
            // A damaged line leaves its child without a parent.
            link => find(link.flatten()).or(self.events.len().checked_sub(1)),
        };
        let event = match (line.r#type.as_str(), line.message) {
            ("compaction" | "reset", _) => {
                Event::Cut { summary: words(line.summary), kept: find(line.first_kept_entry_id) }
            }
            ("message", Some(message)) => {
                let at = message.timestamp.as_i64().map_or(UnixMs::now(), UnixMs);
                self.message(message).map_or(Event::Other, |message| Event::Said(Entry { at, item: message.into() }))
            }
            _ => Event::Other,
        };
        self.ids.extend(line.id.map(|id| (id, self.events.len())));
        self.events.push((parent, event));
    }

    /// Thinking is left out, since it is signed against OpenClaw's prompt.
    fn message(&mut self, message: ForeignMessage) -> Option<Message> {
        let (mut texts, mut calls) = (Vec::new(), Vec::new());
        for part in items(message.content) {
            let Value::String(text) = part else {
                let ForeignBlock { r#type, text, id, name, arguments } =
                    serde_json::from_value(part).unwrap_or_default();
                match r#type.as_str() {
                    "text" => texts.push(words(text)),
                    "image" => {
                        self.lose("Pictures");
                        texts.push("[A picture that is not shown here.]".to_owned());
                    }
                    "toolCall" => {
                        let arguments = words(Some(arguments.to_string()));
                        calls.push(Block::Call(ToolCall {
                            id: words(id),
                            name: words(name),
                            arguments,
                            signature: None,
                        }));
                    }
                    _ => {}
                }
                continue;
            };
            texts.push(words(Some(text)));
        }
        let (said, model) = (texts.join("\n"), words(message.model));
        match message.role.as_str() {
            "user" => (!said.is_empty()).then_some(Message::User(said)),
            "toolResult" => Some(Message::ToolResult(ToolResult {
                call_id: words(message.tool_call_id),
                text: text::clip(&said, RESULT_BYTES),
                failed: message.is_error == Some(true),
            })),
            "assistant" if model != "delivery-mirror" && model != "gateway-injected" => {
                let blocks: Vec<_> = (!said.is_empty()).then_some(Block::Text(said)).into_iter().chain(calls).collect();
                // Under a name that no provider has, so that each is sent the calls in a form that it takes.
                let model = ModelRef { provider: "openclaw".to_owned(), name: model };
                (!blocks.is_empty()).then_some(Message::Assistant(Assistant { model, blocks }))
            }
            "assistant" => None,
            _ => {
                self.lose("Messages that are neither a person's, the model's nor a tool's");
                None
            }
        }
    }

    pub fn history(mut self) -> History {
        let (mut path, mut next) = (Vec::new(), self.events.len().checked_sub(1));
        while let Some(index) = next {
            self.events.truncate(index + 1);
            let Some((parent, event)) = self.events.pop() else { break };
            path.push((index, event));
            next = parent;
        }
        let (mut history, mut indexes) = (History::default(), Vec::new());
        for (index, event) in path.into_iter().rev() {
            match event {
                Event::Said(entry) => {
                    history.entries.push(entry);
                    indexes.push(index);
                }
                Event::Cut { summary, kept } => {
                    history.start = indexes.partition_point(|earlier| *earlier < kept.unwrap_or(index));
                    history.summary = summary;
                }
                Event::Other => {}
            }
        }
        history
    }
}

/// OpenClaw's commands can read its keys, so its transcripts may hold them.
fn words(text: Option<String>) -> String {
    redact::scrub_known(&text.unwrap_or_default())
}
