//! `/update`: downloads in the background, so that the assistant keeps answering.

use super::Mode;
use super::change::Change;
use super::commands::{Invocation, Reply};
use crate::care::appliance::{self, Device, Origin};
use crate::host::task;
use crate::net::{Cancel, Client};

pub fn update(Invocation { gateway, caller, arguments, .. }: Invocation) -> Reply {
    if gateway.mode != Mode::Service {
        return Err("The gateway is not running. Use `peaclaw update`.".to_owned());
    }
    // The trial would fail, and this message, which cannot be marked as handled, would then start it again.
    if let Some(why) = gateway.store.problem() {
        return Err(format!("I cannot update while I cannot save anything, because {why}."));
    }
    let settings = gateway.settings();
    let origin = Origin::new(Some(arguments).filter(|named| !named.is_empty()).or(settings.update.url.as_deref()))?;
    let (gateway, sender, to) = (gateway.clone(), &caller.sender.id, caller.address.clone());
    tracing::info!(audit = "update", sender, "an owner asked for an update");
    tokio::task::spawn_local(async move {
        let cancel = Cancel::default();
        let _cancel_at_exit = cancel.on_drop();
        let submit = move || appliance::submit(&Device::new(), &origin, &Client::new(), &cancel);
        let outcome = task::blocking(submit).await.unwrap_or_else(|error| Err(error.to_string()));
        let (Ok(news) | Err(news)) = outcome;
        let mut change = Change::default();
        change.say(&to, news);
        gateway.commit_or_owe(change);
    });
    Ok("Fetching the update. This can take several minutes.".to_owned())
}
