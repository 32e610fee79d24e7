//! The node's end. A gateway's call passes this machine's own gate, under this machine's own settings.

use std::future::poll_fn;
use std::io;
use std::rc::Rc;
use std::task::Poll;

use serde_json::{Map, Value};

use super::wire::{Frame, RESULT_BYTES};
use crate::net::websocket::WebSocket;
use crate::tools::{Answer, Host, HostError, Question, Tools};
use crate::types::{Address, Caller, ChannelId, LocalFuture, Place, Rights, Sender, SessionKey, ToolCall};

/// More than a gateway has lanes and background commands.
const AT_ONCE: usize = 16;
/// Thirty years, in milliseconds. It is the gateway that moves a command to the background.
const NEVER: u64 = 1_000_000_000_000;

impl Tools {
    /// Serves a gateway until the link drops or a frame is not about a call. That ends every command that is running.
    pub async fn serve(&self, socket: &mut WebSocket) -> io::Result<Frame> {
        let mut running: Vec<(u64, LocalFuture<(bool, String)>)> = Vec::new();
        loop {
            let finished = poll_fn(|context| {
                let mut calls = running.iter_mut();
                let done = calls.find_map(|(id, work)| match work.as_mut().poll(context) {
                    Poll::Ready(result) => Some((*id, result)),
                    Poll::Pending => None,
                });
                done.map_or(Poll::Pending, Poll::Ready)
            });
            let over = tokio::select! {
                (id, (failed, text)) = finished => {
                    socket.send(&Frame::Done(id, failed, text).encode());
                    id
                }
                frame = Frame::receive(socket) => match frame {
                    Ok(Frame::Call(id, ..)) if running.len() >= AT_ONCE => {
                        socket.send(&Frame::Done(id, true, "Not started: the node is too busy.".to_owned()).encode());
                        continue;
                    }
                    Ok(Frame::Call(id, tool, arguments, room)) => {
                        let room = room.min(RESULT_BYTES as u64) as usize;
                        running.push((id, Box::pin(self.serve_call(tool, arguments, room))));
                        continue;
                    }
                    Ok(Frame::Stop(id)) => id,
                    other => return other,
                },
            };
            running.retain(|(id, _)| *id != over);
        }
    }

    async fn serve_call(&self, tool: String, arguments: String, room: usize) -> (bool, String) {
        let Some(arguments) = narrow(&tool, &arguments, self.live.get().exec.timeout.as_secs()) else {
            return (true, "A node offers only exec and the file tools.".to_owned());
        };
        tracing::info!(audit = "node", tool, "the gateway called a tool");
        let caller = Caller {
            session: SessionKey::new("node"),
            address: Address::new(ChannelId::Terminal, "gateway"),
            place: Place::Private,
            sender: Sender { id: "gateway".to_owned(), name: String::new() },
            rights: Rights::Owner,
        };
        let call = ToolCall { id: String::new(), name: tool, arguments, signature: None };
        let result = self.call(&call, &caller, &(Rc::new(Unattended) as Rc<dyn Host>), room).await;
        (result.failed, result.text)
    }
}

/// The arguments as this machine takes them. Of a command, the gateway chooses the text, the folder and a shorter time.
fn narrow(tool: &str, arguments: &str, seconds: u64) -> Option<String> {
    let tool = crate::tools::all().find(|known| known.on_nodes && known.name == tool)?;
    let given = Value::Object(serde_json::from_str::<Map<_, _>>(arguments).ok()?);
    // The tool's own schema has no `node`, so the call cannot be passed on.
    let Ok(Value::Object(mut fields)) = (tool.own_schema)().repair(given) else { return None };
    if tool.name == "exec" {
        let wanted = fields.get("timeout").and_then(Value::as_u64).unwrap_or(seconds);
        fields.retain(|name, _| name == "command" || name == "workdir");
        fields.insert("timeout".to_owned(), wanted.min(seconds).into());
        fields.insert("yieldMs".to_owned(), NEVER.into());
    }
    Some(Value::Object(fields).to_string())
}

/// The gateway's approvals count for nothing here, and there is nobody else to ask.
struct Unattended;

impl Host for Unattended {
    fn starting(&self) -> LocalFuture<'_, Result<(), HostError>> {
        Box::pin(async { Ok(()) })
    }

    fn ask(&self, _: Question) -> LocalFuture<'_, Answer> {
        Box::pin(async { Answer::OnNode })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gateway_that_asks_for_more_gets_a_plain_command_or_nothing() {
        let greedy = r#"{"command":"a","elevated":true,"Elevated_":true,"env":{"A":1},"background":true,"timeout":99}"#;
        assert_eq!(narrow("exec", greedy, 7).unwrap(), format!(r#"{{"command":"a","timeout":7,"yieldMs":{NEVER}}}"#));
        for tool in ["gateway", "web_fetch", "action", "process", "bash", "Exec", " exec"] {
            assert_eq!(narrow(tool, greedy, 7), None, "{tool}");
        }
        assert_eq!(narrow("exec", &Value::from(greedy).to_string(), 7), None);
    }
}
