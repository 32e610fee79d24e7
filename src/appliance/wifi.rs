//! Writes wpa_supplicant's settings. Names and keys go in as hexadecimal, so no character needs escaping.

use std::collections::BTreeSet;
use std::fs;
use std::num::NonZeroU32;

use data_encoding::HEXLOWER;
use ring::pbkdf2;

use super::actions::output_of;
use super::answers::{Answers, Field, is_raw_wifi_key, straighten};
use super::provision::kept_answers;
use super::{ActionError, Device, save};

const ROUNDS: NonZeroU32 = NonZeroU32::new(4096).unwrap();
/// Networks that were added from the chat, oldest first.
const ADDED: &str = "wifi.json";
const MOST_ADDED: usize = 4;

/// A later network is preferred, and the boot file's is always there to fall back on.
pub fn supplicant_settings(answers: &Answers, added: &[Answers]) -> Option<String> {
    let networks: String = [answers].into_iter().chain(added).enumerate().filter_map(network).collect();
    // People write UK, which is not a country code.
    let country = answers.get(Field::WifiCountry).map(|code| code.to_uppercase().replace("UK", "GB"));
    (!networks.is_empty()).then(|| country.map(|code| format!("country={code}\n")).unwrap_or_default() + &networks)
}

fn network((priority, answers): (usize, &Answers)) -> Option<String> {
    let mut text = String::new();
    for name in spellings(answers.get(Field::WifiName)?) {
        let locks = match answers.get(Field::WifiPassword) {
            Some(password) => spellings(password).iter().map(|password| lock(&name, password)).collect(),
            None => vec!["key_mgmt=NONE".to_owned()],
        };
        for lock in locks {
            // Scanning by name also finds a hidden network.
            let name = HEXLOWER.encode(name.as_bytes());
            text += &format!("network={{\nssid={name}\nscan_ssid=1\n{lock}\npriority={priority}\n}}\n");
        }
    }
    Some(text)
}

pub fn added(device: &Device) -> Vec<Answers> {
    fs::read_to_string(device.state(ADDED)).unwrap_or_default().lines().map(Answers::from_json).collect()
}

pub fn show(device: &Device) -> String {
    let (added, first) = (added(device), kept_answers(device));
    let names: Vec<_> = added.iter().rev().chain([&first]).filter_map(|known| known.get(Field::WifiName)).collect();
    if names.is_empty() {
        return "I know no Wi-Fi network.".to_owned();
    }
    format!("I join the first of these that is in range: {}.", names.join(", "))
}

/// A network that is in use but not stored, so that a power cut forgets it too.
pub struct Trial<'a> {
    device: &'a Device,
    networks: Vec<Answers>,
}

impl<'a> Trial<'a> {
    pub fn begin(device: &'a Device, name: &str, password: &str) -> Result<Self, ActionError> {
        if !device.runtime("hostname").exists() {
            return Err(ActionError::NotTheImage);
        }
        let mut network = Answers::default();
        network.set(Field::WifiName, name).map_err(ActionError::WifiName)?;
        if !password.is_empty() {
            network.set(Field::WifiPassword, password).map_err(ActionError::WifiPassword)?;
        }
        let mut trial = Self { device, networks: added(device) };
        // An earlier password for the same name stays, in case this one is wrong.
        trial.networks.retain(|other| *other != network);
        trial.networks.push(network);
        join(device, &trial.networks)?;
        Ok(trial)
    }

    pub fn keep(mut self) -> Result<(), ActionError> {
        let newest = &self.networks[self.networks.len().saturating_sub(MOST_ADDED)..];
        let lines: String = newest.iter().map(|network| network.to_json() + "\n").collect();
        save(&self.device.state(ADDED), &lines, 0o600)?;
        self.networks.clear();
        Ok(())
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        if !self.networks.is_empty()
            && let Err(why) = join(self.device, &added(self.device))
        {
            tracing::error!("could not go back to the earlier networks: {why}");
        }
    }
}

fn join(device: &Device, added: &[Answers]) -> Result<(), ActionError> {
    save(&device.runtime("wifi.conf"), &supplicant_settings(&kept_answers(device), added).unwrap_or_default(), 0o600)?;
    output_of(&["systemctl", "restart", "peaclaw-wifi.service"]).map(drop)
}

/// A curly quote may be the network's own, as on an iPhone, or the editor's doing. So may ` # words` be a comment.
/// Each reading is tried.
fn spellings(typed: &str) -> BTreeSet<String> {
    let uncommented = typed.split_once(" #").map(|(answer, _)| answer.trim_end()).filter(|answer| !answer.is_empty());
    [typed].into_iter().chain(uncommented).flat_map(|reading| [reading.to_owned(), straighten(reading)]).collect()
}

fn lock(name: &str, password: &str) -> String {
    if is_raw_wifi_key(password) {
        return format!("psk={password}");
    }
    let mut key = [0; 32];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA1, ROUNDS, name.as_bytes(), password.as_bytes(), &mut key);
    format!("psk={}", HEXLOWER.encode(&key))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(name: &str, password: &str) -> String {
        let mut answers = Answers::default();
        answers.set(Field::WifiName, name).unwrap();
        answers.set(Field::WifiPassword, password).unwrap();
        supplicant_settings(&answers, &[]).unwrap()
    }

    #[test]
    fn the_key_is_the_one_in_the_standard() {
        // The first test vector of IEEE 802.11i.
        let key = "f42c6fc52df0ebef9ebb4b90b38a5f902e83fe1b135a70e23aed762e9710a12e";
        assert!(settings("IEEE", "password").contains(&format!("ssid=49454545\nscan_ssid=1\npsk={key}\n")));
        assert_eq!(settings("IEEE", key), settings("IEEE", "password"));
    }

    #[test]
    fn a_curly_quote_or_a_comment_is_tried_both_ways() {
        let both = settings("Flat #4", "password  # on the router");
        assert!(both.contains(&settings("Flat", "password")) && both.contains(&HEXLOWER.encode(b"Flat #4")));
        let both = settings("Ana’s", "it’s secret");
        assert!(
            both.contains(&settings("Ana's", "it's secret")) && both.contains(&HEXLOWER.encode("Ana’s".as_bytes()))
        );
    }
}
