//! Rows that join the turn in flight, so that a correction gets one answer together with what it corrects.

use super::lane::Lane;
use super::{Inbox, Row, gather};
use crate::config::QueueMode;
use crate::gateway::db::RowId;
use crate::types::SessionKey;

/// After so many, messages wait for the next turn. Or a steady stream of them would put the answer off for ever.
const MOST_JOINS: u8 = 3;

impl Inbox {
    /// Whether a person's message waits to join the turn.
    pub fn is_corrected(&self, session: &SessionKey) -> bool {
        session.depth() == 0 && self.joining(session) > 0
    }

    pub async fn correction(&self, session: &SessionKey) {
        while !self.is_corrected(session) {
            self.row_came.notified().await;
        }
    }

    /// The rows that join the turn from now on, once an album or a burst among them is whole.
    pub async fn take_steering(&self, session: &SessionKey) -> Vec<(RowId, Row)> {
        while let Some(until) = self.gathers_until(session).filter(|_| self.joining(session) > 0) {
            tokio::time::sleep_until(until).await;
        }
        let count = self.joining(session);
        let join = |lane: &mut Lane| {
            let mut rows = Vec::new();
            for (id, row) in lane.rows.iter_mut().skip(lane.taken).take(count) {
                rows.push((*id, row.clone()));
                gather::close(row);
            }
            (lane.taken, lane.joins) = (lane.taken + count, lane.joins.saturating_add(u8::from(count > 0)));
            rows
        };
        self.with_lane(session, join).unwrap_or_default()
    }

    /// How many rows would join now. News of background work does so only ahead of a person's message, except in a
    /// sub-agent's turn, which hears nothing else.
    fn joining(&self, session: &SessionKey) -> usize {
        if !self.has_more(session) || self.is_closed() || self.sessions.queue_mode(session) != QueueMode::Steer {
            return 0;
        }
        let room = self.room_to_collect(session);
        let count = |lane: &mut Lane| {
            let joins = |row: &Row| session.depth() > 0 || lane.joins < MOST_JOINS && row.wants_answer();
            let behind = lane.sharing(room).skip(lane.taken).zip(1..);
            behind.filter(|((_, row), _)| joins(row)).last().map_or(0, |(_, count)| count)
        };
        self.with_lane(session, count).unwrap_or(0)
    }
}
