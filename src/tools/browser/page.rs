//! What can be done with tabs and with the page in one.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::devtools::{Chromium, Frame, Tab};
use super::snapshot;
use crate::tools::Failure;
use crate::tools::web::{Url, Window};
use crate::types::text;

/// Opening one more closes the oldest of ours.
const MOST_TABS: usize = 6;
const MOST_FRAMES: usize = 8;
const TALLEST_PICTURE: f64 = 8000.0;
const SHORT_ID: usize = 8;

/// The keys that type no text of the model's, each with its code and what it enters.
pub const KEYS: [(&str, u8, &str); 13] = [
    ("Enter", 13, "\r"),
    ("Tab", 9, ""),
    ("Escape", 27, ""),
    ("Backspace", 8, ""),
    ("Delete", 46, ""),
    ("PageUp", 33, ""),
    ("PageDown", 34, ""),
    ("End", 35, ""),
    ("Home", 36, ""),
    ("ArrowLeft", 37, ""),
    ("ArrowUp", 38, ""),
    ("ArrowRight", 39, ""),
    ("ArrowDown", 40, ""),
];

/// Each gets the element as `this`, and returns a complaint or nothing. Dates and colours cannot be typed.
const PREPARE_FIELD: &str = "function (text) {
    if (this.disabled || this.readOnly) return 'That field cannot be changed.';
    if (/^(date|time|month|week|color|range)/.test(this.type)) {
        Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, 'value').set.call(this, text);
        for (const name of ['input', 'change']) this.dispatchEvent(new Event(name, {bubbles: true}));
        return this.value == text ? undefined : 'That field wants another form, such as 2030-12-31 or 23:59.';
    }
    if (this.isContentEditable) getSelection().selectAllChildren(this);
    else if (this.select && !/^(checkbox|radio|submit|button|file)$/.test(this.type)) this.select();
    else return 'That is not a field for text.';
    return true;
}";
const CHOOSE: &str = "function (wanted) {
    if (!this.options) return 'That is not a plain list. Click it, and then its option.';
    const options = [...this.options];
    const chosen = wanted.map(name => options.find(option => option.label.trim() == name || option.value == name));
    if (chosen.includes(undefined)) return 'The list has no such option.';
    for (const option of options) option.selected = chosen.includes(option);
    for (const name of ['input', 'change']) this.dispatchEvent(new Event(name, {bubbles: true}));
}";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Targets {
    target_infos: Vec<TargetInfo>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct AboutTarget {
    target_info: TargetInfo,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TargetInfo {
    target_id: String,
    r#type: String,
    title: String,
    url: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attached {
    session_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Navigated {
    error_text: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Frames {
    frame_tree: FrameTree,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FrameTree {
    frame: Frame,
    child_frames: Vec<FrameTree>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metrics {
    css_content_size: Size,
}

#[derive(Default, Deserialize)]
struct Size {
    width: f64,
    height: f64,
}

#[derive(Default, Deserialize)]
struct Picture {
    data: String,
}

#[derive(Default, Deserialize)]
struct Quads {
    /// Each has the x and y of four corners.
    quads: Vec<[f64; 8]>,
}

/// The answer both to resolving an element and to calling a function on it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Evaluated {
    #[serde(alias = "object")]
    result: RemoteObject,
    exception_details: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RemoteObject {
    object_id: String,
    value: Value,
}

impl Chromium {
    /// An answer that cannot be read, as when a page has put half a character into it, counts as an empty one.
    async fn query<T: Default + DeserializeOwned>(&mut self, method: &str, parameters: Value) -> Result<T, Failure> {
        Ok(serde_json::from_str(&self.command(method, parameters).await?).unwrap_or_default())
    }

    async fn pages(&mut self) -> Result<Vec<TargetInfo>, Failure> {
        let all: Targets = self.query("Target.getTargets", json!({})).await?;
        Ok(all.target_infos.into_iter().filter(|info| info.r#type == "page").collect())
    }

    pub async fn tabs(&mut self) -> Result<String, Failure> {
        let mut list = String::new();
        for page in self.pages().await?.iter().filter(|page| page.url != "about:blank") {
            let here = self.tab.as_ref().is_some_and(|tab| page.target_id == tab.id);
            let id = text::head(&page.target_id, SHORT_ID);
            let mark = if here { " (current)" } else { "" };
            writeln!(list, "{id}{mark} {} {}", short(&page.title), short(&page.url)).ok();
        }
        Ok(if list.is_empty() { "No tabs are open.".to_owned() } else { list })
    }

    /// Makes the tab whose id begins like this the current one.
    pub async fn focus(&mut self, id: &str) -> Result<(), Failure> {
        let id = id.to_ascii_uppercase();
        if self.tab.as_ref().is_some_and(|tab| tab.id.starts_with(&id)) {
            return Ok(());
        }
        let mut ids = self.pages().await?.into_iter().map(|page| page.target_id);
        let id = ids.find(|whole| whole.starts_with(&id)).ok_or("There is no such tab. `tabs` lists them.")?;
        if let Some(earlier) = self.tab.take() {
            self.command("Target.detachFromTarget", json!({"sessionId": earlier.session})).await.ok();
        }
        let attached: Attached = self.query("Target.attachToTarget", json!({"targetId": id, "flatten": true})).await?;
        self.tab = Some(Tab { id, session: attached.session_id, refs: BTreeMap::new(), is_loading: false });
        self.command("Page.enable", json!({})).await?;
        self.command("Page.bringToFront", json!({})).await.map(drop)
    }

    pub async fn new_tab(&mut self) -> Result<(), Failure> {
        if self.opened.len() >= MOST_TABS {
            let oldest = self.opened.remove(0);
            self.command("Target.closeTarget", json!({"targetId": oldest})).await.ok();
        }
        let id = self.query::<TargetInfo>("Target.createTarget", json!({"url": "about:blank"})).await?.target_id;
        self.opened.push(id.clone());
        self.focus(&id).await
    }

    pub async fn close_tab(&mut self) -> Result<(), Failure> {
        let id = self.tab.take().ok_or(NO_TAB)?.id;
        self.opened.retain(|other| *other != id);
        self.command("Target.closeTarget", json!({"targetId": id})).await?;
        self.settle().await
    }

    pub async fn navigate(&mut self, url: &Url) -> Result<(), Failure> {
        self.passage.approve(&url.target);
        match self.query::<Navigated>("Page.navigate", json!({"url": url.to_string()})).await?.error_text.as_str() {
            "" => Ok(()),
            why => Err(format!("The page did not load: {}.", text::line(why, 100)).into()),
        }
    }

    /// The current tab's address and title.
    pub async fn location(&mut self) -> Result<(String, String), Failure> {
        let id = self.tab.as_ref().ok_or(NO_TAB)?.id.clone();
        let about = self.query::<AboutTarget>("Target.getTargetInfo", json!({"targetId": id})).await?.target_info;
        Ok((short(&about.url), short(&about.title)))
    }

    pub async fn snapshot(&mut self, usable_only: bool, window: &mut Window) -> Result<(), Failure> {
        let frames: Frames = self.query("Page.getFrameTree", json!({})).await?;
        let (mut waiting, mut count) = (vec![&frames.frame_tree], 0);
        while let Some(FrameTree { frame, child_frames }) =
            waiting.pop().filter(|_| count < MOST_FRAMES && !window.is_full())
        {
            waiting.extend(child_frames.iter().rev());
            let tree = self.command("Accessibility.getFullAXTree", json!({"frameId": frame.id})).await;
            // An inner frame may have gone meanwhile.
            let tree = if count == 0 { tree? } else { tree.unwrap_or_default() };
            if count > 0 {
                window.push(&format!("\nIn a frame, {}:\n", text::line(&frame.url, 80)));
            }
            snapshot::outline(&tree, usable_only, window, &mut self.tab.as_mut().ok_or(NO_TAB)?.refs);
            count += 1;
        }
        Ok(())
    }

    /// A JPEG, in base64.
    pub async fn screenshot(&mut self, whole: bool) -> Result<String, Failure> {
        let mut request = json!({"format": "jpeg", "quality": 75, "captureBeyondViewport": whole});
        if whole {
            let size = self.query::<Metrics>("Page.getLayoutMetrics", json!({})).await?.css_content_size;
            let [width, height] = [size.width, size.height].map(|side| side.clamp(1.0, TALLEST_PICTURE));
            request["clip"] = json!({"x": 0, "y": 0, "width": width, "height": height, "scale": 1});
        }
        Ok(self.query::<Picture>("Page.captureScreenshot", request).await?.data)
    }

    /// Moves the mouse to the element's middle, and perhaps presses its button.
    pub async fn point(&mut self, element: u64, click: bool) -> Result<(), Failure> {
        let node = self.node(element)?;
        self.command("DOM.scrollIntoViewIfNeeded", node.clone()).await?;
        let Quads { quads } = self.query("DOM.getContentQuads", node).await?;
        let corners = quads.first().ok_or("That element is not on show.")?;
        let [x, y] = [0, 1].map(|axis| f64::midpoint(corners[axis], corners[axis + 4]));
        self.command("Input.dispatchMouseEvent", json!({"type": "mouseMoved", "x": x, "y": y})).await?;
        for kind in ["mousePressed", "mouseReleased"].into_iter().filter(|_| click) {
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.command("Input.dispatchMouseEvent", event).await?;
        }
        Ok(())
    }

    /// Replaces what the field holds.
    pub async fn fill(&mut self, element: u64, text: &str) -> Result<(), Failure> {
        self.command("DOM.focus", self.node(element)?).await?;
        if self.apply(element, PREPARE_FIELD, json!(text)).await? == true {
            self.command("Input.insertText", json!({"text": text})).await?;
        }
        Ok(())
    }

    pub async fn choose(&mut self, element: u64, options: &[String]) -> Result<(), Failure> {
        self.apply(element, CHOOSE, json!(options)).await.map(drop)
    }

    pub async fn press(&mut self, (key, code, text): (&str, u8, &str)) -> Result<(), Failure> {
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            let event = json!({"type": kind, "key": key, "code": key, "windowsVirtualKeyCode": code, "text": text});
            self.command("Input.dispatchKeyEvent", event).await?;
        }
        Ok(())
    }

    fn node(&self, element: u64) -> Result<Value, Failure> {
        let known = self.tab.as_ref().ok_or(NO_TAB)?.refs.contains_key(&element);
        Ok(known.then(|| json!({"backendNodeId": element})).ok_or("That ref is not on this page. Take a snapshot.")?)
    }

    async fn apply(&mut self, element: u64, function: &str, argument: Value) -> Result<Value, Failure> {
        let object: Evaluated = self.query("DOM.resolveNode", self.node(element)?).await?;
        let call = json!({"objectId": object.result.object_id, "functionDeclaration": function, "arguments": [{"value": argument}]});
        let answer: Evaluated = self.query("Runtime.callFunctionOn", call).await?;
        match &answer.result.value {
            _ if answer.exception_details.is_some() => Err("The page would not have that.".into()),
            Value::String(complaint) => Err(text::line(complaint, 100).into()),
            value => Ok(value.clone()),
        }
    }
}

pub const NO_TAB: &str = "No tab is current. Use `open` with a url, or `focus` with a targetId.";

fn short(text: &str) -> String {
    text::line(text, 300)
}
