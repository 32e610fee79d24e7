//! The numbers of a list's items and the columns of a table's cells, as a browser counts them.

use super::html::Tag;

/// A merged cell's value is given once, or it would be counted twice.
pub const MERGED_LEFT: &str = "(merged left)";
pub const MERGED_UP: &str = "(merged up)";
const MOST_COLUMNS: usize = 256;
const ROMAN: [&str; 13] = ["M", "CM", "D", "CD", "C", "XC", "L", "XL", "X", "IX", "V", "IV", "I"];
const WORTH: [i32; 13] = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];

pub struct List {
    /// `None` for bullets, and for a count down from a length that is not known yet.
    next: Option<i32>,
    step: i32,
    /// How the first is written: 1, a, A, i or I.
    kind: char,
    is_ordered: bool,
}

impl List {
    pub fn new(tag: &Tag) -> Self {
        let (is_ordered, is_reversed, style) = (tag.name == "ol", tag.get("reversed").is_some(), tag.style());
        let styles = [("lower-alpha", 'a'), ("lower-latin", 'a'), ("upper-alpha", 'A'), ("upper-latin", 'A')];
        let mut styles = styles.into_iter().chain([("lower-roman", 'i'), ("upper-roman", 'I')]);
        let styled = styles.find(|(name, _)| style.contains(name)).map(|(_, kind)| kind);
        let kind = styled.or_else(|| tag.get("type")?.chars().next()).unwrap_or('1');
        let next = number(tag, "start").or((!is_reversed).then_some(1));
        Self { next, step: if is_reversed { -1 } else { 1 }, kind, is_ordered }
    }

    pub fn marker(&mut self, item: &Tag) -> Option<String> {
        let mut number = number(item, "value").or(self.next).filter(|_| self.is_ordered)?;
        self.next = Some(number.saturating_add(self.step));
        let mut text = String::new();
        match (self.kind, number) {
            ('a' | 'A', 1..) => {
                while number > 0 {
                    text.insert(0, char::from(b'A' + ((number - 1) % 26) as u8));
                    number = (number - 1) / 26;
                }
            }
            ('i' | 'I', 1..4000) => {
                for (letters, worth) in ROMAN.iter().zip(WORTH) {
                    text += &letters.repeat((number / worth) as usize);
                    number %= worth;
                }
            }
            _ => text = number.to_string(),
        }
        Some(if self.kind.is_lowercase() { text.to_lowercase() } else { text } + ". ")
    }
}

#[derive(Default)]
pub struct Columns {
    /// How many are filled in this row.
    filled: usize,
    widest: usize,
    /// For each column, how many rows its last cell still covers, with this one.
    covered: Vec<usize>,
}

impl Columns {
    pub fn is_row_empty(&self) -> bool {
        self.filled == 0
    }

    /// Passes the columns that cells above reach down into, and says how many they are.
    pub fn pass_covered(&mut self) -> usize {
        let count = self.covered.iter().skip(self.filled).take_while(|rows| **rows > 0).count();
        self.filled += count;
        count
    }

    /// Says how many more columns than one the cell takes.
    pub fn place(&mut self, cell: &Tag) -> usize {
        let span = |name| number(cell, name).and_then(|count| usize::try_from(count).ok()).unwrap_or(1);
        // `colspan=100` is a way to say "to the end".
        let room = if self.widest > self.filled && span("colspan") > 20 { self.widest - self.filled } else { 50 };
        let (columns, rows) = (span("colspan").clamp(1, room), span("rowspan").wrapping_sub(1).saturating_add(1));
        let (from, to) = (self.filled.min(MOST_COLUMNS), (self.filled + columns).min(MOST_COLUMNS));
        self.covered.resize(to.max(self.covered.len()), 0);
        self.covered[from..to].fill(rows);
        self.filled += columns;
        columns - 1
    }

    /// Says how many columns it had.
    pub fn end_row(&mut self) -> usize {
        self.covered.iter_mut().for_each(|rows| *rows = rows.saturating_sub(1));
        self.widest = self.widest.max(self.filled);
        std::mem::take(&mut self.filled).min(MOST_COLUMNS)
    }

    /// No cell reaches from the head into the body.
    pub fn end_group(&mut self) {
        self.covered.clear();
    }
}

fn number(tag: &Tag, name: &str) -> Option<i32> {
    tag.get(name)?.trim().parse().ok()
}
