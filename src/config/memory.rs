//! `[memory]`: what a search covers, and whether it also goes by meaning.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::agent::read_model;
use super::reader::Table;
use super::{ModelKind, Provider};
use crate::types::ModelRef;

#[derive(Clone, Debug, PartialEq)]
pub struct Memory {
    /// Markdown files and folders that owners can search besides the workspace's.
    pub extra_paths: Vec<PathBuf>,
    pub conversations: bool,
    pub recall: bool,
    pub embeddings: Option<ModelRef>,
    /// Whether notes are saved at `/new`, and tidied after a day with activity.
    pub tidy: bool,
    /// Whether hard work and corrections are reviewed for a skill.
    pub learn: bool,
}

impl Memory {
    pub(super) fn read(table: &mut Table, providers: &BTreeMap<String, Provider>) -> Self {
        let memory = Self {
            extra_paths: table.list("extra_paths"),
            conversations: table.get("conversations").unwrap_or(true),
            recall: table.get("recall").unwrap_or(true),
            embeddings: read_model(table, "embeddings", ModelKind::Embedding, providers),
            tidy: table.get("tidy").unwrap_or(true),
            learn: table.get("learn").unwrap_or(true),
        };
        let paths = &memory.extra_paths;
        if paths.iter().any(|inner| paths.iter().filter(|outer| inner.starts_with(outer)).count() > 1) {
            table.reject("extra_paths", "one path is within another, so its notes would be found twice; drop it");
        }
        memory
    }
}
