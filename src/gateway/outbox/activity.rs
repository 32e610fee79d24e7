//! What a preview says while a tool is at work.

use crate::tools::name_in_words;

#[rustfmt::skip]
const ACTIVITIES: [(&[&str], &str); 22] = [
    (&["read"], "Reading a file"),
    (&["write", "edit", "apply_patch"], "Writing it down"),
    (&["exec", "process"], "Working on it"),
    (&["web_search"], "Searching the web"),
    (&["web_fetch"], "Reading a web page"),
    (&["browser"], "Using my browser"),
    (&["memory_search", "memory_get"], "Looking through my notes"),
    (&["forget"], "Finding what to forget"),
    (&["message", "sessions_send"], "Sending a message"),
    (&["cron"], "Seeing to reminders and jobs"),
    (&["people"], "Seeing to family and guests"),
    (&["pdf"], "Reading a document"),
    (&["image"], "Looking at a picture"),
    (&["image_generate"], "Drawing a picture"),
    (&["tts"], "Recording a voice note"),
    (&["manual"], "Reading my manual"),
    (&["gateway", "session_status"], "Looking at how I am set up"),
    (&["skills"], "Looking at my skills"),
    (&["undo"], "Finding what to undo"),
    (&["sessions_spawn", "subagents"], "Working with a helper"),
    (&["sessions_list", "sessions_history"], "Looking through our conversations"),
    (&["nodes"], "Looking at your other computers"),
];

/// A connected service goes by the name that its owner gave it.
pub(super) fn of(tool: &str) -> String {
    match (tool.split_once("__"), ACTIVITIES.iter().find(|(tools, _)| tools.contains(&tool))) {
        (Some((service, _)), _) => format!("Using {}", name_in_words(service)),
        (None, known) => known.map_or("Working on it", |(_, words)| words).to_owned(),
    }
}
