//! A conversation as it is shown to a model, in no vendor's shape.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// About the bytes of JSON around a message, a call or a tool.
const FRAMING: usize = 48;

/// `provider/model`, split at the first slash.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ModelRef {
    pub provider: String,
    pub name: String,
}

impl ModelRef {
    pub fn parse(text: &str) -> Option<Self> {
        let (provider, name) = text.trim().split_once('/')?;
        (!provider.is_empty() && !name.is_empty())
            .then(|| Self { provider: provider.to_lowercase(), name: name.to_owned() })
    }
}

impl fmt::Display for ModelRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.provider, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    User(String),
    Assistant(Assistant),
    ToolResult(ToolResult),
    /// The files of the user's message before it.
    Attached(Vec<AttachedFile>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttachedFile {
    /// In the workspace.
    pub path: String,
    pub bytes: u64,
    pub presentation: Presentation,
    /// Only while a turn runs.
    #[serde(skip)]
    pub file: Option<super::OpenFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Presentation {
    /// The model gets the file itself, for as long as it is stored.
    Shown,
    /// By another model.
    Described(String),
    /// With the reason.
    Unseen(String),
}

impl AttachedFile {
    /// What stands for the file where it is not shown.
    pub fn words(&self) -> String {
        match &self.presentation {
            Presentation::Shown => "[A picture that is not shown here.]".to_owned(),
            Presentation::Described(description) => {
                format!("[A picture, as another model describes it:]\n{description}\n[End]")
            }
            Presentation::Unseen(why) => format!("[You cannot see the picture. The user is told: {why}]"),
        }
    }

    /// A picture costs up to about 1600 tokens. Many large ones must also keep a request under 32 MB.
    fn size(&self) -> usize {
        if self.presentation == Presentation::Shown {
            (self.bytes / 32).clamp(4800, 1 << 20) as usize
        } else {
            self.words().len()
        }
    }
}

impl Message {
    /// About the bytes that it adds to a request.
    pub fn size(&self) -> usize {
        let block = |block: &Block| match block {
            Block::Text(text)
            | Block::Thinking(
                Thinking::Signed { text, .. }
                | Thinking::Redacted { data: text }
                | Thinking::Encrypted { content: text, .. }
                | Thinking::ReasoningContent(text)
                | Thinking::Reasoning(text)
                | Thinking::Details(text),
            ) => text.len(),
            Block::Call(call) => call.name.len() + call.arguments.len() + FRAMING,
        };
        FRAMING
            + match self {
                Self::User(text) => text.len(),
                Self::Assistant(reply) => reply.blocks.iter().map(block).sum(),
                Self::ToolResult(result) => result.text.len(),
                Self::Attached(files) => files.iter().map(AttachedFile::size).sum(),
            }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assistant {
    /// Thinking and signatures go back only to the provider that made them.
    pub model: ModelRef,
    pub blocks: Vec<Block>,
}

/// Edits the texts as they read without their escapes. It stays JSON, since a provider refuses a call that is not.
fn edit_json(json: &mut String, edit_text: &dyn Fn(&mut String) -> bool) -> bool {
    fn within(value: &mut Value, edit_text: &dyn Fn(&mut String) -> bool) -> bool {
        match value {
            Value::String(text) => edit_text(text),
            Value::Array(items) => items.iter_mut().fold(false, |any, item| within(item, edit_text) | any),
            Value::Object(fields) => std::mem::take(fields).into_iter().fold(false, |any, (mut name, mut field)| {
                // Such a name is a tool's parameter, which nobody said and which the call needs.
                let is_parameter = name.starts_with(|c: char| c.is_ascii_lowercase())
                    && name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
                let has_changed = (!is_parameter && edit_text(&mut name)) | within(&mut field, edit_text);
                fields.insert(name, field);
                has_changed | any
            }),
            Value::Number(number) => edit_text(&mut number.to_string()) && !value.take().is_null(),
            _ => false,
        }
    }
    let Ok(mut value) = serde_json::from_str::<Value>(json) else { return edit_text(json) };
    let has_changed = within(&mut value, edit_text);
    if has_changed {
        *json = value.to_string();
    }
    has_changed
}

impl Assistant {
    /// `edit_text` says whether it changed anything, and so does this. Thinking is signed or sealed, so it cannot be
    /// edited: it goes if the reply changes, or if `is_spoiled` says so of its bytes.
    pub fn edit(&mut self, edit_text: &dyn Fn(&mut String) -> bool, is_spoiled: &dyn Fn(&[u8]) -> bool) -> bool {
        let mut has_changed = false;
        for block in &mut self.blocks {
            has_changed |= match block {
                Block::Text(text) => edit_text(text),
                Block::Call(call) => edit_json(&mut call.arguments, edit_text),
                Block::Thinking(it) => postcard::to_stdvec(it).is_ok_and(|it| is_spoiled(&it)),
            };
        }
        if has_changed {
            self.blocks.retain(|block| !matches!(block, Block::Thinking(_)));
            if self.blocks.is_empty() {
                self.blocks.push(Block::Text("…".to_owned()));
            }
        }
        has_changed
    }

    pub fn text(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match block {
            Block::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n\n")
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Call(call) => Some(call),
            _ => None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Block {
    Text(String),
    Thinking(Thinking),
    Call(ToolCall),
}

/// Kept exactly as it came, and shown in a chat only after `/reasoning on`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Thinking {
    Signed {
        text: String,
        signature: String,
    },
    Redacted {
        data: String,
    },
    /// From a `reasoning_content` field.
    ReasoningContent(String),
    /// From a `reasoning` field.
    Reasoning(String),
    /// A `reasoning_details` array, as JSON.
    Details(String),
    /// A reasoning item of the Responses API.
    Encrypted {
        id: String,
        summary: String,
        content: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// What the model wrote, which need not be valid JSON.
    pub arguments: String,
    /// Gemini's thought signature.
    pub signature: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call_id: String,
    pub text: String,
    pub failed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: String,
}

impl ToolSpec {
    pub fn is_named_in(&self, text: &str) -> bool {
        text.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).any(|word| word == self.name)
    }

    /// About the bytes that it adds to a request.
    pub fn size(&self) -> usize {
        self.name.len() + self.description.len() + self.parameters.len() + FRAMING
    }
}

/// Tokens of one call, or a sum of calls. `input` is the uncached part only.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Usage {
    pub fn prompt(&self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }

    pub fn total(&self) -> u64 {
        self.prompt().saturating_add(self.output)
    }

    pub fn cache_hit_percent(&self) -> u64 {
        self.cache_read.saturating_mul(100).checked_div(self.prompt()).unwrap_or(0)
    }

    pub fn add(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
    }
}
