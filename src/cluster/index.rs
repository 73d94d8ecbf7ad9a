//! The cache: bound claims, and the volumes of one driver. It never goes back to an older version.

use std::collections::HashMap;
use std::hash::Hash;

use super::views::{self, Viewer};
use super::watch::Change;
use super::wire::{self, Object};
use crate::decide::Name;
use crate::decide::objects::claim::{Claim, Key, Version};
use crate::decide::objects::volume::Volume;

/// How an object reached us, which says what it may replace.
#[derive(Clone, Copy, Debug)]
pub enum Arrival {
    /// From a list: newer than anything from before the list began.
    Listed,
    /// From a watch, which may lag behind our own writes.
    Watched,
    Deleted,
    /// The answer to a request that was sent when this version was cached.
    Answering(Version),
}

#[derive(Debug)]
pub struct Index {
    driver: Name,
    viewer: Viewer,
    claims: Table<Key, Claim>,
    volumes: Table<Name, Volume>,
}

impl Index {
    pub fn new(driver: Name) -> Self {
        Self {
            driver,
            viewer: Viewer::default(),
            claims: Table::default(),
            volumes: Table::default(),
        }
    }

    /// The claim and its volume, if the volume is our driver's and names this claim in turn.
    pub fn bound(&self, key: &Key) -> Option<(&Claim, &Volume)> {
        let claim = &self.claims.rows.get(key)?.view;
        let volume = &self.volumes.rows.get(&claim.volume)?.view;
        volume.is_bound_to(key, &claim.uid).then_some((claim, volume))
    }

    pub fn claim_keys(&self) -> impl Iterator<Item = &Key> {
        self.claims.rows.keys()
    }

    /// Returns the claims that the change bears on.
    pub fn claims_changed(&mut self, change: Change<wire::Claim>) -> Vec<Key> {
        match change {
            Change::ListStarted => self.claims.start_list(),
            Change::ListDone => return self.claims.sweep(|key, _| key),
            Change::Listed(claim) => return self.put_claim(&claim, Arrival::Listed),
            Change::Applied(claim) => return self.put_claim(&claim, Arrival::Watched),
            Change::Deleted(claim) => return self.put_claim(&claim, Arrival::Deleted),
            Change::Failed(_) | Change::Recovered => {}
        }
        Vec::new()
    }

    /// Returns the claims that the change bears on.
    pub fn volumes_changed(&mut self, change: Change<wire::Volume>) -> Vec<Key> {
        match change {
            Change::ListStarted => self.volumes.start_list(),
            Change::ListDone => return self.volumes.sweep(|_, volume| volume.claim),
            Change::Listed(volume) => return self.put_volume(&volume, Arrival::Listed),
            Change::Applied(volume) => return self.put_volume(&volume, Arrival::Watched),
            Change::Deleted(volume) => return self.put_volume(&volume, Arrival::Deleted),
            Change::Failed(_) | Change::Recovered => {}
        }
        Vec::new()
    }

    pub fn put_claim(&mut self, object: &wire::Claim, arrival: Arrival) -> Vec<Key> {
        let Some(meta) = object.meta() else { return Vec::new() };
        let (mut key, version) = (self.viewer.key(meta), views::version(meta));
        if !self.claims.admits(&key, version, arrival) {
            return Vec::new();
        }
        let mut claim = self.viewer.claim(object).filter(|_| !matches!(arrival, Arrival::Deleted));
        // A claim and its volume name each other. One copy of each name will do.
        if let Some(claim) = &mut claim
            && let Some((name, row)) = self.volumes.rows.get_key_value(&claim.volume)
        {
            claim.volume = name.clone();
            if row.view.claim == key {
                key = row.view.claim.clone();
            }
        }
        self.claims.replace(key.clone(), claim);
        vec![key]
    }

    pub fn put_volume(&mut self, object: &wire::Volume, arrival: Arrival) -> Vec<Key> {
        let Some(meta) = object.meta() else { return Vec::new() };
        let (mut name, version) = (Name::from(meta.name.as_str()), views::version(meta));
        if !self.volumes.admits(&name, version, arrival) {
            return Vec::new();
        }
        let is_ours =
            views::driver_of(object) == Some(&self.driver) && !matches!(arrival, Arrival::Deleted);
        let mut volume = is_ours.then(|| self.viewer.volume(object)).flatten();
        if let Some(volume) = &mut volume
            && let Some((key, row)) = self.claims.rows.get_key_value(&volume.claim)
        {
            volume.claim = key.clone();
            if row.view.volume == name {
                name = row.view.volume.clone();
            }
        }
        let mut claims = Vec::from_iter(volume.as_ref().map(|volume| volume.claim.clone()));
        claims.extend(self.volumes.replace(name, volume).map(|old| old.claim));
        claims.dedup();
        claims
    }

    /// A read has found nothing where the cache held version `asked_at`.
    pub fn claim_is_gone(&mut self, key: &Key, asked_at: Version) {
        self.claims.remove_unless_newer(key, asked_at);
    }

    pub fn volume_is_gone(&mut self, name: &Name, asked_at: Version) {
        self.volumes.remove_unless_newer(name, asked_at);
    }
}

trait Versioned {
    fn version(&self) -> Version;
}

impl Versioned for Claim {
    fn version(&self) -> Version {
        self.version
    }
}

impl Versioned for Volume {
    fn version(&self) -> Version {
        self.version
    }
}

/// A relist updates rows in place and then sweeps, so it never holds a second copy.
#[derive(Debug)]
struct Table<K, V> {
    /// Boxed, so that the map's spare slots are small.
    rows: HashMap<K, Box<Row<V>>>,
    list: u32,
}

#[derive(Debug)]
struct Row<V> {
    view: V,
    /// The latest list that had begun when the object was last heard of.
    list: u32,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { rows: HashMap::new(), list: 0 }
    }
}

impl<K: Eq + Hash, V: Versioned> Table<K, V> {
    fn start_list(&mut self) {
        self.list = self.list.wrapping_add(1);
    }

    fn sweep<T>(&mut self, keep: impl Fn(K, V) -> T) -> Vec<T> {
        self.rows
            .extract_if(|_, row| row.list != self.list)
            .map(|(key, row)| keep(key, row.view))
            .collect()
    }

    /// Whether this version is news. A list or a live answer can also bring an older number than
    /// the cached one, after etcd was restored from a backup.
    fn admits(&mut self, key: &K, version: Version, arrival: Arrival) -> bool {
        // An answer must not bring back what a watch has since deleted.
        let Some(row) = self.rows.get_mut(key) else {
            return !matches!(arrival, Arrival::Answering(_));
        };
        let cached = row.view.version();
        match arrival {
            Arrival::Listed if std::mem::replace(&mut row.list, self.list) != self.list => {
                version != cached
            }
            Arrival::Answering(asked_at) if cached == asked_at => version != cached,
            Arrival::Listed | Arrival::Answering(_) | Arrival::Watched => version > cached,
            Arrival::Deleted => version >= cached,
        }
    }

    fn replace(&mut self, key: K, view: Option<V>) -> Option<V> {
        let old = match view {
            Some(view) => self.rows.insert(key, Box::new(Row { view, list: self.list })),
            None => self.rows.remove(&key),
        };
        old.map(|row| row.view)
    }

    fn remove_unless_newer(&mut self, key: &K, version: Version) {
        if self.rows.get(key).is_some_and(|row| row.view.version() <= version) {
            self.rows.remove(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Versioned for u64 {
        fn version(&self) -> Version {
            Version(*self)
        }
    }

    fn put(table: &mut Table<char, u64>, key: char, version: u64, arrival: Arrival) -> Option<u64> {
        if table.admits(&key, Version(version), arrival) {
            table.replace(key, Some(version).filter(|_| !matches!(arrival, Arrival::Deleted)));
        }
        table.rows.get(&key).map(|row| row.view)
    }

    #[test]
    fn a_lagging_watch_never_undoes_our_own_write() {
        let table = &mut Table::default();
        put(table, 'a', 5, Arrival::Watched);
        assert_eq!(put(table, 'a', 9, Arrival::Answering(Version(5))), Some(9));
        assert_eq!(put(table, 'a', 7, Arrival::Watched), Some(9));
        assert_eq!(put(table, 'a', 8, Arrival::Deleted), Some(9));
    }

    #[test]
    fn a_late_answer_neither_undoes_a_watch_nor_revives_a_claim() {
        let table = &mut Table::default();
        put(table, 'a', 9, Arrival::Watched);
        assert_eq!(put(table, 'a', 7, Arrival::Answering(Version(5))), Some(9));
        put(table, 'a', 10, Arrival::Deleted);
        assert_eq!(put(table, 'a', 7, Arrival::Answering(Version(5))), None);
    }

    #[test]
    fn a_relist_sweeps_what_vanished_and_keeps_what_we_wrote_meanwhile() {
        let table = &mut Table::default();
        for key in ['a', 'b', 'c', 'd'] {
            put(table, key, 5, Arrival::Watched);
        }
        table.start_list();
        put(table, 'a', 9, Arrival::Answering(Version(5)));
        assert_eq!(put(table, 'a', 5, Arrival::Listed), Some(9));
        assert_eq!(put(table, 'b', 5, Arrival::Listed), Some(5));
        assert_eq!(put(table, 'c', 2, Arrival::Listed), Some(2), "etcd was restored");
        assert_eq!(table.sweep(|key, _| key), ['d']);
    }
}
