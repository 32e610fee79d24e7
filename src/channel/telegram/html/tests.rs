//! Rendering and splitting together, judged by Telegram's rules for HTML.

use serde_json::{Value, json};

use super::{forms, parts};
use crate::channel::Segment;
use crate::channel::fuzz::telegram_rules as rules;
use crate::channel::markup::{is_visible, plain, render};

/// The parts of a message, each checked in its HTML form and in its plain one.
fn checked(message: &[Segment]) -> Vec<String> {
    let parts: Vec<String> = parts(message).iter().map(|part| forms(part).0.to_owned()).collect();
    for part in &parts {
        let verdict = rules::shown(part, true).and(rules::shown(&plain(part), false));
        assert!(verdict.is_ok(), "{verdict:?} for {part:?}");
    }
    parts
}

fn split(markdown: &str) -> Vec<String> {
    checked(&[Segment::Markdown(markdown.into())])
}

#[test]
fn markdown_becomes_what_telegram_can_show() {
    for (markdown, html) in [
        ("# Title\ntext\nmore", "<b>Title</b>\n\ntext\nmore"),
        ("**a *b* `c`** ~~d~~", "<b>a <i>b</i> </b><code>c</code> <s>d</s>"),
        ("*crossed **emphasis* here**", "<i>crossed emphasis here</i>"),
        ("a\n- b\n  1. c\n  2. d\n- [x] e\n\nf", "a\n\n• b\n   1. c\n   2. d\n• ☑ e\n\nf"),
        ("- a\n  - b\n    - c", "• a\n   ◦ b\n      ▪ c"),
        (
            "||Plan|Why|\n|-|-|-|\n|1|Train|It is cheaper than flying there|\n|2|Bus|",
            "<b>1</b>\nPlan: Train\nWhy: It is cheaper than flying there\n\n<b>2</b>\nPlan: Bus",
        ),
        ("7. a\n\n8. b", "7. a\n8. b"),
        ("> a\n>\n> > b\n\n> c", "<blockquote>a\n\nb</blockquote>\n\n<blockquote>c</blockquote>"),
        ("```c++\n  a < b\n```", "<pre><code class=\"language-c++\">  a &lt; b</code></pre>"),
        ("```ls \"a\"\nb", "<pre>ls \"a\"\nb</pre>"),
        ("|a|bb|\n|-|-|\n|日本|**1**|x|", "<pre>a    | bb\n-----+---\n日本 | 1  | x</pre>"),
        ("<name@host> Vec<u8> <b>x</b> &", "&lt;name@host&gt; Vec&lt;u8&gt; &lt;b&gt;x&lt;/b&gt; &amp;"),
        ("[`a`](https://x.org/?a&b=\")", "<a href=\"https://x.org/?a&amp;b=&quot;\">a</a>"),
        (
            "[a](tg://user?id=1) [b](http://nas/) ![](https://x.org)",
            "a (tg://user?id=1) b (http://nas/)  (https://x.org)",
        ),
        ("a\n\n[Note]: done\n\nb", "a\n\n[Note]: done\n\nb"),
        ("a\n\n---\n\nb", "a\n\n———\n\nb"),
        ("#", "#"),
    ] {
        assert_eq!(split(markdown), [html], "{markdown:?}");
    }
}

#[test]
fn f41_emphasis_and_line_breaks_are_shown_as_meant() {
    for (markdown, html) in [
        ("**天气：**明天有雨", "<b>天气：</b>明天有雨"),
        (
            "**天气：**明天**温度**高，叫**「雨」**的~~（旧）~~*注：*完",
            "<b>天气：</b>明天<b>温度</b>高，叫<b>「雨」</b>的<s>（旧）</s><i>注：</i>完",
        ),
        ("**50%**를 **Note:**text **`a`**的", "<b>50%</b>를 <b>Note:</b>text <code>a</code>的"),
        ("2**(3)+(4)**2 f(**a) g(**b) `**a:**b` \\**c", "2**(3)+(4)**2 f(**a) g(**b) <code>**a:**b</code> **c"),
        ("a<br>b<BR/><br />c, or use <br> here", "a\nb\n\nc, or use &lt;br&gt; here"),
        (
            "|a<br>b|c|\n|-|-|\n|1|x<br>y|\n|2|<ul><li>p</li><li>q</li></ul>|",
            "<b>a b: 1</b>\nc: x\ny\n\n<b>a b: 2</b>\nc: • p\n• q",
        ),
    ] {
        assert_eq!(split(markdown), [html], "{markdown:?}");
    }
}

fn rich(markdown: &str) -> Vec<Option<Value>> {
    parts(&[Segment::Markdown(markdown.into())]).iter().map(|part| forms(part).1).collect()
}

#[test]
fn a_table_is_a_rich_message_unless_that_could_fetch_or_lose_something() {
    let heading = |text, align| json!({"text": [text], "is_header": true, "align": align, "valign": "top"});
    let cells = json!([
        [heading("a", "left"), heading("b", "right")],
        [{"text": [{"type": "bold", "text": "1"}, "\n<img>"], "align": "left", "valign": "top"}, {"align": "right", "valign": "top"}],
    ]);
    let blocks = json!([
        {"type": "paragraph", "text": ["Before"]},
        {"type": "table", "cells": cells, "is_bordered": true},
        {"type": "pre", "text": "after", "language": "sh"},
    ]);
    let table = "|a|b|\n|-|-:|\n|**1**<br><img>||";
    let whole = json!({"blocks": blocks, "skip_entity_detection": true});
    assert_eq!(rich(&format!("Before\n\n{table}\n\n```sh\nafter\n```")), [Some(whole)]);
    let wide = ["|a", "|-", "|b"].map(|cell| cell.repeat(21)).join("\n");
    for other in ["no table", "|a|\n|-|\n|![x](https://x.org/p.png)|", "[x](https://x.org)\n\n|a|\n|-|\n|b|", &wide] {
        assert_eq!(rich(other), [None], "{other}");
    }
}

#[test]
fn a_long_table_goes_on_under_its_heading() {
    let rows: String = (0..150).map(|number| format!("|{number}|{}|\n", "word ".repeat(8))).collect();
    let mut firsts = Vec::new();
    for part in rich(&format!("|n|text|\n|-|-|\n{rows}")) {
        let cells = part.unwrap()["blocks"][0]["cells"].as_array().unwrap().clone();
        assert_eq!(cells[0][0]["text"][0], "n");
        firsts.extend(cells[1..].iter().map(|row| row[0]["text"][0].as_str().unwrap().parse::<i32>().unwrap()));
    }
    assert_eq!(firsts, Vec::from_iter(0..150));
}

#[test]
fn only_markdown_segments_are_interpreted() {
    let message = [
        Segment::Markdown("```\nopen".into()),
        Segment::Plain("Run *this*?".into()),
        Segment::Code("a\n```\n</pre><b>".into()),
    ];
    assert_eq!(checked(&message), ["<pre>open</pre>\nRun *this*?\n<pre>a\n```\n&lt;/pre&gt;&lt;b&gt;</pre>"]);
}

#[test]
fn a_blank_message_has_no_parts() {
    assert!(split("").is_empty() && split(" \n\u{200b}").is_empty());
    assert_eq!(checked(&[Segment::Plain(format!("a{}b", "\n".repeat(20_000)))]), ["a", "b"]);
}

#[test]
fn the_plain_form_keeps_addresses() {
    assert_eq!(plain(&split("**a** &amp;lt; [b](https://x.org/?c&d)")[0]), "a &lt; b (https://x.org/?c&d)");
}

#[test]
fn parts_end_at_natural_breaks() {
    let (paragraph, code) = ("word ".repeat(499) + "end.", "line\n\n".repeat(400) + "last");
    let block = |code: &str| format!("<pre><code class=\"language-sh\">{code}</code></pre>");
    assert_eq!(split(&format!("{paragraph}\n\n```sh\n{code}\n```")), [paragraph, block(&code)]);

    let long = split(&format!("```sh\n{}```", "echo one two\n".repeat(500)));
    assert_eq!(long, [312, 188].map(|lines| block("echo one two\n".repeat(lines).trim_end())));

    let family = "👨‍👩‍👧‍👦";
    assert_eq!(split(&family.repeat(400)), [family.repeat(372), family.repeat(28)]);
    assert_eq!(split(&"<".repeat(4096)).len(), 1);
}

#[test]
fn f13_any_text_gives_valid_parts_and_loses_no_word() {
    let pieces: Vec<&str> = "*,**,_,~~,`,```,\n```rust\n,\n```\n,\n,\n\n, ,    ,\t,\r\n,# ,\n> ,\n- ,\n- [ ] ,\n1. ,\n   - ,[,],(,),\
        ![,]: ,\n\n[,](,](https://x.org/a&b),<,>,<b>,</pre>,<!--,&,&amp;,&#0;,\",\\,|,\n|a|b|\n|-|-|\n,\n---\n,😀,é,\u{200b},\0"
        .split(',')
        .collect();
    for seed in 0..400 {
        let mut random = fastrand::Rng::with_seed(seed);
        // A few kinds of piece at a time reach the limits that an even mix never would.
        let kinds: Vec<&str> = (0..random.usize(1..20)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let (mut source, mut words) = (String::new(), Vec::new());
        for _ in 0..random.usize(1..if seed % 16 == 0 { 2000 } else { 60 }) {
            match random.usize(..1000) {
                0 => source += &"😀".repeat(random.usize(..3000)),
                1..=4 => source += &format!("[long](https://x.org/{})", "&".repeat(random.usize(..600))),
                5..=300 => {
                    words.push(format!("я{}ю", words.len()));
                    source += &words[words.len() - 1];
                }
                _ => source += kinds[random.usize(..kinds.len())],
            }
        }
        let message = [Segment::Markdown(source.clone())];
        let visible = |text: &str| text.chars().filter(|c| is_visible(*c)).collect::<String>();
        let shown: String = checked(&message).iter().map(|part| rules::shown(part, true).unwrap()).collect();
        assert_eq!(visible(&shown), visible(&render(&message, 2048).text), "seed {seed}");

        let everything = visible(&shown) + &checked(&message).concat();
        let lost = words.iter().find(|word| !everything.contains(*word));
        assert_eq!(lost, None, "seed {seed}: {source:?}");

        let verbatim = checked(&[Segment::Code(source.clone())]);
        assert_eq!(visible(&verbatim.iter().map(|part| plain(part)).collect::<String>()), visible(&source));
    }
}
