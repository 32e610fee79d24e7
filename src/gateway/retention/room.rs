//! Making room on a disk that is short of it. The owners hear of it before anything goes, and afterwards.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::Retention;
use crate::host::board::Room;
use crate::host::task;
use crate::tools::media::{MediaFolder, Surplus};

const NOTICE: Duration = Duration::from_secs(86_400);
const WARNING: &str = "My disk is nearly full. Unless room is made, I will delete the oldest of the photos, files and \
                       messages that I have kept: tomorrow, or sooner if it fills up. Tell me what to keep, or what \
                       else to delete.";

#[derive(Clone, Copy, Default)]
pub(super) struct Shortage {
    warned: Option<Instant>,
    /// Roughly how much was free at the last look, and whether it was time to delete. Files are listed only on a change.
    last_look: Option<(u64, bool)>,
    /// What conversations may take, while it is time to delete.
    pub history_bytes: Option<u64>,
}

impl Retention {
    pub(super) fn make_room(self: &Rc<Self>, disk: Room, media: impl FnOnce() -> Option<MediaFolder>) {
        let wanted = (disk.total_bytes / 10).min(1 << 30);
        let Some(needed) = wanted.checked_sub(disk.free_bytes) else { return self.shortage.set(Shortage::default()) };
        let Shortage { warned, last_look, .. } = self.shortage.get();
        let is_time = warned.is_some_and(|at| at.elapsed() > NOTICE || disk.free_bytes < wanted / 8);
        let look = Some((disk.free_bytes / (wanted / 16).max(1), is_time));
        // No less than this is kept, so that filling the disk is no way to delete it all.
        let history_bytes = (disk.total_bytes / 20).max(100 << 20);
        self.shortage.set(Shortage { warned, last_look: look, history_bytes: is_time.then_some(history_bytes) });
        let Some(media) = (look != last_look && (is_time || warned.is_none())).then(media).flatten() else { return };
        let (retention, surplus) = (self.clone(), Surplus::ToFree(needed));
        task::spawn(async move {
            let files = task::blocking(move || if is_time { media.delete(surplus) } else { media.count(surplus) });
            let files = files.await.unwrap_or(0);
            if is_time && files > 0 {
                retention.report(&format!("the oldest of the photos and files that I had kept ({files})"));
            } else if !is_time && (files > 0 || retention.db.conversation_bytes().unwrap_or(0) > history_bytes) {
                retention.shortage.set(Shortage { warned: Some(Instant::now()), ..retention.shortage.get() });
                retention.health.mention_now(WARNING, WARNING);
            }
        });
    }

    pub(super) fn report(&self, what: &str) {
        let note = format!("My disk was nearly full, so I have deleted {what}.");
        self.db.commit_or_defer(|tx| self.outbox.tell_owners(tx, note));
    }
}
