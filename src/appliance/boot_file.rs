//! Reads `peaclaw.txt`. It is not TOML: a password needs no quotes or escapes, and a bad line spoils no other.

use super::answers::{Answers, Field};

/// Stands where a secret was.
const SAVED: &str = "(saved)";
const QUOTES: [&[char]; 2] = [&['"', '“', '”', '„'], &['\'', '‘', '’']];

#[derive(Debug, Default)]
pub struct Reading {
    pub problems: Vec<Problem>,
    /// The fields that the file answers or forgets. A secret that was saved is not among them.
    pub given: Vec<Field>,
    /// The file without the secrets that were accepted, if there were any.
    pub cleaned: Option<String>,
}

/// No problem repeats anything from its line, which may hold a secret.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Problem {
    #[error("it is rich text. In TextEdit choose Format > Make Plain Text, then save")]
    RichText,
    #[error("line {0}: {1}")]
    Line(usize, BadLine),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadLine {
    #[error("it should read name = answer, on one line")]
    NoName,
    #[error("the name is not known. Did you mean {}?", .0.name())]
    Misspelt(Field),
    #[error("the name is not one of {}", Field::ALL.map(Field::name).join(", "))]
    UnknownName,
    #[error("{} is given twice. This one counts", .0.name())]
    Twice(Field),
    #[error("{} is not saved on this device. Type it again", .0.name())]
    NotSaved(Field),
    #[error("{} still has {SAVED} in it. Delete that word", .0.name())]
    StillSaved(Field),
    #[error("{} {rule}", field.name())]
    Refused { field: Field, rule: &'static str },
}

/// Adds the file's answers to `answers`.
pub fn read(text: &str, answers: &mut Answers) -> Reading {
    let mut reading = Reading::default();
    if text.starts_with("{\\rtf") {
        reading.problems.push(Problem::RichText);
        return reading;
    }
    let (mut cleaned, mut moved) = (String::new(), false);
    for (line, number) in text.lines().zip(1..) {
        let mut kept = line.to_owned();
        match read_line(line, answers) {
            Ok(None) => {}
            Ok(Some(field)) => {
                if reading.given.contains(&field) {
                    reading.problems.push(Problem::Line(number, BadLine::Twice(field)));
                } else {
                    reading.given.push(field);
                }
                if field.is_secret() && answers.get(field).is_some() {
                    kept = format!("{} = {SAVED}", field.name());
                    moved = true;
                }
            }
            Err(problem) => reading.problems.push(Problem::Line(number, problem)),
        }
        cleaned += &kept;
        cleaned += "\r\n";
    }
    reading.cleaned = moved.then_some(cleaned);
    reading
}

/// The field that the line gave a new answer for, or forgot.
fn read_line(line: &str, answers: &mut Answers) -> Result<Option<Field>, BadLine> {
    let line = trim(line);
    if line.is_empty() || line.starts_with('#') {
        return Ok(None);
    }
    let (name, typed) = line.split_once(['=', ':']).ok_or(BadLine::NoName)?;
    let field = find_field(name)?;
    let typed = trim(if field.is_free_text() { typed } else { typed.split(" #").next().unwrap_or(typed) });
    if typed.eq_ignore_ascii_case("none") {
        answers.forget(field);
        return Ok(Some(field));
    }
    match unquote(typed) {
        "" => Ok(None),
        SAVED if answers.get(field).is_some() => Ok(None),
        SAVED => Err(BadLine::NotSaved(field)),
        typed if typed.contains(SAVED) => Err(BadLine::StillSaved(field)),
        typed => answers.set(field, typed).map(|()| Some(field)).map_err(|rule| BadLine::Refused { field, rule }),
    }
}

fn find_field(name: &str) -> Result<Field, BadLine> {
    let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let name = letters(name);
    let nearest = Field::ALL.into_iter().map(|field| (strsim::levenshtein(&name, &letters(field.name())), field));
    match nearest.min_by_key(|(distance, _)| *distance) {
        Some((0, field)) => Ok(field),
        Some((1..=4, field)) => Err(BadLine::Misspelt(field)),
        _ => Err(BadLine::UnknownName),
    }
}

/// Also takes off the invisible marks that come with text copied from a web page.
fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{200b}'..='\u{200f}' | '\u{feff}'))
}

fn unquote(text: &str) -> &str {
    QUOTES.iter().find_map(|quotes| text.strip_prefix(*quotes)?.strip_suffix(*quotes)).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(line: &str, field: Field) -> Option<String> {
        let mut answers = Answers::default();
        assert_eq!(read(line, &mut answers).problems, [], "{line}");
        answers.get(field).map(str::to_owned)
    }

    #[test]
    fn the_shipped_file_asks_every_question_and_answers_none() {
        let shipped = include_str!("../../image/boot/peaclaw.txt");
        let mut answers = Answers::default();
        let reading = read(shipped, &mut answers);
        assert!(reading.problems.is_empty() && reading.cleaned.is_none() && answers == Answers::default());
        assert!(Field::ALL.iter().all(|field| shipped.contains(&format!("\n{} =\n", field.name()))));
    }

    #[test]
    fn answers_are_read_as_people_type_them() {
        for (line, field, meant) in [
            ("wifi_password = a\\b#c \"d\" = e", Field::WifiPassword, "a\\b#c \"d\" = e"),
            ("Wi-Fi Password: “ two spaces ”", Field::WifiPassword, " two spaces "),
            ("wifi_name=Ana’s iPhone\u{a0}", Field::WifiName, "Ana’s iPhone"),
            ("wifi_name = 'none'", Field::WifiName, "none"),
            ("model_key = \u{200b}sk-ant-a—b", Field::ModelKey, "sk-ant-a--b"),
            ("time zone = america/new york  # home", Field::Timezone, "America/New_York"),
            ("model_url: http://pc:11434/v1?a=b", Field::ModelUrl, "http://pc:11434/v1?a=b"),
        ] {
            assert_eq!(answer(line, field).as_deref(), Some(meant));
        }
    }

    #[test]
    fn a_bad_line_is_named_and_kept_but_never_quoted() {
        let text = "wifi_pasword = hunter2hunter2\nhunter2\nclaim_phrase = hunter2\nmodel_key = (saved)hunter2\n\
                    wifi_password = good enough\ntelegram_token = (saved)\n";
        let reading = read(text, &mut Answers::default());
        let expected =
            ["1: the name is not known. Did you mean wifi_password", "2: it", "3: claim", "4: model", "6: tel"];
        assert_eq!(reading.problems.len(), expected.len());
        for (problem, start) in reading.problems.iter().map(ToString::to_string).zip(expected) {
            assert!(problem.starts_with(&format!("line {start}")) && !problem.contains("hunter2"), "{problem}");
        }
        assert_eq!(reading.cleaned.unwrap(), text.replace("good enough", SAVED).replace('\n', "\r\n"));
    }
}
