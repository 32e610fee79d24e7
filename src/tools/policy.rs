//! Which tools a caller has. Deny beats ask, and ask beats allow, whichever tables they stand in.

use super::Tool;
use super::family::Service;
use crate::config::{self, Grant, Privilege, ToolPattern, ToolRules};
use crate::types::{Address, Caller, ChannelId, Place, Rights, Role};

/// With these, a sub-agent could leave work behind that its limits and `/stop` do not reach.
const NOT_FOR_SUBAGENTS: [&str; 3] = ["cron", "gateway", "sessions_send"];

/// With the setting that decided.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    Allow,
    Ask(String),
    Deny(String),
}

pub struct Policy<'a> {
    tables: Vec<&'a ToolRules>,
    rights: Rights,
    is_subagent: bool,
    /// `Tools::policy` knows who is family, and what they are lent.
    pub role: Role,
    pub shared: Vec<Service>,
}

impl<'a> Policy<'a> {
    pub fn new(settings: &'a config::Tools, caller: &Caller) -> Self {
        let agent = caller.session.agent();
        let spellings = |Address { channel, chat, .. }: &Address| {
            [chat.to_lowercase(), format!("{}:{chat}", channel.service()).to_lowercase()]
        };
        let mut tables = vec![&settings.everyone];
        tables.extend(settings.agents.get(agent));
        if caller.rights == Rights::Guest {
            tables.push(&settings.guests);
        }
        if caller.place == Place::Group {
            tables.extend(spellings(&caller.address).iter().filter_map(|id| settings.groups.get(id)));
        }
        // At the page a person has the rules of their own chat, and whoever has the token those of the API.
        let person = match Address::new(caller.address.channel, &caller.sender.id).whole_chat() {
            person if person.is_page_owner() => Address::new(ChannelId::Api, "api"),
            person => person,
        };
        tables.extend(spellings(&person).iter().filter_map(|id| settings.senders.get(id)));
        let role = if caller.rights == Rights::Owner { Role::Owner } else { Role::Guest };
        Self { tables, rights: caller.rights, is_subagent: caller.session.depth() > 0, role, shared: Vec::new() }
    }

    pub(super) fn verdict(&self, tool: &Tool) -> Verdict {
        self.verdict_as(tool, tool.name)
    }

    /// For a tool that stands for several, each with a name of its own.
    pub(super) fn verdict_as(&self, tool: &Tool, name: &str) -> Verdict {
        if self.is_subagent && NOT_FOR_SUBAGENTS.contains(&name) {
            return Verdict::Deny("subagents".to_owned());
        }
        if config::OWNERS_TOOLS.contains(&name) && self.rights != Rights::Owner {
            return Verdict::Deny("owners only".to_owned());
        }
        let names = |patterns: &[ToolPattern]| patterns.iter().any(|pattern| pattern.matches(name));
        if let Some(rule) = self.tables.iter().find_map(|table| table.bars(name)) {
            return Verdict::Deny(rule);
        }
        if !tool.guests && !self.is_granted(name) && !self.shared.iter().any(|service| service.opens(name)) {
            return Verdict::Deny("tools.guests.grant".to_owned());
        }
        let asking = self.tables.iter().find(|table| names(&table.ask));
        asking.map_or(Verdict::Allow, |table| Verdict::Ask(format!("{}.ask", table.name)))
    }

    pub(super) fn usable(&self) -> impl Iterator<Item = &'static Tool> {
        super::all().filter(|tool| !matches!(self.verdict(tool), Verdict::Deny(_)))
    }

    pub fn allows(&self, name: &str) -> bool {
        super::all().any(|tool| tool.name == name && !matches!(self.verdict(tool), Verdict::Deny(_)))
    }

    /// The rule that keeps the caller from using a tool without asking.
    pub fn obstacle(&self, name: &str) -> Option<String> {
        match self.verdict(super::all().find(|tool| tool.name == name)?) {
            Verdict::Allow => None,
            Verdict::Ask(rule) | Verdict::Deny(rule) => Some(rule),
        }
    }

    /// Whether an MCP server's tool can be used, perhaps after asking.
    pub fn allows_mcp_tool(&self, name: &str) -> bool {
        !matches!(self.verdict_as(&super::mcp::SERVER_TOOL, name), Verdict::Deny(_))
    }

    /// Whether no table has each call of it put to an owner. Such a question shows all of the call.
    pub fn is_free(&self, name: &str) -> bool {
        !self.tables.iter().flat_map(|table| &table.ask).any(|pattern| pattern.matches(name))
    }

    /// Whether it may act outside after a stranger's text.
    pub fn is_unasked(&self, name: &str) -> bool {
        self.tables.iter().flat_map(|table| &table.unasked).any(|pattern| pattern.matches(name))
    }

    pub fn grants(&self, privilege: Privilege) -> bool {
        self.has(&|grant| *grant == Grant::Privilege(privilege))
    }

    /// Whether the caller has commands only for a shared skill, so that they stay out of the workspace.
    pub fn runs_apart(&self) -> bool {
        !self.is_granted("exec")
    }

    /// Whether any of an MCP server's tools may be the caller's.
    pub fn knows_mcp_server(&self, name: &str) -> bool {
        self.is_granted("mcp") || self.shared.contains(&Service::McpServer(name.to_owned()))
    }

    fn is_granted(&self, name: &str) -> bool {
        self.has(&|grant| matches!(grant, Grant::Tools(pattern) if pattern.opens(name)))
    }

    fn has(&self, wanted: &dyn Fn(&Grant) -> bool) -> bool {
        self.rights == Rights::Owner || self.tables.iter().flat_map(|table| &table.grant).any(wanted)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::config::Settings;
    use crate::types::{Address, ChannelId, Sender, SessionKey};

    fn caller(rights: Rights, place: Place) -> Caller {
        let (session, address) = (SessionKey::new("agent:work:x"), Address::new(ChannelId::Telegram, "-4"));
        Caller { session, address, place, sender: Sender { id: "7".into(), name: String::new() }, rights }
    }

    fn verdict(text: &str, caller: &Caller, name: &str) -> String {
        let settings = Settings::for_test(Path::new("/nonexistent"), text);
        match Policy::new(&settings.tools, caller).verdict(super::super::all().find(|tool| tool.name == name).unwrap())
        {
            Verdict::Allow => "yes".to_owned(),
            Verdict::Ask(rule) | Verdict::Deny(rule) => rule,
        }
    }

    #[test]
    fn an_owner_has_what_no_table_takes_away() {
        for (text, expected) in [
            ("", "yes"),
            ("tools = { allow = 'exec', ask = 'exec', deny = 'group:runtime' }", "tools.deny"),
            ("tools = { allow = 'read', ask = 'exec' }", "tools.ask"),
            ("tools = { allow = 'read', senders.7.also_allow = 'exec' }", "tools.allow"),
            ("tools = { ask = 'exec', senders.'tg:7'.deny = '*' }", "tools.senders.tg:7.deny"),
            ("tools.profile = 'messaging'", "tools.profile"),
            ("tools = { profile = 'minimal', also_allow = 'exec' }", "yes"),
            ("tools.agents.work.ask = 'exec'", "tools.agents.work.ask"),
            (
                "tools = { agents.main.deny = '*', guests.deny = '*', groups.-4.deny = '*', senders.8.deny = '*' }",
                "yes",
            ),
        ] {
            assert_eq!(verdict(text, &caller(Rights::Owner, Place::Private), "exec"), expected, "{text}");
        }
    }

    #[test]
    fn a_guest_has_only_what_is_granted() {
        let guest = caller(Rights::Guest, Place::Group);
        for (text, tool, expected) in [
            ("", "write", "yes"),
            ("tools = { allow = '*', also_allow = '*', ask = 'exec' }", "exec", "tools.guests.grant"),
            ("tools.groups.-5.grant = 'exec'", "exec", "tools.guests.grant"),
            ("tools.groups.-4.grant = 'exec'", "exec", "yes"),
            ("tools = { senders.7.grant = 'exec', groups.-4.deny = 'exec' }", "exec", "tools.groups.-4.deny"),
        ] {
            assert_eq!(verdict(text, &guest, tool), expected, "{text}");
        }
        let settings = Settings::for_test(Path::new("/nonexistent"), "tools.guests.grant = ['*', 'hosts']");
        let policy = Policy::new(&settings.tools, &guest);
        assert!(policy.grants(Privilege::Hosts) && !policy.grants(Privilege::Elevated));
    }
}
