//! Which conversations a caller was party to, and so may find and forget. This is the one place that decides it.

use crate::config::Settings;
use crate::gateway::state::State;
use crate::memory::{Member, Past};
use crate::schedule::{Job, JobId, Session};
use crate::types::{Address, Caller, ChannelId, Place, Rights, Role, Sender, SessionKey, SessionKind};

/// Each takes a few open files. Where a service makes a thread of every question, the newest count.
const MOST_CONVERSATIONS: usize = 64;
/// Owners and family may read a group for so long without writing in it. A guest counts as gone the next day.
const QUIET_DAYS: i32 = 30;

/// Besides the caller's own session.
pub fn other_conversations(state: &State, caller: &Caller) -> Vec<Past> {
    let person = Person::speaking(state, caller);
    if person.is_none() && caller.place == Place::Private {
        return Vec::new();
    }
    let is_party = |session: &SessionKey| match &person {
        _ if session.agent() != caller.session.agent() || *session == caller.session => false,
        Some(person) => person.as_member(session).is_some() || person.has(state, session),
        None => audience(session) == audience(&caller.session),
    };
    let mut found = Vec::new();
    for session in state.db.known_sessions(&is_party).unwrap_or_default() {
        let Ok(Some((_, last))) = state.db.last_entry(&session) else { continue };
        let member = person.as_ref().and_then(|person| person.as_member(&session));
        // Whoever has lost rights does not find what they said while they had them.
        let Ok(origin) = state.sessions.origin(&session) else { continue };
        let rights = origin.map_or(caller.rights, |origin| origin.rights);
        if rights <= caller.rights {
            let has_guests = member.is_some() || rights < caller.rights;
            let rank = (!matches!(session.kind(), SessionKind::Job | SessionKind::SharedByJobs), last);
            let past = Past { name: name(state, &session), session, has_guests, member };
            found.insert(found.partition_point(|(other, _)| *other >= rank), (rank, past));
            found.truncate(MOST_CONVERSATIONS);
        }
    }
    found.into_iter().map(|(_, past)| past).collect()
}

fn name(state: &State, session: &SessionKey) -> String {
    match session.kind() {
        SessionKind::Group => format!("in {}", state.name_of_session(&session.without_group_topic())),
        SessionKind::Job | SessionKind::SharedByJobs => "in a scheduled job".to_owned(),
        _ => "in another private chat".to_owned(),
    }
}

fn service_of(group: &SessionKey) -> Option<ChannelId> {
    ChannelId::parse(group.as_str().split(':').nth(2)?).map(ChannelId::service)
}

/// A group's topics have the same people in them, except where a thread can be private.
pub fn audience(session: &SessionKey) -> SessionKey {
    let is_apart = matches!(service_of(session), Some(ChannelId::Discord | ChannelId::Bridge(_)));
    if is_apart { session.clone() } else { session.without_group_topic() }
}

/// In a group, only what they did in that group counts, so that nothing private is shown there.
pub fn is_same_person(state: &State, caller: &Caller, other: &Caller) -> bool {
    match caller.place {
        Place::Group => {
            other.place == Place::Group
                && account_of(caller) == account_of(other)
                && caller.address.chat == other.address.chat
        }
        Place::Private => {
            let accounts = Person::of(state, caller).map_or_else(|| vec![account_of(caller)], |it| it.accounts);
            other.rights <= caller.rights && accounts.contains(&account_of(other))
        }
    }
}

/// In the form of `Person::accounts`.
fn account_of(Caller { address, place, sender, .. }: &Caller) -> Address {
    let own = if *place == Place::Group { Address::new(address.channel, &sender.id) } else { address.whole_chat() };
    match own.channel.is_console() || own.is_page_owner() {
        true => Address::terminal(),
        false => Address::new(own.channel.service(), own.chat.to_lowercase()),
    }
}

pub struct Person {
    /// Each as the address of its private chat, in small letters.
    accounts: Vec<Address>,
    /// The keys of those chats' sessions, each with the start of its topics' keys.
    chats: Vec<(SessionKey, SessionKey)>,
    is_only_owner: bool,
    /// Whether other owners may read what is said in the session that they speak in.
    is_overheard: bool,
    role: Role,
}

impl Person {
    /// `None` if others may read what is said in the caller's session, or it is a program's or a sub-agent's.
    fn speaking(state: &State, caller: &Caller) -> Option<Self> {
        Self::of(state, caller).filter(|person| !person.is_overheard)
    }

    /// `None` in a group, and in a program's or a sub-agent's session.
    pub fn of(state: &State, caller: &Caller) -> Option<Self> {
        let Caller { session, address, place, rights, .. } = caller;
        if *place == Place::Group || matches!(address.channel, ChannelId::Api | ChannelId::Hook) {
            return None;
        }
        let (settings, mut owners) = (state.settings(), state.access.owners());
        owners.iter_mut().for_each(|owner| owner.chat = owner.chat.to_lowercase());
        // The terminal and the page can go on with any owner's conversation.
        let accounts = match address.channel.is_console() || address.is_page_owner() {
            true => [Address::terminal()].into_iter().chain(owners.iter().cloned()).collect(),
            false => vec![address.whole_chat()],
        };
        let role = state.access.role_of(caller);
        let mut people = accounts.iter().map(|account| Self::with(&settings, &owners, account, caller, role));
        let person = people.find(|person| person.has(state, session))?;
        let is_shared = match session.kind() {
            // A job that was made at the terminal reports to all owners.
            SessionKind::Job => address.channel.is_console() || address.is_page_owner(),
            _ => {
                let key = |owner| SessionKey::of(session.agent(), &settings.session.private_key(owner, *rights));
                owners.iter().any(|owner| !person.accounts.contains(owner) && key(owner) == *session)
            }
        };
        Some(Self { is_overheard: is_shared && !person.is_only_owner, ..person })
    }

    /// Accounts are one person's if the settings link them. The terminal is also the owner's, if there is only one.
    fn with(settings: &Settings, owners: &[Address], account: &Address, caller: &Caller, role: Role) -> Self {
        let linked = |account: &Address| settings.session.linked_accounts(account);
        let mut accounts = linked(account);
        if account.channel == ChannelId::Terminal && accounts.len() == 1 {
            let first = owners.first().map(linked).filter(|first| owners.iter().all(|owner| first.contains(owner)));
            accounts.extend(first.unwrap_or_default());
        }
        let is_only_owner = caller.rights == Rights::Owner && owners.iter().all(|owner| accounts.contains(owner));
        accounts.extend(is_only_owner.then(Address::terminal));
        accounts.retain(|it| caller.rights == Rights::Owner || !it.channel.is_console() && !owners.contains(it));

        let (mut chats, agent) = (Vec::new(), caller.session.agent());
        for account in &accounts {
            let bots = settings.channels.iter().map(|bot| bot.channel).filter(|bot| bot.service() == account.channel);
            for chat in bots.chain([account.channel]).map(|channel| Address::new(channel, &account.chat)) {
                let keys = [Rights::Guest, caller.rights].map(|rights| settings.session.private_key(&chat, rights));
                // The last is its key from before it was linked.
                for key in keys.into_iter().chain([format!("{}:direct:{}", chat.channel, chat.chat)]) {
                    let key = SessionKey::of(agent, &key);
                    let topics = key.and(&format!("thread:{}:", chat.chat));
                    chats.push((key, topics));
                }
            }
        }
        Self { accounts, chats, is_only_owner, is_overheard: false, role }
    }

    fn has_chat(&self, session: &SessionKey) -> bool {
        let session = &session.without_group_topic();
        let is_at_terminal = session.kind() == SessionKind::Terminal && self.accounts.contains(&Address::terminal());
        is_at_terminal
            || self.chats.iter().any(|(chat, topics)| {
                matches!(session.as_str().strip_prefix(chat.as_str()), Some("" | ":guest"))
                    || session.as_str().starts_with(topics.as_str())
            })
    }

    pub fn has(&self, state: &State, session: &SessionKey) -> bool {
        let job = || {
            let id = JobId::parse(session.as_str().rsplit(':').next()?).ok()?;
            state.db.get::<Job>(&id.key()).ok()?.filter(|job| job.session == Session::Isolated)
        };
        match session.kind() {
            SessionKind::Job => job().is_some_and(|job| self.has_chat(&job.maker.session)),
            // Any owner's jobs may use it. One that ends so speaks to a guest.
            SessionKind::SharedByJobs => self.is_only_owner && !session.as_str().ends_with(":guest"),
            _ => self.has_chat(session),
        }
    }

    /// As whom they may have written in a group. An id that anyone could give is nobody's.
    pub fn as_member(&self, session: &SessionKey) -> Option<Member> {
        let service = service_of(session).filter(|_| session.kind() == SessionKind::Group)?;
        let account =
            self.accounts.iter().find(|it| it.channel == service && !it.chat.starts_with(Sender::UNPROVEN))?;
        let quiet_days = if self.role >= Role::Family { QUIET_DAYS } else { 0 };
        Some(Member { id: account.chat.clone(), group: audience(session), quiet_days })
    }
}
