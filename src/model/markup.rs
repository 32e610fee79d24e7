//! A model's own markup, which a server that does not parse it leaves in the answer: thinking, and calls as text.
//!
//! Markup that is quoted in code, or that a sentence only mentions, is part of the answer.

use serde::Deserialize;

use crate::types::ToolSpec;

/// How each family of models opens and closes its thinking.
const THINKING: [(&str, &str); 13] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("<mm:think>", "</mm:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
];

/// How each family begins a call.
const CALLS: [&str; 17] = [
    "<tool_call>",
    "<tool_calls>",
    "<tool_use>",
    "<tool_code>",
    "<function=",
    "<function_call>",
    "<function_calls>",
    "<invoke name=",
    "<minimax:tool_call>",
    "<seed:tool_call>",
    "<|tool_call",
    "<|python_tag|>",
    "<|channel|>commentary to=",
    "<｜tool▁call",
    "<｜DSML｜",
    "[TOOL_CALLS]",
    "[TOOL_CALL]",
];

#[derive(Debug, Default, PartialEq)]
pub(super) struct Cleaned {
    /// What is meant for the user.
    pub text: String,
    /// A call followed that text. It is never run, since the model may only have been repeating what it had read.
    pub had_call: bool,
}

/// While more may come, an ending that could yet become markup is held back.
pub(super) fn clean(written: &str, tools: &[ToolSpec], more_may_come: bool) -> Cleaned {
    let (mut text, mut rest) = (String::new(), written.trim_start());
    let (mut quoting, mut seen_opening) = (Quoting::default(), false);
    while let Some(c) = rest.chars().next() {
        if matches!(c, '<' | '[' | '◁') && !quoting.is_quoted() {
            let opening = THINKING.iter().find_map(|(open, close)| Some((after(rest, open)?, close)));
            let closing = THINKING.iter().find_map(|(_, close)| after(rest, close)).filter(|_| !seen_opening);
            let calls = if tools.is_empty() { &[][..] } else { &CALLS };
            if let Some((thought, close)) = opening {
                // Further on, only a block on lines of its own is thinking, and <reasoning> is likelier to be someone's XML.
                let is_block = text.is_empty()
                    || (quoting.is_line_blank && !seen_opening && !is_mention(thought) && *close != "</reasoning>");
                match is_block.then(|| find_after(thought, close)) {
                    Some(Some(answer)) => {
                        rest = answer.trim_start();
                        continue;
                    }
                    Some(None) if text.is_empty() || more_may_come => break,
                    _ => seen_opening = true,
                }
            } else if let Some(answer) = closing.filter(|answer| !is_in_a_sentence(&text, answer)) {
                // The chat template wrote the opening tag, so all until here was thinking.
                (text, rest, quoting) = (String::new(), answer.trim_start(), Quoting::default());
                continue;
            } else if calls.iter().filter_map(|call| after(rest, call)).any(|call| !is_mention(call)) {
                return Cleaned { text: text.trim_end().to_owned(), had_call: true };
            }
            let mut marks = THINKING.iter().flat_map(|(open, close)| [open, close]).chain(calls);
            if more_may_come && marks.any(|mark| after(mark, rest).is_some()) {
                break;
            }
        }
        let (passed, further) = rest.split_at(quoting.pass(rest, c));
        text.push_str(passed);
        rest = further;
    }
    let may_be_json = more_may_come && !tools.is_empty() && text.starts_with('{');
    let had_call = !more_may_come && is_json_call(&text, tools);
    Cleaned { text: if may_be_json || had_call { String::new() } else { text }, had_call }
}

/// What follows `mark`, if `text` starts with it in either case.
fn after<'a>(text: &'a str, mark: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(mark.len())?;
    start.eq_ignore_ascii_case(mark).then_some(rest)
}

fn find_after<'a>(text: &'a str, mark: &str) -> Option<&'a str> {
    text.match_indices(mark.chars().next()?).find_map(|(at, _)| after(&text[at..], mark))
}

/// Whether a sentence goes on after a tag as it would after a word.
fn is_mention(following: &str) -> bool {
    following.starts_with(['.', ',', ';', ')', '"', '\'', '”', '?'])
        || following.strip_prefix(' ').is_some_and(|word| word.starts_with(char::is_lowercase))
}

/// Whether a closing tag stands where a word could.
fn is_in_a_sentence(before: &str, following: &str) -> bool {
    let is_emphasised = ['*', '_'].into_iter().any(|mark| before.ends_with(mark) && following.starts_with(mark));
    let goes_on = is_mention(following) || [":", "!", " (", " —", " –"].iter().any(|next| following.starts_with(next));
    is_emphasised || before.ends_with([' ', '"', '\'', '“', '(']) && (goes_on || following.is_empty())
}

/// Whether the whole answer is a call of one of the tools, in the JSON that small models are taught.
fn is_json_call(text: &str, tools: &[ToolSpec]) -> bool {
    #[derive(Deserialize)]
    struct Written {
        name: String,
        #[serde(rename = "arguments", alias = "parameters", alias = "args")]
        _arguments: serde::de::IgnoredAny,
    }
    let first = text.trim_start_matches(['[', ' ', '\n']);
    let call = serde_json::Deserializer::from_str(first).into_iter::<Written>().next().and_then(Result::ok);
    call.is_some_and(|call| tools.iter().any(|tool| tool.name == call.name))
}

/// Follows Markdown far enough to know code and quotations.
struct Quoting {
    /// The character and the length of the run that opened a block of code.
    fence: Option<(char, usize)>,
    /// The length of the run of backticks that opened a span.
    span: Option<usize>,
    is_quotation: bool,
    is_line_blank: bool,
}

impl Default for Quoting {
    fn default() -> Self {
        Self { fence: None, span: None, is_quotation: false, is_line_blank: true }
    }
}

impl Quoting {
    fn is_quoted(&self) -> bool {
        self.fence.is_some() || self.span.is_some() || self.is_quotation
    }

    /// Moves over `c`, the first character of `rest`, or over a run of it. Returns how many bytes that was.
    fn pass(&mut self, rest: &str, c: char) -> usize {
        let length = if matches!(c, '`' | '~') { rest.len() - rest.trim_start_matches(c).len() } else { c.len_utf8() };
        match (c, self.fence) {
            ('\n', _) => (self.span, self.is_quotation) = (None, false),
            ('>', None) => self.is_quotation |= self.is_line_blank,
            (_, Some((mark, opened))) if c == mark && length >= opened => self.fence = None,
            ('`' | '~', None) if length >= 3 && self.span.is_none() => self.fence = Some((c, length)),
            ('`', None) if self.span.is_none_or(|opened| opened == length) => self.span = self.span.xor(Some(length)),
            _ => {}
        }
        self.is_line_blank = c == '\n' || (self.is_line_blank && c.is_whitespace());
        length
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cleaned(written: &str) -> Cleaned {
        clean(written, &[ToolSpec { name: "read".into(), description: String::new(), parameters: "{}".into() }], false)
    }

    #[test]
    fn f33_each_familys_thinking_is_left_out_with_or_without_its_opening_tag() {
        for (open, close) in THINKING {
            for written in [
                format!("{open}MUSING `{close}It is Lisbon."),
                format!("\n{open}\nMUSING\n{close}\n\n{open}more{close}It is Lisbon."),
                format!("MUSING{close}It is Lisbon."),
                format!("MUSING about `code`.\n{} It is Lisbon.", close.to_uppercase()),
            ] {
                assert_eq!(cleaned(&written), Cleaned { text: "It is Lisbon.".into(), had_call: false }, "{written}");
            }
        }
        assert_eq!(cleaned("Well.\n<think>\nMUSING\n</think>\nLisbon.").text, "Well.\nLisbon.");
    }

    #[test]
    fn f34_each_familys_call_as_text_is_noticed_and_left_out() {
        for call in [
            "<tool_call><function=read><parameter=path>list.txt</parameter></function></tool_call>",
            "<tool_call> {\"name\": \"read\"}</tool_call>",
            "<function=read>{\"path\":\"a\"}</function>",
            "<function_calls>\n<invoke name=\"read\">",
            "[TOOL_CALLS]read[ARGS]{}",
            "<|tool_calls_section_begin|><|tool_call_begin|>functions.read:0",
            "<｜tool▁calls▁begin｜>read",
        ] {
            assert_eq!(
                cleaned(&format!("I will look.\n{call}")),
                Cleaned { text: "I will look.".into(), had_call: true }
            );
            assert!(!clean(call, &[], false).had_call, "with no tools on offer, nothing is a call");
        }
        for json in [r#"{"name": "read", "parameters": {"path": "a"}}"#, r#"[{"name":"read","arguments":{}}]"#] {
            assert_eq!(cleaned(json), Cleaned { text: String::new(), had_call: true });
        }
    }

    #[test]
    fn f33_markup_that_is_quoted_or_mentioned_stays() {
        for written in [
            "It ends with `</think>`, or with ``a`</thought>``.",
            "```xml\n<think>a</think>\n<tool_call>{}</tool_call>\n```\nThat is the form.",
            "~~~\na</think>b\n~~~",
            "The file says:\n> <tool_call><function=read>",
            "Models put it between <think> and </think>",
            "The tag </think> ends it, and \"<tool_call>\" or <tool_call> starts a call.",
            "It stops at </think> (a tag), or at **</think>**, or (</think>) so: </think>",
            "<answer>\n  <reasoning> because</reasoning>\n</answer>",
            r#"{"name": "Ada", "arguments": 3}"#,
        ] {
            assert_eq!(cleaned(written), Cleaned { text: written.into(), had_call: false });
        }
    }
}
