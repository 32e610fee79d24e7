//! A site can offer a link for each letter, and read a secret from the order in which they are fetched. So each choice
//! among known addresses has a price, which is higher where a stranger set out the choices.

use serde::{Deserialize, Serialize};

use super::{Digest, Source, defer};
use crate::net::Url;
use crate::store::{Key, Kind, Record, Store};
use crate::tools::Call;

const ALLOWANCE: u32 = 60;
/// For an address that a person gave, or a page of a reference host that keeps its logs to itself.
pub const LIGHT: u32 = 2;
/// For the next part of the same page.
const AGAIN: u32 = 1;
const MOST_ERRANDS: usize = 64;

/// What a call is for.
#[derive(Default)]
pub struct Errand {
    /// Tells one message of a person's, or one run of a job, from every other.
    pub cause: String,
    /// For a job that a fooled model may have made: the account, one a day, from which it follows links.
    pub daily: Option<String>,
    /// A person or a program wrote this very call, and no model.
    pub is_direct: bool,
}

impl Source {
    pub(in crate::tools) fn price(self) -> u32 {
        match self {
            Self::Given => LIGHT,
            Self::Search => 5,
            Self::Link | Self::Echo => 10,
        }
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Account {
    errand: Digest,
    spent: u32,
    last: Option<Digest>,
}

/// The one used last comes first.
#[derive(Default, Serialize, Deserialize)]
struct Accounts(Vec<Account>);

impl Record for Accounts {
    const KIND: Kind = Kind::Choices;
}

/// An errand's account, as it would be after one more choice.
pub struct Allowance<'a> {
    store: &'a Store,
    account: Account,
}

impl<'a> Allowance<'a> {
    /// A click has no address.
    pub fn after(call: &Call<'a>, price: u32, address: Option<&Url>) -> Self {
        let (store, Errand { cause, daily, .. }) = (&call.tools.store, call.host.errand());
        let errand = Digest::of(&daily.filter(|_| price > LIGHT).unwrap_or(cause));
        let stored = store.get::<Accounts>(&Key::default()).map(Option::unwrap_or_default);
        let Account { spent, last, .. } = match stored {
            Ok(accounts) => accounts.0.into_iter().find(|account| account.errand == errand).unwrap_or_default(),
            Err(_) => Account { spent: ALLOWANCE, ..Account::default() },
        };
        let address = address.map(Digest::of_address);
        let price = if address.is_some() && address == last { AGAIN } else { price };
        Self { store, account: Account { errand, spent: spent + price, last: address } }
    }

    pub fn is_overdrawn(&self) -> bool {
        self.account.spent > ALLOWANCE
    }

    /// An overdrawn one gets here only by an owner's yes, which fills it again.
    pub fn spend(mut self) {
        if self.is_overdrawn() {
            self.account.spent = 0;
        }
        let Ok(Accounts(mut all)) = self.store.get(&Key::default()).map(Option::unwrap_or_default) else { return };
        all.retain(|other| other.errand != self.account.errand);
        all.insert(0, self.account);
        all.truncate(MOST_ERRANDS);
        defer(self.store, &Key::default(), &Accounts(all));
    }
}
