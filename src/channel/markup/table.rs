//! Tables, for a screen as narrow as a phone's.

use unicode_width::UnicodeWidthStr;

/// About what a phone shows of a code block before it breaks the lines.
const WIDEST: usize = 36;
const GAP: &str = " | ";

/// Aligned columns with a rule under the first row, unless they would be too wide.
pub fn columns(rows: &[Vec<String>]) -> Option<String> {
    let count = rows.first().map_or(0, Vec::len);
    let width = |column| rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.width()).max();
    let widths: Vec<usize> = (0..count).map(|column| width(column).unwrap_or(0)).collect();
    // A heading alone has no other form.
    if rows.len() > 1 && widths.iter().sum::<usize>() + GAP.len() * count.saturating_sub(1) > WIDEST {
        return None;
    }
    let mut text = String::new();
    for (index, row) in rows.iter().enumerate() {
        for (column, cell) in row.iter().enumerate() {
            let padding = widths.get(column).map_or(0, |width| width.saturating_sub(cell.width()));
            text.extend([if column == 0 { "" } else { GAP }, cell, &" ".repeat(padding)]);
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
        if index == 0 {
            text += &(widths.iter().map(|width| "-".repeat(*width)).collect::<Vec<_>>().join("-+-") + "\n");
        }
    }
    Some(text)
}

/// Each row under the heading as lines of "heading: cell".
pub fn records(rows: &[Vec<String>]) -> impl Iterator<Item = Vec<String>> {
    let line = |(column, cell): (usize, &String)| match rows[0].get(column).filter(|heading| !heading.is_empty()) {
        Some(heading) => format!("{heading}: {cell}"),
        None => cell.clone(),
    };
    rows.iter().skip(1).map(move |row| row.iter().enumerate().map(line).collect())
}
