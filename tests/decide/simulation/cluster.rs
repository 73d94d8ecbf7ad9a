//! What etcd holds.

use crate::decide::Name;
use crate::decide::call::Kind;
use crate::decide::engine::{Entry, Lease};
use crate::decide::objects::claim::{Claim, Key, Modification, Resize, Uid, Version};
use crate::decide::objects::condition::ConditionType::FileSystemResizePending;
use crate::decide::objects::volume::{Classes, Volume};
use crate::harness::{Pv, Setting, gi};

#[derive(Clone)]
pub struct Etcd {
    pub revision: Version,
    pub pairs: Vec<Pair>,
    pub classes: Classes,
    pub lease: Option<Lease>,
}

/// A claim, its volume, and perhaps a pod. Claim number 7 and its volume are both named `7`.
#[derive(Clone)]
pub struct Pair {
    pub key: Key,
    pub claim: Claim,
    pub pv: Pv,
    pub has_pod: bool,
}

pub fn number(name: &str) -> usize {
    name.parse().expect("a claim's number")
}

impl Etcd {
    pub fn new(claims: usize, namespace_of: impl Fn(usize) -> usize) -> Self {
        let pair = |number: usize| {
            let name = Name::from(number.to_string());
            let key =
                Key { namespace: format!("ns{}", namespace_of(number)).into(), name: name.clone() };
            let (uid, class) = (Uid::Other(name.clone()), (number % 2 == 1).then(|| "c".into()));
            let (request, capacity, version) = (gi(1), gi(1), Version(1));
            let claim = Claim {
                uid,
                version,
                volume: name.clone(),
                spec: class.clone(),
                current: class,
                request,
                capacity,
                ..Claim::default()
            };
            let mut pv = Pv::of(&claim);
            (pv.view.claim, pv.view.handle, pv.view.version) = (key.clone(), name, version);
            Pair { key, claim, pv, has_pod: false }
        };
        let classes = Setting::default().classes.unwrap_or_default();
        Self { revision: Version(1), pairs: (0..claims).map(pair).collect(), classes, lease: None }
    }

    pub fn next_revision(&mut self) -> Version {
        self.revision.0 += 1;
        self.revision
    }
}

impl Pair {
    pub fn claim_entry(&self) -> Entry<Key, Box<Claim>> {
        Entry {
            key: self.key.clone(),
            version: self.claim.version,
            view: Some(self.claim.clone().into()),
        }
    }

    pub fn volume_entry(&self) -> Entry<Name, Box<Volume>> {
        let view = &self.pv.view;
        Entry { key: self.key.name.clone(), version: view.version, view: Some(view.clone().into()) }
    }

    pub fn pod_entry(&self) -> Entry<Name, Vec<Name>> {
        let view = self.has_pod.then(|| vec![self.key.name.clone()]);
        Entry { key: self.key.name.clone(), version: Version(1), view }
    }
}

/// Whether the sidecar owes the claim a call of this kind, going by the docs and not by the engine.
pub fn needs_call(claim: &Claim, kind: Kind) -> bool {
    match (kind, &claim.modification) {
        (Kind::Modify, Modification::InProgress(_)) => true,
        (Kind::Modify, Modification::Settled | Modification::Pending(None)) => {
            claim.wants_another_class()
        }
        (Kind::Modify, _) => claim.spec.is_some(),
        (Kind::Expand, _) => {
            let is_told =
                claim.resize == Resize::None && claim.conditions.has(FileSystemResizePending);
            claim.wants_more_space() && !claim.resize.awaits_node() && !is_told
        }
    }
}
