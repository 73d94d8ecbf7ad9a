//! One object in the API server, and how much of it the sidecar has seen.

use super::shared::Shared;
use crate::decide::objects::claim::Version;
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

#[derive(Clone, Debug)]
pub struct Object<T> {
    pub stored: Shared<T>,
    pub version: Version,
    pub seen: Shared<T>,
    pub seen_version: Version,
    /// Delayed writes that are conditional on the stored version, and so can still land.
    pub late: Vec<Shared<T>>,
}

impl<T: Clone + PartialEq> Object<T> {
    pub fn new(value: T) -> Self {
        let (stored, version) = (Shared::from(value), Version(1));
        Self { seen: stored.clone(), stored, version, seen_version: version, late: Vec::new() }
    }

    pub fn is_behind(&self) -> bool {
        self.seen_version != self.version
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
            self.touch();
        }
    }

    /// A change to a field that the sidecar does not read.
    pub fn touch(&mut self) {
        self.version.0 += 1;
        self.late.clear();
    }

    pub fn catch_up(&mut self) {
        (self.seen, self.seen_version) = (self.stored.clone(), self.version);
    }

    pub fn write(&mut self, over: Version, after: T, fate: Fate) -> Result<(), RequestError> {
        match (fate, over == self.version) {
            (Fate::Served, false) => return Err(RequestError::Conflict("modified".into())),
            (Fate::Refused, _) | (Fate::ReplyLost | Fate::Delayed, false) => {}
            (Fate::Served | Fate::ReplyLost, true) => self.store(after.into()),
            (Fate::Delayed, true) => self.late.push(after.into()),
        }
        fate.heard()
    }
}
