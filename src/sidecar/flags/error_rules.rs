//! The file behind `--error-rules`. `docs/pacing.md` is its reference.

use std::fs::File;
use std::io::Read;
use std::time::Duration;

use serde::Deserialize;
use serde_saphyr::{Spanned, UserMessageFormatter};

use crate::decide::reconcile::error_rules::{ErrorRule, LONGEST_COOLDOWN, Meaning, built_in};
use crate::duration;
use crate::text::printable;

const LONGEST_FILE: u64 = 256 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct ErrorRules {
    /// Each with the driver that it is for, if it is not for all.
    own: Vec<(Option<String>, ErrorRule)>,
    use_built_in: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Document {
    built_in: Option<bool>,
    rules: Option<Vec<Spanned<Rule>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    driver: Option<String>,
    code: Option<Spanned<String>>,
    message: Option<String>,
    meaning: Spanned<String>,
    wait: Option<Spanned<String>>,
}

impl Default for ErrorRules {
    fn default() -> Self {
        Self { own: Vec::new(), use_built_in: true }
    }
}

impl ErrorRules {
    pub fn read(path: &str) -> Result<Self, String> {
        let mut text = String::new();
        let read =
            File::open(path).and_then(|file| file.take(LONGEST_FILE + 1).read_to_string(&mut text));
        match read {
            Err(error) => Err(format!("cannot read it: {error}")),
            Ok(length) if length as u64 > LONGEST_FILE => {
                Err(format!("it is larger than {} KiB", LONGEST_FILE >> 10))
            }
            Ok(_) => Self::parse(&text).map_err(|why| printable(&why).into_owned()),
        }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let options = serde_saphyr::options! { with_snippet: false };
        let document: Option<Document> = serde_saphyr::from_str_with_options(text, options)
            .map_err(|error| error.render_with_formatter(&UserMessageFormatter))?;
        let Document { built_in, rules } = document.unwrap_or_default();
        let own = rules.into_iter().flatten().map(check).collect::<Result<_, _>>()?;
        Ok(Self { own, use_built_in: built_in.unwrap_or(true) })
    }

    /// The file's rules come first, so that they override the built-in ones.
    pub fn for_driver(&self, name: &str) -> Vec<ErrorRule> {
        let own = self.own.iter().filter(|(driver, _)| driver.as_ref().is_none_or(|it| it == name));
        own.map(|(_, rule)| rule.clone())
            .chain(built_in(name).filter(|_| self.use_built_in))
            .collect()
    }
}

fn check(rule: Spanned<Rule>) -> Result<(Option<String>, ErrorRule), String> {
    let in_rule = |why: &str| format!("{why}, in the rule at line {}", rule.referenced.line());
    let Rule { driver, code, message, meaning, wait } = &rule.value;
    let code = code.as_ref().map(|code| at_line(code, str::parse)).transpose()?;
    let wait = wait.as_ref().map(|wait| at_line(wait, cooldown)).transpose()?;
    let meaning = match (meaning.value.as_str(), wait) {
        ("cooling-down", Some(wait)) => Some(Meaning::CoolingDown(wait)),
        ("cooling-down", None) => return Err(in_rule("cooling-down needs a wait, such as 10m")),
        ("throttled" | "out-of-quota" | "none", Some(_)) => {
            return Err(in_rule("only cooling-down takes a wait"));
        }
        ("throttled", None) => Some(Meaning::Throttled),
        ("out-of-quota", None) => Some(Meaning::OutOfQuota),
        ("none", None) => None,
        _ => at_line(meaning, |word| {
            Err(format!("{word:?} is not throttled, cooling-down, out-of-quota or none"))
        })?,
    };
    let message_contains = message.clone().unwrap_or_default();
    if code.is_none() && message_contains.is_empty() {
        return Err(in_rule("a code or a message is needed"));
    }
    Ok((driver.clone(), ErrorRule { code, message_contains, meaning }))
}

fn at_line<T>(
    text: &Spanned<String>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<T, String> {
    parse(&text.value).map_err(|why| format!("{why} at line {}", text.referenced.line()))
}

fn cooldown(text: &str) -> Result<Duration, String> {
    let wait = duration::parse_positive(text)?;
    if wait > LONGEST_COOLDOWN { Err("a wait can be 24h at most".into()) } else { Ok(wait) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::call::{Code, Failure, Origin};
    use crate::decide::reconcile::error_rules::meaning;

    const EBS: &str = "ebs.csi.aws.com";

    fn read_as(file: &str, driver: &str, message: &str) -> Option<Meaning> {
        let failure =
            Failure { code: Code::Internal, origin: Origin::Driver, message: message.into() };
        meaning(&ErrorRules::parse(file).unwrap().for_driver(driver), &failure)
    }

    #[test]
    fn a_file_adds_to_the_built_in_rules_or_turns_them_off() {
        let throttle = "api error RequestLimitExceeded: slow down";
        assert_eq!(read_as("", EBS, throttle), Some(Meaning::Throttled));
        assert_eq!(read_as("", "other.example.com", throttle), None);
        assert_eq!(read_as("built-in: false", EBS, throttle), None);
        assert_eq!(read_as("rules: [{message: RequestLimit, meaning: none}]", EBS, throttle), None);
        let file = "\u{feff}rules:\r\n\r\n- driver: a\r\n  code: INTERNAL\r\n  message: 429\r\n  meaning: cooling-down\r\n  wait: 90s\r\n";
        assert_eq!(
            read_as(file, "a", "got 429"),
            Some(Meaning::CoolingDown(Duration::from_secs(90)))
        );
        assert_eq!(read_as(file, "b", "got 429"), None);
        assert_eq!(read_as(file, EBS, throttle), Some(Meaning::Throttled));
    }

    #[test]
    fn every_mistake_is_reported_with_its_line() {
        for (rule, cause) in [
            ("{code: Broken, meaning: throttled}", "not a gRPC code"),
            ("{code: Internal, meaning: slow}", "is not throttled"),
            ("{code: Internal}", "meaning"),
            ("{code: Internal, meaning: cooling-down}", "needs a wait"),
            ("{code: Internal, meaning: cooling-down, wait: 5}", "expected a duration"),
            ("{code: Internal, meaning: cooling-down, wait: 25h}", "24h at most"),
            ("{code: Internal, meaning: throttled, wait: 5m}", "only cooling-down"),
            ("{meaning: throttled}", "a code or a message"),
            ("{mesage: x, meaning: throttled}", "mesage"),
        ] {
            let why = ErrorRules::parse(&format!("rules:\n\n- {rule}\n")).unwrap_err();
            assert!(why.contains(cause) && why.contains("line 3"), "{rule}: {why}");
        }
    }
}
