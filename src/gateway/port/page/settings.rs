//! The settings, for an owner's forms.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Outcome, Reader};
use crate::config::{Overlay, Revision, Secret, Settings, ValueKind, Verb};
use crate::gateway::model_names;
use crate::gateway::settings::Author;

#[derive(Deserialize)]
pub struct Edit {
    key: String,
    /// TOML, or a secret as it is. Empty for the default.
    value: String,
}

impl Reader {
    pub fn settings(&self) -> Outcome<Value> {
        self.must_be_owner()?;
        let settings = self.state.settings();
        let models: Vec<_> = model_names::known(&settings).iter().map(ToString::to_string).collect();
        Ok(json!({ "settings": settings.described(), "models": models }))
    }

    /// All of them or none, since some keys are no use alone.
    pub fn revise(&self, edits: &[Edit]) -> Outcome<()> {
        self.must_be_owner()?;
        let (old, mut revision) = (self.state.settings(), Revision::default());
        let mut overlay = Overlay::of(&old);
        for Edit { key, value } in edits {
            match Settings::description(key).map(|setting| setting.kind) {
                _ if value.is_empty() => revision.extend(Revision::typed(Verb::Unset, key, "")?),
                Some(ValueKind::Secret) => overlay = overlay.with_secret(&old, key, &Secret::new(value))?,
                _ => revision.extend(Revision::typed(Verb::Set, key, value)?),
            }
        }
        if revision != Revision::default() {
            overlay = overlay.revised(&old, &revision);
        }
        self.state.editor.put_in_force(overlay, Author { at: &self.caller.address, message: None })?;
        Ok(())
    }
}
