//! The page as a channel: who is at it, and what they can do.
//!
//! A person has one chat there, and each conversation but the first is a topic of it. The first is the session of
//! their own chat app.

mod conversations;
mod feed;
mod items;
mod settings;
mod speaker;

use std::error::Error;
use std::rc::Rc;
use std::time::Instant;

use serde_json::{Value, json};

pub use settings::Edit;
pub use speaker::Speaker;

use super::{Declined, KEY_BYTES, MOST_FILES, PortApi};
use crate::channel::{Attachment, AttachmentKind, Content, Extras, Inbound, outline};
use crate::gateway::access::{Allowance, CodeFor, Device};
use crate::gateway::admit::admit;
use crate::gateway::channels::Fingerprint;
use crate::gateway::commands::{self, Reply, Urgency};
use crate::gateway::control::committed;
use crate::gateway::inbox::Input;
use crate::gateway::state::State;
use crate::store::StoreError;
use crate::types::{Address, Caller, ChannelId, OpenFile, Place, Rights, Sender, Sink, UnixMs, text};

/// This is an edge: an error is shown as its sentence.
type Outcome<T> = Result<T, Box<dyn Error>>;

#[derive(Debug, thiserror::Error)]
enum NotDone {
    #[error("There is no such conversation.")]
    NoConversation,
    #[error("That is someone else's conversation, so it can only be read from here.")]
    ReadOnly,
    #[error("Only an owner can see that.")]
    OwnersOnly,
    #[error("That is too much for one hour. Try again later.")]
    OverRate,
}

/// A message, or the press of a button.
pub struct Said<'a> {
    /// The same each time that the browser sends it.
    pub id: &'a str,
    pub text: &'a str,
    pub is_press: bool,
    /// The names that they were uploaded by, with this `id`.
    pub files: &'a [String],
}

/// Someone at the page, in one of their conversations, with the rights that they have now.
pub struct Reader {
    state: Rc<State>,
    caller: Caller,
    /// Absent if the port's own authentication let them in.
    device: Option<Device>,
}

impl PortApi {
    /// `None` if the device has been signed out, or its person is no longer let in. A speaker's key opens no page.
    pub fn reader_by(&self, token: &str) -> Result<Option<Reader>, StoreError> {
        self.holder_of(token, false)
    }

    fn holder_of(&self, token: &str, is_speaker: bool) -> Result<Option<Reader>, StoreError> {
        let device = self.state.access.device(token)?.filter(|device| device.person.is_speaker() == is_speaker);
        let Some(device) = device else { return Ok(None) };
        self.reader(device.person.clone(), Some(device))
    }

    /// For whoever has passed the port's own authentication.
    pub fn owner_at_page(&self) -> Result<Option<Reader>, StoreError> {
        self.reader(Address::page_owner(), None)
    }

    pub fn redeem(&self, code: &str) -> Option<Address> {
        self.state.access.redeem(code, CodeFor::Browser, Instant::now())
    }

    /// Returns the device's token. It works at once even if the store does not, so that an owner can find out why.
    pub fn add_device(&self, person: Address, name: &str) -> Result<String, StoreError> {
        let mut tx = self.state.db.begin();
        let token = self.state.access.add_device(&mut tx, person, name)?;
        tx.commit_or_defer();
        Ok(token)
    }

    fn reader(&self, address: Address, device: Option<Device>) -> Result<Option<Reader>, StoreError> {
        let (state, place) = (self.state.clone(), Place::Private);
        let Some(rights) = state.access.rights(&address, place, &address.chat)? else { return Ok(None) };
        let sender = Sender { id: address.chat.clone(), name: String::new() };
        let caller = Caller { session: state.sessions.route(&address, place, rights)?, address, place, sender, rights };
        Ok(Some(Reader { state, caller, device }))
    }
}

impl Reader {
    /// Goes to the conversation `id`. Whoever has the port's token can name any session by its whole key.
    pub fn enter(mut self, id: &str) -> Outcome<Self> {
        let Caller { address, session, rights, .. } = &mut self.caller;
        let is_own = id.len() <= 24 && id.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
        let is_key = id.starts_with("agent:") && id.len() <= KEY_BYTES && !id.contains(char::is_control);
        if !(is_own || is_key && address.is_page_owner()) {
            return Err(NotDone::NoConversation.into());
        }
        address.thread = (!id.is_empty()).then(|| id.to_owned());
        *session = self.state.sessions.route(address, Place::Private, *rights)?;
        Ok(self)
    }

    pub fn sign_out(&self) {
        let Self { state, device, .. } = self;
        state.db.commit_or_defer(|tx| device.iter().for_each(|device| state.access.remove_device(tx, device)));
    }

    /// `Ok` means that it is stored, or was already.
    pub fn say(&self, Said { id, text, is_press, files }: Said) -> Outcome<()> {
        let (state, caller, id) = (&self.state, self.speaker()?, text::line(id, 24));
        if files.len() > MOST_FILES {
            return Err(Declined::TooManyFiles.into());
        }
        let mut extras = Extras { message: Some(id.clone()), ..Extras::default() };
        for (name, place) in files.iter().zip(0..) {
            let media = state.agents.of(&caller.session)?.tools.media_folder(caller)?;
            let (handle, name) = (media.received_as(name, &self.origin(&id, place)), text::line(name, 80));
            extras.files.push(Attachment { kind: AttachmentKind::Document, handle, name });
        }
        let content = match is_press {
            true => Content::Press { press: String::new(), data: text.to_owned() },
            false => Content::Text { text: text.to_owned(), quoted: None, extras },
        };
        let message = Inbound {
            id,
            address: caller.address.clone(),
            place: caller.place,
            sender: caller.sender.clone(),
            group_name: String::new(),
            addressed: true,
            in_burst: false,
            sent: None,
            content,
        };
        let (fingerprint, mut tx) = (Fingerprint::of(&message), state.db.begin());
        if state.channels.was_handled(ChannelId::Page, fingerprint) {
            return Ok(());
        }
        let urgency = admit(state, &mut tx, &message)?;
        state.channels.mark_handled(&mut tx, ChannelId::Page, fingerprint);
        match tx.commit() {
            Err(error) if urgency == Urgency::CanWait => return Err(error.into()),
            Err(_) => tx.defer(),
            Ok(()) => {}
        }
        Ok(())
    }

    /// Where the file at `place` in the message `id` is saved.
    pub fn upload(&self, id: &str, place: usize, name: &str) -> Outcome<Sink> {
        let (state, caller) = (&self.state, self.speaker()?);
        if !matches!(state.access.count_message(caller, Instant::now()), Allowance::Within) {
            return Err(NotDone::OverRate.into());
        }
        let media = state.agents.of(&caller.session)?.tools.media_folder(caller)?;
        Ok(media.inbox(name, &self.origin(&text::line(id, 24), place))?)
    }

    /// What a command that only lists things would answer. Nothing is stored, so a screen can ask again and again.
    pub fn look(&self, command: &str) -> Outcome<Value> {
        let answer = commands::run(&self.state, &mut self.state.db.begin(), self.speaker()?, command, None);
        let Some((Reply::Say(message), _)) = answer else { return Ok(Value::Null) };
        Ok(
            json!({ "body": outline(&message.segments), "buttons": message.buttons, "details": outline(&message.details) }),
        )
    }

    /// As `peaclaw usage --json` has it, with the date that it is here.
    pub fn usage(&self, days: u32) -> Outcome<Value> {
        self.must_be_owner()?;
        let mut usage = self.state.budget.report(Some(days))?.json;
        usage["date"] = UnixMs::now().display(&self.state.settings().timezone).split(' ').nth(1).into();
        Ok(usage)
    }

    /// A file that the `read` tool would show them, or the backup that waits for an owner.
    pub async fn file(&self, path: &str) -> Outcome<OpenFile> {
        if let Some(backup) = self.state.backups.waiting(path).filter(|_| self.must_be_owner().is_ok()) {
            return Ok(backup);
        }
        let agent = self.state.agents.of(&self.caller.session)?;
        Ok(agent.tools.open_for(&self.caller, path).await.map_err(|why| why.to_string())?)
    }

    pub async fn folder(&self, path: &str) -> Outcome<Vec<String>> {
        let agent = self.state.agents.of(&self.caller.session)?;
        Ok(agent.tools.list_for(&self.caller, path).await.map_err(|why| why.to_string())?)
    }

    /// By the `write` tool, so that it has that tool's rules and can be undone. Its answer comes as a message.
    pub fn write(&self, path: &str, content: &str) -> Outcome<()> {
        let (caller, call) = (self.speaker()?, json!({ "path": path, "content": content }).to_string());
        committed(&self.state, |tx| self.state.inbox.submit(tx, caller, Input::call("write", &call))).map(drop)
    }

    fn origin(&self, id: &str, place: usize) -> String {
        format!("{} {id} {place}", self.caller.sender.id)
    }

    fn must_be_owner(&self) -> Result<(), NotDone> {
        if self.caller.rights == Rights::Owner { Ok(()) } else { Err(NotDone::OwnersOnly) }
    }

    /// What an owner says and is shown must not land where a guest could have it repeated.
    fn speaker(&self) -> Outcome<&Caller> {
        let is_named_by_key = self.caller.address.thread.as_ref().is_some_and(|id| id.contains(':'));
        match is_named_by_key && !super::is_owners(&self.state, &self.caller.session)? {
            true => Err(NotDone::ReadOnly.into()),
            false => Ok(&self.caller),
        }
    }
}
