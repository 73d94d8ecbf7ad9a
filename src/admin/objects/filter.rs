//! Which claims the targets on a command line stand for, and in which order.

use std::cmp::Reverse;

use super::record::Record;
use super::statefulset::{Replica, StatefulSet};
use crate::decide::Name;
use crate::decide::objects::claim::Key;

/// A target that has been looked up.
#[derive(Clone, Debug)]
pub enum Named {
    Claim(Key),
    /// A claim of this name in any namespace.
    Anywhere(Name),
    Set(Box<StatefulSet>),
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Empty if the claims are selected instead.
    pub named: Vec<Named>,
    pub excluded: Vec<Named>,
    pub template: Option<String>,
    pub from_class: Option<Name>,
}

impl Named {
    pub fn covers(&self, record: &Record) -> bool {
        match self {
            Self::Claim(key) => *key == record.key,
            Self::Anywhere(name) => *name == record.key.name,
            Self::Set(set) => set.replica_of(record).is_some(),
        }
    }

    pub fn key(&self) -> Option<&Key> {
        match self {
            Self::Claim(key) => Some(key),
            Self::Anywhere(_) => None,
            Self::Set(set) => Some(&set.key),
        }
    }
}

impl Filter {
    pub fn sets(&self) -> impl Iterator<Item = &StatefulSet> {
        self.named.iter().filter_map(|named| match named {
            Named::Set(set) => Some(&**set),
            Named::Claim(_) | Named::Anywhere(_) => None,
        })
    }

    /// The claim's place in a set that was named, with the place of that name.
    fn in_a_set(&self, record: &Record) -> Option<(usize, Replica)> {
        self.named.iter().enumerate().find_map(|(place, named)| {
            let Named::Set(set) = named else { return None };
            let replica = set.replica_of(record)?;
            let is_wanted = self.template.as_ref().is_none_or(|only| *only == replica.template);
            is_wanted.then_some((place, replica))
        })
    }

    pub fn replica_of(&self, record: &Record) -> Option<Replica> {
        self.in_a_set(record).map(|(_, replica)| replica)
    }

    fn place(&self, record: &Record) -> Option<usize> {
        let is_it = |named: &Named| matches!(named, Named::Claim(key) if *key == record.key);
        self.in_a_set(record).map(|(place, _)| place).or_else(|| self.named.iter().position(is_it))
    }

    /// `origin` is the class from which this same command has already taken the claim, if it has:
    /// the command must find that claim again when it is repeated.
    pub fn admits(&self, record: &Record, origin: Option<&str>) -> bool {
        let classes = [record.claim.spec.as_deref(), record.claim.current.as_deref(), origin];
        (self.named.is_empty() || self.place(record).is_some())
            && !self.excluded.iter().any(|excluded| excluded.covers(record))
            && self.from_class.as_deref().is_none_or(|class| classes.contains(&Some(class)))
    }

    /// As named. Within a set: from the highest replica down, and then what a scale-down has left.
    pub fn sort(&self, records: &mut Vec<Record>) {
        records.sort_by_cached_key(|record| {
            let replica = self.replica_of(record).map(|it| (it.is_left_over, Reverse(it.ordinal)));
            (self.place(record), replica, record.key.clone())
        });
        records.dedup_by(|a, b| a.key == b.key);
    }
}
