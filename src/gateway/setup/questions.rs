//! Asking an owner for a key, a mail account, a way to hear or their time zone.

use crate::config::{BuiltIn, DEFAULT_MODEL, ModelKind, Settings};
use crate::gateway::message::ChatMessage;
use crate::gateway::state::State;
use crate::signin::{Kind, Service};
use crate::skills::mail::{MAIL, Mailbox};
use crate::types::{UnixMs, zone};

const PRIVATE: &str = "I delete that message at once, and the AI never reads it.";

/// From west to east.
const ZONES: [(&str, &str); 15] = [
    ("America/Los_Angeles", "Los Angeles"),
    ("America/Denver", "Denver"),
    ("America/Chicago", "Chicago"),
    ("America/New_York", "New York"),
    ("America/Sao_Paulo", "São Paulo"),
    ("Europe/London", "London"),
    ("Africa/Lagos", "Lagos"),
    ("Europe/Berlin", "Berlin, Paris"),
    ("Europe/Athens", "Athens, Kyiv"),
    ("Europe/Moscow", "Moscow"),
    ("Asia/Dubai", "Dubai"),
    ("Asia/Kolkata", "India"),
    ("Asia/Shanghai", "China"),
    ("Asia/Tokyo", "Tokyo"),
    ("Australia/Sydney", "Sydney"),
];

/// `None` once it is known.
pub fn for_time_zone(settings: &Settings) -> Option<ChatMessage> {
    let words = "What time is it where you are? Your reminders go by it. If your place is not here, tell me your town.";
    let mut question = Some(ChatMessage::from(words)).filter(|_| !settings.knows_timezone)?;
    for (name, place) in ZONES {
        let Some(zone) = zone::named(name) else { continue };
        let now = UnixMs::now().in_zone(&zone);
        let label = format!("{:02}:{:02} {place}", now.hour(), now.minute());
        question = question.button(label, format!("/config set timezone {name}"));
    }
    Some(question)
}

pub fn for_key(state: &State, provider: &str) -> ChatMessage {
    let (title, page) = BuiltIn::named(provider).map_or((provider, ""), |row| (row.title, row.key_page));
    let place = if page.is_empty() { "on its site".to_owned() } else { format!("at {page}") };
    let words = format!(
        "For that I need a key from {title}, which may charge you for its use. Make one {place} and send me this, with \
         it in place of KEY:"
    );
    let question = ChatMessage::from(words).code(&format!("/secret {provider} KEY")).plain(PRIVATE);
    let or_sign_in = |question: ChatMessage, service| {
        with_sign_in(question.plain("Or press the button to sign in, and you need not make a key."), service)
    };
    Service::provider(&state.settings(), &state.client, provider).into_iter().fold(question, or_sign_in)
}

/// OpenAI prescribes the words of ChatGPT's button.
pub fn with_sign_in(message: ChatMessage, service: Service) -> ChatMessage {
    let verb = if service.kind == Kind::ChatGpt { "Continue with" } else { "Sign in to" };
    message.button(format!("{verb} {}", service.title()), format!("/signin {}", service.name))
}

/// `None` unless a key is all that the chat app of this name needs.
pub fn for_chat_app(name: &str) -> Option<ChatMessage> {
    let (service, _) = crate::config::channels::Service::connected_by_a_key(name)?;
    let words = format!("{}\nThen send me this, with the key in place of KEY:", service.guide);
    Some(ChatMessage::from(words).code(&format!("/secret {name} KEY")).plain(PRIVATE))
}

/// For mail, `address` is the owner's, if that is known.
pub fn for_skill(name: &str, address: &str) -> ChatMessage {
    if name != MAIL {
        let words = format!("To give me the key for {name}, send me this, with it in place of KEY:");
        return ChatMessage::from(words).code(&format!("/secret {name} KEY")).plain(PRIVATE);
    }
    let (advice, address) = match Mailbox::of(address) {
        Ok(Some(mailbox)) => (mailbox.advice(), address),
        Ok(None) => (Mailbox::usual_advice(), "YOUR-ADDRESS"),
        Err(closed) => return closed.to_string().into(),
    };
    let words = format!("To read your mail I need a password for it. {advice}\nThen send me this, filled in:");
    ChatMessage::from(words).code(&format!("/secret mail {address} PASSWORD")).plain(PRIVATE)
}

fn those_that_hear() -> impl Iterator<Item = &'static BuiltIn> {
    BuiltIn::taking_keys().filter(|row| row.default_model(ModelKind::Transcription).is_some())
}

fn has_key(settings: &Settings, row: &BuiltIn) -> bool {
    settings.providers.get(row.name).is_some_and(|it| !it.api_keys.is_empty())
}

/// What a button sends. It asks for the key if there is none.
pub fn hear_with(row: &BuiltIn) -> String {
    format!("/config set media.transcription_model {}/{DEFAULT_MODEL}", row.name)
}

pub fn for_hearing(settings: &Settings) -> ChatMessage {
    let message = ChatMessage::from("I cannot hear voice notes yet. I will listen to this one as soon as I can.");
    let rows = those_that_hear().find(|row| has_key(settings, row)).or_else(|| those_that_hear().next());
    let offer =
        |message: ChatMessage, row: &BuiltIn| message.button(format!("Use my {} key", row.title), hear_with(row));
    rows.into_iter().fold(message, offer).button("Other ways", "/config voice")
}

pub fn ways_to_hear(settings: &Settings) -> ChatMessage {
    let words = "Each of these companies can turn a voice note into text for me. It gets the recordings, and I need a \
                 key from it.";
    let advice = match those_that_hear().find(|row| has_key(settings, row)) {
        Some(row) => format!("{} is the easiest, since I have your key for it already.", row.title),
        None => "Any will do, so choose one where you have an account. If you have none, choose OpenAI: its key can \
                 also serve for speaking and drawing."
            .to_owned(),
    };
    let message = ChatMessage::from(format!(
        "{words}\n\n{advice}\n\nOr do without: the microphone on your phone's keyboard lets you dictate."
    ));
    those_that_hear().fold(message, |message, row| message.button(row.title, hear_with(row)))
}
