//! What is known of the cluster: PVCs, what they inherit from, and the pods that write to them.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

use super::rollout::is_about_rollout;
use super::store::Store;
use crate::cluster::annotation;
use crate::cluster::views::{self, Viewer, settings};
use crate::cluster::watch::Change;
use crate::cluster::wire::{self, Entry, Object, lookup, storage};
use crate::daemon::clock::now;
use crate::daemon::health::{Health, Part};
use crate::decide::Name;
use crate::decide::autoscale::policy::{InvalidValue, Layers, Policy, Settings};
use crate::decide::autoscale::usage::{Doubt, Reading};
use crate::decide::autoscale::{Journal, Mode};
use crate::decide::digest::digest;
use crate::decide::objects::claim::{Claim, Key, Uid};
use crate::decide::objects::quantity::Bytes;
use crate::decide::time::Stamp;

pub const PARTS: [Part; 7] = [
    Part::Claims,
    Part::Volumes,
    Part::Pods,
    Part::Nodes,
    Part::StatefulSets,
    Part::Namespaces,
    Part::StorageClasses,
];

pub enum Update {
    Claims(Change<wire::Claim>),
    Volumes(Change<wire::Volume>),
    Pods(Change<wire::Pod>),
    Nodes(Change<wire::Node>),
    Sets(Change<wire::StatefulSet>),
    Namespaces(Change<wire::AnyObject>),
    StorageClasses(Change<wire::StorageClass>),
}

#[derive(Default)]
pub struct Cache {
    pub claims: Store<ClaimView>,
    capacities: Store<Bytes>,
    pods: Store<PodView>,
    kubelets: Store<SocketAddr>,
    sets: Store<SetView>,
    namespaces: Store<Settings>,
    storage_classes: Store<StorageClassView>,
    /// By PVC.
    users: BTreeMap<Key, Vec<User>>,
    viewer: Viewer,
}

/// A PVC that is bound, and is not being deleted.
pub struct ClaimView {
    pub claim: Claim,
    /// `None` if it is only ever mounted read-only, and so cannot fill.
    pub mode: Option<Mode>,
    pub journal: Option<Box<Journal>>,
    settings: Settings,
    storage_class: Name,
    labels: Labels,
}

/// A pod that can write to a PVC, and what its node last said of that PVC.
pub struct User {
    pub pod: Name,
    pub pod_uid: Uid,
    pub node: Name,
    /// When we first saw the pod.
    pub since: Stamp,
    pub reading: Reading,
}

pub struct UserReading {
    pub claim: Key,
    pub pod_uid: Uid,
    pub reading: Reading,
}

#[derive(PartialEq)]
struct PodView {
    uid: Uid,
    node: Name,
    claims: Box<[Name]>,
}

struct SetView {
    settings: Settings,
    templates: Box<[Name]>,
    ordinals: Range<i64>,
    labels: Labels,
    /// A digest of all that a rollout goes by, if the set has or has had one.
    rollout: Option<u64>,
}

struct StorageClassView {
    settings: Settings,
    allows_expansion: bool,
}

/// A digest of each key and value.
type Labels = Box<[u64]>;

/// The objects that an update was about.
#[derive(Default)]
pub struct Changed {
    pub claims: Vec<Key>,
    /// The PVCs of pods that have changed.
    pub used_claims: Vec<Key>,
    /// Only those whose rollout the change concerns.
    pub sets: Vec<Key>,
}

impl Cache {
    /// With any kind missing, a PVC could inherit a policy from which it has opted out.
    pub fn is_current(&self) -> bool {
        self.claims.is_current()
            && self.capacities.is_current()
            && self.pods.is_current()
            && self.kubelets.is_current()
            && self.sets.is_current()
            && self.namespaces.is_current()
            && self.storage_classes.is_current()
    }

    pub fn apply(&mut self, update: Update, health: &Health) -> Changed {
        let (viewer, mut changed) = (&mut self.viewer, Changed::default());
        match update {
            Update::Claims(change) => {
                health.follow_cache(Part::Claims, &change);
                let claims = self.claims.apply(change, viewer, claim_view);
                changed.claims.extend(claims.into_iter().map(|(key, _)| key));
            }
            Update::Volumes(change) => {
                health.follow_cache(Part::Volumes, &change);
                self.capacities
                    .apply(change, viewer, |it, _| storage(&it.spec?.capacity)?.parse().ok());
            }
            Update::Pods(change) => {
                health.follow_cache(Part::Pods, &change);
                for (pod, old) in self.pods.apply(change, viewer, pod_view) {
                    let views = old.as_deref().into_iter().chain(self.pods.get(&pod));
                    let claims = views.flat_map(|view| &view.claims).cloned();
                    changed.used_claims.extend(claims.map(|name| Key { name, ..pod.clone() }));
                    self.update_users(&pod, old.as_deref());
                }
            }
            Update::Nodes(change) => {
                health.follow_cache(Part::Nodes, &change);
                self.kubelets.apply(change, viewer, |node, _| kubelet_address(node));
            }
            Update::Sets(change) => {
                health.follow_cache(Part::StatefulSets, &change);
                for (key, old) in self.sets.apply(change, viewer, |set, _| set_view(set)) {
                    if old.and_then(|it| it.rollout)
                        != self.sets.get(&key).and_then(|it| it.rollout)
                    {
                        changed.sets.push(key);
                    }
                }
            }
            Update::Namespaces(change) => {
                health.follow_cache(Part::Namespaces, &change);
                self.namespaces.apply(change, viewer, |it, _| Some(settings(it.meta()?)));
            }
            Update::StorageClasses(change) => {
                health.follow_cache(Part::StorageClasses, &change);
                self.storage_classes.apply(change, viewer, |class, _| {
                    let allows_expansion = class.allow_volume_expansion;
                    Some(StorageClassView { settings: settings(class.meta()?), allows_expansion })
                });
            }
        }
        changed
    }

    fn update_users(&mut self, pod: &Key, old: Option<&PodView>) {
        let new = self.pods.get(pod);
        if new == old {
            return;
        }
        let key = |claim: &Name| Key { namespace: pod.namespace.clone(), name: claim.clone() };
        for claim in old.iter().flat_map(|old| &old.claims).map(key) {
            let users = self.users.entry(claim.clone()).or_default();
            users.retain(|user| user.pod != pod.name);
            if users.is_empty() {
                self.users.remove(&claim);
            }
        }
        let Some(PodView { uid, node, claims }) = new else { return };
        for claim in claims.iter().map(key) {
            self.users.entry(claim).or_insert_with(|| Vec::with_capacity(1)).push(User {
                pod: pod.name.clone(),
                pod_uid: uid.clone(),
                node: node.clone(),
                since: now(),
                reading: Reading::Missing(Doubt::NotReported),
            });
        }
    }

    pub fn users(&self, claim: &Key) -> &[User] {
        self.users.get(claim).map_or(&[], Vec::as_slice)
    }

    /// A reading for a pod that has gone meanwhile is dropped.
    pub fn keep(&mut self, new: &UserReading) {
        let users = self.users.get_mut(&new.claim).into_iter().flatten();
        users
            .filter(|it| it.pod_uid == new.pod_uid)
            .for_each(|it| it.reading = new.reading.clone());
    }

    pub fn kubelet(&self, node: &Name) -> Option<SocketAddr> {
        self.kubelets.named(node).copied()
    }

    pub fn provisioned(&self, view: &ClaimView) -> Bytes {
        self.capacities.named(&view.claim.volume).copied().unwrap_or_default()
    }

    pub fn is_expandable(&self, view: &ClaimView) -> bool {
        self.storage_classes.named(&view.storage_class).is_some_and(|it| it.allows_expansion)
    }

    pub fn policy(&self, key: &Key, view: &ClaimView) -> Option<Result<Policy, InvalidValue>> {
        let set = self.set_of(key, view);
        let set = set.as_ref().and_then(|(set, template)| Some((self.sets.get(set)?, *template)));
        let layers = Layers {
            claim: &view.settings,
            set: set.map(|(set, template)| (&set.settings, template)),
            // A Namespace whose watch lags behind its first PVC may be about to opt out.
            namespace: Some(self.namespaces.named(&key.namespace)?),
            storage_class: self.storage_classes.named(&view.storage_class).map(|it| &it.settings),
        };
        layers.policy()
    }

    pub fn has_rollout(&self, set: &Key) -> bool {
        self.sets.get(set).is_some_and(|set| set.rollout.is_some())
    }

    pub fn sets_with_rollouts(&self) -> impl Iterator<Item = &Key> {
        self.sets.iter().filter(|(_, set)| set.rollout.is_some()).map(|(key, _)| key)
    }

    /// The PVC's StatefulSet, if that has a rollout.
    pub fn rollout_of(&self, claim: &Key) -> Option<Key> {
        let (set, _) = self.set_of(claim, self.claims.get(claim)?)?;
        self.has_rollout(&set).then_some(set)
    }

    /// Each with its policy, if it has a valid one.
    pub fn claims_of(&self, set: &Key) -> BTreeMap<Key, Option<Policy>> {
        let near = self.claims.within(&set.namespace);
        let own = near.filter(|(key, view)| self.set_of(key, view).is_some_and(|it| it.0 == *set));
        own.map(|(key, view)| (key.clone(), self.policy(key, view).and_then(Result::ok))).collect()
    }

    /// The PVC's StatefulSet, and its template there. PVCs are named TEMPLATE-SET-ORDINAL, which
    /// anyone can spell, so beyond the present replicas only one with the set's labels counts.
    pub fn set_of<'a>(&self, key: &'a Key, view: &ClaimView) -> Option<(Key, &'a str)> {
        let (stem, digits) = key.name.rsplit_once('-')?;
        let ordinal = digits.parse().ok().filter(|number: &i64| number.to_string() == digits)?;
        stem.match_indices('-').find_map(|(dash, _)| {
            let template = &stem[..dash];
            let set_key = Key { namespace: key.namespace.clone(), name: stem[dash + 1..].into() };
            let set = self.sets.get(&set_key)?;
            let has_labels = set.labels.iter().all(|label| view.labels.contains(label));
            let is_member = set.templates.iter().any(|known| **known == *template)
                && (has_labels || set.ordinals.contains(&ordinal));
            is_member.then_some((set_key, template))
        })
    }
}

fn labels(entries: &[Entry]) -> Labels {
    entries.iter().map(|entry| digest((&entry.key, &entry.value))).collect()
}

fn claim_view(object: wire::Claim, viewer: &mut Viewer) -> Option<ClaimView> {
    let meta = object.meta().filter(|meta| meta.deletion_timestamp.is_none())?;
    let (claim, spec) = (viewer.claim(&object)?, object.spec.as_ref()?);
    let mode = if spec.access_modes == ["ReadOnlyMany"] {
        None
    } else if spec.volume_mode == "Block" {
        Some(Mode::Block)
    } else if spec.access_modes.iter().any(|mode| mode == "ReadWriteMany") {
        Some(Mode::Shared)
    } else {
        Some(Mode::FileSystem)
    };
    let journal = lookup(&meta.annotations, Journal::ANNOTATION);
    let storage_class = lookup(&meta.annotations, annotation::STORAGE_CLASS);
    Some(ClaimView {
        mode,
        journal: journal.and_then(|text| Journal::parse(text, &claim)).map(Box::new),
        settings: settings(meta),
        storage_class: storage_class.unwrap_or(&spec.storage_class_name).into(),
        labels: labels(&meta.labels),
        claim,
    })
}

fn pod_view(mut pod: wire::Pod, _: &mut Viewer) -> Option<PodView> {
    let is_read_only = |volume: &wire::pod::Volume| {
        let claim = volume.source.as_ref().and_then(|it| it.persistent_volume_claim.as_ref());
        claim.is_some_and(|claim| claim.read_only)
    };
    pod.spec.as_mut()?.volumes.retain(|volume| !is_read_only(volume));
    let claims = views::claims_of(&pod);
    if claims.is_empty() {
        return None;
    }
    let (uid, node) = (pod.meta()?.uid.as_str().into(), pod.spec?.node_name.into());
    Some(PodView { uid, node, claims: claims.into() })
}

fn kubelet_address(node: wire::Node) -> Option<SocketAddr> {
    let status = node.status?;
    let mut internal = status.addresses.iter().filter(|it| it.r#type == "InternalIP");
    let address: IpAddr = internal.find_map(|it| it.address.parse().ok())?;
    let port = status.daemon_endpoints.and_then(|it| it.kubelet_endpoint).map_or(0, |it| it.port);
    Some((address, port.try_into().ok()?).into())
}

fn set_view(set: wire::StatefulSet) -> Option<SetView> {
    let (meta, spec) = (set.metadata?, set.spec?);
    let start = i64::from(spec.ordinals.map_or(0, |ordinals| ordinals.start));
    let templates = spec.volume_claim_templates.into_iter();
    let mut about: Vec<_> =
        meta.annotations.iter().filter(|it| is_about_rollout(&it.key)).collect();
    about.sort_by_key(|entry| &entry.key);
    Some(SetView {
        rollout: (!about.is_empty()).then(|| digest((&meta.uid, about, start, spec.replicas))),
        settings: settings(&meta),
        templates: templates.filter_map(|it| Some(it.metadata?.name.into())).collect(),
        ordinals: start..start + i64::from(spec.replicas),
        labels: labels(&spec.selector.unwrap_or_default().match_labels),
    })
}
