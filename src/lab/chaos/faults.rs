//! What goes wrong: in single calls, and with processes, the network, the API server and the driver.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use tokio::time::{sleep, sleep_until};

use super::fleet::Fault::{self, *};
use super::fleet::Fleet;
use crate::lab::mock::{Code, Plugin, Script};
use crate::lab::plane::Grants;

/// A run at least this long spares the leader in its second half, so that a leak would show.
const LONG_RUN: Duration = Duration::from_secs(120);
/// An outage may be shorter or longer than the Lease, and a leader survives a blip. In milliseconds.
const LONGEST_OUTAGE: f64 = 8000.0;
const LONGEST_BLIP: f64 = 700.0;

const DECK: [Fault; 10] = [
    Kill,
    Terminate,
    Freeze,
    ApiCut,
    ApiSilence,
    DriverRestart,
    DeadConnections,
    ApiOutage,
    Forbidden,
    LogUnread,
];

/// About four calls in ten fail. The sidecar's deadline is 1 s.
pub fn script(seed: u64) -> Result<Script> {
    let mut script = format!(
        "seed: {seed}
rules:
  - {{busy: true, chance: 0.5, code: Aborted}}
  - {{chance: 0.004, drop: true}}
  - {{chance: 0.004, drop: true, apply: true}}
  - {{chance: 0.04, delay: 1500ms}}
  - {{chance: 0.10, code: InvalidArgument}}
  - {{chance: 0.05, code: Internal, apply-only: [iops], method: modify}}
  - {{chance: 0.04, code: Internal, apply: true, delay: 200ms}}
  - {{chance: 0.04, code: Unavailable, apply: true}}
  - {{chance: 0.15, delay: 400ms}}
"
    );
    for code in Code::ALL.into_iter().filter(|code| *code != Code::OK) {
        script.push_str(&format!("  - {{chance: 0.015, code: {code}}}\n"));
    }
    Script::parse(&script)
}

pub struct Saboteur<'a, 'b> {
    pub fleet: &'a RefCell<Fleet<'b>>,
    pub plugin: &'a Plugin,
    pub admin: &'a kube::Client,
    pub dice: Rng,
}

impl Saboteur<'_, '_> {
    /// One fault about every `interval`. Returns how many there were of each kind.
    pub async fn strike_for(
        mut self,
        length: Duration,
        interval: Duration,
    ) -> Result<BTreeMap<Fault, usize>> {
        let mut next = Instant::now();
        let end = next + length;
        let spared_from = if length >= LONG_RUN { end - length / 2 } else { end };
        let (mut counts, mut deck) = (BTreeMap::new(), Vec::new());
        loop {
            next += interval.mul_f64(0.5 + self.dice.f64());
            if next.max(Instant::now()) >= end {
                return Ok(counts);
            }
            sleep_until(next.into()).await;
            // Faults are drawn like cards, so that even a short run has every kind.
            if deck.is_empty() {
                deck = DECK.to_vec();
                self.dice.shuffle(&mut deck);
            }
            let Some(fault) = deck.pop() else { continue };
            let has_struck = self.strike(fault, next >= spared_from).await?;
            if has_struck {
                *counts.entry(fault).or_default() += 1;
            }
        }
    }

    /// Whether there was anything to strike.
    async fn strike(&mut self, fault: Fault, spares_leader: bool) -> Result<bool> {
        let mut dice = self.dice.fork();
        let (share, aims_at_leader) = (dice.f64(), dice.u8(..3) > 0);
        let up_to = |milliseconds: f64| Duration::from_secs_f64(milliseconds * share / 1000.0);
        let (outage, blip) = (up_to(LONGEST_OUTAGE), up_to(LONGEST_BLIP));
        match fault {
            DriverRestart => {
                self.plugin.stop().await;
                sleep(blip).await;
                return self.plugin.restart().await.map(|()| true);
            }
            Forbidden => return self.forbid_for(blip).await.map(|()| true),
            _ => {}
        }
        let leader = self.plugin.with_calls(|calls| calls.last()?.caller);
        let is_spared = |process| spares_leader && Some(process) == leader;
        let mut fleet = self.fleet.borrow_mut();
        let mut targets = fleet.healthy();
        if fault != ApiOutage {
            let may_depose = matches!(fault, Kill | Terminate | DeadConnections);
            targets.retain(|&process| !(is_spared(process) && may_depose));
            let leader = leader.filter(|leader| aims_at_leader && targets.contains(leader));
            targets = Vec::from_iter(leader.or_else(|| dice.choice(targets)));
        }
        let for_all = if dice.bool() { ApiCut } else { ApiSilence };
        for &target in &targets {
            let length = if is_spared(target) && fault != LogUnread { blip } else { outage };
            fleet.strike(target, if fault == ApiOutage { for_all } else { fault }, length);
        }
        Ok(!targets.is_empty())
    }

    /// The replicas' requests get a 403, as from an API server that is starting.
    async fn forbid_for(&self, length: Duration) -> Result<()> {
        let account = self.fleet.borrow().account.clone();
        let resources = [
            "persistentvolumeclaims",
            "persistentvolumeclaims/status",
            "persistentvolumes",
            "leases",
        ];
        let without = resources.into_iter().fold(Grants::default(), Grants::without);
        account.grant(self.admin, &without).await?;
        sleep(length).await;
        account.grant(self.admin, &Grants::default()).await
    }
}
