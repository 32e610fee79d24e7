//! Which model a session talks to, and what the user hears when another one answers.

use serde::{Deserialize, Serialize};

use super::{Agent, Conversation};
use crate::model::Think;
use crate::store::{Key, Kind, Record, Store, StoreError};
use crate::types::{Caller, ModelRef, Rights, SessionKey};

const CUT: &str =
    "I could not summarise the oldest part of our conversation, so it has left my sight. It stays stored.";

/// Set by `/model` and `/think`. It is apart from the session's record, which a turn in flight would write over.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Choice {
    pub model: Option<ModelRef>,
    pub think: Think,
}

impl Record for Choice {
    const KIND: Kind = Kind::Choice;
}

impl Choice {
    pub fn load(store: &Store, session: &SessionKey) -> Result<Self, StoreError> {
        Ok(store.get(&Key::name(session.as_str()))?.unwrap_or_default())
    }
}

impl Agent {
    /// A choice lapses with the rights to make it, and with its provider.
    pub fn model_for(&self, choice: &Choice, caller: &Caller) -> Option<ModelRef> {
        let settings = self.settings.get();
        let holds =
            |model: &ModelRef| caller.rights == Rights::Owner && settings.providers.contains_key(&model.provider);
        let usual = || Some(self.models.in_place_of(settings.agent.model.as_ref()?));
        Some(self.models.for_audience(choice.model.clone().filter(holds).or_else(usual)?, caller.audience()))
    }

    /// Adds to an answer what has changed since the last one, a line for each change.
    pub(super) fn add_remarks(
        &self,
        answer: &mut String,
        conversation: &mut Conversation,
        wanted: &ModelRef,
        by: &ModelRef,
    ) {
        // A successor is no stand-in, and the owners hear of it by a notice.
        let wanted = &self.models.in_place_of(wanted);
        let (stand_in, told) = ((by != wanted).then(|| by.clone()), conversation.told().clone());
        let change = match (&stand_in, &told.stand_in) {
            (now, before) if now == before => None,
            (None, _) => Some(format!("{wanted} is answering again.")),
            (Some(_), _) => {
                let smaller = self.models.window(by) < self.models.window(wanted);
                let sight = if smaller { " Its window is smaller, so it may not see all that we said." } else { "" };
                Some(format!("{by} is answering, because {wanted} is not available.{sight}"))
            }
        };
        for remark in change.as_deref().into_iter().chain(told.cut_untold.then_some(CUT)) {
            answer.push_str(&format!("\n\n({remark})"));
        }
        conversation.set_told(Told { stand_in, cut_untold: false });
    }
}

/// What the user knows of how they are being answered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Told {
    /// The fallback that gave the last answer.
    pub stand_in: Option<ModelRef>,
    /// Messages left the model's sight with no summary, and the next answer must say so.
    pub cut_untold: bool,
}
