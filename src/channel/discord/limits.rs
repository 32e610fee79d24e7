//! Discord's rate limits, which it names in its answers. It bans an address that keeps running into them.

use std::time::{Duration, Instant};

use crate::channel::cache::Cache;
use crate::net::Method;

const CALLS_A_SECOND: u32 = 50;
const MOST_HOLDS: usize = 128;

pub struct Route {
    /// The method, and the path without its ids.
    kind: String,
    /// Each has a bucket to itself.
    channel: String,
}

impl Route {
    pub fn new(method: Method, path: &str) -> Self {
        let words: String = path.split('/').filter(|step| step.bytes().all(|byte| byte.is_ascii_lowercase())).collect();
        let channel = path.strip_prefix("channels/").and_then(|rest| rest.split('/').next());
        Self { kind: format!("{method:?} {words}"), channel: channel.unwrap_or_default().to_owned() }
    }
}

#[derive(Default)]
pub struct Limits {
    /// By kind of route. Several may share one.
    buckets: Cache,
    /// The buckets that are empty, and until when. `None` is the global one.
    holds: Vec<(Option<String>, Instant)>,
    /// When the current second ends, and its calls.
    second: Option<(Instant, u32)>,
}

impl Limits {
    /// Counts a call, or says how long it must wait.
    pub fn admit(&mut self, route: &Route, now: Instant) -> Result<(), Duration> {
        self.holds.retain(|(_, until)| *until > now);
        let bucket = self.bucket(route);
        let holds = self.holds.iter().filter(|(held, _)| held.as_ref().is_none_or(|held| *held == bucket));
        if let Some(until) = holds.map(|(_, until)| *until).max() {
            return Err(until - now);
        }
        let (end, calls) = self.second.filter(|(end, _)| *end > now).unwrap_or((now + Duration::from_secs(1), 0));
        if calls == CALLS_A_SECOND {
            return Err(end - now);
        }
        self.second = Some((end, calls + 1));
        Ok(())
    }

    pub fn learn(&mut self, route: &Route, bucket: &str) {
        self.buckets.set(&route.kind, bucket);
    }

    /// Without a route, every call is held.
    pub fn hold(&mut self, route: Option<&Route>, until: Instant) {
        self.holds.truncate(MOST_HOLDS - 1);
        self.holds.insert(0, (route.map(|route| self.bucket(route)), until));
    }

    fn bucket(&self, route: &Route) -> String {
        format!("{} {}", self.buckets.get(&route.kind).as_ref().unwrap_or(&route.kind), route.channel)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_bucket_holds_the_routes_that_share_it_in_that_channel_alone() {
        let (mut limits, now, wait) = (Limits::default(), Instant::now(), Duration::from_secs(2));
        let edit = |path| Route::new(Method::Named("PATCH"), path);
        let post = Route::new(Method::Post, "channels/1/messages");
        limits.learn(&post, "shared");
        limits.learn(&edit("channels/7/messages/8"), "shared");
        limits.hold(Some(&post), now + wait);
        assert_eq!(limits.admit(&edit("channels/1/messages/9"), now), Err(wait));
        assert_eq!(limits.admit(&edit("channels/2/messages/9"), now), Ok(()));
        assert_eq!(limits.admit(&Route::new(Method::Post, "channels/1/typing"), now), Ok(()));
        assert_eq!(limits.admit(&post, now + wait), Ok(()));
    }

    #[test]
    fn the_global_limit_holds_every_route() {
        let (mut limits, now, second) = (Limits::default(), Instant::now(), Duration::from_secs(1));
        let route = |channel| Route::new(Method::Post, &format!("channels/{channel}/messages"));
        assert_eq!((0..60).filter(|channel| limits.admit(&route(*channel), now).is_ok()).count(), 50);
        assert_eq!(limits.admit(&route(0), now + second), Ok(()));
        limits.hold(None, now + second * 3);
        assert_eq!(limits.admit(&route(99), now + second * 2), Err(second));
    }
}
