//! The promises, and what is said when one is broken.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Promise {
    Truth,
    IntentFirst,
    NoOvertaking,
    ChargeStays,
    Convergence,
    Quiet,
    Strict,
    NeverShrink,
    NoCrash,
}

#[derive(Serialize)]
pub struct Violation {
    pub promise: Promise,
    /// A claim's volume, or a process.
    pub subject: String,
    pub what: String,
    pub history: Vec<String>,
}

impl fmt::Display for Promise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Truth => "Truth",
            Self::IntentFirst => "IntentFirst",
            Self::NoOvertaking => "NoOvertaking",
            Self::ChargeStays => "ChargeStays",
            Self::Convergence => "Convergence",
            Self::Quiet => "Quiet",
            Self::Strict => "Strict",
            Self::NeverShrink => "NeverShrink",
            Self::NoCrash => "NoCrash",
        })
    }
}
