//! Pictures that come with a message. A model that cannot take one gets another model's description of it.

use super::error::LookError;
use super::{Agent, Conversation, Purpose, TurnContext};
use crate::model::Task;
use crate::types::{AttachedFile, Caller, Message, ModelRef, OpenFile, Presentation, text};

const DESCRIBE: &str = "Describe this picture fully for someone who cannot see it, and copy any text in it exactly.";
const LONGEST_DESCRIPTION: usize = 4000;

impl Agent {
    /// How many bytes of attachments' text a message may carry.
    pub fn room_for_attachments(&self, conversation: &Conversation, caller: &Caller) -> usize {
        let model = self.model_for(conversation.choice(), caller);
        model.map_or(0, |model| self.window(conversation, &model).room_for_result())
    }

    /// Opens the pictures of the conversation. One that has been deleted or spoiled is left out of requests.
    pub(super) fn open_pictures(&self, conversation: &mut Conversation) {
        for attached in
            conversation.attached_files().filter(|one| one.presentation == Presentation::Shown && one.file.is_none())
        {
            let file = self.workspace.file(&attached.path).and_then(|file| OpenFile::new(&attached.path, file));
            attached.file = file.ok().filter(OpenFile::can_be_shown);
        }
    }

    /// Puts words in place of the newest pictures, if `model` will not be shown them. Says whether there were any.
    pub(super) async fn look_for(
        &self,
        conversation: &mut Conversation,
        model: &ModelRef,
        context: &dyn TurnContext,
    ) -> bool {
        let Some(Message::Attached(pictures)) = conversation.messages().last() else { return false };
        let is_missed = |picture: &AttachedFile| {
            picture.presentation == Presentation::Shown && !self.models.is_shown(model, picture)
        };
        if !pictures.iter().any(is_missed) {
            return false;
        }
        let mut pictures = pictures.clone();
        for picture in pictures.iter_mut().filter(|picture| is_missed(picture)) {
            let description = self.describe(picture.file.take(), model, context).await;
            picture.presentation =
                description.map_or_else(|why| Presentation::Unseen(why.to_string()), Presentation::Described);
        }
        conversation.replace_last(Message::Attached(pictures));
        true
    }

    async fn describe(
        &self,
        file: Option<OpenFile>,
        model: &ModelRef,
        context: &dyn TurnContext,
    ) -> Result<String, LookError> {
        let file = file.ok_or(LookError::Unopened)?;
        let Some(seer) = self.settings.get().media.image_model.clone().filter(|seer| seer != model) else {
            return Err(if self.models.is_blind(model) { LookError::Blind } else { LookError::Refused }(model.clone()));
        };
        context.proceed(&seer).await.map_err(LookError::Forbidden)?;
        let (task, meter) =
            (Task::Read { prompt: DESCRIBE.to_owned(), files: vec![file] }, context.meter(Purpose::Answer));
        let description = self.models.perform(&seer, task, context.caller().audience(), &*meter).await?;
        Ok(text::clip(&description, LONGEST_DESCRIPTION))
    }
}
