//! The questions in the boot file, what counts as an answer, and the answers kept so far.

use std::collections::BTreeMap;

use unicode_normalization::UnicodeNormalization;

use crate::types::{text, zone};

/// In bytes.
pub const LONGEST_WIFI_NAME: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field {
    WifiName,
    WifiPassword,
    WifiCountry,
    Timezone,
    TelegramToken,
    ClaimPhrase,
    WhatsAppKey,
    PagePassword,
    ModelKey,
    Model,
    ModelUrl,
    AnthropicWorkspace,
    UpdateUrl,
    SshKey,
    Hostname,
    BackupPassphrase,
}

impl Field {
    pub const ALL: [Field; 16] = [
        Field::WifiName,
        Field::WifiPassword,
        Field::WifiCountry,
        Field::Timezone,
        Field::TelegramToken,
        Field::ClaimPhrase,
        Field::WhatsAppKey,
        Field::PagePassword,
        Field::ModelKey,
        Field::Model,
        Field::ModelUrl,
        Field::AnthropicWorkspace,
        Field::UpdateUrl,
        Field::SshKey,
        Field::Hostname,
        Field::BackupPassphrase,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Field::WifiName => "wifi_name",
            Field::WifiPassword => "wifi_password",
            Field::WifiCountry => "wifi_country",
            Field::Timezone => "timezone",
            Field::TelegramToken => "telegram_token",
            Field::ClaimPhrase => "claim_phrase",
            Field::WhatsAppKey => "whatsapp_key",
            Field::PagePassword => "page_password",
            Field::ModelKey => "model_key",
            Field::Model => "model",
            Field::ModelUrl => "model_url",
            Field::AnthropicWorkspace => "anthropic_workspace_id",
            Field::UpdateUrl => "update_url",
            Field::SshKey => "ssh_key",
            Field::Hostname => "hostname",
            Field::BackupPassphrase => "backup_passphrase",
        }
    }

    pub fn is_secret(self) -> bool {
        matches!(
            self,
            Field::WifiPassword
                | Field::TelegramToken
                | Field::ClaimPhrase
                | Field::WhatsAppKey
                | Field::PagePassword
                | Field::ModelKey
                | Field::BackupPassphrase
        )
    }

    /// Whether any character can be part of the answer, `#` and curly quotes included.
    pub fn is_free_text(self) -> bool {
        matches!(
            self,
            Field::WifiName | Field::WifiPassword | Field::ClaimPhrase | Field::PagePassword | Field::BackupPassphrase
        )
    }

    /// The answer as it is kept, or what it should have been. The error never repeats the answer.
    pub fn accept(self, typed: &str) -> Result<String, &'static str> {
        if text::is_garbled(typed) {
            return Err("has a character that cannot be read. Save the file as UTF-8");
        }
        let answer = if self.is_free_text() { typed.to_owned() } else { straighten(typed) };
        let word = answer.bytes().all(|byte| byte.is_ascii_graphic());
        let only = |extra: &str| answer.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c));
        let (good, rule) = match self {
            Field::WifiName => (
                answer.len().min(answer.nfc().collect::<String>().len()) <= LONGEST_WIFI_NAME,
                "is longer than a network's name can be",
            ),
            Field::WifiPassword => {
                ((8..64).contains(&answer.len()) || is_raw_wifi_key(&answer), "must have 8 to 63 characters")
            }
            Field::WifiCountry => (
                answer.len() == 2 && answer.bytes().all(|byte| byte.is_ascii_alphabetic()),
                "must be two letters, such as GB or US",
            ),
            Field::Timezone => {
                let zone = zone::named(&answer);
                let name = zone.as_ref().and_then(|zone| zone.iana_name());
                return name.map(str::to_owned).ok_or("is not a known zone. Give one such as Europe/London");
            }
            Field::TelegramToken => (
                only(":_-")
                    && answer.split_once(':').is_some_and(|(bot, key)| bot.parse::<u64>().is_ok() && key.len() >= 30),
                "must be the whole token from @BotFather: digits, a colon, then about 35 letters",
            ),
            Field::ClaimPhrase | Field::PagePassword | Field::BackupPassphrase => {
                (answer.chars().count() >= 16, "must have 16 characters or more")
            }
            Field::WhatsAppKey | Field::ModelKey | Field::Model => (word, "must be one word, with no spaces"),
            Field::AnthropicWorkspace => (
                only("_-") && answer.starts_with("wrkspc_"),
                "must be the ID that starts with wrkspc_, from Settings > Workspaces at platform.claude.com",
            ),
            Field::ModelUrl | Field::UpdateUrl => (
                word && (answer.starts_with("http://") || answer.starts_with("https://")),
                "must start with http:// or https:// and have no spaces",
            ),
            Field::SshKey => (
                answer.lines().all(is_public_key),
                "must be a public key, as in id_ed25519.pub, on one line that starts like ssh-ed25519 AAAA",
            ),
            Field::Hostname => (
                only("-") && answer.len() < 64 && !answer.starts_with('-'),
                "may have only letters, digits and hyphens",
            ),
        };
        if good { Ok(answer) } else { Err(rule) }
    }
}

/// Undoes what a word processor does to plain typing.
pub fn straighten(text: &str) -> String {
    let text = text.replace('\u{a0}', " ");
    text.replace(['‘', '’'], "'").replace(['“', '”', '„'], "\"").replace('—', "--").replace('…', "...")
}

/// Imager gives the key that it derived from the password, not the password.
pub fn is_raw_wifi_key(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_public_key(line: &str) -> bool {
    line.split_once(' ').is_some_and(|(kind, key)| {
        ["ssh-", "ecdsa-", "sk-"].iter().any(|start| kind.starts_with(start)) && key.starts_with("AAAA")
    })
}

/// Kept by name, so that a version passes on the answers that only a later one understands.
#[derive(Clone, Default, Debug, PartialEq)]
pub struct Answers(BTreeMap<String, String>);

impl Answers {
    pub fn from_json(json: &str) -> Answers {
        Answers(serde_json::from_str(json).unwrap_or_default())
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(&self.0).unwrap_or_default()
    }

    pub fn get(&self, field: Field) -> Option<&str> {
        self.0.get(field.name()).map(String::as_str)
    }

    pub fn set(&mut self, field: Field, typed: &str) -> Result<(), &'static str> {
        self.0.insert(field.name().to_owned(), field.accept(typed)?);
        Ok(())
    }

    pub fn forget(&mut self, field: Field) {
        self.0.remove(field.name());
    }
}
