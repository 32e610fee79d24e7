//! Inbox rows as entries of the transcript.

use jiff::tz::TimeZone;

use crate::gateway::db::RowId;
use crate::gateway::inbox::{Input, Row};
use crate::types::transcript::{Heard, Origin, Said, SentAt};
use crate::types::{Place, UnixMs};

/// Those of the rows that are for the model.
pub fn heard(rows: &[(RowId, Row)], zone: &TimeZone) -> Vec<Heard> {
    let now = UnixMs::now();
    let part = |(_, Row { caller, at, input, sent, .. }): &(RowId, Row)| {
        // The model's tools go by our clock, so a message is never dated after it.
        let (form, sent) = (sent.form, SentAt::new(sent.at.unwrap_or(*at).min(*at), now, zone));
        match input {
            Input::Said { text, quoted, extras } => {
                let (by, in_group) = (caller.sender.clone(), caller.place == Place::Group);
                // A program's id for its run is of no use to the model.
                let id = extras.message.clone().filter(|_| !caller.address.channel.is_console());
                let said = Said { by, in_group, sent, form, id, quoted: quoted.clone() };
                Some(Heard::new(Origin::Person(said), text))
            }
            Input::Notice(text) => Some(Heard::new(Origin::System(sent), text)),
            Input::Job(job) => Some(Heard::new(Origin::System(sent), &job.prompt.message)),
            _ => None,
        }
    };
    rows.iter().filter_map(part).collect()
}
