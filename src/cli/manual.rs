//! The man pages and shell completions for a package, made from the command line's own definition.

use std::fs;
use std::io;
use std::path::Path;
use std::process::ExitCode;

use clap_complete::Shell;

use super::terminal;

/// Fills a folder that will be `/usr/share`.
pub fn write(share: &Path) -> ExitCode {
    let Err(error) = write_pages(share).and_then(|()| write_completions(share)) else { return ExitCode::SUCCESS };
    terminal::note(&format!("peaclaw: cannot write the manual to {}: {error}", share.display()));
    ExitCode::FAILURE
}

fn write_pages(share: &Path) -> io::Result<()> {
    let folder = share.join("man/man1");
    fs::create_dir_all(&folder)?;
    clap_mangen::generate_to(super::command(), folder)
}

fn write_completions(share: &Path) -> io::Result<()> {
    for (shell, folder, name) in [
        (Shell::Bash, "bash-completion/completions", "peaclaw"),
        (Shell::Zsh, "zsh/vendor-completions", "_peaclaw"),
        (Shell::Fish, "fish/vendor_completions.d", "peaclaw.fish"),
    ] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut super::command(), "peaclaw", &mut script);
        fs::create_dir_all(share.join(folder))?;
        fs::write(share.join(folder).join(name), script)?;
    }
    Ok(())
}
