//! Turns the boot file's answers into ordinary settings.

use super::answers::{Answers, Field};
use crate::config::{BUILT_IN, BuiltIn, ConfigError, Document, Port, Source, azure_base, quoted};

/// The provider that `model_url` makes.
const OWN_SERVER: &str = "own";
const LISTEN: &str = "gateway.listen";
/// The answers that are one setting each.
const KEYS: [(Field, &str); 8] = [
    (Field::TelegramToken, "telegram.token"),
    (Field::ClaimPhrase, "telegram.claim_phrase"),
    (Field::WhatsAppKey, "whatsapp.api_key"),
    (Field::AnthropicWorkspace, "providers.anthropic.headers.anthropic-workspace-id"),
    (Field::PagePassword, "gateway.password"),
    (Field::Timezone, "timezone"),
    (Field::UpdateUrl, "update.url"),
    (Field::BackupPassphrase, "backup.passphrase"),
];

#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("model_url needs model too: the name that your server uses")]
    NoModelForUrl,
    #[error("model_key is a hosted provider's, but a model_url is kept. Write model_url = none")]
    HostedKeyForUrl,
    #[error("it is not clear whose model to use. Give model as provider/model")]
    NoProvider,
    #[error("{}", .0.without_places())]
    Settings(ConfigError),
    #[error("Line {line}: {message}")]
    Syntax { line: usize, message: String },
}

/// A dotted key and its text.
type Entry = (String, String);
/// Entries that stand or fall together, so that a mistake about the model leaves Telegram working.
type Group = Result<Vec<Entry>, Unusable>;

/// `base` with what `old` put there replaced by what `new` says. Answers that cannot be used are added to `problems`.
pub fn apply(
    source: &Source,
    mut base: Document,
    (old, new): (&Answers, &Answers),
    problems: &mut Vec<Unusable>,
) -> Result<Document, Unusable> {
    let check = |document: &Document| source.parse(&document.to_string()).map(drop).map_err(Unusable::Settings);
    let (old_holder, holder) = (holder_of_key(old, &base), holder_of_key(new, &base));
    // What works stays until there is something to put in its place.
    let replaced = groups(old, &base, old_holder).into_iter().zip(groups(new, &base, holder));
    for (key, _) in replaced.filter(|(_, new)| new.is_ok()).flat_map(|(old, _)| old).flatten() {
        base.remove(&key);
    }
    // Settings that lack a key from one answer would fail every other answer that was tried before it.
    let mut whole = base.clone();
    for (key, value) in groups(new, &base, holder).into_iter().flatten().flatten() {
        whole.set_text(&key, &value);
    }
    if check(&whole).is_ok() {
        base = whole;
    }
    let mut refused = Vec::new();
    for group in groups(new, &base, holder) {
        let mut next = base.clone();
        let tried = group.and_then(|entries| {
            entries.iter().for_each(|(key, value)| next.set_text(key, value));
            if entries.is_empty() { Ok(()) } else { check(&next) }
        });
        match tried {
            Ok(()) => base = next,
            Err(problem) => refused.push(problem),
        }
    }
    check(&base)?;
    problems.append(&mut refused);
    Ok(base)
}

/// The provider that has `model_key` in the settings already.
fn holder_of_key(answers: &Answers, base: &Document) -> Option<&'static str> {
    let key = quoted(answers.get(Field::ModelKey)?);
    let holds = |name: &&str| base.under(&format!("providers.{name}.api_key")).any(|(_, value)| value == key);
    BUILT_IN.iter().map(|row| row.name).find(holds)
}

fn groups(answers: &Answers, base: &Document, holder: Option<&str>) -> [Group; 8] {
    let entry = |answer| {
        let (_, key) = KEYS.iter().find(|(field, _)| *field == answer)?;
        Some(((*key).to_owned(), answers.get(answer)?.to_owned()))
    };
    let alone = |answer| Ok(entry(answer).into_iter().collect());
    let token = entry(Field::TelegramToken);
    let has_bot = token.is_some() || base.under("telegram").next().is_some();
    let phrase = entry(Field::ClaimPhrase).filter(|_| has_bot);
    let password = entry(Field::PagePassword);
    let listen = password.as_ref().map(|_| (LISTEN.to_owned(), Port::AT_HOME.to_owned()));
    [
        Ok(token.into_iter().chain(phrase).collect()),
        alone(Field::WhatsAppKey),
        model(answers, holder),
        alone(Field::AnthropicWorkspace),
        Ok(password.into_iter().chain(listen).collect()),
        alone(Field::Timezone),
        alone(Field::UpdateUrl),
        alone(Field::BackupPassphrase),
    ]
}

/// Those that would give these very settings.
pub fn answers_behind(settings: &Document) -> Answers {
    let mut answers = Answers::default();
    let mut keys = BUILT_IN.iter().filter_map(|row| settings.text(&format!("providers.{}.api_key", row.name)));
    // A key that a chosen model may need is not the boot file's to take away.
    let key = keys.next().filter(|_| keys.next().is_none() && settings.under("agent.model").next().is_none());
    let is_page_open = settings.text(LISTEN).is_some_and(|address| address == Port::AT_HOME);
    for (field, text) in
        KEYS.map(|(field, key)| (field, settings.text(key))).into_iter().chain([(Field::ModelKey, key)])
    {
        if let Some(text) = text.filter(|_| field != Field::PagePassword || is_page_open) {
            answers.set(field, &text).ok();
        }
    }
    answers
}

fn model(answers: &Answers, holder: Option<&str>) -> Group {
    let (key, model, url) = (answers.get(Field::ModelKey), answers.get(Field::Model), answers.get(Field::ModelUrl));
    let by_key = key.and_then(BuiltIn::of_key).map(|row| row.name);
    let by_model = model.and_then(|model| match model.split_once('/') {
        Some((provider, _)) => Some(provider.to_lowercase()),
        None if model.starts_with("gpt-") && key?.starts_with("sk-") => Some("openai".to_owned()),
        None => None,
    });
    let is_azure = |url| azure_base(url).is_some() && (model.is_none() || by_model.as_deref() == Some("azure"));
    let provider = match (url, by_key.or(by_model.as_deref()).or(holder)) {
        (Some(url), _) if is_azure(url) && by_key.is_none() => "azure",
        (Some(_), _) if model.is_none() => return Err(Unusable::NoModelForUrl),
        (Some(url), _) if by_key.is_some() && url.starts_with("http:") => return Err(Unusable::HostedKeyForUrl),
        (Some(_), _) => OWN_SERVER,
        (None, Some(provider)) => provider,
        (None, None) if model.is_some() => return Err(Unusable::NoProvider),
        // The bot asks its owner whose key it is.
        (None, None) => return Ok(key.map(|key| ("model_key".to_owned(), key.to_owned())).into_iter().collect()),
    };
    let model = model.map(|model| match model.split_once('/') {
        Some((named, _)) if named.eq_ignore_ascii_case(provider) => model.to_owned(),
        _ => format!("{provider}/{model}"),
    });
    let of_provider = |name, value: Option<&str>| Some((format!("providers.{provider}.{name}"), value?.to_owned()));
    let model = model.map(|model| ("agent.model".to_owned(), model));
    Ok([model, of_provider("api_key", key), of_provider("base_url", url)].into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::appliance::boot_file;

    fn chosen(file: &str) -> Result<String, Unusable> {
        let mut answers = Answers::default();
        boot_file::read(&file.replace(", ", "\n"), &mut answers);
        let entries = model(&answers, None)?
            .into_iter()
            .map(|(key, value)| format!("{}={value}", key.split_once('.').map_or(&*key, |(_, rest)| rest)));
        Ok(entries.collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn a_key_goes_only_to_the_provider_that_it_is_from() {
        for (file, settings) in [
            ("", ""),
            ("model_key=sk-ant-1", "anthropic.api_key=sk-ant-1"),
            ("model_key=AQ.1", "gemini.api_key=AQ.1"),
            ("model_key=abc", "model_key=abc"),
            ("model_key=sk-1", "model_key=sk-1"),
            (
                "model_key=1, model_url=https://a.openai.azure.com",
                "azure.api_key=1 azure.base_url=https://a.openai.azure.com",
            ),
            ("model_key=sk-1, model=gpt-5", "model=openai/gpt-5 openai.api_key=sk-1"),
            ("model_key=sk-1, model=deepseek/chat", "model=deepseek/chat deepseek.api_key=sk-1"),
            ("model_key=sk-or-1, model=anthropic/x", "model=openrouter/anthropic/x openrouter.api_key=sk-or-1"),
            ("model_url=http://pc/v1, model=Qwen/q3", "model=own/Qwen/q3 own.base_url=http://pc/v1"),
        ] {
            assert_eq!(chosen(file).unwrap(), settings);
        }
        for file in [
            "model_key=abc, model=m",
            "model=gpt-5",
            "model_url=http://pc/v1",
            "model_url=http://pc, model=m, model_key=gsk_1",
        ] {
            assert!(chosen(file).is_err(), "{file}");
        }
    }
}
