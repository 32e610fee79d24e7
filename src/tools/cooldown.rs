//! A tool that keeps timing out gets a cooldown. The count is a session's own, so no chat can disable another's.

use std::time::{Duration, Instant};

use super::Failure;
use crate::types::SessionKey;

const STRIKES: u32 = 3;
const COOLDOWN: Duration = Duration::from_secs(120);
const MAX_TRACKED: usize = 64;

#[derive(Default)]
pub struct Cooldowns(Vec<Streak>);

struct Streak {
    session: SessionKey,
    tool: String,
    timeouts: u32,
    last: Instant,
}

impl Cooldowns {
    pub fn check(&self, session: &SessionKey, tool: &str, now: Instant) -> Result<(), Failure> {
        let Some(streak) = self.position(session, tool).map(|at| &self.0[at]) else { return Ok(()) };
        let left = COOLDOWN.saturating_sub(now.duration_since(streak.last));
        if streak.timeouts < STRIKES || left.is_zero() {
            return Ok(());
        }
        let reason = format!(
            "`{tool}` timed out {} times in a row and rests for {} s more. Tell the user.",
            streak.timeouts,
            left.as_secs().max(1)
        );
        Err(Failure::refused("the time-out guard", &reason))
    }

    pub fn record(&mut self, session: &SessionKey, tool: &str, timed_out: bool, now: Instant) {
        let before = self.position(session, tool).map_or(0, |at| self.0.remove(at).timeouts);
        if timed_out {
            if self.0.len() == MAX_TRACKED {
                self.0.remove(0);
            }
            self.0.push(Streak { session: session.clone(), tool: tool.to_owned(), timeouts: before + 1, last: now });
        }
    }

    fn position(&self, session: &SessionKey, tool: &str) -> Option<usize> {
        self.0.iter().position(|streak| streak.session == *session && streak.tool == tool)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unbroken_run_of_timeouts_pauses_a_tool_and_only_for_a_while() {
        let (mut cooldowns, session, now) = (Cooldowns::default(), SessionKey::new("a"), Instant::now());
        for timed_out in [true, true, false, true, true, true] {
            assert_eq!(cooldowns.check(&session, "exec", now), Ok(()));
            cooldowns.record(&session, "exec", timed_out, now);
        }
        assert!(cooldowns.check(&session, "exec", now + COOLDOWN / 2).is_err());
        assert_eq!(cooldowns.check(&session, "read", now), Ok(()));
        assert_eq!(cooldowns.check(&SessionKey::new("b"), "exec", now), Ok(()));
        assert_eq!(cooldowns.check(&session, "exec", now + COOLDOWN), Ok(()));
    }
}
