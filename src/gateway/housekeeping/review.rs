//! Offering a skill after a piece of work, seldom enough not to nag.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Failure, record};
use crate::agent::Clerk;
use crate::channel::Segment;
use crate::gateway::approvals::skill_prompt;
use crate::gateway::db::Tx;
use crate::gateway::state::State;
use crate::skills::PassedOver;
use crate::store::{Key, Kind, Record};
use crate::types::{Caller, UnixMs};

const DAY: Duration = Duration::from_secs(86_400);
const REVIEWS_A_DAY: usize = 3;
const LEAD: &str = "I can keep what I have just learned as a skill, and do better next time.";
const CAUTION: &str = "I had read other people's text during that work, so check that all of this is what you want.";

/// Those of the last day.
#[derive(Default, Serialize, Deserialize)]
struct Reviews {
    times: Vec<UnixMs>,
    last_offer: UnixMs,
}

impl Record for Reviews {
    const KIND: Kind = Kind::Reviews;
}

pub async fn review(
    state: &State,
    tx: &mut Tx,
    clerk: &Clerk<'_>,
    owner: &Caller,
    from: u64,
    has_strangers_text: bool,
) -> Result<(), Failure> {
    let (key, now) = (Key::default(), UnixMs::now());
    let mut reviews: Reviews = state.db.get(&key)?.unwrap_or_default();
    reviews.times.retain(|at| now.apart(*at) < DAY);
    if reviews.times.len() >= REVIEWS_A_DAY || now.apart(reviews.last_offer) < DAY || !state.settings().memory.learn {
        return Ok(());
    }
    reviews.times.push(now);
    state.db.defer(|tx| tx.put(&key, &reviews));
    let has_strangers_text = has_strangers_text || state.db.provenance(&owner.session).has_strangers_text();
    let work = record::work(state, &owner.session, from, has_strangers_text)?;
    let passed_over = || state.db.get::<PassedOver>(&key).map(Option::unwrap_or_default);
    let Some(candidate) = clerk.review(&work, &passed_over()?).await? else { return Ok(()) };

    let mut passed_over = passed_over()?;
    let id = candidate.offer(&state.agents.of(&owner.session)?.settings.get())?;
    // It counts as passed over until it is taken, so one that gets no answer is not made again either.
    candidate.gist().iter().for_each(|gist| passed_over.set(gist, true));
    tx.put(&key, &passed_over);
    tx.put(&key, &Reviews { last_offer: now, ..reviews });
    let mut offer = skill_prompt(&id, &candidate, owner, &state.access);
    let lead = if has_strangers_text { format!("{LEAD} {CAUTION}") } else { LEAD.to_owned() };
    offer.segments.insert(0, Segment::Plain(lead));
    state.outbox.say_to_all(tx, &state.approvals.approvers(owner), offer);
    Ok(())
}
