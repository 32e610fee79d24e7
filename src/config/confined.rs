//! A program that the settings name and that runs in a sandbox of its own, apart from the model's commands.

use std::path::Path;

use super::reader::Table;
use super::sandbox::Sandbox;
use super::{Exec, HostRule, Settings};

#[derive(Clone, Debug, PartialEq)]
pub struct Confined {
    pub command: Vec<String>,
    pub(super) sandbox: Sandbox,
}

impl Confined {
    /// One that is given keys must not be the model's own work.
    pub(super) fn read(table: &mut Table, has_keys: bool) -> Self {
        let command: Vec<String> = table.list("command");
        if table.has("command") && command.first().is_none_or(|name| name.contains(' ') && !name.starts_with('/')) {
            table.reject("command", r#"expected ["program", "argument"], each a string of its own"#);
        }
        let words = command.iter().flat_map(|word| word.split([' ', '=']).chain([word.as_str()]));
        let paths = words.filter(|word| has_keys && word.starts_with('/'));
        if let Err(why) = paths.map(Path::new).try_for_each(|path| table.file.refuse_writable(path)) {
            table.reject("command", &why);
        }
        Self { command, sandbox: Sandbox::read(table) }
    }
}

impl Settings {
    /// These settings as that program's sandbox sees them. No agent's id has a dot, so its folders are its own.
    pub fn of_program(&self, name: &str, program: &Confined, allow_hosts: &[HostRule]) -> Self {
        let exec = Exec { sandbox: program.sandbox.clone(), allow_hosts: allow_hosts.to_vec(), ..self.exec.clone() };
        Self { agent_id: format!("{}.{name}", self.agent_id), exec, ..self.clone() }
    }
}
