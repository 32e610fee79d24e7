//! `cross/check.sh`, which every file of `just dist` must pass, on programs of a few instructions.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::support::installed;

const TRIPLE: &str = "arm-unknown-linux-musleabihf";
// Values of Tag_CPU_arch.
const V6: u8 = 6;
const V7: u8 = 10;
/// `mov r0, #0`
const ON_ANY_ARM: u32 = 0xe3a0_0000;
/// `movw r0, #0`
const NOT_ON_ARM1176: u32 = 0xe300_0000;

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// A static ELF file that runs `instruction` and exits.
fn program(tag: u8, instruction: u32) -> Vec<u8> {
    let (base, code_at, tags_at, sections_at) = (0x1_0000, 84, 96, 116);
    [
        b"\x7fELF\x01\x01\x01\0\0\0\0\0\0\0\0\0".to_vec(),
        // An ARM executable with one segment and two sections.
        words(&[40 << 16 | 2, 1, base + code_at, 52, sections_at, 0x0500_0400, 32 << 16 | 52, 40 << 16 | 1, 2]),
        words(&[1, 0, base, base, tags_at, tags_at, 5, base]),
        // mov r7, #1; svc 0
        words(&[instruction, 0xe3a0_7001, 0xef00_0000]),
        // The processor's tag, then VFPv2.
        [&b"A\x13\0\0\0aeabi\0\x01\x09\0\0\0"[..], &[6, tag, 10, 2]].concat(),
        words(&[0; 10]),
        words(&[0, 0x7000_0003, 0, 0, tags_at, sections_at - tags_at, 0, 0, 1, 0]),
    ]
    .concat()
}

/// What the check complains of, if it fails.
fn check(program: &[u8]) -> Result<(), String> {
    let tree = TempDir::new().unwrap();
    let (cross, dist) = (tree.path().join("cross"), tree.path().join("target/dist"));
    [&cross, &dist].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
    for script in ["check.sh", "tools.sh"] {
        fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("cross").join(script), cross.join(script)).unwrap();
    }
    let binary = dist.join(format!("peaclaw-{TRIPLE}"));
    fs::write(&binary, program).unwrap();
    fs::set_permissions(&binary, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = Command::new("bash");
    let output = command.arg(cross.join("check.sh")).arg(TRIPLE).env("XDG_CACHE_HOME", tree.path()).output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into_owned()) }
}

#[test]
fn f8_an_armv6_file_with_armv7_in_its_tags_or_its_code_is_refused() {
    if !installed("readelf") || !installed("qemu-arm-static") {
        return;
    }
    assert_eq!(check(&program(V6, ON_ANY_ARM)), Ok(()));
    assert!(check(&program(V7, ON_ANY_ARM)).unwrap_err().contains("is not tagged Tag_CPU_arch: v6"));
    assert!(check(&program(V6, NOT_ON_ARM1176)).unwrap_err().contains("Illegal instruction"));
}
