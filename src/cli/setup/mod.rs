//! `peaclaw setup`: finds a model and a bot, tries both, and writes the settings file.

mod bot;
mod model;
mod service;

use std::fmt::Write as _;
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::{Failure, terminal};
use crate::config::{Settings, Source, quoted};
use crate::host::disk;
use crate::host::identity;
use crate::net;
use crate::types::redact;

#[derive(clap::Args, Default)]
pub struct Args {
    /// provider/model, or a provider alone [default: found from a key in the environment, or a local server]
    #[arg(long)]
    model: Option<String>,
    /// The provider's key [default: from its usual variable, which other users cannot see as they can a flag]
    #[arg(long, value_name = "KEY")]
    api_key: Option<String>,
    /// For an Anthropic key that belongs to no one workspace: the ID that starts with wrkspc_
    #[arg(long, value_name = "ID")]
    workspace_id: Option<String>,
    /// The address of a server of your own, such as http://192.168.1.20:8080/v1
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// What that server speaks: openai (the default) or anthropic
    #[arg(long, requires = "base_url")]
    api: Option<String>,
    /// The bot's token, from @BotFather [default: $TELEGRAM_BOT_TOKEN]
    #[arg(long, value_name = "TOKEN")]
    telegram_token: Option<String>,
    /// A Bot API server of your own
    #[arg(long, value_name = "URL")]
    telegram_api_root: Option<String>,
    /// An owner's numeric Telegram id [default: print a link that makes its first user the owner]
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    owner: Vec<String>,
    /// Add a chat service other than Telegram, to the existing settings if there are any
    #[arg(long, value_name = "NAME")]
    channel: Option<String>,
    /// A key of that service's table, in place of a question. A list is written with commas
    #[arg(long, value_name = "KEY=VALUE", requires = "channel")]
    set: Vec<String>,
    /// Such as Europe/Berlin [default: the host's]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// Where conversations and the workspace are kept
    #[arg(long, value_name = "FOLDER")]
    state_dir: Option<PathBuf>,
    /// Ask nothing, as when there is no terminal
    #[arg(long, short)]
    yes: bool,
    /// Do not try the model or the bot
    #[arg(long)]
    no_check: bool,
    /// Replace existing settings, keeping a copy beside them
    #[arg(long)]
    force: bool,
}

const MOST_COPIES: u32 = 99;

struct Setup<'a> {
    source: &'a Source,
    args: Args,
    asking: bool,
    client: net::Client,
}

pub fn run(source: &Source, args: Args) -> Result<(), Failure> {
    let asking = terminal::is_interactive() && !args.yes;
    let setup = Setup { source, args, asking, client: net::Client::new() };
    let path = source.path();
    if setup.args.channel.is_some() && path.exists() && !setup.args.force {
        return service::add(&setup);
    }
    setup.confirm_replacing()?;
    let general = setup.general()?;
    let model = model::choose(&setup)?;
    let bot = bot::choose(&setup)?;
    let others = service::choose(&setup, bot.is_some())?;
    if model.is_none() && bot.is_none() && others.is_none() {
        return terminal::say("Nothing was written. Run `peaclaw setup` when you have a model.");
    }
    let next = match others {
        Some(_) => "Start the gateway with `peaclaw run` (or its service), then write to me in that app.",
        None => "`peaclaw chat` talks to the model.",
    };
    let tables = [model.as_ref().map(model::Choice::to_toml), bot.as_ref().map(bot::Bot::to_toml), others];
    let text = general + &tables.into_iter().flatten().collect::<String>();
    setup.parse(&text)?;
    if bot.is_none() && source.load().is_ok_and(|earlier| earlier.bots().next().is_some()) {
        terminal::note("peaclaw: no bot token was given, so these settings switch Telegram off.");
    }
    let copy = save(path, &text).map_err(Failure::cannot("write", path))?;
    terminal::say(&format!("Wrote {}.", path.display()))?;
    if let Some(copy) = copy {
        terminal::say(&format!("The earlier settings are in {}.", copy.display()))?;
    }
    terminal::say(&bot.map_or_else(|| next.into(), |bot| bot.next_steps()))
}

impl Setup<'_> {
    fn confirm_replacing(&self) -> Result<(), Failure> {
        let path = self.source.path();
        if self.args.force || !path.exists() {
            return Ok(());
        }
        let question = format!("{} exists. Replace it, keeping a copy? [y/N] ", path.display());
        if self.asking && ["y", "yes"].contains(&ask(&question)?.to_lowercase().as_str()) {
            return Ok(());
        }
        Err(format!("{} exists and was left alone; edit it, or use --force", path.display()).into())
    }

    /// The keys above the first table. Earlier ones carry over, so that the conversations are not left behind.
    fn general(&self) -> Result<String, Failure> {
        let defaults = self.parse("")?;
        let earlier = self.source.load_or_last_good().map_or_else(|_| defaults.clone(), |(earlier, _)| earlier);
        let given = self.args.state_dir.as_ref().map(std::path::absolute).transpose();
        let state_dir = given.map_err(|error| format!("--state-dir: {error}"))?.unwrap_or(earlier.state_dir);
        let zone = earlier.timezone.iana_name().filter(|zone| Some(*zone) != defaults.timezone.iana_name());

        let mut text = String::from("# peaclaw's settings. `peaclaw config check` tells you if an edit is wrong.\n");
        put(&mut text, "state_dir", (state_dir != defaults.state_dir).then(|| state_dir.to_string_lossy()).as_deref());
        put(&mut text, "timezone", self.args.timezone.as_deref().or(zone));
        self.parse(&text)?;
        Ok(text)
    }

    /// Every answer is judged by the loader, so what is written is sure to load.
    fn parse(&self, text: &str) -> Result<Settings, Failure> {
        Ok(self.source.parse(text).map_err(|error| error.without_places())?)
    }

    /// A person is told and tries again. A script fails.
    fn complain(&self, why: impl ToString) -> Result<(), Failure> {
        let why = why.to_string();
        if self.asking { terminal::say(&redact::scrub(&why)) } else { Err(nothing_written(&why)) }
    }
}

fn nothing_written(why: &str) -> Failure {
    format!("{why}\nNothing was written.").into()
}

fn ask(question: &str) -> Result<String, Failure> {
    terminal::prompt(question).ok_or_else(|| nothing_written("setup was cancelled"))
}

fn ask_secret(question: &str) -> Result<String, Failure> {
    terminal::prompt_secret(question).ok_or_else(|| nothing_written("setup was cancelled"))
}

fn put(text: &mut String, key: &str, value: Option<&str>) {
    if let Some(value) = value {
        writeln!(text, "{key} = {}", quoted(value)).ok();
    }
}

/// Returns where an earlier file was copied to.
pub(super) fn save(path: &Path, text: &str) -> io::Result<Option<PathBuf>> {
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let before = path.metadata().ok();
    // An earlier copy may be all that is left of the owner's own file.
    let numbered = (2..=MOST_COPIES).map(|number| format!("old.{number}"));
    let mut copies = ["old".to_owned()].into_iter().chain(numbered).map(|ending| path.with_added_extension(ending));
    let crowded = || io::Error::other("it has too many .old copies; delete some");
    let copy = before.as_ref().map(|_| copies.find(|copy| !copy.exists()).ok_or_else(crowded)).transpose()?;
    if let Some(copy) = &copy {
        disk::write(copy, disk::PRIVATE, &fs::read(path)?)?;
    }
    disk::write(path, disk::PRIVATE, text.as_bytes())?;
    // Under sudo, the file stays its user's.
    if let Some(before) = before.filter(|before| before.uid() != 0) {
        std::os::unix::fs::chown(path, Some(before.uid()), Some(before.gid())).ok();
    }
    // In the package's folder, root owns the file and the service reads it by its group.
    let written = path.metadata()?;
    if identity::service_user().is_some_and(|user| written.uid() == 0 && written.gid() == user.gid.as_raw()) {
        fs::set_permissions(path, Permissions::from_mode(0o640))?;
    }
    Ok(copy)
}
