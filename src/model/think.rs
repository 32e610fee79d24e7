//! How hard a model should think, under OpenClaw's names.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Think {
    /// The request says nothing, and the model does what it usually does.
    #[default]
    Default,
    Off,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    /// The model thinks when it sees a need.
    Adaptive,
}

impl Think {
    pub fn parse(text: &str) -> Option<Self> {
        Some(match text.trim().to_ascii_lowercase().as_str() {
            "default" => Self::Default,
            "off" | "none" => Self::Off,
            "minimal" | "min" => Self::Minimal,
            "low" | "on" => Self::Low,
            "medium" | "med" => Self::Medium,
            "high" | "max" | "highest" => Self::High,
            "xhigh" => Self::XHigh,
            "adaptive" | "auto" => Self::Adaptive,
            _ => return None,
        })
    }

    /// As OpenAI's APIs name it. They have no word for leaving it to the model.
    pub(super) fn effort(self) -> Option<&'static str> {
        match self {
            Self::Default | Self::Adaptive => None,
            Self::Off => Some("none"),
            level => Some(level.name()),
        }
    }

    /// What to ask of a model that lacks this level.
    pub(super) fn nearest(self) -> Self {
        match self {
            Self::XHigh => Self::High,
            Self::Minimal => Self::Low,
            _ => Self::Default,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::Off => "off",
            Self::Minimal => "minimal",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::XHigh => "xhigh",
            Self::Adaptive => "adaptive",
        }
    }
}

impl fmt::Display for Think {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
