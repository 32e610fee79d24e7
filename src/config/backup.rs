//! `[backup]`: scheduled backups, and the settings as one of them holds them.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use super::document::{key, quoted};
use super::reader::Table;
use super::{Overlay, Secret, Settings};

#[derive(Clone, Debug, PartialEq)]
pub struct Backup {
    /// Without one, none is made unasked.
    pub passphrase: Option<Secret>,
    /// Zero for never.
    pub every: Duration,
    /// The id of a USB drive, which takes the place of the folder and the chats.
    pub drive: Option<String>,
    /// Without one, they go to the owners' chats.
    pub folder: Option<PathBuf>,
    pub keep: u32,
}

impl Backup {
    pub const SHORTEST_PASSPHRASE: usize = 16;

    pub(super) fn read(table: &mut Table) -> Self {
        let backup = Self {
            passphrase: table.get("passphrase"),
            every: table.get("every").unwrap_or(Duration::from_secs(7 * 86_400)),
            drive: table.get("drive"),
            folder: table.get("folder"),
            keep: table.get("keep").map_or(8, NonZeroU32::get),
        };
        if backup.passphrase.as_ref().is_some_and(|words| words.expose().chars().count() < Self::SHORTEST_PASSPHRASE) {
            table.reject("passphrase", "whoever has a backup can guess without limit; use 16 characters or more");
        }
        if table.is_present() && !table.has("passphrase") && !backup.every.is_zero() {
            table.warn("passphrase", "no backup is made until this is set");
        }
        if !backup.every.is_zero() && backup.every < Duration::from_secs(3600) {
            table.reject("every", r#"expected an hour or more, or "0s" for never"#);
        }
        backup
    }
}

impl Settings {
    /// A settings file that needs nothing beside it: with the changes made from the chat, and each secret written out.
    pub fn standalone(&self) -> String {
        let written = Overlay::of(self).applied(self);
        let mut document = written.clone();
        for (dotted, _) in written.under("") {
            let forms = [".file", ".env", ".exec"].iter().filter_map(|form| dotted.strip_suffix(form));
            for dotted in forms.chain([dotted]) {
                let name = dotted.replace('"', "");
                let mut secrets = self.record.secrets.iter().filter(|(key, _)| *key == name).map(|(_, secret)| secret);
                spell(&mut secrets).into_iter().for_each(|value| document.set(dotted, value));
            }
        }
        // These may have come from their usual variables, which no key names.
        for (name, provider) in &self.providers {
            let dotted = format!("providers.{}.api_key", key(name));
            let named = written.under("providers").any(|(other, _)| other.to_lowercase().starts_with(&dotted));
            spell(&mut provider.api_keys.iter().filter(|_| !named))
                .into_iter()
                .for_each(|keys| document.set(&dotted, keys));
        }
        if let Some(bot) = self.bots().next() {
            document.set_text("telegram.token", bot.token.expose());
        }
        document.to_string()
    }
}

/// One secret as text, and several as a list.
fn spell(secrets: &mut dyn Iterator<Item = &Secret>) -> Option<String> {
    let mut texts = Vec::new();
    for text in secrets.map(|secret| quoted(secret.expose())) {
        // A key is read again for each agent that inherits it.
        if !texts.contains(&text) {
            texts.push(text);
        }
    }
    if texts.len() > 1 { Some(format!("[{}]", texts.join(", "))) } else { texts.pop() }
}
