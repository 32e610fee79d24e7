//! MCP's messages, as far as peaclaw sends or reads them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub const LONGEST_MESSAGE: usize = 4 << 20;
pub const WITH_HANDSHAKE: &str = "2025-11-25";
pub const STATELESS: &str = "2026-07-28";
const METHOD_NOT_FOUND: i64 = -32601;

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Request<'a> {
    Discover {},
    Initialize {
        protocol_version: &'a str,
        capabilities: Capabilities,
        client_info: ClientInfo,
    },
    Initialized {},
    ListTools {
        #[serde(skip_serializing_if = "Option::is_none")]
        cursor: Option<String>,
    },
    CallTool {
        name: &'a str,
        arguments: &'a Value,
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        input_responses: BTreeMap<String, FormAnswer>,
        #[serde(skip_serializing_if = "Option::is_none")]
        request_state: Option<String>,
    },
}

impl Request<'_> {
    pub const INITIALIZE: Self =
        Self::Initialize { protocol_version: WITH_HANDSHAKE, capabilities: CAPABILITIES, client_info: CLIENT };

    pub fn method(&self) -> &'static str {
        match self {
            Self::Discover {} => "server/discover",
            Self::Initialize { .. } => "initialize",
            Self::Initialized {} => "notifications/initialized",
            Self::ListTools { .. } => "tools/list",
            Self::CallTool { .. } => "tools/call",
        }
    }

    /// A notification has no `id`.
    pub fn to_json(&self, id: Option<u64>, is_stateless: bool) -> String {
        #[derive(Serialize)]
        struct Envelope<'a> {
            jsonrpc: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            id: Option<u64>,
            method: &'a str,
            params: Params<'a>,
        }
        #[derive(Serialize)]
        struct Params<'a> {
            #[serde(flatten)]
            request: &'a Request<'a>,
            #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
            meta: Option<Meta>,
        }
        let meta = is_stateless.then_some(Meta { version: STATELESS, client: CLIENT, capabilities: CAPABILITIES });
        let params = Params { request: self, meta };
        serde_json::to_string(&Envelope { jsonrpc: "2.0", id, method: self.method(), params }).unwrap_or_default()
    }
}

/// What the stateless protocol says with each request, in place of a handshake.
#[derive(Serialize)]
struct Meta {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    version: &'static str,
    #[serde(rename = "io.modelcontextprotocol/clientInfo")]
    client: ClientInfo,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    capabilities: Capabilities,
}

#[derive(Serialize)]
pub struct ClientInfo {
    name: &'static str,
    version: &'static str,
}

#[derive(Serialize)]
pub struct Capabilities {
    elicitation: Empty,
}

#[derive(Serialize)]
pub struct Empty {}

const CLIENT: ClientInfo = ClientInfo { name: "peaclaw", version: env!("CARGO_PKG_VERSION") };
const CAPABILITIES: Capabilities = Capabilities { elicitation: Empty {} };

/// A message from the server, while a request of ours is open.
pub enum Incoming {
    Answer(Answer),
    /// An error about a request whose id it did not get as far as.
    Unread(RpcError),
    Question {
        id: Value,
        question: Question,
    },
    Other,
}

pub type Answer = Result<Box<RawValue>, RpcError>;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
}

impl RpcError {
    pub const UNSUPPORTED_VERSION: i64 = -32022;
}

#[derive(Deserialize)]
pub struct Question {
    pub method: String,
    #[serde(default)]
    pub params: Value,
}

impl Incoming {
    /// `open` is absent between requests.
    pub fn parse(bytes: &[u8], open: Option<u64>) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Envelope {
            id: Value,
            method: Option<String>,
            params: Value,
            result: Option<Box<RawValue>>,
            error: Option<RpcError>,
        }
        let Envelope { id, method, params, result, error } = serde_json::from_slice(bytes).unwrap_or_default();
        let is_open = open.is_some_and(|open| id == open);
        match (method, result, error) {
            (Some(method), ..) if !id.is_null() => Self::Question { id, question: Question { method, params } },
            (None, Some(result), _) if is_open => Self::Answer(Ok(result)),
            (None, None, Some(error)) if is_open => Self::Answer(Err(error)),
            (None, None, Some(error)) if id.is_null() => Self::Unread(error),
            _ => Self::Other,
        }
    }
}

/// Ours, to a server's question.
#[derive(Serialize)]
pub enum Reply {
    #[serde(rename = "result")]
    Pong(Empty),
    #[serde(rename = "result")]
    Form(FormAnswer),
    #[serde(rename = "error")]
    Refusal(RpcError),
}

impl Reply {
    pub fn unsupported() -> Self {
        Self::Refusal(RpcError { code: METHOD_NOT_FOUND, message: "not supported".to_owned() })
    }

    pub fn to_json(&self, id: &Value) -> String {
        #[derive(Serialize)]
        struct Envelope<'a> {
            jsonrpc: &'a str,
            id: &'a Value,
            #[serde(flatten)]
            reply: &'a Reply,
        }
        serde_json::to_string(&Envelope { jsonrpc: "2.0", id, reply: self }).unwrap_or_default()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Form {
    pub message: String,
    pub requested_schema: FormSchema,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FormSchema {
    pub properties: BTreeMap<String, FormField>,
    pub required: Vec<String>,
}

#[derive(Deserialize)]
pub struct FormField {
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub default: Option<Value>,
}

#[derive(Serialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum FormAnswer {
    Accept {
        content: Map<String, Value>,
    },
    Decline,
    /// Nobody was there to decide.
    Cancel,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Discovered {
    pub supported_versions: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Initialized {
    pub protocol_version: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolPage {
    /// Each is read apart, so that one that is malformed costs no other.
    pub tools: Option<Vec<Box<RawValue>>>,
    pub next_cursor: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub name: String,
    pub description: Option<String>,
    #[serde(default)]
    pub input_schema: Value,
    /// Read apart, so that a malformed one costs no tool.
    #[serde(default)]
    pub annotations: Value,
}

/// What a server says that a tool does. An owner chose the server, and it could as well do harm by itself.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Annotations {
    pub read_only_hint: Option<bool>,
    pub destructive_hint: Option<bool>,
    pub open_world_hint: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CallResult {
    pub result_type: Option<String>,
    pub input_requests: Option<BTreeMap<String, Question>>,
    pub request_state: Option<String>,
    /// An item that is no `Content` with text or data is shown as it came.
    pub content: Option<Vec<Box<RawValue>>>,
    pub structured_content: Option<Box<RawValue>>,
    pub is_error: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Content {
    pub text: Option<String>,
    #[serde(alias = "blob")]
    pub data: Option<String>,
    pub mime_type: Option<String>,
    pub resource: Option<Box<Content>>,
}
