//! Calls to signal-cli, and what its errors mean. Files go in them as base64, which is coded as it passes.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Mutex;
use std::time::Duration;

use base64::{prelude::BASE64_STANDARD, read::DecoderReader};
use serde_json::{Value, json};

use crate::channel::Fault;
use crate::channel::rest::{self, Answer, Call};
use crate::config::channels::signal::Connection;
use crate::net::{Body, Cancel, Client, Method, Response};
use crate::types::{OpenFile, text};

/// The daemon answers only when Signal has taken the message and its file.
const SILENCE: Duration = Duration::from_secs(150);
/// What comes before an attachment's content.
const OPENING: &[u8] = br#""result":{"data":""#;
const LONGEST_OPENING: u64 = 4096;

pub struct Daemon {
    pub connection: Connection,
    pub client: Client,
    pub closed: Cancel,
    /// Why a message was left out, for the owners.
    pub note: Mutex<Option<String>>,
}

impl Daemon {
    pub fn call(&self, method: &str, params: Value, file: Option<&OpenFile>) -> Result<Value, Fault> {
        outcome(Answer::read(self.post(method, params, file, &Cancel::default())?)?.json)
    }

    pub fn attachment(&self, id: &str, cancel: &Cancel) -> Result<Box<dyn Read>, Fault> {
        let response = self.post("getAttachment", json!({ "id": id }), None, cancel)?;
        let (mut body, mut opening) = (BufReader::new(response).take(LONGEST_OPENING), Vec::new());
        while !opening.ends_with(OPENING) {
            if body.read_until(b'"', &mut opening).map_err(|error| absent(&error))? == 0 {
                let error = outcome(serde_json::from_slice(&opening).unwrap_or_default()).err();
                return Err(Fault::Refused(error.map_or("signal-cli gave no file".to_owned(), |it| it.to_string())));
            }
        }
        Ok(Box::new(DecoderReader::new(UntilQuote(body.into_inner()), &BASE64_STANDARD)))
    }

    fn post(
        &self,
        method: &str,
        mut params: Value,
        file: Option<&OpenFile>,
        cancel: &Cancel,
    ) -> Result<Response, Fault> {
        let (url, mark) = (format!("{}/api/v1/rpc", self.connection.url), text::random_code(32));
        params["account"] = self.connection.account.as_str().into();
        // Never a path, which the daemon would read with its own rights.
        if let Some(file) = file {
            let name = file.name.replace(|c: char| !c.is_alphanumeric() && !".-".contains(c), "_");
            params["attachment"] = format!("data:{};filename={name};base64,{mark}", file.format.mime()).into();
        }
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string();
        let body = (Body::spliced(&request, &mark, Vec::from_iter(file.cloned())), "application/json".to_owned());
        let call = Call { body: Some(body), silence: SILENCE, ..Call::new(Method::Post, &url, "") };
        match call.send(&self.client, cancel) {
            Ok(response) if response.status != 200 => Err(strange(response.status)),
            Err(Fault::Unavailable(why)) => Err(absent(&why)),
            answered => answered,
        }
    }
}

/// A send has a result for each recipient, and counts if one has it.
fn outcome(mut answer: Value) -> Result<Value, Fault> {
    let error = &answer["error"];
    let results = &(if error.is_null() { &answer["result"] } else { &error["data"]["response"] })["results"];
    let is_delivered = results.as_array().into_iter().flatten().any(|result| result["type"] == "SUCCESS");
    let why = || format!("signal-cli says: {}", text::line(error["message"].as_str().unwrap_or("nothing"), 300));
    let refused = |why: &str| Err(Fault::Refused(why.to_owned()));
    match (results[0]["type"].as_str().filter(|_| !is_delivered), error["code"].as_i64()) {
        (Some("NETWORK_FAILURE"), _) => Err(Fault::Unavailable("signal-cli cannot reach Signal".to_owned())),
        (Some("RATE_LIMIT_FAILURE"), _) | (_, Some(-5)) => {
            Err(Fault::Wait(rest::seconds(results[0]["retryAfterSeconds"].as_f64().unwrap_or(600.0))))
        }
        (Some("UNREGISTERED_FAILURE"), _) => refused("That number is not on Signal."),
        (Some("IDENTITY_FAILURE"), _) | (_, Some(-4)) => {
            refused("Their safety number has changed. Accept it with `signal-cli trust`.")
        }
        (None, None) if answer.get("result").is_some() => Ok(answer["result"].take()),
        // Its own network, and an account that it does not have.
        (_, Some(-3 | -32602)) => Err(Fault::Unavailable(why())),
        // Whatever it did not foresee, at any point of the send.
        (_, None | Some(-32603)) => Err(Fault::Doubtful(why())),
        _ => Err(Fault::Refused(why())),
    }
}

pub fn absent(why: &dyn Display) -> Fault {
    Fault::Unavailable(format!("is signal-cli running with `daemon --http`? {why}"))
}

pub fn strange(status: u16) -> Fault {
    Fault::Unavailable(format!("signal-cli answered with status {status}; is [signal] url what follows its --http?"))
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
