//! What is kept of a session besides its transcript: who last spoke in it, and the options chosen there.

mod route;

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::db::{Db, Tx, session_key};
use crate::agent::Conversation;
use crate::config::{Live, QueueMode};
use crate::store::{Batch, Kind, Record, StoreError};
use crate::types::{Address, Caller, ChannelId, Place, Rights, Sender, SessionKey};

/// Who last spoke in a session, and where. It is rewritten only when the chat or the rights differ.
#[derive(Serialize, Deserialize)]
struct Origin(Caller);

impl Record for Origin {
    const KIND: Kind = Kind::Origin;
}

/// Set by `/queue`.
#[derive(Serialize, Deserialize)]
struct ChosenQueueMode(QueueMode);

impl Record for ChosenQueueMode {
    const KIND: Kind = Kind::QueueMode;
}

/// Set by `/verbose`, `/reasoning` and `/activation`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ChatOptions {
    pub verbosity: Verbosity,
    pub shows_reasoning: bool,
    /// In a group, whether every message is for the model.
    pub answers_all: bool,
}

impl Record for ChatOptions {
    const KIND: Kind = Kind::ChatOptions;
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Verbosity {
    #[default]
    Off,
    Calls,
    Results,
}

pub struct Sessions {
    settings: Live,
    db: Rc<Db>,
}

impl Sessions {
    pub fn new(settings: &Live, db: &Rc<Db>) -> Rc<Self> {
        Rc::new(Self { settings: settings.clone(), db: db.clone() })
    }

    /// A former owner gets a session beside the one that they held, whose past they could otherwise search.
    pub fn route(&self, address: &Address, place: Place, rights: Rights) -> Result<SessionKey, StoreError> {
        let session = match &address.thread {
            _ if address.channel != ChannelId::Page => route::key_of(&self.settings.get(), address, place, rights),
            Some(key) if key.contains(':') && address.is_page_owner() => SessionKey::new(key),
            Some(id) => self.route(&address.on_page(), place, rights)?.on_page(id),
            None if address.is_page_owner() => self.terminal_caller().session,
            None => route::key_of(&self.settings.get(), &address.whole_chat(), place, rights),
        };
        let barred = (rights, place) == (Rights::Guest, Place::Private)
            && self.origin(&session)?.is_some_and(|earlier| earlier.rights == Rights::Owner);
        Ok(if barred { session.and("guest") } else { session })
    }

    /// Whoever can reach the control socket, who is an owner.
    pub fn terminal_caller(&self) -> Caller {
        let (address, place, rights) = (Address::terminal(), Place::Private, Rights::Owner);
        let sender = Sender { id: address.chat.clone(), name: "Terminal".to_owned() };
        Caller { session: route::key_of(&self.settings.get(), &address, place, rights), address, place, sender, rights }
    }

    pub fn origin(&self, session: &SessionKey) -> Result<Option<Caller>, StoreError> {
        Ok(self.db.get(&session_key(session))?.map(|Origin(caller)| caller))
    }

    pub fn note_origin(&self, tx: &mut Tx, caller: &Caller) {
        let same = |known: Caller| known.address == caller.address && known.rights == caller.rights;
        if !self.origin(&caller.session).ok().flatten().is_some_and(same) {
            tx.put(&session_key(&caller.session), &Origin(caller.clone()));
        }
    }

    pub fn options(&self, session: &SessionKey) -> ChatOptions {
        self.db.get(&session_key(session)).ok().flatten().unwrap_or_default()
    }

    pub fn set_options(&self, tx: &mut Tx, session: &SessionKey, options: ChatOptions) {
        tx.put(&session_key(session), &options);
    }

    /// A sub-agent is always steered, since only its last answer is reported.
    pub fn queue_mode(&self, session: &SessionKey) -> QueueMode {
        match self.db.get(&session_key(session)) {
            _ if session.depth() > 0 => QueueMode::Steer,
            Ok(Some(ChosenQueueMode(mode))) => mode,
            _ => self.settings.get().session.queue,
        }
    }

    /// `None` goes back to the settings' mode.
    pub fn set_queue_mode(&self, tx: &mut Tx, session: &SessionKey, mode: Option<QueueMode>) {
        match mode {
            Some(mode) => tx.put(&session_key(session), &ChosenQueueMode(mode)),
            None => tx.delete::<ChosenQueueMode>(&session_key(session)),
        }
    }

    /// Deletes all but the transcript.
    pub fn erase(&self, tx: &mut Tx, session: &SessionKey) {
        let (key, mut batch) = (session_key(session), Batch::default());
        Conversation::erase(&mut batch, session);
        tx.write(batch);
        tx.delete::<Origin>(&key);
        tx.delete::<ChosenQueueMode>(&key);
        tx.delete::<ChatOptions>(&key);
        self.db.forget_known_sessions();
    }
}
