//! Whether a command needs asking about. This expresses the owner's intent; the sandbox is the boundary.

use std::fs;
use std::path::{Path, PathBuf};

use super::shell::{self, Word};
use crate::config::{Settings, glob};
use crate::types::text;

const SYSTEM_PATH: [&str; 6] = ["/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin"];

/// They run code that they are given. A version after the name is ignored.
const INTERPRETERS: &str = "sh ash bash dash zsh ksh mksh csh tcsh fish python pypy node nodejs deno bun ruby irb perl \
    php lua luajit tclsh expect Rscript";
/// Their arguments are themselves a command or a program.
const WRAPPERS: &str = "env xargs sudo doas su nice ionice nohup timeout time stdbuf setsid flock chrt taskset watch \
    script strace busybox toybox command parallel awk gawk mawk nawk prlimit setpriv setarch linux32 linux64 unshare \
    nsenter chroot runuser sg run-parts ltrace gdb valgrind";
/// They run what they find in the workspace.
const BUILDERS: &str = "make gmake cmake ninja just cargo go npm npx yarn pnpm pip pipx uv uvx pytest java mvn gradle";
const HARMLESS_BUILTINS: [&str; 4] = ["cd", "pwd", "true", "false"];

/// A program that only filters its input, when it has no other arguments than these.
struct SafeBin {
    name: &'static str,
    switches: &'static str,
    with_value: &'static str,
    operands: usize,
}

const SAFE_BINS: &[SafeBin] = &[
    SafeBin { name: "cut", switches: "s", with_value: "bcdf", operands: 0 },
    SafeBin { name: "grep", switches: "EFcinoqvwx", with_value: "ABCm", operands: 1 },
    SafeBin { name: "head", switches: "0123456789", with_value: "cn", operands: 0 },
    SafeBin { name: "sort", switches: "Vbfghnru", with_value: "kt", operands: 0 },
    SafeBin { name: "tail", switches: "0123456789", with_value: "cn", operands: 0 },
    SafeBin { name: "tr", switches: "cds", with_value: "", operands: 2 },
    SafeBin { name: "uniq", switches: "cdiu", with_value: "fsw", operands: 0 },
    SafeBin { name: "wc", switches: "Lclmw", with_value: "", operands: 0 },
];

#[derive(Debug)]
pub struct Review {
    /// Why the allowlist does not cover it.
    pub miss: Option<String>,
    /// Whether the same text will run the same programs next time, so that "Always" may be offered.
    pub repeatable: bool,
}

pub fn system_path() -> String {
    SYSTEM_PATH.join(":")
}

/// What it says holds when the command runs with `system_path`.
pub fn review(command: &str, settings: &Settings) -> Review {
    let script = match shell::parse(command) {
        Ok(script) => script,
        Err(why) => return Review { miss: Some(why.to_string()), repeatable: false },
    };
    let mut review =
        Review { miss: script.redirects.then(|| "it redirects to or from a file".to_owned()), repeatable: true };
    for (program, arguments) in script.parts.iter().filter_map(|part| part.split_first()) {
        let (miss, repeatable) = judge(program, arguments, settings);
        review.repeatable &= repeatable;
        review.miss = review.miss.or(miss.map(|why| format!("`{}` {why}", text::line(&program.text, 60))));
    }
    review
}

/// One part's miss, and whether it is repeatable.
fn judge(program: &Word, arguments: &[Word], settings: &Settings) -> (Option<&'static str>, bool) {
    if HARMLESS_BUILTINS.contains(&program.text.as_str()) {
        return (None, true);
    }
    let Some((path, real)) = locate(program, settings) else {
        return (Some("is not a program that only the owner can change"), false);
    };
    let names = [&path, &real].map(|path| path.file_name().and_then(|name| name.to_str()).unwrap_or_default());
    let among = |list: &str, name: &str| {
        let version = |rest: &str| rest.is_empty() || rest.starts_with(|c: char| c.is_ascii_digit());
        list.split(' ').any(|entry| name.strip_prefix(entry).is_some_and(version))
    };
    // Under another name, busybox is that program and no wrapper.
    let is = |list| among(list, names[0]) || (!names[1].ends_with("box") && among(list, names[1]));
    let may_pass = |flags: &[&str]| {
        arguments.iter().any(|word| word.expands || flags.iter().any(|flag| word.text.starts_with(flag)))
    };
    let runs_others = match names[0] {
        "find" => may_pass(&["-exec", "-ok"]),
        // In bash these are built in, and `-v` evaluates or sets a variable.
        "printf" | "test" => may_pass(&["-v"]),
        _ => is(WRAPPERS) || names[1].starts_with("ld-"),
    };
    if runs_others {
        return (Some("can run other programs"), false);
    }
    let system = path.parent().is_some_and(|folder| SYSTEM_PATH.iter().any(|known| folder == Path::new(known)));
    let listed = settings.exec.allowlist.iter().any(|entry| match entry.contains('/') {
        true => [&path, &real].iter().any(|path| glob(entry, &path.to_string_lossy())),
        false => system && glob(entry, names[0]),
    });
    let filter = || SAFE_BINS.iter().any(|bin| bin.name == names[0] && bin.accepts(arguments));
    let interpreter = is(INTERPRETERS);
    // No list has every wrapper, but one's arguments give it away.
    let names_code = |word: &Word| word.text.starts_with("./") || among(INTERPRETERS, &word.text);
    let repeatable = !interpreter && !is(BUILDERS) && !arguments.iter().any(names_code);
    if !(listed || (system && settings.exec.safe_bins && filter())) {
        (Some("is not on the allowlist"), repeatable)
    } else if interpreter && !names_a_script(arguments) {
        (Some("would run inline code"), false)
    } else {
        (None, repeatable)
    }
}

/// A program's path and where it leads, unless the model could put something else there.
fn locate(program: &Word, settings: &Settings) -> Option<(PathBuf, PathBuf)> {
    let name = &program.text;
    if program.expands || name.contains('=') || name.contains("..") || (name.contains('/') && !name.starts_with('/')) {
        return None;
    }
    let path = SYSTEM_PATH.iter().map(|folder| Path::new(folder).join(name)).find(|path| path.is_file())?;
    let real = fs::canonicalize(&path).ok()?;
    // What these lead to depends on the process that looks.
    let shifting = path.starts_with("/proc") || path.starts_with("/dev");
    (!shifting && !settings.model_can_write(&path)).then_some((path, real))
}

/// Otherwise an interpreter takes its code from an option or from its input.
fn names_a_script(arguments: &[Word]) -> bool {
    let Some(Word { text, expands: false }) = arguments.first() else { return false };
    let stream = text.split('/').any(|name| matches!(name, "dev" | "proc" | "fd" | "stdin"));
    let file = !text.starts_with(['-', '+']) && text.contains(['.', '/']) && !stream;
    file || (text == "--version" && arguments.len() == 1)
}

impl SafeBin {
    fn accepts(&self, arguments: &[Word]) -> bool {
        let mut words = arguments.iter();
        let mut operands = 0;
        while let Some(word) = words.next() {
            let Some(flags) = word.text.strip_prefix('-').filter(|flags| !flags.is_empty()) else {
                operands += 1;
                continue;
            };
            let mut rest = flags.trim_start_matches(|c| self.switches.contains(c)).chars();
            match rest.next() {
                // In the old form `-9c`, the letter is a unit and takes no value.
                Some(_) if flags.starts_with(|c: char| c.is_ascii_digit()) => return false,
                Some(flag) if !self.with_value.contains(flag) => return false,
                Some(_) if rest.next().is_none() => drop(words.next()),
                _ => {}
            }
        }
        operands <= self.operands && !arguments.iter().any(|word| word.expands)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(state: &Path) -> Settings {
        let text =
            format!("exec.allowlist = ['echo', 'l*', 'sh', 'env', 'printf', '/usr/bin/id', '{}/*']", state.display());
        Settings::for_test(state, &text)
    }

    #[test]
    fn ordinary_pipelines_pass() {
        for command in [
            "echo 'http://example.com/?a=1&b=2' 2>/dev/null",
            "cd /usr && ls -l *.txt \"$HOME\" 2>&1 | grep -iv total | sort -k 5 -n | head -3 | wc -l",
            "id; /usr/bin/id -u | tr a b",
            "sh script.sh -c",
        ] {
            assert_eq!(review(command, &settings(Path::new("/nonexistent"))).miss, None, "{command}");
        }
    }

    #[test]
    fn one_doubtful_part_is_a_miss_and_only_fixed_programs_are_repeatable() {
        let state = tempfile::tempdir().unwrap();
        let settings = settings(state.path());
        fs::create_dir(settings.workspace_dir()).unwrap();
        let planted = settings.workspace_dir().join("ls");
        std::os::unix::fs::symlink("/bin/ls", &planted).unwrap();
        for (command, repeatable) in [
            ("echo a && rm b", true),
            ("echo a > file", true),
            ("head MEMORY.md", true),
            ("head -999c MEMORY.md", true),
            ("timeout 5 ls", false),
            ("touch sh", false),
            ("sort -o file", true),
            ("grep -r key", true),
            ("grep *", true),
            ("echo id | sh", false),
            ("echo id | sh /dev/stdin", false),
            ("sh -c id", false),
            ("echo $(rm b)", false),
            ("env rm b", false),
            ("printf -v PATH .", false),
            ("PATH=. ls", false),
            ("eval rm b", false),
            ("if true; then rm b; fi", false),
            ("./ls", false),
            (planted.to_str().unwrap(), false),
        ] {
            let review = review(command, &settings);
            assert!(review.miss.is_some() && review.repeatable == repeatable, "{command}: {review:?}");
        }
    }
}
