//! Which RBAC rules the API server has found missing.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::request::Rule;

#[derive(Debug, Default)]
pub struct Permissions {
    missing: Mutex<BTreeSet<Rule>>,
}

impl Permissions {
    pub fn denied(&self, rule: Rule) {
        if self.lock().insert(rule) {
            tracing::error!(%rule, "A permission is missing; only what needs it is held up");
        }
    }

    pub fn granted(&self, rule: Rule) {
        if self.lock().remove(&rule) {
            tracing::info!(%rule, "A missing permission has been granted");
        }
    }

    /// The rules whose latest use was denied.
    pub fn missing(&self) -> Vec<Rule> {
        self.lock().iter().copied().collect()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeSet<Rule>> {
        self.missing.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
