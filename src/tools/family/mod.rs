//! What a household has beyond a guest's rights: each other's names, shared notes, messages, and shared services.

mod contacts;
mod household;
mod notes;
mod people;
mod prompt;
pub(super) mod relay;
pub(super) mod sharing;

pub use contacts::{Contact, Contacts, NameError, plain_name};
pub use household::{Commands, Household, Service, Share};
pub use notes::FAMILY_NOTES;
pub(super) use notes::{note_write, path_in_family_notes, shows_doubtful_lines};
pub(super) use people::TOOLS;
pub use people::{NEWCOMERS, PeopleChange};
pub use prompt::FAMILY_SECTION;
