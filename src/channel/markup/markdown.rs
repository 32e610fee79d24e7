//! Markdown in the few forms that chat apps can show. What has no such form stays as text, and nothing is left out.

use std::ops::Range;
use std::rc::Rc;

use pulldown_cmark::{Alignment, CodeBlockKind, Event, LinkType, Options, Parser, Tag as Md, TagEnd};

use super::document::{Document, Tag};
use super::emphasis::{self, FILLER};
use super::split::is_visible;
use super::table::{Align, Table};
use crate::channel::Segment;

const LONGEST_LANGUAGE: usize = 32;
/// Nested marks share their text, so looking at all of it for each would take quadratic time.
const LONGEST_NAME: usize = 200;
const DEEPEST_INDENT: usize = 8;
const BULLETS: [char; 3] = ['•', '◦', '▪'];

/// A link whose tag weighs more than `longest_link` is spelled out, so that it can be cut.
pub fn render(message: &[Segment], longest_link: usize) -> Document {
    let mut writer = Writer { longest_link, ..Writer::default() };
    for segment in message {
        writer.newlines = 1;
        match segment {
            Segment::Markdown(source) => writer.markdown(&emphasis::padded(source)),
            Segment::Plain(text) => writer.push(text, None),
            Segment::Code(text) => writer.push(text, Some(Tag::Pre("".into()))),
        }
    }
    writer.document
}

pub(super) fn is_dunder(source: &str) -> bool {
    source.starts_with("__")
        && source.len() <= LONGEST_NAME
        && source.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
}

#[derive(Default)]
struct Writer {
    document: Document,
    longest_link: usize,
    /// How many line ends must come before the next text.
    newlines: usize,
    /// A list item has its marker and nothing else yet, so its first block stays on that line.
    after_marker: bool,
    /// The last text was in a quote that is still open.
    quoting: bool,
    // Markdown nests these and chat apps do not, so they are depths.
    quotes: usize,
    bold: usize,
    italic: usize,
    strike: usize,
    /// Open lists, each with its next number.
    lists: Vec<Option<u64>>,
    /// Open links, each with its tag if it gets one, and the text that follows its own.
    links: Vec<(Option<Tag>, String)>,
    /// The language and text of the open code block.
    code: Option<(Rc<str>, String)>,
    table: Option<Table>,
}

impl Writer {
    fn markdown(&mut self, source: &str) {
        let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
        let (before, mut seen) = (self.document.text.len(), 0);
        for (event, Range { start, end }) in Parser::new_ext(source, options).into_offset_iter() {
            // The parser passes over link definitions and surplus table cells without an event.
            let skipped = |to: usize| source.get(seen..to).unwrap_or_default();
            match event {
                Event::End(TagEnd::TableRow) => self.surplus_cells(skipped(end)),
                Event::End(TagEnd::Item | TagEnd::List(_) | TagEnd::BlockQuote(_)) => self.definitions(skipped(end)),
                Event::End(_) => {}
                _ => self.definitions(skipped(start)),
            }
            seen = seen.max(if matches!(event, Event::Start(_)) { start } else { end });
            let emphasis = matches!(event, Event::Start(Md::Emphasis) | Event::End(TagEnd::Emphasis));
            // The stars in 2*3*4 are arithmetic.
            if emphasis && source.get(..start).is_some_and(|up_to| up_to.ends_with(|c: char| c.is_ascii_alphanumeric()))
            {
                self.write("*", None);
                continue;
            }
            if let Event::Html(html) | Event::InlineHtml(html) = &event {
                let is_a_word = source.get(..start).is_some_and(|it| it.ends_with(' '))
                    && source.get(end..).is_some_and(|it| it.starts_with([' ', '.', ',']));
                self.html(html, is_a_word);
                continue;
            }
            self.event(event, source.get(start..end).unwrap_or_default());
        }
        self.definitions(source.get(seen..).unwrap_or_default());
        // Markup with nothing in it, such as a lone "#", was probably meant as text.
        if !self.document.text[before..].chars().any(is_visible) {
            self.write(source.trim(), None);
        }
        self.after_marker = false;
    }

    /// HTML stays text, but for what models write where Markdown has no line break. `is_a_word` in "use <br> here".
    fn html(&mut self, html: &str, is_a_word: bool) {
        let name = html.trim().trim_matches(['<', '>', '/', ' ']).to_ascii_lowercase();
        let cell = self.table.as_mut().and_then(Table::last_cell).map(|cell| cell.text.is_empty());
        match (name.as_str(), cell) {
            ("br", None) if !is_a_word => self.newlines = (self.newlines + 1).min(2),
            ("br", Some(_)) => self.write("\n", None),
            ("li", Some(is_empty)) if !html.contains('/') => self.write(if is_empty { "• " } else { "\n• " }, None),
            ("li" | "ul" | "ol", Some(_)) => {}
            _ => self.write(html, None),
        }
    }

    fn event(&mut self, event: Event, source: &str) {
        match event {
            // Far more often a name in Python than bold type.
            Event::Start(Md::Strong) | Event::End(TagEnd::Strong) if is_dunder(source) => self.write("__", None),
            Event::Start(tag) => self.start(tag, source),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.write(&text, None),
            Event::Code(text) => self.write(&text, Some(Tag::Code)),
            Event::SoftBreak | Event::HardBreak => self.write("\n", None),
            Event::TaskListMarker(done) => self.write(if done { "☑ " } else { "☐ " }, None),
            Event::Rule => {
                self.block_edge();
                self.write("———", None);
                self.block_edge();
            }
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => self.write(source, None),
        }
    }

    fn start(&mut self, tag: Md, source: &str) {
        match tag {
            Md::Paragraph | Md::HtmlBlock => self.block_edge(),
            Md::Table(columns) => {
                let align = |column| match column {
                    Alignment::None | Alignment::Left => Align::Left,
                    Alignment::Center => Align::Center,
                    Alignment::Right => Align::Right,
                };
                self.block_edge();
                self.table = Some(Table { aligns: columns.into_iter().map(align).collect(), ..Table::default() });
            }
            Md::Heading { .. } => {
                self.block_edge();
                self.bold += 1;
            }
            Md::BlockQuote(_) => {
                self.block_edge();
                self.quotes += 1;
            }
            Md::CodeBlock(kind) => self.start_code(if let CodeBlockKind::Fenced(info) = &kind { info } else { "" }),
            Md::List(first) => {
                self.block_edge();
                self.lists.push(first);
            }
            Md::Item => self.start_item(),
            Md::TableHead | Md::TableRow => self.table.iter_mut().for_each(Table::add_row),
            Md::TableCell => self.table.iter_mut().for_each(Table::add_cell),
            Md::Strong => self.bold += 1,
            Md::Emphasis => self.italic += 1,
            Md::Strikethrough => self.strike += 1,
            // Apps find addresses in text by themselves, and the brackets may be part of what was meant.
            Md::Link { link_type: LinkType::Autolink | LinkType::Email, .. } => {
                self.write("<", None);
                self.links.push((None, ">".into()));
            }
            Md::Link { dest_url, title, .. } | Md::Image { dest_url, title, .. } => {
                let has_words = source.chars().take(LONGEST_NAME).take_while(|c| *c != ']').any(char::is_alphanumeric);
                self.start_link(&dest_url.replace(FILLER, ""), &title, has_words);
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Paragraph | TagEnd::HtmlBlock => self.block_edge(),
            TagEnd::Heading(_) => {
                self.bold -= 1;
                self.block_edge();
            }
            TagEnd::BlockQuote(_) => {
                self.quotes -= 1;
                self.quoting &= self.quotes > 0;
                self.block_edge();
            }
            TagEnd::CodeBlock => {
                let (language, code) = self.code.take().unwrap_or_default();
                self.code_block(&code, language);
            }
            TagEnd::Table => self.end_table(),
            TagEnd::List(_) => {
                self.lists.pop();
                self.block_edge();
            }
            TagEnd::Item => self.after_marker = false,
            TagEnd::Strong => self.bold -= 1,
            TagEnd::Emphasis => self.italic -= 1,
            TagEnd::Strikethrough => self.strike -= 1,
            TagEnd::Link | TagEnd::Image => {
                let (_, suffix) = self.links.pop().unwrap_or_default();
                self.write(&suffix, None);
            }
            _ => {}
        }
    }

    fn block_edge(&mut self) {
        if !self.after_marker {
            self.newlines = self.newlines.max(if self.lists.is_empty() { 2 } else { 1 });
        }
    }

    fn start_item(&mut self) {
        let depth = self.lists.len().saturating_sub(1);
        let indent = "   ".repeat(depth.min(DEEPEST_INDENT));
        let marker = match self.lists.last_mut() {
            Some(Some(number)) => format!("{indent}{}. ", std::mem::replace(number, *number + 1)),
            _ => format!("{indent}{} ", BULLETS[depth % BULLETS.len()]),
        };
        self.newlines = self.newlines.max(1);
        self.write(&marker, None);
        self.after_marker = true;
    }

    fn end_table(&mut self) {
        let mut table = self.table.take().unwrap_or_default();
        if let Some(columns) = table.columns() {
            let span = self.span_of(|writer| writer.code_block(&columns, "".into()));
            table.rows.iter_mut().for_each(|row| row.span = span.clone());
        } else {
            for number in 1..table.rows.len() {
                let lines = table.record(number);
                table.rows[number].span = self.span_of(|writer| writer.record(&lines));
            }
        }
        if self.quotes == 0 {
            self.document.tables.push(table);
        }
    }

    fn record(&mut self, lines: &[String]) {
        let Some((title, rest)) = lines.split_first() else { return };
        self.bold += 1;
        self.write(title, None);
        self.bold -= 1;
        rest.iter().for_each(|line| self.write(&format!("\n{line}"), None));
        self.block_edge();
    }

    /// Where the text is that `write` adds, without the blank space round it.
    fn span_of(&mut self, write: impl FnOnce(&mut Self)) -> Range<usize> {
        let before = self.document.text.len();
        write(self);
        let (end, added) = (self.document.text.len(), self.document.text[before..].trim_start());
        end - added.len()..end - added.len() + added.trim_end().len()
    }

    fn start_code(&mut self, info: &str) {
        let is_language = info.len() <= LONGEST_LANGUAGE
            && info.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+#-_.".contains(&byte));
        // Models sometimes begin the code on the line of the fence.
        self.code = Some(if is_language { (info.into(), String::new()) } else { ("".into(), format!("{info}\n")) });
    }

    fn code_block(&mut self, code: &str, language: Rc<str>) {
        self.block_edge();
        match code.trim_end() {
            "" => self.write(&language, Some(Tag::Code)),
            code => self.write(code, Some(Tag::Pre(language))),
        }
        self.block_edge();
    }

    /// An address that cannot or should not hide behind words is spelled out after them.
    fn start_link(&mut self, url: &str, title: &str, has_words: bool) {
        let tag = Tag::Link(url.into());
        let possible = has_words && self.links.is_empty() && self.table.is_none();
        let tag = (possible && is_web_address(url) && tag.weight() <= self.longest_link).then_some(tag);
        let notes = [if tag.is_some() { "" } else { url }, title];
        let suffix = notes.iter().filter(|note| !note.is_empty()).map(|note| format!(" ({note})")).collect();
        self.links.push((tag, suffix));
    }

    /// Shows lines such as `[1]: https://example.com` or `[Note]: done`.
    fn definitions(&mut self, skipped: &str) {
        if let Some(start) = skipped.find('[').filter(|_| skipped.contains("]:")) {
            self.block_edge();
            self.write(skipped[start..].trim_end(), None);
            self.block_edge();
        }
    }

    fn surplus_cells(&mut self, skipped: &str) {
        let surplus = skipped.trim_matches(|c: char| c == '|' || c.is_whitespace());
        if !surplus.is_empty() {
            self.table.iter_mut().for_each(Table::add_cell);
            self.write(surplus, None);
        }
    }

    /// Text from Markdown. `code` is the tag for text that is code.
    fn write(&mut self, text: &str, code: Option<Tag>) {
        self.push(&text.replace(FILLER, ""), code);
    }

    fn push(&mut self, text: &str, code: Option<Tag>) {
        let tags = self.tags(code);
        if let Some(cell) = self.table.as_mut().and_then(Table::last_cell) {
            return cell.push(text, &tags);
        }
        if let Some((_, collected)) = &mut self.code {
            return collected.push_str(text);
        }
        if text.is_empty() {
            return;
        }
        if !self.document.text.is_empty() {
            let present = self.document.text.bytes().rev().take(2).take_while(|byte| *byte == b'\n').count();
            let tags: &[Tag] = if self.quoting { &[Tag::Quote] } else { &[] };
            self.document.push(&"\n".repeat(self.newlines.saturating_sub(present)), tags);
        }
        self.document.push(text, &tags);
        (self.newlines, self.after_marker, self.quoting) = (0, false, self.quotes > 0);
    }

    /// In an order that Telegram allows. Code mixes with nothing but a quote, so a link wins over it, and it over styles.
    fn tags(&self, code: Option<Tag>) -> Vec<Tag> {
        let when = |depth: usize, tag: Tag| (depth > 0).then_some(tag);
        let link = self.links.first().and_then(|(tag, _)| tag.clone());
        let inner = match (link, code) {
            (None, Some(code)) => [Some(code), None, None, None],
            (link, _) => {
                [link, when(self.bold, Tag::Bold), when(self.italic, Tag::Italic), when(self.strike, Tag::Strike)]
            }
        };
        when(self.quotes, Tag::Quote).into_iter().chain(inner.into_iter().flatten()).collect()
    }
}

/// Other schemes can act inside the app, and Telegram drops a link whose host has no dot.
fn is_web_address(url: &str) -> bool {
    let host =
        ["https://", "http://"].iter().find_map(|scheme| url.strip_prefix(scheme)?.split(['/', '?', '#']).next());
    host.is_some_and(|host| host.contains('.')) && url.chars().all(is_visible)
}
