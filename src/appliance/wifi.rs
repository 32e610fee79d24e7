//! Writes wpa_supplicant's settings. Names and keys go in as hexadecimal, so no character needs escaping.

use std::collections::BTreeSet;
use std::fs;
use std::num::NonZeroU32;

use data_encoding::HEXLOWER;
use ring::pbkdf2;
use unicode_normalization::UnicodeNormalization;

use super::actions::output_of;
use super::answers::{Answers, Field, LONGEST_WIFI_NAME, is_raw_wifi_key, straighten};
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
    let country = country.map(|code| format!("country={code}\n")).unwrap_or_default();
    // Routers differ in how they derive WPA3's secret from the password, and this allows both ways.
    (!networks.is_empty()).then(|| format!("{country}sae_pwe=2\n{networks}"))
}

/// WPA2 is preferred, since a Pi's radio is reported to fail at WPA3 with routers that offer both.
fn network((place, answers): (usize, &Answers)) -> Option<String> {
    let mut text = String::new();
    let (usual, last_resort) = (2 * place + 1, 2 * place);
    // One name that is too long would have wpa_supplicant refuse the whole file.
    for name in spellings(answers.get(Field::WifiName)?).iter().filter(|name| name.len() <= LONGEST_WIFI_NAME) {
        let mut locks = Vec::new();
        match answers.get(Field::WifiPassword) {
            None => locks.push(("key_mgmt=NONE".to_owned(), usual)),
            Some(key) if is_raw_wifi_key(key) => locks.push((format!("psk={key}"), usual)),
            Some(typed) => {
                for password in spellings(typed) {
                    locks.extend([(wpa2(name, &password), usual), (wpa3(&password), last_resort)]);
                }
            }
        }
        for (lock, priority) in locks {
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

/// They are preferred, so one that is in range and leads nowhere could not otherwise be overruled from the card.
pub fn forget_added(device: &Device) {
    fs::remove_file(device.state(ADDED)).ok();
}

pub fn show(device: &Device) -> String {
    let (added, first) = (added(device), kept_answers(device));
    let mut names: Vec<_> = added.iter().rev().chain([&first]).filter_map(|known| known.get(Field::WifiName)).collect();
    if device.is_kit() {
        names.push("any network that was set in Imager");
    } else if names.is_empty() {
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
/// An accent may be part of its letter or follow it, which looks the same. Each reading is tried.
fn spellings(typed: &str) -> BTreeSet<String> {
    let uncommented = typed.split_once(" #").map(|(answer, _)| answer.trim_end()).filter(|answer| !answer.is_empty());
    let mut all = BTreeSet::new();
    for reading in [typed].into_iter().chain(uncommented).flat_map(|reading| [reading.to_owned(), straighten(reading)])
    {
        all.extend([reading.nfc().collect(), reading.nfd().collect(), reading.clone()]);
    }
    all
}

fn wpa3(password: &str) -> String {
    format!("key_mgmt=SAE\nsae_password={}\nieee80211w=2", HEXLOWER.encode(password.as_bytes()))
}

fn wpa2(name: &str, password: &str) -> String {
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
        network((0, &answers)).unwrap()
    }

    #[test]
    fn the_key_is_the_one_in_the_standard() {
        // The first test vector of IEEE 802.11i.
        let key = "f42c6fc52df0ebef9ebb4b90b38a5f902e83fe1b135a70e23aed762e9710a12e";
        assert!(settings("IEEE", "password").contains(&format!("ssid=49454545\nscan_ssid=1\npsk={key}\n")));
        assert!(settings("IEEE", "password").starts_with(&settings("IEEE", key)));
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
