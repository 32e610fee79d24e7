//! What a turn does for each kind of row.

use std::error::Error;

use super::context::Turn;
use super::converse::{converse, start_afresh};
use super::heard::heard;
use crate::agent::{self, Agent, Conversation, TurnContext};
use crate::gateway::db::{RowId, session_key};
use crate::gateway::inbox::{Input, Journal, Row};
use crate::gateway::state::State;
use crate::gateway::watcher::Event;
use crate::store::{Batch, StoreError};
use crate::tools::{Rejection, hooks};
use crate::types::text::first_word;
use crate::types::transcript::{ChatEvent, wording};
use crate::types::{Caller, ChannelId, SessionKey, ToolCall, ToolResult, text};
use crate::undo::EditsRequest;

const SHELL_OUTPUT_BYTES: usize = 64 << 10;
const IN_HAND_BYTES: usize = 2000;

/// All that there is to say. This is where an error becomes a sentence.
pub async fn work(state: &State, turn: &Turn, conversation: &mut Conversation) -> Vec<Event> {
    let events = try_work(state, turn, conversation).await.unwrap_or_else(|why| vec![Event::Failed(why.to_string())]);
    let Row { input, caller, .. } = turn.head();
    let is_command = match input {
        Input::Said { .. } | Input::Notice(_) | Input::Job(_) => false,
        // A new conversation begins empty, and the others are no part of the chat.
        Input::Reset | Input::Aside { .. } | Input::Shell(_) => return events,
        Input::Call { .. } if caller.address.channel == ChannelId::Api => return events,
        _ => true,
    };
    for event in &events {
        match event {
            Event::Failed(why) => conversation.record(ChatEvent::Failed(why.clone())),
            Event::Answer(text) | Event::Note(text) if is_command => {
                conversation.record(ChatEvent::Notice(text.clone()))
            }
            _ => {}
        }
    }
    events
}

async fn try_work(state: &State, turn: &Turn, conversation: &mut Conversation) -> Result<Vec<Event>, Box<dyn Error>> {
    let (head, session) = (turn.head(), turn.session());
    let agent = &*state.agents.of(session)?;
    state.access.still_admits(&head.caller)?;
    conversation.contacts = state.access.contacts_of(&head.caller);
    Ok(match &head.input {
        Input::Said { .. } | Input::Notice(_) | Input::Job(_) => converse(agent, turn, conversation).await,
        Input::Reset => {
            start_afresh(state, conversation);
            state.agents.run_hooks(hooks::Event::Reset { session });
            vec![Event::Note("New conversation started.".to_owned())]
        }
        Input::Compact(instructions) => vec![Event::Answer(agent.compact(conversation, instructions, turn).await?)],
        Input::Shell(command) => {
            let arguments = serde_json::json!({ "command": command, "yieldMs": u32::MAX }).to_string();
            let (result, _) = call_tool(agent, turn, "exec", arguments).await.ok_or(agent::INTERRUPTED)?;
            let failure = result.failed.then(|| Event::Failed("The command failed.".to_owned()));
            [Event::Answer(result.text)].into_iter().chain(failure).collect()
        }
        Input::Call { tool, arguments } => {
            let (result, rejection) =
                call_tool(agent, turn, tool, arguments.clone()).await.ok_or(agent::INTERRUPTED)?;
            let told = if result.failed { Event::Failed(result.text) } else { Event::Note(result.text) };
            rejection.map(Event::Rejected).into_iter().chain([told]).collect()
        }
        Input::Memory(arguments) => {
            let request = memory_request(arguments).unwrap_or(EditsRequest::List);
            let answer = agent.tools.undo.edits(request, state.settings().timezone.clone()).await;
            vec![Event::Note(answer.map_err(|error| format!("I could not do that: {error}."))?)]
        }
        Input::Undo(arguments) => super::undoing::answer(turn, arguments).await,
        Input::Forget(arguments) => super::forgetting::answer(turn, arguments).await,
        Input::Aside { about, question } => {
            let question = work_in_hand(state, about, &head.caller)? + question;
            Vec::from_iter(turn.told(agent.aside(state.db.conversation(about)?, &question, turn).await))
        }
    })
}

/// The arguments of `/memory`. An undo must name its edit, so that running it again after a crash takes back no other.
pub fn memory_request(arguments: &str) -> Option<EditsRequest> {
    let (verb, number) = first_word(arguments);
    match (verb.to_lowercase().as_str(), number.parse()) {
        ("" | "list" | "edits", _) => Some(EditsRequest::List),
        ("show", Ok(number)) => Some(EditsRequest::Show(number)),
        ("undo", Ok(number)) => Some(EditsRequest::Undo(number)),
        _ => None,
    }
}

/// Runs a tool through the same gate as the model's calls, without telling the model. `None` if a restart cut it off.
async fn call_tool(
    agent: &Agent,
    turn: &Turn,
    tool: &str,
    arguments: String,
) -> Option<(ToolResult, Option<Rejection>)> {
    let call = ToolCall { id: "direct".to_owned(), name: tool.to_owned(), arguments, signature: None };
    let host = turn.host(0, Batch::default())?;
    Some(agent.tools.call_or_reject(&call, &turn.caller(), &host, SHELL_OUTPUT_BYTES).await)
}

/// For a side question: the messages that are accepted, but not yet in the stored conversation.
fn work_in_hand(state: &State, session: &SessionKey, asker: &Caller) -> Result<String, StoreError> {
    let (stored, mut rows) =
        (state.db.get::<Journal>(&session_key(session))?.unwrap_or_default().rows, state.inbox.rows_of(session));
    rows.retain(|(id, row): &(RowId, Row)| {
        !stored.contains(id) && row.input.words().is_some() && row.caller.rights <= asker.rights
    });
    if rows.is_empty() {
        return Ok(String::new());
    }
    let said = text::clip(&wording(&heard(&rows, &state.settings().timezone)), IN_HAND_BYTES);
    Ok(format!("[These are being answered separately:]\n{said}\n[The side question:]\n"))
}
