//! Logs why a watch fails.

use crate::cluster::error::ApiError;
use crate::cluster::request::Resource;

/// Logs each new cause and no repeat, so that a lasting cause cannot hide behind a passing one.
pub struct FailureLog {
    resource: Resource,
    last: Option<String>,
}

impl FailureLog {
    pub fn new(resource: Resource) -> Self {
        Self { resource, last: None }
    }

    pub fn failed(&mut self, error: &ApiError) {
        let cause = Some(error.to_string());
        // The client logs a missing permission itself.
        if self.last != cause && !matches!(error, ApiError::Forbidden(_)) {
            tracing::warn!(resource = %self.resource, %error, "Cannot watch; trying again");
        }
        self.last = cause;
    }

    pub fn recovered(&mut self) {
        self.last = None;
    }
}
