//! `/doctor`, and the gateway's share of `peaclaw doctor`.

use super::commands::{Invocation, Reply};
use super::{Gateway, Mode};
use crate::host::task;
use crate::maintenance::doctor::{Diagnosis, Inside};
use crate::types::ChannelId;

pub fn command(Invocation { gateway, caller, change, .. }: Invocation) -> Reply {
    if caller.address.channel == ChannelId::Terminal {
        return Err("In a terminal, run `peaclaw doctor`.".to_owned());
    }
    let (gateway, to) = (gateway.clone(), caller.address.clone());
    change.then(async move {
        let found = gateway.diagnose().await.map(|mut found| {
            found.modes(&gateway.settings(), false);
            found.to_string()
        });
        let (Ok(text) | Err(text)) = found;
        gateway.say(&to, text);
    });
    Ok("Checking.".to_owned())
}

impl Gateway {
    pub(super) async fn diagnose(&self) -> Result<Diagnosis, String> {
        let (settings, backups) = ((*self.settings()).clone(), self.backup_history());
        let inside = Inside {
            running: self.mode == Mode::Service,
            settings_problem: self.settings_problem.borrow().clone(),
            store_problem: self.store.problem(),
            unreadable: self.store.unreadable(),
            sandbox: self.sandbox_report(),
            owners: self.owners().len(),
            channels: self
                .links
                .borrow()
                .iter()
                .map(|(id, link)| (id.to_string(), link.problem.borrow().clone()))
                .collect(),
            backup_made: backups.made,
            backup_problem: backups.problem,
        };
        task::blocking(move || Diagnosis::of(&settings, inside)).await.map_err(|error| error.to_string())
    }
}
