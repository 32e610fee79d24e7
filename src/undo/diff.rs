//! How two versions of a text differ.

use std::time::{Duration, Instant};

use similar::algorithms::{Capture, Replace, myers};
use similar::{DiffOp, DiffTag};

/// After this, what is left counts as changed all through.
const PATIENCE: Duration = Duration::from_secs(2);

/// Lines are compared without their endings.
pub fn diff(old: &str, new: &str) -> Vec<DiffOp> {
    let [old, new] = [old, new].map(|text| text.lines().collect::<Vec<_>>());
    let mut steps = Replace::new(Capture::new());
    let deadline = Some(Instant::now() + PATIENCE);
    let Ok(()) = myers::diff_deadline(&mut steps, &old, 0..old.len(), &new, 0..new.len(), deadline);
    steps.into_inner().into_ops()
}

/// The lines that were removed and those that were added, without the blank ones.
pub fn changed_lines<'a>(before: &'a str, after: &'a str) -> [Vec<&'a str>; 2] {
    let steps = diff(before, after);
    let pick = |text: &'a str, range: fn(&DiffOp) -> std::ops::Range<usize>| {
        let lines: Vec<_> = text.lines().collect();
        let changed = steps.iter().filter(|step| step.tag() != DiffTag::Equal).flat_map(range);
        changed.map(|at| lines[at]).filter(|line| !line.trim().is_empty()).collect()
    };
    [pick(before, DiffOp::old_range), pick(after, DiffOp::new_range)]
}

/// Takes the change from `before` to `after` out of `now`, and keeps what was done since. `None` if that touched the
/// changed lines.
pub fn revert(before: &str, after: &str, now: &str) -> Option<String> {
    let mut kept = diff(after, now);
    kept.retain(|step| step.tag() == DiffTag::Equal);
    let [old, present] = [before, now].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let (mut lines, mut done) = (Vec::<&str>::new(), 0);
    for step in diff(after, before).iter().filter(|step| step.tag() != DiffTag::Equal) {
        // The lines stand in a stretch that is as it was left. Lines that were removed go back in one, or beside it.
        let changed = step.old_range();
        let stretch = kept.get(kept.partition_point(|stretch| stretch.old_range().end < changed.end))?;
        let at = stretch.new_range().start + changed.start.checked_sub(stretch.old_range().start)?;
        lines.extend(present.get(done..at)?.iter().chain(&old[step.new_range()]));
        done = at + changed.len();
    }
    let mut text = String::new();
    for line in lines.iter().chain(&present[done..]) {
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
    fn a_line_that_is_there_already_counts_when_it_is_added_again() {
        assert_eq!(changed_lines("milk\neggs\n", "milk\n\nmilk\n"), [["eggs"], ["milk"]]);
    }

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
            ("", "b\n", "b\nb\n", Some("b\n")),
            ("a\nb\nc\nd\ne\n", "A\nb\nc\nd\nE\n", "A\nb\nx\nd\nE\nf\n", Some("a\nb\nx\nd\ne\nf\n")),
            ("a\nb\nc\n", "A\nb\nC\n", "A\nb\nx\n", None),
            ("a\n", "a\nb\nc\n", "a\nb\nx\nc\n", None),
            ("a\n", "", "c\n", None),
        ] {
            assert_eq!(revert(before, after, now).as_deref(), reverted, "{before:?} {after:?} {now:?}");
        }
    }
}
