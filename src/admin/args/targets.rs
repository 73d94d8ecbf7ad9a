//! The ways to say which claims a command is for.

use std::str::FromStr;

use crate::decide::Name;

const CLAIM_KINDS: [&str; 3] = ["pvc", "persistentvolumeclaim", "persistentvolumeclaims"];
const SET_KINDS: [&str; 5] =
    ["sts", "statefulset", "statefulsets", "statefulset.apps", "statefulsets.apps"];
/// Much more likely a mistake than a namespace. NAMESPACE/pvc/NAME reaches such a namespace.
const OTHER_KINDS: [&str; 8] =
    ["po", "pod", "pods", "pv", "persistentvolume", "deploy", "deployment", "deployment.apps"];
const FORMS: &str = "expected a claim as NAME or pvc/NAME, or a StatefulSet as sts/NAME; \
                     NAMESPACE/ may come before each";

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Which claims")]
pub struct Targets {
    /// [NAMESPACE/]NAME, or [NAMESPACE/]sts/NAME
    #[arg(value_name = "TARGET")]
    pub named: Vec<Target>,
    /// Every claim in the namespace
    #[arg(long, conflicts_with = "named")]
    pub all: bool,
    /// Only claims that have or ask for this class
    #[arg(long, value_name = "CLASS", value_parser = class_name)]
    pub from_class: Option<Name>,
    /// Only this volumeClaimTemplate of sts/NAME
    #[arg(long, value_name = "NAME")]
    pub template: Option<String>,
    /// Leave out these claims or StatefulSets
    #[arg(long, value_name = "TARGET", value_delimiter = ',')]
    pub exclude: Vec<Target>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub kind: TargetKind,
    pub namespace: Option<Name>,
    pub name: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TargetKind {
    Claim,
    Set,
}

impl Targets {
    pub fn names_a_set(&self) -> bool {
        self.named.iter().any(|target| target.kind == TargetKind::Set)
    }

    /// The answer about one named claim has its fields at the top, not in a list.
    pub fn is_one_claim(&self) -> bool {
        self.named.len() == 1 && !self.names_a_set()
    }
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let kind_of = |word: &str| {
            let is_among = |kinds: &[&str]| kinds.contains(&word.to_lowercase().as_str());
            let claim = is_among(&CLAIM_KINDS).then_some(TargetKind::Claim);
            claim.or(is_among(&SET_KINDS).then_some(TargetKind::Set))
        };
        let (namespace, kind, name) = match text.split('/').collect::<Vec<_>>()[..] {
            [name] => (None, TargetKind::Claim, name),
            [first, _] if OTHER_KINDS.contains(&first) => return Err(FORMS),
            [first, name] => match kind_of(first) {
                Some(kind) => (None, kind, name),
                None => (Some(first), TargetKind::Claim, name),
            },
            [namespace, kind, name] => (Some(namespace), kind_of(kind).ok_or(FORMS)?, name),
            _ => return Err(FORMS),
        };
        let is_valid = is_name(name) && namespace.is_none_or(is_name);
        is_valid
            .then(|| Self { kind, namespace: namespace.map(Name::from), name: name.into() })
            .ok_or(FORMS)
    }
}

pub fn class_name(text: &str) -> Result<Name, &'static str> {
    let kinds = ["vac", "volumeattributesclass", "volumeattributesclass.storage.k8s.io"];
    let name = match text.split_once('/') {
        Some((kind, name)) if kinds.contains(&kind.to_lowercase().as_str()) => name,
        _ => text,
    };
    is_name(name).then(|| name.into()).ok_or("expected the name of a VolumeAttributesClass")
}

fn is_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= 253
        && name.starts_with(is_plain)
        && name.chars().all(|c| is_plain(c) || matches!(c, '-' | '.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_word_is_a_kind_before_it_is_a_namespace() {
        for (text, kind, namespace) in [
            ("db", TargetKind::Claim, None),
            ("PVC/db", TargetKind::Claim, None),
            ("shop/db", TargetKind::Claim, Some("shop")),
            ("sts/pvc/db", TargetKind::Claim, Some("sts")),
            ("statefulset.apps/db", TargetKind::Set, None),
            ("shop/sts/db", TargetKind::Set, Some("shop")),
        ] {
            let expected = Target { kind, namespace: namespace.map(Name::from), name: "db".into() };
            assert_eq!(text.parse(), Ok(expected));
        }
        for text in ["", "pod/db", "shop/pod/db", "/db", "sts/", "a/b/c/d", "../db", "Db"] {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
    }
}
