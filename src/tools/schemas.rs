//! Each tool's schema as text. Every turn needs them all, so each is written once.

use std::cell::RefCell;

use super::Tool;

/// The rare parameters that the model is told of after all.
pub type Shown = &'static [&'static str];

#[derive(Default)]
pub struct Schemas(RefCell<Vec<(&'static str, Shown, String)>>);

impl Schemas {
    pub(super) fn text(&self, tool: &Tool, shown: Shown) -> String {
        let mut written = self.0.borrow_mut();
        if let Some((.., text)) = written.iter().find(|(name, with, _)| *name == tool.name && *with == shown) {
            return text.clone();
        }
        let mut schema = tool.schema();
        schema.show(shown);
        let text = schema.to_string();
        written.push((tool.name, shown, text.clone()));
        text
    }
}
