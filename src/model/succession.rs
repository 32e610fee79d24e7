//! When a default model is gone, another takes over. `successors.json` in the state folder says which, so that the
//! choice outlasts a restart and every command sees it.

use std::fmt;
use std::fs::File;
use std::io::{BufReader, Read};
use std::os::unix::fs::OpenOptionsExt;

use jiff::{Timestamp, civil::Date};
use nix::fcntl::OFlag;
use serde::{Deserialize, Serialize};

use super::Models;
use super::catalogue::plain_name;
use super::dialect::Wire;
use super::failure::{Class, Failure};
use super::listing::{self, ListError, Listed};
use super::nearest::{self, Alternative};
use crate::config::{BuiltIn, ModelKind, Settings};
use crate::host::disk;
use crate::types::ModelRef;

const FILE: &str = "successors.json";
/// `sudo peaclaw setup` may write it, and the service must be able to read it.
const MODE: u32 = 0o644;
const MOST_KEPT: usize = 32;
const LARGEST_FILE: u64 = 64 * 1024;
/// A listed model may be closed to this account, or be no model for this work after all.
const MOST_TRIED: usize = 3;
/// Many providers say it with 400, and some go on listing the model.
const SAID_OF_A_GONE_MODEL: [&str; 12] = [
    "model_not_found",
    "deploymentnotfound",
    "model not exist",
    "does not exist or you do not have access",
    "model_decommissioned",
    "has been decommissioned",
    "no longer available",
    "model_not_available",
    "not a valid model",
    "invalid model",
    "unknown model",
    "model not found",
];

/// Its text is for the owners.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Takeover {
    /// As the settings have it.
    default: ModelRef,
    /// The default, or an earlier successor.
    gone: String,
    successor: ModelRef,
    /// As the provider's list gave it.
    window: Option<u32>,
    /// Than the default, although it is of the same kind.
    costs_more: bool,
    told: bool,
}

impl fmt::Display for Takeover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { gone, successor: ModelRef { provider, name }, .. } = self;
        let provider = BuiltIn::named(provider).map_or(provider.as_str(), |row| row.title);
        write!(
            f,
            "{provider} no longer offers {gone}, so I now use {name}, the nearest that is not of a dearer kind. "
        )?;
        let advice = if self.costs_more { "Its price is higher all the same." } else { "You need do nothing." };
        write!(f, "{advice} /model shows the others.")
    }
}

fn load(settings: &Settings) -> Vec<Takeover> {
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
    let file = File::options().read(true).custom_flags(flags.bits()).open(settings.state_dir.join(FILE)).ok();
    file.and_then(|file| serde_json::from_reader(BufReader::new(file.take(LARGEST_FILE))).ok()).unwrap_or_default()
}

/// If it fails, the successor is only looked for again.
fn save(settings: &Settings, all: &[Takeover]) {
    let json = serde_json::to_vec(all).unwrap_or_default();
    if let Err(error) = disk::write(&settings.state_dir.join(FILE), MODE, &json) {
        tracing::warn!("could not note which model took over: {error}");
    }
}

/// A turn that began under an earlier successor goes on asking for that one.
fn takeover_of(settings: &Settings, model: &ModelRef) -> Option<Takeover> {
    BuiltIn::named(&model.provider)?;
    let same_provider =
        |one: &Takeover| one.default.provider == model.provider && one.successor.provider == model.provider;
    let mut all = load(settings).into_iter().filter(|one| same_provider(one) && settings.is_default(&one.default));
    all.find(|one| one.default == *model || one.gone == model.name)
}

/// The model that answers where the settings say `model`.
pub fn in_place_of(settings: &Settings, model: &ModelRef) -> ModelRef {
    takeover_of(settings, model).map_or_else(|| model.clone(), |takeover| takeover.successor)
}

/// An owner has asked for `model` by name, so it is tried again.
pub fn forget_takeover(settings: &Settings, model: &ModelRef) {
    if let Some(takeover) = takeover_of(settings, model) {
        save(settings, &load(settings).into_iter().filter(|one| *one != takeover).collect::<Vec<_>>());
    }
}

/// Gives `tell` each takeover that the owners have not heard of. It says whether the news is safely on its way.
pub fn report_takeovers(settings: &Settings, mut tell: impl FnMut(&Takeover) -> bool) {
    let mut all = load(settings);
    let before = all.clone();
    for takeover in &mut all {
        takeover.told = takeover.told || tell(takeover);
    }
    if all != before {
        save(settings, &all);
    }
}

/// The search for successors during one call.
pub(super) struct Search {
    kind: ModelKind,
    /// For each model that was found gone: the candidate on trial, and those left to try, the nearest last.
    trials: Vec<(Takeover, Vec<Listed>)>,
}

impl Search {
    pub fn new(kind: ModelKind) -> Self {
        Self { kind, trials: Vec::new() }
    }

    /// The model to try in place of `model`, if any. A failure that means "no such model" is classed as that.
    pub async fn after(&mut self, models: &Models, model: &ModelRef, failure: &mut Failure) -> Option<ModelRef> {
        // OpenAI answers 403 where a project may not use the model.
        let is_barred = failure.class == Class::Key && failure.says(&["model_not_found"]);
        if !is_barred && !matches!(failure.class, Class::NotFound | Class::Refused) {
            return None;
        }
        let settings = models.settings.get();
        let on_trial = self.trials.iter().position(|(takeover, _)| takeover.successor == *model);
        if on_trial.is_none() {
            let trial = self.begin(models, &settings, model, failure).await?;
            self.trials.push(trial);
        }
        let last = self.trials.len() - 1;
        let (takeover, left) = &mut self.trials[on_trial.unwrap_or(last)];
        let next = left.pop()?;
        takeover.costs_more = nearest::costs_more(&next, &takeover.default);
        let Listed { name, window, .. } = next;
        (takeover.successor.name, takeover.window) = (name, window);
        models.dialects.borrow_mut().learn_window(&settings, &takeover.successor, window);
        Some(takeover.successor.clone())
    }

    async fn begin(
        &self,
        models: &Models,
        settings: &Settings,
        model: &ModelRef,
        failure: &mut Failure,
    ) -> Option<(Takeover, Vec<Listed>)> {
        let is_said = failure.says(&SAID_OF_A_GONE_MODEL);
        if !is_said && !failure.says(&["model", "deployment", &model.name.to_lowercase()]) {
            return None;
        }
        let inherited =
            || load(settings).into_iter().find(|one| one.successor == *model && settings.is_default(&one.default));
        let default = settings.is_default(model).then(|| model.clone()).or_else(|| Some(inherited()?.default));
        let listed = match default {
            None if is_said => None,
            _ => listing::fetch(&models.client, &models.signed_in(settings, model, None).await.ok()?).await.ok(),
        };
        if !is_said && listed.as_ref().is_none_or(|listed| is_among(model, listed)) {
            return None;
        }
        failure.class = Class::NotFound;
        let listed = listed.unwrap_or_else(|| known_to_this_build(&model.provider));
        // Always the default is the measure, or each successor could be smaller than the last.
        let default = default?;
        let mut left = nearest::successors(&default, self.kind, &listed, today(settings));
        left.retain(|one| one.name != model.name);
        left.truncate(MOST_TRIED);
        left.reverse();
        Some((
            Takeover {
                default,
                gone: model.name.clone(),
                successor: model.clone(),
                window: None,
                costs_more: false,
                told: false,
            },
            left,
        ))
    }

    /// A candidate takes over for good only once it has answered.
    pub fn answered(self, settings: &Settings, model: &ModelRef) {
        let took_over = |takeover: &Takeover| takeover.successor == *model && takeover.gone != model.name;
        let Some(takeover) = self.trials.into_iter().map(|(takeover, _)| takeover).find(took_over) else { return };
        let mut all = load(settings);
        // Another conversation may have found it meanwhile.
        if all.iter().any(|one| one.default == takeover.default && one.successor == *model) {
            return;
        }
        tracing::warn!(gone = takeover.gone, successor = %model, "another model took over");
        all.retain(|one| one.default != takeover.default);
        all.insert(0, takeover);
        all.truncate(MOST_KEPT);
        save(settings, &all);
    }
}

/// A list may have only the dated or tagged form of a name. An empty one says nothing.
fn is_among(model: &ModelRef, listed: &[Listed]) -> bool {
    let plain =
        |name: &str| plain_name(&ModelRef { provider: String::new(), name: name.trim_end_matches(":latest").into() });
    listed.is_empty() || listed.iter().any(|one| plain(&one.name) == plain(&model.name))
}

/// For a key that may call models and not list them.
fn known_to_this_build(provider: &str) -> Vec<Listed> {
    let rows = BuiltIn::named(provider).into_iter();
    let names = rows.flat_map(|row| row.defaults.iter().map(|one| one.1).chain(row.aliases.iter().map(|one| one.1)));
    let mut names: Vec<_> = names.collect();
    names.sort_unstable();
    names.dedup();
    names.into_iter().map(|name| Listed { name: name.into(), ..Listed::default() }).collect()
}

fn today(settings: &Settings) -> Date {
    settings.timezone.to_datetime(Timestamp::now()).date()
}

impl Models {
    /// As `in_place_of`, and from here on the successor has the window that its provider listed.
    pub fn in_place_of(&self, model: &ModelRef) -> ModelRef {
        let settings = self.settings.get();
        let Some(Takeover { successor, window, .. }) = takeover_of(&settings, model) else { return model.clone() };
        self.learn_listed_window(&settings, &successor, window);
        successor
    }

    /// What a refusal has taught since is more exact.
    fn learn_listed_window(&self, settings: &Settings, model: &ModelRef, window: Option<u32>) {
        let mut dialects = self.dialects.borrow_mut();
        let known = settings.providers.get(&model.provider).map(|provider| dialects.dialect(model, provider));
        // Ollama would be asked to hold all of a model's window in memory.
        if known.is_some_and(|known| known.window.is_none() && known.wire != Wire::Ollama) {
            dialects.learn_window(settings, model, window);
        }
    }

    /// Other models that the provider of `model` has now, for an owner to choose from.
    pub async fn alternatives(&self, model: &ModelRef) -> Result<Vec<Alternative>, ListError> {
        let settings = self.settings.get();
        let listed = listing::fetch(&self.client, &self.signed_in(&settings, model, None).await?).await?;
        let alternatives = nearest::alternatives(model, &listed, today(&settings));
        for model in alternatives.iter().map(|one| &one.model).chain([model]) {
            let window = listed.iter().find(|one| one.name == model.name).and_then(|one| one.window);
            self.learn_listed_window(&settings, model, window);
        }
        Ok(alternatives)
    }
}
