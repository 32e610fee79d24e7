//! `[exec]`: what commands may reach, and when the owner is asked.

use std::time::Duration;

use super::HostRule;
use super::reader::{Field, Table, Value, ValueError};
use super::sandbox::Sandbox;
use crate::host::hardware::Hardware;

#[derive(Clone, Debug, PartialEq)]
pub struct Exec {
    pub ask: Ask,
    /// Programs that `on-miss` does not ask about: names, or absolute paths. `*` stands for anything.
    pub allowlist: Vec<String>,
    /// Whether filters such as `head` and `wc` pass too.
    pub safe_bins: bool,
    /// Whether a command may ask to run outside the sandbox.
    pub elevated: bool,
    pub allow_hosts: Vec<HostRule>,
    /// What an owner's commands may use.
    pub hardware: Vec<Hardware>,
    pub timeout: Duration,
    pub sandbox: Sandbox,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ask {
    Off,
    OnMiss,
    Always,
}

impl Field for Ask {
    fn read(value: &Value) -> Result<Self, ValueError> {
        value.choice(&[("off", Self::Off), ("on-miss", Self::OnMiss), ("always", Self::Always)])
    }
}

impl Field for Hardware {
    fn read(value: &Value) -> Result<Self, ValueError> {
        value.choice(&Self::ALL)
    }
}

impl Exec {
    pub(super) fn read(table: &mut Table) -> Self {
        let exec = Self {
            ask: table.get("ask").unwrap_or(Ask::Off),
            allowlist: table.list("allowlist"),
            safe_bins: table.get("safe_bins").unwrap_or(true),
            elevated: table.get("elevated").unwrap_or(false),
            allow_hosts: table.list("allow_hosts"),
            hardware: table.list("hardware"),
            timeout: table.get("timeout").unwrap_or(Duration::from_secs(30 * 60)),
            sandbox: Sandbox::read(table),
        };
        if exec.allowlist.iter().any(|entry| !entry.starts_with('/') && entry.contains([' ', '/'])) {
            table.reject("allowlist", "expected a program's name or absolute path, without arguments");
        }
        if exec.timeout.is_zero() {
            table.reject("timeout", "no command could run in no time");
        }
        exec
    }
}
