//! The JSON of a command that answers for each claim separately.

use serde_json::{Value, json};

use crate::admin::args::targets::Targets;

pub fn for_each_claim(targets: &Targets, mut answers: Vec<Value>) -> Value {
    if targets.is_one_claim() {
        answers.pop().unwrap_or_default()
    } else {
        json!({"results": answers})
    }
}
