//! Becoming an owner by sending the claim phrase, for those who do not know their numeric id.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Instant;

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::Gateway;
use super::admit::Rate;
use super::change::Change;
use crate::channel::{Content, Inbound};
use crate::types::{Address, ChannelId, Rights, Sender};
use crate::workspace::Workspace;

const FILE: &str = "owners.json";
const TRIES_AN_HOUR: u32 = 5;
/// No phrase is shorter, so a shorter message is no try.
const SHORTEST: usize = 16;
/// How many senders are told to wait in one lockout.
const MOST_TOLD: usize = 32;

/// Kept in a file of its own, so that a damaged store does not lock the owner out.
pub struct Claims {
    dir: PathBuf,
    claims: Vec<Claim>,
    /// Of all strangers together, since a new account costs nothing.
    wrong_tries: Rate,
    told_to_wait: BTreeSet<String>,
    /// Each guest has a count apart, so that ordinary talk uses up no one else's tries.
    guests_tries: BTreeMap<String, Rate>,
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
            wrong_tries: Rate::new(Instant::now()),
            told_to_wait: BTreeSet::new(),
            guests_tries: BTreeMap::new(),
        }
    }

    pub fn owners(&self) -> Vec<Address> {
        self.claims.iter().filter_map(|claim| claim.owner.clone()).collect()
    }

    /// Says whether `id` was an owner.
    pub fn revoke(&mut self, id: &str) -> Result<bool, String> {
        let mut claims = self.claims.clone();
        let revoked = claims.iter_mut().filter_map(|claim| claim.owner.take_if(|owner| owner.chat == id)).count();
        if revoked > 0 {
            self.save(claims)?;
        }
        Ok(revoked > 0)
    }

    fn save(&mut self, claims: Vec<Claim>) -> Result<(), String> {
        let json = serde_json::to_vec(&claims).unwrap_or_default();
        Workspace::open(&self.dir)
            .and_then(|dir| dir.write(FILE, &json))
            .map_err(|error| format!("I cannot save who my owners are: {error}"))?;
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
    digest(&SHA256, plain(phrase).as_bytes()).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Gateway {
    /// Its digest.
    pub(super) fn unused_claim_phrase(&self, channel: ChannelId) -> Option<String> {
        let settings = self.settings();
        let phrase = phrase_sha256(settings.account(channel)?.claim_phrase.as_ref()?.expose());
        self.claims.borrow().claims.iter().all(|claim| claim.phrase_sha256 != phrase).then_some(phrase)
    }

    /// Says whether the message was a try at the phrase that needs no other answer.
    pub(super) fn try_claim(&self, message: &Inbound, rights: Option<Rights>, change: &mut Change) -> bool {
        let is_proven = !message.sender.id.starts_with(Sender::UNPROVEN);
        let phrase = self.unused_claim_phrase(message.address.channel).filter(|_| is_proven);
        let (Content::Text { text, .. }, Some(phrase)) = (&message.content, phrase) else { return false };
        // A link to the bot sends its phrase after /start.
        let tried = text.trim().strip_prefix("/start ").unwrap_or(text).trim();
        let (mut claims, now, to) = (self.claims.borrow_mut(), Instant::now(), &message.address);
        let sender = &message.sender.id;
        claims.guests_tries.retain(|_, tries| tries.count(now) > 0);
        let tries = if rights.is_some() { claims.guests_tries.get(sender) } else { Some(&claims.wrong_tries) };
        let locked = tries.is_some_and(|tries| tries.count(now) >= TRIES_AN_HOUR);
        if !locked && phrase_sha256(tried) == phrase {
            let owner = Address::new(to.channel.service(), &message.sender.id);
            let mut all = claims.claims.clone();
            all.push(Claim { owner: Some(owner), phrase_sha256: phrase });
            match claims.save(all) {
                Ok(()) => {
                    tracing::info!(audit = "claim", sender = message.sender.id, "claimed by a new owner");
                    change.say(to, "You are my owner now. Say what you need, or send /help.");
                }
                Err(why) => change.say(to, why),
            }
            return true;
        }
        if plain(tried).chars().count() < SHORTEST {
            return false;
        }
        if rights.is_some() {
            claims.guests_tries.entry(sender.clone()).or_insert(Rate::new(now)).add(now);
        } else if !locked {
            claims.told_to_wait.clear();
            match claims.wrong_tries.add(now) {
                ..TRIES_AN_HOUR => change.say(to, "That is not the claim phrase."),
                _ => change.say(to, "That is not the claim phrase. I will take no more tries for an hour."),
            }
        } else if claims.told_to_wait.len() < MOST_TOLD && claims.told_to_wait.insert(sender.clone()) {
            change.say(to, "There were too many wrong tries at the claim phrase. Send it again in an hour.");
        }
        false
    }
}
