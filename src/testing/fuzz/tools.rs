pub use super::browser::fuzz::CHECKS as BROWSER;
pub use super::mcp::fuzz::CHECKS as MCP;
use super::provenance::{Spelling, addresses};
pub use super::web::fuzz::CHECKS as WEB;
use super::{files, line_endings, patch, shell};
use crate::testing::fuzz::check::{Check, text};
use crate::types::arguments;

const PATCH: &[u8] = b"*** Begin Patch\n*** Add File: a\n+b\n*** Delete File: c\n*** Update File: d\n*** Move to: e\n\
    @@ one\n two\n-three\n+3\n\n@@\n-five\n*** End of File\n*** End Patch\none\n  two\r\nthree\nfour\nfive";

pub const CHECKS: &[Check] = &[
    Check {
        name: "shell",
        run: command,
        samples: &[b"A=1 ls -l 'a b' \"c\\\"$D\" e\\ f* 2>&1 | wc >/dev/null && cat <g; # h'\necho {i,j} ~"],
    },
    Check { name: "patch", run: patched, samples: &[PATCH] },
    Check {
        name: "tool-arguments",
        run: arguments,
        samples: &[br#"{"edits":[{"old_text":"a","newText":null}],"file_path":"b","env":"{\"C\":1}","limit":"2.5"}"#],
    },
    Check {
        name: "addresses",
        run: found,
        samples: &[br"(see HTTP://a.org/b_(c)), [d](https:\/\/e.org?f&amp;g) h.org/i"],
    },
    Check { name: "line-endings", run: endings, samples: &[b"a\r\nb\nc\r\r\nd\0a\nx\nc\nd\n"] },
];

/// Quoting gives one word, and the words that were found read back as themselves.
fn command(bytes: &[u8]) -> Option<()> {
    let text = text(bytes);
    let words = |command: &str| {
        let parts = shell::parse(command).ok()?.parts.into_iter();
        Some(parts.map(|part| part.into_iter().map(|word| word.text).collect()).collect::<Vec<Vec<_>>>())
    };
    assert_eq!(words(&shell::quote(&text)), Some(vec![vec![text.to_string()]]));
    let found = words(&text)?;
    assert!(text.contains(['\'', '\\', '#']) || !(text.contains('`') || text.contains("$(")), "a substitution passed");
    let spell = |part: &Vec<String>| part.iter().map(|word| shell::quote(word) + " ").collect::<String>() + "\n";
    assert_eq!(words(&found.iter().map(spell).collect::<String>()), Some(found));
    Some(())
}

/// The input is the patch, and after it the file. No line comes or goes but those that the patch names.
fn patched(bytes: &[u8]) -> Option<()> {
    let text = text(bytes);
    let (_, file) = text.split_once("*** End Patch\n")?;
    for section in patch::parse(&text).ok()? {
        let patch::Change::Update(hunks) = section.change else { continue };
        let lines = || hunks.iter().flat_map(|hunk| &hunk.lines);
        let added = lines().filter(|line| matches!(line, patch::Line::Add(_))).count();
        let removed = lines().filter(|line| matches!(line, patch::Line::Remove(_))).count();
        assert_eq!(patch::update(file, &hunks).ok()?.lines().count() + removed, file.lines().count() + added);
    }
    Some(())
}

/// Hooks and owners are shown one line, in which each name has its one spelling.
fn arguments(bytes: &[u8]) -> Option<()> {
    let shown = files::TOOLS[2].schema().repair(arguments::parse(&text(bytes)).ok()?).ok()?.to_string();
    let fields: serde_json::Map<_, _> = serde_json::from_str(&shown).ok()?;
    assert!(!shown.contains('\n') && fields.keys().all(|name| !name.contains('_') && name != "filePath"));
    Some(())
}

/// A stricter spelling finds no more.
fn found(bytes: &[u8]) -> Option<()> {
    let [strict, loose] = [Spelling::WithScheme, Spelling::Loose].map(|spelling| addresses(&text(bytes), spelling));
    assert!(strict.len() <= loose.len());
    assert!(loose.iter().all(|url| url.to_string().starts_with("http")));
    strict.first().map(drop)
}

/// The input is a file, a zero and its new text. Only endings differ from that text.
fn endings(bytes: &[u8]) -> Option<()> {
    let text = text(bytes);
    let (old, new) = text.split_once('\0')?;
    assert_eq!(line_endings::bare(&line_endings::carry_over(old, new, "\n")), line_endings::bare(new));
    Some(())
}
