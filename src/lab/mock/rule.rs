//! One rule of a script: which calls it takes, and what happens to them.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::Deserialize;

use super::details::RetryInfo;
use super::request::{Method, Parameters, Request};
use super::scalar::{
    call_numbers, chance, code, duration, given, method, rate, retry_info, size, whole_number,
};
use crate::decide::call::Code;

/// The default takes every modify and expand call, and treats it correctly.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Rule {
    #[serde(deserialize_with = "method")]
    method: Option<Method>,
    #[serde(deserialize_with = "given")]
    volume: Option<String>,
    parameters: Parameters,
    #[serde(deserialize_with = "given")]
    busy: Option<bool>,
    #[serde(deserialize_with = "given")]
    in_use: Option<bool>,
    #[serde(deserialize_with = "size")]
    larger_than: Option<i64>,
    #[serde(deserialize_with = "call_numbers")]
    call: Option<RangeInclusive<u64>>,
    #[serde(deserialize_with = "chance")]
    pub chance: Option<f64>,
    #[serde(deserialize_with = "duration")]
    from: Option<Duration>,
    #[serde(deserialize_with = "duration", rename = "for")]
    lasts: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    cooldown: Option<Duration>,
    #[serde(deserialize_with = "given")]
    pub rate_limit: Option<RateLimit>,

    #[serde(deserialize_with = "code")]
    pub code: Option<Code>,
    #[serde(deserialize_with = "given")]
    pub message: Option<String>,
    #[serde(deserialize_with = "retry_info")]
    pub retry_info: Option<RetryInfo>,
    #[serde(deserialize_with = "code")]
    pub at_deadline: Option<Code>,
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
    #[serde(deserialize_with = "size")]
    pub at_most: Option<i64>,
    #[serde(deserialize_with = "given")]
    pub node_expansion_required: Option<bool>,
}

/// A token bucket.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct RateLimit {
    #[serde(deserialize_with = "rate")]
    pub per_second: f64,
    #[serde(default = "one", deserialize_with = "whole_number")]
    pub burst: u64,
}

fn one() -> u64 {
    1
}

/// How a call finds its volume.
#[derive(Clone, Copy)]
pub struct Circumstances {
    /// The plugin is working on another call for it.
    pub is_busy: bool,
    /// A node has it published for a pod.
    pub is_in_use: bool,
    /// The time since its last change, if it has had one and the call asks for another.
    pub since_change: Option<Duration>,
}

impl Rule {
    /// Whether the call is of the sort that this rule counts.
    pub fn describes(&self, request: &Request) -> bool {
        let is_change = matches!(request.method, Method::Modify | Method::Expand);
        self.method.map_or(is_change, |method| method == request.method)
            && self.volume.as_ref().is_none_or(|pattern| fits(pattern, &request.volume_id))
            && self.larger_than.is_none_or(|size| request.required_bytes > size)
            && self.parameters.iter().all(|(key, pattern)| {
                request
                    .parameters
                    .iter()
                    .any(|(name, value)| fits(key, name) && fits(pattern, value))
            })
    }

    /// Whether the conditions hold for the `count`th such call, `age` after the script's start.
    pub fn holds(&self, count: u64, age: Duration, volume: Circumstances) -> bool {
        let into_period = age.checked_sub(self.from.unwrap_or_default());
        self.busy.is_none_or(|busy| busy == volume.is_busy)
            && self.in_use.is_none_or(|in_use| in_use == volume.is_in_use)
            && self.call.as_ref().is_none_or(|numbers| numbers.contains(&count))
            && into_period.is_some_and(|time| self.lasts.is_none_or(|length| time < length))
            && self.cooldown.is_none_or(|wait| volume.since_change.is_some_and(|time| time < wait))
    }

    /// Names a combination of keys in which one of them could have no effect.
    pub fn contradiction(&self) -> Option<&'static str> {
        let endings = [self.code.is_some(), self.hang, self.drop];
        let fails = self.code.is_some_and(|code| code != Code::OK);
        let may_fail = fails || self.hang || self.at_deadline.is_some();
        let shapes_reply = self.capacity.is_some() || self.node_expansion_required.is_some();
        let may_be = |wanted| self.method.is_none_or(|method| method == wanted);
        if endings.into_iter().filter(|set| *set).count() > 1 {
            Some("a rule can have only one of code, hang and drop")
        } else if self.message.is_some() && !may_fail {
            Some("a message needs a code other than OK")
        } else if self.retry_info.is_some() && !may_fail {
            Some("retry-info needs a code other than OK")
        } else if self.at_deadline == Some(Code::OK) {
            Some("at-deadline needs a code other than OK")
        } else if self.at_deadline.is_some() && self.delay.is_none() && !self.hang {
            Some("at-deadline needs a delay or hang that outlasts the deadline")
        } else if [self.lasts, self.cooldown].contains(&Some(Duration::ZERO)) {
            Some("for and cooldown take no call unless they are longer than zero")
        } else if self.rate_limit.is_some_and(|limit| limit.burst == 0) {
            Some("a burst is at least 1 call")
        } else if self.apply.is_some() && self.apply_only.is_some() {
            Some("a rule can have only one of apply and apply-only")
        } else if self.apply_only.is_some() && !may_be(Method::Modify) {
            Some("apply-only is for modify calls")
        } else if !self.parameters.is_empty() && !may_be(Method::Modify) && !may_be(Method::Create)
        {
            Some("only modify and create calls have parameters")
        } else if self.larger_than.or(self.at_most).is_some()
            && matches!(self.method, Some(Method::Modify | Method::Delete))
        {
            Some("larger-than and at-most are for calls that ask for a size")
        } else if shapes_reply && (fails || self.drop || !may_be(Method::Expand)) {
            Some("capacity and node-expansion-required are for expand calls that succeed")
        } else {
            None
        }
    }
}

/// A `*` stands for any text.
pub fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    let mut parts = middle.split('*');
    inner
        .and_then(|text| parts.try_fold(text, |text, part| Some(text.split_once(part)?.1)))
        .is_some()
}
