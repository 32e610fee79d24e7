//! Encrypted messages whose keys have not come yet. They are named in the cursor, so a restart forgets none.

use std::time::{Duration, Instant};

/// Apps send the key first, but between homeservers it can be overtaken.
const PATIENCE: Duration = Duration::from_secs(20);
const MOST: usize = 40;
const MOST_IN_A_ROOM: usize = 10;
const LONGEST_ID: usize = 255;

#[derive(Default)]
pub struct Waiting(Vec<Held>);

struct Held {
    room: String,
    event: String,
    until: Instant,
}

impl Waiting {
    /// Those in a cursor's `lines`, with what is left of their time if they are among these.
    pub fn resumed(&self, lines: &str, now: Instant) -> Self {
        let held = |(room, event): (&str, &str)| Held {
            room: room.to_owned(),
            event: event.to_owned(),
            until: self.until(event, now),
        };
        Self(lines.lines().filter_map(|line| line.split_once(' ')).map(held).collect())
    }

    /// `ROOM EVENT` for each, after a line break.
    pub fn lines(&self) -> String {
        self.0.iter().flat_map(|held| ["\n", &held.room, " ", &held.event]).collect()
    }

    /// Each one's room and id, oldest first.
    pub fn events(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.0.iter().map(|held| (held.room.as_str(), held.event.as_str()))
    }

    pub fn time_left(&self, now: Instant) -> Option<Duration> {
        self.0.iter().map(|held| held.until.saturating_duration_since(now)).min()
    }

    /// Says whether it can wait any longer. `before` is what waited before this sync.
    pub fn hold(&mut self, room: &str, event: &str, before: &Self, now: Instant) -> bool {
        let is_id = |id: &str| id.len() <= LONGEST_ID && !id.contains(char::is_whitespace);
        let has_room = self.0.len() < MOST && self.0.iter().filter(|held| held.room == room).count() < MOST_IN_A_ROOM;
        let until = before.until(event, now);
        let waits = until > now && has_room && is_id(room) && is_id(event);
        self.0.extend(waits.then(|| Held { room: room.to_owned(), event: event.to_owned(), until }));
        waits
    }

    fn until(&self, event: &str, now: Instant) -> Instant {
        self.0.iter().find(|held| held.event == event).map_or(now + PATIENCE, |held| held.until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_waits_for_a_while_and_anew_after_a_restart() {
        let (start, none, mut first) = (Instant::now(), Waiting::default(), Waiting::default());
        assert!(first.hold("!a", "$1", &none, start) && !first.hold("!a", "$2\n!b $3", &none, start));
        let (later, lines) = (start + PATIENCE, first.lines());
        assert!(!Waiting::default().hold("!a", "$1", &first.resumed(&lines, later), later));
        assert_eq!(none.resumed(&lines, later).time_left(later), Some(PATIENCE));
        assert_eq!(
            (0..99).filter(|number| first.hold("!b", &format!("${number}"), &none, start)).count(),
            MOST_IN_A_ROOM
        );
    }
}
