//! A copy-on-write value that remembers its hash: the model copies and hashes millions of worlds.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};

#[derive(Clone, Default)]
pub struct Shared<T>(Arc<(T, OnceLock<u64>)>);

/// SplitMix64, a word at a time. Unoptimised, the standard hasher takes a third of the run.
struct Mixer(u64);

impl Hasher for Mixer {
    fn write_u64(&mut self, word: u64) {
        let mut mixed = (self.0 ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
        mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        self.0 = mixed ^ mixed >> 31;
    }

    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    fn write(&mut self, mut bytes: &[u8]) {
        // The leading one tells short words of different lengths apart.
        let mut word = 1;
        while let [byte, rest @ ..] = bytes {
            (word, bytes) = (word << 8 | u64::from(*byte), rest);
            if word >> 56 != 0 {
                self.write_u64(word);
                word = 1;
            }
        }
        self.write_u64(word);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

pub fn fingerprint(value: &impl Hash) -> u64 {
    let mut hasher = Mixer(0);
    value.hash(&mut hasher);
    hasher.finish()
}

impl<T> From<T> for Shared<T> {
    fn from(value: T) -> Self {
        Self(Arc::new((value, OnceLock::new())))
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.0
    }
}

impl<T: Clone> DerefMut for Shared<T> {
    fn deref_mut(&mut self) -> &mut T {
        let (value, hash) = Arc::make_mut(&mut self.0);
        hash.take();
        value
    }
}

impl<T> Shared<T> {
    /// `of` must be the same function each time.
    pub fn fingerprint(&self, of: impl FnOnce(&T) -> u64) -> u64 {
        *self.0.1.get_or_init(|| of(&self.0.0))
    }
}

impl<T: PartialEq> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || **self == **other
    }
}

impl<T: fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.0.fmt(f)
    }
}
