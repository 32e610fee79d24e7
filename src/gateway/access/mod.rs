//! Who people are to us, and how much they may send.

mod apps;
mod claim;
mod devices;
mod names;
mod newcomers;
mod pairing;
mod rate;
mod scopes;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

pub use apps::{App, Applicant};
pub use claim::ClaimTry;
pub use devices::{CodeFor, Device};
pub use names::{profile_name, service_name};
pub use newcomers::{HeldMessage, Newcomer};
pub use pairing::add_guest;
pub use rate::HourlyCount;
pub use scopes::{MissingScope, Scopes};

use super::db::{Db, Tx};
use crate::config::{Live, Settings};
use crate::store::{Key, StoreError};
use crate::tools::family::Household;
use crate::types::{Address, Caller, ChannelId, Place, Rights, Role, Sender};

#[derive(Debug, thiserror::Error)]
pub enum AccessError {
    #[error("They are no longer waiting. If they write to me again, I will ask you again. /people shows who is in.")]
    UnknownCode,
    #[error("Someone else is called {0} already. Please choose another name.")]
    NameTaken(String),
    #[error("{0} is not paired. An owner listed in allow_from is removed in the settings.")]
    NotPaired(String),
    #[error("I cannot save who my owners are: {0}")]
    Unsaved(std::io::Error),
    #[error("You no longer have the access that you had when you sent that.")]
    Lost,
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Where a message stands against its chat's hourly limit.
pub enum Allowance {
    Within,
    /// The first message beyond this limit.
    JustOver(u32),
    Over,
}

pub struct Access {
    settings: Live,
    db: Rc<Db>,
    claims: RefCell<claim::Claims>,
    /// By chat, whatever the topic.
    guest_rates: RefCell<BTreeMap<Address, HourlyCount>>,
    codes: RefCell<Vec<devices::Code>>,
    /// Newest first.
    applicants: RefCell<Vec<Applicant>>,
}

impl Access {
    pub fn new(settings: &Live, db: &Rc<Db>) -> Rc<Self> {
        let claims = RefCell::new(claim::Claims::load(&settings.get().state_dir));
        let (guest_rates, codes, applicants) = Default::default();
        Rc::new(Self { settings: settings.clone(), db: db.clone(), claims, guest_rates, codes, applicants })
    }

    /// The private chats of all owners. They come from outside the store, so that they are known when it fails.
    pub fn owners(&self) -> Vec<Address> {
        self.owners_by(&self.settings.get())
    }

    pub fn owners_by(&self, settings: &Settings) -> Vec<Address> {
        let mut owners: Vec<_> = settings.owners().collect();
        owners.extend(self.claims.borrow().owners());
        // One who claimed a channel that has since been taken out cannot be told anything.
        owners.retain(|owner| settings.channels.is_empty() || settings.account(owner.channel).is_some());
        owners.sort();
        owners.dedup();
        if owners.is_empty() && settings.port.is_some() {
            owners.push(Address::page_owner());
        }
        owners
    }

    pub fn is_owner(&self, channel: ChannelId, sender: &str) -> bool {
        let Address { channel, chat, .. } = &Address::new(channel, sender).whole_chat();
        let person = Address::new(channel.service(), chat);
        channel.is_console()
            || person.is_page_owner()
            || !chat.starts_with(Sender::UNPROVEN) && self.owners().contains(&person)
    }

    pub fn works_in(&self, group: &Address) -> bool {
        self.settings.get().account(group.channel).is_some_and(|account| account.groups.contains(&group.chat))
    }

    /// `None` for a stranger.
    pub fn rights(&self, at: &Address, place: Place, sender: &str) -> Result<Option<Rights>, StoreError> {
        let own_chat = Address::new(at.channel, sender).whole_chat();
        if own_chat.channel != at.channel {
            return self.rights(&own_chat, place, &own_chat.chat);
        }
        Ok(match place {
            // In a group an owner is a guest too, since everyone there reads the answer and can steer the model.
            Place::Group => self.works_in(at).then_some(Rights::Guest),
            Place::Private if at.channel == ChannelId::Hook => Some(Rights::Guest),
            Place::Private if at.channel == ChannelId::Webhook => {
                self.settings.get().webhooks.contains_key(&at.chat).then_some(Rights::Guest)
            }
            Place::Private if self.is_owner(at.channel, sender) => Some(Rights::Owner),
            Place::Private if sender.strip_prefix(Sender::UNPROVEN).is_some_and(|id| self.is_owner(at.channel, id)) => {
                Some(Rights::Guest)
            }
            Place::Private => self.is_paired(at.channel, sender)?.then_some(Rights::Guest),
        })
    }

    pub fn household(&self) -> Household {
        self.db.household()
    }

    pub fn change_household(&self, tx: &mut Tx, change: &dyn Fn(&mut Household)) -> Result<(), StoreError> {
        let mut household: Household = tx.get(&Key::default())?.unwrap_or_default();
        change(&mut household);
        tx.put(&Key::default(), &household);
        Ok(())
    }

    pub fn set_family(&self, tx: &mut Tx, chat: &Address, place: Place, is_family: bool) -> Result<(), StoreError> {
        if is_family == self.household().has(chat) {
            return Ok(());
        }
        tracing::info!(audit = "pairing", channel = %chat.channel, chat = chat.chat, is_family, "changed who is family");
        self.change_household(tx, &|household| {
            if is_family { household.add(chat, place) } else { household.remove(chat) }
        })
    }

    pub fn role_of(&self, caller: &Caller) -> Role {
        self.household().role_of(caller)
    }

    /// That of a private chat's person, or of everyone in a group. `None` for a stranger.
    pub fn role_in(&self, chat: &Address) -> Option<Role> {
        let place = if self.works_in(chat) { Place::Group } else { Place::Private };
        Some(match self.rights(chat, place, &chat.chat).ok()?? {
            Rights::Owner => Role::Owner,
            Rights::Guest if self.household().has(chat) => Role::Family,
            Rights::Guest => Role::Guest,
        })
    }

    /// No more than `caller` had when they spoke, and no more than they have now.
    pub fn rights_now(&self, caller: &Caller) -> Option<Rights> {
        let now = self.rights(&caller.address, caller.place, &caller.sender.id);
        // Only a guest's standing is in the store, and a store that fails has not revoked it.
        now.unwrap_or(Some(Rights::Guest)).map(|now| now.min(caller.rights))
    }

    /// Fails once `caller` has lost rights, since their session holds what was said with them.
    pub fn still_admits(&self, caller: &Caller) -> Result<(), AccessError> {
        if self.rights_now(caller) == Some(caller.rights) { Ok(()) } else { Err(AccessError::Lost) }
    }

    /// Whether the chat is an owner's, a paired guest's or an allowed group.
    pub fn knows(&self, chat: &Address) -> Result<bool, StoreError> {
        Ok(self.works_in(chat) || self.rights(chat, Place::Private, &chat.chat)?.is_some())
    }

    /// Half of a group's hour is kept for those who call on us.
    pub fn has_room_for_chatter(&self, at: &Address, now: Instant) -> bool {
        let used = self.guest_rates.borrow().get(&at.whole_chat()).map_or(0, |rate| rate.count(now));
        used < self.messages_per_hour(at).div_ceil(2)
    }

    fn messages_per_hour(&self, at: &Address) -> u32 {
        let settings = self.settings.get();
        if self.household().has(at) { &settings.family } else { &settings.guests }.messages_per_hour
    }

    pub fn count_message(&self, caller: &Caller, now: Instant) -> Allowance {
        // While the store fails, the same messages are offered again and again.
        if caller.rights == Rights::Owner || self.db.problem().is_some() {
            return Allowance::Within;
        }
        let (limit, mut rates) = (self.messages_per_hour(&caller.address), self.guest_rates.borrow_mut());
        rates.retain(|_, rate| rate.count(now) > 0);
        match rates.entry(caller.address.whole_chat()).or_insert(HourlyCount::new(now)).add(now) {
            count if count <= limit => Allowance::Within,
            count if count - 1 == limit => Allowance::JustOver(limit),
            _ => Allowance::Over,
        }
    }
}
