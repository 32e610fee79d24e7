//! The headers of a request to a provider.

use super::{Api, Provider};

impl Provider {
    pub fn request_headers(&self, key: Option<&str>, content_type: &str) -> Vec<(String, String)> {
        let mut headers = vec![("content-type", content_type.to_owned())];
        match self.api {
            Api::OpenAi | Api::OpenAiResponses => {
                headers.extend(key.map(|key| ("authorization", format!("Bearer {key}"))))
            }
            Api::Anthropic => {
                headers.push(("anthropic-version", "2023-06-01".to_owned()));
                headers.extend(key.map(|key| ("x-api-key", key.to_owned())));
            }
        }
        headers.retain(|(ours, _)| self.headers.iter().all(|(set, _)| set != ours));
        let set = self.headers.iter().map(|(name, value)| (name.clone(), value.expose().to_owned()));
        headers.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(set).collect()
    }
}
