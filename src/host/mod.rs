//! The machine underneath: who we run as, the lock, systemd, tasks, the log and the board's health.

pub mod alarm;
pub mod board;
pub mod disk;
pub mod hardware;
pub mod identity;
pub mod lock;
pub mod log;
pub mod panic;
pub mod sys;
pub mod systemd;
pub mod task;
pub mod watch;
