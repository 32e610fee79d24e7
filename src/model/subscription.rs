//! A ChatGPT plan as a provider. Its key is a token from a sign-in, and its terms let it serve its owner only.

use super::Models;
use super::failure::{Class, Failure};
use crate::config::{Provider, Secret, Settings};
use crate::signin::{Service, SignInError};
use crate::types::{Audience, ModelRef};

/// Where an owner sees how much of the plan is left.
pub const USAGE_PAGE: &str = "https://chatgpt.com/settings/usage";

pub fn may_serve(settings: &Settings, model: &ModelRef, audience: Audience) -> bool {
    audience == Audience::Owner || !settings.is_plan(model)
}

impl Models {
    /// `model`, unless it is a plan that may not serve `audience` and the settings have another.
    pub fn for_audience(&self, model: ModelRef, audience: Audience) -> ModelRef {
        let settings = self.settings.get();
        if may_serve(&settings, &model, audience) {
            return model;
        }
        let named = settings.agent.model.iter().chain(&settings.agent.fallbacks).cloned();
        let other = named.chain(settings.model_of_a_key()).find(|other| may_serve(&settings, other, audience));
        other.map_or(model, |other| self.in_place_of(&other))
    }

    /// The provider of `model` with a plan's token as its key. A token that was `refused` is renewed.
    pub(super) async fn signed_in(
        &self,
        settings: &Settings,
        model: &ModelRef,
        refused: Option<Secret>,
    ) -> Result<Provider, Failure> {
        let name = &model.provider;
        let Some(mut provider) = settings.providers.get(name).cloned() else {
            return Err(Failure::new(Class::Unusable, &format!("the settings have no [providers.{name}]")));
        };
        if let Some(service) = Service::provider(settings, &self.client, name).filter(|_| provider.is_plan) {
            let token = service.token(refused).await?;
            provider.api_keys = vec![token.ok_or(Failure::new(Class::SignedOut, "nobody is signed in"))?];
        }
        Ok(provider)
    }
}

impl From<SignInError> for Failure {
    fn from(error: SignInError) -> Self {
        let class = match error {
            SignInError::Net(error) => return error.into(),
            SignInError::Refused { status: 429 | 500.., .. } | SignInError::Unreadable(_) => Class::Outage,
            SignInError::Refused { .. } => Class::SignedOut,
            _ => Class::Unusable,
        };
        Self::new(class, &error.to_string())
    }
}
