//! The YAML file that tells the plugin how to behave. `docs/mock.md` is its reference.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_saphyr::Spanned;

use super::record::{Parameters, Request};
use super::rule::{self, Rule};
use crate::lab::input;

/// The default is a correct driver that accepts every parameter.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Script {
    version: Option<Spanned<String>>,
    #[serde(deserialize_with = "rule::whole_number")]
    seed: u64,
    #[serde(deserialize_with = "rule::whole_number")]
    pub(super) not_ready_probes: u64,
    pub(super) unknown_volumes: UnknownVolumes,
    pub(super) volumes: BTreeMap<String, StartingVolume>,
    pub(super) valid_parameters: Option<BTreeMap<String, Vec<String>>>,
    #[serde(deserialize_with = "rule::size")]
    pub(super) round_up_to: Option<i64>,
    pub(super) node_expansion_required: bool,
    #[serde(deserialize_with = "rule::duration")]
    pub(super) merge_window: Option<Duration>,
    rules: Option<Vec<Spanned<Rule>>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum UnknownVolumes {
    #[default]
    Adopt,
    NotFound,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct StartingVolume {
    #[serde(deserialize_with = "rule::size")]
    pub capacity: Option<i64>,
    pub parameters: Parameters,
}

impl Script {
    pub fn parse(text: &str) -> Result<Self> {
        let script = match input::parse_yaml::<Option<Self>>(text) {
            Ok(script) => script.unwrap_or_default(),
            Err(error) => {
                let mistake = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
                bail!("{mistake}{}", input::hint(text))
            }
        };
        if let Some(version) = script.version.as_ref().filter(|version| version.value != "1") {
            bail!("this csi-lab reads only version 1 at line {}", version.referenced.line());
        }
        for rule in script.rules.iter().flatten() {
            if let Some(mistake) = rule.value.contradiction() {
                bail!("{mistake}, in the rule at line {}", rule.referenced.line());
            }
        }
        Ok(script)
    }
}

/// A script, and how far it has been played.
pub(super) struct Playback {
    pub script: Script,
    rules: Vec<CountedRule>,
    dice: fastrand::Rng,
    probes: u64,
}

struct CountedRule {
    rule: Arc<Rule>,
    calls_by_volume: HashMap<String, u64>,
}

impl Playback {
    pub fn new(mut script: Script) -> Self {
        let counted = |rule: Spanned<Rule>| CountedRule {
            rule: Arc::new(rule.value),
            calls_by_volume: HashMap::new(),
        };
        let rules = script.rules.take().into_iter().flatten().map(counted).collect();
        Self { dice: fastrand::Rng::with_seed(script.seed), script, rules, probes: 0 }
    }

    /// The first rule that takes the call. Later rules count it all the same, so that `call: 1`
    /// and `call: 2` mean the first and the second.
    pub fn choose(&mut self, request: &Request, running: usize) -> Arc<Rule> {
        let mut chosen = None;
        for counted in self.rules.iter_mut().filter(|counted| counted.rule.describes(request)) {
            let count = counted.calls_by_volume.entry(request.volume_id.clone()).or_default();
            *count += 1;
            if chosen.is_none() && counted.rule.takes(*count, running, &mut self.dice) {
                chosen = Some(counted.rule.clone());
            }
        }
        chosen.unwrap_or_default()
    }

    /// Counts a probe, and says whether the plugin is ready.
    pub fn probe(&mut self) -> bool {
        self.probes += 1;
        self.probes > self.script.not_ready_probes
    }
}
