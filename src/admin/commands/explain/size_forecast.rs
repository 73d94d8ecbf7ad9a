//! What happens next to a claim that is short of its size.

use std::time::Duration;

use super::knowledge::Knowledge;
use super::next::{AWAITS_ANSWER, AWAITS_DRIVER, Action, Next, after_backoff, after_refusal};
use crate::admin::objects::growth::{self, Growth};
use crate::admin::objects::pods::Need;
use crate::admin::words::{list, size};
use crate::decide::call::{Code, Kind};
use crate::decide::objects::condition::Reason;

/// `None` if the claim is big enough.
pub fn forecast(known: &Knowledge) -> Option<Next> {
    let growth = known.record.growth()?;
    let unserved = Next::if_unserved(known, Kind::Expand).filter(|_| growth != Growth::OnNode);
    Some(unserved.unwrap_or_else(|| match known.need() {
        Some(need) => for_pods(&need),
        None => for_driver(known, growth),
    }))
}

fn for_pods(need: &Need) -> Next {
    let summary = match need {
        Need::Start => "The file system grows when a pod uses the claim, and none does.".into(),
        Need::Stop(pods) => format!(
            "It sends the size again as soon as no pod uses the claim. Pod {} does.",
            list(pods.iter().map(|pod| &pod.key.name))
        ),
        Need::Restart(pod) => format!(
            "The node has not grown the file system under pod {}. It does when the pod restarts.",
            pod.key.name
        ),
    };
    Next::new(Action::AwaitPod, summary)
}

fn for_driver(known: &Knowledge, growth: Growth) -> Next {
    let claim = &known.record.claim;
    let (error, interval) = (growth::error(claim), known.retry_interval_max(Kind::Expand));
    let sent = match growth {
        Growth::NodeRefused => claim.allocated,
        _ => growth::pinned_size(claim),
    };
    let sent = sent.unwrap_or(claim.request);
    let call = |usual| Next::call(known, Kind::Expand, &format!("size {}", size(sent)), usual);
    let is_unimplemented = error.is_some_and(|it| it.reason == Reason::Failed(Code::Unimplemented));
    let is_held = known.record.next_try(Kind::Expand, known.now).is_some();
    let mut next = match growth {
        Growth::Unknown => Next::new(Action::Nothing, "Nothing: it leaves such a claim alone."),
        Growth::OnNode => Next::new(Action::AwaitNode, on_node(known)),
        Growth::Blocked => {
            let why = error.map_or("", |error| &error.message);
            let summary = format!("It sends no size while this holds: {why}.");
            Next { block: error.map(|it| it.reason.clone()), ..Next::new(Action::Blocked, summary) }
        }
        Growth::InUse if known.pods.is_none() => {
            Next::new(Action::AwaitPod, "It sends the size again once no pod uses the claim.")
        }
        Growth::Sent if !is_held && !known.has_no_leader(Kind::Expand) => {
            Next::new(Action::AwaitAnswer, AWAITS_ANSWER)
        }
        Growth::Retrying if is_unimplemented => Next::new(Action::AwaitDriver, AWAITS_DRIVER),
        Growth::Requested | Growth::Sent => call((Duration::ZERO, "now".into())),
        Growth::Retrying | Growth::InUse => call(after_backoff(interval)),
        Growth::Refused | Growth::NodeRefused => {
            let waited = error.and_then(|it| it.probed).map(|probed| known.now.since(probed));
            let wait = interval.saturating_sub(waited.unwrap_or_default());
            call(after_refusal(if wait.is_zero() { interval } else { wait }, interval))
        }
    };
    if sent != claim.request && !growth.is_on_node() {
        next.summary += &format!(" Size {} is queued behind that.", size(claim.request));
    }
    next
}

fn on_node(known: &Knowledge) -> String {
    match known.users() {
        Some(pods) => format!(
            "Nothing. The kubelet grows the file system for pod {}, usually within two minutes.",
            list(pods.iter().map(|pod| &pod.key.name))
        ),
        None => "Nothing. The kubelet grows the file system while a pod uses the claim.".into(),
    }
}
