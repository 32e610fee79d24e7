//! What a panic leaves behind.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

thread_local! {
    static MARKER: RefCell<Option<PathBuf>> = const { RefCell::new(None) };
}

/// Makes every panic end the process at once, in every build, so that the next start sees a crash.
pub fn install() {
    std::panic::set_hook(Box::new(|panic| {
        if let Some(marker) = MARKER.take() {
            let _ = std::fs::File::create(marker).and_then(|file| file.sync_all());
        }
        tracing::error!("{panic}");
        std::process::abort();
    }));
}

/// Runs `work`, and creates the file `marker` if it panics.
pub fn marking<T>(marker: &Path, work: impl FnOnce() -> T) -> T {
    MARKER.set(Some(marker.to_owned()));
    let result = work();
    MARKER.take();
    result
}
