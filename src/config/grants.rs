//! Grants that would give nobody anything. One in the file earns a warning, and a new one from the chat is refused.

use super::tools::{GROUPS, glob};
use super::{Grant, Privilege, Settings, ToolPattern, ToolRules};
use crate::types::text::has_word;

/// The tools that every guest has.
pub const GUESTS_TOOLS: &str =
    "read write edit cron memory_search memory_get forget message pdf image web_search web_fetch manual";
/// No grant gives these.
pub const OWNERS_TOOLS: [&str; 2] = ["nodes", "people"];
/// OpenClaw has these, and peaclaw only knows their names.
const LACKING: &str = "code_execution x_search sessions_yield canvas agents_list";

pub(super) struct IdleGrant<'a> {
    table: &'a str,
    grant: &'a Grant,
    why: String,
}

impl IdleGrant<'_> {
    pub fn key(&self) -> String {
        format!("{}.grant", self.table)
    }

    pub fn sentence(&self) -> String {
        format!("granting \"{}\" has no effect, because {}", self.grant.name(), self.why)
    }

    pub fn is_in(&self, settings: &Settings) -> bool {
        settings.tools.granting().any(|table| table.name == self.table && table.grant.contains(self.grant))
    }
}

impl Settings {
    pub(super) fn idle_grants(&self) -> Vec<IdleGrant<'_>> {
        let mut idle = Vec::new();
        for table in self.tools.granting() {
            for grant in &table.grant {
                let why = self.reaches_nobody(table).or_else(|| match grant {
                    Grant::Tools(pattern) => self.why_tools_are_idle(table, pattern),
                    Grant::Privilege(privilege) => self.why_privilege_is_idle(table, *privilege),
                });
                idle.extend(why.map(|why| IdleGrant { table: &table.name, grant, why }));
            }
        }
        idle
    }

    fn reaches_nobody(&self, table: &ToolRules) -> Option<String> {
        let (id, _) = self.tools.groups.iter().find(|(_, rules)| rules.name == table.name)?;
        let is_listed = self.channels.iter().any(|account| {
            let spellings = |group: &String| [group.clone(), format!("{}:{group}", account.channel.service())];
            account.groups.iter().flat_map(spellings).any(|group| group.to_lowercase() == *id)
        });
        (!is_listed).then(|| "I do not work in that group".to_owned())
    }

    /// One tool that it would give is enough.
    fn why_tools_are_idle(&self, table: &ToolRules, pattern: &ToolPattern) -> Option<String> {
        if let Some((server, _)) = pattern.as_str().split_once("__") {
            return match self.mcp.keys().any(|name| glob(server, name)) {
                true => self.bar(table, pattern.as_str()),
                false => Some("there is no such MCP server".to_owned()),
            };
        }
        let tools = GROUPS.iter().flat_map(|(_, members)| members.split(' ')).filter(|it| !has_word(LACKING, it));
        let why = |tool: &str| {
            match tool {
            "message" | "cron" => Some(
                "every guest has that for their own chat, and only family reach other chats. /people makes someone family"
                    .to_owned(),
            ),
            _ if has_word(GUESTS_TOOLS, tool) => Some("every guest has that already".to_owned()),
            _ if OWNERS_TOOLS.contains(&tool) => Some("only an owner can have that".to_owned()),
            "process" if !self.grants_tool("exec") => Some(NEEDS_EXEC.to_owned()),
            "skills" if !self.grants(&|it| *it == Grant::Privilege(Privilege::Workspace)) => {
                Some("it needs \"workspace\" too. To let family use one skill, ask me to share it".to_owned())
            }
            _ => self.bar(table, tool),
        }
        };
        let named = tools.chain((!self.mcp.is_empty()).then_some("mcp")).filter(|tool| pattern.matches(tool));
        let reasons: Option<Vec<_>> = named.map(why).collect();
        Some(reasons?.into_iter().next().unwrap_or_else(|| "I have no such tool".to_owned()))
    }

    fn why_privilege_is_idle(&self, table: &ToolRules, privilege: Privilege) -> Option<String> {
        match privilege {
            Privilege::Workspace => None,
            Privilege::Web => self.bar(table, "web_fetch"),
            _ if !self.grants_tool("exec") => Some(NEEDS_EXEC.to_owned()),
            Privilege::Elevated if !self.exec.elevated => Some("exec.elevated is off".to_owned()),
            Privilege::Hosts | Privilege::Elevated => self.bar(table, "exec"),
        }
    }

    fn bar(&self, table: &ToolRules, tool: &str) -> Option<String> {
        let rule = [&self.tools.everyone, &self.tools.guests, table].into_iter().find_map(|table| table.bars(tool))?;
        Some(format!("{rule} takes {tool} away"))
    }

    fn grants_tool(&self, tool: &str) -> bool {
        self.grants(&|grant| matches!(grant, Grant::Tools(pattern) if pattern.opens(tool)))
    }

    /// To anyone, since a sender's grants and a group's add up.
    fn grants(&self, wanted: &dyn Fn(&Grant) -> bool) -> bool {
        self.tools.granting().flat_map(|table| &table.grant).any(wanted)
    }
}

const NEEDS_EXEC: &str = "it is for commands, and \"exec\" is not granted";
