//! JSON-RPC with one server, in either era of the protocol: with a handshake, or stateless.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::McpError;
use super::headers::HeaderArguments;
use super::http::Endpoint;
use super::questions::{MOST_FORMS, Questions};
use super::wire::{
    Answer, CallResult, Discovered, Incoming, Initialized, LONGEST_MESSAGE, Listed, Reply, Request, RpcError,
    STATELESS, ToolPage, WITH_HANDSHAKE,
};
use crate::config::{McpServer, McpTransport, Secret};
use crate::sandbox::{Command, Egress};
use crate::signin::Service;
use crate::tools::Call;
use crate::tools::keep_alive::KeptAlive;
use crate::tools::pipe::{Framing, Pipe};
use crate::types::LocalFuture;

const LINES: Framing = Framing { plumbing: ">&4 4>&-", delimiter: b'\n', longest: LONGEST_MESSAGE, is_logged: false };
const MOST_PAGES: usize = 1000;

pub struct Session {
    /// The settings that it was opened with.
    pub transport: McpTransport,
    link: Link,
    is_stateless: bool,
    last_id: u64,
    /// Each tool's input schema by its name, as text, which takes less memory.
    schemas: BTreeMap<String, String>,
}

enum Link {
    Stdio(Box<Pipe>),
    Http(Box<Endpoint>),
}

impl Session {
    pub async fn open(
        call: &Call<'_>,
        name: &str,
        server: &McpServer,
        egress: Rc<dyn Egress>,
    ) -> Result<Self, McpError> {
        let exposed = |pairs: &[(String, Secret)]| {
            pairs.iter().map(|(name, value)| (name.clone(), value.expose().to_owned())).collect()
        };
        let link = match &server.transport {
            McpTransport::Stdio { program, env, allow_hosts } => {
                let settings = call.settings.of_program(&format!("mcp.{name}"), program, allow_hosts);
                let command = Command { env: exposed(env), egress: Some(egress), ..Command::default() };
                let pipe = Pipe::start(&call.tools.sandbox, settings, &program.command, &LINES, command).await;
                Link::Stdio(Box::new(pipe.map_err(McpError::Program)?))
            }
            McpTransport::Http { url, headers, .. } => {
                let (client, sign_in) = (&call.tools.client, Service::mcp(call.settings, &call.tools.client, name));
                Link::Http(Box::new(Endpoint::new(client.clone(), url, exposed(headers), sign_in, 2 * server.timeout)))
            }
        };
        let (transport, schemas) = (server.transport.clone(), BTreeMap::new());
        let mut session = Self { transport, link, is_stateless: false, last_id: 0, schemas };
        session.greet().await.map(|()| session)
    }

    /// A program gets the handshake first, since an older one may not survive anything else.
    async fn greet(&mut self) -> Result<(), McpError> {
        let is_remote = matches!(self.link, Link::Http(_));
        if is_remote && self.discover().await? {
            return Ok(());
        }
        self.speak(None);
        let Initialized { protocol_version } = match self.ask(&Request::INITIALIZE).await {
            Err(McpError::Rejected(_)) if !is_remote && self.discover().await.unwrap_or(false) => return Ok(()),
            answer => answer?,
        };
        self.speak(Some(protocol_version.as_deref().filter(|it| *it != STATELESS).unwrap_or(WITH_HANDSHAKE)));
        let ready = Request::Initialized {};
        match &mut self.link {
            Link::Stdio(pipe) => pipe.send(&ready.to_json(None, false)),
            Link::Http(endpoint) => endpoint.tell(ready.to_json(None, false), Some(ready.method())).await?,
        }
        Ok(())
    }

    /// Whether it speaks the stateless protocol.
    async fn discover(&mut self) -> Result<bool, McpError> {
        self.speak(Some(STATELESS));
        let mut answer = self.ask(&Request::Discover {}).await;
        // The instances behind one address differ while they are being upgraded.
        if let Err(McpError::Rejected(RpcError { code: RpcError::UNSUPPORTED_VERSION, .. })) = answer {
            answer = self.ask(&Request::Discover {}).await;
        }
        match answer {
            Ok(Discovered { supported_versions }) => Ok(supported_versions.iter().flatten().any(|it| it == STATELESS)),
            Err(McpError::Net(error)) if !error.maybe_sent() => Err(error.into()),
            Err(error @ (McpError::SignInWanted { .. } | McpError::SignIn(_))) => Err(error),
            Err(_) => Ok(false),
        }
    }

    fn speak(&mut self, version: Option<&str>) {
        self.is_stateless = version == Some(STATELESS);
        if let Link::Http(endpoint) = &mut self.link {
            endpoint.version = version.map(str::to_owned);
        }
    }

    /// Every page of the list.
    pub async fn list(&mut self) -> Result<Vec<Listed>, McpError> {
        let (mut tools, mut cursor, mut bytes) = (Vec::<Listed>::new(), None, 0);
        for _ in 0..MOST_PAGES {
            let ToolPage { tools: page, next_cursor } = self.ask(&Request::ListTools { cursor }).await?;
            for tool in page.iter().flatten() {
                bytes += tool.get().len();
                tools.extend(serde_json::from_str(tool.get()).ok());
            }
            cursor = next_cursor.filter(|cursor| !cursor.is_empty());
            if cursor.is_none() {
                self.schemas = tools.iter().map(|tool| (tool.name.clone(), tool.input_schema.to_string())).collect();
                tools.retain(|tool| self.header_arguments(&tool.input_schema).is_ok());
                return Ok(tools);
            } else if bytes > LONGEST_MESSAGE {
                break;
            }
        }
        Err(McpError::EndlessList)
    }

    pub fn schema(&self, tool: &str) -> Option<Value> {
        serde_json::from_str(self.schemas.get(tool)?).ok()
    }

    /// A tool for which this fails is neither listed nor called.
    fn header_arguments(&self, schema: &Value) -> Result<HeaderArguments, McpError> {
        let applies = self.is_stateless && matches!(self.link, Link::Http(_));
        if applies { HeaderArguments::of(schema) } else { Ok(HeaderArguments::default()) }
    }

    /// A stateless server asks its questions in a result, and wants the call again with the answers.
    pub async fn call(
        &mut self,
        name: &str,
        arguments: &Value,
        questions: &Questions<'_>,
    ) -> Result<CallResult, McpError> {
        let headers = self.header_arguments(&self.schema(name).unwrap_or_default())?.headers(arguments);
        let (mut input_responses, mut request_state) = (BTreeMap::new(), None);
        for _ in 0..=MOST_FORMS {
            let request = Request::CallTool { name, arguments, input_responses, request_state };
            let result: CallResult = self.request(&request, headers.clone(), questions).await?;
            if result.result_type.as_deref() != Some("input_required") {
                return Ok(result);
            }
            (input_responses, request_state) = (BTreeMap::new(), result.request_state);
            for (key, question) in result.input_requests.into_iter().flatten() {
                let Reply::Form(answer) = questions.reply(&question).await else { return Err(McpError::InputWanted) };
                input_responses.insert(key, answer);
            }
        }
        Err(McpError::InputWanted)
    }

    async fn ask<T: DeserializeOwned>(&mut self, request: &Request<'_>) -> Result<T, McpError> {
        self.request(request, Vec::new(), &Questions::default()).await
    }

    async fn request<T: DeserializeOwned>(
        &mut self,
        request: &Request<'_>,
        headers: Vec<(String, String)>,
        questions: &Questions<'_>,
    ) -> Result<T, McpError> {
        self.last_id += 1;
        let answer: LocalFuture<_> = match &mut self.link {
            Link::Http(endpoint) => Box::pin(endpoint.request(request, self.last_id, headers, questions)),
            Link::Stdio(pipe) => {
                pipe.send(&request.to_json(Some(self.last_id), self.is_stateless));
                Box::pin(listen(pipe, Some(self.last_id), questions))
            }
        };
        Ok(serde_json::from_str(answer.await?.map_err(McpError::Rejected)?.get())?)
    }
}

impl KeptAlive for Session {
    fn idle(&mut self) -> LocalFuture<'_, ()> {
        match &mut self.link {
            Link::Stdio(pipe) => Box::pin(async { while listen(pipe, None, &Questions::default()).await.is_ok() {} }),
            Link::Http(_) => Box::pin(std::future::pending()),
        }
    }

    fn shut_down(&mut self) -> LocalFuture<'_, ()> {
        match &mut self.link {
            Link::Stdio(pipe) => Box::pin(pipe.close()),
            Link::Http(endpoint) => Box::pin(endpoint.close()),
        }
    }
}

async fn listen(pipe: &mut Pipe, open: Option<u64>, questions: &Questions<'_>) -> Result<Answer, McpError> {
    loop {
        match Incoming::parse(&pipe.receive().await.map_err(McpError::Program)?, open) {
            Incoming::Answer(answer) => return Ok(answer),
            Incoming::Unread(error) => return Ok(Err(error)),
            Incoming::Question { id, question } => pipe.send(&questions.reply(&question).await.to_json(&id)),
            Incoming::Other => {}
        }
    }
}
