//! What is kept of one service: a file in the state directory, where no command can see it.

use std::fs::{self, DirBuilder, File};
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::oauth::{Attempt, Grant};
use super::{Challenge, SignInError};
use crate::host::disk;
use crate::types::redact;

pub const FOLDER: &str = "sign-ins";

pub fn path(state_dir: &Path, name: &str) -> PathBuf {
    state_dir.join(FOLDER).join(format!("{name}.json"))
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    /// The service's address, as the settings gave it.
    url: String,
    pub grant: Option<Grant>,
    /// Links that were sent and not yet answered, the newest first.
    pub attempts: Vec<Attempt>,
    /// What an MCP server last asked for.
    pub challenge: Option<Challenge>,
    /// The one issuer that may be shown the `client_secret` of the settings.
    pub secret_issuer: Option<String>,
    /// How ChatGPT knows this device.
    pub host_id: Option<String>,
}

impl Account {
    /// A file that is missing, damaged or for another address is no sign-in.
    pub fn read(file: &Path, url: &str) -> Self {
        let stored = fs::read(file).ok().and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        let account = stored.filter(|account| account.url == url);
        let account = account.unwrap_or_else(|| Self { url: url.to_owned(), ..Self::default() });
        account.grant.iter().flat_map(Grant::secrets).for_each(redact::learn);
        account
    }
}

/// An account that no other thread or process can change meanwhile.
pub struct Locked {
    account: Account,
    file: PathBuf,
    _lock: File,
}

impl Locked {
    /// Blocks.
    pub fn open(file: &Path, url: &str) -> Result<Self, SignInError> {
        let folder = file.with_file_name("");
        if !folder.exists() {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            disk::sync(&File::open(folder.join(".."))?)?;
        }
        let lock = File::options().create(true).append(true).open(file.with_extension("lock"))?;
        lock.lock()?;
        Ok(Self { account: Account::read(file, url), file: file.to_owned(), _lock: lock })
    }

    /// Returns once it would outlast a power cut.
    pub fn save(&self) -> Result<(), SignInError> {
        let json = serde_json::to_vec(&self.account).map_err(std::io::Error::from)?;
        Ok(disk::write(&self.file, disk::PRIVATE, &json)?)
    }

    pub fn replace_grant(&mut self, grant: Option<Grant>) -> Result<(), SignInError> {
        // Tokens rotate by the hour, and would crowd every other secret out of those that are redacted.
        self.grant.iter().flat_map(Grant::tokens).for_each(redact::forget);
        grant.iter().flat_map(Grant::secrets).for_each(redact::learn);
        self.grant = grant;
        self.save()
    }
}

impl Deref for Locked {
    type Target = Account;

    fn deref(&self) -> &Account {
        &self.account
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut Account {
        &mut self.account
    }
}
