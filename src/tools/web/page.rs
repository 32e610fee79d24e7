//! A page's main content as Markdown, in one pass with no tree: the page's own marks say what is content and what is
//! furniture.

use std::io::Read;
use std::ops::ControlFlow;

use super::Url;
use super::html::{self, Tag, Token, is_one_of};
use super::markdown::{Gap, Writer};
use super::window::Window;
use crate::types::text;

const DEEPEST: usize = 256;
/// Text before the main element is dropped, if there are no more characters of it than this.
const MOST_BEFORE_MAIN: usize = 200_000;
const LONGEST_TITLE: usize = 200;

const VOID: &str = "area base br col embed hr img input link meta param source track wbr";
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
    mw-editsection skip-link sr-only visually-hidden";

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
    /// With the next item's number.
    List(Option<u32>),
    Table(Table),
    Row,
    Cell,
}

#[derive(Default)]
struct Table {
    /// It only arranges the page.
    is_layout: bool,
    has_header: bool,
    cells: usize,
}

struct Element {
    name: String,
    role: Role,
    is_main: bool,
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
    html::tokenize(source, &mut |token| {
        match token {
            Token::Start(tag) => page.start(&tag),
            Token::End(name) => page.end(&name, ""),
            Token::Text(text) => page.text(&text),
        }
        let is_settled = page.out.window.is_full() && (page.found_main || page.out.window.seen() > MOST_BEFORE_MAIN);
        if is_settled { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    page.close_from(0);
    (page.title.split_whitespace().collect::<Vec<_>>().join(" "), page.out.window)
}

impl Page {
    fn start(&mut self, tag: &Tag) {
        let name = tag.name.as_str();
        // Past this depth a page is only words and lines.
        if self.open.len() == DEEPEST {
            return self.out.gap(if matches!(name, "p" | "br" | "li" | "tr" | "div") { Gap::Line } else { Gap::None });
        }
        self.end_implied(name);
        let is_main = name == "main" || tag.get("role") == Some("main") || tag.get("id") == Some("main-content");
        let dropped = is_invisible(tag) || !is_main && (self.is_dropping() || self.is_furniture(tag));
        if is_one_of(name, VOID) {
            if !dropped {
                self.void(tag);
            }
        } else if !tag.self_closing {
            let role = if dropped { Role::Dropped } else { self.enter(tag) };
            self.open.push(Element { name: name.to_owned(), role, is_main });
        }
    }

    /// HTML lets these end tags be left out.
    fn end_implied(&mut self, starting: &str) {
        match starting {
            "li" => self.end("li", "ul ol menu"),
            "dt" | "dd" => self.end("dt dd", "dl"),
            "tr" => self.end("tr", "table"),
            "td" | "th" => self.end("td th", "table"),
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
            self.leave(element.role);
        }
    }

    fn is_furniture(&self, tag: &Tag) -> bool {
        let in_content = || self.open.iter().any(|open| open.is_main || open.name == "article");
        let is_footnote = tag.classes().any(|class| class.contains("footnote"));
        let marked = is_one_of(&tag.name, FURNITURE) && !is_footnote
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
        self.in_data_table() && self.is_in(&|role| matches!(role, Role::Cell))
    }

    fn gap(&mut self, gap: Gap) {
        let gap = if self.is_one_line() { Gap::Space } else { gap };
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
            "s" | "del" => self.inline("~~", "~~".to_owned()),
            "code" | "kbd" | "samp" | "tt" => self.inline("`", "`".to_owned()),
            "sup" => self.inline("^", String::new()),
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
                Role::List((name == "ol").then(|| tag.get("start").and_then(|start| start.parse().ok()).unwrap_or(1)))
            }
            "li" => self.item(),
            "table" => {
                self.out.gap(Gap::Paragraph);
                Role::Table(Table { is_layout: tag.get("role") == Some("presentation"), ..Table::default() })
            }
            "tr" => Role::Row,
            "td" | "th" => self.cell(),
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
            Role::Cell if self.in_data_table() && self.is_showing() => {
                self.out.exact_gap(Gap::Space);
                self.out.put("|");
            }
            Role::Cell => self.out.gap(Gap::Space),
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

    fn item(&mut self) -> Role {
        let list = self
            .open
            .iter_mut()
            .rev()
            .find_map(|open| if let Role::List(next) = &mut open.role { Some(next) } else { None });
        let number = list.and_then(Option::as_mut).map(|next| std::mem::replace(next, next.saturating_add(1)));
        let marker = number.map_or("- ".to_owned(), |number| format!("{number}. "));
        self.indent(Gap::Line, &marker, &" ".repeat(marker.len()))
    }

    fn cell(&mut self) -> Role {
        let showing = self.is_showing();
        if let Some(table) = self.table().filter(|table| !table.is_layout && showing) {
            table.cells += 1;
            if table.cells == 1 {
                self.out.put("|");
            }
        }
        self.out.gap(Gap::Space);
        Role::Cell
    }

    fn end_row(&mut self) {
        let Some(table) = self.table() else { return };
        let cells = std::mem::take(&mut table.cells);
        if cells > 0 && !table.is_layout && !std::mem::replace(&mut table.has_header, true) {
            self.out.gap(Gap::Line);
            self.out.put(&format!("|{}", " --- |".repeat(cells.min(DEEPEST))));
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
    let style = tag.get("style").unwrap_or_default().replace(' ', "").to_ascii_lowercase();
    let hidden = tag.get("hidden").is_some_and(|value| value != "until-found")
        || tag.get("aria-hidden") == Some("true")
        || style.contains("display:none")
        || style.contains("visibility:hidden");
    // A page may hide all of itself until its script has run.
    is_one_of(&tag.name, INVISIBLE) || hidden && !is_one_of(&tag.name, "html body")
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
