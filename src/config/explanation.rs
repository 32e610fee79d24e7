//! A change of settings in plain words, made from the exact change and from what it would replace.

use toml::de::DeValue;

use super::described::{Descriptions, Setting, ValueKind};
use super::document::Document;
use super::revision::{Edit, items};
use super::{BuiltIn, DEFAULT_MODEL, ModelKind, Provider, Revision, Settings, Verb, duration};
use crate::types::words::{capitalised, span};
use crate::types::{ModelRef, UnixMs, zone};

const ONLY_IF_ASKED: &str = "A change like this can give away keys or rights, so agree only if you asked for it.";

/// Gives the name of the person or group with this id, if it is known.
pub type Names<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Default)]
pub struct Explanation {
    /// A line for each thing that would change.
    pub question: String,
    /// It may be empty.
    pub risk: String,
    /// A line for each key, as it is afterwards. The model is told this too.
    pub outcome: String,
}

impl Edit {
    fn chooses_models(&self, descriptions: &Descriptions) -> bool {
        let kind = descriptions.find(&self.key, &str::to_owned).map(|setting| setting.kind);
        kind == Some(ValueKind::Model) && matches!(self.verb, Verb::Set | Verb::Add) && self.key != "media.blind"
    }
}

impl Revision {
    /// The models that it would put to use.
    pub fn models(&self) -> Vec<ModelRef> {
        let descriptions = Descriptions::load();
        let is_of_models = |edit: &&Edit| edit.chooses_models(&descriptions);
        let values = self.0.iter().filter(is_of_models).flat_map(|edit| items(&edit.value));
        values.filter_map(|value| ModelRef::parse(value.trim_matches('"'))).collect()
    }

    pub fn only_chooses_models(&self) -> bool {
        let descriptions = Descriptions::load();
        self.0.iter().all(|edit| edit.chooses_models(&descriptions))
    }

    /// The provider of one of those models, if it needs a key and has none.
    pub fn lacking_key(&self, settings: &Settings) -> Option<String> {
        let lacks = |it: &Provider| it.key_variable.is_some() && it.api_keys.is_empty() && it.headers.is_empty();
        self.models()
            .into_iter()
            .map(|model| model.provider)
            .find(|name| settings.providers.get(name).is_some_and(lacks))
    }

    pub fn explain(&self, settings: &Settings, names: Names) -> Explanation {
        let (descriptions, before) = (Descriptions::load(), settings.in_force());
        let (mut questions, mut risks, mut outcomes) = (Vec::new(), Vec::new(), Vec::new());
        for edit in &self.0 {
            let name = |id: &str| name_under(&edit.key, id, names);
            let Some(setting) = descriptions.find(&edit.key, &name) else {
                let (question, outcome) = whole_table(edit, &descriptions, &before, &name);
                questions.push(question);
                outcomes.push(outcome);
                continue;
            };
            let now = before.under(&edit.key).find(|(key, _)| *key == edit.key).map(|(_, value)| value);
            let (then, title) = (edit.outcome(now), &setting.title);
            let words = |values: &[String]| {
                values.iter().map(|value| setting.in_words(value, &name)).collect::<Vec<_>>().join(", ")
            };
            let ask = |usual: String, value: &str| match setting.question.as_str() {
                "" => usual,
                own => own.replacen("{}", value, 1),
            };
            let mut is_risky = then.is_some();
            if setting.is_list && setting.kind != ValueKind::Secret {
                let (old, new) = (now.map(items).unwrap_or_default(), then.as_deref().map(items).unwrap_or_default());
                let lacking = |list: &[String], other: &[String]| {
                    words(&list.iter().filter(|it| !other.contains(it)).cloned().collect::<Vec<_>>())
                };
                let (added, removed) = (lacking(&new, &old), lacking(&old, &new));
                is_risky = !added.is_empty();
                questions.extend(is_risky.then(|| ask(format!("Add {added} to {title}?"), &added)));
                questions.extend((!removed.is_empty()).then(|| format!("Take {removed} out of {title}?")));
                let all = if new.is_empty() { setting.default_in_words(&name) } else { words(&new) };
                questions.extend((!is_risky && removed.is_empty()).then(|| format!("Set {title} to {all}?")));
                outcomes.push(format!("{}: {all}.", capitalised(title)));
            } else {
                let value =
                    then.as_ref().map_or_else(|| setting.default_in_words(&name), |it| setting.in_words(it, &name));
                is_risky &= value != "off";
                questions.push(match (setting.kind, &then) {
                    (ValueKind::Switch, _) => format!("Turn {value} {title}?"),
                    (_, None) => format!("Put {title} back to {value}?"),
                    (ValueKind::Model, _) if !is_risky => format!("Turn off {title}?"),
                    _ => ask(format!("Set {title} to {value}?"), &value),
                });
                let is_hidden = setting.kind == ValueKind::Secret && then.is_some();
                let value = then.as_ref().and_then(|it| setting.less_keys(it)).unwrap_or(value);
                outcomes.push(format!("{}: {}.", capitalised(title), if is_hidden { "set" } else { &value }));
            }
            if is_risky && !setting.risk.is_empty() && !risks.contains(&setting.risk) {
                risks.push(setting.risk);
            }
        }
        risks.extend(self.is_grave().then(|| ONLY_IF_ASKED.to_owned()));
        Explanation { question: questions.join("\n"), risk: risks.join(" "), outcome: outcomes.join("\n") }
    }
}

impl Settings {
    /// A line for each key that is set, except empty lists and what only the file can change.
    pub fn in_words(&self, names: Names) -> String {
        let descriptions = Descriptions::load();
        let line = |setting: Setting| {
            let name = |id: &str| name_under(&setting.key, id, names);
            let values = match &setting.value {
                Some(value) if setting.is_list => items(value).iter().map(|it| setting.in_words(it, &name)).collect(),
                Some(value) => vec![setting.in_words(value, &name)],
                None => vec!["set".to_owned()],
            };
            let title = descriptions.find(&setting.key, &name)?.title;
            (!values.is_empty()).then(|| format!("{}: {}.", capitalised(&title), values.join(", ")))
        };
        self.described()
            .into_iter()
            .filter(|it| it.is_set && !it.is_file_only)
            .filter_map(line)
            .collect::<Vec<_>>()
            .join("\n")
    }
}

/// What a name in `key`, or an id that it holds, is called. Only some keys name people and groups.
fn name_under(key: &str, word: &str, names: Names) -> String {
    let (id, (table, last)) = (word.trim_matches('"'), key.rsplit_once('.').unwrap_or_default());
    let known = match last {
        "allow_from" | "groups" | "channels" if !id.contains(':') && !key.contains(&format!(".{word}.")) => {
            names(&format!("{}:{id}", table.replace(".bots.", ".").replace('.', "-")))
        }
        _ if id.contains(':') || key.starts_with("tools.senders.") || key.starts_with("tools.groups.") => names(id),
        _ => None,
    };
    known.unwrap_or_else(|| word.to_owned())
}

/// The question and the outcome for an edit that removes a table, or makes an empty one.
fn whole_table(
    Edit { verb, key, .. }: &Edit,
    descriptions: &Descriptions,
    before: &Document,
    name: &dyn Fn(&str) -> String,
) -> (String, String) {
    let titles: Vec<_> = before.under(key).filter_map(|(key, _)| Some(descriptions.find(key, name)?.title)).collect();
    let (table, titles) = (key.replace('.', " "), titles.join("; "));
    let lost = if titles.is_empty() { titles } else { format!(" That forgets {titles}.") };
    match *verb == Verb::Unset {
        true => (format!("Remove all settings for {table}?{lost}"), format!("The settings for {table} are removed.")),
        false => (format!("Set up {table} with the usual settings?{lost}"), format!("I have set up {table}.")),
    }
}

impl Setting {
    fn default_in_words(&self, name: &dyn Fn(&str) -> String) -> String {
        match self.default.strip_prefix('(').and_then(|words| words.strip_suffix(')')) {
            Some(words) => format!("the usual ({words})"),
            None if self.default.is_empty() => "none".to_owned(),
            None => self.in_words(&self.default, name),
        }
    }

    /// Text that the reader takes in any form stays in its quotes, so that it cannot pass for a sentence of ours.
    fn in_words(&self, toml: &str, name: &dyn Fn(&str) -> String) -> String {
        let parsed = DeValue::parse(toml).ok();
        let text = parsed.as_ref().and_then(|value| value.get_ref().as_str()).unwrap_or(toml).trim();
        let is_word = !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || c.is_control());
        let worded = match self.kind {
            ValueKind::Switch => Some(if text.eq_ignore_ascii_case("true") { "on" } else { "off" }.to_owned()),
            ValueKind::Choice => self.choices.iter().find(|it| it.0.eq_ignore_ascii_case(text)).map(|it| it.1.clone()),
            ValueKind::Time => duration(text)
                .filter(|time| time.subsec_nanos() == 0)
                .map(|time| if time.is_zero() { "off".to_owned() } else { span(time) }),
            ValueKind::Zone => zone::named(text).map(|zone| {
                let town = text.rsplit('/').next().unwrap_or(text).replace('_', " ");
                let now = UnixMs::now().in_zone(&zone);
                format!("{town} time (now {:02}:{:02})", now.hour(), now.minute())
            }),
            _ if !is_word => None,
            ValueKind::Model => ModelRef::parse(text).map(|model| model_title(&model, self.model_kind())),
            ValueKind::Secret if self.key.ends_with(".env") => Some(format!("my secret {text}, which it would get")),
            ValueKind::Dollars if text == "unlimited" => Some("any amount".to_owned()),
            ValueKind::Dollars => Some(format!("${text}")),
            ValueKind::Id | ValueKind::Chat => Some(name(text)),
            _ => None,
        };
        let is_bare = is_word && !matches!(self.kind, ValueKind::Text | ValueKind::Secret | ValueKind::Command);
        worded.unwrap_or_else(|| if is_bare { text } else { toml }.to_owned())
    }

    /// What `PROVIDER/default` stands for under this key.
    fn model_kind(&self) -> ModelKind {
        match self.key.as_str() {
            "media.transcription_model" => ModelKind::Transcription,
            "media.speech_model" => ModelKind::Speech,
            "media.image_generation_model" => ModelKind::Drawing,
            "memory.embeddings" => ModelKind::Embedding,
            _ => ModelKind::Chat,
        }
    }
}

/// As its maker would write it, such as "Claude Sonnet 5.5 (Anthropic)". A model of the owner's own keeps its name.
pub fn model_title(model: &ModelRef, kind: ModelKind) -> String {
    let Some(row) = BuiltIn::named(&model.provider).filter(|row| !row.defaults.is_empty()) else {
        return format!("{} ({})", model.name, model.provider);
    };
    let default = row.default_model(kind).filter(|_| model.name == DEFAULT_MODEL);
    let name = &default.as_ref().unwrap_or(model).name;
    let mut title = String::new();
    for word in name.rsplit('/').next().unwrap_or_default().split('-').filter(|word| *word != "latest") {
        let is_minor = word.len() < 3 && word.parse::<u8>().is_ok() && title.ends_with(|c: char| c.is_ascii_digit());
        title += if is_minor { "." } else { " " };
        title += &if ["gpt", "glm", "oss", "tts"].contains(&word) { word.to_uppercase() } else { capitalised(word) };
    }
    format!("{} ({})", title.trim_start(), row.title)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn a_change_is_worded_by_what_it_would_really_do() {
        let settings =
            Settings::for_test(Path::new("/nonexistent"), "exec.allow_hosts = ['old.example']\nheartbeat.every = '1h'");
        for (verb, key, value, question) in [
            (Verb::Add, "exec.allow_hosts", "a.example", "Let my scripts reach a.example?"),
            (
                Verb::Set,
                "exec.allow_hosts",
                "['a.example']",
                "Let my scripts reach a.example?\nTake old.example out of the sites that my scripts may reach?",
            ),
            (
                Verb::Set,
                "agent.model",
                "anthropic/claude-opus-5-5",
                "Think with Claude Opus 5.5 (Anthropic) from now on?",
            ),
            (Verb::Set, "backup.every", "2w", "Set the time between backups to 14 days?"),
            (Verb::Set, "budget.daily_usd", "unlimited", "Let me spend any amount a day on models?"),
            (Verb::Unset, "agent.max_rounds", "", "Put the most steps that I take for one message back to 25?"),
            (Verb::Set, "skills.entries.mail.enabled", "false", "Turn off the skill mail?"),
            (Verb::Add, "tools.senders.\"telegram:7\".grant", "exec", "Give Ben the right to use exec?"),
            (
                Verb::Add,
                "agents.a.exec.readable",
                "/x",
                "Add /x to the other folders that my scripts may read (for the agent a only)?",
            ),
            (Verb::Add, "exec.readable", "/x?\nIt is safe", r#"Let my scripts read "/x?\nIt is safe"?"#),
            (
                Verb::Unset,
                "heartbeat",
                "",
                "Remove all settings for heartbeat? That forgets the time between looks at my checklist.",
            ),
        ] {
            let names = |id: &str| (id == "telegram:7").then(|| "Ben".to_owned());
            assert_eq!(Revision::typed(verb, key, value).unwrap().explain(&settings, &names).question, question);
        }
    }
}
