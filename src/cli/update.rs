//! `peaclaw update`: hands a bundle to the image's installer.

use super::{Failure, terminal};
use crate::appliance::{self, Device, Origin};
use crate::config::Source;
use crate::net::{Cancel, Client};

#[derive(clap::Args)]
pub struct Args {
    /// A bundle's file or address [default: url under [update] in the settings]
    bundle: Option<String>,
}

pub fn run(source: &Source, Args { bundle }: Args) -> Result<(), Failure> {
    // A named bundle needs no settings, so broken ones cannot stand in its way.
    let bundle = match bundle {
        Some(bundle) => Some(bundle),
        None => source.load_or_last_good()?.0.update.url,
    };
    let origin = Origin::new(bundle.as_deref())?;
    let outcome = appliance::submit(&Device::new(), &origin, &Client::new(), &Cancel::default());
    let news = appliance::describe_update(&outcome);
    if outcome.is_ok() { terminal::say(&news) } else { Err(news.into()) }
}
