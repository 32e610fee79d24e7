//! The age format (age-encryption.org/v1) with a passphrase, so that `age -d` opens a backup without peaclaw.

use std::io::{self, BufRead, Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};
use ring::{hkdf, hmac};

use super::damaged;
use super::tar::pour;

pub const MAGIC: &str = "age-encryption.org/v1";
/// scrypt takes 2^WORK KB. age's own 18 would not fit on a small board, though it is accepted.
const WORK: u8 = 16;
const MOST_WORK: u8 = 18;
const CHUNK: usize = 64 << 10;
const TAG: usize = 16;

/// Nothing written is complete until `finish`.
pub struct Sealer<'a> {
    out: &'a mut dyn Write,
    chunks: Chunks,
    pending: Vec<u8>,
}

impl<'a> Sealer<'a> {
    pub fn new(out: &'a mut dyn Write, passphrase: &str) -> io::Result<Self> {
        let mut random = [[0; 16]; 3];
        getrandom::fill(random.as_flattened_mut()).map_err(|error| io::Error::other(error.to_string()))?;
        let [file_key, salt, nonce] = random;
        let mut wrapped = file_key.to_vec();
        Chunks::of_passphrase(passphrase, &salt, WORK)?.seal(&mut wrapped, false)?;
        let header = format!("{MAGIC}\n-> scrypt {} {WORK}\n{}\n---", BASE64.encode(salt), BASE64.encode(wrapped));
        let mac = hmac::sign(&header_key(&file_key)?, header.as_bytes());
        writeln!(out, "{header} {}", BASE64.encode(mac))?;
        out.write_all(&nonce)?;
        Ok(Self { out, chunks: Chunks::of_payload(&file_key, &nonce)?, pending: Vec::new() })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.emit(true)
    }

    fn emit(&mut self, last: bool) -> io::Result<()> {
        self.chunks.seal(&mut self.pending, last)?;
        self.out.write_all(&self.pending)?;
        self.pending.clear();
        Ok(())
    }
}

impl Write for Sealer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A full chunk waits, since it may be the last.
        if self.pending.len() == CHUNK && !bytes.is_empty() {
            self.emit(false)?;
        }
        let taken = bytes.len().min(CHUNK - self.pending.len());
        self.pending.extend(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

pub struct Opener<'a> {
    source: &'a mut dyn BufRead,
    chunks: Chunks,
    plain: io::Cursor<Vec<u8>>,
    ended: bool,
}

impl<'a> Opener<'a> {
    pub fn new(source: &'a mut dyn BufRead, passphrase: &str) -> io::Result<Self> {
        let mut header = String::new();
        for _ in 0..4 {
            (&mut *source).take(200).read_line(&mut header)?;
        }
        let words: Vec<&str> = header.split([' ', '\n']).collect();
        let [MAGIC, "->", "scrypt", salt, work, wrapped, "---", mac, ""] = words[..] else {
            return Err(io::Error::other("it is damaged, or encrypted to a key; `age -d` opens those"));
        };
        let work = work.parse().ok().filter(|work| *work <= MOST_WORK);
        let work = work.ok_or_else(|| io::Error::other("opening it takes too much memory; use `age -d`"))?;
        let decode = |text: &str| BASE64.decode(text).map_err(|_| damaged());
        let mut file_key = decode(wrapped)?;
        let unwrapped = Chunks::of_passphrase(passphrase, &decode(salt)?, work)?.open(&mut file_key, false);
        unwrapped.map_err(|_| io::Error::other("the passphrase is wrong"))?;
        let signed = &header[..header.len() - mac.len() - 2];
        hmac::verify(&header_key(&file_key)?, signed.as_bytes(), &decode(mac)?).map_err(|_| damaged())?;
        let mut nonce = [0; 16];
        source.read_exact(&mut nonce)?;
        Ok(Self { source, chunks: Chunks::of_payload(&file_key, &nonce)?, plain: io::Cursor::default(), ended: false })
    }
}

impl Read for Opener<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.plain.fill_buf()?.is_empty() && !self.ended {
            let mut chunk = Vec::new();
            pour(&mut (&mut *self.source).take((CHUNK + TAG) as u64), &mut chunk)?;
            let last = self.source.fill_buf()?.is_empty();
            self.chunks.open(&mut chunk, last)?;
            (self.plain, self.ended) = (io::Cursor::new(chunk), last);
        }
        self.plain.read(buffer)
    }
}

/// A key, and the number of the next chunk. The file's key is wrapped as a first chunk that is not the last.
struct Chunks {
    key: LessSafeKey,
    number: u64,
}

impl Chunks {
    fn of_passphrase(passphrase: &str, salt: &[u8], work: u8) -> io::Result<Self> {
        let (salt, mut key) = ([MAGIC.as_bytes(), b"/scrypt", salt].concat(), [0; 32]);
        let cost = scrypt::Params::new(work, 8, 1).map_err(|_| damaged())?;
        scrypt::scrypt(passphrase.as_bytes(), &salt, &cost, &mut key).map_err(|_| damaged())?;
        let key = UnboundKey::new(&CHACHA20_POLY1305, &key).map_err(|_| damaged())?;
        Ok(Self { key: LessSafeKey::new(key), number: 0 })
    }

    fn of_payload(file_key: &[u8], nonce: &[u8]) -> io::Result<Self> {
        let secret = hkdf::Salt::new(hkdf::HKDF_SHA256, nonce).extract(file_key);
        let key = secret.expand(&[b"payload"], &CHACHA20_POLY1305).map_err(|_| damaged())?.into();
        Ok(Self { key: LessSafeKey::new(key), number: 0 })
    }

    fn nonce(&mut self, last: bool) -> Nonce {
        let mut nonce = [0; 12];
        nonce[3..11].copy_from_slice(&self.number.to_be_bytes());
        nonce[11] = last.into();
        self.number += 1;
        Nonce::assume_unique_for_key(nonce)
    }

    fn seal(&mut self, chunk: &mut Vec<u8>, last: bool) -> io::Result<()> {
        let nonce = self.nonce(last);
        self.key.seal_in_place_append_tag(nonce, Aad::empty(), chunk).map_err(|_| damaged())
    }

    fn open(&mut self, chunk: &mut Vec<u8>, last: bool) -> io::Result<()> {
        let nonce = self.nonce(last);
        let length = self.key.open_in_place(nonce, Aad::empty(), chunk).map_err(|_| damaged())?.len();
        chunk.truncate(length);
        Ok(())
    }
}

fn header_key(file_key: &[u8]) -> io::Result<hmac::Key> {
    let secret = hkdf::Salt::new(hkdf::HKDF_SHA256, &[]).extract(file_key);
    Ok(secret.expand(&[b"header"], hmac::HMAC_SHA256).map_err(|_| damaged())?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_cut_at_the_edge_of_a_chunk_is_refused() {
        let (plain, mut sealed) = (vec![7; 2 * CHUNK], Vec::new());
        let mut sealer = Sealer::new(&mut sealed, "words").unwrap();
        sealer.write_all(&plain).unwrap();
        sealer.finish().unwrap();
        let open = |mut bytes: &[u8]| {
            let mut opened = Vec::new();
            Opener::new(&mut bytes, "words")?.read_to_end(&mut opened).map(|_| opened)
        };
        assert_eq!(open(&sealed).unwrap(), plain);
        assert!(open(&sealed[..sealed.len() - CHUNK - TAG]).is_err());
    }
}
