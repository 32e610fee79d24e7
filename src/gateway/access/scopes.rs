//! How much of an owner's rights a client of OpenClaw's protocol has.

use serde::{Deserialize, Serialize};

/// A set. A scope that implies another has that one's bits too.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Scopes(u8);

impl Scopes {
    pub const NONE: Self = Self(0);
    pub const READ: Self = Self(0b0001);
    pub const WRITE: Self = Self(0b0011);
    pub const APPROVALS: Self = Self(0b0100);
    /// All but `ADMIN`.
    pub const EVERYDAY: Self = Self(0b0111);
    pub const ADMIN: Self = Self(0b1111);

    /// The widest first.
    const NAMES: [(&str, Self); 4] = [
        ("operator.admin", Self::ADMIN),
        ("operator.approvals", Self::APPROVALS),
        ("operator.write", Self::WRITE),
        ("operator.read", Self::READ),
    ];

    /// OpenClaw has other scopes, for methods that peaclaw lacks.
    pub fn named(names: &[String]) -> Self {
        let given = Self::NAMES.iter().filter(|(name, _)| names.iter().any(|given| given == name));
        Self(given.fold(0, |bits, (_, scope)| bits | scope.0))
    }

    pub fn names(self) -> Vec<&'static str> {
        Self::NAMES.iter().filter(|(_, scope)| self.covers(*scope)).map(|(name, _)| *name).collect()
    }

    pub fn covers(self, other: Self) -> bool {
        self.within(other) == other
    }

    pub fn within(self, most: Self) -> Self {
        Self(self.0 & most.0)
    }

    pub fn require(self, needed: Self) -> Result<(), MissingScope> {
        if self.covers(needed) { Ok(()) } else { Err(MissingScope(needed.names().first().unwrap_or(&""))) }
    }
}

/// OpenClaw's clients know it by its start.
#[derive(Debug, thiserror::Error)]
#[error("missing scope: {0}. This device was not paired for that, so do it in your chat app.")]
pub struct MissingScope(&'static str);
