//! A conversation's name, in OpenClaw's form: `agent:main:telegram:direct:1001`.

use std::fmt;

use serde::{Deserialize, Serialize};

pub const MAIN_AGENT: &str = "main";
const PREFIX: &str = "agent:";
const ON_PAGE: &str = ":thread:page:";

/// It is parsed when it is made, and stored, shown and ordered by its text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct SessionKey {
    text: String,
    agent: String,
    kind: SessionKind,
    is_guests: bool,
}

/// What the part after the agent names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SessionKind {
    /// A private chat, or a name that a caller chose.
    Private,
    /// A topic in a private chat.
    PrivateTopic,
    /// Or a topic in one.
    Group,
    /// One that was given a name at the terminal.
    Terminal,
    Webhook,
    /// A job's own.
    Job,
    /// One that jobs share by its name.
    SharedByJobs,
    Subagent {
        depth: usize,
    },
}

impl From<String> for SessionKey {
    fn from(text: String) -> Self {
        let mut parts = text.split(':').skip(1);
        let (agent, parts) = (parts.next().unwrap_or_default().to_owned(), parts.collect::<Vec<_>>());
        let kind = match parts[..] {
            ["subagent", ref id @ ..] => SessionKind::Subagent { depth: id.concat().matches('-').count() },
            ["terminal", ..] => SessionKind::Terminal,
            ["hook", ..] => SessionKind::Webhook,
            ["cron", _] => SessionKind::Job,
            ["cron", ..] => SessionKind::SharedByJobs,
            [_, "group", _, ..] => SessionKind::Group,
            _ if parts.contains(&"thread") => SessionKind::PrivateTopic,
            _ => SessionKind::Private,
        };
        let is_linked_guests = parts.contains(&"direct") && parts.last() == Some(&"guest");
        let is_guests = is_linked_guests || matches!(kind, SessionKind::Group | SessionKind::Webhook);
        Self { text, agent, kind, is_guests }
    }
}

impl From<SessionKey> for String {
    fn from(key: SessionKey) -> Self {
        key.text
    }
}

impl SessionKey {
    /// Completes a key as a person types it: `main` is `agent:main:main`.
    pub fn new(key: &str) -> Self {
        Self::typed(MAIN_AGENT, key)
    }

    /// A whole key, or else the rest of one of `agent`'s.
    pub fn typed(agent: &str, key: &str) -> Self {
        let key = key.trim().to_lowercase();
        if key.starts_with(PREFIX) { key.into() } else { Self::of(agent, &key) }
    }

    pub fn of(agent: &str, rest: &str) -> Self {
        format!("{PREFIX}{agent}:{}", rest.trim_end()).to_lowercase().into()
    }

    /// A session beside this one.
    pub fn and(&self, suffix: &str) -> Self {
        format!("{self}:{suffix}").into()
    }

    /// A sub-agent's id is a fingerprint of the chat's session, then a code for each level, so a key shows its lineage.
    pub fn child(&self, code: &str) -> Self {
        (self.lineage() + &code.to_lowercase()).into()
    }

    /// How many sub-agents deep it is. A chat's session is at zero.
    pub fn depth(&self) -> usize {
        if let SessionKind::Subagent { depth } = self.kind { depth } else { 0 }
    }

    pub fn descends_from(&self, other: &Self) -> bool {
        self.text.starts_with(&other.lineage())
    }

    pub fn is_child_of(&self, other: &Self) -> bool {
        self.descends_from(other) && self.depth() == other.depth() + 1
    }

    /// The same for a chat's session and for every sub-agent below it.
    pub fn family(&self) -> String {
        let mut lineage = self.lineage();
        let ids = lineage.rfind(':').unwrap_or(0);
        lineage.truncate(lineage[ids..].find('-').map_or(lineage.len(), |end| ids + end));
        lineage
    }

    fn lineage(&self) -> String {
        match self.depth() {
            0 => format!("{PREFIX}{}:subagent:{:016x}-", self.agent, super::text::fingerprint(&self.text)),
            _ => format!("{self}-"),
        }
    }

    pub fn agent(&self) -> &str {
        &self.agent
    }

    pub fn kind(&self) -> SessionKind {
        self.kind
    }

    /// Whether the key alone shows that no owner has it. An unlinked guest's private chat looks like an owner's.
    pub fn is_guests(&self) -> bool {
        self.is_guests
    }

    /// One of the further conversations that this session's person has on the page.
    pub fn on_page(&self, id: &str) -> Self {
        format!("{self}{ON_PAGE}{id}").into()
    }

    /// For a topic in a group, the group's own session, and for a conversation on the page, its person's.
    pub fn without_group_topic(&self) -> Self {
        let group = self.text.split_once(":topic:").filter(|_| self.kind == SessionKind::Group);
        group.or(self.text.split_once(ON_PAGE)).map_or_else(|| self.clone(), |(group, _)| group.to_owned().into())
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_read_by_the_place_of_its_words_and_stored_as_its_text() {
        for (typed, kind, is_guests) in [
            ("Main", SessionKind::Private, false),
            ("agent:group:main", SessionKind::Private, false),
            ("matrix:group:!a:example.org:topic:7", SessionKind::Group, true),
            ("telegram:direct:1:thread:1:5:guest", SessionKind::PrivateTopic, true),
            ("terminal:group:x", SessionKind::Terminal, false),
            ("hook:mail", SessionKind::Webhook, true),
            ("cron:efe340", SessionKind::Job, false),
            ("cron:session:news", SessionKind::SharedByJobs, false),
            ("subagent:00ff-a-b", SessionKind::Subagent { depth: 2 }, false),
        ] {
            let key = SessionKey::new(typed);
            assert_eq!((key.kind(), key.is_guests()), (kind, is_guests), "{key}");
            let stored = postcard::to_extend(&key, Vec::new()).unwrap();
            assert_eq!(postcard::from_bytes::<&str>(&stored).unwrap(), key.as_str());
            assert_eq!(postcard::from_bytes::<SessionKey>(&stored).unwrap(), key);
        }
    }
}
