//! One answer from the model, to a request that is first made to fit.

use super::window::{self, Cut};
use super::{Agent, Conversation, Purpose, TurnContext, TurnError};
use crate::model::{ModelError, Progress, Reply, Request, Stop};
use crate::types::{Caller, Message, ModelRef};

const OVERFLOW_RETRIES: usize = 3;
const AFTER_CALL_AS_TEXT: &str = "[Your last reply had a tool call written as text, so nothing ran. Make a real tool \
                                  call, or answer without one. To quote such text, put it in a code block.]";
const AFTER_SILENCE: &str = "[Your last reply was empty. Go on, or tell me what came of it.]";

impl Agent {
    /// A reply that can be neither run nor shown is dropped, and the model is asked once more. `None` if a
    /// correction came before the reply was whole.
    pub(super) async fn usable_reply(
        &self,
        conversation: &mut Conversation,
        model: &ModelRef,
        context: &dyn TurnContext,
    ) -> Result<Option<Reply>, TurnError> {
        let Some(reply) = self.ask(conversation, model, None, context).await? else { return Ok(None) };
        let is_mute = reply.message.calls().next().is_none() && reply.message.text().trim().is_empty();
        let reminder = match reply.stop {
            Stop::CallAsText => AFTER_CALL_AS_TEXT,
            Stop::Done if is_mute => AFTER_SILENCE,
            _ => return Ok(Some(reply)),
        };
        context.show(Progress::Restart);
        self.ask(conversation, model, Some(reminder), context).await
    }

    /// `reminder` ends this request, and is not kept.
    async fn ask(
        &self,
        conversation: &mut Conversation,
        model: &ModelRef,
        reminder: Option<&str>,
        context: &dyn TurnContext,
    ) -> Result<Option<Reply>, TurnError> {
        // A plain cut is made on a copy, so that an outage costs no history. The copy is kept only if it was answered,
        // and was not cut for a fallback's smaller window.
        let (mut copy, mut for_fallback) = (None, false);
        let mut refused = usize::MAX;
        for _ in 0..=OVERFLOW_RETRIES {
            if copy.is_none() && !self.make_room(conversation, model, context).await? {
                copy = Some(conversation.clone());
            }
            context.proceed(model).await.map_err(TurnError::Forbidden)?;
            let (shown, caller) = (copy.as_mut().unwrap_or(&mut *conversation), context.caller());
            let size = self.cut_to_fit(shown, model, &caller);
            let Some(epoch) = shown.epoch().filter(|_| size < refused) else { break };
            let reminded = reminder.map(|text| [shown.messages(), &[Message::User(text.to_owned())]].concat());
            let request = Request {
                system: &epoch.system,
                tools: &epoch.tools,
                messages: reminded.as_deref().unwrap_or(shown.messages()),
                fresh_from: shown.fresh_from(),
                cache_key: shown.key().as_str(),
                think: shown.choice().think,
                audience: caller.audience(),
            };
            let meter = context.meter(Purpose::Answer);
            let show = |progress: Progress| context.show(progress);
            let replied = tokio::select! {
                biased;
                () = context.correction() => {
                    context.show(Progress::Restart);
                    return Ok(None);
                }
                replied = self.models.complete(model, &request, &*meter, &show) => replied,
            };
            match replied {
                Ok(reply) => {
                    context.end_reply();
                    if let Some(cut) = copy.filter(|_| !for_fallback) {
                        *conversation = cut;
                        conversation.note_cut();
                    }
                    return Ok(Some(reply));
                }
                Err(ModelError::Failed(why)) => {
                    let model = self.models.in_place_of(model);
                    if why.lack(&model) {
                        context.not_found(model);
                    }
                    return Err(ModelError::Failed(why).into());
                }
                Err(ModelError::Overflow { model: refuser, window }) => {
                    refused = size;
                    for_fallback |= refuser != *model;
                    if for_fallback && copy.is_none() {
                        copy = Some(conversation.clone());
                    }
                    let shown = copy.as_mut().unwrap_or(&mut *conversation);
                    if let Some(epoch) = shown.epoch_mut() {
                        epoch.window = Some(window::shrunk(size, window));
                    }
                    self.begin_epoch(shown, model, &caller);
                }
            }
        }
        Err(if for_fallback { TurnError::TooMuchForFallback } else { TurnError::TooMuch }(model.clone()))
    }

    /// Cuts the history until the request fits, and returns the request's size.
    pub(super) fn cut_to_fit(&self, conversation: &mut Conversation, model: &ModelRef, caller: &Caller) -> usize {
        loop {
            let fixed = conversation.fixed_size();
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
}
