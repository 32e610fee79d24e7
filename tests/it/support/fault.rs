//! Faults that a test queues for one method of the fake Telegram.

use serde_json::{Value, json};

use super::Gate;

type Condition = dyn Fn(&Value) -> bool + Send;

pub struct Fault {
    effect: Effect,
    times: usize,
    when: Box<Condition>,
}

#[derive(Clone)]
pub(super) enum Effect {
    Answer { status: u16, body: String },
    Hold(Gate),
    Drop,
    AcceptThenHold(Gate),
    AcceptThenDrop,
}

impl Fault {
    /// An error in the Bot API's own shape.
    pub fn api(status: u16, description: &str) -> Self {
        Self::raw(status, &json!({"ok": false, "error_code": status, "description": description}).to_string())
    }

    pub fn retry_after(seconds: u64) -> Self {
        let description = format!("Too Many Requests: retry after {seconds}");
        let parameters = json!({"retry_after": seconds});
        let body = json!({"ok": false, "error_code": 429, "description": description, "parameters": parameters});
        Self::raw(429, &body.to_string())
    }

    /// Any answer at all, such as a proxy's error page.
    pub fn raw(status: u16, body: &str) -> Self {
        Self::new(Effect::Answer { status, body: body.to_owned() })
    }

    /// The call has no effect and is never answered.
    pub fn hang() -> Self {
        Self::hold(&Gate::new())
    }

    /// The call takes effect once the gate opens, if the client is still there.
    pub fn hold(gate: &Gate) -> Self {
        Self::new(Effect::Hold(gate.clone()))
    }

    /// The call has no effect and its connection is closed.
    pub fn drop() -> Self {
        Self::new(Effect::Drop)
    }

    /// The call takes effect, and is answered once the gate opens.
    pub fn accept_then_hold(gate: &Gate) -> Self {
        Self::new(Effect::AcceptThenHold(gate.clone()))
    }

    /// The call takes effect and its answer is lost.
    pub fn accept_then_drop() -> Self {
        Self::new(Effect::AcceptThenDrop)
    }

    /// A fault strikes once unless told otherwise.
    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    /// Until `Telegram::heal`.
    pub fn always(self) -> Self {
        self.times(usize::MAX)
    }

    /// Only calls whose parameters pass `condition`.
    pub fn when(self, condition: impl Fn(&Value) -> bool + Send + 'static) -> Self {
        Self { when: Box::new(condition), ..self }
    }

    fn new(effect: Effect) -> Self {
        Self { effect, times: 1, when: Box::new(|_| true) }
    }

    pub(super) fn strike(&mut self, params: &Value) -> Option<Effect> {
        (self.times > 0 && (self.when)(params)).then(|| {
            self.times -= 1;
            self.effect.clone()
        })
    }
}
