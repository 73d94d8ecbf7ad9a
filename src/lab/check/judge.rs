//! Makes each check.

use std::time::{Duration, Instant};

use futures::future::join_all;

use super::catalog::{Check, Outcome};
use super::subject::{Subject, may_be_running};
use crate::csi::proto::ControllerModifyVolumeRequest;
use crate::csi::proto::controller_service_capability::rpc::Type as Offer;
use crate::decide::call::{Code, Failure, Origin};

const UNKNOWN_KEY: &str = "csi-lab-no-such-key";
const MADE_UP_ID: &str = "csi-lab-no-such-volume";
const CALLS_AT_ONCE: usize = 4;

pub struct Judge<'a> {
    subject: &'a Subject,
    offers: &'a [Offer],
    target: Target,
    passed: Vec<Check>,
    /// The least time in which the driver has accepted the valid class.
    quickest: Duration,
}

/// The volume that the checks work on.
#[derive(Default)]
pub struct Target {
    pub id: String,
    pub expand_to: Option<i64>,
}

/// A check ends early with the outcome that is not a pass.
type Step = Result<(), Outcome>;

impl<'a> Judge<'a> {
    pub fn new(subject: &'a Subject, offers: &'a [Offer], target: Target) -> Self {
        Self { subject, offers, target, passed: Vec::new(), quickest: subject.args.timeout }
    }

    /// `deleted` is the id of a volume that the driver has just deleted.
    pub async fn make(&mut self, check: Check, deleted: Option<&str>) -> Outcome {
        let made = async {
            self.prerequisites(check)?;
            match check {
                Check::Capability => self.capability(),
                Check::Modify | Check::ModifyRepeat => self.modify().await,
                Check::DeadlineRepeat => self.deadline_repeat().await,
                Check::Concurrent => self.concurrent().await,
                Check::MissingId => self.missing_id().await,
                Check::BadKey | Check::BadKeyRepeat => self.refuses(UNKNOWN_KEY, "1").await,
                Check::BadValue => self.bad_values().await,
                Check::BadValueRepeat => self.bad_values_twice().await,
                Check::Expand | Check::ExpandRepeat => self.expand().await,
                Check::UnknownVolume => self.unknown_volume(deleted).await,
                Check::ErrorMessages => self.error_messages(),
            }
        };
        made.await.err().unwrap_or_else(|| {
            self.passed.push(check);
            Outcome::Pass
        })
    }

    fn prerequisites(&self, check: Check) -> Step {
        let args = &self.subject.args;
        let after = |earlier: Check| {
            let reason = format!("{} did not pass", earlier.name());
            skip_unless(self.passed.contains(&earlier), &reason)
        };
        let modifies = || after(Check::Capability);
        let has_valid = || skip_unless(!args.valid.is_empty(), "no --valid parameter was given");
        let has_invalid =
            || skip_unless(!args.invalid.is_empty(), "no --invalid parameter was given");
        match check {
            Check::Capability | Check::ErrorMessages => Ok(()),
            Check::MissingId | Check::BadKey | Check::UnknownVolume => modifies(),
            Check::Modify => modifies().and(has_valid()),
            Check::ModifyRepeat => after(Check::Modify),
            Check::DeadlineRepeat | Check::Concurrent => after(Check::ModifyRepeat),
            Check::BadKeyRepeat => after(Check::BadKey),
            Check::BadValue => modifies().and(has_invalid()),
            Check::BadValueRepeat => after(Check::BadValue),
            Check::Expand => skip_unless(
                self.offers.contains(&Offer::ExpandVolume),
                "the controller does not offer EXPAND_VOLUME",
            ),
            Check::ExpandRepeat => after(Check::Expand),
        }
    }

    fn capability(&self) -> Step {
        if self.offers.contains(&Offer::ModifyVolume) {
            return Ok(());
        }
        Err(Outcome::Fail("ControllerGetCapabilities does not list it".into()))
    }

    async fn modify(&mut self) -> Step {
        let start = Instant::now();
        expect(Code::OK, &self.subject.settle(self.valid_call(&self.target.id)).await)?;
        self.quickest = self.quickest.min(start.elapsed());
        Ok(())
    }

    async fn deadline_repeat(&self) -> Step {
        let call = self.valid_call(&self.target.id);
        // Long enough for the call to arrive, and too short for it to end.
        for divisor in [2, 4, 16, 64] {
            match self.subject.call(call.clone(), self.quickest / divisor).await {
                Ok(_) => {}
                Err(failure) if may_be_running(&failure) => {
                    return expect(Code::OK, &self.subject.settle(call).await);
                }
                Err(failure) => return Err(got(&failure)),
            }
        }
        Err(Outcome::Skip("the driver answers too quickly to miss a deadline".into()))
    }

    async fn concurrent(&self) -> Step {
        let call = self.valid_call(&self.target.id);
        let send = |_| self.subject.call(call.clone(), self.subject.args.timeout);
        let replies = join_all((0..CALLS_AT_ONCE).map(send)).await;
        let is_harmless = |failure: &Failure| match failure.origin {
            Origin::Driver => may_be_running(failure),
            Origin::Local => failure.code == Code::DeadlineExceeded,
        };
        let mut failures = replies.into_iter().filter_map(Result::err);
        match failures.find(|failure| !is_harmless(failure)) {
            Some(failure) => Err(got(&failure)),
            None => expect(Code::OK, &self.subject.settle(call).await),
        }
    }

    async fn missing_id(&self) -> Step {
        expect(Code::InvalidArgument, &self.subject.settle(self.valid_call("")).await)
    }

    async fn bad_values(&self) -> Step {
        for (key, value) in &self.subject.args.invalid {
            self.refuses(key, value).await?;
        }
        Ok(())
    }

    /// A driver may remember only its latest request, so each repeat follows its own twin.
    async fn bad_values_twice(&self) -> Step {
        for (key, value) in &self.subject.args.invalid {
            self.refuses(key, value).await?;
            self.refuses(key, value).await?;
        }
        Ok(())
    }

    /// Sends the valid class with one mistake in it, which is how mistakes reach a driver.
    async fn refuses(&self, key: &str, value: &str) -> Step {
        let mut call = self.valid_call(&self.target.id);
        call.mutable_parameters.insert(key.into(), value.into());
        match expect(Code::InvalidArgument, &self.subject.settle(call).await) {
            Err(Outcome::Fail(what)) => Err(Outcome::Fail(format!("for {key}={value}, {what}"))),
            step => step,
        }
    }

    async fn expand(&self) -> Step {
        let Some(asked) = self.target.expand_to else {
            return skip_unless(false, "a --volume-id is expanded only with --expand-to");
        };
        match self.subject.settle(self.subject.expansion(&self.target.id, asked)).await {
            Ok(reply) if reply.capacity_bytes >= asked => Ok(()),
            Ok(reply) => {
                Err(Outcome::Fail(format!("asked for {asked} bytes, got {}", reply.capacity_bytes)))
            }
            // A driver may refuse to expand a volume that is in use, and only a given one can be.
            Err(failure)
                if failure.code == Code::FailedPrecondition
                    && self.subject.args.volume_id.is_some() =>
            {
                Err(Outcome::Skip(format!("the volume is in use: {}", failure.message)))
            }
            Err(failure) => Err(got(&failure)),
        }
    }

    async fn unknown_volume(&self, deleted: Option<&str>) -> Step {
        let given = self.subject.args.unknown_volume_id.as_deref();
        let call = self.valid_call(given.or(deleted).unwrap_or(MADE_UP_ID));
        let reply = if given.is_none() && deleted.is_some() {
            // A backend can take a while to forget a volume.
            let is_known = |code| code != Code::NotFound && code != Code::InvalidArgument;
            self.subject.repeat(call, |reply| is_known(code_of(reply))).await
        } else {
            self.subject.settle(call).await
        };
        if code_of(&reply) == Code::InvalidArgument {
            skip_unless(
                given.or(deleted).is_some(),
                "the driver may find a made-up id malformed; give --unknown-volume-id",
            )?;
            skip_unless(
                self.passed.contains(&Check::Modify),
                "the driver may have refused the parameters, since modify did not pass",
            )?;
        }
        expect(Code::NotFound, &reply)
    }

    fn error_messages(&self) -> Step {
        let errors = self.subject.errors();
        skip_unless(errors.count > 0, "the driver sent no error")?;
        if errors.without_message.is_empty() {
            return Ok(());
        }
        let codes: Vec<_> = errors.without_message.iter().map(Code::to_string).collect();
        Err(Outcome::Fail(format!("got {} with no message", codes.join(", "))))
    }

    fn valid_call(&self, id: &str) -> ControllerModifyVolumeRequest {
        self.subject.modification(id, self.subject.args.valid_class())
    }
}

fn skip_unless(possible: bool, reason: &str) -> Step {
    if possible { Ok(()) } else { Err(Outcome::Skip(reason.into())) }
}

/// A code that our own transport made up is not the driver's answer.
fn code_of<T>(reply: &Result<T, Failure>) -> Code {
    match reply {
        Ok(_) => Code::OK,
        Err(failure) if failure.origin == Origin::Driver => failure.code,
        Err(_) => Code::Unavailable,
    }
}

fn expect<T>(wanted: Code, reply: &Result<T, Failure>) -> Step {
    match reply {
        _ if code_of(reply) == wanted => Ok(()),
        Ok(_) => Err(Outcome::Fail("got OK".into())),
        Err(failure) => Err(got(failure)),
    }
}

fn got(failure: &Failure) -> Outcome {
    Outcome::Fail(match failure.origin {
        Origin::Driver => format!("got {failure}"),
        Origin::Local => failure.message.to_string(),
    })
}
