//! A permit in plain words, made from the permit alone. What the model chose is only ever in `shown`.

use serde_json::Value;

use crate::gateway::access::Access;
use crate::tools::{Question, Wording, as_lines, name_in_words};
use crate::types::words::capitalised;
use crate::types::{Address, Caller, Permit, Place, Rights, Role};

/// What our own tools do, to follow "May I".
const DEEDS: [(&str, &str); 18] = [
    ("read", "read this file"),
    ("write", "write this file"),
    ("edit", "change this file"),
    ("apply_patch", "change these files"),
    ("exec", "run this command"),
    ("process", "do this to a command that is running"),
    ("web_search", "search the web for this"),
    ("web_fetch", "open this address"),
    ("browser", "do this in my browser"),
    ("memory_search", "search my notes for this"),
    ("memory_get", "read this note"),
    ("message", "send this message"),
    ("cron", "do this with my reminders and jobs"),
    ("sessions_spawn", "hand this task to a helper"),
    ("sessions_send", "pass this to another conversation"),
    ("image", "look at this picture"),
    ("tts", "say this aloud"),
    ("skills", "do this with my skills"),
];

/// The question's own wording, with whatever that leaves empty filled in.
pub(super) fn of(access: &Access, caller: &Caller, question: &Question) -> Wording {
    let (permit, mut wording) = (&question.permit, question.wording.clone().unwrap_or_default());
    if wording.question.is_empty() {
        let (deed, shown) = deed(access, permit);
        wording.question = match permit {
            Permit::Host { .. } => format!("Let my scripts {deed}? They could send it anything in my files."),
            Permit::Command(_) => "Allow this command to run? It could read and change my files.".to_owned(),
            Permit::Elevated(_) => {
                "Allow this command to run OUTSIDE the sandbox? It could read your keys and everything that I store."
                    .to_owned()
            }
            Permit::Settings { grave: false, .. } => "Allow this change to my settings?".to_owned(),
            Permit::Settings { grave: true, .. } => "Allow this change to my settings? One like it can give away keys \
                                                     or rights, so allow it only if you asked for it."
                .to_owned(),
            Permit::Recipient(to) => format!("May I send this to {}?", access.name_of_chat(to)),
            _ => format!("May I {deed}?"),
        };
        if let Permit::Recipient(to) = permit {
            wording.why = who_reads(access, to).to_owned();
        }
        if wording.shown.is_empty() {
            let is_message = matches!(permit, Permit::Recipient(_));
            wording.shown = question.command.as_deref().filter(|_| is_message).map_or(shown, message);
        }
        wording.always = match permit {
            Permit::Host { .. } | Permit::Recipient(_) => format!("\"Always\" lets me {deed} without asking."),
            _ => "\"Always\" lets me do exactly this again without asking.".to_owned(),
        };
    }
    let notes = [Some(wording.why), for_whom(access, caller)];
    Wording { why: notes.into_iter().flatten().collect::<Vec<_>>().join("\n").trim().to_owned(), ..wording }
}

/// Nothing for an owner's own request.
pub(super) fn for_whom(access: &Access, caller: &Caller) -> Option<String> {
    let asker = (caller.rights == Rights::Guest).then(|| match caller.place {
        Place::Group => format!("{}, in {}", access.name_of_sender(caller), access.name_of_chat(&caller.address)),
        Place::Private => access.name_of_sender(caller),
    });
    let role = if access.role_of(caller) == Role::Family { "family" } else { "a guest" };
    let helper = (caller.session.depth() > 0).then(|| "A sub-agent is asking.".to_owned());
    let notes: Vec<_> = asker.map(|name| format!("It is for {role}: {name}.")).into_iter().chain(helper).collect();
    (!notes.is_empty()).then(|| notes.join("\n"))
}

/// For a list. Its later lines are set in, so that none can pass for another permit.
pub fn in_words(access: &Access, permit: &Permit) -> String {
    let (deed, shown) = deed(access, permit);
    shown.lines().fold(capitalised(&deed), |text, line| format!("{text}\n    {line}"))
}

/// What would be done, and with what.
fn deed(access: &Access, permit: &Permit) -> (String, String) {
    let (deed, shown) = match permit {
        Permit::Host { host, port: 80 | 443 } => return (format!("reach {host}"), String::new()),
        Permit::Host { .. } => return (format!("reach {}", super::subject(permit)), String::new()),
        Permit::Recipient(to) => return (format!("write to {}", access.name_of_chat(to)), String::new()),
        Permit::Call { tool, arguments } => return call(tool, arguments),
        Permit::Command(command) => ("run this command", command),
        Permit::Elevated(command) => ("run this command OUTSIDE the sandbox", command),
        Permit::Action(action) => ("do this with full control of the machine", action),
        Permit::Skill(words) => ("have a skill do this", words),
        Permit::Form(form) => ("give a service these answers", form),
        Permit::Settings { change, .. } => ("make this change to my settings", change),
    };
    (deed.to_owned(), shown.clone())
}

fn call(tool: &str, arguments: &str) -> (String, String) {
    let deed = match (tool.split_once("__"), DEEDS.iter().find(|(name, _)| *name == tool)) {
        (Some((server, tool)), _) => format!("have {server} do this: {}", name_in_words(tool)),
        (None, Some((_, deed))) => (*deed).to_owned(),
        // It is a deed in words, or an address, and no tool's name.
        (None, None) if tool.contains(' ') => format!("use {tool}"),
        (None, None) => format!("use my tool \"{}\"", name_in_words(tool)),
    };
    match serde_json::from_str::<Value>(arguments) {
        Ok(values) if !tool.contains("__") && (values["node"].is_string() || values["host"] == "node") => {
            (format!("{deed} on another of your computers"), as_lines(&values))
        }
        Ok(values) => (deed, as_lines(&values)),
        Err(_) if arguments.is_empty() => (format!("{deed} (any use of it)"), String::new()),
        Err(_) => (arguments.to_owned(), String::new()),
    }
}

/// A plain message is shown as it would arrive, and any other with all that it has. The question names the recipient.
fn message(arguments: &str) -> String {
    let Ok(Value::Object(mut values)) = serde_json::from_str(arguments) else { return arguments.to_owned() };
    let is_said = |name: &str, value: &Value| {
        matches!(name, "target" | "to" | "channel") || name == "action" && value == "send" || value.is_null()
    };
    values.retain(|name, value| !is_said(name, value));
    match values.get("message").and_then(Value::as_str) {
        Some(words) if values.len() == 1 => words.to_owned(),
        _ => as_lines(&values.into()),
    }
}

/// People choose their own names, so a name alone must not decide.
fn who_reads(access: &Access, to: &Address) -> &'static str {
    match access.role_in(to) {
        _ if access.works_in(to) => "That is a group, and everyone in it would read this.",
        _ if !to.channel.is_chat() => "",
        Some(Role::Guest) => "That is a guest.",
        Some(Role::Family | Role::Owner) => "",
        None => "Careful: I do not know that chat. Details has its address.",
    }
}
