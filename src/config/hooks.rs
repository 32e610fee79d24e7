//! `[hooks.NAME]`: the owner's programs, told of events.

use std::time::Duration;

use super::reader::{Field, Table, Value, ValueError};
use super::{Program, ToolPattern};

#[derive(Clone, Debug, PartialEq)]
pub struct Hook {
    pub name: String,
    pub on: Vec<HookEvent>,
    pub command: Program,
    /// If there are any, it hears of no other tools.
    pub tools: Vec<ToolPattern>,
    pub timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookEvent {
    BeforeTool,
    AfterTool,
    MessageIn,
    MessageOut,
    Start,
    Reset,
}

impl HookEvent {
    const ALL: [Self; 6] =
        [Self::BeforeTool, Self::AfterTool, Self::MessageIn, Self::MessageOut, Self::Start, Self::Reset];

    pub fn name(self) -> &'static str {
        match self {
            Self::BeforeTool => "before_tool",
            Self::AfterTool => "after_tool",
            Self::MessageIn => "message_in",
            Self::MessageOut => "message_out",
            Self::Start => "start",
            Self::Reset => "reset",
        }
    }
}

impl Field for HookEvent {
    fn read(value: &Value) -> Result<Self, ValueError> {
        value.choice(&Self::ALL.map(|event| (event.name(), event)))
    }
}

pub(super) fn read(table: &mut Table) -> Vec<Hook> {
    table.names().into_iter().filter_map(|name| table.section(name, |table| read_one(table, name))).collect()
}

fn read_one(table: &mut Table, name: &str) -> Option<Hook> {
    for (key, example) in [("on", r#"["before_tool"]"#), ("command", r#"["/usr/local/bin/guard"]"#)] {
        if table.is_present() && !table.has(key) {
            table.reject(key, &format!("a hook needs this key, such as {key} = {example}"));
        }
    }
    let (on, tools) = (table.list("on"), table.list("tools"));
    let timeout = table.get("timeout").unwrap_or(Duration::from_secs(10));
    Some(Hook { name: name.to_owned(), on, command: table.get("command")?, tools, timeout })
}
