use super::answers::{Answers, Field};
use super::{boot_file, imager, wifi};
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
    Check { name: "wifi-name", run: wifi_name, samples: &["uk\nZoe\u{308}’s \"é\" #4".as_bytes()] },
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

/// The input is a country and a name. Neither can add a line to wpa_supplicant's file, or make it refuse the file.
fn wifi_name(bytes: &[u8]) -> Option<()> {
    let (text, mut answers) = (text::decode(bytes), Answers::default());
    let (country, name) = text.split_once('\n')?;
    answers.set(Field::WifiCountry, country).ok();
    answers.set(Field::WifiName, name).ok()?;
    let ours = "sae_pwe=2 network={ scan_ssid=1 key_mgmt=NONE priority=1 }";
    for line in wifi::supplicant_settings(&answers, &[]).expect("the name is left out").lines() {
        match line.split_once('=') {
            Some(("ssid", hex)) => assert!(hex.len() <= 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit())),
            Some(("country", code)) => assert!(code.len() == 2 && code.bytes().all(|byte| byte.is_ascii_uppercase())),
            _ => assert!(ours.split(' ').any(|known| known == line), "{line}"),
        }
    }
    Some(())
}
