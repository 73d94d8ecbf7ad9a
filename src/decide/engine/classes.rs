//! The VolumeAttributesClasses.

use std::sync::Arc;

use super::update::{Entry, Update, WatchError};
use crate::decide::Name;
use crate::decide::objects::volume::{Class, Classes};

#[derive(Clone, Debug, Default)]
pub struct ClassCache {
    listed: Option<Arc<Classes>>,
    being_listed: Classes,
}

impl ClassCache {
    pub fn listed(&self) -> Option<&Classes> {
        self.listed.as_deref()
    }

    pub fn apply(&mut self, update: Update<Name, Arc<Class>>) {
        match update {
            Update::ListStarted => self.being_listed.clear(),
            Update::Listed(entry) => put(&mut self.being_listed, entry),
            Update::ListDone => self.listed = Some(std::mem::take(&mut self.being_listed).into()),
            Update::Changed(entry) => {
                if let Some(listed) = &mut self.listed {
                    put(Arc::make_mut(listed), entry);
                }
            }
            Update::Failed(WatchError::NotServed) => self.listed = None,
            Update::Failed(WatchError::Unreachable | WatchError::Forbidden) | Update::Recovered => {
            }
        }
    }
}

fn put(classes: &mut Classes, Entry { key, view, .. }: Entry<Name, Arc<Class>>) {
    match view {
        Some(class) => classes.insert(key, class),
        None => classes.remove(&key),
    };
}
