//! Prints the results as text, JSON or JUnit XML, and chooses the exit code.

use std::process::ExitCode;

use serde_json::json;

use super::args::Format;
use super::catalog::{Check, Outcome};
use super::identity::Identity;
use crate::text::printable;

const UNCHECKED: &str = "Nothing is known. Make this check possible, or name it in --skip.";

const NOTHING_CHECKED: &str = "nothing was checked, as no volume was modified or expanded; \
    the skipped checks modify and expand say why";

pub struct Report {
    format: Format,
    driver: String,
    version: String,
    volume: String,
    results: Vec<(Check, Outcome)>,
    /// What went wrong with the run itself, apart from the results of checks.
    errors: Vec<String>,
    /// Notes on what the run has not tested.
    notes: Vec<String>,
}

#[derive(serde::Serialize)]
struct Summary {
    passed: usize,
    failed: usize,
    skipped: usize,
}

impl Report {
    pub fn begin(format: Format, identity: &Identity, volume: String) -> Self {
        let (driver, version) = (identity.name.clone(), identity.version.clone());
        if format == Format::Text {
            let on = if volume.is_empty() { String::new() } else { format!(" on volume {volume}") };
            say!("Checking {}{on}\n", format!("{driver} {version}").trim_end());
        }
        let (results, errors, notes) = Default::default();
        Self { format, driver, version, volume, results, errors, notes }
    }

    /// Text is printed at once, because a real backend can take minutes.
    pub fn add(&mut self, check: Check, outcome: Outcome) {
        if self.format == Format::Text {
            say!("{}", text(check, &outcome));
        }
        self.results.push((check, outcome));
    }

    pub fn add_error(&mut self, error: String) {
        if !self.errors.contains(&error) {
            self.errors.push(error);
        }
    }

    pub fn has_errors(&self) -> bool {
        !self.errors.is_empty()
    }

    pub fn finish(mut self, notes: Vec<String>) -> ExitCode {
        self.notes = notes;
        let summary @ Summary { passed, failed, skipped } = self.summary();
        let is_change = |(check, outcome): &(Check, Outcome)| {
            matches!(check, Check::Modify | Check::Expand) && *outcome == Outcome::Pass
        };
        let code = if failed > 0 {
            1
        } else if self.has_errors() {
            2
        } else if self.results.iter().any(is_change) {
            0
        } else {
            self.add_error(NOTHING_CHECKED.into());
            1
        };
        let ending = match self.format {
            Format::Text => {
                let notes: String = self.notes.iter().map(|note| format!("\n{note}")).collect();
                format!("\n{passed} passed, {failed} failed, {skipped} skipped{notes}")
            }
            Format::Json => self.json(&summary),
            Format::Junit => self.junit(&summary),
        };
        say!("{ending}");
        for error in &self.errors {
            notice!("csi-lab: {}", printable(error));
        }
        ExitCode::from(code)
    }

    fn summary(&self) -> Summary {
        let count = |result| {
            self.results.iter().filter(|(check, it)| describe(*check, it).0 == result).count()
        };
        Summary { passed: count("pass"), failed: count("fail"), skipped: count("skip") }
    }

    fn json(&self, summary: &Summary) -> String {
        let entry = |(check, outcome): &(Check, Outcome)| {
            let (result, detail, consequence) = describe(*check, outcome);
            json!({
                "name": check.name(),
                "expectation": check.expectation(),
                "result": result,
                "detail": detail,
                "consequence": consequence,
            })
        };
        let report = json!({
            "driver": self.driver,
            "driverVersion": self.version,
            "volume": self.volume,
            "checks": self.results.iter().map(entry).collect::<Vec<_>>(),
            "summary": summary,
            "errors": self.errors,
            "notes": self.notes,
        });
        format!("{report:#}")
    }

    fn junit(&self, Summary { failed, skipped, .. }: &Summary) -> String {
        let driver = xml(&self.driver);
        let case = |name: &str, body: String| {
            format!("    <testcase classname=\"{driver}\" name=\"{name}\">{body}</testcase>\n")
        };
        let checks = self.results.iter().map(|(check, outcome)| {
            let body = match describe(*check, outcome) {
                (_, None, _) => String::new(),
                (_, Some(why), None) => format!("<skipped message=\"{}\"/>", xml(why)),
                (_, Some(what), Some(consequence)) => {
                    format!("<failure message=\"{}\">{}</failure>", xml(what), xml(consequence))
                }
            };
            case(&check.name(), body)
        });
        let error = |error: &String| case("run", format!("<error message=\"{}\"/>", xml(error)));
        let cases: String = checks.chain(self.errors.iter().map(error)).collect();
        let notes = xml(&self.notes.join(" "));
        let errors = self.errors.len();
        let tests = self.results.len() + errors;
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  \
             <testsuite name=\"csi-lab check\" tests=\"{tests}\" failures=\"{failed}\" \
             errors=\"{errors}\" skipped=\"{skipped}\">\n{cases}    \
             <system-out>{notes}</system-out>\n  </testsuite>\n</testsuites>"
        )
    }
}

/// The result's name, its detail, and what a failure would do to a PVC.
fn describe(check: Check, outcome: &Outcome) -> (&str, Option<&str>, Option<&str>) {
    match outcome {
        Outcome::Pass => ("pass", None, None),
        Outcome::Fail(what) => ("fail", Some(what), Some(check.consequence())),
        Outcome::StrictSkip(why) => ("fail", Some(why), Some(UNCHECKED)),
        Outcome::Skip(why) => ("skip", Some(why), None),
    }
}

fn text(check: Check, outcome: &Outcome) -> String {
    let line =
        |mark: &str, rest: &str| format!("{mark}  {:<17}  {}", check.name(), printable(rest));
    match outcome {
        Outcome::Pass => line("pass", check.expectation()),
        Outcome::Skip(why) => line("skip", why),
        Outcome::StrictSkip(why) => line("FAIL", &format!("not checked, under --strict: {why}")),
        Outcome::Fail(what) => format!(
            "{}\n      Expected: {}\n      On a PVC: {}",
            line("FAIL", what),
            check.expectation(),
            check.consequence()
        ),
    }
}

fn xml(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
