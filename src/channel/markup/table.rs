//! Tables, for a screen as narrow as a phone's.

use unicode_width::UnicodeWidthStr;

use crate::types::text;

/// About what a phone shows of a code block before it breaks the lines.
const WIDEST: usize = 36;
const LONGEST_HEADING: usize = 80;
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

/// Each row under the heading as lines of "heading: cell". The first has every heading in full. Later ones have them
/// short, and only where there is a cell, or a small table could become a huge text.
pub fn records(rows: &[Vec<String>]) -> impl Iterator<Item = Vec<String>> {
    rows.iter().enumerate().skip(1).map(move |(number, row)| {
        let line = |(column, cell): (usize, &String)| match rows[0].get(column).filter(|heading| !heading.is_empty()) {
            Some(heading) if number == 1 => format!("{heading}: {cell}"),
            Some(heading) => format!("{}: {cell}", text::line(heading, LONGEST_HEADING)),
            None => cell.clone(),
        };
        row.iter().enumerate().filter(|(_, cell)| number == 1 || !cell.is_empty()).map(line).collect()
    })
}
