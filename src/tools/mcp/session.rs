//! JSON-RPC with one server, in either era of the protocol: with a handshake, or stateless.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use serde_json::{Value, json};

use super::http::Endpoint;
use crate::config::{McpServer, McpTransport, Secret};
use crate::sandbox::{Command, Egress};
use crate::tools::Call;
use crate::tools::pipe::{Framing, Pipe};
use crate::tools::resident::Resident;
use crate::types::LocalFuture;

pub const LONGEST_MESSAGE: usize = 4 << 20;
const WITH_HANDSHAKE: &str = "2025-11-25";
const STATELESS: &str = "2026-07-28";
const METHOD_NOT_FOUND: i32 = -32601;
const LINES: Framing = Framing { plumbing: ">&4 4>&-", delimiter: b'\n', longest: LONGEST_MESSAGE, is_logged: false };

pub enum Fault {
    /// The server answered with an error, and is otherwise well.
    Rejected(String),
    /// It does not know our session, and so did nothing.
    Forgotten,
    Broken(String),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected(why) | Self::Broken(why) => f.write_str(why),
            Self::Forgotten => f.write_str("it does not know the session that it has just opened"),
        }
    }
}

pub struct Session {
    /// The settings that it was opened with.
    pub transport: McpTransport,
    /// Each tool's input schema as JSON, by its name.
    pub schemas: BTreeMap<String, String>,
    link: Link,
    is_stateless: bool,
    last_id: u64,
}

enum Link {
    Stdio(Box<Pipe>),
    Http(Endpoint),
}

impl Session {
    pub async fn open(call: &Call<'_>, name: &str, server: &McpServer, egress: Rc<dyn Egress>) -> Result<Self, Fault> {
        let exposed = |pairs: &[(String, Secret)]| {
            pairs.iter().map(|(name, value)| (name.clone(), value.expose().to_owned())).collect()
        };
        let link = match &server.transport {
            McpTransport::Stdio { program, env, allow_hosts } => {
                let settings = call.settings.of_program(&format!("mcp.{name}"), program, allow_hosts);
                let command = Command { env: exposed(env), egress: Some(egress), ..Command::default() };
                let pipe = Pipe::start(&call.tools.sandbox, settings, &program.command, &LINES, command).await;
                Link::Stdio(Box::new(pipe.map_err(Fault::Broken)?))
            }
            McpTransport::Http { url, headers } => {
                Link::Http(Endpoint::new(call.tools.client.clone(), url, exposed(headers), 2 * server.timeout))
            }
        };
        let mut session = Self {
            transport: server.transport.clone(),
            schemas: BTreeMap::new(),
            link,
            is_stateless: false,
            last_id: 0,
        };
        session.greet().await?;
        Ok(session)
    }

    /// The handshake comes first, since an older server may not survive anything else.
    async fn greet(&mut self) -> Result<(), Fault> {
        let hello = json!({"protocolVersion": WITH_HANDSHAKE, "capabilities": {}, "clientInfo": identity()});
        match self.request("initialize", hello).await {
            Ok(welcome) => {
                self.speak(welcome["protocolVersion"].as_str().unwrap_or(WITH_HANDSHAKE));
                let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
                match &mut self.link {
                    Link::Stdio(pipe) => pipe.send(&ready.to_string()),
                    Link::Http(endpoint) => drop(endpoint.post(ready).await?),
                }
                Ok(())
            }
            Err(Fault::Rejected(why)) => {
                self.is_stateless = true;
                self.speak(STATELESS);
                self.request("server/discover", json!({})).await.map(drop).map_err(|_| Fault::Broken(why))
            }
            Err(fault) => Err(fault),
        }
    }

    fn speak(&mut self, version: &str) {
        if let Link::Http(endpoint) = &mut self.link {
            endpoint.version = Some(version.to_owned());
        }
    }

    /// Every page of the list, as one array.
    pub async fn list(&mut self) -> Result<Value, Fault> {
        let (mut tools, mut parameters, mut bytes) = (Vec::new(), json!({}), 0);
        while bytes < LONGEST_MESSAGE {
            let mut page = self.request("tools/list", parameters).await?;
            bytes += page.to_string().len();
            tools.append(page.get_mut("tools").and_then(Value::as_array_mut).unwrap_or(&mut Vec::new()));
            match page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) {
                Some(cursor) => parameters = json!({"cursor": cursor}),
                None => return Ok(tools.into()),
            }
        }
        Err(Fault::Broken("its list of tools has no end".to_owned()))
    }

    /// `parameters` is an object.
    pub async fn request(&mut self, method: &str, mut parameters: Value) -> Result<Value, Fault> {
        if self.is_stateless {
            parameters["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": STATELESS,
                "io.modelcontextprotocol/clientInfo": identity(),
                "io.modelcontextprotocol/clientCapabilities": {},
            });
        }
        self.last_id += 1;
        let message = json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": parameters});
        let mut answer = match &mut self.link {
            Link::Http(endpoint) => endpoint.post(message).await?,
            Link::Stdio(pipe) => {
                pipe.send(&message.to_string());
                listen(pipe, &message["id"]).await?
            }
        };
        match answer.get_mut("result") {
            Some(result) => Ok(result.take()),
            None => Err(Fault::Rejected(answer["error"]["message"].as_str().unwrap_or("no reason given").to_owned())),
        }
    }
}

impl Resident for Session {
    fn attend(&mut self) -> LocalFuture<'_, ()> {
        match &mut self.link {
            Link::Stdio(pipe) => Box::pin(async { while listen(pipe, &json!(0)).await.is_ok() {} }),
            Link::Http(_) => Box::pin(std::future::pending()),
        }
    }

    fn dismiss(&mut self) -> LocalFuture<'_, ()> {
        match &mut self.link {
            Link::Stdio(pipe) => Box::pin(pipe.close()),
            Link::Http(endpoint) => Box::pin(endpoint.close()),
        }
    }
}

fn identity() -> Value {
    json!({"name": "peaclaw", "version": env!("CARGO_PKG_VERSION")})
}

async fn listen(pipe: &mut Pipe, id: &Value) -> Result<Value, Fault> {
    loop {
        match Heard::sort(&pipe.receive().await.map_err(Fault::Broken)?, id) {
            Heard::Answer(answer) => return Ok(answer),
            Heard::Question { reply } => pipe.send(&reply.to_string()),
            Heard::Other => {}
        }
    }
}

/// A message from the server, while request `id` is open.
pub enum Heard {
    Answer(Value),
    Question { reply: Value },
    Other,
}

impl Heard {
    /// A server may not use the model or ask the user, so every question but a ping is turned down.
    pub fn sort(bytes: &[u8], id: &Value) -> Self {
        let message: Value = serde_json::from_slice(bytes).unwrap_or_default();
        match (message["method"].as_str(), &message["id"]) {
            (Some(_), Value::Null) => Self::Other,
            (Some("ping"), theirs) => Self::Question { reply: json!({"jsonrpc": "2.0", "id": theirs, "result": {}}) },
            (Some(_), theirs) => {
                let error = json!({"code": METHOD_NOT_FOUND, "message": "not supported"});
                Self::Question { reply: json!({"jsonrpc": "2.0", "id": theirs, "error": error}) }
            }
            // An error about a request that could not be read has no id.
            (None, theirs) if theirs == id || theirs.is_null() && message["jsonrpc"] == "2.0" => Self::Answer(message),
            (None, _) => Self::Other,
        }
    }
}
