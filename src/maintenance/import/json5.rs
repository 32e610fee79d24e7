pub use crate::skills::json5::parse;
