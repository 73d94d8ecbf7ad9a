//! What a user does to claims and sees of them.

use csi_modifier::lab::{objects, summary};
use k8s_openapi::api::core::v1::{Event, PersistentVolume};
use kube::Api;
use kube::api::ListParams;
use serde_json::Value;

use super::{Claim, NewClaim, World, json, until};

impl World {
    /// The real name of the class that tests call `name`.
    pub fn class_name(&self, name: &str) -> String {
        format!("{}-{name}", self.namespace())
    }

    /// Creates a class with the parameters `{tier: name}`.
    pub async fn class(&self, name: &str) {
        self.class_with(name, json!({})).await;
    }

    pub async fn classes(&self, names: &[&str]) {
        for name in names {
            self.class(name).await;
        }
    }

    /// Like [`Self::class`], after a merge patch such as `{"driverName": "other"}`.
    pub async fn class_with(&self, name: &str, patch: Value) {
        let mut class = self.fixtures.class_manifest(&self.class_name(name), json!({"tier": name}));
        objects::merge(&mut class, &patch);
        objects::apply(&self.fixtures.client, class).await.unwrap();
    }

    /// Creates or updates an object, such as a Secret or a Pod, in the world's namespace.
    pub async fn apply(&self, mut object: Value) {
        object["metadata"]["namespace"] = self.namespace().into();
        objects::apply(&self.fixtures.client, object).await.unwrap();
    }

    /// Creates a bound claim of 1Gi with no class.
    pub async fn claim(&self, name: &str) -> Claim {
        self.bind(NewClaim::named(name)).await
    }

    /// Creates a bound claim of 1Gi that is settled at `class`.
    pub async fn claim_at(&self, name: &str, class: &str) -> Claim {
        self.bind(NewClaim::named(name).class(&self.class_name(class))).await
    }

    /// Creates any bound claim. Class names in `new` need [`Self::class_name`].
    pub async fn bind(&self, new: NewClaim) -> Claim {
        self.fixtures.bind(&new).await.unwrap()
    }

    /// Deletes a claim and its PV, at once.
    pub async fn delete(&self, claim: &str) {
        self.fixtures.claims().delete(claim, &Default::default()).await.unwrap();
        let volume = self.fixtures.volume_name(claim);
        self.fixtures.volumes().delete(&volume, &Default::default()).await.unwrap();
    }

    pub async fn set_class(&self, claim: &str, class: &str) -> Claim {
        self.fixtures.set_class(claim, Some(&self.class_name(class))).await.unwrap()
    }

    /// Sets the claim's class to none.
    pub async fn clear_class(&self, claim: &str) -> Claim {
        self.fixtures.set_class(claim, None).await.unwrap()
    }

    pub async fn set_size(&self, claim: &str, size: &str) -> Claim {
        self.fixtures.set_size(claim, size).await.unwrap()
    }

    pub async fn set_class_and_size(&self, claim: &str, class: &str, size: &str) -> Claim {
        self.fixtures.set_class_and_size(claim, &self.class_name(class), size).await.unwrap()
    }

    /// A merge patch of the claim's metadata or spec.
    pub async fn patch(&self, claim: &str, patch: Value) -> Claim {
        self.fixtures.patch(claim, patch).await.unwrap()
    }

    /// A strategic merge patch of the fields inside `status`, as the kubelet would send.
    pub async fn patch_status(&self, claim: &str, status: Value) -> Claim {
        self.fixtures.patch_status(claim, status).await.unwrap()
    }

    pub async fn get(&self, claim: &str) -> Claim {
        self.fixtures.claims().get(claim).await.unwrap()
    }

    /// The claim's PV.
    pub async fn volume(&self, claim: &str) -> PersistentVolume {
        self.fixtures.volumes().get(&self.fixtures.volume_name(claim)).await.unwrap()
    }

    /// The class that the claim's PV names, or `-`.
    pub async fn volume_class(&self, claim: &str) -> String {
        let class = self.volume(claim).await.spec.unwrap().volume_attributes_class_name;
        self.unprefixed(class.as_deref().unwrap_or("-"))
    }

    /// `Settled current=a`, or
    /// `InProgress target=a current=- ModifyingVolume:AwaitingRetry ModifyVolumeError:Internal`.
    pub fn state_of(&self, claim: &Claim) -> String {
        self.unprefixed(&summary::class_state(claim))
    }

    pub async fn state(&self, claim: &str) -> String {
        self.state_of(&self.get(claim).await)
    }

    /// `Settled allocated=- capacity=1Gi`, or
    /// `NodeResizePending allocated=2Gi capacity=1Gi Resizing FileSystemResizePending`.
    pub async fn size_state(&self, claim: &str) -> String {
        summary::size_state(&self.get(claim).await)
    }

    /// Watches the claim until `wanted` accepts it.
    pub async fn until(&self, claim: &str, wanted: impl Fn(&Claim) -> bool) -> Claim {
        self.watch_for("the condition", claim, wanted).await
    }

    /// Watches the claim until its [`Self::state`] is exactly `state`.
    pub async fn until_state(&self, claim: &str, state: &str) -> Claim {
        self.watch_for(state, claim, |now| self.state_of(now) == state).await
    }

    /// Watches the claim until its [`Self::size_state`] is exactly `state`.
    pub async fn until_size_state(&self, claim: &str, state: &str) -> Claim {
        self.watch_for(state, claim, |now| summary::size_state(now) == state).await
    }

    /// The claim's events, oldest first.
    pub async fn events(&self, claim: &str) -> Vec<Event> {
        let about = ListParams::default().fields(&format!("involvedObject.name={claim}"));
        let events = Api::<Event>::namespaced(self.client(), self.namespace());
        let mut events = events.list(&about).await.unwrap().items;
        events.sort_by(|a, b| a.first_timestamp.cmp(&b.first_timestamp));
        events
    }

    pub async fn until_event(&self, claim: &str, reason: &str) -> Event {
        let has_reason = |event: &Event| event.reason.as_deref() == Some(reason);
        let events = until(reason, || self.events(claim), |all| all.iter().any(has_reason)).await;
        events.into_iter().find(has_reason).unwrap()
    }

    /// Allows `claims` claims of `class` in the namespace.
    pub async fn quota(&self, class: &str, claims: u32) {
        self.fixtures.quota(&self.class_name(class), claims).await.unwrap();
    }

    pub async fn quota_used(&self, class: &str) -> u32 {
        self.fixtures.quota_used(&self.class_name(class)).await.unwrap()
    }

    pub async fn until_quota_used(&self, class: &str, claims: u32) {
        until("the quota's usage", || self.quota_used(class), |used| *used == claims).await;
    }

    fn unprefixed(&self, text: &str) -> String {
        text.replace(&self.class_name(""), "")
    }

    async fn watch_for(&self, goal: &str, claim: &str, wanted: impl Fn(&Claim) -> bool) -> Claim {
        let error = match self.fixtures.until(claim, wanted).await {
            Ok(claim) => return claim,
            Err(error) => error,
        };
        let now = self.get(claim).await;
        let (state, size) = (self.state_of(&now), summary::size_state(&now));
        let whole = json!({"spec": now.spec, "status": now.status});
        panic!("{error}\nwanted: {goal}\nclass:  {state}\nsize:   {size}\n{whole:#}")
    }
}
