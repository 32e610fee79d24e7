//! Turns the boot file's answers into ordinary settings.

use super::answers::{Answers, Field};
use crate::config::{Document, Source};

/// The provider that `model_url` makes.
const OWN_SERVER: &str = "own";
/// Keys that say whose they are. A plain `sk-` is OpenAI's only when no model says otherwise.
const KEY_PREFIXES: [(&str, &str); 5] =
    [("sk-ant-", "anthropic"), ("sk-or-", "openrouter"), ("AIza", "gemini"), ("gsk_", "groq"), ("xai-", "xai")];

/// A dotted key and its text.
type Entry = (String, String);
/// Entries that stand or fall together, so that a mistake about the model leaves Telegram working.
type Group = Result<Vec<Entry>, &'static str>;

/// `base` with what `old` put there replaced by what `new` says. Answers that cannot be used are added to `problems`.
pub fn apply(
    source: &Source,
    mut base: Document,
    (old, new): (&Answers, &Answers),
    problems: &mut Vec<String>,
) -> Result<Document, String> {
    let check =
        |document: &Document| source.parse(&document.to_string()).map(drop).map_err(|error| error.without_places());
    // What works stays until there is something to put in its place.
    let replaced = groups(old, &base).into_iter().zip(groups(new, &base)).filter(|(_, new)| new.is_ok());
    for (key, _) in replaced.flat_map(|(old, _)| old).flatten() {
        base.remove(&key);
    }
    let mut refused = Vec::new();
    for group in groups(new, &base) {
        let mut next = base.clone();
        let tried = group.map_err(str::to_owned).and_then(|entries| {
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

fn groups(answers: &Answers, base: &Document) -> [Group; 5] {
    let entry = |key: &str, answer| Some((key.to_owned(), answers.get(answer)?.to_owned()));
    let token = entry("telegram.token", Field::TelegramToken);
    let has_bot = token.is_some() || base.under("telegram").next().is_some();
    let phrase = entry("telegram.claim_phrase", Field::ClaimPhrase).filter(|_| has_bot);
    [
        Ok(token.into_iter().chain(phrase).collect()),
        model(answers),
        Ok(entry("timezone", Field::Timezone).into_iter().collect()),
        Ok(entry("update.url", Field::UpdateUrl).into_iter().collect()),
        Ok(entry("backup.passphrase", Field::BackupPassphrase).into_iter().collect()),
    ]
}

fn model(answers: &Answers) -> Group {
    let (key, model, url) = (answers.get(Field::ModelKey), answers.get(Field::Model), answers.get(Field::ModelUrl));
    let starts = |prefix: &str| key.is_some_and(|key| key.starts_with(prefix));
    let by_key = KEY_PREFIXES.iter().find(|(prefix, _)| starts(prefix)).map(|(_, provider)| *provider);
    let by_model = model.and_then(|model| model.split_once('/')).map(|(provider, _)| provider.to_lowercase());
    let provider = match (url, by_key.or(by_model.as_deref())) {
        (Some(_), _) if model.is_none() => return Err("model_url needs model too: the name that your server uses"),
        (Some(url), _) if by_key.is_some() && url.starts_with("http:") => {
            return Err("model_key is a hosted provider's, but a model_url is kept. Write model_url = none");
        }
        (Some(_), _) => OWN_SERVER,
        (None, Some(provider)) => provider,
        (None, None) if starts("sk-") => "openai",
        (None, None) if key.is_none() && model.is_none() => return Ok(Vec::new()),
        (None, None) => return Err("it is not clear whose model to use. Give model as provider/model"),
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

    fn chosen(file: &str) -> Result<String, &'static str> {
        let mut answers = Answers::default();
        boot_file::read(&file.replace(", ", "\n"), &mut answers);
        let entries =
            model(&answers)?.into_iter().map(|(key, value)| format!("{}={value}", key.split_once('.').unwrap().1));
        Ok(entries.collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn a_key_goes_only_to_the_provider_that_it_is_from() {
        for (file, settings) in [
            ("", ""),
            ("model_key=sk-ant-1", "anthropic.api_key=sk-ant-1"),
            ("model_key=sk-1, model=gpt-5", "model=openai/gpt-5 openai.api_key=sk-1"),
            ("model_key=sk-1, model=deepseek/chat", "model=deepseek/chat deepseek.api_key=sk-1"),
            ("model_key=sk-or-1, model=anthropic/x", "model=openrouter/anthropic/x openrouter.api_key=sk-or-1"),
            ("model_url=http://pc/v1, model=Qwen/q3", "model=own/Qwen/q3 own.base_url=http://pc/v1"),
        ] {
            assert_eq!(chosen(file).as_deref(), Ok(settings));
        }
        for file in
            ["model_key=abc", "model=gpt-5", "model_url=http://pc/v1", "model_url=http://pc, model=m, model_key=gsk_1"]
        {
            assert!(chosen(file).is_err(), "{file}");
        }
    }
}
