//! Which files a model is shown. Every model is presumed to see until it refuses.

use std::sync::LazyLock;

use super::{
    Models, Request,
    failure::{Class, Failure},
    fingerprint,
};
use crate::{
    net::Body,
    types::{AttachedFile, Message, ModelRef, OpenFile, Presentation, text},
};

/// Stands in a request's JSON for a file's base64. It never leaves this process, so no text can hold it.
pub(super) static MARK: LazyLock<String> = LazyLock::new(|| text::random_code(24));

pub(super) fn data_url(file: &OpenFile) -> String {
    format!("data:{};base64,{}", file.format.mime(), *MARK)
}

const MOST_REFUSED: usize = 256;
const OF_PICTURES: [&str; 4] = ["image", "vision", "multimodal", "multi-modal"];
const BLIND: [&str; 8] = [
    "not support",
    "support image",
    "only supported by",
    "unknown variant",
    "missing data",
    "is not a multi",
    "not enabled",
    "must be a string",
];
/// These are about one picture, whatever else they say.
const BAD_PICTURE: [&str; 4] = ["format", "dimension", "exceed", "media type"];

/// What a model's refusals have taught.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Vision {
    pub blind: bool,
    /// Fingerprints of paths. Without them one bad picture would fail every later request.
    refused: Vec<u64>,
}

impl Vision {
    pub fn file<'a>(&self, attached: &'a AttachedFile) -> Option<&'a OpenFile> {
        let sees = |file: &&OpenFile| !(self.blind && file.format.is_picture());
        let wanted =
            attached.presentation == Presentation::Shown && !self.refused.contains(&fingerprint(&attached.path));
        attached.file.as_ref().filter(|_| wanted).filter(sees)
    }

    /// The request's JSON, with its files in place.
    pub fn body(&self, json: Vec<u8>, messages: &[Message]) -> Body {
        let files: Vec<OpenFile> = attached_files(messages).filter_map(|one| self.file(one).cloned()).collect();
        if files.is_empty() { json.into() } else { Body::spliced(&String::from_utf8_lossy(&json), &MARK, files) }
    }
}

fn attached_files(messages: &[Message]) -> impl Iterator<Item = &AttachedFile> {
    messages.iter().flat_map(|message| if let Message::Attached(files) = message { files.as_slice() } else { &[] })
}

impl Models {
    pub fn is_blind(&self, model: &ModelRef) -> bool {
        self.vision(model).blind
    }

    /// Whether a request to `model` would hold the file itself.
    pub fn is_shown(&self, model: &ModelRef, attached: &AttachedFile) -> bool {
        self.vision(model).file(attached).is_some()
    }

    pub(super) fn vision(&self, model: &ModelRef) -> Vision {
        let settings = self.settings.get();
        let learnt = settings.providers.get(&model.provider).map(|it| self.dialects.borrow().dialect(model, it).vision);
        let learnt = learnt.unwrap_or_default();
        Vision { blind: learnt.blind || settings.media.blind.contains(model), ..learnt }
    }

    /// Says whether the next request will show less.
    pub(super) fn learn_of_vision(&self, model: &ModelRef, failure: &Failure, request: &Request) -> bool {
        let settings = self.settings.get();
        let lesson =
            settings.providers.get(&model.provider).zip(amended(&self.vision(model), failure, request.messages));
        let Some((provider, vision)) = lesson else { return false };
        let dialect = self.dialects.borrow().dialect(model, provider).with_vision(vision);
        self.dialects.borrow_mut().learn(model, provider, dialect);
        true
    }
}

/// Leaves out what `failure` may be about. Each time it shows less, so repeating it ends.
fn amended(vision: &Vision, failure: &Failure, messages: &[Message]) -> Option<Vision> {
    let shown = |message| {
        let shown = attached_files(std::slice::from_ref(message)).filter(|one| vision.file(one).is_some());
        Some(shown.collect::<Vec<_>>()).filter(|shown| !shown.is_empty())
    };
    let newest = messages.iter().rev().find_map(shown)?;
    let (named, just_sent) = (failure.says(&OF_PICTURES), messages.last().and_then(shown).is_some());
    let are_pictures = newest.iter().filter_map(|one| vision.file(one)).all(|file| file.format.is_picture());
    let mut next = vision.clone();
    match failure.class {
        // OpenRouter says it with 404, and llama.cpp and Ollama with 500.
        Class::Refused | Class::NotFound | Class::Outage
            if named && are_pictures && failure.says(&BLIND) && !failure.says(&BAD_PICTURE) =>
        {
            next.blind = true;
        }
        Class::Refused if named || just_sent => {
            next.refused.splice(0..0, newest.iter().map(|one| fingerprint(&one.path)));
            next.refused.truncate(MOST_REFUSED);
        }
        _ => return None,
    }
    // Past the bound, a lesson could undo one that this very request needs.
    (next != *vision && attached_files(messages).count() <= MOST_REFUSED / 2).then_some(next)
}
