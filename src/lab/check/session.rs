//! Runs the checks around the life of one volume.

use std::io;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::watch;

use super::Args;
use super::catalog::{Check, Outcome};
use super::judge::{Judge, Target};
use super::report::Report;
use super::subject::{Identity, Subject, may_be_running};
use crate::csi::proto::controller_service_capability::rpc::Type as Offer;
use crate::signals::StopSignals;

const GIB: i64 = 1 << 30;

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let subject = Subject::new(args)?;
    let signals = Signals::listen()?;
    let identity = tokio::select! {
        identity = subject.identify() => identity?,
        () = signals.reach(1) => bail!("interrupted"),
    };
    let name = format!("csi-lab-check-{:016x}", fastrand::u64(..));
    let session = Session { subject: &subject, identity: &identity, signals: &signals };
    tokio::select! {
        code = session.run(&name) => code,
        () = signals.reach(2) => bail!("interrupted twice; a volume named {name} may be left"),
    }
}

struct Session<'a> {
    subject: &'a Subject,
    identity: &'a Identity,
    signals: &'a Signals,
}

impl Session<'_> {
    /// The first signal ends the checks, but neither the creation nor the deletion of the volume.
    async fn run(&self, name: &str) -> Result<ExitCode> {
        let args = &self.subject.args;
        let offers = &self.identity.offers;
        let changes_volumes =
            offers.contains(&Offer::ModifyVolume) || offers.contains(&Offer::ExpandVolume);
        let (target, own) = match &args.volume_id {
            Some(id) => (Target { id: id.clone(), expand_to: args.expand_to }, None),
            None if changes_volumes => {
                let target = self.create(name).await?;
                let id = target.id.clone();
                (target, Some(id))
            }
            None => (Target::default(), None),
        };
        let mut report = Report::begin(args.output, self.identity, self.subject.shown(&target.id));
        let mut judge = Judge::new(self.subject, offers, target);
        for check in Check::BEFORE_DELETION {
            self.make(check, None, &mut judge, &mut report).await;
        }
        let mut deleted = None;
        if let Some(id) = &own {
            match self.subject.settle(self.subject.deletion(id)).await {
                Ok(_) => deleted = Some(id.as_str()),
                Err(failure) => report.note_trouble(format!(
                    "volume {} is left behind, because DeleteVolume failed: {failure}",
                    self.subject.shown(id)
                )),
            }
        }
        for check in Check::AFTER_DELETION {
            self.make(check, deleted, &mut judge, &mut report).await;
        }
        Ok(report.finish())
    }

    async fn make(
        &self,
        check: Check,
        deleted: Option<&str>,
        judge: &mut Judge<'_>,
        report: &mut Report,
    ) {
        let attempt = async {
            self.subject.connect().await?;
            Ok(judge.make(check, deleted).await)
        };
        let made: Result<Outcome> = tokio::select! {
            biased;
            () = self.signals.reach(1) => Err(anyhow::anyhow!("interrupted")),
            made = attempt => made,
        };
        let outcome = made.unwrap_or_else(|error| {
            report.note_trouble(format!("{error:#}"));
            Outcome::Skip(format!("{error:#}"))
        });
        report.add(check, outcome);
    }

    async fn create(&self, name: &str) -> Result<Target> {
        ensure!(
            self.identity.offers.contains(&Offer::CreateDeleteVolume),
            "the driver cannot create a volume; name one that may be changed with --volume-id"
        );
        let reply = match self.subject.settle(self.subject.creation(name)).await {
            Ok(reply) => reply,
            Err(failure) if may_be_running(&failure) => {
                bail!("CreateVolume did not finish, and may leave a volume named {name}: {failure}")
            }
            Err(failure) => {
                bail!("CreateVolume failed (see --parameter, --size and --secrets): {failure}")
            }
        };
        let volume = reply.volume.filter(|volume| !volume.volume_id.is_empty());
        let volume = volume.with_context(|| format!("CreateVolume gave {name} no id"))?;
        let args = &self.subject.args;
        let larger = volume.capacity_bytes.max(args.size).saturating_add(GIB);
        Ok(Target { id: volume.volume_id, expand_to: args.expand_to.or(Some(larger)) })
    }
}

/// How many times Ctrl-C or SIGTERM has arrived.
struct Signals(watch::Receiver<u32>);

impl Signals {
    fn listen() -> io::Result<Self> {
        let mut signals = StopSignals::listen()?;
        let (count, counted) = watch::channel(0);
        tokio::spawn(async move {
            for number in 1..=2 {
                signals.next().await;
                count.send_replace(number);
                if number == 1 {
                    notice!("Cleaning up. Interrupt again to stop at once.");
                }
            }
        });
        Ok(Self(counted))
    }

    async fn reach(&self, number: u32) {
        let _ = self.0.clone().wait_for(|count| *count >= number).await;
    }
}
