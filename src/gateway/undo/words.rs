//! Undoing, in words and buttons. A model may have chosen any file's name, so names are shown as code.

use jiff::tz::TimeZone;

use super::Work;
use crate::gateway::message::ChatMessage;
use crate::types::SessionKey;
use crate::undo::{LARGEST_FILE, Loss, Names, Notice, Occasion, Summary, TurnId, Undoable, Undone};

const MB: u64 = 1_000_000;

pub struct Words<'a> {
    /// Only its own conversation's messages are quoted.
    pub reader: Option<&'a SessionKey>,
    pub zone: &'a TimeZone,
}

impl Words<'_> {
    /// What undoing a turn would do.
    pub fn offer(&self, Work { files, jobs }: &Work) -> ChatMessage {
        let Undoable { turn, at, summary, is_running, .. } = files;
        let (id, what) = (turn.id, format!("what I did {} ({})", self.occasion(&turn.occasion), at.display(self.zone)));
        let changes_anything = summary.changes_anything() || !jobs.is_empty();
        let can_undo = changes_anything || summary.doubtful.count > 0;
        let mut message = ChatMessage::from(match (can_undo, summary.is_empty()) {
            (true, _) => format!("Undo {what}?"),
            (false, true) => format!("Nothing is left to undo of {what}."),
            (false, false) => format!("I cannot undo {what}."),
        });
        message =
            left(changes(message, summary, jobs, ["I will bring back", "I will put back", "I will remove"]), summary);
        if changes_anything {
            message = message.button("Undo", format!("/undo yes {id}"));
        }
        message = with_the_rest(message, id, summary);
        if *is_running {
            message = message.plain("That work is still going on, and may change more.").button("Stop", "/stop");
        }
        message.button("Earlier", "/undo list")
    }

    pub fn list(&self, turns: Vec<(usize, &Work)>, next_page: Option<usize>) -> ChatMessage {
        if turns.is_empty() {
            return "There is nothing to undo.".into();
        }
        let mut message = ChatMessage::from("Which of these shall I undo? I will show you first what that does.");
        for (place, Work { files: Undoable { turn, at, summary, .. }, jobs }) in turns {
            let all = summary.files().chain([&summary.doubtful, &summary.changed_since, &summary.no_copy]);
            let changed = match (all.map(|names| names.count).sum(), jobs.len()) {
                (0, 0) if summary.is_damaged => "damaged record".to_owned(),
                (0, 0) => count(summary.folders.count, "folder"),
                (files, 0) => count(files, "file"),
                (0, jobs) => count(jobs, "job"),
                (files, jobs) => format!("{} and {}", count(files, "file"), count(jobs, "job")),
            };
            let line = format!("{place}. {}: {changed}, {}", at.display(self.zone), self.occasion(&turn.occasion));
            message = message.plain(line).button(place.to_string(), format!("/undo show {}", turn.id));
        }
        next_page.into_iter().fold(message, |message, page| message.button("Earlier", format!("/undo list {page}")))
    }

    pub fn notice(&self, notice: &Notice) -> ChatMessage {
        let for_good = "If I change or delete what has no copy, that cannot be undone.";
        match notice {
            Notice::Deleted(Loss { turn, files, bytes, unkept, .. }) => {
                let size = if *bytes < MB { String::new() } else { format!(" ({} MB)", bytes / MB) };
                let (all, occasion) = (count(*files, "file"), self.occasion(&turn.occasion));
                let prospect = match *unkept {
                    0 => "If that was a mistake, I can undo it.".to_owned(),
                    lost if lost >= *files => "I had no copy, so I cannot bring that back.".to_owned(),
                    lost => format!("I had no copy of {lost} of them, so I can bring back only the rest."),
                };
                ChatMessage::from(format!("I have deleted or emptied {all}{size}, {occasion}."))
                    .plain(prospect)
                    .button("Show me", format!("/undo show {}", turn.id))
            }
            Notice::TooLarge(names) => {
                let (files, limit) = (count(names.count, "file"), LARGEST_FILE / MB);
                let heading = format!("Over {limit} MB is too large to keep a copy of, so I have none of {files}:");
                named(ChatMessage::default(), heading, names).plain(for_good)
            }
            Notice::NoRoom(names) => {
                let files = count(names.count, "file");
                let heading = format!("I have no room to keep a copy of {files}, or am not allowed to read that:");
                named(ChatMessage::default(), heading, names).plain(for_good).button("Look for faults", "/doctor")
            }
            Notice::Failing(error) => {
                ChatMessage::from(format!("I cannot keep copies of my files just now: {error}. {for_good}"))
                    .button("Look for faults", "/doctor")
            }
            Notice::Rebuilt => ChatMessage::from(
                "My list of copies was damaged, so I have made it again. Your files are untouched, and my earlier \
                 changes can still be undone.",
            )
            .button("Look for faults", "/doctor"),
            Notice::TurnLost => ChatMessage::from(
                "My record of one piece of work is damaged, so I cannot list or undo it. The others are not affected.",
            )
            .button("Look for faults", "/doctor"),
        }
    }

    fn occasion(&self, occasion: &Occasion) -> String {
        match occasion {
            Occasion::Message { session, words, .. } if Some(session) == self.reader && !words.is_empty() => {
                format!("after \"{words}\"")
            }
            Occasion::Message { sender, .. } if !sender.is_empty() => format!("while working for {sender}"),
            Occasion::Job(name) => format!("for the job \"{name}\""),
            Occasion::Watcher(name) => format!("in a day's checks for the job \"{name}\""),
            Occasion::Tidying => "when I tidied my notes".to_owned(),
            Occasion::Message { .. } | Occasion::Unknown => "while working".to_owned(),
        }
    }
}

pub fn done(turn: TurnId, Undone { summary, id }: &Undone, jobs: &[String]) -> ChatMessage {
    let mut message = ChatMessage::from(match (summary.changes_anything() || !jobs.is_empty(), summary.is_empty()) {
        (true, _) if summary.no_copy.count > 0 || summary.is_damaged => "I could undo only part of that.",
        (true, _) => "I have undone that.",
        (false, true) => "That has been undone already.",
        (false, false) => "I have changed nothing.",
    });
    message = left(changes(message, summary, jobs, ["I brought back", "I put back", "I removed"]), summary);
    if let Some(error) = &summary.failure {
        let heading = format!("I failed with {} ({error}):", count(summary.failed.count, "file"));
        message = named(message, heading, &summary.failed).button("Try again", format!("/undo yes {turn}"));
    }
    message = with_the_rest(message, turn, summary);
    id.iter().fold(message, |message, id| message.button("Redo", format!("/undo all {id}")))
}

pub fn gone() -> ChatMessage {
    ChatMessage::from("That has been undone already, or is too long ago.").button("What can be undone", "/undo list")
}

fn changes(
    mut message: ChatMessage,
    summary: &Summary,
    jobs: &[String],
    [bring, put, remove]: [&str; 3],
) -> ChatMessage {
    let first = jobs.iter().take(Names::SHOWN).cloned().collect();
    message =
        named(message, format!("{bring} {}:", count(jobs.len(), "deleted job")), &Names { count: jobs.len(), first });
    let Summary { brought_back, put_back, removed, folders, .. } = summary;
    message = named(message, format!("{bring} {}:", count(brought_back.count, "deleted file")), brought_back);
    message = named(message, format!("{put} {} as before:", count(put_back.count, "changed file")), put_back);
    message = named(message, format!("{remove} {}:", count(removed.count, "new file")), removed);
    if summary.files().all(|names| names.count == 0) {
        message = named(message, format!("{put} {} as before:", count(folders.count, "folder")), folders);
    }
    message
}

/// What stays as it is.
fn left(mut message: ChatMessage, summary: &Summary) -> ChatMessage {
    for (names, why) in [
        (&summary.changed_since, "changed again since"),
        (&summary.no_copy, "that I could keep no copy of"),
        (&summary.doubtful, "that someone else may have changed meanwhile, or that I have no copy of as it is now"),
    ] {
        message = named(message, format!("I leave {} {why}:", count(names.count, "file")), names);
    }
    if summary.is_damaged {
        message = message.plain("Part of my record of that work is damaged, and I cannot undo that part.");
    }
    message
}

fn with_the_rest(message: ChatMessage, turn: TurnId, summary: &Summary) -> ChatMessage {
    match summary.doubtful.count {
        0 => message,
        files => message.button(format!("Undo, with the last {}", count(files, "file")), format!("/undo all {turn}")),
    }
}

fn named(message: ChatMessage, heading: String, Names { count, first }: &Names) -> ChatMessage {
    match count - first.len() {
        _ if *count == 0 => message,
        _ if first.is_empty() => message.plain(heading).plain("That is among a family member's own things."),
        0 => message.plain(heading).code(&first.join("\n")),
        more => message.plain(heading).code(&first.join("\n")).plain(format!("and {more} more.")),
    }
}

fn count(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}
