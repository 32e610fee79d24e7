//! `/btw`: one answer from what the model sees of a conversation. It runs no tool and changes nothing.

use super::{Agent, Conversation, Outcome, Purpose, TurnContext, TurnError, conclude};
use crate::model::Request;
use crate::types::transcript::{Heard, Origin};

const PREFACE: &str =
    "[A side question, which will not be recorded. Answer briefly from what you know, with no tools.]";

impl Agent {
    /// The request begins as the conversation's own do, tools included, so that it shares their cache.
    pub async fn aside(&self, mut copy: Conversation, question: &str, context: &dyn TurnContext) -> Outcome {
        let caller = context.caller();
        let model = self.model_for(copy.choice(), &caller).ok_or(TurnError::NoModel)?;
        copy.close_open_calls("still running");
        self.hear(&mut copy, &model, &caller, vec![Heard::new(Origin::Context, format!("{PREFACE}\n{question}"))])?;
        context.proceed(&model).await.map_err(TurnError::Forbidden)?;
        self.cut_to_fit(&mut copy, &model, &caller);
        let epoch = copy.epoch().ok_or(TurnError::NoModel)?;
        let request = Request {
            system: &epoch.system,
            tools: &epoch.tools,
            messages: copy.messages(),
            fresh_from: copy.fresh_from(),
            cache_key: copy.key().as_str(),
            think: copy.choice().think,
            audience: caller.audience(),
        };
        let reply = self.models.complete(&model, &request, &*context.meter(Purpose::Answer), &|_| {}).await?;
        if reply.message.calls().next().is_some() {
            return Err(TurnError::AsideNeedsTools);
        }
        let mut answer = conclude(&reply, &copy)?;
        answer.iter_mut().for_each(|answer| self.add_remarks(answer, &mut copy, &model, &reply.message.model));
        Ok(answer)
    }
}
