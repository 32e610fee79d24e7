//! `browser`: a Chromium, driven by references into its accessibility tree.

mod devtools;
#[cfg(any(test, fuzzing))]
#[path = "../../testing/fuzz/browser.rs"]
pub mod fuzz;
mod page;
mod snapshot;
mod socket;

use std::time::Duration;

use serde_json::Value;

use super::media;
use super::provenance::{Spelling, addresses, outside};
use super::web::{Load, Passage, Span, SpanArguments, Url, Window, refuse_private};
use super::{Approval, Call, Failure, Outcome, Plan, Tool, ToolRequest, Wording, keep_alive, untrusted};
use crate::config::{Browser, BrowserPlace};
use crate::types::arguments::{Inline, JsonText, arguments, choices, given};
pub use devtools::Chromium;
use page::{KEYS, NO_TAB};

pub const TOOLS: &[Tool] = &[TOOL];

const TOOL: Tool = Tool::new::<Browse>("browser", "Drive a web browser, for pages that need scripts or forms. Results show the page, with refs to act on. select takes the option as text.").needs(|_, settings| settings.browser.is_none().then_some("[browser]"));

choices! {
    enum Verb {
        Open = "open", Navigate = "navigate", Snapshot = "snapshot", Click = "click", Type = "type" | "fill",
        Select = "select", Press = "press", Wait = "wait", Screenshot = "screenshot",
        Tabs = "tabs" | "status" | "start", Focus = "focus", Close = "close",
    } rare {
        Hover = "hover", Stop = "stop", Act = "act",
    }
}

arguments! {
    struct Browse {
        action: Verb,
        details: Inline<Details>,
        target_id: Option<String>,
        span: Inline<SpanArguments>,
    } rare {
        /// OpenClaw puts what is done to a page here.
        request: Option<Details>,
        interactive: bool,
    }
}

arguments! {
    struct Details {
        url | target_url: Option<String>,
        r#ref: Option<String>,
        text | value | values: Option<JsonText>,
        submit: bool,
        key: Option<String>,
    } rare {
        /// What `act` does.
        kind: Option<Verb>,
        time_ms: Option<u64>,
        full_page: bool,
        accept: bool,
    }
}

const USUAL_CHARS: usize = 12_000;
const LONGEST_WAIT: u64 = 20_000;

enum Action {
    Open(Url),
    Navigate(Url),
    Snapshot,
    Point { element: u64, click: bool },
    Type { element: u64, text: String, submit: bool },
    Select { element: u64, options: Vec<String> },
    Press((&'static str, u8, &'static str)),
    Wait(Duration),
    Screenshot { whole: bool },
    Tabs,
    Close,
    Stop,
}

struct Order {
    action: Action,
    tab: Option<String>,
    accept: bool,
    usable_only: bool,
    span: Span,
}

impl ToolRequest for Browse {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let settings = call.settings.browser.as_ref().ok_or("No browser is set up. The owner can add [browser].")?;
        let details = self.request.unwrap_or(self.details.0);
        let order = Order {
            action: Action::new(self.action, &details)?,
            tab: given(&self.target_id).map(str::to_owned),
            accept: details.accept,
            usable_only: self.interactive,
            span: self.span.0.within(call.room, USUAL_CHARS),
        };
        let (mut passage, mut as_link) = (None, None);
        if let Action::Open(url) | Action::Navigate(url) = &order.action {
            refuse_private(call, &url.target)?;
            let exact = format!("Opening {url} in the browser");
            passage = Some(Passage::to(call, url, Load::Nothing, &exact, "")?.unless_it_leads_on(call, &exact));
            // To open a link's address does what a click on it does.
            as_link = acting(call, &settings.place, url, &format!("the link {url}"));
        }
        let looks =
            matches!(order.action, Action::Snapshot | Action::Wait(_) | Action::Tabs | Action::Screenshot { .. });
        let approval =
            passage.as_mut().and_then(|it| it.approval.take()).or(as_link).filter(|_| call.policy.is_free(call.name));
        let work = async move {
            passage.iter_mut().for_each(|passage| passage.set_out(call));
            run(call, settings, order).await
        };
        Ok(Plan { approval, effects: !looks, work: Box::pin(work) })
    }
}

impl Action {
    fn new(verb: Verb, details: &Details) -> Result<Self, Failure> {
        let url = || Ok::<_, Failure>(Url::given(details.url.as_deref().ok_or("`url` is missing.")?)?);
        let text = || details.text.as_ref().map(|text| text.0.clone()).ok_or("`text` is missing.");
        let element = || {
            let number =
                given(&details.r#ref).and_then(|name| name.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok());
            number.ok_or("`ref` must be one from a snapshot, such as e12.")
        };
        Ok(match details.kind.filter(|_| verb == Verb::Act).unwrap_or(verb) {
            Verb::Open => Self::Open(url()?),
            Verb::Navigate => Self::Navigate(url()?),
            Verb::Snapshot | Verb::Focus => Self::Snapshot,
            kind @ (Verb::Click | Verb::Hover) => Self::Point { element: element()?, click: kind == Verb::Click },
            Verb::Type => Self::Type { element: element()?, text: text()?, submit: details.submit },
            Verb::Select => {
                let text = text()?;
                let name = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                let several = serde_json::from_str::<Value>(&text)
                    .ok()
                    .and_then(|list| Some(list.as_array()?.iter().map(name).collect()));
                Self::Select { element: element()?, options: several.unwrap_or(vec![text]) }
            }
            Verb::Press => {
                let name = given(&details.key).unwrap_or_default();
                let key = KEYS.into_iter().find(|key| key.0.eq_ignore_ascii_case(name));
                Self::Press(key.ok_or_else(|| format!("`key` must be one of {}.", KEYS.map(|key| key.0).join(", ")))?)
            }
            Verb::Wait => Self::Wait(Duration::from_millis(details.time_ms.unwrap_or(3000).min(LONGEST_WAIT))),
            Verb::Screenshot => Self::Screenshot { whole: details.full_page },
            Verb::Tabs => Self::Tabs,
            Verb::Close => Self::Close,
            Verb::Stop => Self::Stop,
            Verb::Act => return Err("`kind` is missing.".into()),
        })
    }
}

async fn run(call: &Call<'_>, settings: &Browser, order: Order) -> Outcome {
    let seconds = settings.timeout.as_secs();
    let lease = tokio::time::timeout(settings.timeout, call.tools.browser.lease(settings.idle)).await;
    let mut lease = lease.map_err(|_| "The browser is busy with another chat.")?;
    let is_outdated = |running: &mut Chromium| {
        running.is_gone || running.source.0 != settings.place || running.source.1 != call.settings.web.allow_hosts
    };
    let stops = matches!(order.action, Action::Stop);
    keep_alive::shut_down(lease.held.take_if(|running| stops || is_outdated(running))).await;
    if stops {
        return Ok("The browser is stopped.".to_owned());
    }
    let held = &mut *lease.held;
    let prepare = async {
        let chromium = match held.take() {
            Some(running) => held.insert(running),
            None => held.insert(Chromium::start(call, &settings.place).await?),
        };
        if let Some(id) = &order.tab {
            chromium.focus(id).await?;
        }
        let is_input = matches!(
            order.action,
            Action::Type { .. } | Action::Select { .. } | Action::Point { .. } | Action::Press(_)
        );
        Ok::<_, Failure>(if is_input { Some(chromium.location().await?.0) } else { None })
    };
    if let Ok(page) = tokio::time::timeout(settings.timeout, prepare).await {
        if let Some(page) = page? {
            let url = Url::parse(&page).ok_or("This tab shows no web page.")?;
            approve_input(call, &url, &order.action).await?;
            approve_acting(call, held.as_ref().ok_or(NO_TAB)?, &url, &order.action).await?;
        }
        let chromium = held.as_mut().ok_or(NO_TAB)?;
        if let Ok(outcome) = tokio::time::timeout(settings.timeout, act(call, chromium, &order)).await {
            return outcome;
        }
    }
    keep_alive::shut_down(held.take()).await;
    Err(Failure::TimedOut(format!("The browser did not answer in {seconds} s. The next call starts afresh.")))
}

/// A page can send on whatever text it is handed, so that counts as sending a body. A click or a key is a choice.
async fn approve_input(call: &Call<'_>, url: &Url, action: &Action) -> Result<(), Failure> {
    let exact = format!("{} {}", call.name, call.arguments);
    let mut passage = match action {
        Action::Type { text, .. } => Passage::to(call, url, Load::Data, &exact, text)?,
        Action::Select { options, .. } => Passage::to(call, url, Load::Data, &exact, &options.join("\n"))?,
        _ => Passage::on_page(call, url, &exact)?,
    };
    passage.approval.take_if(|_| !call.policy.is_free(call.name));
    passage.obtain(call).await
}

/// Where the browser may be logged in, a button or a link acts for the owner.
async fn approve_acting(call: &Call<'_>, chromium: &Chromium, url: &Url, action: &Action) -> Result<(), Failure> {
    let refs = &chromium.tab.as_ref().ok_or(NO_TAB)?.refs;
    let control = match action {
        Action::Point { element, click: true } => refs.get(element).cloned(),
        Action::Press((key @ ("Enter" | "Delete"), ..)) => Some(format!("the key {key}")),
        _ => None,
    };
    match control.and_then(|control| acting(call, &chromium.source.0, url, &control)) {
        Some(approval) if call.policy.is_free(call.name) => approval.obtain(&**call.host).await,
        _ => Ok(()),
    }
}

/// Our own browser can be logged in only where it was let type.
fn acting(call: &Call, place: &BrowserPlace, url: &Url, control: &str) -> Option<Approval> {
    let host = &url.target.host;
    let may_be_logged_in = matches!(place, BrowserPlace::Remote(_)) || call.provenance().was_sent_to(host);
    if !may_be_logged_in || call.settings.web.allow_hosts.iter().any(|rule| rule.matches(host, url.target.port)) {
        return None;
    }
    let is_it = |named: &Url| named.target.host.trim_start_matches("www.") == host.trim_start_matches("www.");
    let is_named = |said: &str| addresses(said, Spelling::Loose).iter().any(is_it);
    let wording = Wording::new(&format!("May I press this at {host}, where I may be logged in?"), control);
    outside::approval(call, &format!("the browser at {host}"), wording, &is_named)
}

async fn act(call: &Call<'_>, chromium: &mut Chromium, order: &Order) -> Outcome {
    let room = call.room.saturating_sub(untrusted::OVERHEAD);
    chromium.accepts = order.accept;
    match (&order.action, &chromium.tab) {
        (Action::Open(_), _) | (Action::Navigate(_), None) => chromium.new_tab().await?,
        (Action::Tabs, _) | (_, Some(_)) => {}
        (_, None) => return Err(NO_TAB.into()),
    }
    match &order.action {
        Action::Open(url) | Action::Navigate(url) => chromium.navigate(url).await?,
        Action::Snapshot | Action::Stop => return show(chromium, order).await,
        Action::Point { element, click } => chromium.point(*element, *click).await?,
        Action::Type { element, text, submit } => {
            chromium.fill(*element, text).await?;
            if *submit {
                chromium.press(KEYS[0]).await?;
            }
        }
        Action::Select { element, options } => chromium.choose(*element, options).await?,
        Action::Press(key) => chromium.press(*key).await?,
        Action::Wait(time) => chromium.pause(*time).await?,
        Action::Screenshot { whole } => {
            return media::capture(call, "image/jpeg", &chromium.screenshot(*whole).await?).await;
        }
        Action::Tabs => return Ok(untrusted::wrap(&chromium.tabs().await?, room)),
        Action::Close => {
            chromium.close_tab().await?;
            return Ok(untrusted::wrap(&chromium.tabs().await?, room));
        }
    }
    chromium.settle().await?;
    show(chromium, order).await
}

async fn show(chromium: &mut Chromium, order: &Order) -> Outcome {
    let mut window = Window::new(order.span);
    chromium.snapshot(order.usable_only, &mut window).await?;
    let ((url, title), (outline, next)) = (chromium.location().await?, window.finish());
    let notes: String = chromium.notes.drain(..).map(|note| note + "\n").collect();
    let page = untrusted::wrap(&format!("URL: {url}\nTitle: {title}\n{notes}\n{outline}"), usize::MAX);
    Ok(page
        + &next.map(|next| format!("\n[There is more. To go on, snapshot with offset={next}.]")).unwrap_or_default())
}
