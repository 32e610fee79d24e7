//! Files of encrypted rooms: AES-256 in counter mode, with a SHA-256 of the result. Both are worked as the file passes.

use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ctr::cipher::{KeyIvInit, StreamCipher};
use ring::digest::{Context, SHA256};
use serde::Deserialize;
use serde_json::{Value, json};
use vodozemac::{base64_decode, base64_encode};

use crate::channel::{CallError, locked};
use crate::net::Body;
use crate::types::OpenFile;

type Cipher = ctr::Ctr64BE<aes::Aes256>;

/// As a message describes it.
#[derive(Default, Deserialize)]
pub struct EncryptedFile {
    url: String,
    key: WebKey,
    iv: String,
    hashes: Hashes,
}

#[derive(Default, Deserialize)]
struct WebKey {
    k: String,
}

#[derive(Default, Deserialize)]
struct Hashes {
    sha256: String,
}

impl EncryptedFile {
    /// `ADDRESS KEY IV HASH`: all that is needed to fetch it later.
    pub fn handle(&self) -> String {
        format!("{} {} {} {}", self.url, self.key.k, self.iv, self.hashes.sha256)
    }
}

#[derive(Clone)]
pub struct FileKey {
    key: [u8; 32],
    iv: [u8; 16],
    /// Of the encrypted bytes that have passed.
    digest: Arc<Mutex<Context>>,
}

impl FileKey {
    fn of(key: [u8; 32], iv: [u8; 16]) -> Self {
        Self { key, iv, digest: Arc::new(Mutex::new(Context::new(&SHA256))) }
    }

    pub fn random() -> Result<Self, CallError> {
        let (mut key, mut iv) = ([0; 32], [0; 16]);
        // The second half is the counter.
        let filled = getrandom::fill(&mut key).and_then(|()| getrandom::fill(&mut iv[..8]));
        filled.map(|()| Self::of(key, iv)).map_err(|error| CallError::unavailable(&error.to_string()))
    }

    pub fn encrypting(&self, file: &OpenFile) -> Body {
        let (key, file) = (self.clone(), file.clone());
        Body::streamed(file.size, Box::new(move || key.pass(file.reader(), None)))
    }

    /// For the message, once the file has been sent.
    pub fn describe(&self, url: &str) -> Value {
        let k = URL_SAFE_NO_PAD.encode(self.key);
        let key = json!({"kty": "oct", "key_ops": ["encrypt", "decrypt"], "alg": "A256CTR", "k": k, "ext": true});
        let hashes = json!({"sha256": base64_encode(self.hash())});
        json!({"v": "v2", "url": url, "key": key, "iv": base64_encode(self.iv), "hashes": hashes})
    }

    fn hash(&self) -> Vec<u8> {
        locked(&self.digest).clone().finish().as_ref().to_vec()
    }

    fn pass(&self, source: Box<dyn Read>, expected: Option<Vec<u8>>) -> Box<dyn Read> {
        *locked(&self.digest) = Context::new(&SHA256);
        let cipher = Cipher::new(&self.key.into(), &self.iv.into());
        Box::new(Passing { source, cipher, key: self.clone(), expected })
    }
}

/// `secrets` is what follows the address in a handle. A file that was altered ends in an error.
pub fn decrypting(source: Box<dyn Read>, secrets: &str) -> Option<Box<dyn Read>> {
    let mut parts = secrets.split(' ').map(|part| base64_decode(part.replace('-', "+").replace('_', "/")).ok());
    let key = FileKey::of(parts.next()??.try_into().ok()?, parts.next()??.try_into().ok()?);
    Some(key.pass(source, Some(parts.next()??)))
}

struct Passing {
    source: Box<dyn Read>,
    cipher: Cipher,
    key: FileKey,
    /// The hash, if this decrypts.
    expected: Option<Vec<u8>>,
}

impl Read for Passing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (length, has_room) = (self.source.read(buffer)?, !buffer.is_empty());
        let bytes = &mut buffer[..length];
        match &self.expected {
            Some(hash) if length == 0 && has_room && *hash != self.key.hash() => {
                return Err(io::Error::other("it is not the file that was sent"));
            }
            Some(_) => locked(&self.key.digest).update(bytes),
            None => {}
        }
        self.cipher.try_apply_keystream(bytes).map_err(|_| io::Error::other("it is too long"))?;
        if self.expected.is_none() {
            locked(&self.key.digest).update(bytes);
        }
        Ok(length)
    }
}
