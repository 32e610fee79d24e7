//! What a watcher reports of its output.

use std::collections::HashMap;

use crate::types::text;

/// A finding fits one chat message.
pub const FINDING_BYTES: usize = 3000;
/// Of a long line, this much is shown on each side of a change.
const CONTEXT_BYTES: usize = 100;

/// All of `new` if that fits, and else how it differs from `old`.
pub fn of(old: Option<&str>, new: &str) -> String {
    let Some(old) = old.filter(|old| new.len() > FINDING_BYTES && *old != new) else {
        return text::clip(new, FINDING_BYTES);
    };
    let [old, new] = without_common_ends(old, new);
    let (mut gone, mut added) = (lines_only_in(old, new), lines_only_in(new, old));
    if gone.is_empty() && added.is_empty() {
        // Only their order has changed.
        (gone, added) = (old.lines().collect(), new.lines().collect());
    }
    let part = |title: &str, lines: Vec<&str>, room| {
        if lines.is_empty() { String::new() } else { format!("\n{title}\n{}", text::clip(&lines.join("\n"), room)) }
    };
    let before = part("Before:", gone, FINDING_BYTES / 3);
    let now = part("Now:", added, FINDING_BYTES - 100 - before.len());
    format!("The output is long, so this is only what changed.{before}{now}")
}

/// Each keeps the rest of its first and last line, as far as that is near.
fn without_common_ends<'a>(old: &'a str, new: &'a str) -> [&'a str; 2] {
    let same = old.floor_char_boundary(old.bytes().zip(new.bytes()).take_while(|(one, other)| one == other).count());
    let start = same - text::tail(&old[..same], CONTEXT_BYTES).rsplit('\n').next().map_or(0, str::len);
    let ends = old[same..].bytes().rev().zip(new[same..].bytes().rev());
    let end = text::tail(old, ends.take_while(|(one, other)| one == other).count());
    let cut = end.len() - text::head(end, CONTEXT_BYTES).split('\n').next().map_or(0, str::len);
    [old, new].map(|text| &text[start..text.len() - cut])
}

/// In time that follows their length, which a true diff does not.
fn lines_only_in<'a>(text: &'a str, other: &str) -> Vec<&'a str> {
    let mut unmatched = HashMap::<&str, usize>::new();
    other.lines().for_each(|line| *unmatched.entry(line).or_default() += 1);
    let is_own = |line: &&str| unmatched.get_mut(*line).filter(|left| **left > 0).map(|left| *left -= 1).is_none();
    text.lines().filter(is_own).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_anywhere_is_shown_within_the_bound() {
        let mut rng = fastrand::Rng::with_seed(61);
        for _ in 0..300 {
            let letters = &['語', '誤', 'é', 'a', ' ', '\n'][..rng.usize(2..7)];
            let mut some =
                |most| (0..rng.usize(..most)).map(|_| letters[rng.usize(..letters.len())]).collect::<String>();
            let (start, was, is, end) = (some(3000), some(5), some(5), some(3000));
            let finding = of(Some(&format!("{start}{was}{end}")), &format!("{start}{is}NEW{end}"));
            assert!(finding.contains("NEW") && finding.len() <= FINDING_BYTES, "{finding}");
            assert!(of(Some(&start), &end).len() <= FINDING_BYTES);
        }
    }
}
