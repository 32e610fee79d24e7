//! A line that shows that work is going on, for as long as its guard lives. It never reaches a pipe.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::terminal;

const BEAT: Duration = Duration::from_millis(500);
const ERASE: &str = "\r\x1b[K";

pub struct Progress(Option<(Sender<()>, JoinHandle<()>)>);

impl Progress {
    /// The cursor must be at the start of a line, and nothing else may print until this is dropped.
    pub fn start(doing: &'static str) -> Self {
        // What reads our output may be writing to the same terminal.
        if !terminal::is_capable() || !io::stderr().is_terminal() {
            return Self(None);
        }
        let ((alive, ended), start) = (mpsc::channel(), Instant::now());
        let show = |text: &str| drop(io::stderr().write_all(text.as_bytes()));
        let turn = move || {
            let mut frames = "|/-\\".chars().cycle();
            let mut wipe = "";
            while ended.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
                show(&format!("{ERASE}{} {doing}, {} s", frames.next().unwrap_or(' '), start.elapsed().as_secs()));
                wipe = ERASE;
            }
            show(wipe);
        };
        Self(std::thread::Builder::new().spawn(turn).ok().map(|thread| (alive, thread)))
    }

    pub fn during<T>(doing: &'static str, work: impl FnOnce() -> T) -> T {
        let _progress = Self::start(doing);
        work()
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((alive, thread)) = self.0.take() {
            drop(alive);
            thread.join().ok();
        }
    }
}
