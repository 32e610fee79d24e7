//! Writes wpa_supplicant's settings. Names and keys go in as hexadecimal, so no character needs escaping.

use std::num::NonZeroU32;

use ring::pbkdf2;

use super::answers::{Answers, Field, is_raw_wifi_key, straighten};
use super::hex;

const ROUNDS: NonZeroU32 = NonZeroU32::new(4096).unwrap();

pub fn supplicant_settings(answers: &Answers) -> Option<String> {
    let mut text = String::new();
    if let Some(country) = answers.get(Field::WifiCountry) {
        // People write UK, which is not a country code.
        text += &format!("country={}\n", country.to_uppercase().replace("UK", "GB"));
    }
    for name in spellings(answers.get(Field::WifiName)?) {
        let locks = match answers.get(Field::WifiPassword) {
            Some(password) => spellings(password).iter().map(|password| lock(&name, password)).collect(),
            None => vec!["key_mgmt=NONE".to_owned()],
        };
        for lock in locks {
            // Scanning by name also finds a hidden network.
            text += &format!("network={{\nssid={}\nscan_ssid=1\n{lock}\n}}\n", hex(name.as_bytes()));
        }
    }
    Some(text)
}

/// A curly quote may be the network's own, as on an iPhone, or the editor's doing. Both are tried.
fn spellings(typed: &str) -> Vec<String> {
    let mut spellings = vec![typed.to_owned(), straighten(typed)];
    spellings.dedup();
    spellings
}

fn lock(name: &str, password: &str) -> String {
    if is_raw_wifi_key(password) {
        return format!("psk={password}");
    }
    let mut key = [0; 32];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA1, ROUNDS, name.as_bytes(), password.as_bytes(), &mut key);
    format!("psk={}", hex(&key))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(name: &str, password: &str) -> String {
        let mut answers = Answers::default();
        answers.set(Field::WifiName, name).unwrap();
        answers.set(Field::WifiPassword, password).unwrap();
        supplicant_settings(&answers).unwrap()
    }

    #[test]
    fn the_key_is_the_one_in_the_standard() {
        // The first test vector of IEEE 802.11i.
        let key = "f42c6fc52df0ebef9ebb4b90b38a5f902e83fe1b135a70e23aed762e9710a12e";
        assert!(settings("IEEE", "password").contains(&format!("ssid=49454545\nscan_ssid=1\npsk={key}\n")));
        assert_eq!(settings("IEEE", key), settings("IEEE", "password"));
    }

    #[test]
    fn a_curly_quote_is_tried_both_ways() {
        let both = settings("Ana’s", "it’s secret");
        assert!(both.contains(&settings("Ana's", "it's secret")) && both.contains(&hex("Ana’s".as_bytes())));
    }
}
