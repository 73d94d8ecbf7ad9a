//! StatefulSets under Kubernetes' own controllers. The tests stand in for the kubelet.

use csi_modifier::lab::objects::merge;
use csi_modifier::lab::sandbox::Process;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::Patch;
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::world::{NewClaim, World, json, until};

impl World {
    pub fn sets(&self) -> Api<StatefulSet> {
        Api::namespaced(self.client(), self.namespace())
    }

    pub fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.client(), self.namespace())
    }

    /// A bound claim of class `silver`, as the controller would have made it for this set.
    pub async fn claim_of(&self, set: &str, name: &str) {
        let labelled = json!({"metadata": {"labels": {"app": set}}});
        self.bind(NewClaim::named(name).class(&self.class_name("silver")).claim(labelled)).await;
    }

    /// A set whose pods are Ready and whose claims have 1Gi of class `silver`. `patch` alters it.
    pub async fn stateful_set(&self, name: &str, templates: &[&str], replicas: u64, patch: Value) {
        static CONTROLLERS: OnceCell<Process> = OnceCell::const_new();
        let names = ["statefulset", "garbagecollector", "disruption"];
        CONTROLLERS.get_or_init(async || self.plane.start_controllers(&names).await.unwrap()).await;
        let template = |name: &&str| {
            json!({"metadata": {"name": name}, "spec": {
                "accessModes": ["ReadWriteOnce"],
                "resources": {"requests": {"storage": "1Gi"}},
                "storageClassName": self.namespace(),
                "volumeAttributesClassName": self.class_name("silver"),
            }})
        };
        let (labels, containers) =
            (json!({"app": name}), json!([{"name": "main", "image": "none"}]));
        let mut set = json!({
            "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name},
            "spec": {
                "replicas": replicas,
                "podManagementPolicy": "Parallel",
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}},
                "volumeClaimTemplates": templates.iter().map(template).collect::<Value>(),
            },
        });
        merge(&mut set, &patch);
        let start = set["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
        let pods: Vec<_> = (start..start + replicas).map(|at| format!("{name}-{at}")).collect();
        for (pod, template) in pods.iter().flat_map(|pod| templates.iter().map(move |it| (pod, it)))
        {
            self.claim_of(name, &format!("{template}-{pod}")).await;
        }
        self.apply(set).await;
        for pod in &pods {
            self.set_ready(pod, true).await;
        }
    }

    /// Waits for the pod to exist, and returns its UID.
    pub async fn pod_uid(&self, pod: &str) -> String {
        let uid = || async { self.pods().get_opt(pod).await.unwrap()?.metadata.uid };
        until(pod, uid, Option::is_some).await.unwrap()
    }

    pub async fn set_ready(&self, pod: &str, is_ready: bool) {
        self.pod_uid(pod).await;
        let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
        let status = Patch::Merge(json!({"status": {"phase": "Running", "conditions": [ready]}}));
        self.pods().patch_status(pod, &Default::default(), &status).await.unwrap();
    }

    pub async fn scale(&self, set: &str, replicas: u32) {
        let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
        self.sets().patch(set, &Default::default(), &patch).await.unwrap();
    }

    /// What the claim asks for, such as `2Gi gold`. It waits for the claim to exist.
    pub async fn asks(&self, claim: &str) -> String {
        let spec = json!(self.until(claim, |_| true).await.spec);
        let class = spec["volumeAttributesClassName"].as_str().unwrap_or("-");
        let size = spec["resources"]["requests"]["storage"].as_str().unwrap();
        format!("{size} {}", class.replace(&self.class_name(""), ""))
    }

    pub async fn all_ask(&self, claims: &[&str]) -> Vec<String> {
        futures::future::join_all(claims.iter().map(|claim| self.asks(claim))).await
    }
}
