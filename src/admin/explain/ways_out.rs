//! What an admin can do about a claim, as commands that the API server will accept.

use super::forecast::{Action, Forecast, Knowledge};
use crate::admin::record::{Record, State};
use crate::admin::reset::needs_force;
use crate::admin::retry::nothing_to_retry;
use crate::admin::session::{Backing, Session};
use crate::cluster::request::Resource;
use crate::decide::objects::claim::Modification;
use crate::decide::objects::condition::Reason;
use crate::decide::reconcile::operation::Pin;

const NO_CLASS: &str = r#"{"spec":{"volumeAttributesClassName":null}}"#;
const MOST_CLASSES_NAMED: usize = 8;

/// Variants are spelled as JSON output has them.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Unblock,
    Retry,
    GoBack,
    Withdraw,
    OtherClass,
    Reset,
    Events,
}

pub struct Way {
    pub kind: Kind,
    pub summary: String,
    pub command: Option<String>,
}

pub fn find(known: &Knowledge, forecast: &Forecast, session: &Session) -> Vec<Way> {
    let record = known.record;
    if !record.state().is_unsettled() {
        return Vec::new();
    }
    let pvc = format!("pvc/{}", record.key.name);
    let events = Way {
        kind: Kind::Events,
        summary: "See what the sidecar has reported".into(),
        command: Some(session.command(&["events", "--for", &pvc])),
    };
    [
        unblock(forecast),
        retry(record, forecast, session),
        take_back(known, session),
        other_class(known),
        reset(record, session),
        Some(events),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn unblock(forecast: &Forecast) -> Option<Way> {
    let class = forecast.class.as_ref()?;
    let summary = match forecast.block.as_ref()? {
        Reason::ClassNotFound => format!("Create class {class}; the change then goes on by itself"),
        Reason::SecretUnavailable => "Mend the secret, or the sidecar's right to read it".into(),
        _ => return None,
    };
    Some(Way { kind: Kind::Unblock, summary, command: None })
}

fn retry(record: &Record, forecast: &Forecast, session: &Session) -> Option<Way> {
    let is_waiting = forecast.within.is_some_and(|wait| !wait.is_zero())
        || forecast.action == Action::AwaitDriver
        || forecast.block == Some(Reason::SecretUnavailable)
        || record.state() == State::Expanding;
    let helps = nothing_to_retry(record).is_none() && !record.is_from_another_sidecar();
    (is_waiting && helps).then(|| Way {
        kind: Kind::Retry,
        summary: "Once the cause is mended, skip the wait".into(),
        command: Some(session.command(&["vac", "retry", &record.key.name])),
    })
}

fn take_back(known: &Knowledge, session: &Session) -> Option<Way> {
    let Record { key, claim, target, .. } = known.record;
    if !claim.wants_another_class() {
        return None;
    }
    let patch = |body| session.command(&["patch", "pvc", &key.name, "--type=merge", "-p", body]);
    let delay = if known.record.pin() == Pin::Pinned { ", once the driver answers" } else { "" };
    let Some(current) = &claim.current else {
        // Before Kubernetes 1.34 a class could never be taken off a claim.
        if known.class_resource == Resource::BETA_CLASSES {
            return None;
        }
        let summary = match (&claim.modification, target) {
            (Modification::InProgress(class), _) => {
                format!(
                    "Withdraw the request; {class} is still tried until it is applied or refused"
                )
            }
            (_, Some(class)) => format!("Withdraw the request; {class} stays charged"),
            (_, None) => "Withdraw the request".into(),
        };
        return Some(Way { kind: Kind::Withdraw, summary, command: Some(patch(NO_CLASS)) });
    };
    // `set` would refuse these, but the API server does not.
    let is_unusable = known.classes.as_ref().is_some_and(|all| !all.contains_key(current))
        || matches!(known.backing, Some(Backing::Unserved(_)))
        || claim.modification == Modification::Unknown;
    let command = if is_unusable {
        patch(&NO_CLASS.replace("null", &format!("\"{current}\"")))
    } else {
        session.command(&["vac", "set", current, &key.name])
    };
    let summary = format!("Go back to class {current}{delay}");
    Some(Way { kind: Kind::GoBack, summary, command: Some(command) })
}

/// Which one suits is the admin's choice, so no command is offered.
fn other_class(known: &Knowledge) -> Option<Way> {
    if known.record.state() > State::InProgress {
        return None;
    }
    let (driver, named) = (known.driver(), known.record.charged_classes());
    let others = known.classes.as_ref()?.iter();
    let others = others.filter(|(name, class)| class.driver == driver && !named.contains(name));
    let mut names: Vec<&str> = others.map(|(name, _)| &**name).collect();
    if names.len() > MOST_CLASSES_NAMED {
        names.truncate(MOST_CLASSES_NAMED);
        names.push("and more");
    }
    let summary = format!("Choose another class for `kubectl vac set`: {}", names.join(", "));
    (!names.is_empty()).then_some(Way { kind: Kind::OtherClass, summary, command: None })
}

fn reset(record: &Record, session: &Session) -> Option<Way> {
    record.target.as_ref()?;
    let effect = match record.lone_target() {
        Some(class) => format!("clear the status and release the charge for {class}"),
        None => "clear the status; the sidecar then starts afresh".into(),
    };
    let mut words = vec!["vac", "reset", &record.key.name];
    words.extend(needs_force(record).then_some("--force"));
    let summary = format!("After checking the volume by hand, {effect}");
    Some(Way { kind: Kind::Reset, summary, command: Some(session.command(&words)) })
}
