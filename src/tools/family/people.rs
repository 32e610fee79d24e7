//! `people`: roles, names and sharing, for an owner who asks in words. Whatever gives someone rights needs a press.

use super::{Commands, Contact, Contacts, Service, Share, plain_name, sharing};
use crate::tools::provenance::outside;
use crate::tools::{Approval, Call, Failure, Plan, Tool, ToolRequest, Wording};
use crate::types::arguments::{ArgumentError, arguments, choices, given};
use crate::types::{Address, Place, Role};

pub const TOOLS: &[Tool] = &[Tool::new::<People>(
    "people",
    "Family and guests, by name. role changes one. rename takes newName, or called (my partner). share and unshare take service: a skill or MCP server, for name or all family. You cannot add anyone: they write to the bot, and the owner gets a Family button.",
)];

pub const NEWCOMERS: &str = "To add someone, have them write to me, or add me to their group and call on me there. The \
    owner then gets a question with a Family button.";

choices! {
    enum Action { List = "list", Role = "role", Rename = "rename", Share = "share", Unshare = "unshare" }
}

choices! {
    enum NewRole { Family = "family", Guest = "guest", Removed = "removed" }
}

arguments! {
    struct People {
        action: Action,
        name: Option<String>,
        role: Option<NewRole>,
        new_name: Option<String>,
        called: Option<String>,
        service | skill: Option<String>,
    }
}

pub enum PeopleChange {
    /// `None` shuts them out.
    Role(Address, Option<Role>),
    Rename {
        chat: Address,
        name: Option<String>,
        called: Option<String>,
    },
    Share(Share),
    Unshare(Vec<Share>),
}

impl ToolRequest for People {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let contacts = call.host.contacts();
        let name = given(&self.name).map(|name| if name == "me" { "owner" } else { name });
        let who = || -> Result<&Contact, Failure> {
            let name = name.ok_or(ArgumentError::Missing("name".into()))?;
            contacts.named(name, &call.caller.address).map_err(|why| format!("{why} {NEWCOMERS}").into())
        };
        let service = || given(&self.service).ok_or(ArgumentError::Missing("service".into()));
        let is_everyone = name.is_none_or(|name| ["family", "all", "everyone"].contains(&&*name.to_lowercase()));
        let member = || if is_everyone { Ok(None) } else { who().map(Some) };
        let (change, approval) = match self.action {
            Action::List => {
                let list = list(call, &contacts);
                return Ok(Plan::look(async { Ok(list) }));
            }
            Action::Role => change_role(call, who()?, self.role.ok_or(ArgumentError::Missing("role".into()))?)?,
            Action::Rename => rename(call, who()?, given(&self.new_name), self.called.as_deref())?,
            Action::Share => share(call, service()?, member()?)?,
            Action::Unshare => (unshare(call, &contacts, service()?, member()?)?, None),
        };
        Ok(Plan { approval, ..Plan::change(async move { Ok(call.host.change_people(change)?) }) })
    }
}

type Planned = Result<(PeopleChange, Option<Approval>), Failure>;

fn list(call: &Call, contacts: &Contacts) -> String {
    let people = contacts.0.iter().map(|it| format!("{}: {}. {}", it.name, it.role_in_words(), it.called));
    let shared = call.tools.household().shares.into_iter().map(|it| format!("Shared: {}", it.in_words(contacts)));
    people.chain(shared).chain([NEWCOMERS.to_owned()]).collect::<Vec<_>>().join("\n")
}

fn asking(call: &Call, question: &str, shown: &str, why: &str) -> Option<Approval> {
    let mut wording = Wording::new(question, shown);
    wording.why = why.to_owned();
    Some(Approval::new(call.permit(), "the rule for people's rights").worded(wording))
}

fn change_role(call: &Call, who: &Contact, role: NewRole) -> Planned {
    let (name, is_group) = (&who.name, who.place == Place::Group);
    let (role, question, why) = match role {
        NewRole::Family if is_group => (
            Some(Role::Family),
            format!("Make {name} a family group?"),
            "Everyone in it, also whoever joins later, would have the family's notes and all that you share with the family.",
        ),
        NewRole::Family => (
            Some(Role::Family),
            format!("Make {name} family?"),
            "They would have the family's notes and all that you share with the family, and could send you messages and reminders.",
        ),
        NewRole::Guest => (
            Some(Role::Guest),
            format!("Make {name} {}?", if is_group { "a group of guests" } else { "a guest" }),
            "They could still chat with me, but would lose the family's notes and all that you have shared.",
        ),
        NewRole::Removed => (None, format!("Remove {name}?"), "I would no longer answer them."),
    };
    if who.role == Role::Owner || role == Some(who.role) {
        return Err(
            format!("Nothing to change: {name} is {}. Owners are named in the settings.", who.role_in_words()).into()
        );
    }
    Ok((PeopleChange::Role(who.chat.clone(), role), asking(call, &question, "", why)))
}

/// A name decides who gets a message, so a model that may have been misled gives only one that the owner has said.
fn rename(call: &Call, who: &Contact, name: Option<&str>, called: Option<&str>) -> Planned {
    let (name, called) = (name.map(plain_name), called.map(plain_name));
    let new: Vec<_> = name.iter().chain(&called).cloned().collect();
    if new.is_empty() {
        return Err("Give `newName`, `called`, or both.".into());
    }
    let wording = Wording::new(&format!("Shall I know {} by this name?", who.name), &new.join(", "));
    let is_said =
        |said: &str| new.iter().all(|name| said.to_lowercase().contains(name.to_lowercase().trim_start_matches("my ")));
    let approval = outside::approval(call, "people rename", wording, &is_said);
    Ok((PeopleChange::Rename { chat: who.chat.clone(), name, called }, approval))
}

fn share(call: &Call, service: &str, with: Option<&Contact>) -> Planned {
    let household = call.tools.household();
    match with {
        Some(who) if who.role == Role::Owner => return Err("An owner has everything already.".into()),
        Some(who) if who.role == Role::Guest => {
            return Err(format!("Only family can be given that. Make {} family first.", who.name).into());
        }
        None if household.is_empty() => return Err(format!("Nobody is family yet. {NEWCOMERS}").into()),
        _ => {}
    }
    let (service, about) = sharing::find(call.settings, service).map_err(|why| why.to_string())?;
    let question = format!("Let {} use {}?", with.map_or("the whole family", |who| &who.name), service.name());
    let why = match service {
        Service::Skill { commands: Commands::Any, .. } => {
            "They could run programs for it, in a space of their own. They do not get your files or your keys."
        }
        Service::Skill { commands: Commands::None, .. } => {
            "They would get its instructions, and nothing else of yours."
        }
        _ => "They could see and do all that it can, with your account. They do not get your files or your keys.",
    };
    let share = Share { service, with: with.map(|who| who.chat.clone()) };
    if household.shares.contains(&share) {
        return Err("That is shared already.".into());
    }
    Ok((PeopleChange::Share(share), asking(call, &question, &about, why)))
}

fn unshare(call: &Call, contacts: &Contacts, service: &str, with: Option<&Contact>) -> Result<PeopleChange, Failure> {
    let (name, mut shares) = (service.to_lowercase().replace([' ', '_'], "-"), call.tools.household().shares);
    let all: Vec<_> = shares.iter().map(|share| share.in_words(contacts)).collect();
    shares.retain(|share| share.service.name().to_lowercase().replace([' ', '_'], "-") == name);
    if with.is_some() && shares.iter().any(|share| share.with.is_none()) {
        return Err("The whole family has that. Unshare it with no name, then share it with those who keep it.".into());
    }
    shares.retain(|share| with.is_none_or(|who| share.with.as_ref() == Some(&who.chat)));
    if shares.is_empty() {
        return Err(format!(
            "That is not shared. Shared: {}.",
            if all.is_empty() { "nothing".to_owned() } else { all.join("; ") }
        )
        .into());
    }
    Ok(PeopleChange::Unshare(shares))
}
