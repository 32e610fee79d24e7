//! The chat services, each behind the gateway's `Channel` trait.

pub mod telegram;
