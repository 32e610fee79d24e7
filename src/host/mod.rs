//! The machine that the program runs on.

pub mod sys;
