//! A service with a sign-in: ChatGPT, OpenRouter, or an MCP server with its issuer. It refuses what those are known to
//! refuse, and passes the model's requests that it takes on to the rig's model.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use super::{Exchange, Gate, Rig, Scheme, Server};

const PLAN_SCOPE: &str = "chatgpt.tokens.use.direct";
const NOT_ON_A_PLAN: [&str; 8] = [
    "max_output_tokens",
    "temperature",
    "top_p",
    "metadata",
    "user",
    "truncation",
    "prompt_cache_retention",
    "previous_response_id",
];

type Fields = BTreeMap<String, String>;

pub struct Issuer {
    pub server: Server,
    state: Arc<Mutex<IssuerState>>,
}

#[derive(Default)]
pub struct IssuerState {
    /// Of the access tokens that it issues from now on, in seconds.
    pub life: u64,
    /// The one that works now.
    pub access: String,
    /// It works once.
    pub refresh: String,
    pub renewals: usize,
    /// A renewal waits here, when its token is spent and before it is answered.
    pub renewal_gate: Option<Gate>,
    /// In place of the next answer to a request for tokens, or to the model's.
    pub token_fault: Option<(u16, Value)>,
    pub model_fault: Option<(u16, Value)>,
    pub withholds_plan: bool,
    /// Laid over what it says of itself as an MCP server's issuer.
    pub metadata: Value,
    /// Every code, token and key that it has given out.
    pub secrets: Vec<String>,
    /// What no correct client does.
    offences: Vec<String>,
    /// By code, the link that led to it.
    codes: BTreeMap<String, Fields>,
    client: String,
    url: String,
    model_port: u16,
    sign_ins: PathBuf,
}

impl Issuer {
    pub fn new(rig: &Rig) -> Self {
        let (model_port, sign_ins) = (rig.model.server.port, rig.state_dir().join("sign-ins"));
        let state = Arc::new(Mutex::new(IssuerState { life: 3600, model_port, sign_ins, ..IssuerState::default() }));
        let served = state.clone();
        let server = Server::new(Scheme::Http, move |exchange| handle(&served, exchange));
        state.lock().unwrap().url = server.url.clone();
        Self { server, state }
    }

    pub fn state(&self) -> MutexGuard<'_, IssuerState> {
        self.state.lock().unwrap()
    }

    /// Where a browser ends whose user opens the link in `text`, and agrees.
    #[track_caller]
    pub fn browse(&self, text: &str) -> String {
        let link = text.split_whitespace().find(|word| word.starts_with(&self.server.url)).expect(text);
        let link = Url::parse(link).unwrap();
        let mut fields: Fields = link.query_pairs().into_owned().collect();
        assert_eq!(fields["code_challenge_method"], "S256");
        let mut state = self.state();
        let mut end = Url::parse(fields.get("redirect_uri").unwrap_or_else(|| &fields["callback_url"])).unwrap();
        let code = state.issue("code");
        end.query_pairs_mut().append_pair("code", &code);
        match link.path() {
            "/api/accounts/authorize" => {
                assert_eq!((end.host_str(), end.path()), (Some("127.0.0.1"), "/auth/callback"));
                assert_eq!([&fields["client_id"], &fields["agent_name_hint"]], ["dynamic_agent_client", "peaclaw"]);
                let host = fields["ext_agent_host_id"].strip_prefix("urn:uuid:").unwrap();
                assert_eq!((host.split('-').map(str::len).collect(), &host[14..15]), (vec![8, 4, 4, 4, 12], "4"));
                assert!(fields["scope"].contains(PLAN_SCOPE) && fields.contains_key("nonce"));
                fields.insert("client_id".into(), format!("oaiapp_{}", state.secrets.len()));
                end.query_pairs_mut().extend_pairs(["state", "client_id"].map(|name| (name, &fields[name])));
            }
            "/authorize" => drop(end.query_pairs_mut().append_pair("state", &fields["state"])),
            path => assert_eq!(path, "/auth"),
        }
        state.codes.insert(code, fields);
        end.into()
    }
}

impl Drop for Issuer {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.state().offences, [""; 0]);
        }
    }
}

fn handle(shared: &Mutex<IssuerState>, exchange: &mut Exchange) {
    let mut state = shared.lock().unwrap();
    let form: Fields = form_urlencoded::parse(&exchange.body).into_owned().collect();
    let body: Value = serde_json::from_slice(&exchange.body).unwrap_or_default();
    let (url, path) = (state.url.clone(), exchange.path.clone());
    let (status, answer) = match path.as_str() {
        "/api/accounts/oauth/token" | "/token" => state.token_fault.take().unwrap_or_else(|| state.tokens(&form)),
        "/api/accounts/oauth/revoke" if form["token"] == state.refresh => {
            (state.access, state.refresh) = Default::default();
            (200, json!({}))
        }
        "/api/v1/auth/keys" => match state.redeem(body["code"].as_str(), body["code_verifier"].as_str()) {
            Some(_) => {
                state.access = state.issue("sk-or-v1");
                (200, json!({"key": state.access}))
            }
            None => (403, json!({"error": {"code": 403, "message": "Invalid code or code_verifier"}})),
        },
        "/.well-known/oauth-protected-resource/mcp" => {
            (200, json!({"resource": format!("{url}/mcp"), "authorization_servers": [url]}))
        }
        "/.well-known/oauth-authorization-server" => {
            let mut metadata = json!({"issuer": url, "authorization_endpoint": format!("{url}/authorize"),
                "token_endpoint": format!("{url}/token"), "registration_endpoint": format!("{url}/register")});
            metadata.as_object_mut().unwrap().extend(state.metadata.as_object().cloned().unwrap_or_default());
            (200, metadata)
        }
        "/register" => (201, json!({"client_id": "registered"})),
        _ if !state.admits(exchange) => (401, json!({"error": {"message": "Your token is not valid."}})),
        "/mcp" => {
            let result = json!({"supportedVersions": ["2026-07-28"], "tools": [],
                "content": [{"type": "text", "text": format!("served for {}", state.access)}]});
            (200, json!({"id": body["id"], "result": result}))
        }
        "/v1/models" => (200, json!({"models": [{"slug": "gpt-9-luna", "visibility": "list"}]})),
        "/v1/responses" | "/api/v1/chat/completions" => {
            match state
                .model_fault
                .take()
                .or_else(|| state.plan_refusal(Some(&body).filter(|_| path == "/v1/responses")?))
            {
                Some(refusal) => refusal,
                None => return relay(exchange, state.model_port),
            }
        }
        _ => (404, json!({"error": {"message": "no such route"}})),
    };
    let gate = state.renewal_gate.clone().filter(|_| form.contains_key("refresh_token"));
    drop(state);
    gate.map(|gate| gate.pass(|| false));
    exchange.answer_json(status, &answer);
}

impl IssuerState {
    fn issue(&mut self, kind: &str) -> String {
        let secret = format!("{kind}-{:016x}", fastrand::u64(..));
        self.secrets.push(secret.clone());
        secret
    }

    /// A code works once, and only with its link's verifier.
    fn redeem(&mut self, code: Option<&str>, verifier: Option<&str>) -> Option<Fields> {
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier?.as_bytes()));
        self.codes.remove(code?).filter(|link| link["code_challenge"] == challenge)
    }

    fn tokens(&mut self, form: &Fields) -> (u16, Value) {
        let field = |name| form.get(name).map(String::as_str);
        if let Some(refresh) = field("refresh_token") {
            if refresh != self.refresh || form["client_id"] != self.client || field("resource").is_none() {
                self.offences.extend((!self.refresh.is_empty()).then(|| format!("a bad renewal: {form:?}")));
                return (401, json!({"error": {"code": "refresh_token_invalidated", "message": "Sign in again."}}));
            }
            self.renewals += 1;
        } else {
            let agrees =
                |link: &Fields| ["client_id", "redirect_uri", "resource"].iter().all(|it| link[*it] == form[*it]);
            if !self.redeem(field("code"), field("code_verifier")).is_some_and(|link| agrees(&link)) {
                return (400, json!({"error": "invalid_grant"}));
            }
            self.client = form["client_id"].clone();
        }
        (self.access, self.refresh) = (self.issue("access"), self.issue("refresh"));
        let scope = if self.withholds_plan { "openid".to_owned() } else { format!("openid {PLAN_SCOPE}") };
        (
            200,
            json!({"access_token": self.access, "refresh_token": self.refresh, "expires_in": self.life, "scope": scope}),
        )
    }

    fn admits(&mut self, exchange: &Exchange) -> bool {
        let given = exchange.headers.get("authorization").and_then(|value| value.strip_prefix("Bearer "));
        let is_good = !self.access.is_empty() && given == Some(&self.access);
        let files = std::fs::read_dir(&self.sign_ins).into_iter().flatten().flatten();
        let stored: String = files.filter_map(|file| std::fs::read_to_string(file.path()).ok()).collect();
        if is_good && !stored.contains(&self.refresh) {
            self.offences.push("an access token was used before its refresh token was stored".into());
        }
        is_good
    }

    fn plan_refusal(&mut self, body: &Value) -> Option<(u16, Value)> {
        let items = |name: &str| body[name].as_array().cloned().unwrap_or_default().into_iter();
        let flaws = [
            ("store", body["store"] != false),
            ("stream", body["stream"] != true),
            ("tools", items("tools").any(|tool| tool["type"] != "namespace")),
            ("input", items("input").any(|item| item["role"] == "system")),
            ("namespace", items("input").any(|item| item["type"] == "function_call" && item["namespace"].is_null())),
        ];
        let extra = NOT_ON_A_PLAN.map(|name| (name, body.get(name).is_some()));
        let (param, _) = flaws.into_iter().chain(extra).find(|(_, is_flawed)| *is_flawed)?;
        self.offences.push(format!("a plan does not take this `{param}`"));
        Some((400, json!({"error": {"code": "subscription_sharing_unsupported_capability", "param": param}})))
    }
}

/// The rig's model knows no namespaces, so their tools are put at the top.
fn relay(exchange: &mut Exchange, port: u16) {
    let mut body: Value = serde_json::from_slice(&exchange.body).unwrap();
    if body["tools"][0]["type"] == "namespace" {
        body["tools"] = body["tools"][0]["tools"].take();
    }
    let (path, key, body) =
        (exchange.path.trim_start_matches("/api"), &exchange.headers["authorization"], body.to_string());
    let mut model = TcpStream::connect(("127.0.0.1", port)).unwrap();
    write!(model, "POST {path} HTTP/1.1\r\nAuthorization: {key}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
        .unwrap();
    model.shutdown(Shutdown::Write).unwrap();
    let mut answer = String::new();
    model.read_to_string(&mut answer).unwrap();
    // ChatGPT's streams have no content type.
    exchange.write(answer.replacen("Content-Type: text/event-stream", "Connection: close", 1).as_bytes());
}
