//! Inbox rows as the model reads them.

use std::fmt::Write;

use jiff::tz::TimeZone;

use crate::gateway::db::RowId;
use crate::gateway::inbox::{Input, Row};
use crate::types::{Place, text};

/// The rows as one message. Each carries the time at which it came, since the system prompt cannot.
pub fn render(rows: &[(RowId, Row)], zone: &TimeZone) -> String {
    let mut said = String::new();
    for (_, row) in rows {
        let _ = write!(said, "[{}] ", row.at.display(zone));
        match &row.input {
            Input::Said { text, quoted, extras } => {
                if let Some(id) = &extras.message {
                    let _ = write!(said, "#{id} ");
                }
                if row.caller.place == Place::Group {
                    let _ = write!(said, "{} ({}): ", text::line(&row.caller.sender.name, 64), row.caller.sender.id);
                }
                if let Some(quoted) = quoted {
                    let _ = write!(said, "(in reply to: {}) ", text::line(quoted, 1000));
                }
                said.push_str(text);
            }
            Input::Notice(text) => said.push_str(&format!("System: {text}")),
            Input::Job(job) => said.push_str(&format!("System: {}", job.prompt.message)),
            _ => {}
        }
        said.push('\n');
    }
    said.trim_end().to_owned()
}
