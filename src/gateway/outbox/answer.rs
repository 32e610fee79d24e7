//! The marks in a model's answer that say how to deliver it: reply tags, and `MEDIA:` lines.

use super::Outgoing;
use crate::channel::Segment;
use crate::gateway::message::ChatMessage;
use crate::types::{Act, Address, Caller, FileForm};

/// An answer that names more files than this shows the rest as text.
const MOST_FILES: usize = 10;

#[derive(Debug, Default, PartialEq)]
pub struct MarkedAnswer {
    /// What is left without the marks.
    pub text: String,
    reply_to: Option<Replied>,
    as_voice: bool,
    pub files: Vec<String>,
}

#[derive(Debug, PartialEq)]
enum Replied {
    Current,
    Message(String),
}

impl MarkedAnswer {
    /// Nothing in a code block is a mark.
    pub fn parse(answer: &str) -> Self {
        let (mut reply, mut fence) = (Self::default(), None);
        for line in answer.split_inclusive('\n') {
            let opens = ["```", "~~~"].into_iter().find(|mark| line.trim_start().starts_with(mark));
            if fence.is_some() || opens.is_some() {
                fence = if fence == opens { None } else { fence.or(opens) };
                reply.text += line;
                continue;
            }
            let line = reply.without_tags(line);
            match file_in(&line).filter(|_| reply.files.len() < MOST_FILES) {
                // Having the service fetch an address would let a fooled model leak data in it.
                Some(url) if url.starts_with("http://") || url.starts_with("https://") => {
                    reply.text.extend([url, "\n"])
                }
                Some(path) => reply.files.push(path.to_owned()),
                None => reply.text += &line,
            }
        }
        reply.text = reply.text.trim().to_owned();
        reply
    }

    /// A terminal can only name the files.
    pub fn for_terminal(self) -> String {
        self.files.iter().fold(self.text, |text, path| format!("{text}\nFile: {path}")).trim().to_owned()
    }

    fn without_tags(&mut self, mut line: &str) -> String {
        let mut kept = String::new();
        while let Some((before, (tag, after))) = line.split_once("[[").and_then(|(a, b)| Some((a, b.split_once("]]")?)))
        {
            kept += before;
            let tight: String = tag.split_whitespace().collect();
            let word = tight.to_ascii_lowercase();
            match tight.get("reply_to:".len()..).filter(|_| word.starts_with("reply_to:")) {
                Some(id) => self.reply_to = Some(Replied::Message(id.trim_start_matches('#').to_owned())),
                None if word == "reply_to_current" => self.reply_to = Some(Replied::Current),
                None if word == "audio_as_voice" => self.as_voice = true,
                None => kept.extend(["[[", tag, "]]"]),
            }
            line = after;
        }
        kept + line
    }
}

fn file_in(line: &str) -> Option<&str> {
    let path = line.trim().strip_prefix("MEDIA:")?.trim().trim_matches(['"', '\'', '`']);
    (!path.is_empty()).then_some(path)
}

impl Outgoing {
    /// The rows for a message that may begin with a model's answer. `current` is the message that it answers.
    pub fn answer(to: &Address, speaker: &Caller, mut message: ChatMessage, current: Option<String>) -> Vec<Self> {
        let Some(Segment::Markdown(answer)) = message.segments.first_mut() else {
            return vec![Self::new(to, Act::SAY, message)];
        };
        let MarkedAnswer { text, reply_to, as_voice, files } = MarkedAnswer::parse(answer);
        let reply_to = match reply_to {
            Some(Replied::Current) => current,
            Some(Replied::Message(id)) => Some(id),
            None => None,
        };
        // Marks alone are shown as they are, which is better than silence.
        if !text.is_empty() || !files.is_empty() {
            *answer = text;
        }
        message.segments.retain(|segment| *segment != Segment::Markdown(String::new()));
        let words =
            (!message.segments.is_empty()).then(|| Self::new(to, Act::Say { reply_to, silent: false }, message));
        let form = if as_voice { FileForm::Voice } else { FileForm::Natural };
        let files = files.into_iter().map(|path| {
            // A terminal shows this in place of the file.
            let named = format!("File: {path}");
            Self::new(to, Act::File { speaker: Box::new(speaker.clone()), path, form }, named.into())
        });
        words.into_iter().chain(files).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_are_taken_out_except_from_code() {
        let reply = MarkedAnswer::parse("[[ Reply_To: #7 ]] See [[this]].\n[[audio_as_voice]]MEDIA: `a b.ogg`\nBye");
        let (text, reply_to) = ("See [[this]].\nBye".into(), Some(Replied::Message("7".into())));
        assert_eq!(reply, MarkedAnswer { text, reply_to, as_voice: true, files: vec!["a b.ogg".into()] });
        for kept in ["```\nMEDIA:a\n~~~\n[[reply_to_current]]\n```", "Write MEDIA:a", "MEDIA:", "a[[b", "[[]]"] {
            assert_eq!(MarkedAnswer::parse(kept), MarkedAnswer { text: kept.into(), ..MarkedAnswer::default() });
        }
        assert_eq!(MarkedAnswer::parse("MEDIA:https://x.org/a.png").text, "https://x.org/a.png");
    }
}
