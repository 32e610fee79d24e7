//! An answer while it arrives, in neither API's shape.

use super::{
    Stop,
    failure::{Class, Failure},
    history::universal_id,
};
use crate::types::{Block, Thinking, Usage};

const MAX_BYTES: usize = 1024 * 1024;
const MAX_BLOCKS: usize = 128;

/// Reads one API's events.
pub(super) trait Reader {
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<(), Failure>;

    /// After the last event.
    fn finish(&mut self, draft: &mut Draft);
}

#[derive(Default)]
pub(super) struct Draft {
    pub blocks: Vec<Block>,
    pub usage: Usage,
    /// Set once the server has said why it stopped. Without it the answer is not whole.
    pub stop: Option<Stop>,
    /// The server will go on if it is sent the answer so far.
    pub paused: bool,
    /// The stream's last event has come.
    pub closed: bool,
    /// Text that the user has not seen yet.
    pub unshown: String,
    /// All that the model has written. Growth is the only sign of progress.
    pub size: usize,
}

impl Draft {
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
        let after_text = self.blocks.iter().take(position).any(is_text);
        let target = match self.blocks.get_mut(position) {
            Some(Block::Text(text)) => {
                if after_text && text.is_empty() && !more.is_empty() {
                    self.unshown.push_str("\n\n");
                }
                self.unshown.push_str(more);
                text
            }
            Some(Block::Thinking(
                Thinking::Signed { text, .. } | Thinking::Reasoning(text) | Thinking::ReasoningContent(text),
            )) => text,
            Some(Block::Call(call)) => &mut call.arguments,
            _ => return Ok(()),
        };
        target.push_str(more);
        Ok(())
    }

    /// The blocks worth keeping. Every call has arguments and an id of its own.
    pub fn take_blocks(&mut self) -> Vec<Block> {
        let mut blocks = std::mem::take(&mut self.blocks);
        blocks.retain(|block| match block {
            Block::Text(_) => is_text(block),
            Block::Call(call) => !call.name.is_empty() || !call.arguments.is_empty(),
            Block::Thinking(_) => true,
        });
        let mut ids = Vec::new();
        for (position, block) in blocks.iter_mut().enumerate() {
            let Block::Call(call) = block else { continue };
            if call.id.is_empty() || ids.contains(&call.id) {
                call.id = universal_id(getrandom::u64().unwrap_or(position as u64));
            }
            if call.arguments.trim().is_empty() {
                call.arguments = "{}".to_owned();
            }
            ids.push(call.id.clone());
        }
        blocks
    }
}

fn is_text(block: &Block) -> bool {
    matches!(block, Block::Text(text) if !text.trim().is_empty())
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
