//! A page's accessibility tree as an outline, with a reference for each element that can be used.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::tools::web::{Window, is_one_of};
use crate::types::{redact, text};

const USABLE: &str = "button link textbox searchbox combobox listbox checkbox radio switch slider spinbutton tab \
    menuitem menuitemcheckbox menuitemradio option treeitem DisclosureTriangle Date DateTime InputTime";
/// These only hold or style other things.
const SILENT: &str = "RootWebArea generic none paragraph LabelText MenuListPopup rowgroup strong emphasis code \
    LayoutTable LayoutTableRow LayoutTableCell";
const UNREAD: &str = "InlineTextBox LineBreak ListMarker";
const STATES: &str = "checked pressed selected expanded disabled required";
const DEEPEST: usize = 12;

#[derive(Deserialize)]
struct Tree<'a> {
    #[serde(borrow)]
    nodes: Vec<Node<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Node<'a> {
    node_id: &'a str,
    ignored: bool,
    #[serde(borrow)]
    role: Said<'a>,
    #[serde(borrow)]
    name: Said<'a>,
    #[serde(borrow)]
    value: Said<'a>,
    #[serde(borrow)]
    properties: Vec<Property<'a>>,
    #[serde(borrow)]
    child_ids: Vec<&'a str>,
    #[serde(rename = "backendDOMNodeId")]
    element: Option<u64>,
}

#[derive(Deserialize)]
struct Property<'a> {
    name: &'a str,
    #[serde(borrow)]
    value: Said<'a>,
}

/// Left as JSON until it is shown: it may be of any type, or hold half of a character.
#[derive(Default, Deserialize)]
struct Said<'a> {
    #[serde(borrow)]
    value: Option<&'a RawValue>,
}

impl Said<'_> {
    fn text(&self) -> String {
        let json = self.value.map_or("", RawValue::get);
        serde_json::from_str(json).unwrap_or_else(|_| json.to_owned())
    }
}

/// Writes one frame's tree. With `usable_only`, the page's prose is left out.
pub fn outline(json: &str, usable_only: bool, window: &mut Window, refs: &mut BTreeMap<u64, String>) {
    let nodes = serde_json::from_str::<Tree>(json).map(|tree| tree.nodes).unwrap_or_default();
    // Each is taken out when it is visited, so no tree can lead in a circle.
    let mut unvisited: BTreeMap<&str, &Node> = nodes.iter().map(|node| (node.node_id, node)).collect();
    // With its depth, and the nearest node above it that has a line.
    let mut stack: Vec<(&str, usize, Option<&Node>)> =
        nodes.iter().take(1).map(|root| (root.node_id, 0, None)).collect();
    while let Some((id, mut depth, mut above)) = stack.pop().filter(|_| !window.is_full()) {
        let Some(node) = unvisited.remove(id) else { continue };
        let role = node.role.text();
        if is_one_of(&role, UNREAD) {
            continue;
        }
        let element = node.element.filter(|_| node.is_usable(&role));
        let wanted = element.is_some() || !usable_only && !is_one_of(&role, SILENT);
        if let Some(line) = node.line(&role, element, above).filter(|_| wanted && !node.ignored) {
            window.push(&format!("{}- {line}\n", "  ".repeat(depth.min(DEEPEST))));
            refs.extend(element.map(|element| (element, text::line(line.split(" [").next().unwrap_or_default(), 120))));
            (depth, above) = (depth + 1, Some(node));
        }
        stack.extend(node.child_ids.iter().rev().map(|child| (*child, depth, above)));
    }
}

impl Node<'_> {
    fn is_usable(&self, role: &str) -> bool {
        let focusable = self.properties.iter().any(|property| property.name == "focusable");
        is_one_of(role, USABLE) || focusable && role != "RootWebArea"
    }

    fn line(&self, role: &str, element: Option<u64>, above: Option<&Node>) -> Option<String> {
        let short = |said: &Said, most| text::line(&redact::scrub_known(&said.text()), most);
        if role == "StaticText" {
            let words = short(&self.name, 4000);
            let is_said = |node: &Node| [&node.name, &node.value].iter().any(|said| short(said, 300).contains(&words));
            return (!words.is_empty() && !above.is_some_and(is_said)).then_some(words);
        }
        let mut line = role.to_owned();
        for (label, said) in [(" ", &self.name), (" value=", &self.value)] {
            let words = short(said, 300);
            if !words.is_empty() {
                write!(line, "{label}\"{words}\"").ok();
            }
        }
        for state in
            self.properties.iter().filter(|state| is_one_of(state.name, STATES) && state.value.text() == "true")
        {
            write!(line, " [{}]", state.name).ok();
        }
        Some(line + &element.map(|element| format!(" [ref=e{element}]")).unwrap_or_default())
    }
}
