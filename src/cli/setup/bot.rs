//! Connecting a Telegram bot, and settling who owns it.

use super::{Setup, ask, ask_secret, put, quoted};
use crate::channel::telegram::Telegram;
use crate::cli::{Failure, terminal};
use crate::config::Secret;
use crate::config::channels::telegram::TOKEN_VARIABLE;
use crate::types::ChannelId;

const GROUPS: &str = "To use the bot in a group, add it and send /start there; it asks you whether to work \
    there. Telegram's privacy mode lets a bot see only commands and replies to it. To have it see mentions and \
    follow the talk, make it an admin of the group, or send /setprivacy to @BotFather and choose Disable before \
    you add it.";

pub struct Bot {
    token: Secret,
    api_root: Option<String>,
    /// Known once the token has been tried.
    username: Option<String>,
    owners: Vec<String>,
    claim_phrase: Option<String>,
}

impl Bot {
    pub fn to_toml(&self) -> String {
        let mut text = String::from("\n[telegram]\n");
        put(&mut text, "token", Some(self.token.expose()));
        put(&mut text, "api_root", self.api_root.as_deref());
        put(&mut text, "claim_phrase", self.claim_phrase.as_deref());
        let owners: Vec<String> = self.owners.iter().map(|owner| quoted(owner)).collect();
        format!("{text}allow_from = [{}]\n", owners.join(", "))
    }

    pub fn next_steps(&self) -> String {
        let then = match (&self.claim_phrase, &self.username) {
            (Some(phrase), Some(username)) => {
                format!(
                    "open this link and press Start to become the owner:\n\n  https://t.me/{username}?start={phrase}\n"
                )
            }
            (Some(phrase), None) => format!("send the bot this phrase to become the owner:\n\n  {phrase}\n"),
            (None, Some(username)) => format!("write to https://t.me/{username}"),
            (None, None) => "write to the bot.".into(),
        };
        format!("{GROUPS}\n\nStart the gateway with `peaclaw run` (or its service), then {then}")
    }
}

pub fn choose(setup: &Setup) -> Result<Option<Bot>, Failure> {
    let from_environment = || std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.trim().is_empty());
    let mut given = setup.args.telegram_token.clone().or_else(from_environment);
    if given.is_none() && !setup.asking && !setup.args.owner.is_empty() {
        return Err(Failure::usage("--owner needs --telegram-token"));
    }
    let mut bot = loop {
        let token = match given.take() {
            Some(token) => token,
            None if !setup.asking || setup.args.channel.is_some() => return Ok(None),
            None => {
                terminal::say(
                    "\nTo chat in Telegram, send /newbot to https://t.me/BotFather, which gives you a token.",
                )?;
                ask_secret("Bot token, or Enter to skip (not shown): ")?
            }
        };
        if token.is_empty() {
            return Ok(None);
        }
        match connect(setup, &token) {
            Ok(bot) => break bot,
            Err(why) => setup.complain(why)?,
        }
    };
    if let Some(username) = &bot.username {
        terminal::say(&format!("The bot is @{username}."))?;
    }
    bot.owners.clone_from(&setup.args.owner);
    loop {
        if setup.asking && bot.owners.is_empty() {
            let ids = ask("Your numeric Telegram id, or Enter to get a link instead: ")?;
            bot.owners = ids.split([',', ' ']).filter(|id| !id.is_empty()).map(str::to_owned).collect();
        }
        let Err(why) = setup.parse(&bot.to_toml()) else { break };
        setup.complain(why)?;
        bot.owners.clear();
    }
    bot.claim_phrase = bot.owners.is_empty().then(claim_phrase).transpose()?;
    Ok(Some(bot))
}

fn connect(setup: &Setup, token: &str) -> Result<Bot, Failure> {
    let api_root = setup.args.telegram_api_root.clone();
    let mut bot = Bot { token: Secret::new(token), api_root, username: None, owners: Vec::new(), claim_phrase: None };
    let settings = setup.parse(&bot.to_toml())?;
    let checked = settings.bots().next().filter(|_| !setup.args.no_check);
    bot.username = checked
        .map(|checked| Telegram::new(ChannelId::Telegram, checked, setup.client.clone(), Vec::new()).name())
        .transpose()?;
    Ok(bot)
}

/// 128 random bits, in characters that a `start` link may hold.
fn claim_phrase() -> Result<String, Failure> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| format!("cannot get random numbers: {error}"))?;
    Ok(format!("{:032x}", u128::from_be_bytes(bytes)))
}
