//! The loop: ask the model, run its tools, and repeat until it answers. It knows no channel and no vendor's JSON.

mod answer;
mod conversation;
mod prompt;
mod window;

use std::rc::Rc;

pub use answer::may_be_silence;
pub use conversation::Conversation;
use conversation::Epoch;
pub use prompt::seed;
use window::{Cut, Window};

use crate::config::Live;
use crate::model::{ModelError, Models, Progress, Reply, Request, Stop, Think};
use crate::store::Batch;
use crate::tools::{Host, Tools};
use crate::types::{Block, Caller, LocalFuture, Message, ModelRef, ToolCall, ToolResult, Usage, redact, text};
use crate::workspace::Workspace;

pub const INTERRUPTED: &str = "interrupted, outcome unknown: peaclaw stopped while this was running, and has not run \
                               it again. Check what it did before repeating it.";
const NO_MODEL: &str = "No model is set up yet. Run `peaclaw setup`, or name one under [agent] in the settings.";
/// The same call with the same result this many times in a turn earns a warning. Two more end the turn.
const REPEATS: usize = 3;
const REPEAT_WARNING: &str = "\n[You have made this call with this result several times. Try something else.]";
const OVERFLOW_RETRIES: usize = 3;

/// What a turn needs from its surroundings.
pub trait Stage {
    /// Who the turn is for, with the rights that they have now.
    fn caller(&self) -> Caller;

    /// Resolves when the model may be called, or says why it may not.
    fn proceed(&self) -> LocalFuture<'_, Result<(), String>>;

    fn show(&self, progress: Progress);

    fn spent(&self, model: &ModelRef, usage: Usage);

    /// Prepares for the call whose result will be entry `number`. `unsaved` must be committed before it has any
    /// effect. `None` if the call was started before a restart.
    fn begin_call(&self, call: &ToolCall, number: u64, unsaved: Batch) -> Option<Rc<dyn Host>>;

    /// Commits `unsaved` if the call left a mark in the store, and says whether it did.
    fn end_call(&self, unsaved: Batch) -> LocalFuture<'_, bool>;
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Answer(String),
    Silence,
    /// One plain sentence saying why there is no answer.
    Failed(String),
}

pub struct Agent {
    pub settings: Live,
    pub workspace: Rc<Workspace>,
    pub models: Models,
    pub tools: Tools,
}

impl Agent {
    /// Runs a turn to its end. `said` is absent when a turn is resumed. The future may be dropped at any point, and
    /// `conversation` then holds what was done.
    pub async fn turn(&self, conversation: &mut Conversation, said: Option<String>, stage: &dyn Stage) -> Outcome {
        let Some(model) = self.settings.get().agent.model.clone() else {
            return Outcome::Failed(NO_MODEL.to_owned());
        };
        if let Some(said) = said {
            conversation.close_open_calls(INTERRUPTED);
            if let Err(why) = self.hear(conversation, &model, &stage.caller(), &said) {
                return Outcome::Failed(why);
            }
        }
        loop {
            while let Some(call) = conversation.open_call() {
                self.run_call(conversation, &model, &call, stage).await;
            }
            if let Some(why) = stuck(conversation.turn(), self.settings.get().agent.max_rounds) {
                return Outcome::Failed(why);
            }
            let mut reply = match self.ask(conversation, &model, stage).await {
                Ok(reply) => reply,
                Err(why) => return Outcome::Failed(why),
            };
            for block in &mut reply.message.blocks {
                if let Block::Text(text) | Block::Call(ToolCall { arguments: text, .. }) = block {
                    *text = redact::scrub_known(text);
                }
            }
            let outcome = reply.message.calls().next().is_none().then(|| conclude(&reply, &model));
            if !reply.message.blocks.is_empty() {
                conversation.push(Message::Assistant(reply.message));
            }
            if let Some(outcome) = outcome {
                return outcome;
            }
        }
    }

    /// Adds the user's message, with news of any file that changed since the model last saw it.
    fn hear(
        &self,
        conversation: &mut Conversation,
        model: &ModelRef,
        caller: &Caller,
        said: &str,
    ) -> Result<(), String> {
        self.keep_epoch(conversation, model, caller);
        let window = self.window(conversation, model);
        let Some(epoch) = conversation.epoch() else { return Ok(()) };
        if !window.holds(said.len()) {
            return Err(format!("That message is too long for {model}. Please send it in smaller pieces."));
        }
        let sections = prompt::sections(&self.workspace, caller.rights, window.room_for_files());
        let news = prompt::changes(&epoch.seen, &sections);
        if !news.is_empty()
            && let Some(epoch) = conversation.epoch_mut()
        {
            epoch.seen = sections.iter().map(prompt::Section::seen).collect();
        }
        conversation.push(Message::User(news + said));
        Ok(())
    }

    /// Begins a new epoch if the model, the rights or the tools are not those of the present one.
    fn keep_epoch(&self, conversation: &mut Conversation, model: &ModelRef, caller: &Caller) {
        let tools = self.tools.offered(caller);
        let holds = |epoch: &Epoch| epoch.model == *model && epoch.rights == caller.rights && epoch.tools == tools;
        if conversation.epoch().is_some_and(holds) {
            return;
        }
        // What was said with more rights may hold what these rights may not see.
        if conversation.epoch().is_some_and(|epoch| epoch.rights > caller.rights) {
            conversation.reset();
        }
        self.begin_epoch(conversation, model, caller);
    }

    fn begin_epoch(&self, conversation: &mut Conversation, model: &ModelRef, caller: &Caller) {
        let room = self.window(conversation, model).room_for_files();
        let sections = prompt::sections(&self.workspace, caller.rights, room);
        conversation.begin_epoch(Epoch {
            model: model.clone(),
            rights: caller.rights,
            system: prompt::system(&self.settings.get(), caller, &sections),
            tools: self.tools.offered(caller),
            seen: sections.iter().map(prompt::Section::seen).collect(),
            window: learned_window(conversation, model),
        });
    }

    fn window(&self, conversation: &Conversation, model: &ModelRef) -> Window {
        let tokens = self.models.window(model).min(learned_window(conversation, model).unwrap_or(u32::MAX));
        Window::new(tokens, self.models.output_limit(model))
    }

    /// Cuts the history until the request fits, and returns the request's size.
    fn fit(&self, conversation: &mut Conversation, model: &ModelRef, caller: &Caller) -> usize {
        loop {
            let fixed = conversation.epoch().map_or(0, |epoch| window::fixed_size(&epoch.system, &epoch.tools));
            match self.window(conversation, model).cut(fixed, conversation.messages()) {
                Cut::Nothing => return fixed + window::messages_size(conversation.messages()),
                Cut::Forget(count) => conversation.forget(count),
                Cut::Elide(count) => conversation.elide(count),
            }
            tracing::info!(session = %conversation.key(), "cut the history to fit the window");
            // News of changed files may have gone with the messages that carried it.
            self.begin_epoch(conversation, model, caller);
        }
    }

    async fn ask(&self, conversation: &mut Conversation, model: &ModelRef, stage: &dyn Stage) -> Result<Reply, String> {
        let mut refused = usize::MAX;
        for _ in 0..=OVERFLOW_RETRIES {
            stage.proceed().await?;
            let caller = stage.caller();
            let size = self.fit(conversation, model, &caller);
            let Some(epoch) = conversation.epoch().filter(|_| size < refused) else { break };
            let request = Request {
                system: &epoch.system,
                tools: &epoch.tools,
                messages: conversation.messages(),
                fresh_from: conversation.fresh_from(),
                cache_key: conversation.key().as_str(),
                think: Think::default(),
            };
            match self.models.complete(model, &request, &|progress| stage.show(progress)).await {
                Ok(reply) => {
                    stage.spent(&reply.message.model, reply.usage);
                    return Ok(reply);
                }
                Err(ModelError::Failed(why)) => return Err(why),
                Err(ModelError::Overflow { window }) => {
                    refused = size;
                    if let Some(epoch) = conversation.epoch_mut() {
                        epoch.window = Some(window::shrunk(size, window));
                    }
                    self.begin_epoch(conversation, model, &caller);
                }
            }
        }
        Err(format!(
            "This is more than {model} can take at once, even without our earlier messages. Send less, or use a model \
             with a larger context window."
        ))
    }

    async fn run_call(&self, conversation: &mut Conversation, model: &ModelRef, call: &ToolCall, stage: &dyn Stage) {
        let room = self.window(conversation, model).room_for_result();
        let mut result = match stage.begin_call(call, conversation.next_number(), conversation.unsaved()) {
            Some(host) => self.tools.call(call, &stage.caller(), &host, room - REPEAT_WARNING.len().min(room)).await,
            None => ToolResult { call_id: call.id.clone(), text: INTERRUPTED.to_owned(), failed: true },
        };
        if repeats(conversation.turn(), call, &result.text) + 1 >= REPEATS {
            result.text.push_str(REPEAT_WARNING);
        }
        conversation.push(Message::ToolResult(result));
        if stage.end_call(conversation.unsaved()).await {
            conversation.mark_saved();
        }
    }
}

fn learned_window(conversation: &Conversation, model: &ModelRef) -> Option<u32> {
    conversation.epoch().filter(|epoch| epoch.model == *model)?.window
}

/// Each call of a turn that has a result, with that result.
fn exchanges(turn: &[Message]) -> impl Iterator<Item = (&ToolCall, &str)> {
    let calls = turn.iter().filter_map(|message| match message {
        Message::Assistant(reply) => Some(reply.calls()),
        _ => None,
    });
    let results = turn.iter().filter_map(|message| match message {
        Message::ToolResult(result) => Some(result.text.trim_end_matches(REPEAT_WARNING)),
        _ => None,
    });
    calls.flatten().zip(results)
}

fn repeats(turn: &[Message], call: &ToolCall, result: &str) -> usize {
    let same = |(other, text): &(&ToolCall, &str)| {
        other.name == call.name && other.arguments == call.arguments && *text == result
    };
    exchanges(turn).filter(same).count()
}

/// Why the turn must end without an answer. It is read from the transcript, so a restart gives no new allowance.
fn stuck(turn: &[Message], max_rounds: u32) -> Option<String> {
    let (call, result) = exchanges(turn).last()?;
    if repeats(turn, call, result) >= REPEATS + 2 {
        let (tool, result) = (text::line(&call.name, 64), text::line(result, 200));
        return Some(format!(
            "I stopped, because I kept repeating the same {tool} call with the same result: {result}"
        ));
    }
    let rounds = turn.iter().filter(|message| matches!(message, Message::Assistant(_))).count();
    (rounds >= max_rounds as usize).then(|| {
        format!("I stopped at the limit of {max_rounds} rounds of tool calls. Say \"continue\" if I should go on.")
    })
}

fn conclude(reply: &Reply, wanted: &ModelRef) -> Outcome {
    let Some(mut answer) = answer::spoken(&reply.message.text()) else { return Outcome::Silence };
    if answer.is_empty() {
        let why = match reply.stop {
            Stop::Done => "The model finished without saying anything.",
            Stop::Length => "The model reached its output limit before it said anything. Raise max_output_tokens.",
            Stop::Refusal => "The model declined to answer that.",
        };
        return Outcome::Failed(why.to_owned());
    }
    if matches!(reply.stop, Stop::Length) {
        answer.push_str("\n\n(Cut short at the model's output limit.)");
    }
    if reply.message.model != *wanted {
        answer = format!("{answer}\n\n(Answered by {}, because {wanted} is not available.)", reply.message.model);
    }
    Outcome::Answer(answer)
}
