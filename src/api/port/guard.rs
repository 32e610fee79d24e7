//! Who may come in. Where a connection comes from never makes anyone an owner.

use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use hyper::HeaderMap;
use ring::digest::{SHA256, digest};

use super::Visit;
use super::http::{Refusal, header};
use crate::config::{self, Auth, Secret};

const TRIES: u32 = 10;
const WINDOW: Duration = Duration::from_secs(60);
const LOCKOUT: Duration = Duration::from_secs(300);
const MOST_SUSPECTS: usize = 1024;
const FORWARDING: [&str; 4] = ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip"];

/// What a caller wants to use. Each has its own token and count, so that a hook with an old token does not lock the owner out.
#[derive(Clone, Copy, PartialEq)]
pub enum Realm {
    Owner,
    Hooks,
}

/// What a request's head says of its sender.
pub struct Visitor {
    address: IpAddr,
    /// It came through a proxy that names an allowed user, or where no proof is asked for, through none.
    pub vouched: bool,
    pub secret: Option<String>,
}

#[derive(Default)]
pub struct Lockouts(Vec<Suspect>);

struct Suspect {
    who: (Realm, IpAddr),
    failures: u32,
    until: Instant,
}

impl Lockouts {
    fn is_locked(&mut self, who: (Realm, IpAddr), now: Instant) -> bool {
        self.0.retain(|suspect| suspect.until > now);
        self.0.iter().any(|suspect| suspect.who == who && suspect.failures >= TRIES)
    }

    /// Says whether that began a lockout.
    fn fail(&mut self, who: (Realm, IpAddr), now: Instant) -> bool {
        let known = self.0.iter().position(|suspect| suspect.who == who).map(|at| self.0.remove(at));
        let Suspect { failures, until, .. } = known.unwrap_or(Suspect { who, failures: 0, until: now + WINDOW });
        let locks = failures + 1 == TRIES;
        self.0.truncate(MOST_SUSPECTS - 1);
        self.0.insert(0, Suspect { who, failures: failures + 1, until: if locks { now + LOCKOUT } else { until } });
        locks
    }
}

impl Visit {
    /// Refuses what another site makes a browser send, and a name that was pointed at us without the owner.
    pub fn visitor(&self, headers: &HeaderMap) -> Result<Visitor, Refusal> {
        let settings = &self.port.settings;
        let host = header(headers, "host").unwrap_or_default();
        if !is_ours(settings, host) {
            let why = "I am not known by that name. An owner can add it: /config add gateway.hosts NAME";
            return Err(Refusal::Forbidden(why));
        }
        let is_allowed = |origin: &str| {
            let own = origin.strip_prefix("https://").or(origin.strip_prefix("http://"));
            own.is_some_and(|own| own.eq_ignore_ascii_case(host))
                || settings.origins.iter().any(|allowed| allowed.eq_ignore_ascii_case(origin))
        };
        if !header(headers, "origin").is_none_or(is_allowed) {
            let why = "That page may not call me. An owner can allow it: /config add gateway.origins ADDRESS";
            return Err(Refusal::Forbidden(why));
        }
        let by_proxy = settings.trusted_proxies.iter().any(|proxy| proxy.to_canonical() == self.peer);
        // A client can send these too, and a proxy adds its own after them.
        let last = |name: &str| headers.get_all(name).iter().next_back()?.to_str().ok();
        let forwarded = last("x-forwarded-for").and_then(|chain| chain.rsplit(',').next()?.trim().parse().ok());
        let vouched = match &settings.auth {
            Auth::Token(_) | Auth::Password(_) => true,
            Auth::Proxy { header, users, .. } => {
                by_proxy && last(header).is_some_and(|user| users.iter().any(|allowed| allowed == user))
            }
            Auth::None => !FORWARDING.iter().any(|name| headers.contains_key(*name)),
        };
        let bearer = header(headers, "authorization").and_then(|value| value.split_once(' '));
        let bearer =
            bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, secret)| secret.trim());
        let secret = bearer.or(header(headers, "x-openclaw-token")).map(str::to_owned);
        Ok(Visitor { address: network(forwarded.filter(|_| by_proxy).unwrap_or(self.peer)), vouched, secret })
    }

    pub fn must_be_free(&self, realm: Realm, visitor: &Visitor) -> Result<(), Refusal> {
        let is_locked = self.port.lockouts.borrow_mut().is_locked((realm, visitor.address), Instant::now());
        if is_locked { Err(Refusal::LockedOut) } else { Ok(()) }
    }

    pub fn admit(&self, realm: Realm, visitor: &Visitor) -> Result<(), Refusal> {
        let (settings, now, who) = (&self.port.settings, Instant::now(), (realm, visitor.address));
        self.must_be_free(realm, visitor)?;
        let wanted = match (realm, &settings.hook_token) {
            (Realm::Hooks, Some(token)) => Some(token),
            (Realm::Hooks, None) => return Err(Refusal::NotFound("Hooks need [gateway.hooks].")),
            (Realm::Owner, _) if visitor.vouched => settings.auth.secret(),
            (Realm::Owner, _) => {
                return Err(Refusal::Unauthorized("No trusted proxy names you as one of the users."));
            }
        };
        let why = match (wanted, &visitor.secret) {
            (Some(_), None) => "The token or password is missing. Send it as Authorization: Bearer.",
            (Some(wanted), Some(given)) if !is_same(wanted, given) => {
                if self.port.lockouts.borrow_mut().fail(who, now) {
                    tracing::warn!(audit = "refusal", address = %visitor.address, "locked out of the port");
                }
                "That token or password is wrong."
            }
            _ => {
                self.known.set(self.known.get() || realm == Realm::Owner);
                return Ok(());
            }
        };
        Err(Refusal::Unauthorized(why))
    }
}

/// The time that it takes to compare digests tells nothing about the secret.
fn is_same(wanted: &Secret, given: &str) -> bool {
    digest(&SHA256, wanted.expose().as_bytes()).as_ref() == digest(&SHA256, given.as_bytes()).as_ref()
}

/// An IPv6 host can take any address in its /64.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

fn is_ours(settings: &config::Port, host: &str) -> bool {
    let name = match host.strip_prefix('[') {
        Some(bracketed) => bracketed.split(']').next(),
        None => host.split(':').next(),
    };
    let name = name.unwrap_or_default().to_ascii_lowercase();
    name.parse::<IpAddr>().is_ok()
        || name == "localhost"
        || name.ends_with(".local")
        || settings.hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(&name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_failures_in_a_minute_lock_out_for_five_and_slower_ones_never() {
        let (start, who) = (Instant::now(), (Realm::Owner, IpAddr::from([192, 0, 2, 1])));
        for (gap, locked) in [(6, true), (7, false)] {
            let (mut lockouts, at) = (Lockouts::default(), |secs| start + Duration::from_secs(secs));
            for now in (0..10).map(|n| at(n * gap)) {
                assert!(!lockouts.is_locked(who, now));
                lockouts.fail(who, now);
            }
            assert_eq!(lockouts.is_locked(who, at(9 * gap + 299)), locked);
            assert!(!lockouts.is_locked(who, at(9 * gap + 300)));
        }
    }
}
