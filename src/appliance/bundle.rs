//! An update's signed header, and whether this device should take it. `image/bundle.sh` writes it.

use ring::signature::{ED25519, UnparsedPublicKey};
use serde::Deserialize;

use super::{Device, about};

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
    pub kernel: Part,
    pub root: Part,
}

#[derive(Deserialize)]
pub struct Part {
    pub size: u64,
    pub sha256: String,
}

impl Release {
    pub fn read(device: &Device) -> Result<Release, String> {
        let path = device.path("usr/lib/peaclaw/release.json");
        let text = std::fs::read_to_string(&path).map_err(about(&path))?;
        serde_json::from_str(&text).map_err(|error| format!("{}: {error}", path.display()))
    }

    /// Nothing in the header is parsed before its signature is known to be good.
    pub fn accept(&self, header: &[u8; HEADER_BYTES]) -> Result<Manifest, String> {
        let (signed, signature) = header.split_at(HEADER_BYTES - SIGNATURE_BYTES);
        let json = signed.strip_prefix(MAGIC).ok_or("it is not a peaclaw bundle. Check the address or file name")?;
        let byte = |at| u8::from_str_radix(self.key.get(at..at + 2)?, 16).ok();
        let key: Vec<u8> = (0..self.key.len()).step_by(2).filter_map(byte).collect();
        UnparsedPublicKey::new(&ED25519, key)
            .verify(signed, signature)
            .map_err(|_| "its signature is not from the key that this image was built with")?;
        let manifest: Manifest = serde_json::from_str(&String::from_utf8_lossy(json))
            .map_err(|error| format!("its header cannot be read: {error}"))?;
        if manifest.board != self.board {
            return Err(format!("it is for the board {}, and this is {}", manifest.board, self.board));
        }
        if numbers(&manifest.version)? <= numbers(&self.version)? {
            return Err(format!("it is version {}, which is not newer than {}", manifest.version, self.version));
        }
        Ok(manifest)
    }
}

fn numbers(version: &str) -> Result<Vec<u64>, String> {
    version.split('.').map(|part| part.parse().map_err(|_| format!("{version} is not a version number"))).collect()
}
