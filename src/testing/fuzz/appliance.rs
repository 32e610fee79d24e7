use super::answers::{Answers, Field};
use super::{boot_file, imager};
use crate::testing::fuzz::check::Check;
use crate::types::text;

pub const CHECKS: &[Check] = &[
    Check {
        name: "boot-file",
        run: boot_file,
        samples: &[
            "# Mine\nWi-Fi Password: “pass#word”\nmodel_key = sk-a—b # c\ntime zone=utc\nwifi_name = 'A'\n".as_bytes()
        ],
    },
    Check {
        name: "imager-file",
        run: imager_file,
        samples: &[
            b"[wlan]\nssid = 'A'\npassword = 'password1'\n[ssh]\nenabled = true\nauthorized_keys = ['ssh-a AAAA']",
        ],
    },
];

/// The file that is written back has no accepted secret left, and means the same.
fn boot_file(bytes: &[u8]) -> Option<()> {
    let mut answers = Answers::default();
    let cleaned = boot_file::read(&text::decode(bytes), &mut answers).cleaned?;
    let mut fresh = Answers::default();
    assert!(boot_file::read(&cleaned, &mut fresh).cleaned.is_none());
    for field in Field::ALL {
        assert_eq!(fresh.get(field), answers.get(field).filter(|_| !field.is_secret()));
    }
    Some(())
}

fn imager_file(bytes: &[u8]) -> Option<()> {
    let mut answers = Answers::default();
    let problems = imager::read(&text::decode(bytes), &mut answers);
    assert_eq!(Answers::from_json(&answers.to_json()), answers);
    problems.is_empty().then_some(())
}
