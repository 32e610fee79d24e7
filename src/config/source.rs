//! Where the settings come from.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::reader::{self, Variables};
use super::{ConfigError, Settings, last_good, paths};

const FILE_NAME: &str = "peaclaw.toml";
pub(super) const LARGEST_FILE: u64 = 256 * 1024;

#[derive(Clone, Debug)]
pub struct Source {
    /// From `--config` or `PEACLAW_CONFIG`.
    named: Option<PathBuf>,
    profile: Option<String>,
    pub(super) variable: Variables,
}

impl Source {
    pub fn new(config: Option<PathBuf>, profile: Option<String>) -> Self {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        Self::with_variables(config, profile, variable)
    }

    pub(super) fn with_variables(config: Option<PathBuf>, profile: Option<String>, variable: Variables) -> Self {
        // A flag beats a variable.
        let from_variable = || variable("PEACLAW_CONFIG").filter(|_| profile.is_none()).map(PathBuf::from);
        let named = config.or_else(from_variable).map(|path| std::path::absolute(&path).unwrap_or(path));
        Self { named, profile, variable }
    }

    /// The file that is read, or else the one that `setup` would write.
    pub fn path(&self) -> PathBuf {
        if let Some(path) = &self.named {
            return path.clone();
        }
        let own = self.own_folder().join(FILE_NAME);
        let system = system_file();
        // Root sets up the service, if the package made a folder for it.
        let for_service = is_root() && system.parent().is_some_and(Path::exists);
        if self.profile.is_none() && !own.exists() && (system.exists() || for_service) { system } else { own }
    }

    /// With no file at the default places, everything has its default.
    pub fn load(&self) -> Result<Settings, ConfigError> {
        let path = self.path();
        // An empty or missing file is what a power cut or a slip leaves. It must not displace working settings.
        let had_settings = || last_good::read(&self.default_state_dir(&path), &path).is_some();
        match read(&path) {
            Ok(text) if text.trim().is_empty() && had_settings() => {
                Err(ConfigError::whole_file(&path, "the file is empty; for the defaults, put a comment in it"))
            }
            Ok(text) => self.parse(&text),
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(ConfigError::whole_file(&path, &format!("cannot read the settings: {error}")))
            }
            Err(_) if self.named.is_some() || had_settings() => {
                Err(ConfigError::whole_file(&path, "there is no such file; `peaclaw setup` writes one"))
            }
            Err(_) => Ok(Settings { path: None, ..self.parse("")? }),
        }
    }

    /// Reads `text` as if the file held it.
    pub fn parse(&self, text: &str) -> Result<Settings, ConfigError> {
        let path = self.path();
        reader::parse(text, &path, self.variable, self.default_state_dir(&path))
    }

    pub(super) fn default_state_dir(&self, file: &Path) -> PathBuf {
        let from_systemd = (self.variable)("STATE_DIRECTORY");
        let from_systemd = from_systemd.as_deref().and_then(|list| list.split(':').next()).map(Path::new);
        match from_systemd.filter(|folder| folder.is_absolute()) {
            _ if self.profile.is_some() => self.own_folder(),
            Some(folder) => folder.to_owned(),
            None if is_root() || file == system_file() => "/var/lib/peaclaw".into(),
            None => self.own_folder(),
        }
    }

    fn own_folder(&self) -> PathBuf {
        let home = (self.variable)("HOME").map(PathBuf::from).or_else(std::env::home_dir);
        let name = self.profile.as_ref().map_or(".peaclaw".into(), |profile| format!(".peaclaw-{profile}"));
        Path::new("/").join(home.unwrap_or_default()).join(name)
    }
}

pub(super) fn read(path: &Path) -> std::io::Result<String> {
    paths::read_text(File::open(path)?, LARGEST_FILE)
}

fn system_file() -> PathBuf {
    Path::new("/etc/peaclaw").join(FILE_NAME)
}

fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}
