//! `/wifi`, on the image. A network is kept only if its owner can still be reached.

use std::rc::Rc;
use std::time::Duration;

use super::commands::{Invocation, Reply};
use super::{Gateway, Mode};
use crate::appliance::{Order, Runner};
use crate::types::{Address, ChannelId, redact};

/// Long enough for a wrong password to fail and for the earlier network to be joined again.
const TRIAL: Duration = Duration::from_secs(180);
const USAGE: &str = "To add a network, send /wifi \"NAME\" PASSWORD. I delete the message.";

pub fn wifi(Invocation { gateway, caller, arguments, change }: Invocation) -> Reply {
    if gateway.mode != Mode::Service || caller.address.channel == ChannelId::Terminal {
        return Err("/wifi works only in a chat, where I can tell whether it cut you off.".to_owned());
    }
    gateway.needs_store("do that")?;
    let network = name_and_password(arguments).map(|(name, password)| (name.to_owned(), password.to_owned()));
    let (gateway, owner) = (gateway.clone(), caller.address.clone());
    change.then(async move {
        let news = talk_to_root(&gateway, &owner, network).await.unwrap_or_else(|why| format!("Wi-Fi: {why}."));
        gateway.say(&owner, news);
    });
    Ok(String::new())
}

async fn talk_to_root(gateway: &Rc<Gateway>, owner: &Address, network: Option<(String, String)>) -> Reply {
    let mut runner = Runner::connect().await.map_err(|_| "I manage it only on the peaclaw image")?;
    let Some((name, password)) = network else {
        return Ok(format!("{}\n{USAGE}", runner.order(&Order::ShowWifi).await?));
    };
    redact::learn(&password);
    gateway.say(owner, "Trying that network. I may be silent for a few minutes.".to_owned());
    super::wait_while(Duration::from_secs(3), || gateway.is_sending()).await;
    runner.order(&Order::TryWifi { name: name.clone(), password }).await?;
    let cut_off = |_| format!("I could not reach you with {name}, so I have forgotten it");
    gateway.reach(owner, TRIAL).await.map_err(cut_off)?;
    runner.order(&Order::KeepWifi).await?;
    Ok(format!("Kept. I use {name} whenever it is in range and takes that password, and else the earlier networks."))
}

fn name_and_password(arguments: &str) -> Option<(&str, &str)> {
    const QUOTES: [char; 4] = ['"', '“', '”', '„'];
    let (name, password) = match arguments.strip_prefix(QUOTES) {
        Some(rest) => rest.split_once(QUOTES)?,
        None => super::commands::first_word(arguments),
    };
    (!name.is_empty()).then_some((name, password.trim()))
}
