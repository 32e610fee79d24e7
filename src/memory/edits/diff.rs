//! How two versions of a text differ.

use crate::memory::disk::hash;

/// The lines of `text` that `other` lacks, without the blank ones.
pub fn only_in<'a>(text: &'a str, other: &str) -> Vec<&'a str> {
    let mut others: Vec<u64> = other.lines().map(|line| hash(line.as_bytes())).collect();
    others.sort_unstable();
    let lacking = |line: &&str| !line.trim().is_empty() && others.binary_search(&hash(line.as_bytes())).is_err();
    text.lines().filter(lacking).collect()
}

/// Takes the change from `before` to `after` out of `now`, and keeps what was done since. `None` unless the changed
/// lines stand in exactly one place, as they were left.
pub fn revert(before: &str, after: &str, now: &str) -> Option<String> {
    let [before, after, now] = [before, after, now].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let same = |one: &str, other: &str| one.trim_end_matches(['\r', '\n']) == other.trim_end_matches(['\r', '\n']);
    let start = before.iter().zip(&after).take_while(|(one, other)| same(one, other)).count();
    let ends = before[start..].iter().rev().zip(after[start..].iter().rev());
    let end = ends.take_while(|(one, other)| same(one, other)).count();
    // The change is sought with a line of context on each side, then on one, then bare.
    let at = [(1, 1), (1, 0), (0, 1), (0, 0)].into_iter().find_map(|(above, below)| {
        let sought = after.get(start.checked_sub(above)?..after.len() - end.checked_sub(below)?)?;
        let matches = |lines: &[&str]| lines.iter().zip(sought).all(|(one, other)| same(one, other));
        let mut places = now.windows(sought.len().max(1)).enumerate().filter(|(_, lines)| matches(lines));
        let (at, _) = places.next()?;
        (!sought.is_empty() && places.next().is_none()).then_some(at + above)
    })?;
    let mut text = String::new();
    let parts = [&now[..at], &before[start..before.len() - end], &now[at + after.len() - end - start..]];
    for line in parts.into_iter().flatten() {
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text.push_str(line);
    }
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_taken_out_from_among_later_ones() {
        for (before, after, now, reverted) in [
            ("a\n", "a\nb\n", "a\nb\nc\n", Some("a\nc\n")),
            ("a", "a\nb", "a\nb\nc", Some("a\nc")),
            ("", "b\n", "a\nb\nc\n", Some("a\nc\n")),
            ("a\nb\nc\n", "a\nc\n", "z\na\nc\nd\n", Some("z\na\nb\nc\nd\n")),
            ("a\nb", "a\nB", "a\nB\nc", Some("a\nb\nc")),
            ("a\nb\n", "a\nx\nb\n", "x\na\nx\nb\n", Some("x\na\nb\n")),
            ("a\n", "a\nb\n", "a\nB\n", None),
            ("", "b\n", "b\nb\n", None),
            ("a\n", "", "c\n", None),
        ] {
            assert_eq!(revert(before, after, now).as_deref(), reverted, "{before:?} {after:?} {now:?}");
        }
    }
}
