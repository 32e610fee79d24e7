//! `message`: sending, reacting, editing, deleting and polls, here or in another chat.

use serde_json::Value;

use super::unsupported;
use crate::config::channels;
use crate::tools::family::{Contacts, relay};
use crate::tools::{Approval, Call, Failure, Plan, Tool, ToolRequest};
use crate::types::arguments::{self, Argument, ArgumentError, Expected, JsonText, Schema, arguments, choices, given};
use crate::types::{Act, Address, Button, ChannelId, FileForm, Rights, Role, text};

pub(in crate::tools) const TOOLS: &[Tool] = &[Tool::new::<Message>("message", "Act in a chat; not for ordinary answers. target: a name, or CHANNEL:ID. media: a file. A poll is message and options.").for_guests().needs(|_, settings| (settings.channels.is_empty() && settings.port.is_none()).then_some("telegram"))];

choices! {
    enum Action { Send = "send", React = "react", Edit = "edit", Delete = "delete", Poll = "poll" }
}

arguments! {
    struct Message {
        action: Expected<Action>,
        message | text | caption | poll_question: Option<String>,
        target | to: Option<String>,
        media | path | file_path: Option<String>,
        message_id | reply_to: Option<String>,
        emoji: Option<String>,
        buttons: Option<Buttons>,
        options | poll_option: Vec<String>,
    } rare {
        channel: Option<String>,
        thread_id: Option<String>,
        force_document: bool,
        as_voice: bool,
        silent: bool,
        remove: bool,
        multiple | poll_multi: bool,
        dry_run: bool,
        targets: Option<JsonText>,
        account_id: Option<JsonText>,
        buffer: Option<JsonText>,
    }
}

const MOST_BUTTONS: usize = 24;
const LONGEST_CHOICE: usize = 64 - Button::CHOICE.len();

/// One thing to do in a chat.
pub struct ChatAction {
    pub to: Address,
    pub act: Act,
    /// Markdown.
    pub text: String,
    pub buttons: Vec<Button>,
    /// Whether it goes to another member of the family, in the caller's name.
    pub is_relayed: bool,
}

impl ChatAction {
    pub(in crate::tools) fn of(to: Address, act: Act) -> Self {
        Self { to, act, text: String::new(), buttons: Vec::new(), is_relayed: false }
    }
}

impl ToolRequest for Message {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        unsupported("targets", &self.targets, "call once for each `target`")?;
        unsupported("accountId", &self.account_id, "name another bot in `target`, as in telegram-work:1002")?;
        unsupported("buffer", &self.buffer, "write the file, and give its path in `media`")?;
        let is_dry = self.dry_run;
        let (contacts, here) = (call.host.contacts(), &call.caller.address);
        let to = recipient(call, &self, &contacts)?;
        let mut actions = actions(call, &self, &to)?;
        // An owner who gives another owner's id, or writes from a terminal, is most likely writing to themselves.
        let is_own = |role| {
            let is_by_id = given(&self.target).is_some_and(|it| matches!(contacts.resolve(it, here), Ok(None)));
            (role, call.policy.role) == (Role::Owner, Role::Owner) && (is_by_id || !here.channel.is_chat())
        };
        let is_new = actions.iter().all(|action| !action.act.amends());
        let member = relay::member_at(call, &contacts, &to).filter(|it| is_new && !is_own(it.role));
        for action in actions.iter_mut().filter(|_| member.is_some()) {
            action.is_relayed = true;
            // A press is the reader's own message, so it says what they saw and nothing else.
            for Button { label, data } in &mut action.buttons {
                *data = Button::CHOICE.to_owned() + text::head(label, LONGEST_CHOICE);
            }
        }
        if actions.iter().all(|action| action.buttons.is_empty()) && self.buttons.is_some_and(|it| !it.0.is_empty()) {
            return Err("`buttons` go only under the words of a send or an edit, so give `message` too.".into());
        }
        if to != *here && call.caller.rights == Rights::Guest && member.is_none() {
            let reason = match call.policy.role {
                Role::Family => "messages go only to this chat, and new ones to family too.",
                _ => "a guest's messages go only to this chat.",
            };
            return Err(Failure::refused("tools.guests", reason));
        }
        if call.host.is_owners_job_facing_guests(&to) {
            let reason = "this job sees the owner's private notes, so it cannot write to guests. Tell the owner that it \
                needs that chat as its `delivery`.";
            return Err(Failure::refused("the rule for jobs", reason));
        }
        let has_file = actions.iter().any(|action| matches!(action.act, Act::File { .. }));
        let is_free = is_dry || member.is_some_and(|to| relay::needs_no_approval(call, to, has_file));
        let approval = if is_free { None } else { Approval::for_recipients(call, vec![to]) };
        let work = async move {
            for action in &actions {
                if let Act::File { path, .. } = &action.act {
                    call.tools.open_for(call.caller, path).await?;
                }
            }
            if is_dry {
                return Ok("The call is well formed. Nothing was done, because of `dryRun`.".to_owned());
            }
            let mut fates = String::new();
            for action in actions {
                let fate = call.host.services()?.post(action).await.map_err(|why| format!("{fates}{why}"))?;
                fates.extend([&fate, " "]);
            }
            Ok(fates + "If there is nothing to add, answer NO_REPLY.")
        };
        Ok(if is_dry { Plan::look(work) } else { Plan { approval, ..Plan::change(work) } })
    }
}

/// The caller's own chat, one by name, or one in OpenClaw's forms: `1001`, `telegram:group:-4001:topic:55`, `-4001:55`.
fn recipient(call: &Call, request: &Message, contacts: &Contacts) -> Result<Address, Failure> {
    let (here, thread) = (&call.caller.address, given(&request.thread_id).map(str::to_owned));
    let Some(target) = given(&request.target) else {
        return Ok(Address { thread: thread.or(here.thread.clone()), ..here.clone() });
    };
    let named = given(&request.channel).and_then(|name| ChannelId::parse(&name.to_lowercase()));
    let usual = call.settings.account(here.channel).map_or(call.settings.first_channel(), |it| it.channel);
    let usual = named.unwrap_or(usual);
    let by_name =
        contacts.resolve(target, &Address::new(usual, "")).map_err(|why| format!("{why} Or give CHANNEL:ID."))?;
    let to = by_name.map(|it| it.chat.clone()).or_else(|| channels::address(target, usual));
    let Some(mut to) = to.filter(|to| call.settings.has_channel(to.channel)) else {
        let names: Vec<_> = call.settings.channels.iter().map(|it| it.channel.to_string()).collect();
        let hint = "`target` is a name, or CHANNEL:ID such as telegram:1001 or telegram:-4001:topic:55. Leave it out for this chat.";
        return Err(format!("{hint} The channels: {}.", names.join(", ")).into());
    };
    // The caller's chat with no topic named is still the caller's topic.
    let own = here.thread.clone().filter(|_| (to.channel, &to.chat) == (here.channel, &here.chat));
    to.thread = to.thread.or(thread).or(own);
    Ok(to)
}

fn actions(call: &Call, request: &Message, to: &Address) -> Result<Vec<ChatAction>, Failure> {
    let text = given(&request.message).unwrap_or_default();
    let buttons = || request.buttons.as_ref().map(|it| it.0.clone()).unwrap_or_default();
    let named = given(&request.message_id).map(|id| id.trim_start_matches('#').to_owned());
    let id = |id: Option<String>| id.ok_or("`messageId` is missing.");
    let worded = |act| match text {
        "" => Err(Failure::from("`message` is missing.")),
        _ => Ok(ChatAction { text: text.to_owned(), buttons: buttons(), ..ChatAction::of(to.clone(), act) }),
    };
    let act = match request.action.0.unwrap_or(Action::Send) {
        Action::Send => {
            let form = match (request.force_document, request.as_voice) {
                (true, _) => FileForm::Document,
                (_, true) => FileForm::Voice,
                _ => FileForm::Natural,
            };
            let file = |path| Act::File { speaker: Box::new(call.caller.clone()), path, form };
            let file = given(&request.media).map(|path| ChatAction::of(to.clone(), file(path.to_owned())));
            let say = Act::Say { reply_to: named, silent: request.silent };
            let words = (file.is_none() || !text.is_empty()).then(|| worded(say)).transpose()?;
            return Ok(words.into_iter().chain(file).collect());
        }
        Action::Edit => return Ok(vec![worded(Act::Edit(id(named)?))?]),
        Action::Delete => Act::Delete(id(named)?),
        Action::React => {
            let current = call.host.services()?.current_message().filter(|_| *to == call.caller.address);
            let emoji = if request.remove { "" } else { request.emoji.as_deref().ok_or("`emoji` is missing.")? };
            Act::React { message: id(named.or(current))?, emoji: emoji.trim().to_owned() }
        }
        Action::Poll => {
            let options = request.options.clone();
            if text.is_empty() || options.len() < 2 {
                return Err("A poll needs its question in `message`, and two or more `options`.".into());
            }
            Act::Poll { question: text.to_owned(), options, multiple: request.multiple }
        }
    };
    Ok(vec![ChatAction::of(to.clone(), act)])
}

/// Labels, or OpenClaw's rows of `LabelledButton`.
struct Buttons(Vec<Button>);

arguments! {
    struct LabelledButton { text | message: String, callback_data: Option<String>, url: Option<String> }
}

impl Argument for Buttons {
    fn schema() -> Schema {
        Schema::AnyOf(vec![Vec::<String>::schema(), Schema::Any])
    }

    fn read(name: &str, value: &Value) -> Result<Self, ArgumentError> {
        let items = |value: Value| if let Value::Array(items) = value { items } else { vec![value] };
        let mut buttons = Vec::new();
        for item in items(arguments::unquote(value.clone())).into_iter().filter(|row| row != "").flat_map(items) {
            let item = if item.is_object() { item } else { serde_json::json!({ "text": item }) };
            let LabelledButton { text: label, callback_data, url } = arguments::read(&item)?;
            let label = label.trim();
            if given(&url).is_some() {
                return Err(ArgumentError::wrong(name, "labels. A `url` is not supported: put the link in `message`"));
            } else if label.is_empty() || buttons.len() == MOST_BUTTONS {
                return Err(ArgumentError::wrong(name, &format!("a list of up to {MOST_BUTTONS} labels")));
            }
            let data = Button::CHOICE.to_owned() + text::head(given(&callback_data).unwrap_or(label), LONGEST_CHOICE);
            buttons.push(Button { label: label.to_owned(), data });
        }
        Ok(Self(buttons))
    }
}
