//! Emphasis as it was meant. CommonMark ends none between a punctuation mark and a letter, so `**天气：**明天` would
//! keep its stars, as would much else in a script that has no spaces.

/// The parser takes it for a letter. Unicode keeps it for a program's own use, so it is in no text.
pub const FILLER: char = '\u{fdd0}';

/// With a filler inside each pair of marks on a line, where the parser needs one to see them.
pub fn padded(source: &str) -> String {
    let is_punctuation = |c: char| !c.is_alphanumeric() && !c.is_whitespace();
    let (mut open, mut fillers) = (Vec::<(&str, Option<usize>)>::new(), Vec::new());
    let mut end = 0;
    while let Some(start) = source[end..].find(['*', '~', '\n']).map(|at| end + at) {
        let mark = char::from(source.as_bytes()[start]);
        end = source.len() - source[start..].trim_start_matches(mark).len();
        let run = &source[start..end];
        let [before, after] =
            [source[..start].chars().next_back(), source[end..].chars().next()].map(|c| c.unwrap_or(' '));
        let opener = open.iter().position(|(other, _)| *other == run);
        match opener {
            _ if mark == '\n' => open.clear(),
            _ if before == '\\' || run.len() > 3 || mark == '~' && run.len() != 2 => {}
            // After these it is code or arithmetic, as in `f(**a)`.
            Some(index) if !before.is_whitespace() && !"([{=/".contains(before) => {
                fillers.extend(open[index].1);
                fillers.extend((is_punctuation(before) && after.is_alphanumeric()).then_some(start));
                open.truncate(index);
            }
            _ if !after.is_whitespace() && !before.is_ascii_alphanumeric() => {
                open.truncate(opener.unwrap_or(open.len()));
                open.push((run, (before.is_alphanumeric() && is_punctuation(after)).then_some(end)));
            }
            _ => {}
        }
    }
    fillers.sort_unstable();
    let (mut padded, mut copied) = (String::new(), 0);
    for at in fillers {
        padded += &source[std::mem::replace(&mut copied, at)..at];
        padded.push(FILLER);
    }
    padded + &source[copied..]
}
