//! A ServiceAccount with the rules that `deploy/` ships.

use anyhow::{Context, Result};
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{Api, Client};
use serde_json::{Value, from_value, json};

use crate::lab::objects::apply;
use crate::lab::wait::poll;

const RULES: &str = include_str!("../../../deploy/base/rbac.yaml");
const SECRET_RULES: &str = include_str!("../../../deploy/components/secrets/rbac.yaml");

/// The name that the manifests give the account, and start the name of each role with.
const SHIPPED_NAME: &str = "csi-modifier";

const TOKEN_LIFETIME_SECONDS: u32 = 365 * 24 * 3600;

/// The rules of `deploy/base`, or a variation on them.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    withheld: Vec<(String, Option<String>)>,
    secrets: bool,
}

impl Grants {
    /// Leaves out the rule for `resource`, such as `pods` or `persistentvolumeclaims/status`.
    pub fn without(mut self, resource: &str) -> Self {
        self.withheld.push((resource.into(), None));
        self
    }

    pub fn without_verb(mut self, verb: &str, resource: &str) -> Self {
        self.withheld.push((resource.into(), Some(verb.into())));
        self
    }

    /// Adds the rule of `deploy/components/secrets`.
    pub fn with_secrets(mut self) -> Self {
        self.secrets = true;
        self
    }

    fn allows(&self, verb: &Value, resource: &Value) -> bool {
        let is_withheld = self.withheld.iter().any(|(withheld, only)| {
            resource == withheld && only.as_ref().is_none_or(|only| verb == only)
        });
        !is_withheld && (self.secrets || resource != "secrets")
    }
}

#[derive(Clone)]
pub struct Account {
    pub namespace: String,
    pub name: String,
    pub token: String,
}

impl Account {
    /// `name` also names its cluster roles, so it must be unique on the plane.
    pub async fn create(
        client: &Client,
        namespace: &str,
        name: &str,
        grants: &Grants,
    ) -> Result<Self> {
        let tokenless = Self { namespace: namespace.into(), name: name.into(), token: "".into() };
        tokenless.grant(client, grants).await?;
        Self::with_token(client, namespace, name).await
    }

    /// An account that already exists, with a new token.
    pub(crate) async fn with_token(client: &Client, namespace: &str, name: &str) -> Result<Self> {
        let request =
            json!({"spec": {"audiences": [], "expirationSeconds": TOKEN_LIFETIME_SECONDS}});
        let mut issued: Value = Api::<ServiceAccount>::namespaced(client.clone(), namespace)
            .create_subresource("token", name, &Default::default(), &request)
            .await?;
        let token = from_value(issued["status"]["token"].take());
        let token = token.context("the API server issued no token")?;
        Ok(Self { namespace: namespace.into(), name: name.into(), token })
    }

    /// Replaces its rules, and waits until the API server enforces the new ones.
    pub async fn grant(&self, client: &Client, grants: &Grants) -> Result<()> {
        let manifests = format!("{RULES}---\n{SECRET_RULES}")
            .replace(
                &format!("namespace: {SHIPPED_NAME}"),
                &format!("namespace: {}", self.namespace),
            )
            .replace(&format!("name: {SHIPPED_NAME}"), &format!("name: {}", self.name));
        let mut expected = Vec::new();
        for mut object in serde_saphyr::from_multiple::<Value>(&manifests)? {
            if let Some(rules) = object.get_mut("rules").and_then(Value::as_array_mut) {
                rules.retain_mut(|rule| self.narrow(rule, grants, &mut expected));
            }
            apply(client, object).await?;
        }
        for (access, allowed) in &expected {
            self.until_enforced(client, access, *allowed).await?;
        }
        Ok(())
    }

    /// The name that the API server knows it by.
    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace, self.name)
    }

    /// Takes the withheld verbs out of `rule`, notes what would show that the result is in force,
    /// and tells whether any verb is left.
    fn narrow(&self, rule: &mut Value, grants: &Grants, expected: &mut Vec<(Value, bool)>) -> bool {
        let resource = rule["resources"][0].clone();
        let verbs = rule["verbs"].as_array().cloned().unwrap_or_default();
        let (kept, withheld): (Vec<_>, Vec<_>) =
            verbs.into_iter().partition(|verb| grants.allows(verb, &resource));
        for (verb, allowed) in [(kept.first(), true), (withheld.first(), false)] {
            let group = &rule["apiGroups"][0];
            expected.extend(verb.map(|verb| {
                let namespace = &self.namespace;
                let access =
                    json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace});
                (access, allowed)
            }));
        }
        rule["verbs"] = json!(kept);
        !kept.is_empty()
    }

    /// Waits until the API server allows or denies `access`, as `allowed` says.
    pub(crate) async fn until_enforced(
        &self,
        client: &Client,
        access: &Value,
        allowed: bool,
    ) -> Result<()> {
        let is_enforced = || async { (self.may(client, access).await? == allowed).then_some(()) };
        poll(is_enforced).await.with_context(|| format!("RBAC never applied to {access}"))
    }

    /// `None` if the API server could not be asked.
    pub async fn may(&self, client: &Client, access: &Value) -> Option<bool> {
        let review = json!({"spec": {"user": self.user(), "resourceAttributes": access}});
        let reviews = Api::<SubjectAccessReview>::all(client.clone());
        let answer = reviews.create(&Default::default(), &from_value(review).ok()?).await.ok()?;
        Some(answer.status?.allowed)
    }
}
