//! An answer while it arrives, in no API's shape.

use super::{
    Charge, Stop,
    failure::{Class, Failure},
    history::universal_id,
    markup,
};
use crate::types::{Block, Thinking, ToolCall, ToolSpec, Usage, arguments};

const MAX_BYTES: usize = 1024 * 1024;
const MAX_BLOCKS: usize = 128;

/// Reads one API's events.
pub(super) trait Reader {
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<(), Failure>;

    /// After the last event.
    fn finish(&mut self, _draft: &mut Draft) {}
}

#[derive(Default)]
pub(super) struct Draft {
    pub blocks: Vec<Block>,
    pub usage: Usage,
    pub cost: Option<f64>,
    /// Set once the server has said why it stopped. Without it the answer is not whole.
    pub stop: Option<Stop>,
    /// The server will go on if it is sent the answer so far.
    pub paused: bool,
    /// The stream's last event has come.
    pub closed: bool,
    /// All that the model has written. Growth is the only sign of progress.
    pub size: usize,
}

impl Draft {
    /// For a request of `sent` bytes. A count that is missing is estimated, or a budget would take the call for free.
    pub fn charge(&self, sent: usize) -> Charge {
        let mut usage = self.usage;
        if usage.prompt() == 0 {
            usage.input = sent.div_ceil(4) as u64;
        }
        // Some servers begin with a count, which they correct only at the end.
        if usage.output == 0 || self.stop.is_none() {
            usage.output = usage.output.max(self.size.div_ceil(4) as u64);
        }
        Charge { stated_usd: self.cost, ..Charge::of(usage) }
    }

    /// Returns the block's position.
    pub fn open(&mut self, block: Block) -> Result<usize, Failure> {
        if self.blocks.len() == MAX_BLOCKS {
            return Err(Failure::new(Class::NoAnswer, "it made too many tool calls at once"));
        }
        self.grow(1)?;
        self.blocks.push(block);
        Ok(self.blocks.len() - 1)
    }

    pub fn grow(&mut self, bytes: usize) -> Result<(), Failure> {
        self.size += bytes;
        if self.size > MAX_BYTES { Err(Failure::new(Class::NoAnswer, "it wrote over 1 MiB")) } else { Ok(()) }
    }

    /// Adds to the text, thinking or arguments of the block at `position`.
    pub fn append(&mut self, position: usize, more: &str) -> Result<(), Failure> {
        self.grow(more.len())?;
        if let Some(
            Block::Text(text)
            | Block::Call(ToolCall { arguments: text, .. })
            | Block::Thinking(
                Thinking::Signed { text, .. }
                | Thinking::Encrypted { summary: text, .. }
                | Thinking::Reasoning(text)
                | Thinking::ReasoningContent(text),
            ),
        ) = self.blocks.get_mut(position)
        {
            text.push_str(more);
        }
        Ok(())
    }

    /// Appends to the block at `position`, which is opened as `empty` once there is something to put in it.
    pub fn add(&mut self, position: &mut Option<usize>, empty: Block, more: &str) -> Result<(), Failure> {
        let position = match *position {
            _ if more.is_empty() => return Ok(()),
            Some(position) => position,
            None => *position.insert(self.open(empty)?),
        };
        self.append(position, more)
    }

    /// What the user may see so far.
    pub fn preview(&self, tools: &[ToolSpec]) -> String {
        let texts = self.blocks.iter().filter_map(|block| match block {
            Block::Text(text) => Some(markup::clean(text, tools, true).text).filter(|text| !text.is_empty()),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n\n")
    }

    /// The blocks worth keeping. Text is free of markup, and every call has arguments and an id of its own.
    pub fn take_blocks(&mut self, tools: &[ToolSpec]) -> Vec<Block> {
        // Some servers close the JSON of a call that was cut off. Reopened, it cannot run.
        if let (Some(Stop::Length | Stop::Refusal), Some(Block::Call(call))) = (self.stop, self.blocks.last_mut()) {
            call.arguments = format!("{{{}", call.arguments.trim().trim_start_matches('{').trim_end_matches('}'));
        }
        let (mut kept, mut as_sent, mut had_text_call) = (Vec::new(), Vec::<ToolCall>::new(), false);
        for block in std::mem::take(&mut self.blocks) {
            match block {
                Block::Text(text) => {
                    let cleaned = markup::clean(&text, tools, false);
                    had_text_call |= cleaned.had_call;
                    kept.extend((!cleaned.text.is_empty()).then_some(Block::Text(cleaned.text)));
                }
                Block::Call(call) if call.name.is_empty() && call.arguments.is_empty() => {}
                Block::Call(mut call) => {
                    if call.arguments.trim().is_empty() {
                        call.arguments = "{}".to_owned();
                    }
                    call.arguments = arguments::mended(&call.arguments).unwrap_or(call.arguments);
                    let namesakes = || as_sent.iter().filter(|earlier| !call.id.is_empty() && earlier.id == call.id);
                    if namesakes().any(|earlier| is_same(earlier, &call)) {
                        continue;
                    }
                    let needs_id = call.id.is_empty() || namesakes().next().is_some();
                    as_sent.push(call.clone());
                    if needs_id {
                        call.id = universal_id(getrandom::u64().unwrap_or(kept.len() as u64));
                    }
                    kept.push(Block::Call(call));
                }
                Block::Thinking(_) => kept.push(block),
            }
        }
        if had_text_call && as_sent.is_empty() && self.stop == Some(Stop::Done) {
            self.stop = Some(Stop::CallAsText);
        }
        kept
    }
}

fn is_same(one: &ToolCall, other: &ToolCall) -> bool {
    let meaning = |call: &ToolCall| serde_json::from_str::<serde_json::Value>(&call.arguments).ok();
    one.name == other.name
        && (one.arguments == other.arguments || meaning(one).is_some_and(|it| Some(it) == meaning(other)))
}

/// Skipping an event that cannot be read could lose words from the middle of an answer.
pub(super) fn unreadable(data: &str, error: &serde_json::Error) -> Failure {
    match error.classify() {
        serde_json::error::Category::Eof => broke_off(),
        _ if data.contains("\"error\"") => Failure::from_body(None, data),
        _ => Failure::new(Class::NoAnswer, &format!("its stream could not be read ({error})")),
    }
}

pub(super) fn broke_off() -> Failure {
    Failure::new(Class::Outage, "its answer broke off before the end")
}
