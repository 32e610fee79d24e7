//! Which model and key to try next, and when to stop. Time is an argument.

use std::time::{Duration, Instant};

use super::failure::{Class, Failure, Failures};
use crate::types::ModelRef;

/// From the start of trouble to the last answer we wait for: over a 20 s outage, and under 30 s of silence.
const PATIENCE: Duration = Duration::from_secs(27);
/// An attempt that took longer was at work for a while, and its trouble began about this long before it failed.
const LONGEST_REFUSAL: Duration = Duration::from_secs(8);
/// A failure this quick may be a blip, which is worth one retry before a change of model loses the prompt cache.
const BLIP: Duration = Duration::from_secs(2);
const LAST_ATTEMPT: Duration = Duration::from_secs(3);
const NO_ANSWER_RETRIES: u32 = 2;
const MAX_COOLDOWNS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Route {
    pub model: ModelRef,
    /// The key's fingerprint.
    pub key: u64,
}

pub(super) enum Step {
    Try(Route),
    Wait(Instant),
    GiveUp(Failures),
}

/// The routes that failed lately. They are tried last, and never left out.
#[derive(Default)]
pub(super) struct Cooldowns(Vec<Cooldown>);

struct Cooldown {
    route: Route,
    until: Instant,
    strikes: u32,
}

impl Cooldowns {
    pub fn clear(&mut self, route: &Route) {
        self.0.retain(|cooldown| cooldown.route != *route);
    }

    fn find(&self, route: &Route) -> Option<&Cooldown> {
        self.0.iter().find(|cooldown| cooldown.route == *route)
    }

    fn start(&mut self, route: &Route, failure: &Failure, now: Instant) {
        let strikes = match self.find(route) {
            Some(live) if live.until > now => return,
            Some(ended) if now < ended.until + Duration::from_secs(3600) => ended.strikes.saturating_add(1),
            _ => 1,
        };
        let seconds = match (failure.class, strikes) {
            (Class::Billing, _) => 1800,
            (Class::Key, _) => 600,
            (Class::Outage | Class::Busy | Class::RateLimit, 1) => 30,
            (Class::Outage | Class::Busy | Class::RateLimit, 2) => 60,
            (Class::Outage | Class::Busy | Class::RateLimit, _) => 300,
            // The next request may be fine, or the settings mended.
            _ => return,
        };
        let length = failure.retry_after.unwrap_or(Duration::from_secs(seconds)).min(Duration::from_secs(3600));
        self.clear(route);
        self.0.truncate(MAX_COOLDOWNS);
        self.0.insert(0, Cooldown { route: route.clone(), until: now + length, strikes });
    }
}

/// The attempts for one answer.
pub(super) struct Plan {
    slots: Vec<Slot>,
    deadline: Option<Instant>,
    failures: Failures,
}

struct Slot {
    route: Route,
    state: State,
    failures: u32,
    /// How long its last attempt took to fail.
    cost: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Untried,
    /// To be tried again at this time, with no other route before it.
    Holding(Instant),
    Resting(Instant),
    Spent,
}

impl Plan {
    pub fn new(routes: Vec<Route>, cooldowns: &Cooldowns, now: Instant) -> Self {
        let cooling = |route: &Route| cooldowns.find(route).is_some_and(|cooldown| cooldown.until > now);
        let (last, first): (Vec<_>, Vec<_>) = routes.into_iter().partition(cooling);
        let slot = |route| Slot { route, state: State::Untried, failures: 0, cost: Duration::ZERO };
        Self { slots: first.into_iter().chain(last).map(slot).collect(), deadline: None, failures: Failures::default() }
    }

    /// Every route gets one attempt however late it is. Only retries are held to the deadline.
    pub fn next(&self, now: Instant) -> Step {
        let mut soonest: Option<(Instant, &Slot)> = None;
        for slot in &self.slots {
            match slot.state {
                State::Holding(until) if until > now => return Step::Wait(until),
                State::Untried | State::Holding(_) => return Step::Try(slot.route.clone()),
                State::Resting(until) if self.deadline.is_some_and(|end| until.max(now) + slot.cost <= end) => {
                    soonest = soonest.filter(|(other, _)| *other <= until).or(Some((until, slot)));
                }
                State::Resting(_) | State::Spent => {}
            }
        }
        match soonest {
            Some((until, _)) if until > now => Step::Wait(until),
            Some((_, slot)) => Step::Try(slot.route.clone()),
            None => Step::GiveUp(self.failures.clone()),
        }
    }

    pub fn replace(&mut self, gone: &ModelRef, successor: &ModelRef) {
        for slot in self.slots.iter_mut().filter(|slot| slot.route.model == *gone) {
            slot.route.model = successor.clone();
        }
    }

    pub fn failed(&mut self, route: &Route, failure: Failure, started: Instant, now: Instant, all: &mut Cooldowns) {
        let took = now.saturating_duration_since(started);
        let cost = took.min(LONGEST_REFUSAL);
        let deadline = *self.deadline.get_or_insert(now + PATIENCE - cost);
        // A pause is shortened so that one attempt ends a little before the deadline, and none is lost just beyond it.
        let aim = deadline - LAST_ATTEMPT;
        let longest_pause = if now < aim { (aim - now).saturating_sub(cost).max(backoff(1)) } else { Duration::MAX };
        // Another key helps only where the key was the trouble.
        let whole_model = !matches!(failure.class, Class::RateLimit | Class::Key | Class::NoWorkspace | Class::Billing);
        let hit = |other: &Route| other == route || (whole_model && other.model == route.model);
        for slot in self.slots.iter_mut().filter(|slot| hit(&slot.route) && slot.state != State::Spent) {
            slot.failures += 1;
            slot.cost = cost;
            let asked = failure.retry_after.unwrap_or_default().min(2 * PATIENCE);
            let again = now + backoff(slot.failures).min(longest_pause).max(asked);
            slot.state = match failure.class {
                Class::Outage | Class::Busy if slot.failures == 1 && took.max(asked) <= BLIP => State::Holding(again),
                Class::Outage | Class::Busy | Class::RateLimit => State::Resting(again),
                Class::NoAnswer if slot.failures <= NO_ANSWER_RETRIES => State::Holding(now),
                _ => State::Spent,
            };
            if !matches!(slot.state, State::Holding(_)) {
                all.start(&slot.route, &failure, now);
            }
        }
        self.failures.note(&route.model, failure);
    }
}

fn backoff(failures: u32) -> Duration {
    Duration::from_millis(match failures {
        1 => 250,
        2 => 1_000,
        3 => 2_000,
        4 => 4_000,
        _ => 5_000,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::tests::model;

    /// Plays plans against a world on a clock of its own. A route is written `a1`: model a, key 1.
    struct Game {
        cooldowns: Cooldowns,
        start: Instant,
        now: Instant,
        attempt: Duration,
        tried: Vec<String>,
    }

    impl Game {
        fn new(attempt_ms: u64) -> Self {
            let (now, attempt) = (Instant::now(), Duration::from_millis(attempt_ms));
            Self { cooldowns: Cooldowns::default(), start: now, now, attempt, tried: Vec::new() }
        }

        fn seconds(&self) -> u64 {
            (self.now - self.start).as_secs()
        }

        fn play(&mut self, routes: &[&str], world: impl Fn(&str, u64) -> Option<Failure>) -> Result<String, String> {
            let route =
                |name: &&str| Route { model: model(&format!("p/{}", &name[..1])), key: name[1..].parse().unwrap() };
            let mut plan = Plan::new(routes.iter().map(route).collect(), &self.cooldowns, self.now);
            self.tried.clear();
            loop {
                match plan.next(self.now) {
                    Step::Wait(until) => self.now = until,
                    Step::GiveUp(failures) => return Err(failures.to_string()),
                    Step::Try(route) => {
                        let (name, started) = (format!("{}{}", route.model.name, route.key), self.now);
                        self.tried.push(name.clone());
                        self.now += self.attempt;
                        let Some(failure) = world(&name, self.seconds()) else { return Ok(name) };
                        plan.failed(&route, failure, started, self.now, &mut self.cooldowns);
                    }
                }
            }
        }
    }

    fn fail(class: Class) -> Failure {
        Failure::new(class, "why")
    }

    fn limited(seconds: u64) -> Failure {
        let mut failure = fail(Class::RateLimit);
        failure.retry_after = Some(Duration::from_secs(seconds));
        failure
    }

    #[test]
    fn f21_a_20_s_outage_is_survived_and_a_longer_one_told_within_30_s() {
        for attempt_ms in (0..=8_000).step_by(50) {
            for class in [Class::Outage, Class::Busy, Class::RateLimit] {
                let brief = Game::new(attempt_ms).play(&["a1"], |_, at| (at < 20).then(|| fail(class)));
                assert!(brief.is_ok(), "{class:?} at {attempt_ms} ms an attempt");
                let mut game = Game::new(attempt_ms);
                assert!(game.play(&["a1"], |_, _| Some(fail(class))).unwrap_err().contains("why"));
                assert!(game.seconds() < 30 && game.tried.len() <= 10, "{class:?} at {attempt_ms} ms an attempt");
            }
        }
    }

    #[test]
    fn f21_a_wait_is_honoured_if_it_fits_and_else_named_at_once() {
        let mut game = Game::new(0);
        game.play(&["a1"], |_, at| (at < 9).then(|| limited(12))).unwrap();
        assert_eq!((game.seconds(), game.tried.len()), (12, 2));
        for (seconds, words) in [(90, "90 s"), (7200, "120 minutes"), (u64::MAX, "minutes")] {
            let mut game = Game::new(0);
            assert!(game.play(&["a1"], |_, _| Some(limited(seconds))).unwrap_err().contains(words));
            assert_eq!(game.seconds(), 0);
        }
    }

    #[test]
    fn each_class_moves_on_in_its_own_way() {
        for (class, tried) in [
            (Class::Outage, &["a1", "a1", "b1"][..]),
            (Class::Busy, &["a1", "a1", "b1"]),
            (Class::RateLimit, &["a1", "a2", "b1"]),
            (Class::Key, &["a1", "a2", "b1"]),
            (Class::Billing, &["a1", "a2", "b1"]),
            (Class::NoAnswer, &["a1", "a1", "a1", "b1"]),
            (Class::NotFound, &["a1", "b1"]),
            (Class::Refused, &["a1", "b1"]),
        ] {
            let mut game = Game::new(10);
            game.play(&["a1", "a2", "b1"], |route, _| route.starts_with('a').then(|| fail(class))).unwrap();
            assert_eq!(game.tried, tried, "{class:?}");
            assert_eq!(game.seconds(), 0);
        }
    }

    #[test]
    fn a_fallback_is_tried_however_long_the_first_model_hung() {
        let mut game = Game::new(600_000);
        game.play(&["a1", "b1"], |route, _| (route == "a1").then(|| fail(Class::Outage))).unwrap();
        assert_eq!(game.tried, ["a1", "b1"]);
        assert!(game.play(&["c1"], |_, _| Some(fail(Class::Outage))).is_err());
        assert_eq!(game.tried, ["c1", "c1"]);
    }

    #[test]
    fn cooldowns_grow_and_end() {
        let mut game = Game::new(0);
        for seconds in [30, 60, 300, 300] {
            game.play(&["a1", "b1"], |route, _| (route == "a1").then(|| fail(Class::RateLimit))).unwrap();
            assert_eq!(game.tried, ["a1", "b1"]);
            game.now += Duration::from_secs(seconds - 1);
            assert_eq!(game.play(&["a1", "b1"], |_, _| None).unwrap(), "b1");
            game.now += Duration::from_secs(1);
        }
    }

    #[test]
    fn a_cooldown_never_blocks_the_last_usable_model() {
        let mut game = Game::new(0);
        let both =
            game.play(&["a1", "b1"], |route, _| Some(fail(if route == "a1" { Class::Billing } else { Class::Key })));
        assert!(
            both.is_err_and(|text| text.contains("p/a is out of credit") && text.contains("p/b refused the API key"))
        );
        assert_eq!(game.play(&["a1"], |_, _| None).unwrap(), "a1");
        assert_eq!(game.play(&["a1", "c1"], |route, _| (route == "c1").then(|| fail(Class::Key))).unwrap(), "a1");
    }
}
