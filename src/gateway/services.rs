//! What the media tools get from the gateway: models within the budget, and the outbox.

use std::time::Duration;

use tokio::sync::oneshot;

use super::Gateway;
use super::change::Change;
use super::turn::{NO_ACCESS, Turn};
use crate::agent::{Purpose, Stage};
use crate::channel::Segment;
use crate::model::Task;
use crate::tools::media::{Letter, Services};
use crate::types::{Act, Caller, ChannelId, LocalFuture, ModelRef, OpenFile, Rights};

/// A chat that takes longer than this must not hold up the turn.
const DELIVERY: Duration = Duration::from_secs(30);

impl Services for Turn {
    fn perform<'a>(&'a self, model: &'a ModelRef, task: Task) -> LocalFuture<'a, Result<String, String>> {
        Box::pin(async move {
            self.proceed().await?;
            let (text, usage) = self.gateway().agents.of(&self.caller().session)?.models.perform(model, task).await?;
            self.spent(model, usage, Purpose::Answer);
            Ok(text)
        })
    }

    fn post(&self, Letter { to, act, text, buttons }: Letter) -> LocalFuture<'_, Result<String, String>> {
        Box::pin(async move {
            let gateway = self.gateway();
            if to.channel == ChannelId::Terminal {
                return Err("Not sent: this is a terminal, and no chat.".to_owned());
            }
            if self.caller().session.depth() > 0 {
                return Err("Not sent: a sub-agent only reports to its maker.".to_owned());
            }
            // Or a fooled model could reword a question to an owner, or delete what people wrote.
            if matches!(&act, Act::Edit(id) | Act::Delete(id) if !gateway.recent.borrow().is_ours(&to, id)) {
                return Err("Only your own recent messages can be changed. Send a new one.".to_owned());
            }
            let mut change = Change::default();
            change.post(&to, act, vec![Segment::Markdown(text)], buttons);
            let id = gateway.commit(change).map_err(|error| format!("Not sent: {error}"))?;
            let (sender, fate) = oneshot::channel();
            gateway.awaited.borrow_mut().retain(|_, waiter| !waiter.is_closed());
            gateway.awaited.borrow_mut().insert(id, sender);
            let patience = if gateway.channel(to.channel).is_some() { DELIVERY } else { Duration::ZERO };
            match tokio::time::timeout(patience, fate).await {
                Ok(Ok(Ok(Some(message)))) => Ok(format!("Sent, as messageId {message}.")),
                Ok(Ok(Ok(None))) => Ok("Done.".to_owned()),
                Ok(Ok(Err(why))) => Err(format!("Not sent: {why}")),
                _ => Ok("It is queued, and goes out as soon as it can. Do not send it again.".to_owned()),
            }
        })
    }

    fn current_message(&self) -> Option<String> {
        self.last_message()
    }
}

impl Gateway {
    /// Opens a file that is about to be sent. Its speaker may have lost rights while it waited.
    pub(super) async fn open_to_send(&self, speaker: &Caller, path: &str) -> Result<OpenFile, String> {
        let now = self.rights(&speaker.address, speaker.place, &speaker.sender.id).unwrap_or(Some(Rights::Guest));
        if now < Some(speaker.rights) {
            return Err(NO_ACCESS.to_owned());
        }
        let opened = self.agents.of(&speaker.session)?.tools.open_for(speaker, path).await;
        opened.inspect_err(
            |why| tracing::warn!(audit = "refusal", session = %speaker.session, "a file was not sent: {why}"),
        )
    }
}
