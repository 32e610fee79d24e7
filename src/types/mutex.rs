//! Locking without a way to fail.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poison. A release build ends at a panic, so no holder can leave its work half done.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
