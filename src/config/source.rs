//! Where the settings come from.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::reader::{self, Input, Variables};
use super::{ConfigError, Settings, last_good, overlay, paths};

pub(super) const LARGEST_FILE: u64 = 256 * 1024;

/// The places are fixed at the start, so they stay the same when root becomes the service's user.
#[derive(Clone, Debug)]
pub struct Source {
    path: PathBuf,
    /// By `--config` or `PEACLAW_CONFIG`, so the file must exist.
    named: bool,
    pub(super) default_state_dir: PathBuf,
    pub(super) variable: Variables,
}

impl Source {
    pub fn new(config: Option<PathBuf>, profile: Option<&str>) -> Self {
        Self::locate(config, profile, variable, nix::unistd::geteuid().is_root())
    }

    pub(super) fn locate(config: Option<PathBuf>, profile: Option<&str>, variable: Variables, root: bool) -> Self {
        let home = variable("HOME").map(PathBuf::from).or_else(std::env::home_dir).unwrap_or_default();
        let name = profile.map_or(".peaclaw".into(), |profile| format!(".peaclaw-{profile}"));
        let own_folder = Path::new("/").join(home).join(name);
        let own_file = own_folder.join("peaclaw.toml");
        let system_file = Path::new("/etc/peaclaw/peaclaw.toml");
        // Where the package made a folder for the service's settings, root sets those up.
        let system_wide = || system_file.exists() || root && system_file.parent().is_some_and(Path::exists);

        // A flag beats a variable.
        let config = config.or_else(|| variable("PEACLAW_CONFIG").filter(|_| profile.is_none()).map(PathBuf::from));
        let named = config.is_some();
        let path = match config {
            Some(path) => std::path::absolute(&path).unwrap_or(path),
            None if profile.is_none() && !own_file.exists() && system_wide() => system_file.to_owned(),
            None => own_file,
        };
        let from_systemd = variable("STATE_DIRECTORY").and_then(|list| list.split(':').next().map(PathBuf::from));
        let default_state_dir = match from_systemd.filter(|folder| folder.is_absolute()) {
            _ if profile.is_some() => own_folder,
            Some(folder) => folder,
            None if root || path == system_file => "/var/lib/peaclaw".into(),
            None => own_folder,
        };
        Self { path, named, default_state_dir, variable }
    }

    /// The file that is read, or else the one that `setup` would write.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// With no file at the default places, everything has its default.
    pub fn load(&self) -> Result<Settings, ConfigError> {
        let path = self.path();
        // An empty or missing file is what a power cut or a slip leaves. It must not displace working settings.
        let had_settings = || last_good::read(&self.default_state_dir, path).is_some();
        match read(path) {
            Ok(text) if text.trim().is_empty() && had_settings() => {
                Err(ConfigError::whole_file(path, "the file is empty; for the defaults, put a comment in it"))
            }
            Ok(text) => self.with_overlay(&text),
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(ConfigError::whole_file(path, &format!("cannot read the settings: {error}")))
            }
            Err(_) if self.named || had_settings() => {
                Err(ConfigError::whole_file(path, "there is no such file; `peaclaw setup` writes one"))
            }
            Err(_) => Ok(Settings { path: None, ..self.with_overlay("")? }),
        }
    }

    /// Reads `text` as if the file held it.
    pub fn parse(&self, text: &str) -> Result<Settings, ConfigError> {
        reader::parse(self.input(text))
    }

    pub(super) fn with_overlay(&self, text: &str) -> Result<Settings, ConfigError> {
        overlay::load(self.input(text))
    }

    pub(super) fn input<'a>(&'a self, text: &'a str) -> Input<'a> {
        static NO_SECRETS: BTreeMap<String, String> = BTreeMap::new();
        let (path, state_dir) = (&self.path, &self.default_state_dir);
        Input { text, path, variable: self.variable, secrets: &NO_SECRETS, state_dir, rehearsal: false }
    }
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

pub(super) fn read(path: &Path) -> std::io::Result<String> {
    paths::read_text(File::open(path)?, LARGEST_FILE)
}
