//! A page's main content as Markdown, in one pass with no tree: the page's own marks say what is content and what is
//! furniture.

use std::io::Read;
use std::ops::ControlFlow;

use super::Url;
use super::html::{self, Tag, Token, VOID, is_one_of};
use super::markdown::{Gap, Writer};
use super::notation::Notation;
use super::numbering::{Columns, List, MERGED_LEFT, MERGED_UP};
use super::window::Window;
use crate::types::text;

const DEEPEST: usize = 256;
/// Text before the main element is dropped, if there are no more characters of it than this.
const MOST_BEFORE_MAIN: usize = 200_000;
const LONGEST_TITLE: usize = 200;

const BLOCKS: &str = "address article aside body caption center dd details dialog div dl dt fieldset figcaption figure \
    footer form header legend main nav section summary";
/// These end an open paragraph, and have no place in a table of data.
const STRUCTURE: &str = "h1 h2 h3 h4 h5 h6 pre table blockquote";
const INVISIBLE: &str = "template svg canvas select datalist annotation annotation-xml";
const FURNITURE: &str = "nav aside footer dialog button";
const FURNITURE_ROLES: &str =
    "navigation banner contentinfo complementary search dialog alertdialog menu menubar toolbar";
const FURNITURE_CLASSES: &str = "nav navbar navbox navheader navfooter sidebar breadcrumb breadcrumbs footer site-footer \
    site-header cookie-banner cookie-notice advert advertisement ads share-buttons social-share headerlink \
    mw-editsection skip-link";
/// Elsewhere than on a link, such text says what sight would: the slash of a fraction, or which price is the old one.
const FOR_SCREEN_READERS: &str = "sr-only visually-hidden";
const STRUCK_CLASSES: &str = "line-through text-decoration-line-through strike strikethrough strike-through \
    old-price price-old was-price price-was compare-at-price";

/// What an open element is doing to the text inside it.
enum Role {
    Plain,
    Block(Gap),
    Dropped,
    Title,
    /// With its closing mark.
    Inline(String),
    Heading,
    Code,
    Indent(Gap),
    List(List),
    Table(Table),
    Row,
    /// With the number of further columns that it takes.
    Cell(usize),
}

#[derive(Default)]
struct Table {
    /// It only arranges the page.
    is_layout: bool,
    has_header: bool,
    columns: Columns,
}

struct Element {
    name: String,
    role: Role,
    is_main: bool,
    is_struck: bool,
}

struct Page {
    base: Url,
    /// Whether to keep the addresses of links and pictures.
    links: bool,
    open: Vec<Element>,
    out: Writer,
    title: String,
    found_main: bool,
}

/// Returns the title too. It stops reading once nothing could change the window.
pub fn convert(source: &mut dyn Read, base: Url, links: bool, window: Window) -> (String, Window) {
    let (out, title) = (Writer::new(window), String::new());
    let mut page = Page { base, links, open: Vec::new(), out, title, found_main: false };
    let mut notation = Notation::default();
    html::tokenize(source, &mut |token| {
        notation.feed(token, &mut |token| page.take(token));
        let is_settled = page.out.window.is_full() && (page.found_main || page.out.window.seen() > MOST_BEFORE_MAIN);
        if is_settled { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    notation.finish(&mut |token| page.take(token));
    page.close_from(0);
    (page.title.split_whitespace().collect::<Vec<_>>().join(" "), page.out.window)
}

impl Page {
    fn take(&mut self, token: Token) {
        match token {
            Token::Start(tag) => self.start(&tag),
            Token::End(name) => self.end(&name, ""),
            Token::Text(text) => self.text(&text),
        }
    }

    fn start(&mut self, tag: &Tag) {
        let name = tag.name.as_str();
        // Past this depth a page is only words and lines.
        if self.open.len() == DEEPEST {
            return self.out.gap(if matches!(name, "p" | "br" | "li" | "tr" | "div") { Gap::Line } else { Gap::None });
        }
        self.end_implied(name);
        let is_main = name == "main" || tag.get("role") == Some("main") || tag.get("id") == Some("main-content");
        let dropped = match self.open.as_slice() {
            // A formula is often hidden, alone or in a wrapper, beside a picture of it.
            [.., outer, wrapper] if name == "math" && is_one_of(&wrapper.name, "span div") => {
                matches!(outer.role, Role::Dropped)
            }
            [_] | [] if name == "math" => false,
            _ if name == "math" => self.is_dropping(),
            _ => is_invisible(tag) || !is_main && (self.is_dropping() || self.is_furniture(tag)),
        };
        if is_one_of(name, VOID) {
            if !dropped {
                self.void(tag);
            }
        } else if !tag.self_closing {
            let role = if dropped { Role::Dropped } else { self.enter(tag) };
            let is_struck = !dropped && is_struck(tag) && !self.open.iter().any(|open| open.is_struck);
            if is_struck {
                self.out.open("~~");
            }
            self.open.push(Element { name: name.to_owned(), role, is_main, is_struck });
        }
    }

    /// HTML lets these end tags be left out.
    fn end_implied(&mut self, starting: &str) {
        match starting {
            "li" => self.end("li", "ul ol menu"),
            "dt" | "dd" => self.end("dt dd", "dl"),
            "tr" => self.end("tr", "table"),
            "td" | "th" => self.end("td th", "table"),
            "tbody" | "tfoot" => {
                self.end("tr", "table");
                self.table().into_iter().for_each(|table| table.columns.end_group());
            }
            "a" => self.end("a", "table"),
            _ if [BLOCKS, STRUCTURE, "p ul ol"].iter().any(|names| is_one_of(starting, names)) => {
                self.end("p", "table")
            }
            _ => {}
        }
    }

    /// Closes the innermost element with one of these names, unless one of `walls` is nearer.
    fn end(&mut self, names: &str, walls: &str) {
        let nearest = self.open.iter().rposition(|open| is_one_of(&open.name, names) || is_one_of(&open.name, walls));
        if let Some(at) = nearest.filter(|at| is_one_of(&self.open[*at].name, names)) {
            self.close_from(at);
        }
    }

    fn close_from(&mut self, depth: usize) {
        while self.open.len() > depth
            && let Some(element) = self.open.pop()
        {
            if element.is_struck {
                self.out.close("~~");
            }
            self.leave(element.role);
        }
    }

    fn is_furniture(&self, tag: &Tag) -> bool {
        let in_content = || self.open.iter().any(|open| open.is_main || open.name == "article");
        let is_footnote = tag.classes().chain(tag.get("role")).any(|class| class.contains("footnote"));
        let marked = is_one_of(&tag.name, FURNITURE) && !is_footnote
            || tag.name == "a" && tag.has_class(FOR_SCREEN_READERS)
            || tag.name == "header" && !in_content()
            || tag.get("role").is_some_and(|role| is_one_of(role, FURNITURE_ROLES))
            || tag
                .classes()
                .chain(tag.get("id").filter(|_| !in_content()))
                .any(|word| is_one_of(word, FURNITURE_CLASSES));
        marked && !is_one_of(&tag.name, "html body")
    }

    fn is_dropping(&self) -> bool {
        self.open.last().is_some_and(|open| matches!(open.role, Role::Dropped))
    }

    fn is_in(&self, wanted: &dyn Fn(&Role) -> bool) -> bool {
        self.open.iter().any(|open| wanted(&open.role))
    }

    fn table(&mut self) -> Option<&mut Table> {
        self.open
            .iter_mut()
            .rev()
            .find_map(|open| if let Role::Table(table) = &mut open.role { Some(table) } else { None })
    }

    fn in_data_table(&mut self) -> bool {
        self.table().is_some_and(|table| !table.is_layout)
    }

    /// A table's cell, a heading and a link must each stay on one line.
    fn is_one_line(&mut self) -> bool {
        let in_words = self.is_in(&|role| matches!(role, Role::Heading | Role::Inline(_))) && !self.out.is_waiting();
        in_words || self.in_cell()
    }

    fn in_cell(&mut self) -> bool {
        self.in_data_table() && self.is_in(&|role| matches!(role, Role::Cell(_)))
    }

    fn gap(&mut self, gap: Gap) {
        let gap = if self.is_one_line() { Gap::Parting } else { gap };
        self.out.gap(gap);
    }

    fn enter(&mut self, tag: &Tag) -> Role {
        let name = tag.name.as_str();
        if self.is_in(&|role| matches!(role, Role::Code)) {
            return Role::Plain;
        }
        if is_one_of(name, STRUCTURE)
            && let Some(table) = self.table()
        {
            table.is_layout = true;
        }
        match name {
            "title" => Role::Title,
            "a" => {
                let address = tag.get("href").filter(|link| !link.starts_with('#')).and_then(|link| self.address(link));
                address.map_or(Role::Plain, |address| self.inline("[", format!("]({address})")))
            }
            "b" | "strong" => self.inline("**", "**".to_owned()),
            "i" | "em" => self.inline("*", "*".to_owned()),
            "code" | "kbd" | "samp" | "tt" => self.inline("`", "`".to_owned()),
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" if self.is_one_line() || self.out.is_waiting() => {
                self.block(Gap::Paragraph)
            }
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => {
                self.out.gap(Gap::Paragraph);
                self.out.open(&format!("{} ", "#".repeat(name[1..].parse().unwrap_or(1))));
                Role::Heading
            }
            "pre" => {
                self.out.gap(Gap::Paragraph);
                self.out.open("```\n");
                Role::Code
            }
            "blockquote" => self.indent(Gap::Paragraph, "> ", "> "),
            "ul" | "ol" | "menu" => {
                self.gap(self.around_list());
                Role::List(List::new(tag))
            }
            "li" => self.item(tag),
            "table" => {
                self.out.gap(Gap::Paragraph);
                Role::Table(Table { is_layout: tag.get("role") == Some("presentation"), ..Table::default() })
            }
            "tr" => Role::Row,
            "td" | "th" => self.cell(tag),
            "p" => self.block(Gap::Paragraph),
            _ if is_one_of(name, BLOCKS) => {
                self.block(if is_one_of(name, "div dd") { Gap::Line } else { Gap::Paragraph })
            }
            _ => Role::Plain,
        }
    }

    fn leave(&mut self, role: Role) {
        match role {
            Role::Plain | Role::Dropped | Role::Title => {}
            Role::Block(gap) => self.gap(gap),
            Role::Inline(mark) => drop(self.out.close(&mark)),
            Role::Heading => {
                self.out.close("");
                self.out.gap(Gap::Paragraph);
            }
            Role::Code => {
                if self.out.close("") {
                    self.out.exact_gap(Gap::Line);
                    self.out.put("```");
                }
                self.out.gap(Gap::Paragraph);
            }
            Role::Indent(gap) => {
                self.out.outdent();
                self.out.exact_gap(gap);
            }
            Role::List(_) => self.gap(self.around_list()),
            Role::Table(_) => self.out.gap(Gap::Paragraph),
            Role::Row => self.end_row(),
            Role::Cell(further) if self.in_data_table() && self.is_showing() => {
                self.out.exact_gap(Gap::Space);
                self.out.put("|");
                self.merged(MERGED_LEFT, further);
            }
            Role::Cell(_) => self.out.gap(Gap::Parting),
        }
    }

    fn block(&mut self, gap: Gap) -> Role {
        self.gap(gap);
        Role::Block(gap)
    }

    /// Marks inside code would be taken for code, and one inside its own kind would end it.
    fn inline(&mut self, opening: &str, closing: String) -> Role {
        if self.is_in(&|role| matches!(role, Role::Inline(mark) if mark == "`" || *mark == closing)) {
            return Role::Plain;
        }
        self.out.open(opening);
        Role::Inline(closing)
    }

    fn indent(&mut self, gap: Gap, first: &str, later: &str) -> Role {
        if self.is_one_line() {
            return self.block(gap);
        }
        self.out.gap(gap);
        self.out.indent(first.to_owned(), later.to_owned());
        Role::Indent(gap)
    }

    fn around_list(&self) -> Gap {
        if self.is_in(&|role| matches!(role, Role::List(_))) { Gap::Line } else { Gap::Paragraph }
    }

    fn item(&mut self, tag: &Tag) -> Role {
        let list = self
            .open
            .iter_mut()
            .rev()
            .find_map(|open| if let Role::List(list) = &mut open.role { Some(list) } else { None });
        let number = list.and_then(|list| list.marker(tag));
        let marker = number.as_deref().unwrap_or("- ");
        let role = self.indent(Gap::Line, marker, &" ".repeat(marker.len()));
        if let (Role::Block(_), Some(number)) = (&role, &number) {
            self.text(number);
        }
        role
    }

    /// Those of the table that is being written.
    fn columns(&mut self) -> Option<&mut Columns> {
        let showing = self.is_showing();
        self.table().filter(|table| !table.is_layout && showing).map(|table| &mut table.columns)
    }

    fn cell(&mut self, tag: &Tag) -> Role {
        let place = |columns: &mut Columns| (columns.is_row_empty(), columns.pass_covered(), columns.place(tag));
        let (is_first, covered, further) = self.columns().map(place).unwrap_or_default();
        if is_first {
            self.out.put("|");
        }
        self.merged(MERGED_UP, covered);
        self.out.gap(Gap::Space);
        Role::Cell(further)
    }

    fn merged(&mut self, mark: &str, count: usize) {
        for _ in 0..count {
            self.out.exact_gap(Gap::Space);
            self.out.put(&format!("{mark} |"));
        }
    }

    fn end_row(&mut self) {
        let covered = self.columns().filter(|columns| !columns.is_row_empty()).map_or(0, Columns::pass_covered);
        self.merged(MERGED_UP, covered);
        let Some(table) = self.table() else { return };
        let cells = table.columns.end_row();
        if cells > 0 && !table.is_layout && !std::mem::replace(&mut table.has_header, true) {
            self.out.gap(Gap::Line);
            self.out.put(&format!("|{}", " --- |".repeat(cells)));
        }
        self.out.gap(Gap::Line);
    }

    fn void(&mut self, tag: &Tag) {
        match tag.name.as_str() {
            "br" if self.is_in(&|role| matches!(role, Role::Code)) => self.text("\n"),
            "br" => self.gap(Gap::Line),
            "hr" => self.gap(Gap::Paragraph),
            "base" => self.base = tag.get("href").and_then(|link| self.base.join(link)).unwrap_or(self.base.clone()),
            "img" => {
                let Some(alt) = tag.get("alt").map(str::trim).filter(|alt| !alt.is_empty()) else { return };
                let address = tag.get("src").and_then(|link| self.address(link));
                self.text(&address.map_or(alt.to_owned(), |address| format!("![{alt}]({address})")));
            }
            _ => {}
        }
    }

    fn address(&self, link: &str) -> Option<String> {
        let address =
            if link.starts_with("mailto:") { Some(link.to_owned()) } else { Some(self.base.join(link)?.to_string()) };
        Some(address.filter(|_| self.links)?.replace('(', "%28").replace(')', "%29"))
    }

    fn is_showing(&self) -> bool {
        !self.is_dropping() && (!self.found_main || self.open.iter().any(|open| open.is_main))
    }

    fn text(&mut self, text: &str) {
        if self.open.last().is_some_and(|open| matches!(open.role, Role::Title)) {
            self.title += text::head(text, LONGEST_TITLE.saturating_sub(self.title.len()));
            return;
        }
        if !self.is_showing() {
            return;
        }
        // An empty main element, as a script would fill, must not cost the rest of the page.
        let begins_main = !self.found_main && !text.trim().is_empty() && self.open.iter().any(|open| open.is_main);
        if begins_main && self.out.window.seen() <= MOST_BEFORE_MAIN {
            self.found_main = true;
            self.out.restart();
        }
        if self.is_in(&|role| matches!(role, Role::Code)) {
            self.out.verbatim(text);
        } else if self.in_cell() {
            self.out.words(&text.replace('|', "\\|"));
        } else {
            self.out.words(text);
        }
    }
}

fn is_invisible(tag: &Tag) -> bool {
    // A page may hide all of itself until its script has run.
    is_one_of(&tag.name, INVISIBLE) || tag.is_hidden() && !is_one_of(&tag.name, "html body")
}

fn is_struck(tag: &Tag) -> bool {
    let is_styled = tag.style().contains("line-through") || tag.has_class(STRUCK_CLASSES);
    is_one_of(&tag.name, "s del strike")
        || (is_styled || tag.get("data-a-strike") == Some("true")) && !is_one_of(&tag.name, "body table tbody tr")
}

#[cfg(test)]
mod tests {
    use super::super::window::Span;
    use super::*;

    fn read(html: &str, offset: usize, chars: usize) -> (String, Option<usize>) {
        let (base, window) =
            (Url::parse("http://a.example/b/c").unwrap(), Window::new(Span { offset, chars, bytes: chars * 4 }));
        convert(&mut html.as_bytes(), base, true, window).1.finish()
    }

    #[test]
    fn html_becomes_markdown() {
        for (html, markdown) in [
            ("<h2>A <em>b</em></h2>c<b> d </b>e<i></i><p>f<br>g", "## A *b*\n\nc **d** e\n\nf\ng"),
            (
                "<a href='../x?a=1&b=2&amp;c'>y</a> <a href=#z>z</a> <a href=javascript:f()>j</a>",
                "[y](http://a.example/x?a=1&b=2&c) z j",
            ),
            ("<ol start=9><li><p>a<ul><li>b<li>c</ul><li>d</ol>e", "9. a\n\n   - b\n   - c\n10. d\n\ne"),
            (
                "a<blockquote><p>b<pre>\n x &lt; <b>y</b>\n\nz\n</pre></blockquote>",
                "a\n\n> b\n>\n> ```\n>  x < y\n>\n> z\n> ```",
            ),
            ("<table><tr><th>a<th>b<tr><td><p>1|2<td></table>c", "| a | b |\n| --- | --- |\n| 1\\|2 | |\n\nc"),
            ("&eacute;&#x41;&#150;&bogus; a & b < c&nbsp", "éA–&bogus; a & b < c"),
            ("a<script>'</p><!--'</SCRIPT ><!-- <p> -- --><style>x</style>b<p hidden>c<p>d", "ab\n\nd"),
            ("<title>t</title>menu<div class=sidebar><main><h1>a</h1><nav>b</nav></main></div>foot", "# a"),
            ("<header>a</header><main></main><article><header>b</header></article><footer>c", "b"),
            (
                "<img alt='a b' src=p.png><img src=q.png><svg><path/><text>x</text></svg>",
                "![a b](http://a.example/b/p.png)",
            ),
        ] {
            assert_eq!(read(html, 0, 999).0, markdown, "{html}");
        }
    }

    #[test]
    fn the_windows_of_any_tag_soup_join_up_to_the_whole() {
        let names: Vec<_> =
            "p a b pre ol li table tr td h1 main nav blockquote title code script br".split(' ').collect();
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..300 {
            let piece = |_| match (random.u8(..6), random.choice(&names).unwrap()) {
                (0 | 1, name) => format!("<{name} href=x>"),
                (2, name) => format!("</{name}>"),
                (3, _) => {
                    random.choice(["<", "&", "&#", "<!--", "-->", "<a b='", "'", "=", "\n", "</"]).unwrap().to_owned()
                }
                _ => "é word ".to_owned(),
            };
            let html: String = (0..60).map(piece).collect();
            let (mut joined, mut offset) = (String::new(), Some(0));
            while let Some(at) = offset {
                let (text, next) = read(&html, at, 50);
                (joined, offset) = (joined + &text, next);
            }
            assert_eq!(joined, read(&html, 0, 99_999).0, "{html}");
        }
    }
}
