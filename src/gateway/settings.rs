//! `/config` and `/secret`. A change is checked first, and one that cuts its owner off is undone.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::change::Change;
use super::commands::{Invocation, Reply, first_word};
use super::{Gateway, Mode};
use crate::config::{Overlay, Revision, Secret, Settings, Verb};
use crate::host::task;
use crate::types::{Address, ChannelId, text};

const TRIAL: Duration = Duration::from_secs(30);
const CONFIG_USAGE: &str = "Send /config get KEY, set KEY VALUE, unset KEY, add KEY VALUE, remove KEY VALUE or undo. \
                            A key looks like agent.model.";
const SECRET_USAGE: &str = "Send /secret NAME VALUE. NAME is a variable such as OPENAI_API_KEY, or a key such as \
                            providers.openai.api_key. I delete the message, and no model sees it.";

pub fn config(Invocation { gateway, caller, arguments, change }: Invocation) -> Reply {
    let (word, rest) = first_word(arguments);
    // People also write KEY=VALUE and KEY = VALUE.
    let (key, value) = rest.split_at(rest.find(|c: char| c.is_whitespace() || c == '=').unwrap_or(rest.len()));
    let value = value.trim().trim_start_matches('=').trim();
    let verb = match word.to_lowercase().as_str() {
        "" | "get" | "show" => return show(&gateway.settings(), key),
        "undo" => return gateway.undo_settings(&caller.address),
        "allow" => return gateway.answer_offer(key, Some(&caller.address), change),
        "deny" => return gateway.answer_offer(key, None, change),
        "unset" if !key.is_empty() => Verb::Unset,
        "set" if !value.is_empty() => Verb::Set,
        "add" if !value.is_empty() => Verb::Add,
        "remove" if !value.is_empty() => Verb::Remove,
        _ => return Err(CONFIG_USAGE.to_owned()),
    };
    gateway.revise(&Revision::typed(verb, key, value)?, &caller.address)
}

fn show(settings: &Settings, key: &str) -> Reply {
    let shown = settings.show(key)?;
    if !shown.is_empty() {
        return Ok(shown);
    }
    // Only the reader knows the keys, so it is asked what it would say to this one.
    let objections = Revision::typed(Verb::Set, key, "0").and_then(|probe| Overlay::rehearse(settings, &probe)).err();
    match objections.iter().flat_map(|all| all.split(". ")).find(|one| one.contains("unknown key")) {
        Some(unknown) => Err(unknown.to_owned()),
        None => Ok(format!("Nothing is set there, so any default applies.\n{CONFIG_USAGE}")),
    }
}

pub fn secret(Invocation { gateway, caller, arguments, .. }: Invocation) -> Reply {
    let (old, (name, value)) = (gateway.settings(), first_word(arguments));
    let (name, value) = name.split_once('=').unwrap_or((name, value.trim_start_matches("= ")));
    let overlay = Overlay::of(&old);
    let is_name = name.len() <= 100 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if value.is_empty() || !is_name {
        let names = overlay.secret_names().collect::<Vec<_>>().join(", ");
        return Err(if names.is_empty() { SECRET_USAGE.to_owned() } else { format!("{SECRET_USAGE}\nKept: {names}") });
    }
    let overlay = overlay.with_secret(&old, name, &Secret::new(value))?;
    let new = gateway.put_in_force(overlay, &caller.address)?;
    if old.changed_keys(&new).is_empty() && old.providers == new.providers && old.connects_like(&new) {
        return Ok(format!("Kept {name}. No setting has changed by it: one uses it as {{ env = \"{name}\" }}."));
    }
    Ok(format!("Kept {name}, and it is in use."))
}

impl Gateway {
    /// Only for an owner, who is at `by`.
    pub(super) fn revise(self: &Rc<Self>, revision: &Revision, by: &Address) -> Reply {
        let old = self.settings();
        let new = self.put_in_force(Overlay::of(&old).revised(&old, revision), by)?;
        let shown = revision.keys().map(|key| match new.show(key) {
            Ok(shown) if !shown.is_empty() => shown.replace(Settings::FROM_THE_CHAT, ""),
            _ => format!("{key} has its default"),
        });
        let warnings = new.warnings.iter().filter(|warning| revision.keys().any(|key| warning.contains(key)));
        let lines: Vec<_> = shown.chain(warnings.cloned()).collect();
        Ok(format!("Changed. /config undo takes it back.\n{}", lines.join("\n")))
    }

    fn undo_settings(self: &Rc<Self>, by: &Address) -> Reply {
        let old = self.settings();
        let new = self.put_in_force(Overlay::of(&old).undone().ok_or("There is nothing to undo.")?, by)?;
        Ok(match old.changed_keys(&new).join(", ") {
            keys if keys.is_empty() => "Undone.".to_owned(),
            keys => format!("Undone: {keys}."),
        })
    }

    fn put_in_force(self: &Rc<Self>, mut overlay: Overlay, by: &Address) -> Result<Rc<Settings>, String> {
        // This file is saved before the message is marked as handled, so after a power cut the message may come again.
        overlay.cause = self.admitting.get();
        if overlay.cause.is_some() && overlay.cause == Overlay::of(&self.settings()).cause {
            return Ok(self.settings());
        }
        // The message could not be marked as handled, so it would be obeyed again and again.
        self.needs_store("change settings")?;
        let old = self.settings();
        if self.mode == Mode::Service && Overlay::of(&old).on_trial.is_some() {
            return Err("I am still trying the last change. Send that again in half a minute.".to_owned());
        }
        let new = overlay.settle(&old).map_err(|why| format!("Nothing is changed. {why}"))?;
        let from_afar = by.channel != ChannelId::Terminal;
        let person = &Address::new(by.channel.service(), &by.chat);
        let is_dropped = self.owners().contains(person) && !self.owners_by(&new).contains(person);
        if from_afar && (new.account(by.channel.service()).is_none() || is_dropped) {
            return Err("Nothing is changed: that would cut you off from me.".to_owned());
        }
        // No trial can show that Telegram reaches a webhook, and one that it does not would leave me deaf.
        if from_afar && new.has_new_webhook(&old) {
            return Err(
                "Nothing is changed: a webhook is set in the settings file, since a wrong one would cut you off."
                    .to_owned(),
            );
        }
        overlay.on_trial = (from_afar && !old.connects_like(&new)).then(|| by.clone());
        self.adopt(&overlay, new)
    }

    fn adopt(&self, overlay: &Overlay, new: Settings) -> Result<Rc<Settings>, String> {
        let old = self.settings();
        overlay.save(&old.state_dir)?;
        tracing::info!(audit = "settings", changed = old.changed_keys(&new).join(", "), "changed from the chat");
        self.settings.set(new);
        self.revised.notify_one();
        Ok(self.settings())
    }

    /// Resolves when the settings have been changed from the chat.
    pub async fn settings_revised(&self) {
        self.revised.notified().await;
    }

    /// Call it once the channels follow the settings. It keeps or undoes a change that is on trial.
    pub async fn settle_trial(self: &Rc<Self>) {
        let Some(owner) = Overlay::of(&self.settings()).on_trial else { return };
        let reached = self.reach(&owner, TRIAL).await;
        let (old, mut change) = (self.settings(), Change::default());
        let mut overlay = Overlay::of(&old);
        overlay.on_trial = None;
        let settled = match reached {
            Ok(()) => {
                task::spawn(self.clone().report_other_channels(owner));
                overlay.save(&old.state_dir)
            }
            Err(why) => {
                let why = text::line(why.trim_end_matches('.'), 300);
                change.say(&owner, format!("I could not reach you after that change ({why}), so I have undone it."));
                let earlier = overlay.undone().unwrap_or_default();
                earlier.settle(&old).and_then(|new| self.adopt(&earlier, new)).map(drop)
            }
        };
        match settled {
            Ok(()) => self.commit_or_owe(change),
            Err(why) => tracing::error!("could not end the trial of a change of settings: {why}"),
        }
    }

    /// A trial shows only that the owner's own channel works: the others may have no way to them.
    async fn report_other_channels(self: Rc<Self>, owner: Address) {
        let (start, mut change) = (Instant::now(), Change::default());
        let mut untried: Vec<_> = self.links.borrow().keys().copied().filter(|id| *id != owner.channel).collect();
        while !untried.is_empty() && start.elapsed() < TRIAL {
            tokio::time::sleep(Duration::from_secs(1)).await;
            untried.retain(|id| {
                let Some(link) = self.links.borrow().get(id).cloned() else { return false };
                let Some(why) = link.problem.borrow().clone() else { return link.heard.get().is_none() };
                let why = text::line(why.trim_end_matches('.'), 300);
                change.say(
                    &owner,
                    format!("The channel {id} does not work ({why}). /config undo takes the change back."),
                );
                false
            });
            if !change.is_empty() {
                self.commit_or_owe(std::mem::take(&mut change));
            }
        }
    }

    /// Whether, within `patience`, the channel both hears its service and can speak to `owner`.
    pub(super) async fn reach(&self, owner: &Address, patience: Duration) -> Result<(), String> {
        let (start, mut why) = (Instant::now(), "no answer".to_owned());
        while let Some(left) = patience.checked_sub(start.elapsed()) {
            let link = self.links.borrow().get(&owner.channel).cloned();
            let problem = link.as_ref().and_then(|link| link.problem.borrow().clone());
            match (link.and(self.channel(owner.channel)), problem) {
                (_, Some(problem)) => why = problem,
                (Some(channel), None) => {
                    let to = owner.clone();
                    match tokio::time::timeout(left, task::blocking(move || channel.typing(&to))).await {
                        Ok(Ok(Ok(()))) => return Ok(()),
                        Ok(Ok(Err(fault))) => why = fault.to_string(),
                        _ => {}
                    }
                }
                (None, None) => {}
            }
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
        Err(why)
    }
}
