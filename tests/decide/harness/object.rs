//! One object in the API server and in the sidecar's cache.

use super::shared::Shared;
use crate::decide::reconcile::effect::RequestError;

/// What becomes of a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Served,
    Refused,
    /// It is carried out, and the sidecar never hears.
    ReplyLost,
    /// The sidecar gives up on it, and it may still arrive.
    Delayed,
}

impl Fate {
    pub fn heard(self) -> Result<(), RequestError> {
        match self {
            Self::Served => Ok(()),
            Self::Refused => Err(RequestError::Refused("forbidden".into())),
            Self::ReplyLost | Self::Delayed => Err(RequestError::Unknown("timed out".into())),
        }
    }
}

/// Versions are only ever compared with the stored one, so they need no numbers.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Object<T> {
    pub stored: Shared<T>,
    pub cached: Shared<T>,
    /// Whether the cached version is older than the stored one.
    pub behind: bool,
    /// Delayed writes that are conditional on the stored version, and so can still land.
    pub late: Vec<Shared<T>>,
}

impl<T: Clone + PartialEq> Object<T> {
    pub fn new(value: T) -> Self {
        let stored = Shared::from(value);
        Self { cached: stored.clone(), stored, behind: false, late: Vec::new() }
    }

    /// A write by someone else.
    pub fn edit(&mut self, change: impl FnOnce(&mut T)) {
        let mut after = self.stored.clone();
        change(&mut after);
        self.store(after);
    }

    /// A write that changes nothing keeps the version.
    pub fn store(&mut self, after: Shared<T>) {
        if after != self.stored {
            self.stored = after;
            self.behind = true;
            self.late.clear();
        }
    }

    pub fn catch_up(&mut self) {
        self.cached = self.stored.clone();
        self.behind = false;
    }

    /// A write that is conditional on the cached version.
    pub fn write(&mut self, after: T, fate: Fate) -> Result<(), RequestError> {
        match (fate, self.behind) {
            (Fate::Served, true) => return Err(RequestError::Conflict),
            (Fate::Refused, _) | (Fate::ReplyLost | Fate::Delayed, true) => {}
            (Fate::Served, false) => {
                self.store(after.into());
                self.catch_up();
            }
            (Fate::ReplyLost, false) => self.store(after.into()),
            (Fate::Delayed, false) => self.late.push(after.into()),
        }
        fate.heard()
    }
}
