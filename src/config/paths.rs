//! Paths in the settings, and the small files around them.

use std::fs;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use super::reader::{ValueError, Variables};
use crate::types::text;

/// The kernel's own limit.
const MOST_LINKS: u32 = 40;

pub fn resolve(path: &str, folder: &Path, variable: Variables) -> Result<PathBuf, ValueError> {
    if path.is_empty() || path.contains(char::is_control) {
        return Err(ValueError::Expected("a path"));
    }
    let path = match Path::new(path).strip_prefix("~") {
        Ok(rest) => folder.join(variable("HOME").ok_or(ValueError::NoHome)?).join(rest),
        Err(_) => folder.join(path),
    };
    Ok(path.components().collect())
}

/// Whether following `path` ends in one of `folders` or looks up a name in one. Checking only the end would miss a
/// link in the workspace that points somewhere harmless today.
pub fn passes_through(path: &Path, folders: &[PathBuf]) -> bool {
    let real = |folder: &PathBuf| {
        let mut real = PathBuf::new();
        follow(folder, &mut real, &mut 0, &[]);
        real
    };
    follow(path, &mut PathBuf::new(), &mut 0, &folders.iter().map(real).collect::<Vec<_>>())
}

/// Moves `at` along `path` as the kernel would, though it need not exist. True at the first step inside `folders`.
fn follow(path: &Path, at: &mut PathBuf, links: &mut u32, folders: &[PathBuf]) -> bool {
    path.components().any(|component| {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(at.pop()),
            name => at.push(name),
        }
        if folders.iter().any(|folder| at.starts_with(folder)) {
            return true;
        }
        let Ok(target) = fs::read_link(&*at) else { return false };
        at.pop();
        *links += 1;
        *links > MOST_LINKS || follow(&target, at, links, folders)
    })
}

/// Reads text in any encoding that an editor saves, up to `cap` bytes.
pub fn read_text(file: impl Read, cap: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    if file.take(cap + 1).read_to_end(&mut bytes)? as u64 > cap {
        return Err(io::Error::other(format!("it is larger than {} KB", cap / 1024)));
    }
    Ok(text::decode(&bytes))
}
