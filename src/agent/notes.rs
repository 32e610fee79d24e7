//! The day's notes: the lasting facts in what people said, added to `memory/YYYY-MM-DD.md`.

use std::io;

use jiff::tz::TimeZone;

use super::clerk::{Clerk, ClerkError};
use super::compact::{MAX_PIECES, pieces};
use crate::model::Stop;
use crate::types::{Place, Rights, UnixMs, text};

const TASK: &str = "The assistant's answers are left out, so pass over whatever is unclear without them. A question \
                    of its own is shown only to explain the reply, so take from it only what was chosen.\n\
                    Task: list the lasting facts above that the assistant should still know months from now: people, \
                    preferences, standing wishes, decisions, plans, where things are. Leave out questions, passing \
                    errands, small talk, passwords, and whatever it was asked to forget. Where a fact was corrected, \
                    give only the newer one. One a line, each beginning with \"- \", in the language of the messages \
                    and clear on its own: say whom it is about, give dates in place of \"tomorrow\", and copy names, \
                    numbers and paths exactly. If there are none, answer NO_REPLY.";
const NOTES_BYTES: usize = 8 << 10;
/// A saving reads, rewrites and indexes the whole of a file, so after this much a day's notes go on in another.
const PAGE_BYTES: usize = 64 << 10;
const MOST_PAGES: usize = 32;
pub(super) const FILE_BYTES: usize = 2 << 20;
pub(super) const FOLDER: &str = "memory";

/// Such as `2026-03-06`.
pub(super) fn day_of(at: UnixMs, zone: &TimeZone) -> String {
    let at = at.in_zone(zone);
    format!("{:04}-{:02}-{:02}", at.year(), at.month(), at.day())
}

/// The files that a day's notes can have, in order.
pub(super) fn pages(day: &str) -> impl Iterator<Item = String> {
    (1..=MOST_PAGES).map(move |n| if n == 1 { format!("{FOLDER}/{day}.md") } else { format!("{FOLDER}/{day}-{n}.md") })
}

/// Whether a message could hold a fact. A greeting or a short question is not worth a call.
pub fn is_worth_noting(message: &str) -> bool {
    // Some scripts have no spaces.
    let words = message.split_whitespace().count().max(message.chars().filter(|c| c.len_utf8() == 3).count() / 2);
    words >= if message.trim_end().ends_with(['?', '？']) { 8 } else { 3 }
}

impl Clerk<'_> {
    /// `said` holds people's own words, and no stranger's text, which so cannot come into the notes this way.
    /// Returns whether anything was added.
    pub async fn take_notes(&self, said: &str) -> Result<bool, ClerkError> {
        let (pieces, mut has_added) = (pieces(said, self.room()), false);
        for piece in &pieces[pieces.len().saturating_sub(MAX_PIECES)..] {
            has_added |= self.note(piece).await?;
        }
        Ok(has_added)
    }

    async fn note(&self, piece: &str) -> Result<bool, ClerkError> {
        let (zone, now) = (&self.agent.settings.get().timezone, UnixMs::now());
        let day = day_of(now, zone);
        let read = |name: String| self.agent.workspace.read_text(&self.path_of(&name), 2 * PAGE_BYTES);
        let noted = || pages(&day).map(|name| read(name).unwrap_or_default());
        // It is written with the notes, so work that is repeated after a crash is found done.
        let mark = format!("<!-- {:016x} -->", text::fingerprint(piece));
        if noted().any(|page| page.contains(&mark)) {
            return Ok(true);
        }
        let from = match (self.caller.rights, self.caller.place) {
            (Rights::Owner, _) => "by its owner",
            (_, Place::Private) => "in a private chat",
            (_, Place::Group) => "in a group chat",
        };
        let (all, stop) = self.ask(&format!("Said to the assistant {from}:\n<said>\n{piece}</said>\n"), TASK).await?;
        let mut notes = text::head(&all, NOTES_BYTES);
        // Half a fact is a wrong one.
        if stop != Stop::Done || notes.len() < all.len() {
            notes = notes.rsplit_once('\n').map_or("", |(whole, _)| whole);
        }
        let mut new: Vec<_> = notes.lines().map(str::trim).filter(|line| line.starts_with(['-', '*'])).collect();
        let (mut number, mut gap) = (0, "");
        for (index, page) in noted().enumerate().filter(|(_, page)| !page.is_empty()) {
            page.lines().for_each(|old| new.retain(|line| *line != old));
            (number, gap) = if page.len() < PAGE_BYTES { (index, "\n") } else { (index + 1, "") };
        }
        if new.is_empty() {
            return Ok(false);
        }
        let name = pages(&day).nth(number).ok_or(io::Error::from(io::ErrorKind::FileTooLarge))?;
        let (new, now) = (new.join("\n"), now.in_zone(zone));
        let entry = format!("{gap}## Noted at {:02}:{:02} {mark}\n{new}\n", now.hour(), now.minute());
        let not_a_commands = self.agent.tools.undo.own_write(&self.path_of(&name)).await;
        self.folder()?.append(&name, &entry, FILE_BYTES)?;
        not_a_commands.finish().await;
        Ok(true)
    }
}
