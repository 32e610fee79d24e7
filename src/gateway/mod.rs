//! Admission, lanes, chat commands and delivery.

pub mod channel;
