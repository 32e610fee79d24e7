//! The DevTools protocol: starting or reaching a Chromium, its commands, and the events that change what we know.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::config::{BrowserPlace, HostRule, Live, WebAsk};
use crate::net::Target;
use crate::net::websocket::WebSocket;
use crate::sandbox::{Command, Egress};
use crate::tools::keep_alive::KeptAlive;
use crate::tools::pipe::{Framing, Pipe};
use crate::tools::{Call, Failure};
use crate::types::{LocalFuture, text};

/// A long page's accessibility tree comes as one message.
pub const LONGEST_MESSAGE: usize = 32 << 20;
/// Only a proxy that is named in a flag is used for loopback too.
const MESSAGES: Framing = Framing {
    plumbing: r#"--proxy-server="$http_proxy" 3<&0"#,
    delimiter: 0,
    longest: LONGEST_MESSAGE,
    is_logged: false,
};
/// For a click to start a navigation, or a script to fill the page.
const REACTION: Duration = Duration::from_millis(500);
const LOADING: Duration = Duration::from_secs(20);
const MOST_NOTES: usize = 3;
const MOST_APPROVED: usize = 64;

/// Chromium's own sandbox needs namespaces, which ours forbids. Without it, separate processes for each site protect
/// nothing, and would hide frames from a snapshot.
const FLAGS: &str = "--headless --remote-debugging-pipe --user-data-dir=profile --no-sandbox \
    --disable-site-isolation-trials --proxy-bypass-list=<-loopback> --window-size=1280,900 --no-first-run \
    --disable-gpu --disable-dev-shm-usage --disable-background-networking --disable-component-update --disable-sync \
    --disable-extensions --disable-crash-reporter --password-store=basic --disk-cache-size=10000000 \
    --mute-audio about:blank";

pub struct Chromium {
    /// The settings that it was started with.
    pub source: (BrowserPlace, Vec<HostRule>),
    pub passage: Rc<BrowserEgress>,
    pub tab: Option<Tab>,
    /// The tabs that we opened, oldest first.
    pub opened: Vec<String>,
    /// The answer to a page's "Are you sure?".
    pub accepts: bool,
    /// What happened that a snapshot does not show.
    pub notes: Vec<String>,
    pub is_gone: bool,
    link: Link,
    last_id: u64,
}

pub struct Tab {
    pub id: String,
    pub session: String,
    /// The elements that snapshots of this document have named, as `button "Send"`. Another document may use the same numbers.
    pub refs: BTreeMap<u64, String>,
    pub is_loading: bool,
}

enum Link {
    Local(Box<Pipe>),
    Remote(Box<WebSocket>),
}

#[derive(Deserialize)]
struct Envelope<'a> {
    id: Option<u64>,
    method: Option<&'a str>,
    #[serde(rename = "sessionId")]
    session: Option<&'a str>,
    #[serde(borrow, alias = "params")]
    result: Option<&'a RawValue>,
    error: Option<Complaint>,
}

#[derive(Deserialize)]
struct Complaint {
    message: String,
}

/// The parameters of the events that `note_event` heeds. Each has some of them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EventFields {
    r#type: String,
    message: String,
    url: String,
    disposition: String,
    frame_id: String,
    frame: Frame,
    session_id: String,
}

#[derive(Default, Deserialize)]
pub struct Frame {
    pub id: String,
    pub url: String,
}

/// Lets a local browser through to the public web, or where `[web] ask` is about every host, to the hosts that were approved.
pub struct BrowserEgress {
    settings: Live,
    approved: RefCell<Vec<Target>>,
}

impl BrowserEgress {
    pub fn approve(&self, target: &Target) {
        let mut approved = self.approved.borrow_mut();
        approved.retain(|other| other != target);
        approved.insert(0, target.clone());
        approved.truncate(MOST_APPROVED);
    }
}

impl Egress for BrowserEgress {
    fn allow(&self, _: &str, _: u16) -> LocalFuture<'_, bool> {
        Box::pin(async { false })
    }

    fn allows_if_public(&self, target: &Target) -> bool {
        matches!(self.settings.get().web.ask, WebAsk::Off | WebAsk::Composed) || self.approved.borrow().contains(target)
    }

    fn setting(&self) -> &'static str {
        "[web] allow_hosts"
    }

    /// A page keeps connections open to dozens of hosts.
    fn most_connections(&self) -> usize {
        200
    }
}

impl Chromium {
    pub async fn start(call: &Call<'_>, place: &BrowserPlace) -> Result<Self, Failure> {
        let passage = Rc::new(BrowserEgress { settings: call.tools.live.clone(), approved: RefCell::default() });
        let hosts = &call.settings.web.allow_hosts;
        let link = match place {
            BrowserPlace::Remote(authority) => {
                Link::Remote(Box::new(super::socket::open(&call.tools.client, authority).await?))
            }
            BrowserPlace::Local(program) => {
                let words: Vec<_> =
                    program.command.iter().cloned().chain(FLAGS.split(' ').map(str::to_owned)).collect();
                let settings = call.settings.of_program("browser", program, hosts);
                let command = Command { egress: Some(passage.clone()), ..Command::default() };
                Link::Local(Box::new(Pipe::start(&call.tools.sandbox, settings, &words, &MESSAGES, command).await?))
            }
        };
        let (source, opened, notes) = ((place.clone(), hosts.clone()), Vec::new(), Vec::new());
        let mut chromium =
            Self { source, passage, tab: None, opened, accepts: false, notes, is_gone: false, link, last_id: 0 };
        if matches!(place, BrowserPlace::Local(_)) {
            chromium.command("Browser.setDownloadBehavior", json!({"behavior": "deny"})).await?;
        }
        Ok(chromium)
    }

    /// The result as JSON. A command is for the present tab, unless its domain is the whole browser's.
    pub async fn command(&mut self, method: &str, parameters: Value) -> Result<String, Failure> {
        let for_tab = !method.starts_with("Target.") && !method.starts_with("Browser.");
        let session = self.tab.as_ref().filter(|_| for_tab).map(|tab| tab.session.clone());
        let id = self.send(session.as_deref(), method, parameters);
        loop {
            if for_tab && self.tab.is_none() {
                return Err("The tab has closed or crashed. Use `open`.".into());
            }
            if let Some((answered, outcome)) = self.hear().await?
                && answered == id
            {
                return outcome.map_err(|why| format!("The browser says: {}.", text::line(&why.message, 300)).into());
            }
        }
    }

    /// Gives the page time to react and to load. One that never finishes is shown as it is.
    pub async fn settle(&mut self) -> Result<(), Failure> {
        self.pause(REACTION).await?;
        if self.is_loading() {
            let load = async {
                while self.is_loading() {
                    self.hear().await?;
                }
                self.pause(REACTION).await
            };
            timeout(LOADING, load).await.unwrap_or(Ok(()))?;
        }
        Ok(())
    }

    pub async fn pause(&mut self, time: Duration) -> Result<(), Failure> {
        timeout(time, self.listen()).await.map_or(Ok(()), Err)
    }

    async fn listen(&mut self) -> Failure {
        loop {
            if let Err(failure) = self.hear().await {
                return failure;
            }
        }
    }

    fn is_loading(&self) -> bool {
        self.tab.as_ref().is_some_and(|tab| tab.is_loading)
    }

    fn send(&mut self, session: Option<&str>, method: &str, parameters: Value) -> u64 {
        self.last_id += 1;
        let mut message = json!({"id": self.last_id, "method": method, "params": parameters});
        if let Some(session) = session {
            message["sessionId"] = session.into();
        }
        match &mut self.link {
            Link::Local(pipe) => pipe.send(&message.to_string()),
            Link::Remote(socket) => socket.send(&message.to_string()),
        }
        self.last_id
    }

    /// One message: an answer with its id, or an event, which is dealt with.
    async fn hear(&mut self) -> Result<Option<(u64, Result<String, Complaint>)>, Failure> {
        let received = match &mut self.link {
            Link::Local(pipe) => pipe.receive().await.map_err(|error| error.to_string()),
            Link::Remote(socket) => socket.receive().await.map_err(|error| error.to_string()),
        };
        self.is_gone |= received.is_err();
        let bytes = received.map_err(|why| format!("The browser is gone, and the next call starts afresh: {why}"))?;
        let Ok(envelope) = serde_json::from_slice::<Envelope>(&bytes) else { return Ok(None) };
        let content = envelope.result.map_or("", RawValue::get);
        if let Some(event) = envelope.method {
            self.note_event(envelope.session, event, &serde_json::from_str(content).unwrap_or_default());
        }
        Ok(envelope.id.map(|id| (id, envelope.error.map_or_else(|| Ok(content.to_owned()), Err))))
    }

    fn note_event(&mut self, session: Option<&str>, event: &str, about: &EventFields) {
        match (event, &mut self.tab) {
            // A page stands still until it is answered.
            ("Page.javascriptDialogOpening", _) => {
                let accept = self.accepts || about.r#type == "alert" || about.r#type == "beforeunload";
                self.send(session, "Page.handleJavaScriptDialog", json!({"accept": accept}));
                let answer = if accept { "Accepted" } else { "Declined (to agree, repeat with accept=true)" };
                self.notes.push(format!("{answer} the dialog: {}", text::line(&about.message, 150)));
            }
            ("Page.windowOpen", _) => {
                self.notes.push(format!("The page opened a tab: {}", text::line(&about.url, 150)))
            }
            ("Page.frameRequestedNavigation", _) if about.disposition != "currentTab" => {}
            ("Page.frameRequestedNavigation" | "Page.frameStartedLoading" | "Page.frameStoppedLoading", Some(tab))
                if about.frame_id == tab.id =>
            {
                tab.is_loading = event != "Page.frameStoppedLoading";
            }
            ("Page.frameNavigated", Some(tab)) if about.frame.id == tab.id => tab.refs.clear(),
            ("Target.detachedFromTarget", Some(tab)) if about.session_id == tab.session => self.tab = None,
            ("Inspector.targetCrashed", Some(tab)) if session == Some(&tab.session) => self.tab = None,
            _ => {}
        }
        self.notes.truncate(MOST_NOTES);
    }
}

impl KeptAlive for Chromium {
    fn idle(&mut self) -> LocalFuture<'_, ()> {
        self.accepts = false;
        Box::pin(async { drop(self.listen().await) })
    }

    /// A local one saves its cookies on the way out. A remote one is its owner's, and stays.
    fn shut_down(&mut self) -> LocalFuture<'_, ()> {
        Box::pin(async {
            if let Link::Local(pipe) = &mut self.link {
                return pipe.close().await;
            }
            for id in std::mem::take(&mut self.opened) {
                self.command("Target.closeTarget", json!({"targetId": id})).await.ok();
            }
        })
    }
}
