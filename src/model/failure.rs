//! What a server's error means. Statuses are used loosely, so the wording counts too.

use std::{fmt, time::Duration};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use crate::{
    config::BuiltIn,
    net::NetError,
    types::{ModelRef, redact, text},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The network, the server or the stream failed.
    Outage,
    /// The service is overloaded, which is nobody's quota.
    Busy,
    RateLimit,
    /// The provider needs a key, and has none.
    NoKey,
    /// The server refuses the key.
    Key,
    /// Anthropic wants to be told which workspace the key acts in.
    NoWorkspace,
    Billing,
    /// A plan's sign-in has ended, or was never made.
    SignedOut,
    PlanUsedUp,
    /// It is a plan, and the request is not its owner's.
    OwnerOnly,
    /// The model wrote nothing, or nothing that could be read. It may do better next time.
    NoAnswer,
    /// The server has no such model.
    NotFound,
    /// The model used up its output before it answered.
    OnlyThought,
    /// The server objects to this request.
    Refused,
    /// A setting is wrong, and the detail says which.
    Unusable,
    /// With the window, if the server named it.
    Overflow(Option<u32>),
}

#[derive(Clone, Debug)]
pub(super) struct Failure {
    pub class: Class,
    /// One line, free of secrets.
    pub detail: String,
    pub retry_after: Option<Duration>,
    /// Of the HTTP answer, if that was the failure.
    pub status: Option<u16>,
    /// The request surely never reached the server.
    pub is_unsent: bool,
    /// All that the server said, in lower case.
    words: String,
}

/// The last failure of each model that was tried, in order. Its text tells the user the true cause and the remedy.
#[derive(Clone, Debug, Default)]
pub struct Failures(Vec<(ModelRef, Failure)>);

impl Failures {
    pub(super) fn one(model: &ModelRef, failure: Failure) -> Self {
        Self(vec![(model.clone(), failure)])
    }

    pub(super) fn note(&mut self, model: &ModelRef, failure: Failure) {
        match self.0.iter_mut().find(|(tried, _)| tried == model) {
            Some((_, last)) => *last = failure,
            None => self.0.push((model.clone(), failure)),
        }
    }

    pub(super) fn first(&self) -> Option<&(ModelRef, Failure)> {
        self.0.first()
    }

    /// Whether `model` was not found, or the last that was tried in its place.
    pub fn lack(&self, model: &ModelRef) -> bool {
        let first = self.0.iter().find(|(tried, _)| tried.provider == model.provider);
        self.class_of(model).or(first.map(|(_, failure)| failure.class)) == Some(Class::NotFound)
    }

    /// For a chat: no more than what happened and the next step.
    pub fn in_plain_words(&self) -> String {
        self.0.iter().take(3).map(|(model, failure)| failure.in_plain_words(model)).collect::<Vec<_>>().join("\n")
    }

    /// Whether the same request may well succeed later.
    pub fn may_pass(&self) -> bool {
        let passes =
            |class| matches!(class, Class::Outage | Class::Busy | Class::RateLimit | Class::Billing | Class::NoAnswer);
        self.0.iter().any(|(_, failure)| passes(failure.class))
    }

    /// How `model` failed, if it was tried.
    pub fn class_of(&self, model: &ModelRef) -> Option<Class> {
        self.0.iter().find(|(tried, _)| tried == model).map(|(_, failure)| failure.class)
    }
}

impl fmt::Display for Failures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sentences: Vec<_> = self.0.iter().take(3).map(|(model, failure)| failure.sentence(model)).collect();
        f.write_str(&sentences.join("\n"))
    }
}

impl std::error::Error for Failures {}

fn how_to_give_a_key(ModelRef { provider, .. }: &ModelRef) -> String {
    let name = BuiltIn::named(provider).filter(|row| row.has_fixed_address());
    format!("send /secret{} and the key", name.map_or(format!(" {provider}"), |_| String::new()))
}

const OVERFLOW: [&str; 23] = [
    "prompt is too long",
    "exceeds the context window",
    "context_length_exceeded",
    "maximum context length",
    "exceeds the maximum number of tokens",
    "reduce the length of the messages",
    "exceeds the available context size",
    "exceed_context_size_error",
    "greater than the context length",
    "maximum prompt length",
    "exceed context limit",
    "exceeded model token limit",
    "exceeds the context length",
    "context length exceeded",
    "context_window_exceeded",
    "contextwindowexceeded",
    "context window exceeds limit",
    "longer than the model's context length",
    "range of input length",
    "input is too long",
    "prompt too long",
    "request_too_large",
    "request too large",
];

/// The window is the number after one of these.
const BEFORE_WINDOW: [&str; 8] = [
    "n_ctx\":",
    "length is ",
    "length of only ",
    "tokens allowed (",
    "token limit: ",
    "(tpm): limit ",
    " > ",
    " \\u003e ",
];

const BILLING: [&str; 7] = [
    "insufficient_quota",
    "billing_error",
    "credit balance",
    "insufficient balance",
    "insufficient credits",
    "specified api usage limits",
    "exceeded_current_quota",
];

impl Failure {
    pub fn new(class: Class, detail: &str) -> Self {
        Self {
            class,
            detail: text::line(&redact::scrub(detail), 300),
            retry_after: None,
            status: None,
            is_unsent: false,
            words: String::new(),
        }
    }

    /// `status` is absent for an error inside a stream.
    pub fn from_body(status: Option<u16>, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let json = json.get(0).unwrap_or(&json);
        let error = json.get("error").unwrap_or(json);
        let words = text::head(body, 4096).to_lowercase();
        let code = &error["code"];
        let code = code.as_u64().and_then(|code| code.try_into().ok()).or_else(|| code.as_str()?.parse().ok());
        let said = match message(error).or_else(|| message(json)) {
            Some(message) => message,
            // A page from some proxy on the way.
            None if body.trim_start().starts_with('<') => String::new(),
            None => body.trim().to_owned(),
        };
        let detail = match status {
            Some(status) if said.is_empty() => format!("HTTP {status}"),
            Some(status) => format!("{said} (HTTP {status})"),
            None => said,
        };
        let class = classify(status.or(code.filter(|code| (400..600).contains(code))), &words);
        Self { retry_after: wait_in(&words), status, words, ..Self::new(class, &detail) }
    }

    /// The error that an event of a stream holds, in any of the shapes that servers give one.
    pub fn in_event(data: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Event {
            #[serde(rename = "type")]
            kind: Option<String>,
            object: Option<String>,
            error: Option<Value>,
            error_type: Option<String>,
            error_message: Option<String>,
            detail: Option<IgnoredAny>,
            code: Option<Value>,
            message: Option<Value>,
            /// MiniMax sends this with every chunk.
            base_resp: Option<Outcome>,
        }
        #[derive(Deserialize)]
        struct Outcome {
            status_code: i64,
        }
        let event: Event = serde_json::from_str(data).ok()?;
        let is_given = |text: Option<String>| text.is_some_and(|text| !text.is_empty());
        let is_error = [event.kind, event.object].into_iter().flatten().any(|kind| kind.ends_with("error"))
            || event.error.is_some_and(|error| error != false && error != "")
            || is_given(event.error_type)
            || is_given(event.error_message)
            || event.detail.is_some()
            || (event.code.is_some_and(|code| code != 0 && code != 200)
                && event.message.is_some_and(|it| it.is_string()))
            || event.base_resp.is_some_and(|outcome| outcome.status_code != 0);
        is_error.then(|| Self::from_body(None, data))
    }

    pub fn says(&self, any: &[&str]) -> bool {
        says(&self.words, any)
    }

    fn when_to_try(&self) -> String {
        match self.retry_after.map(|wait| wait.as_secs()) {
            Some(seconds @ 1..120) => format!("It asks for a wait of {seconds} s."),
            Some(seconds @ 120..) => format!("It asks for a wait of {} minutes.", seconds.div_ceil(60)),
            _ => "Try again in a while.".to_owned(),
        }
    }

    fn in_plain_words(&self, model: &ModelRef) -> String {
        self.said_of(&format!("My model {}", model.name), model)
    }

    /// For the trial of a key, where the model that was asked is beside the point.
    pub(super) fn of_the_provider(&self, model: &ModelRef) -> String {
        let title = BuiltIn::named(&model.provider).map_or(model.provider.as_str(), |row| row.title);
        match self.class {
            Class::Billing => self.said_of(&format!("Your account with {title}"), model),
            Class::Outage | Class::Busy | Class::NoWorkspace => self.said_of(title, model),
            _ => format!("{title} did not let me use it. Details has the reason."),
        }
    }

    fn said_of(&self, subject: &str, model: &ModelRef) -> String {
        let (what, next) = match self.class {
            Class::Outage => ("is not answering", self.when_to_try()),
            Class::Busy => ("is overloaded", self.when_to_try()),
            Class::RateLimit => ("is over its rate limit", self.when_to_try()),
            Class::Key => ("refused the API key", format!("To give me another, {}.", how_to_give_a_key(model))),
            Class::NoKey => ("has no key", format!("To give me one, {}.", how_to_give_a_key(model))),
            Class::Billing => ("is out of credit", "Top up the account or raise its limit.".to_owned()),
            Class::NoAnswer => ("gave no usable answer", "Try other words, or /new.".to_owned()),
            Class::Refused | Class::Overflow(_) => ("refused the request", "Try other words, or /new.".to_owned()),
            Class::OnlyThought => {
                ("thought so long that it had no room to answer", "Ask for less at a time.".to_owned())
            }
            Class::NotFound => ("was not found", "/model chooses another.".to_owned()),
            _ => return self.sentence(model),
        };
        format!("{subject} {what}. {next}")
    }

    pub fn sentence(&self, model: &ModelRef) -> String {
        let (detail, provider, later) = (self.detail.trim_end_matches('.'), &model.provider, self.when_to_try());
        match self.class {
            Class::Outage => format!("{model} is not answering: {detail}. {later}"),
            Class::Busy => format!("{model} is overloaded: {detail}. {later}"),
            Class::RateLimit => format!("{model} is over its rate limit: {detail}. {later}"),
            Class::Key => {
                format!("{model} refused the API key: {detail}. To give me another, {}.", how_to_give_a_key(model))
            }
            Class::Billing => format!("{model} is out of credit: {detail}. Top up the account or raise its limit."),
            Class::SignedOut => {
                format!("I am not signed in to ChatGPT now. To sign in, send me this: /signin {provider}")
            }
            Class::PlanUsedUp => format!(
                "Your ChatGPT plan has reached its limit for now. This page says until when: {}",
                super::USAGE_PAGE
            ),
            Class::OwnerOnly => {
                "I cannot answer here: my model is my owner's personal plan, which serves nobody else. \
                                 My owner can give me one for everyone, with /signin openrouter."
                    .to_owned()
            }
            Class::NoAnswer => format!("{model} gave no usable answer: {detail}. Try other words, or /new."),
            Class::NotFound => format!("{model} was not found: {detail}. Check the model's name and base_url."),
            Class::Refused | Class::Overflow(_) => format!("{model} refused the request: {detail}."),
            Class::OnlyThought => format!("{model} {detail}."),
            Class::NoWorkspace => {
                "Anthropic needs to know which workspace your key is for. Open platform.claude.com, go to \
                 Settings, then Workspaces, and copy the ID that starts with wrkspc_. Then send me just that ID."
                    .to_owned()
            }
            Class::NoKey | Class::Unusable => format!("{model} cannot be used: {detail}."),
        }
    }
}

impl From<NetError> for Failure {
    fn from(error: NetError) -> Self {
        let class = if error.is_lasting() { Class::Unusable } else { Class::Outage };
        Self { is_unsent: !error.maybe_sent(), ..Self::new(class, &error.to_string()) }
    }
}

/// OpenRouter keeps the cause in `metadata.raw`, which is often another server's whole error.
fn message(error: &Value) -> Option<String> {
    if let Some(raw) = error["metadata"]["raw"].as_str() {
        let inner: Value = serde_json::from_str(raw).unwrap_or_default();
        return Some(inner["error"]["message"].as_str().unwrap_or(raw).to_owned());
    }
    let places =
        [error, &error["message"], &error["detail"], &error["error_message"], &error["base_resp"]["status_msg"]];
    places.into_iter().filter_map(Value::as_str).find(|message| !message.is_empty()).map(str::to_owned)
}

fn says(words: &str, any: &[&str]) -> bool {
    any.iter().any(|fragment| words.contains(fragment))
}

fn classify(status: Option<u16>, words: &str) -> Class {
    let says = |any: &[&str]| says(words, any);
    match status {
        _ if says(&["anthropic-workspace-id"]) => Class::NoWorkspace,
        _ if says(&["subscription_sharing"]) && says(&["usage_limit_exceeded"]) => Class::PlanUsedUp,
        Some(402) => Class::Billing,
        _ if says(&BILLING) => Class::Billing,
        Some(401) => Class::Key,
        _ if says(&OVERFLOW) => Class::Overflow(window_in(words)),
        Some(413) => Class::Overflow(None),
        Some(400) if words.trim().is_empty() => Class::Overflow(None),
        Some(403) if says(&["moderation", "flagged"]) => Class::Refused,
        Some(403) => Class::Key,
        _ if says(&[
            "authentication_error",
            "permission_error",
            "api key not valid",
            "invalid authorization header",
            "incorrect api key",
        ]) =>
        {
            Class::Key
        }
        Some(498 | 529) => Class::Busy,
        _ if says(&["overloaded"]) => Class::Busy,
        Some(429) => Class::RateLimit,
        None if says(&["rate_limit", "rate limit"]) => Class::RateLimit,
        _ if says(&["tool_use_failed", "failed_generation"]) => Class::NoAnswer,
        Some(404) => Class::NotFound,
        _ if says(&["model_not_found", "not_found_error"]) => Class::NotFound,
        Some(408 | 409 | 425 | 499..) => Class::Outage,
        Some(_) => Class::Refused,
        None if says(&["invalid_request_error", "invalid_prompt", "invalid_image"]) => Class::Refused,
        None => Class::Outage,
    }
}

/// The number that follows `marker`, and what follows that.
fn number_after<'a>(words: &'a str, marker: &str) -> Option<(u32, &'a str)> {
    let rest = words.split_once(marker)?.1.trim_start();
    let (digits, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
    Some((digits.parse().ok()?, rest))
}

fn window_in(words: &str) -> Option<u32> {
    BEFORE_WINDOW.iter().filter_map(|marker| Some(number_after(words, marker)?.0)).find(|window| *window >= 256)
}

/// Gemini names its wait in the body alone: "Please retry in 12.3s".
fn wait_in(words: &str) -> Option<Duration> {
    let (seconds, rest) = number_after(words, "retry in ")?;
    let unit = rest.trim_start_matches(|c: char| c == '.' || c.is_ascii_digit());
    unit.starts_with('s').then(|| Duration::from_secs(u64::from(seconds) + 1))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::tests::model;

    fn refusal(status: u16, message: &str) -> Failure {
        Failure::from_body(Some(status), &json!({"error": {"message": message}}).to_string())
    }

    #[test]
    fn f22_each_servers_wording_of_an_overflow_is_known() {
        for (status, message, window) in [
            (400, "prompt is too long: 213462 tokens > 200000 maximum", Some(200_000)),
            (400, "input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000", Some(200_000)),
            (400, "Your input exceeds the context window of this model", None),
            (400, "This endpoint's maximum context length is 65536 tokens. However, you requested 70000", Some(65_536)),
            (
                400,
                "The input token count (2000000) exceeds the maximum number of tokens allowed (1048575)",
                Some(1_048_575),
            ),
            (400, "Please reduce the length of the messages or completion", None),
            (413, "Request too large for model on tokens per minute (TPM): Limit 6000, Requested 9000", Some(6_000)),
            (400, "the request exceeds the available context size, try increasing it", None),
            (500, "The number of tokens to keep from the initial prompt is greater than the context length", None),
            (400, "This model's maximum prompt length is 131072 but the request contains 537812 tokens", Some(131_072)),
        ] {
            assert_eq!(refusal(status, message).class, Class::Overflow(window), "{message}");
        }
        let llama = r#"{"error":{"type":"exceed_context_size_error","n_prompt_tokens":9000,"n_ctx":8192}}"#;
        for status in [None, Some(400)] {
            assert_eq!(Failure::from_body(status, llama).class, Class::Overflow(Some(8192)));
        }
        for (status, body) in [(400, ""), (413, ""), (400, r#"{"error":{"code":"context_length_exceeded"}}"#)] {
            assert_eq!(Failure::from_body(Some(status), body).class, Class::Overflow(None));
        }
    }

    #[test]
    fn f21_a_status_and_its_wording_give_the_true_class() {
        for (status, message, class) in [
            (400, "messages: bad", Class::Refused),
            (400, "Your credit balance is too low", Class::Billing),
            (400, "You have reached your specified API usage limits", Class::Billing),
            (400, "API key not valid. Please pass a valid API key.", Class::Key),
            (400, "tool_use_failed", Class::NoAnswer),
            (401, "invalid x-api-key", Class::Key),
            (402, "This request requires more credits, or fewer max_tokens", Class::Billing),
            (403, "no permission", Class::Key),
            (403, "Your input was flagged", Class::Refused),
            (404, "model: nope", Class::NotFound),
            (408, "timed out", Class::Outage),
            (429, "insufficient_quota", Class::Billing),
            (429, "You exceeded your current quota, please check your plan and billing details", Class::RateLimit),
            (429, "Too many tokens", Class::RateLimit),
            (429, "The engine is currently overloaded", Class::Busy),
            (498, "capacity exceeded", Class::Busy),
            (500, "oops", Class::Outage),
            (502, "model down", Class::Outage),
            (503, "Loading model", Class::Outage),
            (504, "timeout_error", Class::Outage),
            (529, "Overloaded", Class::Busy),
        ] {
            assert_eq!(refusal(status, message).class, class, "{status} {message}");
        }
    }

    #[test]
    fn an_error_inside_a_stream_has_its_code_as_a_number_a_string_or_a_type() {
        for (body, class) in [
            (r#"{"error":{"code":402,"message":"x"}}"#, Class::Billing),
            (r#"{"error":{"code":"429","message":"x"}}"#, Class::RateLimit),
            (r#"{"error":{"code":"server_error","message":"x"}}"#, Class::Outage),
            (r#"{"type":"error","error":{"type":"overloaded_error","message":"x"}}"#, Class::Busy),
            (r#"{"type":"error","error":{"type":"rate_limit_error","message":"x"}}"#, Class::RateLimit),
        ] {
            assert_eq!(Failure::from_body(None, body).class, class, "{body}");
        }
    }

    #[test]
    fn the_cause_is_found_wherever_a_server_puts_it() {
        let wrapped = json!({"error": {"message": "Provider returned error",
            "metadata": {"raw": r#"{"error":{"message":"cause"}}"#}}});
        for body in [r#"[{"error":{"message":"cause"}}]"#, r#"{"error":"cause"}"#, r#"{"detail":"cause"}"#, "cause"] {
            assert_eq!(Failure::from_body(Some(500), body).detail, "cause (HTTP 500)");
        }
        assert_eq!(Failure::from_body(None, &wrapped.to_string()).detail, "cause");
        assert_eq!(Failure::from_body(Some(502), "<html>…</html>").detail, "HTTP 502");
    }

    #[test]
    fn f21_a_busy_service_is_not_called_a_rate_limit_and_a_wait_is_named() {
        assert!(!refusal(529, "Overloaded").sentence(&model("a/b")).contains("limit"));
        assert!(refusal(429, "Please retry in 41.5s.").sentence(&model("a/b")).ends_with("a wait of 42 s."));
    }
}
