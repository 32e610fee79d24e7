//! Connecting a chat service other than Telegram. Its questions come with its table.

use super::{Setup, ask, ask_secret, put, quoted, save};
use crate::channel;
use crate::cli::{Failure, terminal};
use crate::config::channels::{BRIDGES, Form, SERVICES, Service};

/// Appends a table to the settings that exist, and leaves the rest as it was written.
pub fn add(setup: &Setup) -> Result<(), Failure> {
    let path = setup.source.path();
    let failed = Failure::cannot("change", path);
    let (earlier, name) = (setup.source.load()?, setup.args.channel.as_deref().unwrap_or_default().to_lowercase());
    let is_there = earlier.channels.iter().any(|account| account.channel.to_string() == name);
    let name = name.replace('-', ".");
    if is_there {
        return Err(format!("[{name}] is in the settings already; edit it there").into());
    }
    let text = std::fs::read_to_string(path).map_err(&failed)? + &choose(setup, true)?.unwrap_or_default();
    setup.parse(&text)?;
    save(path, &text).map_err(failed)?;
    terminal::say(&format!("Added [{name}] to {}. A running gateway takes it up by itself.", path.display()))
}

/// The service that was named. Whoever has no chat yet is asked.
fn pick(setup: &Setup, has_chat: bool) -> Result<Option<&'static Service>, Failure> {
    let services = || SERVICES.iter().chain(BRIDGES).copied();
    let named = |name: &str| services().find(|service| service.name.eq_ignore_ascii_case(name));
    let names = services().map(|service| service.name).collect::<Vec<_>>().join(", ");
    if let Some(name) = &setup.args.channel {
        return named(name).map(Some).ok_or(Failure::usage(&format!("--channel is one of: {names}")));
    } else if !setup.asking {
        return Ok(None);
    } else if has_chat {
        terminal::say(&format!("Later, `peaclaw setup --channel NAME` adds another chat service: {names}."))?;
        return Ok(None);
    }
    loop {
        terminal::say(&format!("I can also chat in: {names}."))?;
        let name = ask("One of those [skip]: ")?;
        if name.is_empty() || named(&name).is_some() {
            return Ok(named(&name));
        }
    }
}

/// The table of a service, if one is wanted.
pub fn choose(setup: &Setup, has_chat: bool) -> Result<Option<String>, Failure> {
    let Some(service) = pick(setup, has_chat)? else { return Ok(None) };
    if setup.asking {
        terminal::say(&format!("\n{}", service.guide))?;
    }
    loop {
        let table = table(setup, service)?;
        let account = setup.parse(&table).map(|settings| settings.channels.into_iter().last());
        let account = account.map(|account| account.filter(|_| !setup.args.no_check));
        match account.and_then(|it| Ok(it.map(|it| channel::connect(&it, &setup.client, None).check()).transpose()?)) {
            Ok(who) => return who.iter().try_for_each(|who| terminal::say(who)).map(|()| Some(table)),
            Err(why) if setup.args.set.is_empty() => setup.complain(why)?,
            Err(why) => return Err(super::nothing_written(&why.message)),
        }
    }
}

fn table(setup: &Setup, service: &Service) -> Result<String, Failure> {
    let mut answers = Vec::new();
    for pair in &setup.args.set {
        let is_key = |(key, _): &(&str, &str)| {
            key.trim().bytes().all(|byte| byte.is_ascii_alphabetic() || b"_.".contains(&byte))
        };
        let usage = Failure::usage("--set takes KEY=VALUE, such as allow_from=anna");
        let (key, value) = pair.split_once('=').filter(is_key).ok_or(usage)?;
        answers.push((key.trim(), value.to_owned()));
    }
    for question in service.questions.iter().filter(|_| setup.asking) {
        if answers.iter().all(|(key, _)| *key != question.key) {
            let answer = match question.form {
                Form::Secret => ask_secret(&format!("{} (not shown): ", question.text))?,
                Form::Text | Form::List | Form::Host => ask(&format!("{}: ", question.text))?,
                Form::Fixed => continue,
            };
            answers.push((question.key, answer));
        }
    }
    let (mut table, mut hosts) = (format!("\n[{}]\n", service.name.replace('-', ".")), Vec::new());
    for question in service.questions.iter().filter(|question| question.form == Form::Fixed) {
        if answers.iter().all(|(key, _)| *key != question.key) {
            table += &format!("{} = {}\n", question.key, question.text);
        }
    }
    for (key, answer) in answers.iter().filter(|(_, answer)| !answer.is_empty()) {
        let form = service.questions.iter().find(|question| question.key == *key).map(|question| question.form);
        if form == Some(Form::Host) {
            hosts.push(quoted(answer));
        }
        match form {
            Some(Form::List) => {
                let items: Vec<_> = answer.split([',', ' ']).filter(|item| !item.is_empty()).map(quoted).collect();
                table += &format!("{key} = [{}]\n", items.join(", "));
            }
            Some(Form::Fixed) => table += &format!("{key} = {answer}\n"),
            _ => put(&mut table, key, Some(answer)),
        }
    }
    if !hosts.is_empty() {
        table += &format!("allow_hosts = [{}]\n", hosts.join(", "));
    }
    Ok(table)
}
