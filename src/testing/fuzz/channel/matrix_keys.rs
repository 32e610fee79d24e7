use std::io::{Cursor, Read};

use super::devices::Device;
use super::files::{self, EncryptedFile};
use crate::channel::json;
use crate::testing::fuzz::check::Check;

pub const DEVICE: Check = Check {
    name: "matrix-device",
    run: device,
    samples: &[br#"{"user_id":"@a:b","device_id":"D","unsigned":{"c":[1]},"keys":{
        "curve25519:D":"AQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyA","ed25519:D":"A6EHv/POEL4dcN0Y50vAmWfk1jCbpQ1fHdyGZBJVMbg"},
        "signatures":{"@a:b":{"ed25519:D":"xfDlnkdxPjbs+oUovcUyMz4EjlqcvGy2FbSbGQBG3olMMDqMlhoNZjVy5VgLahiqhiz0Z8H7tcFJbiUIWvpkBw"}}}"#],
};
pub const FILE: Check = Check {
    name: "matrix-file",
    run: file,
    samples: &[
        br#"{"url":"mxc://a/b","key":{"k":"4OHi4-Tl5ufo6err7O3u7_Dx8vP09fb3-Pn6-_z9_v8"},"iv":"AAECAwQFBgcAAAAAAAAAAA",
        "hashes":{"sha256":"RDP2q+ayEHVxmMnyTvGnAAWEZvT1xndfKb6wTE+dgA8"}}"#,
    ],
};

/// What a key has signed cannot be changed, nor be listed as someone else's.
fn device(bytes: &[u8]) -> Option<()> {
    let (signed, sample) = (json::value(bytes).ok()?, json::value(DEVICE.samples[0]).ok()?);
    assert!(Device::read(&signed, "@c:b").is_none());
    let device = Device::read(&signed, "@a:b")?;
    let is_unchanged = device.id == "D" && signed["keys"] == sample["keys"];
    // When built for fuzzing, vodozemac takes any signature.
    assert!(cfg!(fuzzing) || is_unchanged || sample["keys"]["ed25519:D"] != device.ed25519);
    Some(())
}

/// The input describes the file that is first here. No description opens both.
fn file(bytes: &[u8]) -> Option<()> {
    let handle = json::parse::<EncryptedFile>(bytes).handle();
    let open = |sent: &'static [u8]| {
        let mut opened = Vec::new();
        files::decrypting(Box::new(Cursor::new(sent)), handle.split_once(' ')?.1)?.read_to_end(&mut opened).ok()
    };
    assert_eq!(open(b"\xd1\x42\x9f\x25\x1d")?, "hello".len());
    assert_eq!(open(b"other"), None);
    Some(())
}
