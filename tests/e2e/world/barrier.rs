//! Ways to know that something has not happened, without sleeping.

use std::sync::atomic::{AtomicU32, Ordering};

use super::{Call, World, until};

impl World {
    /// Has the sidecar modify a new claim. Its watches are ordered, so by then it has seen every
    /// earlier change to a claim, a volume or a class, and has started whatever those called for.
    pub async fn barrier(&self) {
        static BARRIERS: AtomicU32 = AtomicU32::new(0);
        let name = format!("barrier{}", BARRIERS.fetch_add(1, Ordering::Relaxed));
        self.class(&name).await;
        self.claim(&name).await;
        self.set_class(&name, &name).await;
        self.until_state(&name, &format!("Settled current={name}")).await;
    }

    /// Waits until the plugin has received at least `count` calls for this claim's volume.
    pub async fn until_calls_for(&self, claim: &str, count: usize) -> Vec<Call> {
        let calls = || async {
            self.plugin.calls().into_iter().filter(|call| call.volume_id == claim).collect()
        };
        until("the claim's calls", calls, |calls: &Vec<Call>| calls.len() >= count).await
    }

    /// The status codes of the sidecars' writes to this claim, in order.
    pub fn writes_to_claim(&self, claim: &str) -> Vec<u64> {
        let writes = self.writes_to("persistentvolumeclaims/status").into_iter();
        writes.filter(|write| write.name == claim).map(|write| write.code).collect()
    }
}
