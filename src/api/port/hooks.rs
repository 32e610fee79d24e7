//! `/hooks/wake`, `/hooks/agent` and mapped hooks. All that the caller wrote reaches the model marked as untrusted.

use serde_json::{Value, json};

use super::Port;
use super::http::Refusal;
use super::requests::{Chat, Hook};
use crate::gateway::HookCall;
use crate::tools::untrusted;
use crate::types::{MAIN_AGENT, text};

/// How much of a payload the model gets.
const PAYLOAD_BYTES: usize = 24_000;

pub fn call(port: &Port, name: &str, body: &[u8]) -> Result<Value, Refusal> {
    let id = text::random_code(12).to_lowercase();
    let heading = format!(
        "The webhook {name} was called. What is fenced comes from outside, and not from your owner. \
         Your answer goes to the owner's chat; answer NO_REPLY if there is nothing to tell."
    );
    let call = match (name, port.settings.mappings.get(name)) {
        (_, Some(mapping)) => HookCall {
            name: name.to_owned(),
            agent: mapping.agent.clone(),
            session: id.clone(),
            message: format!("{heading}\n{}", render(&mapping.message, body)),
            to: mapping.to.clone(),
            deliver: mapping.deliver,
        },
        ("wake" | "agent", None) => {
            let request: Hook = serde_json::from_slice(body)?;
            let (said, session) = match name {
                "wake" => (request.text.required("text")?, "wake"),
                _ => (request.message.required("message")?, id.as_str()),
            };
            let said = request.name.get().map(|title| format!("{title}: ")).unwrap_or_default() + said;
            let session = request.session_key.get().map_or(session, |key| key.trim_start_matches("hook:"));
            let to = request.to.and_then(|to| match to {
                Chat::Id(id) => Some(id.to_string()),
                Chat::Named(name) => name.get().map(str::to_owned),
            });
            if session.len() > 100
                || !session.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte))
            {
                return Err(Refusal::Invalid("`sessionKey` has up to 100 letters, digits and any of -_.:"));
            }
            if to.as_ref().is_some_and(|to| to.starts_with("webhook:")) {
                return Err(Refusal::Invalid("Only a hook in the settings can pass its answer on to a webhook."));
            }
            HookCall {
                name: name.to_owned(),
                agent: request.agent_id.get().unwrap_or(MAIN_AGENT).to_owned(),
                // Hooks may have different rights, so none shares a session with another.
                session: format!("{name}:{session}"),
                message: format!("{heading}\n{}", untrusted::wrap(&said, PAYLOAD_BYTES)),
                to,
                deliver: request.deliver != Some(false),
            }
        }
        _ => return Err(Refusal::NotFound("There is no such hook under [gateway.hooks].")),
    };
    port.gateway.accept_hook(call)?;
    Ok(json!({ "ok": true, "runId": id, "mode": "now" }))
}

/// Puts parts of the payload in place of each `{{a.b[0]}}`. A template with none is followed by all of it.
fn render(template: &str, body: &[u8]) -> String {
    let places = template.matches("{{").count();
    let payload = serde_json::from_slice::<Value>(body).ok().filter(|_| places > 0);
    let Some(payload) = payload else {
        return format!("{template}\n{}", untrusted::wrap(&String::from_utf8_lossy(body), PAYLOAD_BYTES));
    };
    let (mut rendered, mut rest) = (String::new(), template);
    while let Some((before, (path, after))) = rest.split_once("{{").and_then(|(a, b)| Some((a, b.split_once("}}")?))) {
        let steps = path.trim().split(['.', '[', ']']).filter(|step| !step.is_empty());
        let part = steps.fold(&payload, |part, step| match step.parse::<usize>() {
            Ok(index) if part.is_array() => &part[index],
            _ => &part[step],
        });
        let part = part.as_str().map_or_else(|| part.to_string(), str::to_owned);
        rendered.extend([before, &untrusted::wrap(&part, PAYLOAD_BYTES / places)]);
        rest = after;
    }
    rendered + rest
}
