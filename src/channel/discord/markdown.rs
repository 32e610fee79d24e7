//! Discord's own Markdown. Every style is closed on its line, so no text can reach into another's.

use std::ops::Range;

use crate::channel::markup::{Document, Markup, Tag, addresses, link};

pub const MARKUP: Markup = Markup { limit: 2000, size: |text| text.encode_utf16().count(), write };

/// Has no width. It keeps marks apart where Discord has no escape.
const GAP: char = '\u{200b}';
const STYLES: [(Tag, &str); 3] = [(Tag::Strike, "~~"), (Tag::Bold, "**"), (Tag::Italic, "*")];

fn write(document: &Document, range: Range<usize>) -> String {
    let mut out = String::new();
    for (text, tags) in document.runs(range) {
        if let Some(Tag::Pre(language)) = tags.last() {
            // Twice, since one pass leaves a pair in a row of three. "ansi" would let the text hide itself.
            let part = |text: &str| text.replace("``", "`\u{200b}`");
            let language = if language.eq_ignore_ascii_case("ansi") { "" } else { language };
            out.extend(["```", language, "\n", &part(&part(text)), "\n```"]);
            continue;
        }
        for line in text.split_inclusive('\n') {
            if tags.first() == Some(&Tag::Quote) && (out.is_empty() || out.ends_with('\n')) {
                out += "> ";
            }
            // A mark beside a space is no mark.
            let (indent, rest) = line.split_at(line.len() - line.trim_start().len());
            let (words, end) = rest.split_at(rest.trim_end().len());
            out += indent;
            if !words.is_empty() {
                styled(&mut out, words, tags);
            }
            out += end;
        }
    }
    out
}

fn styled(out: &mut String, words: &str, tags: &[Tag]) {
    let marks = STYLES.iter().filter(|(tag, _)| tags.contains(tag)).map(|(_, mark)| *mark);
    if out.ends_with(['*', '~', '`']) {
        out.push(GAP);
    }
    out.extend(marks.clone());
    match link(tags).map(|url| url.replace('<', "%3C").replace('>', "%3E").replace(')', "%29")) {
        // Discord will not hide one address behind another.
        Some(url) if words.contains("://") => plain(out, &format!("{words} ({url})")),
        Some(url) => {
            out.push('[');
            plain(out, words);
            out.extend(["](<", &url, ">)"]);
        }
        None if tags.contains(&Tag::Code) && !words.contains('`') => out.extend(["`", words, "`"]),
        None => plain(out, words),
    }
    out.extend(marks.rev());
}

fn plain(out: &mut String, text: &str) {
    for (words, url) in addresses(text) {
        for c in words.chars() {
            let begins_line = || matches!(out.trim_end_matches([' ', '>']).chars().next_back(), None | Some('\n'));
            if "\\*_~`|<>[]".contains(c) || "#-".contains(c) && begins_line() {
                out.push('\\');
            }
            out.push(c);
        }
        // An escape would become part of the address, and in brackets it needs none.
        if !url.is_empty() {
            out.extend(["<", url, ">"]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channel::Segment;

    #[test]
    fn styles_are_kept_and_text_stays_text() {
        let cases = [
            ("**a *b* c** ~~d~~ `e_f`", "**a** ***b*** **c** ~~d~~ `e_f`"),
            ("> one\n> two", "> one\n> two"),
            ("[a_b](https://example.org/x_(y))", "[a\\_b](<https://example.org/x_(y%29>)"),
            (
                "See https://example.org/a_b, http:// (http://a.b).",
                "See <https://example.org/a_b>, http:// (<http://a.b>).",
            ),
            ("-# small ||hidden|| <@1> a-b #c", "\\-# small \\|\\|hidden\\|\\| \\<@1\\> a-b #c"),
        ];
        for (markdown, written) in cases {
            assert_eq!(MARKUP.parts(&[Segment::Markdown(markdown.into())]), [written]);
        }
    }

    #[test]
    fn code_cannot_leave_its_block_and_every_part_fits() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20 {
            let code: String = (0..3000).map(|_| random.choice(['`', '`', '*', '\\', '🙂', ' ']).unwrap()).collect();
            let mut shown = String::new();
            for part in MARKUP.parts(&[Segment::Code(code.clone())]) {
                let inner = part.strip_prefix("```\n").unwrap().strip_suffix("\n```").unwrap();
                assert!(!inner.contains("``") && part.encode_utf16().count() <= 2000);
                shown += &inner.replace(GAP, "");
            }
            assert_eq!(shown, code);
        }
    }
}
