//! `[subagents]`: the limits on work that one session hands to another.

use std::collections::BTreeMap;
use std::time::Duration;

use super::agent::read_model;
use super::reader::Table;
use super::{ModelKind, Provider};
use crate::types::ModelRef;

const DEEPEST: u32 = 5;

#[derive(Clone, Debug, PartialEq)]
pub struct Subagents {
    /// By default, the maker's.
    pub model: Option<ModelRef>,
    pub max_depth: u32,
    /// Running at once, for each maker.
    pub max_children: u32,
    /// Starts and messages between sessions together, so that sessions cannot keep each other busy for ever.
    pub max_per_hour: u32,
    pub timeout: Duration,
}

impl Subagents {
    pub(super) fn read(table: &mut Table, providers: &BTreeMap<String, Provider>) -> Self {
        let limits = Self {
            model: read_model(table, "model", ModelKind::Chat, providers),
            max_depth: table.get("max_depth").unwrap_or(1),
            max_children: table.get("max_children").unwrap_or(5),
            max_per_hour: table.get("max_per_hour").unwrap_or(30),
            timeout: table.get("timeout").unwrap_or(Duration::from_secs(3600)),
        };
        if limits.max_depth > DEEPEST {
            table.reject("max_depth", &format!("expected a number up to {DEEPEST}"));
        }
        if limits.timeout.is_zero() {
            table.reject("timeout", "no sub-agent could work in no time");
        }
        limits
    }
}
