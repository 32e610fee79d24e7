//! `peaclaw config check`: reads the settings as the gateway would, and starts nothing.

use serde_json::json;

use super::{Failure, terminal};
use crate::config::{Settings, Source};
use crate::types::ChannelId;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Read the settings and their secrets, and say what is wrong; exits with 78 if they are unusable
    #[command(alias = "validate")]
    Check {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub fn run(source: &Source, Args { verb: Verb::Check { json } }: Args) -> Result<(), Failure> {
    match source.load() {
        Ok(settings) if json => terminal::say(&to_json(&settings).to_string()),
        Ok(settings) => {
            settings.warnings.iter().for_each(|warning| terminal::note(&format!("warning: {warning}")));
            terminal::say(&summary(&settings))
        }
        Err(error) if json => {
            let report = json!({"ok": false, "file": error.file.to_string_lossy(), "problems": error.problems});
            terminal::say(&report.to_string())?;
            Err(Failure::said(Failure::UNUSABLE_SETTINGS))
        }
        Err(error) => Err(error.into()),
    }
}

fn summary(settings: &Settings) -> String {
    let verdict = match &settings.path {
        Some(path) => format!("{} is valid.", path.display()),
        None => "There is no settings file, so the defaults apply. `peaclaw setup` writes one.".into(),
    };
    let state = |account: &crate::config::Account| match account.owners.join(", ") {
        owners if owners.is_empty() => "on, with no owner named".to_owned(),
        owners => format!("on, owned by {owners}"),
    };
    let mut channels = format!("Telegram: {}", settings.account(ChannelId::Telegram).map_or("off".into(), state));
    for account in settings.channels.iter().filter(|account| account.bot().is_none()) {
        channels += &format!("\nChannel {}: {}", account.channel, state(account));
    }
    format!(
        "{verdict}\nModel: {}\n{channels}\nTime zone: {}\nState: {}",
        settings.agent.model.as_ref().map_or("none".into(), ToString::to_string),
        settings.timezone.iana_name().unwrap_or("the host's"),
        settings.state_dir.display(),
    )
}

fn to_json(settings: &Settings) -> serde_json::Value {
    json!({
        "ok": true,
        "file": settings.path.as_ref().map(|path| path.to_string_lossy()),
        "warnings": settings.warnings,
        "model": settings.agent.model.as_ref().map(ToString::to_string),
        "owners": settings.account(ChannelId::Telegram).map(|account| &account.owners),
        "channels": settings.channels.iter().map(|account| account.channel.to_string()).collect::<Vec<_>>(),
        "timezone": settings.timezone.iana_name(),
        "state_dir": settings.state_dir.to_string_lossy(),
    })
}
