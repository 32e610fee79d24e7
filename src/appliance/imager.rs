//! Reads `rpi-preseed.toml`, in which Raspberry Pi Imager leaves what was typed into it.

use toml::de::{DeTable, DeValue};

use super::answers::{Answers, Field};

/// Adds Imager's settings to `answers`, and returns what could not be used.
pub fn read(text: &str, answers: &mut Answers) -> Vec<String> {
    let Ok(file) = DeTable::parse(text) else {
        return vec!["it is damaged. Give the same answers in peaclaw.txt".into()];
    };
    let value = |section: &str, name: &str| Some(file.get_ref().get(section)?.get_ref().get(name)?.get_ref());
    let string = |section, name| value(section, name).and_then(DeValue::as_str);
    let is_on = |name| value("ssh", name).and_then(DeValue::as_bool) == Some(true);
    let keys = value("ssh", "authorized_keys").and_then(DeValue::as_array).filter(|_| is_on("enabled"));
    let keys = keys.map(|keys| keys.iter().filter_map(|key| key.get_ref().as_str()).collect::<Vec<_>>().join("\n"));

    let mut problems = Vec::new();
    if is_on("password_authentication") {
        problems.push("SSH takes no password here. Give ssh_key in peaclaw.txt".into());
    }
    if value("wlan", "ssid_hex").is_some() {
        problems.push("the Wi-Fi network's name is not text. Rename the network, or use a cable".into());
    }
    for (field, typed) in [
        (Field::WifiName, string("wlan", "ssid")),
        (Field::WifiPassword, string("wlan", "password")),
        (Field::WifiCountry, string("wlan", "country")),
        (Field::Timezone, string("locale", "timezone")),
        (Field::Hostname, string("system", "hostname")),
        (Field::SshKey, keys.as_deref()),
    ] {
        if let Some(Err(rule)) = typed.filter(|typed| !typed.is_empty()).map(|typed| answers.set(field, typed)) {
            problems.push(format!("{} {rule}", field.name()));
        }
    }
    problems
}
