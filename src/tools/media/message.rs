//! `message`: sending, reacting, editing, deleting and polls, here or in another chat.

use serde_json::Value;

use super::unsupported;
use crate::config::channels;
use crate::tools::{Call, Failure, Plan, Tool, recipients};
use crate::types::{Act, Address, Button, ChannelId, FileForm, Rights, text};

pub(in crate::tools) const TOOLS: &[Tool] = &[MESSAGE];

const MESSAGE: Tool = Tool {
    name: "message",
    description: "Act in a chat; not for ordinary answers. target: another chat, as CHANNEL:ID. media: a file. A poll is message and options.",
    parameters: r#"{"type":"object","properties":{"action":{"type":"string","enum":["send","react","edit","delete","poll"]},"message":{"type":"string"},"target":{"type":"string"},"media":{"type":"string"},"messageId":{"type":"string"},"emoji":{"type":"string"},"buttons":{"type":"array","items":{"type":"string"}},"options":{"type":"array","items":{"type":"string"}}},"required":["action"]}"#,
    aliases: &[
        ("to", "target"),
        ("text", "message"),
        ("caption", "message"),
        ("pollQuestion", "message"),
        ("path", "media"),
        ("filePath", "media"),
        ("replyTo", "messageId"),
        ("pollOption", "options"),
        ("pollMulti", "multiple"),
    ],
    guests: true,
    plan,
};

const MOST_BUTTONS: usize = 24;
const LONGEST_CHOICE: usize = 64 - Button::CHOICE.len();

/// One thing to do in a chat.
pub struct Letter {
    pub to: Address,
    pub act: Act,
    /// Markdown.
    pub text: String,
    pub buttons: Vec<Button>,
}

impl Letter {
    pub(super) fn of(to: Address, act: Act) -> Self {
        Self { to, act, text: String::new(), buttons: Vec::new() }
    }
}

fn plan<'a>(call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
    unsupported(call, "targets", "call once for each `target`")?;
    unsupported(call, "accountId", "name another bot in `target`, as in telegram-work:1002")?;
    unsupported(call, "buffer", "write the file, and give its path in `media`")?;
    let is_dry = call.arguments.flag("dryRun")?;
    let (to, here) = (recipient(call)?, &call.caller.address);
    let letters = letters(call, &to)?;
    if letters.iter().all(|letter| letter.buttons.is_empty()) && !buttons(call)?.is_empty() {
        return Err("`buttons` go only under the words of a send or an edit, so give `message` too.".into());
    }
    if to != *here && call.caller.rights == Rights::Guest {
        return Err(Failure::refused("tools.guests", "a guest's messages go only to this chat."));
    }
    let approval = if is_dry { None } else { recipients::approval(call, MESSAGE.name, vec![to]) };
    let work = async move {
        for letter in &letters {
            if let Act::File { path, .. } = &letter.act {
                call.tools.readable(call.caller, path).await?;
            }
        }
        if is_dry {
            return Ok("The call is well formed. Nothing was done, because of `dryRun`.".to_owned());
        }
        let mut fates = String::new();
        for letter in letters {
            let fate = call.host.services()?.post(letter).await.map_err(|why| format!("{fates}{why}"))?;
            fates.extend([&fate, " "]);
        }
        Ok(fates + "If there is nothing to add, answer NO_REPLY.")
    };
    Ok(if is_dry { Plan::look(work) } else { Plan { approval, ..Plan::change(work) } })
}

/// The caller's own chat, or one in OpenClaw's forms: `1001`, `telegram:group:-4001:topic:55`, `-4001:55`.
fn recipient(call: &Call) -> Result<Address, Failure> {
    let (here, arguments) = (&call.caller.address, &call.arguments);
    let Some(target) = arguments.spelled("target") else {
        return Ok(Address { thread: arguments.spelled("threadId").or(here.thread.clone()), ..here.clone() });
    };
    let named = arguments.spelled("channel").and_then(|name| ChannelId::parse(&name.to_lowercase()));
    let usual = call.settings.account(here.channel).map_or(call.settings.first_channel(), |it| it.channel);
    let to = channels::address(&target, named.unwrap_or(usual));
    let Some(mut to) = to.filter(|to| call.settings.account(to.channel).is_some()) else {
        let names: Vec<_> = call.settings.channels.iter().map(|it| it.channel.to_string()).collect();
        let hint =
            "`target` is CHANNEL:ID, such as telegram:1001 or telegram:-4001:topic:55. Leave it out for this chat.";
        return Err(format!("{hint} The channels: {}.", names.join(", ")).into());
    };
    // The caller's chat with no topic named is still the caller's topic.
    let own = here.thread.clone().filter(|_| (to.channel, &to.chat) == (here.channel, &here.chat));
    to.thread = to.thread.or_else(|| arguments.spelled("threadId")).or(own);
    Ok(to)
}

fn letters(call: &Call, to: &Address) -> Result<Vec<Letter>, Failure> {
    let arguments = &call.arguments;
    let text = arguments.optional_text("message")?.unwrap_or_default().trim();
    let named = arguments.spelled("messageId").map(|id| id.trim_start_matches('#').to_owned());
    let id = |id: Option<String>| id.ok_or("`messageId` is missing.");
    let worded = |act| match text {
        "" => Err(Failure::from("`message` is missing.")),
        _ => Ok(Letter { text: text.to_owned(), buttons: buttons(call)?, ..Letter::of(to.clone(), act) }),
    };
    let act = match arguments.optional_text("action")?.unwrap_or("send") {
        "send" => {
            let form = match (arguments.flag("forceDocument")?, arguments.flag("asVoice")?) {
                (true, _) => FileForm::Document,
                (_, true) => FileForm::Voice,
                _ => FileForm::Natural,
            };
            let file = |path| Act::File { speaker: Box::new(call.caller.clone()), path, form };
            let file = arguments.spelled("media").map(|path| Letter::of(to.clone(), file(path)));
            let say = Act::Say { reply_to: named, silent: arguments.flag("silent")? };
            let words = (file.is_none() || !text.is_empty()).then(|| worded(say)).transpose()?;
            return Ok(words.into_iter().chain(file).collect());
        }
        "edit" => return Ok(vec![worded(Act::Edit(id(named)?))?]),
        "delete" => Act::Delete(id(named)?),
        "react" => {
            let current = call.host.services()?.current_message().filter(|_| *to == call.caller.address);
            let emoji = if arguments.flag("remove")? { "" } else { arguments.text("emoji")? };
            Act::React { message: id(named.or(current))?, emoji: emoji.trim().to_owned() }
        }
        "poll" => {
            let options: Vec<String> = arguments.texts("options")?.into_iter().map(str::to_owned).collect();
            if text.is_empty() || options.len() < 2 {
                return Err("A poll needs its question in `message`, and two or more `options`.".into());
            }
            Act::Poll { question: text.to_owned(), options, multiple: arguments.flag("multiple")? }
        }
        _ => return Err("`action` is send, react, edit, delete or poll.".into()),
    };
    Ok(vec![Letter::of(to.clone(), act)])
}

/// Labels, or OpenClaw's rows of `{text, callback_data}`.
fn buttons(call: &Call) -> Result<Vec<Button>, Failure> {
    let items = |value: &Value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
    let rows = call.arguments.value("buttons").as_ref().map(items).unwrap_or_default();
    if rows.iter().flat_map(items).any(|item| item["url"].as_str().is_some_and(|url| !url.is_empty())) {
        return Err("A button with a `url` is not supported: put the link in `message`.".into());
    }
    let button = |item: Value| {
        let label = item.as_str().or(item["text"].as_str()).or(item["message"].as_str()).map(str::trim);
        let label = label.filter(|label| !label.is_empty())?;
        let data = item["callback_data"].as_str().or(item["callbackData"].as_str()).unwrap_or(label);
        Some(Button { label: label.to_owned(), data: Button::CHOICE.to_owned() + text::head(data, LONGEST_CHOICE) })
    };
    let buttons: Option<Vec<Button>> = rows.iter().flat_map(items).map(button).collect();
    let buttons = buttons.filter(|buttons| buttons.len() <= MOST_BUTTONS);
    buttons.ok_or_else(|| format!("`buttons` is a list of up to {MOST_BUTTONS} labels.").into())
}
