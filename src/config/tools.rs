//! `[tools]`: who may use which tool. The names, groups and profiles are OpenClaw's.

use std::collections::BTreeMap;

use super::Agents;
use super::error::near_miss;
use super::reader::{Field, Table, Value, ValueError};
use crate::types::text;

/// Each group's members, whether or not this build has them, so that one file serves every build.
pub(super) const GROUPS: &[(&str, &str)] = &[
    ("fs", "read write edit apply_patch undo"),
    ("runtime", "exec process code_execution"),
    ("web", "web_search web_fetch x_search"),
    ("memory", "memory_search memory_get forget"),
    ("sessions", "sessions_list sessions_history sessions_send sessions_spawn sessions_yield subagents session_status"),
    ("ui", "browser canvas"),
    ("automation", "cron gateway action"),
    ("media", "image image_generate tts pdf"),
    ("messaging", "message"),
    ("skills", "skills"),
    ("help", "manual"),
    ("nodes", "nodes"),
    ("people", "people"),
    ("agents", "agents_list"),
];

/// The tables of rules. Every one that applies to a caller has its say.
#[derive(Clone, Debug, PartialEq)]
pub struct Tools {
    pub everyone: ToolRules,
    pub guests: ToolRules,
    pub agents: BTreeMap<String, ToolRules>,
    /// By `id` or `channel:id`, like `senders`.
    pub groups: BTreeMap<String, ToolRules>,
    pub senders: BTreeMap<String, ToolRules>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolRules {
    /// The table's dotted name, by which a refusal names its rule.
    pub name: String,
    pub profile: Profile,
    /// If there are any, no others are allowed.
    pub allow: Vec<ToolPattern>,
    /// Exceptions to `profile` and `allow`.
    pub also_allow: Vec<ToolPattern>,
    pub ask: Vec<ToolPattern>,
    pub deny: Vec<ToolPattern>,
    /// These act outside with no question, whatever the model has read.
    pub unasked: Vec<ToolPattern>,
    /// What guests get on top of their own.
    pub grant: Vec<Grant>,
}

impl Tools {
    pub(super) fn read(table: &mut Table, agents: &Agents) -> Self {
        let by_agent = table.child("agents");
        for id in by_agent.names().into_iter().filter(|id| !agents.has(&id.to_lowercase())) {
            by_agent.warn(id, "there is no such agent under [agents], so these rules apply to nobody");
        }
        Self {
            everyone: ToolRules::read(table, "tools".to_owned(), false),
            guests: table.section("guests", |table| ToolRules::read(table, "tools.guests".to_owned(), true)),
            agents: read_named(table, "agents"),
            groups: read_named(table, "groups"),
            senders: read_named(table, "senders"),
        }
    }

    /// The tables that can hold grants.
    pub fn granting(&self) -> impl Iterator<Item = &ToolRules> {
        [&self.guests].into_iter().chain(self.groups.values()).chain(self.senders.values())
    }
}

fn read_named(table: &mut Table, kind: &'static str) -> BTreeMap<String, ToolRules> {
    table.section(kind, |table| {
        let mut all = BTreeMap::new();
        for name in table.names() {
            let rules =
                table.section(name, |table| ToolRules::read(table, format!("tools.{kind}.{name}"), kind != "agents"));
            // A rule under a name that no chat has would never apply, and its owner would not notice.
            if kind != "agents" && name.starts_with('@') {
                table.reject(name, "expected an id, which the bot's /whoami shows; a username can change hands");
            }
            let id = name.trim().to_lowercase();
            let id = id.strip_prefix("tg:").map(|id| format!("telegram:{id}")).unwrap_or(id);
            if all.insert(id, rules).is_some() {
                table.reject(name, "this id has a table already");
            }
        }
        all
    })
}

impl ToolRules {
    /// The key by which this table takes a tool away.
    pub fn bars(&self, tool: &str) -> Option<String> {
        let opens = |patterns: &[ToolPattern]| patterns.iter().any(|pattern| pattern.opens(tool));
        let key = match () {
            () if self.deny.iter().any(|pattern| pattern.matches(tool)) => "deny",
            () if opens(&self.also_allow) => return None,
            () if !self.profile.includes(tool) => "profile",
            () if !self.allow.is_empty() && !opens(&self.allow) && !opens(&self.ask) => "allow",
            () => return None,
        };
        Some(format!("{}.{key}", self.name))
    }

    fn read(table: &mut Table, name: String, grants: bool) -> Self {
        Self {
            name,
            profile: table.get("profile").unwrap_or(Profile::Full),
            allow: table.list("allow"),
            also_allow: table.list("also_allow"),
            ask: table.list("ask"),
            deny: table.list("deny"),
            unasked: table.list("unasked"),
            grant: if grants { table.list("grant") } else { Vec::new() },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    Minimal,
    Messaging,
    Coding,
    Full,
}

impl Field for Profile {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let (minimal, messaging) = (("minimal", Self::Minimal), ("messaging", Self::Messaging));
        value.choice(&[minimal, messaging, ("coding", Self::Coding), ("full", Self::Full)])
    }
}

impl Profile {
    pub fn includes(self, tool: &str) -> bool {
        let patterns = match self {
            Self::Minimal => "session_status",
            Self::Messaging => "message sessions_list sessions_history sessions_send session_status",
            Self::Coding => "group:fs group:runtime group:web group:memory group:sessions cron image image_generate",
            Self::Full => "*",
        };
        patterns.split(' ').any(|pattern| pattern_matches(pattern, tool))
    }
}

/// A tool's name, `group:NAME`, or a name with `*` in it.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolPattern(String);

impl ToolPattern {
    /// A misspelt name is an error: in `deny`, it would leave the tool allowed.
    pub fn parse(text: &str) -> Result<Self, ValueError> {
        let text = text.to_lowercase();
        let text = if text == "bash" { "exec".to_owned() } else { text };
        let groups: Vec<String> = GROUPS.iter().map(|(group, _)| format!("group:{group}")).collect();
        let tools = GROUPS.iter().flat_map(|(_, members)| members.split(' '));
        let known: Vec<&str> =
            tools.chain(groups.iter().map(String::as_str)).chain(["group:openclaw", "mcp"]).collect();
        // An MCP server's tools are `server__tool`.
        if known.contains(&text.as_str()) || text.contains('*') || text.contains("__") {
            return Ok(Self(text));
        }
        let hint = match near_miss(&text, &known) {
            Some(name) => format!("did you mean {name}?"),
            None => r#"expected a name such as "exec", "group:fs" or "web_*""#.to_owned(),
        };
        Err(ValueError::Unknown { what: "tool", hint })
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }

    pub fn matches(&self, tool: &str) -> bool {
        pattern_matches(&self.0, &tool.to_lowercase())
    }

    /// As `matches`, for a list that allows: whoever may use a server's tool needs `mcp` to find it.
    pub fn opens(&self, tool: &str) -> bool {
        self.matches(tool) || tool == "mcp" && self.0.contains("__")
    }
}

impl Field for ToolPattern {
    fn read(value: &Value) -> Result<Self, ValueError> {
        Self::parse(&String::read(value)?)
    }
}

fn pattern_matches(pattern: &str, tool: &str) -> bool {
    let group = || GROUPS.iter().find(|(_, members)| text::has_word(members, tool)).map(|found| found.0);
    match pattern.strip_prefix("group:") {
        Some("openclaw") => group().is_some_and(|group| group != "fs" && group != "runtime"),
        Some(name) => group().is_some_and(|group| glob(name, group)),
        None if pattern == "mcp" => tool == "mcp" || tool.contains("__"),
        None => glob(pattern, tool) || (pattern == "write" && tool == "apply_patch"),
    }
}

/// Whether `text` fits `pattern`, in which `*` stands for anything.
pub fn glob(pattern: &str, text: &str) -> bool {
    let Some((start, more)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = more.rsplit_once('*').unwrap_or(("", more));
    let inner = text.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

#[derive(Clone, Debug, PartialEq)]
pub enum Grant {
    Tools(ToolPattern),
    Privilege(Privilege),
}

/// What owners have besides tools. No pattern grants one: it must be named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Privilege {
    /// File tools reach the whole workspace and the granted folders.
    Workspace,
    /// Commands may ask an owner for a host.
    Hosts,
    /// Commands may ask an owner to run outside the sandbox.
    Elevated,
    /// `web_fetch` reaches the private hosts in the settings, with their credentials, and sends data.
    Web,
}

const PRIVILEGES: [(&str, Privilege); 4] = [
    ("workspace", Privilege::Workspace),
    ("hosts", Privilege::Hosts),
    ("elevated", Privilege::Elevated),
    ("web", Privilege::Web),
];

impl Grant {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Tools(pattern) => pattern.as_str(),
            Self::Privilege(privilege) => PRIVILEGES.iter().find(|(_, it)| it == privilege).map_or("", |it| it.0),
        }
    }
}

impl Field for Grant {
    fn read(value: &Value) -> Result<Self, ValueError> {
        value.choice(&PRIVILEGES).map(Self::Privilege).or_else(|_| ToolPattern::read(value).map(Self::Tools))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_what_they_name() {
        for (pattern, tool, matches) in [
            ("Bash", "exec", true),
            ("group:fs", "edit", true),
            ("group:fs", "exec", false),
            ("group:*", "exec", true),
            ("group:openclaw", "cron", true),
            ("group:openclaw", "process", false),
            ("write", "apply_patch", true),
            ("web_*", "web_fetch", true),
            ("*e*e*", "exec", true),
            ("*e*e*", "read", false),
            ("re*ead", "read", false),
        ] {
            assert_eq!(ToolPattern::parse(pattern).unwrap().matches(tool), matches, "{pattern} {tool}");
        }
        assert!(ToolPattern::parse("exce").unwrap_err().to_string().contains("exec"));
    }
}
