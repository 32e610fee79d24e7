//! The one way to try a change that could cut us off: from the chat, in the settings file, or of the Wi-Fi.

use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

use super::{SettingsEditor, TRIAL};
use crate::config::Overlay;
use crate::gateway::message::ChatMessage;
use crate::types::{Address, ChannelId, text};

const LOOK_EVERY: Duration = Duration::from_millis(50);
const CALL_EVERY: Duration = Duration::from_secs(2);

/// What shows that a change works.
#[derive(Clone, Copy)]
pub enum Proof<'a> {
    /// Each of these hears from its service.
    Hears(&'a [ChannelId]),
    /// This owner's channel has no trouble, and a call to their chat gets through.
    Reaches(&'a Address),
}

impl SettingsEditor {
    /// Keeps a change that is in force if `proof` comes within `patience`, and else undoes it with the reason. No
    /// other change is taken meanwhile.
    pub async fn try_out<T>(
        &self,
        proof: Proof<'_>,
        patience: Duration,
        keep: impl AsyncFnOnce() -> T,
        undo: impl FnOnce(String) -> T,
    ) -> T {
        let mut obstacle = "no answer".to_owned();
        self.trials.update(|trials| trials + 1);
        let is_proven = timeout(patience, self.prove(proof, &mut obstacle)).await.is_ok();
        self.trials.update(|trials| trials - 1);
        if is_proven { keep().await } else { undo(short(&obstacle)) }
    }

    /// Goes on until it is shown, and leaves the last thing that stood in the way in `obstacle`.
    async fn prove(&self, proof: Proof<'_>, obstacle: &mut String) {
        loop {
            let (problem, pause) = match proof {
                Proof::Hears(ids) => match ids.iter().find(|id| !self.channels.is_well(**id)) {
                    Some(deaf) => (self.channels.problem(*deaf), LOOK_EVERY),
                    None => return,
                },
                // No chat service stands between us and the page.
                Proof::Reaches(owner) if owner.channel == ChannelId::Page => return,
                Proof::Reaches(owner) => match self.channels.problem(owner.channel) {
                    Some(problem) => (Some(problem), CALL_EVERY),
                    None => match self.outbox.attempt(owner, None).await {
                        Ok(_) => return,
                        Err(fault) => (Some(fault.to_string()), CALL_EVERY),
                    },
                },
            };
            problem.into_iter().for_each(|problem| *obstacle = problem);
            sleep(pause).await;
        }
    }

    /// A trial shows only that the owner's own channel works: the others may have no way to them.
    pub(super) async fn report_other_channels(self: Rc<Self>, owner: Address) {
        let (start, mut settled) = (Instant::now(), vec![owner.channel]);
        while start.elapsed() < TRIAL && self.channels.statuses().iter().any(|link| !settled.contains(&link.name)) {
            sleep(Duration::from_secs(1)).await;
            for link in self.channels.statuses() {
                if settled.contains(&link.name) || link.problem.is_none() && link.heard_secs_ago.is_none() {
                    continue;
                }
                settled.push(link.name);
                if let Some(why) = &link.problem {
                    let (id, why) = (link.name, short(why));
                    let note = ChatMessage::from(format!("After that change, {id} does not work."));
                    let undo = format!("/config undo {}", Overlay::of(&self.settings.get()).mark());
                    self.outbox.say_now(&owner, note.button("Undo", undo).details(&why));
                }
            }
        }
    }
}

fn short(why: &str) -> String {
    text::line(why.trim_end_matches('.'), 300)
}
