//! Single jobs for one named model: reading files, transcribing, speaking and drawing. No fallback stands in.

use std::time::Duration;

use super::failure::{Class, Failure, Failures};
use super::media::{self, MediaRequest, Style, unusable};
use super::meter::Metered;
use super::succession::Search;
use super::{Charge, Meter, ModelError, Models, Reply, Request, Stop, Think, routes};
use crate::config::ModelKind;
use crate::host::task;
use crate::net::{self, Cancel};
use crate::types::{AttachedFile, Audience, Message, ModelRef, OpenFile, Presentation, Sink, Usage, text};

/// A small board takes minutes over a long recording, and says nothing meanwhile.
const PATIENCE: Duration = Duration::from_secs(600);
/// These endpoints count no tokens. So that a budget still bounds them, a picture counts as about what one costs.
const PICTURE_TOKENS: u64 = 4000;

pub enum Task {
    /// Pictures, or a PDF.
    Read {
        prompt: String,
        files: Vec<OpenFile>,
    },
    Transcribe(OpenFile),
    Speak {
        text: String,
        voice: Option<String>,
        sink: Sink,
    },
    Draw {
        prompt: String,
        size: Option<String>,
        sink: Sink,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum TaskError {
    #[error("{0} cannot see pictures.")]
    Blind(ModelRef),
    #[error("That is more than {0} can take at once.")]
    TooMuch(ModelRef),
    #[error(transparent)]
    Failed(Failures),
}

/// What came of trying a provider's key. Each text is a sentence with the provider's own words.
pub enum KeyTrial {
    Works,
    Refused(String),
    /// It may be right, but the model cannot answer with it now.
    Hindered {
        why: String,
        exact: String,
    },
}

/// A task that has an endpoint of its own.
struct Job<'a> {
    kind: ModelKind,
    /// For the model of this name.
    request: &'a dyn Fn(Style, &str) -> MediaRequest,
    tokens: u64,
}

type ReadAnswer = Box<dyn FnOnce(net::Response) -> Result<String, Failure> + Send>;

impl Models {
    /// The text that the task gave, or the path of the file that it made.
    pub async fn perform(
        &self,
        model: &ModelRef,
        task: Task,
        audience: Audience,
        meter: &dyn Meter,
    ) -> Result<String, TaskError> {
        let model = self.in_place_of(model);
        match task {
            Task::Read { prompt, files } => self.read(&model, prompt, files, audience, meter).await,
            Task::Transcribe(file) => {
                let request = &|style: Style, model: &str| style.hearing(model, &file);
                let job = Job { kind: ModelKind::Transcription, request, tokens: file.size.div_ceil(1000) };
                self.run(model, job, meter, Box::new(media::transcript)).await
            }
            Task::Speak { text, voice, sink } => {
                let request = &|style: Style, model: &str| style.speech(model, &text, voice.as_deref());
                let job = Job { kind: ModelKind::Speech, request, tokens: text.len() as u64 };
                self.run(model, job, meter, Box::new(|response| media::sound(response, sink))).await
            }
            Task::Draw { prompt, size, sink } => {
                let request = &|style: Style, model: &str| style.drawing(model, &prompt, size.as_deref());
                let job = Job { kind: ModelKind::Drawing, request, tokens: PICTURE_TOKENS };
                self.run(model, job, meter, Box::new(|mut response| media::picture(&mut response, sink))).await
            }
        }
    }

    /// Asks the model for one word. Some providers give their list of models to anyone, so that would prove nothing.
    pub async fn try_key(&self, model: &ModelRef, meter: &dyn Meter) -> KeyTrial {
        let (model, messages) = (&self.in_place_of(model), [Message::User("Reply with the word OK.".to_owned())]);
        let Err(ModelError::Failed(failures)) = self.ask_alone(model, &messages, Audience::Owner, meter).await else {
            return KeyTrial::Works;
        };
        let Some((model, failure)) = failures.first() else { return KeyTrial::Works };
        match failure.class {
            // A key may be made for some models only.
            Class::Key if failure.status != Some(403) => KeyTrial::Refused(failure.detail.clone()),
            Class::NoAnswer | Class::OnlyThought | Class::RateLimit | Class::NotFound => KeyTrial::Works,
            _ => KeyTrial::Hindered { why: failure.of_the_provider(model), exact: failure.sentence(model) },
        }
    }

    async fn ask_alone(
        &self,
        model: &ModelRef,
        messages: &[Message],
        audience: Audience,
        meter: &dyn Meter,
    ) -> Result<Reply, ModelError> {
        let request =
            Request { system: "", tools: &[], messages, fresh_from: 0, cache_key: "", think: Think::Default, audience };
        let mut own = routes(&self.settings.get(), model, audience);
        own.retain(|route| route.model == *model);
        Box::pin(self.complete_by(own, model, &request, meter, &|_| {})).await
    }

    /// Dropping the future closes its connection.
    async fn run(
        &self,
        mut model: ModelRef,
        job: Job<'_>,
        meter: &dyn Meter,
        read: ReadAnswer,
    ) -> Result<String, TaskError> {
        let (cancel, mut search) = (Cancel::default(), Search::new(job.kind));
        let _guard = cancel.on_drop();
        let answer = loop {
            let charge = Some(Charge::of(Usage { output: job.tokens, ..Usage::default() }));
            let mut metered = Metered { meter, model: &model, charge };
            let posted = self.post(&model, &job, cancel.clone()).await.inspect_err(|failure| metered.failed(failure));
            drop(metered);
            match posted {
                Ok(response) => break blocking(move || read(response)).await,
                Err(mut failure) => match search.after(self, &model, &mut failure).await {
                    Some(successor) => model = successor,
                    None => break Err(failure),
                },
            }
        };
        let text = answer.map_err(|failure| TaskError::Failed(Failures::one(&model, failure)))?;
        search.answered(&self.settings.get(), &model);
        Ok(text)
    }

    async fn read(
        &self,
        model: &ModelRef,
        prompt: String,
        files: Vec<OpenFile>,
        audience: Audience,
        meter: &dyn Meter,
    ) -> Result<String, TaskError> {
        if self.is_blind(model) && files.iter().any(|file| file.format.is_picture()) {
            return Err(TaskError::Blind(model.clone()));
        }
        // A name of its own, so that a refusal of this file is not held against another.
        let enclose = |file: OpenFile| {
            let path = text::random_code(8);
            AttachedFile { path, bytes: file.size, presentation: Presentation::Shown, file: Some(file) }
        };
        let messages = &[Message::User(prompt), Message::Attached(files.into_iter().map(enclose).collect())];
        let reply = self.ask_alone(model, messages, audience, meter).await.map_err(|error| match error {
            ModelError::Failed(why) => TaskError::Failed(why),
            ModelError::Overflow { .. } => TaskError::TooMuch(model.clone()),
        })?;
        Ok(reply.message.text()
            + if reply.stop == Stop::Length { "\n[Cut short at the model's output limit.]" } else { "" })
    }

    /// Tries each key, and once more after an outage.
    async fn post(&self, model: &ModelRef, job: &Job<'_>, cancel: Cancel) -> Result<net::Response, Failure> {
        let settings = self.settings.get();
        let provider = settings.providers.get(&model.provider).ok_or(unusable("no such provider"))?;
        let request = (job.request)(Style::of(&model.provider, provider), &model.name);
        let keys = provider.api_keys.iter().map(Some).chain(provider.api_keys.is_empty().then_some(None));
        let endpoints: Vec<_> = keys.map(|key| request.endpoint(provider, key)).collect();
        let (client, patience) = (self.client.clone(), provider.timeout.unwrap_or(PATIENCE));
        blocking(move || {
            let mut last = Failure::new(Class::Key, "there is none");
            for endpoint in &endpoints {
                let send = || endpoint.send(&client, net::Method::Post, &request.body, patience, &cancel);
                let passing = |failure: &Failure| matches!(failure.class, Class::Outage | Class::Busy);
                match send().or_else(|failure| if passing(&failure) { send() } else { Err(failure) }) {
                    Err(failure) if matches!(failure.class, Class::Key | Class::RateLimit | Class::Billing) => {
                        last = failure
                    }
                    outcome => return outcome,
                }
            }
            Err(last)
        })
        .await
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Failure> + Send + 'static) -> Result<T, Failure> {
    task::blocking(work).await.map_err(|error| Failure::new(Class::Outage, &error.to_string()))?
}
