//! `[media]`: the models that see, hear, speak and draw, and how long files are kept.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use super::agent::{read_model, resolve};
use super::reader::{Field, Table, Value, ValueError};
use super::{Agent, BuiltIn, DEFAULT_MODEL, ModelKind, Provider};
use crate::types::ModelRef;

#[derive(Clone, Debug, PartialEq)]
pub struct Media {
    pub image_model: Option<ModelRef>,
    pub pdf_model: Option<ModelRef>,
    pub transcription_model: Option<ModelRef>,
    pub speech_model: Option<ModelRef>,
    /// Without one, the model's usual one.
    pub voice: Option<String>,
    pub image_generation_model: Option<ModelRef>,
    /// Models whose servers drop a picture without a word. Those that refuse one are found out.
    pub blind: Vec<ModelRef>,
    /// With neither, files go only when the disk is short of room.
    pub keep_for: Option<Duration>,
    pub max_bytes: Option<u64>,
}

struct ModelOrOff(Option<ModelRef>);

impl Field for ModelOrOff {
    fn read(value: &Value) -> Result<Self, ValueError> {
        if value.text() == Some("off") { Ok(Self(None)) } else { ModelRef::read(value).map(Some).map(Self) }
    }
}

/// Unless the key says otherwise, it is done by a provider that gets the conversations anyway.
fn ability(
    table: &mut Table,
    key: &'static str,
    kind: ModelKind,
    agent: &Agent,
    providers: &BTreeMap<String, Provider>,
) -> Option<ModelRef> {
    let usual = |model: &ModelRef| {
        let is_plan = providers.get(&model.provider)?.is_plan;
        let row = BuiltIn::named(if is_plan { "openai" } else { &model.provider })?;
        let is_ready = providers.get(row.name).is_some_and(|it| !it.api_keys.is_empty() && row.is_at(&it.base_url));
        row.default_model(kind).filter(|_| is_ready).map(|_| row.model(DEFAULT_MODEL))
    };
    let model = table.get(key).map_or_else(|| agent.model.as_ref().and_then(usual), |ModelOrOff(model)| model)?;
    Some(resolve(table, key, model, kind, providers))
}

impl Media {
    pub(super) fn read(table: &mut Table, agent: &Agent, providers: &BTreeMap<String, Provider>) -> Self {
        let media = Self {
            image_model: read_model(table, "image_model", ModelKind::Chat, providers),
            pdf_model: read_model(table, "pdf_model", ModelKind::Chat, providers),
            transcription_model: ability(table, "transcription_model", ModelKind::Transcription, agent, providers),
            speech_model: ability(table, "speech_model", ModelKind::Speech, agent, providers),
            image_generation_model: ability(table, "image_generation_model", ModelKind::Drawing, agent, providers),
            voice: table.get("voice"),
            blind: table.list("blind"),
            keep_for: table.get("keep_for"),
            max_bytes: table.get("max_mb").map(|mb: NonZeroU32| u64::from(mb.get()) << 20),
        };
        if media.keep_for.is_some_and(|time| time < Duration::from_secs(3600)) {
            table.reject("keep_for", r#"expected "1h" or more, so that a file outlasts the turn that uses it"#);
        }
        media
    }
}
