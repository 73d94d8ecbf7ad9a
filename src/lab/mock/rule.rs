//! One rule of a script: which calls it takes, and what happens to them.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::Code;
use super::record::{Parameters, Request};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    Modify,
    Expand,
    Create,
    Delete,
}

/// The default takes every modify and expand call, and treats it correctly.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Rule {
    #[serde(deserialize_with = "given")]
    method: Option<Method>,
    #[serde(deserialize_with = "given")]
    volume: Option<String>,
    parameters: Parameters,
    #[serde(deserialize_with = "given")]
    busy: Option<bool>,
    #[serde(deserialize_with = "call_numbers")]
    call: Option<RangeInclusive<u64>>,
    #[serde(deserialize_with = "chance")]
    chance: Option<f64>,

    #[serde(deserialize_with = "code")]
    pub code: Option<Code>,
    #[serde(deserialize_with = "given")]
    pub message: Option<String>,
    #[serde(deserialize_with = "duration")]
    pub delay: Option<Duration>,
    pub hang: bool,
    pub drop: bool,
    #[serde(deserialize_with = "given")]
    pub apply: Option<bool>,
    #[serde(deserialize_with = "given")]
    pub apply_only: Option<Vec<String>>,
    #[serde(deserialize_with = "size")]
    pub capacity: Option<i64>,
    #[serde(deserialize_with = "given")]
    pub node_expansion_required: Option<bool>,
}

impl Rule {
    /// Whether the call is of the sort that this rule counts.
    pub fn describes(&self, request: &Request) -> bool {
        let is_change = matches!(request.method, Method::Modify | Method::Expand);
        self.method.map_or(is_change, |method| method == request.method)
            && self.volume.as_ref().is_none_or(|pattern| fits(pattern, &request.volume_id))
            && self.parameters.iter().all(|(key, pattern)| {
                request.parameters.get(key).is_some_and(|value| fits(pattern, value))
            })
    }

    /// Whether the rule takes the `count`th such call, given how many others are being worked on.
    pub fn takes(&self, count: u64, running: usize, dice: &mut fastrand::Rng) -> bool {
        self.busy.is_none_or(|busy| busy == (running > 0))
            && self.call.as_ref().is_none_or(|numbers| numbers.contains(&count))
            && self.chance.is_none_or(|chance| dice.f64() < chance)
    }

    /// Names a combination of keys in which one of them could have no effect.
    pub fn contradiction(&self) -> Option<&'static str> {
        let endings = [self.code.is_some(), self.hang, self.drop];
        let fails = self.code.is_some_and(|code| code != Code::OK);
        let shapes_reply = self.capacity.is_some() || self.node_expansion_required.is_some();
        let may_be = |wanted| self.method.is_none_or(|method| method == wanted);
        if endings.into_iter().filter(|set| *set).count() > 1 {
            Some("a rule can have only one of code, hang and drop")
        } else if self.message.is_some() && !fails && !self.hang {
            Some("a message needs a code other than OK")
        } else if self.apply.is_some() && self.apply_only.is_some() {
            Some("a rule can have only one of apply and apply-only")
        } else if self.apply_only.is_some() && !may_be(Method::Modify) {
            Some("apply-only is for modify calls")
        } else if !self.parameters.is_empty() && !may_be(Method::Modify) && !may_be(Method::Create)
        {
            Some("only modify and create calls have parameters")
        } else if shapes_reply && (fails || self.drop || !may_be(Method::Expand)) {
            Some("capacity and node-expansion-required are for expand calls that succeed")
        } else {
            None
        }
    }
}

/// A closing `*` stands for any text.
pub fn fits(pattern: &str, text: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == text, |start| text.starts_with(start))
}

fn scalar<'de, D: Deserializer<'de>, T>(
    input: D,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<Option<T>, D::Error> {
    parse(&String::deserialize(input)?).map(Some).map_err(D::Error::custom)
}

/// A key with no value is a mistake, not a wildcard or a default.
fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Option<T>, D::Error> {
    T::deserialize(input).map(Some)
}

/// Takes a number in quotes too, as templates write it.
pub fn whole_number<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    String::deserialize(input)?.parse().map_err(|_| D::Error::custom("expected a whole number"))
}

fn code<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Code>, D::Error> {
    scalar(input, str::parse)
}

pub fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    scalar(input, crate::duration::parse)
}

pub fn size<'de, D: Deserializer<'de>>(input: D) -> Result<Option<i64>, D::Error> {
    scalar(input, crate::lab::input::parse_size)
}

fn chance<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    scalar(input, |text| {
        let chance = text.parse().ok().filter(|chance| (0.0..=1.0).contains(chance));
        chance.ok_or_else(|| "expected a chance from 0 to 1, such as 0.25".into())
    })
}

fn call_numbers<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<RangeInclusive<u64>>, D::Error> {
    scalar(input, |text| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let last = if last.is_empty() { Ok(u64::MAX) } else { last.trim().parse() };
        match (first.trim().parse(), last) {
            (Ok(first @ 1..), Ok(last)) if first <= last => Ok(first..=last),
            _ => Err("expected call numbers such as 2, 1-3 or 4-; the first call is 1".into()),
        }
    })
}
