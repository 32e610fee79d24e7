//! A program that the settings name and that runs in a sandbox of its own, apart from the model's commands.

use std::path::Path;

use super::reader::{Table, ValueError};
use super::sandbox::Sandbox;
use super::{Exec, HostRule, Settings};
use {super::Secret, super::reader::Field, super::reader::Value, crate::types::redact};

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

    /// For a program that reads a stranger's file. It has empty folders of its own, and no grant and no host.
    pub fn of_parser(&self, name: &str) -> Self {
        let (readable, writable, devices) = Default::default();
        let sandbox = Sandbox { readable, writable, devices, ..self.exec.sandbox.clone() };
        let mut settings = self.of_program(name, &Confined { command: Vec::new(), sandbox }, &[]);
        (settings.skills.extra_dirs, settings.skills.personal_dir) = (Vec::new(), None);
        settings
    }
}

/// Plain text counts as a secret only under a name that suggests one, or a folder's name would vanish from the chat.
pub(super) fn values(table: &mut Table) -> Vec<(String, Secret)> {
    let names = table.names();
    let value = |name| {
        let lower = str::to_ascii_lowercase(name);
        if !["key", "token", "secret", "pass", "auth", "cookie"].iter().any(|word| lower.contains(word)) {
            return Some((name.to_owned(), table.get::<Loose>(name)?.0));
        }
        let secret: Secret = table.get(name)?;
        if let Some(token) = secret.expose().strip_prefix("Bearer ").filter(|_| !table.file.input.rehearsal) {
            redact::learn(token);
        }
        Some((name.to_owned(), secret))
    };
    names.into_iter().filter_map(value).collect()
}

struct Loose(Secret);

impl Field for Loose {
    fn read(value: &Value) -> Result<Self, ValueError> {
        value.text().map_or_else(|| Secret::read(value), |text| Ok(Secret::unlisted(text))).map(Self)
    }
}
