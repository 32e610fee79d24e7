//! The loop: ask the model, run its tools, and repeat until it answers. It knows no channel and no vendor's JSON.

mod answer;
mod aside;
mod ask;
mod choice;
mod clerk;
mod compact;
mod conversation;
mod error;
mod explain;
mod look;
mod notes;
mod prompt;
mod recall;
mod review;
mod tidy;
mod toolset;
mod window;

use std::rc::Rc;

use answer::Unsent;
pub use answer::may_be_silence;
pub use choice::Choice;
pub use clerk::{Clerk, ClerkError};
use conversation::Epoch;
pub use conversation::{Checked, Conversation, TurnOverrides};
pub use error::TurnError;
pub use notes::is_worth_noting;
pub use prompt::seed;
pub use prompt::starters;
pub use review::Lesson;
#[cfg(any(test, fuzzing))]
pub use tidy::fuzz;
pub use tidy::{Folded, Tidied};
use toolset::Meant;
use window::Window;

use crate::config::Live;
use crate::model::{Meter, Models, Progress, Reply, Stop};
use crate::schedule::checklist;
use crate::store::Batch;
use crate::tools::family::FAMILY_SECTION;
use crate::tools::{Host, HostError, Tools};
use crate::types::transcript::{self, Heard};
use crate::types::{
    AttachedFile, Block, Caller, LocalFuture, Message, ModelRef, Role, ToolCall, ToolResult, ToolSpec, redact, text,
};
use crate::workspace::Workspace;

pub const INTERRUPTED: &str = "interrupted, outcome unknown: peaclaw stopped while this was running, and has not run \
                               it again. Check what it did before repeating it.";
/// The same call with the same result this many times, with nothing new between, earns a warning. Two more end the turn.
const REPEATS: usize = 3;
const REPEAT_WARNING: &str = "\n[You have made this call with this result several times. Try something else.]";
const NOT_RUN: &str = "Not run, since a newer message came first. Make the call again if it is still wanted.";

/// What a turn needs from its surroundings.
pub trait TurnContext {
    /// Who the turn is for, with the rights that they have now.
    fn caller(&self) -> Caller;

    /// Those that the caller was party to, besides this one.
    fn conversations(&self) -> Vec<crate::memory::Past>;

    /// Resolves when `model` may be called, or says why it may not.
    fn proceed<'a>(&'a self, model: &'a ModelRef) -> LocalFuture<'a, Result<(), HostError>>;

    fn meter(&self, purpose: Purpose) -> Box<dyn Meter + '_>;

    fn show(&self, progress: Progress);

    /// The reply that was being shown is whole.
    fn end_reply(&self);

    /// The turn is about to fail, since its provider has no such model.
    fn not_found(&self, model: ModelRef);

    /// Whether the person has said more, which `steering` will give. The model's next step is then out of date.
    fn is_corrected(&self) -> bool;

    /// Resolves once that is so.
    fn correction(&self) -> LocalFuture<'_, ()>;

    /// Messages that have come since the turn began, and that join it from now on, with their pictures.
    fn steering<'a>(
        &'a self,
        agent: &'a Agent,
        conversation: &'a Conversation,
    ) -> LocalFuture<'a, (Vec<Heard>, Vec<AttachedFile>)>;

    /// Prepares for the call whose result will be entry `number`. `unsaved` must be committed before it has any
    /// effect. `None` if the call was started before a restart.
    fn begin_call(&self, call: &ToolCall, number: u64, unsaved: Batch) -> Option<Rc<dyn Host>>;

    /// Commits `unsaved` if the call left a mark in the store, and says whether it did.
    fn end_call(&self, unsaved: Batch) -> LocalFuture<'_, bool>;
}

/// What a call to the model was for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Answer,
    Compaction,
}

/// The answer, unless the model chose silence.
pub type Outcome = Result<Option<String>, TurnError>;

pub struct Agent {
    pub settings: Live,
    pub workspace: Rc<Workspace>,
    pub models: Models,
    pub tools: Tools,
}

impl Agent {
    /// Runs a turn to its end. `said` is absent when a turn is resumed. The future may be dropped at any point, and
    /// `conversation` then holds what was done.
    pub async fn turn(
        &self,
        conversation: &mut Conversation,
        said: Option<Vec<Heard>>,
        pictures: Vec<AttachedFile>,
        context: &dyn TurnContext,
    ) -> Outcome {
        let _attending = self.tools.undo.attend(context.caller().session);
        let chosen = || self.model_for(conversation.choice(), &context.caller());
        let own =
            conversation.overrides.model.clone().map(|it| self.models.for_audience(it, context.caller().audience()));
        let model = own.or_else(chosen).ok_or(TurnError::NoModel)?;
        self.models.prepare(&model).await;
        if let Some(said) = said {
            conversation.close_open_calls(INTERRUPTED);
            let words = recall::persons_words(&said);
            self.hear(conversation, &model, &context.caller(), said)?;
            self.recall(conversation, &model, &words, context).await;
            if !pictures.is_empty() {
                conversation.push(Message::Attached(pictures));
            }
        }
        conversation.unsent = Unsent::of(conversation.turn());
        self.open_pictures(conversation);
        self.look_for(conversation, &model, context).await;
        loop {
            while let Some(call) = conversation.open_call() {
                self.run_call(conversation, &model, &call, context).await;
            }
            check_progress(conversation.turn(), self.settings.get().agent.max_rounds)?;
            let (more, pictures) = context.steering(self, conversation).await;
            let words = recall::persons_words(&more);
            conversation.hear_more(more);
            self.recall(conversation, &model, &words, context).await;
            if !pictures.is_empty() {
                conversation.push(Message::Attached(pictures));
                self.look_for(conversation, &model, context).await;
            }
            let mut reply = match self.usable_reply(conversation, &model, context).await {
                Ok(Some(reply)) => reply,
                Ok(None) => continue,
                Err(_) if self.look_for(conversation, &model, context).await => continue,
                Err(why) => return Err(why),
            };
            for block in &mut reply.message.blocks {
                if let Block::Text(text) | Block::Call(ToolCall { arguments: text, .. }) = block {
                    *text = redact::scrub_known(text);
                }
            }
            let mut outcome = reply.message.calls().next().is_none().then(|| conclude(&reply, conversation));
            match &mut outcome {
                Some(Ok(Some(answer))) => self.add_remarks(answer, conversation, &model, &reply.message.model),
                Some(_) => {}
                None => conversation.unsent.add(&reply.message.text()),
            }
            if !reply.message.blocks.is_empty() {
                conversation.push(Message::Assistant(reply.message));
            }
            if let Some(outcome) = outcome {
                return outcome.inspect(|_| conversation.unsent = Unsent::default());
            }
        }
    }

    /// About how many tokens the first request of a new conversation has.
    pub fn opening_tokens(&self, caller: &Caller, light: bool, said: &str) -> u64 {
        let overrides = TurnOverrides { light, task: said.to_owned(), ..TurnOverrides::default() };
        let sections = prompt::sections(&self.workspace, overrides.prompt_rights(caller.rights), usize::MAX);
        let system = prompt::system(&self.settings.get(), caller, &sections);
        let tools: usize = self.toolset(caller, &overrides, usize::MAX).iter().map(|tool| tool.size()).sum();
        (system.len() + tools + said.len()) as u64 / 4
    }

    /// Adds the user's message, with news of any file that changed since the model last saw it.
    fn hear(
        &self,
        conversation: &mut Conversation,
        model: &ModelRef,
        caller: &Caller,
        said: Vec<Heard>,
    ) -> Result<(), TurnError> {
        self.keep_epoch(conversation, model, caller);
        let bytes = transcript::wording(&said).len();
        // What was learned may be wrong or out of date, so only the model itself may refuse a message for it.
        if !self.window(conversation, model).holds(bytes)
            && let Some(epoch) = conversation.epoch_mut()
        {
            epoch.window = None;
        }
        let window = self.window(conversation, model);
        let Some(epoch) = conversation.epoch() else { return Ok(()) };
        if !window.holds(bytes) {
            return Err(TurnError::MessageTooLong(model.clone()));
        }
        let sections = self.sections(conversation, caller, window.room_for_files());
        let news = prompt::changes(&epoch.seen, &sections);
        if !news.is_empty()
            && let Some(epoch) = conversation.epoch_mut()
        {
            epoch.seen = sections.iter().map(prompt::Section::seen).collect();
        }
        conversation.hear(Heard::context(&news).into_iter().chain(said).collect());
        Ok(())
    }

    /// Begins a new epoch if the model, the rights or the tools are not those of the present one.
    fn keep_epoch(&self, conversation: &mut Conversation, model: &ModelRef, caller: &Caller) {
        let tools = self.toolset(caller, &conversation.overrides, self.window(conversation, model).room_for_tools());
        let same_model = |epoch: &Epoch| epoch.model == *model && epoch.stated_window == self.models.window(model);
        let is_family = self.tools.household().role_of(caller) == Role::Family;
        let rights = |epoch: &Epoch| (epoch.rights, epoch.seen.iter().any(|seen| seen.name == FAMILY_SECTION));
        let holds =
            |epoch: &Epoch| same_model(epoch) && rights(epoch) == (caller.rights, is_family) && epoch.tools == tools;
        if conversation.epoch().is_some_and(holds) {
            return;
        }
        // What was said with more rights may hold what these rights may not see.
        if conversation.epoch().is_some_and(|epoch| rights(epoch) > (caller.rights, is_family)) {
            conversation.reset();
        }
        self.begin_epoch(conversation, model, caller);
    }

    fn begin_epoch(&self, conversation: &mut Conversation, model: &ModelRef, caller: &Caller) {
        let window = self.window(conversation, model);
        let room = window.room_for_files();
        let sections = self.sections(conversation, caller, room);
        conversation.begin_epoch(Epoch {
            model: model.clone(),
            rights: caller.rights,
            system: prompt::system(&self.settings.get(), caller, &sections)
                + &prompt::summary(conversation.summary(), window.room_for_summary()),
            tools: self.toolset(caller, &conversation.overrides, window.room_for_tools()),
            seen: sections.iter().map(prompt::Section::seen).collect(),
            window: self.learned_window(conversation, model),
            stated_window: self.models.window(model),
        });
    }

    fn toolset(
        &self,
        caller: &Caller,
        TurnOverrides { light, task, .. }: &TurnOverrides,
        room: usize,
    ) -> Vec<ToolSpec> {
        let offered = self.tools.offered(caller);
        let named: usize = offered.iter().filter(|tool| tool.is_named_in(task)).map(ToolSpec::size).sum();
        toolset::choose(offered, if *light { room.min(window::SMALL_TOOLS + named) } else { room }, task)
    }

    /// The workspace's files and the catalogue of skills, together within `room` bytes.
    fn sections(&self, conversation: &Conversation, caller: &Caller, room: usize) -> Vec<prompt::Section> {
        let caller = &Caller { rights: conversation.overrides.prompt_rights(caller.rights), ..caller.clone() };
        let catalogue = self.tools.skill_catalogue(caller, room / 3);
        let people = self.tools.about_people(caller, &conversation.contacts, room / 2);
        let taken = catalogue.len() + people.iter().map(|(_, text)| text.len()).sum::<usize>();
        let mut sections = prompt::sections(&self.workspace, caller.rights, room.saturating_sub(taken).max(room / 6));
        sections.extend(prompt::time_zone(&self.settings.get(), caller.rights));
        sections.extend(prompt::Section::new("Skills", &catalogue));
        sections.extend(people.iter().filter_map(|(name, text)| prompt::Section::new(name, text)));
        sections
    }

    fn window(&self, conversation: &Conversation, model: &ModelRef) -> Window {
        let tokens = self.models.window(model).min(self.learned_window(conversation, model).unwrap_or(u32::MAX));
        Window::new(tokens, self.models.output_limit(model), self.settings.get().agent.prompt)
    }

    fn learned_window(&self, conversation: &Conversation, model: &ModelRef) -> Option<u32> {
        let epoch = conversation.epoch()?;
        epoch.window.filter(|_| epoch.model == *model && epoch.stated_window == self.models.window(model))
    }

    async fn run_call(
        &self,
        conversation: &mut Conversation,
        model: &ModelRef,
        call: &ToolCall,
        context: &dyn TurnContext,
    ) {
        let room = self.window(conversation, model).room_for_result();
        let room = room.saturating_sub(REPEAT_WARNING.len());
        let plain = |text, failed| ToolResult { call_id: call.id.clone(), text, failed };
        let mut result = match toolset::meant(call, || self.tools.offered(&context.caller())) {
            Meant::Usage(usage) => plain(text::clip(&usage, room), false),
            Meant::Run(call) => match context.begin_call(&call, conversation.next_number(), conversation.unsaved()) {
                Some(host) => self.tools.call(&call, &context.caller(), &host, room).await,
                None => plain(INTERRUPTED.to_owned(), true),
            },
        };
        if repeats(conversation.turn(), call, &result.text) + 1 >= REPEATS {
            result.text.push_str(REPEAT_WARNING);
        }
        conversation.push(Message::ToolResult(result));
        if context.is_corrected() {
            conversation.close_open_calls(NOT_RUN);
        }
        if context.end_call(conversation.unsaved()).await {
            conversation.mark_saved();
        }
    }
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
    let all: Vec<_> = exchanges(turn).map(|(call, result)| (&call.name, &call.arguments, result)).collect();
    let this = (&call.name, &call.arguments, result);
    // Checking again after each new piece of work is no loop.
    let news = (0..all.len()).rfind(|at| all[*at] != this && !all[..*at].contains(&all[*at]));
    all[news.unwrap_or(0)..].iter().filter(|other| **other == this).count()
}

/// Ends a turn that is stuck. It is read from the transcript, so a restart gives no new allowance.
fn check_progress(turn: &[Message], max_rounds: u32) -> Result<(), TurnError> {
    let Some((call, result)) = exchanges(turn).last() else { return Ok(()) };
    if repeats(turn, call, result) >= REPEATS + 2 {
        return Err(TurnError::Repeating { tool: text::line(&call.name, 64), result: text::line(result, 200) });
    }
    let rounds = turn.iter().filter(|message| matches!(message, Message::Assistant(_))).count();
    if rounds >= max_rounds as usize { Err(TurnError::TooManyRounds(max_rounds)) } else { Ok(()) }
}

fn conclude(reply: &Reply, conversation: &Conversation) -> Outcome {
    if reply.stop == Stop::CallAsText {
        return Err(TurnError::CallAsText);
    }
    let last = reply.message.text();
    // A check's verdict that all is well covers whatever was said on the way to it.
    let is_verdict = conversation.overrides.is_check && checklist::alert(&last).is_none();
    let mut said = if is_verdict { Unsent::default() } else { conversation.unsent.clone() };
    said.add(&last);
    let cut = if reply.stop == Stop::Length { "\n\n(Cut short at the model's output limit.)" } else { "" };
    match (said.take(), reply.stop) {
        (Some(answer), Stop::Refusal) if !last.trim().is_empty() => Ok(Some(answer)),
        (_, Stop::Refusal) => Err(TurnError::Declined),
        (Some(answer), _) => Ok(Some(answer + cut)),
        _ if answer::spoken(&last).is_none() => Ok(None),
        (None, Stop::Length) => Err(TurnError::NoRoomToAnswer),
        (None, _) => Err(TurnError::SaidNothing),
    }
}
