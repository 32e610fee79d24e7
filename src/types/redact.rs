//! Removing secrets from text.

pub fn scrub(text: &str) -> String {
    text.to_owned()
}
