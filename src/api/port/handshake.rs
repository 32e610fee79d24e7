//! The WebSocket's first request: who the client is, by the port's token or by its device's key, and what it may do.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use ring::digest::{SHA256, digest};
use ring::signature::{ED25519, UnparsedPublicKey};
use serde::Deserialize;
use serde_json::{Value, json};

use super::guard::{Realm, Visitor};
use super::http::Refusal;
use super::requests::Word;
use super::routes::MESSAGE_BYTES;
use super::socket::TICK;
use super::{Visit, events, methods, node};
use crate::config::Auth;
use crate::gateway::{App, Declined, Device, PortApi, Scopes, Standing};
use crate::tools::family::plain_name;
use crate::types::{Address, text};

/// Clients keep a token for each role, and then show that in place of their setup code. It is no secret here: what
/// lets a device in is its key's signature on this connection's challenge.
const DEVICE_TOKEN: &str = "paired-by-device-key";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Connect {
    min_protocol: u64,
    max_protocol: u64,
    client: Client,
    role: Word,
    scopes: Vec<String>,
    auth: Credentials,
    device: Option<Proof>,
    pub caps: Vec<String>,
    /// A node's.
    pub commands: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Client {
    id: Word,
    mode: Word,
    display_name: Word,
    platform: Word,
    device_family: Word,
    instance_id: Word,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Credentials {
    token: Word,
    password: Word,
    device_token: Word,
    bootstrap_token: Word,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Proof {
    id: Word,
    public_key: Word,
    signature: Word,
    signed_at: u64,
}

pub enum Admitted {
    /// By the port's own authentication.
    Owner,
    /// With the scopes of this connection.
    App(Device, Scopes),
    Node(Device),
}

/// Clients decide by the details whether to try again.
pub struct TurnedAway {
    pub why: Refusal,
    pub details: Value,
}

fn refused(why: Refusal, code: &str) -> TurnedAway {
    TurnedAway { why, details: json!({ "code": code }) }
}

impl From<Refusal> for TurnedAway {
    fn from(why: Refusal) -> Self {
        Self { why, details: json!({}) }
    }
}

fn unpaired(is_waiting: bool) -> TurnedAway {
    let why = if is_waiting { "pairing required: press Allow in your chat with peaclaw" } else { "pairing was denied" };
    let mut details = json!({ "code": "PAIRING_REQUIRED", "retryable": is_waiting, "pauseReconnect": !is_waiting });
    if is_waiting {
        details["recommendedNextStep"] = "wait_then_retry".into();
    }
    TurnedAway { why: Refusal::NotPaired(why), details }
}

impl Connect {
    pub fn admit(&self, visit: &Visit, mut visitor: Visitor, nonce: &str) -> Result<Admitted, TurnedAway> {
        let is_node = match self.role.get() {
            None | Some("operator") => false,
            Some("node") => true,
            Some(_) => return Err(Refusal::Invalid("The role must be operator or node.").into()),
        };
        if self.protocol().is_none() {
            let why = Refusal::Invalid("protocol mismatch: peaclaw speaks 3 and 4");
            return Err(TurnedAway { why, details: json!({ "expectedProtocol": 4 }) });
        }
        let Credentials { token, password, device_token, bootstrap_token } = &self.auth;
        let (token, password, code) = (token.get(), password.get(), bootstrap_token.get());
        let was_paired = device_token.get().is_some() || token == Some(DEVICE_TOKEN);
        let app = (is_node || was_paired || code.is_some()).then(|| self.app(visit, is_node, nonce)).transpose()?;
        let gateway = &visit.port.gateway;
        if let Some(app) = app.as_ref().filter(|_| visitor.vouched) {
            if code.is_some() {
                visit.must_be_free(Realm::Owner, &visitor).map_err(|why| refused(why, "AUTH_RATE_LIMITED"))?;
            }
            match gateway.standing(app, code).map_err(|why| Refusal::from(Declined::from(why)))? {
                Standing::Paired(device) => {
                    visit.known.set(true);
                    let scopes = Scopes::named(&self.scopes).within(device.scopes.unwrap_or_default());
                    return Ok(if is_node { Admitted::Node(device) } else { Admitted::App(device, scopes) });
                }
                Standing::Waiting => return Err(unpaired(true)),
                Standing::Denied => return Err(unpaired(false)),
                Standing::Unknown => {}
            }
        }

        // A wrong setup code counts as a wrong token does.
        let by_password = matches!(visit.port.settings.auth, Auth::Password(_));
        let given = if by_password { password.or(token) } else { token.or(password) };
        visitor.secret = visitor.secret.or(given.filter(|it| *it != DEVICE_TOKEN).or(code).map(str::to_owned));
        if let Err(why) = visit.admit(Realm::Owner, &visitor) {
            let used_up = "That setup code is used up or too old. Send peaclaw /devices add for a new one.";
            let revoked = "This device is not paired. Send peaclaw /devices add for a setup code.";
            return Err(match visitor.secret {
                _ if matches!(why, Refusal::LockedOut) => refused(why, "AUTH_RATE_LIMITED"),
                _ if !visitor.vouched => refused(why, "AUTH_TOKEN_MISSING"),
                _ if code.is_some() => refused(Refusal::Unauthorized(used_up), "AUTH_BOOTSTRAP_TOKEN_INVALID"),
                _ if was_paired => refused(Refusal::Unauthorized(revoked), "AUTH_DEVICE_TOKEN_MISMATCH"),
                None => refused(why, "AUTH_TOKEN_MISSING"),
                Some(_) if by_password => refused(why, "AUTH_PASSWORD_MISMATCH"),
                Some(_) => refused(why, "AUTH_TOKEN_MISMATCH"),
            });
        }
        // Even the token makes no node without an owner's yes, since the model would then believe and use it.
        let Some(app) = app.filter(|_| is_node) else { return Ok(Admitted::Owner) };
        gateway.ask_to_pair(&app, Address::page_owner());
        Err(unpaired(true))
    }

    /// The same for each connection of one program on one device, and for no other.
    pub fn client_id(&self, admitted: &Admitted) -> Option<String> {
        let (kind, own) = match admitted {
            Admitted::App(device, _) | Admitted::Node(device) => ("key", device.id.as_str()),
            Admitted::Owner => ("token", self.client.instance_id.get().or_else(|| self.device.as_ref()?.id.get())?),
        };
        let whole = format!("{kind} {own} {}", self.client.id.get().unwrap_or_default());
        Some(text::head(&text::code(digest(&SHA256, whole.as_bytes()).as_ref()), 20).to_owned())
    }

    pub fn hello(&self, gateway: &PortApi, admitted: &Admitted) -> Value {
        let grant =
            |role: &str, scopes: Scopes| json!({ "role": role, "scopes": scopes.names(), "deviceToken": DEVICE_TOKEN });
        let (auth, scopes) = match admitted {
            Admitted::Owner => (json!({ "role": "operator", "scopes": ["operator.admin"] }), Scopes::ADMIN),
            Admitted::App(_, scopes) => (grant("operator", *scopes), *scopes),
            Admitted::Node(device) => {
                // A phone's app chats over a second connection.
                let for_chat = device.scopes.filter(|it| *it != Scopes::NONE).map(|it| grant("operator", it));
                let mut auth = grant("node", Scopes::NONE);
                auth["deviceTokens"] = Vec::from_iter(for_chat).into();
                (auth, Scopes::NONE)
            }
        };
        let (methods, events) = match admitted {
            Admitted::Node(_) => (node::METHODS.split(' ').collect(), node::EVENTS),
            _ => (methods::within(scopes), events::NAMES),
        };
        let health = if scopes.covers(Scopes::READ) { methods::health(gateway) } else { json!({ "ok": true }) };
        let snapshot = json!({
            "presence": [], "health": health, "uptimeMs": gateway.uptime_ms(),
            "stateVersion": { "presence": 0, "health": 0 },
        });
        json!({
            "type": "hello-ok",
            "protocol": self.protocol(),
            "server": { "version": env!("CARGO_PKG_VERSION"), "connId": text::random_code(8) },
            "features": { "methods": methods, "events": events.split(' ').collect::<Value>() },
            "snapshot": snapshot,
            "policy": { "maxPayload": MESSAGE_BYTES, "maxBufferedBytes": MESSAGE_BYTES, "tickIntervalMs": TICK.as_secs() * 1000 },
            "auth": auth,
        })
    }

    fn protocol(&self) -> Option<u64> {
        [4, 3].into_iter().find(|version| (self.min_protocol..=self.max_protocol).contains(version))
    }

    fn app(&self, visit: &Visit, is_node: bool, nonce: &str) -> Result<App, TurnedAway> {
        let keyless = || refused(Refusal::Unauthorized("device identity required"), "DEVICE_IDENTITY_REQUIRED");
        let invalid = || refused(Refusal::Unauthorized("device signature invalid"), "DEVICE_AUTH_SIGNATURE_INVALID");
        self.device.as_ref().ok_or_else(keyless)?;
        let id = self.proven_id(nonce).ok_or_else(invalid)?;
        let name =
            Some(plain_name(self.client.display_name.get().unwrap_or_default())).filter(|it| !it.trim().is_empty());
        let wants = match self.client.id.get() {
            _ if !is_node => Scopes::named(&self.scopes),
            Some("openclaw-ios" | "openclaw-android" | "openclaw-macos") => Scopes::ADMIN,
            _ => Scopes::NONE,
        };
        if !is_node && wants == Scopes::NONE {
            return Err(refused(Refusal::Invalid("Ask for a scope, such as operator.write."), "AUTH_SCOPE_MISMATCH"));
        }
        let name = name.as_deref().map_or("OpenClaw app", str::trim).to_owned();
        Ok(App { id, name, address: visit.peer, is_node, wants })
    }

    /// The digest of the key, if that has signed this very request. The nonce shows that it did so just now, so the
    /// time is not compared with ours, which on a board with no battery can be wrong.
    pub(super) fn proven_id(&self, nonce: &str) -> Option<String> {
        let proof = self.device.as_ref()?;
        let bytes = |word: &Word| BASE64_URL_SAFE_NO_PAD.decode(word.get()?.trim_end_matches('=')).ok();
        let (key, signature) = (bytes(&proof.public_key)?, bytes(&proof.signature)?);
        let id: String = digest(&SHA256, &key).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        let Self { client, auth, .. } = self;
        let token = auth.token.get().or(auth.device_token.get()).or(auth.bootstrap_token.get()).unwrap_or_default();
        let [app, mode, platform, family] =
            [&client.id, &client.mode, &client.platform, &client.device_family].map(|it| it.get().unwrap_or_default());
        let (role, scopes) = (self.role.get().unwrap_or("operator"), self.scopes.join(","));
        let common = format!("{id}|{app}|{mode}|{role}|{scopes}|{}|{token}|{nonce}", proof.signed_at);
        let machine = format!("{platform}|{family}").to_ascii_lowercase();
        let is_signed =
            |text: &String| UnparsedPublicKey::new(&ED25519, &key).verify(text.as_bytes(), &signature).is_ok();
        [format!("v3|{common}|{machine}"), format!("v2|{common}")].iter().any(is_signed).then_some(id)
    }
}
