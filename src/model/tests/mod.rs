//! What each kind of server is sent, and what is made of its answers, with no sockets.

mod requests;
mod responses;
mod streams;

use std::path::Path;

use serde_json::Value;

use super::{
    Request, Think,
    call::Call,
    dialect::{Dialect, Wire},
    failure::Failure,
};
use crate::{
    config::Settings,
    types::{Assistant, Block, Message, ModelRef, ToolCall, ToolResult, ToolSpec},
};

pub fn model(text: &str) -> ModelRef {
    ModelRef::parse(text).unwrap()
}

pub fn settings(text: &str) -> Settings {
    Settings::for_test(Path::new("/nonexistent"), text)
}

const PROVIDERS: &str = "providers.lmstudio.base_url = 'http://desktop:1234/v1'
providers.openai-chat.base_url = 'https://api.openai.com/v1'";

/// A conversation about to be sent to one model.
struct Scene {
    model: ModelRef,
    settings: Settings,
    dialect: Dialect,
    tools: Vec<ToolSpec>,
    messages: Vec<Message>,
    fresh_from: usize,
    think: Think,
}

impl Scene {
    fn new(name: &str, messages: &[Message]) -> Self {
        let (model, settings) = (model(name), settings(PROVIDERS));
        let dialect = Dialect::new(&model, &settings.providers[&model.provider]);
        let messages = messages.to_vec();
        Self { model, settings, dialect, tools: Vec::new(), messages, fresh_from: 0, think: Think::Default }
    }

    fn with_call<T>(&self, act: impl FnOnce(&Call) -> T) -> T {
        let Self { model, dialect, tools, messages, .. } = self;
        let (fresh_from, think) = (self.fresh_from, self.think);
        let request = &Request {
            system: "Be brief.",
            tools,
            messages,
            fresh_from,
            cache_key: "direct:1001",
            think,
            audience: crate::types::Audience::Owner,
        };
        let provider = &self.settings.providers[&model.provider];
        act(&Call {
            model,
            provider,
            key: None,
            dialect,
            request,
            window: 8_192,
            output_limit: dialect.output_cap.min(16_384),
        })
    }

    fn body(&self) -> Value {
        serde_json::from_slice(&self.with_call(|call| call.body(&[])).unwrap()).unwrap()
    }

    /// Whether the request is reworded after this refusal.
    fn refuse(&mut self, message: &str) -> bool {
        self.fail(400, message)
    }

    fn fail(&mut self, status: u16, message: &str) -> bool {
        let failure = Failure::from_body(Some(status), message);
        let amended = self.with_call(|call| self.dialect.amended(&failure, call));
        amended.map(|dialect| self.dialect = dialect).is_some()
    }
}

fn user(text: &str) -> Message {
    Message::User(text.to_owned())
}

fn assistant(by: &str, blocks: &[Block]) -> Message {
    Message::Assistant(Assistant { model: model(by), blocks: blocks.to_vec() })
}

fn result(id: &str, text: &str) -> Message {
    Message::ToolResult(ToolResult { call_id: id.to_owned(), text: text.to_owned(), failed: false })
}

fn text(text: &str) -> Block {
    Block::Text(text.to_owned())
}

fn call(id: &str, name: &str, arguments: &str) -> Block {
    Block::Call(ToolCall { id: id.to_owned(), name: name.to_owned(), arguments: arguments.to_owned(), signature: None })
}
