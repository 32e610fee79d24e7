//! Memory as the terminal and the `/memory` command reach it.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Gateway;
use super::commands::{Invocation, Reply, first_word};
use super::control::Report;
use super::inbox::Input;
use super::route::terminal_session;
use super::terminal::{Event, Watcher};
use crate::memory::{EditsRequest, Reach, Reader};
use crate::types::{Caller, Rights, SessionKey};

#[derive(Debug, Serialize, Deserialize)]
pub struct MemoryRequest {
    pub session: Option<String>,
    /// The question, and the most hits. Without one, everything is indexed.
    pub search: Option<(String, usize)>,
}

/// It waits in the lane, so that nothing is undone under a turn in progress.
pub fn command(Invocation { gateway, caller, arguments, change }: Invocation) -> Reply {
    parse(arguments)?;
    Ok(gateway.enqueue(caller, Input::Memory(arguments.to_owned()), change).unwrap_or_default())
}

/// An undo must name its edit, so that running it again after a crash takes back no other.
fn parse(arguments: &str) -> Result<EditsRequest, String> {
    let (verb, number) = first_word(arguments);
    match (verb.to_lowercase().as_str(), number.parse()) {
        ("" | "list" | "edits", _) => Ok(EditsRequest::List),
        ("show", Ok(number)) => Ok(EditsRequest::Show(number)),
        ("undo", Ok(number)) => Ok(EditsRequest::Undo(number)),
        _ => Err("Send /memory to list the edits, then /memory show N or /memory undo N.".to_owned()),
    }
}

impl Gateway {
    pub(super) async fn memory_edits(&self, caller: &Caller, arguments: &str) -> Reply {
        if caller.rights != Rights::Owner {
            return Err("You are no longer an owner.".to_owned());
        }
        let answer = self.agents.of(&caller.session)?.tools.memory.edits(parse(arguments)?).await;
        answer.map_err(|error| format!("I could not do that: {error}."))
    }

    pub(super) async fn memory_report(&self, request: MemoryRequest, watcher: &Watcher) -> Result<Report, String> {
        let terminal = || terminal_session(&self.settings());
        let session = request.session.map_or_else(terminal, |key| SessionKey::new(&key));
        let agent = self.agents.of(&session)?;
        let reader = Reader { session, home: None, reach: Reach::Everything };
        let (question, limit) = request.search.clone().unwrap_or_default();
        let findings = loop {
            let findings = agent.tools.memory.search(reader.clone(), question.clone(), limit).await;
            let findings = findings.map_err(|error| format!("the search failed: {error}"))?;
            findings.warnings.iter().for_each(|warning| watcher.tell(Event::Note(warning.clone())));
            if request.search.is_some() || !findings.unfinished || !watcher.is_there() {
                break findings;
            }
        };
        if request.search.is_some() {
            let lines = findings.hits.iter().map(|hit| format!("{hit}\n\n")).collect();
            return Ok(Report::list(lines, "Nothing found.", json!(findings.hits)));
        }
        let (passages, bytes, complete) = (findings.passages, findings.index_bytes, findings.warnings.is_empty());
        let text = format!(
            "{passages} {} indexed, in {} KB.",
            if passages == 1 { "passage is" } else { "passages are" },
            bytes.div_ceil(1000)
        );
        Ok(Report { text, json: json!({ "passages": passages, "bytes": bytes, "complete": complete }) })
    }
}
