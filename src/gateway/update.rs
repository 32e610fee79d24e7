//! `/update`: downloads in the background, so that the assistant keeps answering.

use super::Mode;
use super::commands::{Invocation, Reply};
use crate::appliance::{self, Device, Origin};
use crate::host::task;
use crate::net::{Cancel, Client};

pub fn update(Invocation { gateway, caller, arguments, change }: Invocation) -> Reply {
    if gateway.mode != Mode::Service {
        return Err("The gateway is not running. Use `peaclaw update`.".to_owned());
    }
    // The trial would fail.
    gateway.needs_store("update")?;
    let settings = gateway.settings();
    let origin = Origin::new(Some(arguments).filter(|named| !named.is_empty()).or(settings.update.url.as_deref()))?;
    let (gateway, sender, to) = (gateway.clone(), &caller.sender.id, caller.address.clone());
    tracing::info!(audit = "update", sender, "an owner asked for an update");
    change.then(async move {
        let cancel = Cancel::default();
        let _cancel_at_exit = cancel.on_drop();
        let submit = move || appliance::submit(&Device::new(), &origin, &Client::new(), &cancel);
        let outcome = task::blocking(submit).await.unwrap_or(Err(appliance::UpdateError::NoAnswer));
        gateway.say(&to, appliance::describe_update(&outcome));
    });
    Ok("Fetching the update. This can take several minutes.".to_owned())
}
