//! `HEARTBEAT.md` and `BOOT.md`: whether they ask for anything, and whether an answer reports anything.

use crate::types::job::ALL_WELL;

/// Words around the token up to this length are small talk.
const SMALL_TALK_CHARS: usize = 300;

/// False if it holds only headings, comments, fences and empty list items.
pub fn has_tasks(checklist: &str) -> bool {
    let mut pieces = checklist.split("<!--");
    let start = pieces.next().unwrap_or_default();
    let after_comments = pieces.filter_map(|piece| Some(piece.split_once("-->")?.1));
    let is_task = |line: &str| {
        let item = line.trim_start_matches(['-', '*', '+']).trim();
        let heading =
            line.starts_with('#') && line.trim_start_matches('#').chars().next().is_none_or(char::is_whitespace);
        !heading && !line.starts_with("```") && !["", "[]", "[ ]", "[x]", "[X]"].contains(&item)
    };
    [start].into_iter().chain(after_comments).flat_map(str::lines).any(|line| is_task(line.trim()))
}

/// What to show of an answer, which is never the token. `None` if all is well.
pub fn alert(answer: &str) -> Option<String> {
    if !answer.contains(ALL_WELL) {
        return Some(answer.to_owned());
    }
    let plain = answer.replace("<b>", "").replace("</b>", "");
    let bare = plain.trim_matches(|c: char| !c.is_alphanumeric());
    // A line without the token may be the one item that is not well.
    let acknowledges = (bare.starts_with(ALL_WELL) || bare.ends_with(ALL_WELL))
        && bare.lines().all(|line| line.contains(ALL_WELL) || !line.contains(char::is_alphanumeric));
    Some(without_token(answer)).filter(|rest| !acknowledges || rest.chars().count() > SMALL_TALK_CHARS)
}

pub fn without_token(answer: &str) -> String {
    let forms = [format!("**{ALL_WELL}**"), format!("<b>{ALL_WELL}</b>"), ALL_WELL.to_owned()];
    forms.iter().fold(answer.to_owned(), |rest, form| rest.replace(form, "")).trim().to_owned()
}
