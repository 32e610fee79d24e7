//! `[webhooks.NAME]` as a channel that only sends, so that a post has the outbox's durability and retries.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;

use crate::channel::{Batch, Buttons, Channel, Fault, Post, Segment, Traits};
use crate::config::OutgoingWebhook;
use crate::gateway::message::plain_text;
use crate::net::{Cancel, Client, Method, Request};
use crate::types::{Act, Address};

const PATIENCE: Duration = Duration::from_secs(20);

pub struct OutgoingWebhooks(pub BTreeMap<String, OutgoingWebhook>);

impl Channel for OutgoingWebhooks {
    fn traits(&self) -> Traits {
        // A program reads it, so nothing is spelled out.
        Traits { buttons: Buttons::Native, slash: true, ..Traits::default() }
    }

    fn check(&self) -> Result<String, Fault> {
        Err(text_only())
    }

    fn split(&self, message: &[Segment]) -> Vec<String> {
        vec![plain_text(message)]
    }

    fn send(&self, to: &Address, post: &Post) -> Result<Option<String>, Fault> {
        let name = &to.chat;
        let webhook =
            self.0.get(name).ok_or_else(|| Fault::Refused(format!("the settings have no [webhooks.{name}]")))?;
        if !matches!(post.act, Act::Say { .. }) {
            return Err(text_only());
        }
        let bearer = webhook.token.as_ref().map(|token| format!("Bearer {}", token.expose()));
        let mut headers = vec![("content-type", "application/json")];
        headers.extend(bearer.as_deref().map(|bearer| ("authorization", bearer)));
        let (url, body) = (webhook.url.expose(), json!({ "text": post.text }).to_string());
        let request =
            Request { method: Method::Post, url, headers: &headers, body: body.as_bytes(), silence: PATIENCE };
        match Client::new().send(&request, &Cancel::default()).map(|response| response.status) {
            Ok(200..300) => Ok(None),
            Ok(status @ (429 | 502..=504)) => Err(Fault::Unavailable(format!("the webhook {name} answered {status}"))),
            Ok(status) => Err(Fault::Refused(format!("the webhook {name} answered {status}"))),
            Err(error) if error.maybe_sent() => Err(Fault::Doubtful(error.to_string())),
            Err(error) if error.is_lasting() => Err(Fault::Refused(error.to_string())),
            Err(error) => Err(Fault::Unavailable(error.to_string())),
        }
    }

    fn typing(&self, _: &Address) -> Result<(), Fault> {
        Ok(())
    }

    fn receive(&self, _: Option<&str>) -> Result<Batch, Fault> {
        Err(text_only())
    }

    fn download(&self, _: &str, _: &Cancel) -> Result<Box<dyn std::io::Read>, Fault> {
        Err(text_only())
    }

    fn close(&self) {}

    fn acknowledge(&self, _: &str) {}
}

fn text_only() -> Fault {
    Fault::Refused("a webhook can only be sent text".to_owned())
}
