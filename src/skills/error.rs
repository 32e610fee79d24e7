//! Why a skill cannot be found, installed or removed.

use std::io;
use std::path::PathBuf;

use super::hub::RegistryError;

#[derive(Debug, thiserror::Error)]
pub enum SkillError {
    #[error("There is no skill called {0}.")]
    Unknown(String),
    #[error("Its SKILL.md cannot be used: {0}.")]
    Manifest(#[from] ManifestError),
    #[error("Its `name` needs a letter or a digit.")]
    Nameless,
    #[error("{} would override it. Change or remove that one.", .0.display())]
    Overridden(PathBuf),
    #[error(
        "An owner must be able to read it all: 15 changed files and 16 KB of UTF-8 text at most. Anything else takes \
         `peaclaw skills install` in a terminal."
    )]
    TooMuchToShow,
    #[error("{0} did not come from the registry. Install it again to change it.")]
    NotFromRegistry(String),
    #[error("{name} was not installed: it is in {}. Ask me to turn it off instead.", folder.display())]
    NotInstalled { name: String, folder: PathBuf },
    #[error("Cannot {attempt}: {cause}.")]
    Disk { attempt: String, cause: io::Error },
    #[error(transparent)]
    Registry(#[from] RegistryError),
}

#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error("it is larger than 256 KB")]
    TooLarge,
    #[error("it must begin with front matter between two `---` lines")]
    NoFrontMatter,
    #[error("{}", crate::types::text::GARBLED)]
    Encoding,
    #[error("its front matter must end with a `---` line, within 32 KB")]
    Unclosed,
    #[error("its front matter needs a `description:`")]
    NoDescription,
}
