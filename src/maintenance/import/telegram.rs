//! The bots, and who may use them.

use serde_json::{Value, json};

use super::config::{choice, entries, items, leftovers, merge, take, word};
use super::draft::Draft;
use super::{Home, ImportError, locate, read_json, read_text, rows};
use crate::config::channels;
use crate::types::{Address, ChannelId};

const DEFAULT: &str = "default";

pub fn translate(home: &mut Home, draft: &mut Draft) -> Result<(), ImportError> {
    let mut first = home.config.take("channels.telegram");
    if first.is_null() || take(&mut first, "enabled") == false {
        draft.report.leave("Telegram: OpenClaw has it switched off.".to_owned());
        return Ok(());
    }
    let mut accounts = entries(take(&mut first, "accounts"));
    let usual_token = home.config.variable("TELEGRAM_BOT_TOKEN");
    let has_token = usual_token.is_some() || first["botToken"].is_string() || first["tokenFile"].is_string();
    let main = accounts.iter().position(|(name, _)| name == DEFAULT);
    let main = main.or((!has_token && !accounts.is_empty()).then_some(0)).map(|index| accounts.remove(index));
    let (name, own) = main.unwrap_or((DEFAULT.to_owned(), json!({})));
    merge(&mut first, own);
    accounts.insert(0, (name, first));

    let mut owners = ids(home.config.take("commands.ownerAllowFrom"));
    for (index, (name, mut account)) in accounts.into_iter().enumerate() {
        let further = || ChannelId::parse(&format!("telegram-{}", name.to_lowercase().replace('-', "_")));
        let channel = if index == 0 { Some(ChannelId::Telegram) } else { further() };
        let Some(channel) = channel.filter(|_| take(&mut account, "enabled") != false) else {
            draft.report.leave(format!("The Telegram account {name}: it is off, or its name is too long."));
            continue;
        };
        let groups_key = channels::groups_key(channel);
        let table = groups_key.trim_end_matches(".groups");
        let file =
            word(&take(&mut account, "tokenFile")).map(|path| read_text(&locate(&home.folder, &path))).transpose()?;
        let token = word(&take(&mut account, "botToken")).or(file).or(usual_token.clone().filter(|_| index == 0));
        draft.set(&format!("{table}.token"), json!(token.as_deref().map(str::trim)));
        if index == 0 && !draft.has("telegram.token") {
            draft.set("telegram.waits_for_token", true.into());
            let next = "The bot's token: none was found. Telegram starts once you add it as token under [telegram].";
            draft.report.leave(next.to_owned());
        }
        draft.set(&format!("{table}.api_root"), take(&mut account, "apiRoot"));

        let closed = choice(&take(&mut account, "groupPolicy")).is_some_and(|policy| policy == "disabled");
        let groups = account.get_mut("groups").and_then(Value::as_object_mut).into_iter().flatten();
        let open = groups.filter_map(|(id, group)| (!closed && take(group, "enabled") != false).then(|| json!(id)));
        draft.list(&groups_key, open.collect());

        // As in OpenClaw, those on the list are the owners unless others are named.
        let listed = take(&mut account, "allowFrom");
        for entry in items(listed.clone()).into_iter().filter(|entry| ids(json!([entry])).is_empty()) {
            draft.report.leave(format!("allowFrom {entry}: only a numeric id lets someone in."));
        }
        let mut people = ids(listed);
        if owners.is_empty() && index == 0 {
            owners.clone_from(&people);
        }
        match choice(&take(&mut account, "dmPolicy")).as_deref() {
            None | Some("pairing") => people.extend(paired(home, &name)?),
            Some("disabled") => people.clear(),
            Some(policy) => draft.report.leave(format!("dmPolicy {policy}: here, an owner lets each stranger in.")),
        }
        home.guests.extend(people.into_iter().filter(|id| !owners.contains(id)).map(|id| (channel, id)));
        leftovers(&format!("channels.{channel}"), &account, 3, draft.report);
        home.accounts.push((name.to_lowercase(), channel));
    }
    let had_owners = draft.has("telegram.allow_from");
    draft.list("telegram.allow_from", owners.iter().map(|id| json!(id)).collect());
    if !had_owners && draft.has("telegram.allow_from") {
        draft.report.carry(format!("The owners, who may do everything: {}.", owners.join(", ")));
        home.first_owner = owners.first().map(|id| Address::new(ChannelId::Telegram, id));
    } else if !had_owners {
        let why = "An owner: none is named, so everyone is a guest. Add your id to allow_from under [telegram].";
        draft.report.leave(why.to_owned());
    }
    Ok(())
}

fn paired(home: &Home, account: &str) -> Result<Vec<String>, ImportError> {
    let query =
        "SELECT json_array(account_id, entry) FROM channel_pairing_allow_entries WHERE channel_key = 'telegram'";
    let stored: Vec<(String, Value)> = rows(&home.database, query)?;
    let mut people = ids(stored.into_iter().filter(|(id, _)| id == account).map(|(_, entry)| entry).collect());
    let infixes = [Some(format!("-{account}")), (account == DEFAULT).then(String::new)];
    for infix in infixes.into_iter().flatten() {
        let mut file = read_json(&home.folder.join(format!("credentials/telegram{infix}-allowFrom.json")))?;
        people.extend(ids(take(&mut file, "allowFrom")));
    }
    Ok(people)
}

/// Telegram's numeric ids among the entries. A user name or `*` lets nobody in.
fn ids(list: Value) -> Vec<String> {
    let bare = |entry: String| entry.trim_start_matches("telegram:").trim_start_matches("tg:").to_owned();
    items(list).iter().filter_map(word).map(bare).filter(|id| id.parse::<u64>().is_ok()).collect()
}
