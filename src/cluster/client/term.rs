//! How long this process may write.

use std::sync::{Arc, Mutex, PoisonError};

use tokio::time::Instant;

/// Until when this process may act. With no election, it has no end.
#[derive(Clone, Debug, Default)]
pub struct Term(Arc<Mutex<Option<Instant>>>);

impl Term {
    pub fn end_at(&self, end: Instant) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(end);
    }

    pub fn end(&self) -> Option<Instant> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_over(&self) -> bool {
        self.end().is_some_and(|end| end <= Instant::now())
    }
}
