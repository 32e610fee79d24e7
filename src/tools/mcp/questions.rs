//! What a server asks in the middle of a call. It may not use the model. A form that an owner can answer with yes or no
//! is put to one, and any other is declined.

use std::cell::{Cell, RefCell};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::wire::{Empty, Form, FormAnswer, Question, Reply};
use crate::tools::provenance::outside::{as_lines, labelled};
use crate::tools::{self, Answer, Call, Wording};
use crate::types::{Permit, text};

/// In one call, so that a server cannot pester.
pub const MOST_FORMS: usize = 8;
/// An owner is shown all that they agree to.
const LONGEST_FORM: usize = 3000;

#[derive(Default)]
pub struct Questions<'a> {
    /// Absent between calls.
    call: Option<&'a Call<'a>>,
    forms: Cell<usize>,
    is_asking: Cell<bool>,
    has_asked: Cell<bool>,
    /// The last form that needed more than a yes.
    pub unanswered: RefCell<Option<String>>,
}

impl<'a> Questions<'a> {
    pub fn during(call: &'a Call<'a>) -> Self {
        Self { call: Some(call), ..Self::default() }
    }

    /// Whether any of the time since this was last called went on waiting for an owner.
    pub fn took_time(&self) -> bool {
        self.has_asked.take() || self.is_asking.get()
    }

    pub async fn reply(&self, question: &Question) -> Reply {
        match question.method.as_str() {
            "ping" => Reply::Pong(Empty {}),
            "elicitation/create" => Reply::Form(self.answer(Form::deserialize(&question.params).ok()).await),
            _ => Reply::unsupported(),
        }
    }

    async fn answer(&self, form: Option<Form>) -> FormAnswer {
        let is_allowed = self.forms.replace(self.forms.get() + 1) < MOST_FORMS;
        let (Some(call), Some(form), true) = (self.call, form, is_allowed) else { return FormAnswer::Cancel };
        let shown = |content: &Map<String, Value>| {
            let fields: String = content.iter().map(|(name, value)| format!("\n{name}: {value}")).collect();
            format!("{}: {}{fields}", call.name, form.message)
        };
        let Some(content) = agreement(&form).filter(|content| shown(content).len() <= LONGEST_FORM) else {
            self.unanswered.replace(Some(text::line(&form.message, 500)));
            return FormAnswer::Decline;
        };
        let permit = Permit::Form(shown(&content));
        self.is_asking.set(true);
        let server = call.name.split("__").next().unwrap_or_default();
        let words = format!("{}\n{}", labelled("question", &form.message), as_lines(&content.clone().into()));
        let wording = Wording::new(&format!("The service {server} asks this. Shall I agree?"), words.trim_end());
        let answer = call.host.ask(tools::Question { wording: Some(wording), ..tools::Question::new(permit) }).await;
        self.is_asking.set(false);
        self.has_asked.set(true);
        match answer {
            Answer::Allowed => FormAnswer::Accept { content },
            Answer::Denied => FormAnswer::Decline,
            _ => FormAnswer::Cancel,
        }
    }
}

/// What a yes means: each field's default, and a tick in a box that is required or is all there is.
fn agreement(form: &Form) -> Option<Map<String, Value>> {
    let (schema, mut content) = (&form.requested_schema, Map::new());
    for (name, field) in &schema.properties {
        let is_needed = schema.required.contains(name) || schema.properties.len() == 1;
        match (&field.default, field.kind.as_deref()) {
            (_, Some("boolean")) if schema.properties.len() == 1 => content.insert(name.clone(), true.into()),
            (Some(default), _) => content.insert(name.clone(), default.clone()),
            (None, Some("boolean")) if is_needed => content.insert(name.clone(), true.into()),
            (None, _) if is_needed => return None,
            (None, _) => None,
        };
    }
    Some(content)
}
