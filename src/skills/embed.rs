//! The build script: packs every file under `skills/` for `built_in.rs`, so that a new skill needs no code.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=skills");
    let (mut list, mut contents) = (String::from("&[\n"), Vec::new());
    for file in files(Path::new("skills"))? {
        let (name, bytes) = (file.strip_prefix("skills").map_err(io::Error::other)?, fs::read(&file)?);
        list += &format!("({name:?}, {}),\n", bytes.len());
        contents.extend(bytes);
    }
    let out = env::var("OUT_DIR").map_err(io::Error::other)?;
    fs::write(Path::new(&out).join("built_in_skills.deflate"), miniz_oxide::deflate::compress_to_vec(&contents, 10))?;
    fs::write(Path::new(&out).join("built_in_skills.rs"), list + "]")
}

fn files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name() == "__pycache__" || entry.file_name().to_string_lossy().starts_with('.') {
            continue;
        }
        found.extend(if entry.path().is_dir() { files(&entry.path())? } else { vec![entry.path()] });
    }
    found.sort();
    Ok(found)
}
