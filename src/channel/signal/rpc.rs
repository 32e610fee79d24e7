//! Calls to signal-cli, and what its errors mean. Files go in them as base64, which is coded as it passes.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read};
use std::time::Duration;

use base64::{prelude::BASE64_STANDARD, read::DecoderReader};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::channel::http::{self, Answer, Call};
use crate::channel::notes::Notes;
use crate::channel::{CallError, Fault, json};
use crate::config::channels::signal::Connection;
use crate::net::{Body, Cancel, Client, Method, Response};
use crate::types::{OpenFile, text};

/// The daemon answers only when Signal has taken the message and its file.
const SILENCE: Duration = Duration::from_secs(150);
/// What comes before an attachment's content.
const OPENING: &[u8] = br#""result":{"data":""#;
const LONGEST_OPENING: u64 = 4096;
/// The daemon reads no JSON string of over 20 million characters. This leaves room in one for the file's name.
const LARGEST_FILE: u64 = 14_990_000;
/// How the daemon passes on that Signal found an upload too large. It counts that as unforeseen.
const TOO_LARGE: &str = "[413]";

pub struct Daemon {
    pub connection: Connection,
    pub client: Client,
    pub closed: Cancel,
    pub notes: Notes,
}

#[derive(Default, Deserialize)]
struct Reply {
    result: Option<Sent>,
    error: Option<RpcError>,
}

#[derive(Default, Deserialize)]
struct Sent {
    timestamp: Option<u64>,
    results: Vec<Delivery>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Delivery {
    #[serde(rename = "type")]
    kind: String,
    retry_after_seconds: Option<f64>,
}

#[derive(Default, Deserialize)]
struct RpcError {
    code: Option<i64>,
    message: Option<String>,
    data: ErrorData,
}

#[derive(Default, Deserialize)]
struct ErrorData {
    response: Sent,
}

impl Daemon {
    /// Gives the time of the message, if it made one.
    pub fn call(&self, method: &str, params: &Value, file: Option<&OpenFile>) -> Result<Option<u64>, CallError> {
        Ok(outcome(json::read(&Answer::read(self.post(method, params, file, &Cancel::default())?)?.json))?)
    }

    pub fn attachment(&self, id: &str, cancel: &Cancel) -> Result<Box<dyn Read>, CallError> {
        let response = self.post("getAttachment", &json!({ "id": id }), None, cancel)?;
        let (mut body, mut opening) = (BufReader::new(response).take(LONGEST_OPENING), Vec::new());
        while !opening.ends_with(OPENING) {
            if body.read_until(b'"', &mut opening).map_err(|error| absent(&error))? == 0 {
                let error = outcome(json::parse(&opening)).err();
                return Err(CallError::refused(
                    &error.map_or("signal-cli gave no file".to_owned(), |it| it.to_string()),
                ));
            }
        }
        Ok(Box::new(DecoderReader::new(UntilQuote(body.into_inner()), &BASE64_STANDARD)))
    }

    fn post(
        &self,
        method: &str,
        params: &Value,
        file: Option<&OpenFile>,
        cancel: &Cancel,
    ) -> Result<Response, CallError> {
        if file.is_some_and(|file| file.size > LARGEST_FILE) {
            return Err(CallError::refused("signal-cli takes no file over 14.9 MB."));
        }
        let (url, mark) = (format!("{}/api/v1/rpc", self.connection.url), text::random_code(32));
        // Never a path, which the daemon would read with its own rights.
        let attachment = file.map(|file| {
            let name = file.name.replace(|c: char| !c.is_alphanumeric() && !".-".contains(c), "_");
            format!("data:{};filename={name};base64,{mark}", file.format.mime())
        });
        let params = json::object(&[params, &json!({"account": self.connection.account, "attachment": attachment})]);
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string();
        let body = (Body::spliced(&request, &mark, Vec::from_iter(file.cloned())), "application/json".to_owned());
        let call = Call { body: Some(body), silence: SILENCE, ..Call::new(Method::Post, &url, "") };
        match call.send(&self.client, cancel) {
            Ok(response) if response.status != 200 => Err(foreign(response.status)),
            Err(error) if !error.maybe_sent() => Err(absent(&error).into()),
            answered => Ok(answered?),
        }
    }
}

/// A send has a result for each recipient, and counts if one has it.
fn outcome(Reply { result, error }: Reply) -> Result<Option<u64>, Fault> {
    let (has_result, error) = (result.is_some(), error.unwrap_or_default());
    let Sent { timestamp, results } = result.unwrap_or(error.data.response);
    let failure = results.first().filter(|_| !results.iter().any(|result| result.kind == "SUCCESS"));
    let said = error.message.as_deref().unwrap_or("nothing");
    let why = || format!("signal-cli says: {}", text::line(said, 300));
    let refused = |why: &str| Err(Fault::Refused(why.to_owned()));
    match (failure.map(|failure| failure.kind.as_str()), error.code) {
        (Some("NETWORK_FAILURE"), _) => Err(Fault::Unavailable("signal-cli cannot reach Signal".to_owned())),
        (Some("RATE_LIMIT_FAILURE"), _) | (_, Some(-5)) => {
            Err(Fault::Wait(http::seconds(failure.and_then(|it| it.retry_after_seconds).unwrap_or(600.0))))
        }
        (Some("UNREGISTERED_FAILURE"), _) => refused("That number is not on Signal."),
        (Some("IDENTITY_FAILURE"), _) | (_, Some(-4)) => {
            refused("Their safety number has changed. Accept it with `signal-cli trust`.")
        }
        (None, None) if has_result => Ok(timestamp),
        // Its own network, and an account that it does not have.
        (_, Some(-3 | -32602)) => Err(Fault::Unavailable(why())),
        (_, Some(-32603)) if said.contains(TOO_LARGE) => refused("Signal refuses it as too large."),
        // Whatever it did not foresee, at any point of the send.
        (_, None | Some(-32603)) => Err(Fault::Doubtful(why())),
        _ => Err(Fault::Refused(why())),
    }
}

pub fn absent(why: &dyn Display) -> Fault {
    Fault::Unavailable(format!("is signal-cli running with `daemon --http`? {why}"))
}

pub fn foreign(status: u16) -> CallError {
    Answer::of_status(status).foreign("signal-cli", "signal.url")
}

/// The rest of a JSON string that has no escapes.
struct UntilQuote(BufReader<Response>);

impl Read for UntilQuote {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let ahead = self.0.fill_buf()?;
        if ahead.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let length = ahead.iter().take(buffer.len()).take_while(|byte| **byte != b'"').count();
        self.0.read(&mut buffer[..length])
    }
}
