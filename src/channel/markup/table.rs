//! Tables, and their forms as text for a screen as narrow as a phone's.

use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::Document;
use crate::types::text;

/// About what a phone shows of a code block before it breaks the lines.
const WIDEST: usize = 36;
const LONGEST_HEADING: usize = 80;
const GAP: &str = " | ";

#[derive(Default)]
pub struct Table {
    pub aligns: Vec<Align>,
    /// The first is the heading.
    pub rows: Vec<Row>,
}

#[derive(Default)]
pub struct Row {
    pub cells: Vec<Document>,
    /// The stretch of the document's text that shows it. Aligned columns share one, and a heading may have none.
    pub span: Range<usize>,
}

#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Align {
    Left,
    Center,
    Right,
}

impl Table {
    pub(super) fn add_row(&mut self) {
        self.rows.push(Row::default());
    }

    pub(super) fn add_cell(&mut self) {
        self.rows.last_mut().into_iter().for_each(|row| row.cells.push(Document::default()));
    }

    pub(super) fn last_cell(&mut self) -> Option<&mut Document> {
        self.rows.last_mut()?.cells.last_mut()
    }

    /// Aligned columns with a rule under the first row, unless they would be too wide or a cell has several lines.
    pub(super) fn columns(&self) -> Option<String> {
        let cells = |column| self.rows.iter().filter_map(move |row| row.cells.get(column));
        let width = |column| cells(column).map(|cell: &Document| cell.text.width()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..self.aligns.len()).map(width).collect();
        let has_lines = self.rows.iter().skip(1).flat_map(|row| &row.cells).any(|cell| cell.text.trim().contains('\n'));
        let is_wide = widths.iter().sum::<usize>() + GAP.len() * widths.len().saturating_sub(1) > WIDEST;
        // A heading alone has no other form.
        if self.rows.len() > 1 && (is_wide || has_lines) {
            return None;
        }
        let mut text = String::new();
        for (index, row) in self.rows.iter().enumerate() {
            for (column, cell) in row.cells.iter().map(one_line).enumerate() {
                let padding = widths.get(column).map_or(0, |width| width.saturating_sub(cell.width()));
                text.extend([if column == 0 { "" } else { GAP }, &cell, &" ".repeat(padding)]);
            }
            text.truncate(text.trim_end_matches(' ').len());
            text.push('\n');
            if index == 0 {
                text += &(widths.iter().map(|width| "-".repeat(*width)).collect::<Vec<_>>().join("-+-") + "\n");
            }
        }
        Some(text)
    }

    /// A row under the heading as lines of "heading: cell". The first has every heading in full. Later ones have them
    /// short, and only where there is a cell, or a small table could become a huge text.
    pub(super) fn record(&self, number: usize) -> Vec<String> {
        let line = |(column, cell): (usize, &str)| match self.rows[0].cells.get(column).filter(|it| !it.text.is_empty())
        {
            Some(heading) if number == 1 => format!("{}: {cell}", one_line(heading)),
            Some(heading) => format!("{}: {cell}", text::line(&heading.text, LONGEST_HEADING)),
            None => cell.to_owned(),
        };
        let cells = self.rows[number].cells.iter().map(|cell| cell.text.trim()).enumerate();
        cells.filter(|(_, cell)| number == 1 || !cell.is_empty()).map(line).collect()
    }
}

fn one_line(cell: &Document) -> String {
    cell.text.trim().replace('\n', " ")
}
