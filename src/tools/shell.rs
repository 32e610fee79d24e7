//! Reading a shell command far enough to know every program that it starts. What is not understood is an error, never
//! a guess.

use std::iter::Peekable;
use std::str::Chars;

#[derive(Debug, Default, PartialEq)]
pub struct Script {
    /// The words of each part of every pipeline and list.
    pub parts: Vec<Vec<Word>>,
    /// Whether it reads or writes a file by redirection. `/dev/null` and `2>&1` do not count.
    pub redirects: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Word {
    pub text: String,
    /// Whether the shell may turn it into other words: it has a pattern or a variable.
    pub expands: bool,
}

type Source<'a> = Peekable<Chars<'a>>;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TooComplex {
    #[error("it has a substitution")]
    Substitution,
    #[error("it has an unclosed quote")]
    UnclosedQuote,
    #[error("it has a here-document")]
    HereDocument,
    #[error("it has an unusual redirection")]
    Redirection,
    #[error("it has a continued line")]
    ContinuedLine,
    #[error("it has a subshell")]
    Subshell,
}

pub fn parse(command: &str) -> Result<Script, TooComplex> {
    let mut source = command.chars().peekable();
    let mut script = Script::default();
    let mut part = Vec::new();
    while let Some(&next) = source.peek() {
        match next {
            ' ' | '\t' => drop(source.next()),
            '|' | '&' | ';' | '\n' => {
                source.next();
                script.parts.push(std::mem::take(&mut part));
            }
            '<' | '>' => script.redirects |= redirection(&mut source)?,
            '0'..='9' if matches!(source.clone().nth(1), Some('<' | '>')) => drop(source.next()),
            // Quotes mean nothing in a comment.
            '#' => while source.next_if(|c| *c != '\n').is_some() {},
            _ => part.push(word(&mut source)?),
        }
    }
    script.parts.push(part);
    script.parts.retain(|part| !part.is_empty());
    Ok(script)
}

/// Consumes a redirection, and says whether it names a file.
fn redirection(source: &mut Source) -> Result<bool, TooComplex> {
    if source.next() == Some('<') && source.peek() == Some(&'<') {
        return Err(TooComplex::HereDocument);
    }
    let duplicate = source.next_if(|c| matches!(c, '>' | '&' | '|')) == Some('&');
    while source.next_if(|c| matches!(c, ' ' | '\t')).is_some() {}
    let target = word(source)?;
    match target.text.as_str() {
        "1" | "2" if duplicate => Ok(false),
        // bash expands the word after `>&` twice.
        _ if duplicate => Err(TooComplex::Redirection),
        text => Ok(text != "/dev/null"),
    }
}

fn word(source: &mut Source) -> Result<Word, TooComplex> {
    let mut word = Word::default();
    let mut quoted = false;
    while let Some(next) = source.next_if(|c| quoted || !" \t\n|&;<>".contains(*c)) {
        match next {
            '"' => quoted = !quoted,
            '\'' if !quoted => loop {
                match source.next().ok_or(TooComplex::UnclosedQuote)? {
                    '\'' => break,
                    inner => word.text.push(inner),
                }
            },
            '\\' => match source.next() {
                None | Some('\n') => return Err(TooComplex::ContinuedLine),
                Some(escaped) if quoted && !"$`\"\\".contains(escaped) => word.text.extend(['\\', escaped]),
                Some(escaped) => word.text.push(escaped),
            },
            '`' => return Err(TooComplex::Substitution),
            '$' if !source.peek().is_some_and(|c| c.is_ascii_alphabetic() || *c == '?') => {
                return Err(TooComplex::Substitution);
            }
            '(' | ')' if !quoted => return Err(TooComplex::Subshell),
            other => {
                word.expands |= other == '$' || (!quoted && "*?[{~".contains(other));
                word.text.push(other);
            }
        }
    }
    // To bash, `{name}>` sets a variable, and evaluates any subscript in its name.
    if word.text.ends_with('}') && matches!(source.peek(), Some('<' | '>')) {
        return Err(TooComplex::Redirection);
    }
    if quoted { Err(TooComplex::UnclosedQuote) } else { Ok(word) }
}

/// `text` as one word of a command.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn words(command: &str) -> Vec<Vec<String>> {
        parse(command).unwrap().parts.into_iter().map(|part| part.into_iter().map(|word| word.text).collect()).collect()
    }

    #[test]
    fn every_part_is_found() {
        assert_eq!(
            words("a 'x|y' | b \"1 ; 2\"&&c;d\ne&f||g"),
            [vec!["a", "x|y"], vec!["b", "1 ; 2"], vec!["c"], vec!["d"], vec!["e"], vec!["f"], vec!["g"]]
        );
        assert_eq!(words("a #'\nb #'"), [["a"], ["b"]]);
        assert_eq!(words("2>/dev/null a 2>&1 >file"), [["a"]]);
        assert!(!parse("a >/dev/null 2>&1").unwrap().redirects && parse("a>>b").unwrap().redirects);
    }

    #[test]
    fn what_could_hide_a_program_is_an_error() {
        for command in
            ["a $(b)", "a \"`b`\"", "a <(b)", "(b)", "a <<E\nE", "a ${x:=b}", "a $'\\''", "a '", "a >&'$(b)'"]
        {
            assert!(parse(command).is_err(), "{command}");
        }
    }

    #[test]
    fn a_redirection_cannot_name_a_variable() {
        assert!(parse("true {a['$(b)']}>/dev/null").is_err() && parse("true {PATH}</dev/null").is_err());
    }

    #[test]
    fn the_real_shell_splits_words_the_same_way() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut compared = 0;
        while compared < 150 {
            let noise: String =
                (0..random.usize(1..10)).map(|_| *random.choice(b"ab  ''\"\"\\#;|\n=").unwrap() as char).collect();
            let command = format!("printf '<%s>' start {noise}");
            let Ok(Script { parts, .. }) = parse(&command) else { continue };
            if let ([part], false) = (parts.as_slice(), noise.contains([';', '|']) && !noise.contains(['\'', '"'])) {
                let output = Command::new("/bin/sh").args(["-c", &command]).output().unwrap();
                let expected: String = part[2..].iter().map(|word| format!("<{}>", word.text)).collect();
                // A syntax error runs nothing.
                if output.status.success() {
                    assert_eq!(String::from_utf8_lossy(&output.stdout), expected, "{command:?}");
                    compared += 1;
                }
            }
        }
    }
}
