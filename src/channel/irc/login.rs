//! From a new connection to the server's welcome: capabilities, SASL and a free nick.

use base64::{Engine, engine::general_purpose::STANDARD};

use super::line::Line;
use super::session::Session;
use crate::channel::Fault;
use crate::types::text;

const CAPABILITIES: [&str; 5] = ["account-tag", "account-notify", "batch", "message-tags", "sasl"];
const SASL_CHUNK: usize = 400;
const NO_SASL: &str = "the server offers no SASL login; take out irc.password, or try it as irc.server_password";

#[derive(Default)]
pub struct Login {
    /// The capabilities that we want and the server has.
    offered: Vec<&'static str>,
    is_authenticated: bool,
    nicks_taken: u8,
}

impl Session {
    pub fn introduce(&mut self) {
        self.say(&["CAP LS 302"]);
        let settings = self.settings.clone();
        if let Some(password) = &settings.server_password {
            self.say(&["PASS :", password.expose()]);
        }
        self.say(&["NICK ", &settings.nick]);
        self.say(&["USER peaclaw 0 * :peaclaw"]);
    }

    pub(super) fn log_in(&mut self, line: &Line) -> Result<(), Fault> {
        let settings = self.settings.clone();
        let refused = |remedy: &str| Err(Fault::Refused(format!("{remedy} ({})", text::line(line.last(), 200))));
        match (line.command, line.param(1)) {
            ("CAP", "LS") => self.choose_capabilities(line)?,
            ("CAP", "ACK") => {
                self.has_account_tag = self.login.offered.contains(&"account-tag");
                self.say(&[if settings.sasl.is_some() { "AUTHENTICATE PLAIN" } else { "CAP END" }]);
            }
            ("CAP", "NAK") => self.say(&["CAP END"]),
            ("AUTHENTICATE", _) => {
                let Some((account, password)) = &settings.sasl else { return Ok(()) };
                let proof = STANDARD.encode(format!("\0{account}\0{}", password.expose()));
                // A last chunk that is full is followed by an empty one.
                for start in (0..=proof.len()).step_by(SASL_CHUNK) {
                    let chunk = text::head(&proof[start..], SASL_CHUNK);
                    self.say(&["AUTHENTICATE ", if chunk.is_empty() { "+" } else { chunk }]);
                }
            }
            ("903", _) => {
                self.login.is_authenticated = true;
                self.say(&["CAP END"]);
            }
            ("902" | "904" | "905" | "906", _) => {
                return refused("the login failed; check irc.account and irc.password");
            }
            ("464", _) => return refused("the server wants another irc.server_password"),
            ("465", _) => return refused("the server has banned me"),
            ("432", _) => return refused("the server does not take this irc.nick"),
            // Often it is our own last connection, which the server has yet to find dead.
            ("433" | "436" | "437", _) if self.login.nicks_taken < 9 => {
                self.login.nicks_taken += 1;
                // Nine characters are what every server takes.
                self.say(&["NICK ", text::head(&settings.nick, 8), &self.login.nicks_taken.to_string()]);
            }
            ("433" | "436" | "437", _) => return refused("every nick that I tried is in use; change irc.nick"),
            ("001", _) if settings.sasl.is_some() && !self.login.is_authenticated => {
                return Err(Fault::Refused(NO_SASL.to_owned()));
            }
            ("001", _) => self.nick = line.param(0).to_owned(),
            ("005", _) => {
                self.folds_brackets = line.value("CASEMAPPING").map_or(self.folds_brackets, |it| it.contains("1459"));
                if let Some(mode) = line.value("BOT") {
                    self.say(&["MODE ", &self.nick.clone(), " +", mode]);
                }
            }
            // The message of the day has ended, or there is none.
            ("376" | "422", _) => self.is_welcome = true,
            _ => {}
        }
        Ok(())
    }

    fn choose_capabilities(&mut self, line: &Line) -> Result<(), Fault> {
        let has_account = self.settings.sasl.is_some();
        let is_offered = |name: &str| line.last().split(' ').any(|it| it.split('=').next() == Some(name));
        for name in CAPABILITIES {
            if is_offered(name) && (name != "sasl" || has_account) && !self.login.offered.contains(&name) {
                self.login.offered.push(name);
            }
        }
        match self.login.offered.join(" ") {
            _ if line.param(2) == "*" => {}
            names if has_account && !names.contains("sasl") => return Err(Fault::Refused(NO_SASL.to_owned())),
            names if names.is_empty() => self.say(&["CAP END"]),
            names => self.say(&["CAP REQ :", &names]),
        }
        Ok(())
    }
}
