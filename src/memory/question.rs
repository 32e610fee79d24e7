//! What a message or a query asks for: its terms, the days that it names, and whether it is only small talk.

use jiff::tz::TimeZone;

use super::dates::{Calendar, Period};
use super::words;
use crate::types::text::has_word;
use crate::types::{UnixMs, text};

const QUESTION_BYTES: usize = 2000;
/// What an everyday word, or a part of a date, counts for.
const LIGHT: f32 = 0.6;

/// Words that anyone says any day. They help to rank passages, but are no reason to recall one.
const EVERYDAY: &str = "\
    able absolutely actually afternoon again ago agree all already alright also always amazing another answer \
    anything appreciate ask awesome back bad before better bye call certainly chat cheers come conversation cool \
    correct couldn day definitely didn doesn don done dont else enjoy even evening ever everything exactly excellent \
    fact false feel fine fun funny get give glad go going gonna good goodbye goodnight got gotta great guess haha \
    happen happy hear hello help here hey hi hope idea im interesting isn joke just kind know last later laugh let \
    life like lol long look lot love lovely make many may maybe mean might more morning most much name need never \
    new next nice night no nope not nothing now oh ok okay one only other out perfect ping please possible pretty \
    question quite real really recall remember remind right said say see sense something soon sorry sort sound speak still \
    sure take talk tell test than thank thats then thing think time today told tomorrow tonight too true try type up \
    use very want way welcome well whats wonder wow wrong ya yeah yep yes yesterday yet yup \
    bitte danke hallo nein bonjour bonsoir merci oui salut ciao grazie gracias hola buenas buenos dias obrigado \
    obrigada bedankt tack привет спасибо";
const ASKING: &str = "what whats when where who whose which why how did was were remember";
/// With one of these, a message is about the person or the past, even if it speaks of "you".
const RECALLING: &str = "my our we recall remember remind did said told";

#[derive(Clone, Copy)]
pub struct Term {
    pub hash: u64,
    /// 1 for a word that says what the question is about.
    pub weight: f32,
}

impl Term {
    pub fn is_topic(&self) -> bool {
        self.weight >= 1.0
    }
}

pub struct Question {
    pub(super) text: String,
    pub(super) terms: Vec<Term>,
    pub(super) period: Option<Period>,
    /// For `Period::Near`, such as "we moved".
    pub(super) event: String,
    /// How much of a match it needs to have anything recalled, where a question needs 1.
    pub(super) reserve: f32,
    is_about_the_past: bool,
    /// Whether it asks to be told something, and not for something to be done.
    pub asks: bool,
}

impl Question {
    pub fn new(text: &str, now: UnixMs, zone: &TimeZone) -> Self {
        let (text, mut all) = (text::head(text.trim(), QUESTION_BYTES), Vec::new());
        words::split(text, &mut |word| all.push(word.to_owned()));
        let all: Vec<&str> = all.iter().map(String::as_str).collect();
        let has = |list: &str| all.iter().any(|word| has_word(list, word));
        let (mut dating, mut period) =
            Calendar::new(now, zone).find(&all).map_or((0..0, None), |it| (it.0, Some(it.1)));

        let mut event = String::new();
        if matches!(period, Some(Period::Near(_))) {
            let rest = &all[dating.end..];
            let lead = rest.iter().take_while(|word| !is_topic(word)).count();
            let length = rest[lead..].iter().take(3).take_while(|word| is_topic(word) || **word == "s").count();
            event = rest[..lead + length].join(" ");
            dating.end += lead + length;
            period = period.filter(|_| length > 0);
        }

        let topics = all.iter().enumerate().filter(|(at, word)| !dating.contains(at) && is_topic(word));
        let topics: Vec<u64> = topics.map(|(_, word)| words::term(word)).collect();
        let term = |hash| Term { hash, weight: if topics.contains(&hash) { 1.0 } else { LIGHT } };
        let is_request = all.windows(2).any(|pair| pair[1] == "you" && has_word("can could will would", pair[0]));
        let asks = has(ASKING) || text.contains(['?', '？', '؟']) && !is_request;
        let is_personal = has(RECALLING) || all.windows(2).any(|pair| pair[0] == "you" && pair[1].ends_with("ed"));
        // "Do you have pets?" is not answered by the person's own, nor "agreed" by every other agreement.
        let is_about_assistant = has("you your yourself") && !is_personal;
        let reserve = match (is_about_assistant, asks || is_personal) {
            (true, _) => 3.0,
            (false, false) => 2.0,
            (false, true) => 1.0,
        };
        let is_about_the_past = has("did was were happened") && !is_about_assistant;
        let terms = words::question(text).into_iter().map(term).collect();
        Self { text: text.to_owned(), terms, period, event, reserve, is_about_the_past, asks }
    }

    pub(super) fn has_topic(&self) -> bool {
        self.terms.iter().any(Term::is_topic)
    }

    /// Whether nothing could be recalled for it. "What did we do last Sunday?" needs no topic.
    pub fn is_small_talk(&self) -> bool {
        !(self.has_topic() || self.period.is_some() && self.is_about_the_past)
    }
}

/// Whether a word can say what a question is about.
pub fn is_topic(word: &str) -> bool {
    word.len() > 1 && !words::is_filler(word) && !has_word(EVERYDAY, word) && !has_word(EVERYDAY, &words::stem(word))
}
