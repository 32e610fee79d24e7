//! Becoming an owner by sending the claim phrase, for those who do not know their numeric id.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Instant;

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::{Access, AccessError, HourlyCount};
use crate::channel::{Content, Inbound};
use crate::types::{Address, ChannelId, Rights, Sender};
use crate::workspace::Workspace;

const FILE: &str = "owners.json";
const TRIES_AN_HOUR: u32 = 5;
/// No phrase is shorter, so a shorter message is no try.
const SHORTEST: usize = 16;
/// How many senders are told to wait in one lockout.
const MOST_TOLD: usize = 32;

/// What there is to say about a try at the phrase.
pub enum ClaimTry {
    Right(Result<(), AccessError>),
    Wrong,
    /// It was the last try of the hour.
    WrongAndLast,
    LockedOut,
}

/// Kept in a file of its own, so that a damaged store does not lock the owner out.
pub struct Claims {
    dir: PathBuf,
    claims: Vec<Claim>,
    /// Of all strangers together, since a new account costs nothing.
    wrong_tries: HourlyCount,
    told_to_wait: BTreeSet<String>,
    /// Each guest has a count apart, so that ordinary talk uses up no one else's tries.
    guests_tries: BTreeMap<String, HourlyCount>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Claim {
    /// Absent once revoked. The phrase stays used.
    owner: Option<Address>,
    phrase_sha256: String,
}

impl Claims {
    pub fn load(dir: &Path) -> Self {
        let parse = |bytes: Vec<u8>| {
            serde_json::from_slice(&bytes).inspect_err(|error| tracing::error!(%error, "cannot read {FILE}")).ok()
        };
        let claims = std::fs::read(dir.join(FILE)).ok().and_then(parse).unwrap_or_default();
        Self {
            dir: dir.to_owned(),
            claims,
            wrong_tries: HourlyCount::new(Instant::now()),
            told_to_wait: BTreeSet::new(),
            guests_tries: BTreeMap::new(),
        }
    }

    pub fn owners(&self) -> Vec<Address> {
        self.claims.iter().filter_map(|claim| claim.owner.clone()).collect()
    }

    /// Says whether `id` was an owner.
    pub fn revoke(&mut self, id: &str) -> Result<bool, AccessError> {
        let mut claims = self.claims.clone();
        let revoked = claims.iter_mut().filter_map(|claim| claim.owner.take_if(|owner| owner.chat == id)).count();
        if revoked > 0 {
            self.save(claims)?;
        }
        Ok(revoked > 0)
    }

    fn save(&mut self, claims: Vec<Claim>) -> Result<(), AccessError> {
        let json = serde_json::to_vec(&claims).unwrap_or_default();
        Workspace::open(&self.dir).and_then(|dir| dir.write(FILE, &json)).map_err(AccessError::Unsaved)?;
        self.claims = claims;
        Ok(())
    }
}

/// Phones change capitals, spaces, quotes, dots and dashes as people type.
fn plain(phrase: &str) -> String {
    let words = phrase.to_lowercase().replace(['‘', '’'], "'").replace(['“', '”'], "\"");
    words.replace('…', "...").replace(['—', '–'], "--").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Comparing digests takes no time that tells anything.
fn phrase_sha256(phrase: &str) -> String {
    data_encoding::HEXLOWER.encode(digest(&SHA256, plain(phrase).as_bytes()).as_ref())
}

impl Access {
    pub fn can_be_claimed(&self, channel: ChannelId, sender: &Sender) -> bool {
        self.unused_phrase(channel, sender).is_some()
    }

    /// `rights` are those that the sender has so far.
    pub fn try_claim(&self, message: &Inbound, rights: Option<Rights>, now: Instant) -> Option<ClaimTry> {
        let (channel, sender) = (message.address.channel, &message.sender.id);
        let (Content::Text { text, .. }, phrase) = (&message.content, self.unused_phrase(channel, &message.sender)?)
        else {
            return None;
        };
        // A link to the bot sends its phrase after /start.
        let tried = text.trim().strip_prefix("/start ").unwrap_or(text).trim();
        let mut claims = self.claims.borrow_mut();
        claims.guests_tries.retain(|_, tries| tries.count(now) > 0);
        let tries = if rights.is_some() { claims.guests_tries.get(sender) } else { Some(&claims.wrong_tries) };
        let locked = tries.is_some_and(|tries| tries.count(now) >= TRIES_AN_HOUR);
        if !locked && phrase_sha256(tried) == phrase {
            let mut all = claims.claims.clone();
            all.push(Claim { owner: Some(Address::new(channel.service(), sender)), phrase_sha256: phrase });
            let saved =
                claims.save(all).inspect(|()| tracing::info!(audit = "claim", sender, "claimed by a new owner"));
            return Some(ClaimTry::Right(saved));
        }
        if plain(tried).chars().count() < SHORTEST {
            return None;
        }
        if rights.is_some() {
            claims.guests_tries.entry(sender.clone()).or_insert(HourlyCount::new(now)).add(now);
            return None;
        }
        if locked {
            let is_news = claims.told_to_wait.len() < MOST_TOLD && claims.told_to_wait.insert(sender.clone());
            return is_news.then_some(ClaimTry::LockedOut);
        }
        claims.told_to_wait.clear();
        Some(if claims.wrong_tries.add(now) < TRIES_AN_HOUR { ClaimTry::Wrong } else { ClaimTry::WrongAndLast })
    }

    /// The digest of the channel's phrase, if `sender` could still use it.
    fn unused_phrase(&self, channel: ChannelId, sender: &Sender) -> Option<String> {
        let phrase = phrase_sha256(self.settings.get().account(channel)?.claim_phrase.as_ref()?.expose());
        let is_unused = self.claims.borrow().claims.iter().all(|claim| claim.phrase_sha256 != phrase);
        (is_unused && !sender.id.starts_with(Sender::UNPROVEN)).then_some(phrase)
    }
}
