//! `manual`: peaclaw's own manual, which the binary carries. It is unpacked as it is read, a section at a time.

use std::fmt::Write;
use std::io::{BufRead, BufReader};

use flate2::bufread::DeflateDecoder;

use super::blocking::on_disk;
use super::{Call, Failure, Plan, Tool, ToolRequest};
use crate::types::arguments::{arguments, given};
use crate::types::text;

/// Each page begins with a line of a form feed and its name.
const PACKED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/manual.deflate"));
const MOST_BYTES: usize = 7000;
const MOST_FOUND: usize = 8;
const ADVICE: &str =
    "[Written for experts. Answer in plain words, with no settings keys, and for a phone unless asked.]";

pub const TOOLS: &[Tool] = &[Tool::new::<Lookup>(
    "manual",
    "Search peaclaw's manual, which is about you, with a few English words. Or read a page.",
)
.for_guests()];

arguments! {
    struct Lookup { query | search: Option<String>, page | path: Option<String> }
}

impl ToolRequest for Lookup {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let room = call.room.saturating_sub(ADVICE.len() + 1);
        Ok(Plan::look(on_disk(move || {
            let found = match (given(&self.page).and_then(|name| page(name, room)), given(&self.query)) {
                (Some(page), _) => Some(page),
                (None, query) => search(query.or(given(&self.page)).unwrap_or_default(), room.min(MOST_BYTES)),
            };
            Ok(found.map_or_else(contents, |found| format!("{ADVICE}\n{found}")))
        })))
    }
}

#[derive(Clone, Default)]
struct Section {
    page: String,
    heading: String,
    /// With its heading.
    text: String,
}

impl Section {
    /// As a link in the manual names it.
    fn place(&self) -> String {
        let kept = self.heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        format!("{}#{}", self.page, kept.collect::<String>().to_lowercase().replace(' ', "-"))
    }
}

fn each_section(visit: &mut dyn FnMut(&Section)) {
    let (mut section, mut in_code) = (Section::default(), false);
    for line in BufReader::new(DeflateDecoder::new(PACKED)).lines().map_while(Result::ok) {
        in_code ^= line.starts_with("```");
        let is_heading = line.starts_with('#') && !in_code;
        if (is_heading || line.starts_with('\x0c')) && !section.text.is_empty() {
            visit(&section);
            section.text.clear();
        }
        if let Some(name) = line.strip_prefix('\x0c') {
            name.clone_into(&mut section.page);
            continue;
        } else if is_heading {
            line.trim_start_matches(['#', ' ']).clone_into(&mut section.heading);
        }
        section.text.extend([&line, "\n"]);
    }
    visit(&section);
}

fn contents() -> String {
    let mut pages = Vec::new();
    each_section(&mut |section| pages.extend((pages.last() != Some(&section.page)).then(|| section.page.clone())));
    format!("Nothing found. Try other English words, or read a page: {}.", pages.join(", "))
}

/// `name` is a page, or a link to a section of one. What does not fit is named.
fn page(name: &str, room: usize) -> Option<String> {
    let name = name.to_lowercase().replace(".md", "");
    let name = name.trim_start_matches("docs/").trim_start_matches("../");
    let (mut shown, mut rest) = (String::new(), Vec::new());
    each_section(&mut |section| match section.page == name || section.place() == name {
        true if shown.is_empty() || rest.is_empty() && shown.len() + section.text.len() < room * 3 / 4 => {
            shown += &section.text;
        }
        true => rest.push(section.place()),
        false => {}
    });
    (!shown.is_empty()).then(|| shown + &more(&rest))
}

fn more(places: &[String]) -> String {
    if places.is_empty() { String::new() } else { format!("\n[More, to give as `page`: {}]", places.join(", ")) }
}

/// BM25, with a word of a heading counted several times. The first pass finds how rare each word is.
fn search(query: &str, room: usize) -> Option<String> {
    let query = text::head(query, 300).to_lowercase();
    let words = query.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 2);
    let stems: Vec<&str> = words.map(stem).collect();
    let counts = |section: &Section| {
        let text = format!("{} {1} {1} {1} {2}", section.page, section.heading, section.text).to_lowercase();
        let starts_word = |(at, _): &(usize, &str)| !text[..*at].ends_with(char::is_alphanumeric);
        stems.iter().map(|stem| text.match_indices(stem).filter(starts_word).count() as f64).collect::<Vec<_>>()
    };
    let (mut sections, mut having) = (0.0, vec![0.0; stems.len()]);
    each_section(&mut |section| {
        sections += 1.0;
        having.iter_mut().zip(counts(section)).for_each(|(having, count)| *having += count.min(1.0));
    });
    let mut best: Vec<(f64, Section)> = Vec::new();
    each_section(&mut |section| {
        let length = 0.6 + 0.6 * section.text.len() as f64 / 1200.0;
        let weigh = |(count, having): (f64, &f64)| (sections / having.max(1.0)).ln() * count / (count + length);
        let score: f64 = counts(section).into_iter().zip(&having).map(weigh).sum();
        if score > 0.0 {
            best.insert(best.partition_point(|(better, _)| *better >= score), (score, section.clone()));
            best.truncate(MOST_FOUND);
        }
    });
    let (mut shown, mut rest) = (String::new(), Vec::new());
    for (_, section) in &best {
        if shown.is_empty() || shown.len() + section.text.len() < room * 3 / 4 {
            let _ = write!(shown, "[{}]\n{}", section.page, section.text);
        } else {
            rest.push(section.place());
        }
    }
    (!shown.is_empty()).then(|| shown + &more(&rest))
}

/// The start that a word shares with its other forms.
fn stem(word: &str) -> &str {
    let stems = ["ing", "ed", "es", "e", "s"].into_iter().filter_map(|ending| word.strip_suffix(ending));
    stems.into_iter().find(|stem| stem.len() > 3).unwrap_or(word)
}
