//! The two ways in which a gateway runs.

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// `peaclaw run`.
    Service,
    /// Started inside a terminal command. It has no channels, and runs only the terminal's turns.
    Embedded,
}
