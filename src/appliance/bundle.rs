//! An update's signed header, and whether this device should take it. `image/bundle.sh` writes it.

use data_encoding::HEXLOWER_PERMISSIVE;
use ring::signature::{ED25519, UnparsedPublicKey};
use serde::Deserialize;

use super::{Device, UpdateError, about};

pub const HEADER_BYTES: usize = 1024;
const SIGNATURE_BYTES: usize = 64;
const MAGIC: &[u8] = b"peaclaw bundle 1 ";

/// What the running system is, and whom it trusts.
#[derive(Deserialize)]
pub struct Release {
    board: String,
    pub version: String,
    /// The builder's public key, in hexadecimal.
    key: String,
}

#[derive(Deserialize)]
pub struct Manifest {
    board: String,
    pub version: String,
    /// A kit's bundle has none.
    pub kernel: Option<Part>,
    #[serde(alias = "package")]
    pub root: Part,
}

#[derive(Deserialize)]
pub struct Part {
    pub size: u64,
    pub sha256: String,
}

impl Release {
    pub fn read(device: &Device) -> Result<Release, UpdateError> {
        let path = device.path("usr/lib/peaclaw/release.json");
        let text = std::fs::read_to_string(&path).map_err(about(&path))?;
        Ok(serde_json::from_str(&text).map_err(|error| about(&path)(error.into()))?)
    }

    /// Nothing in the header is parsed before its signature is known to be good.
    pub fn accept(&self, header: &[u8; HEADER_BYTES]) -> Result<Manifest, UpdateError> {
        let (signed, signature) = header.split_at(HEADER_BYTES - SIGNATURE_BYTES);
        let json = signed.strip_prefix(MAGIC).ok_or(UpdateError::NotABundle)?;
        let key = HEXLOWER_PERMISSIVE.decode(self.key.as_bytes()).map_err(|_| UpdateError::Signature)?;
        UnparsedPublicKey::new(&ED25519, key).verify(signed, signature).map_err(|_| UpdateError::Signature)?;
        let manifest: Manifest = serde_json::from_slice(json).map_err(UpdateError::Header)?;
        if manifest.board != self.board {
            return Err(UpdateError::OtherBoard { theirs: manifest.board, ours: self.board.clone() });
        }
        if numbers(&manifest.version)? <= numbers(&self.version)? {
            return Err(UpdateError::NotNewer { theirs: manifest.version, ours: self.version.clone() });
        }
        Ok(manifest)
    }
}

fn numbers(version: &str) -> Result<Vec<u64>, UpdateError> {
    version.split('.').map(|part| part.parse().map_err(|_| UpdateError::Version(version.to_owned()))).collect()
}
