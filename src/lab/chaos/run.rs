//! Sets a run up, and sums it up.

use std::cell::RefCell;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use super::args::Args;
use super::fleet::{Fault, Fleet};
use super::judge::judge;
use super::record::Record;
use super::summary::{Calls, Summary, endings};
use super::trial::{self, Trial};
use super::users::Users;
use crate::lab::fixtures::Fixtures;
use crate::lab::load::given_or_beside_us;
use crate::lab::load::observer::{Observer, lean_client};
use crate::lab::mock::{Options, Plugin, Script};
use crate::lab::plane::{self, Account, Grants, Plane};
use crate::lab::sidecar::Sidecar;
use crate::lab::stack::MOCK_DRIVER;

const NAMESPACE: &str = "chaos";

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let args = &args;
    let sidecar = Sidecar::at(given_or_beside_us(&args.sidecar, "csi-modifier")?);
    let sidecar = sidecar.args(args.strict_quota.then_some("--strict-quota"));
    // A seed of 32 bits is short enough to type, and survives as a JSON number.
    let seed = args.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let mut dice = Rng::with_seed(seed);
    notice!("Seed {seed}: starting a control plane with {} claims", args.claims);

    let plane = Plane::start(plane::Options::default()).await?;
    let fixtures = &Fixtures::create(&plane, NAMESPACE, MOCK_DRIVER).await?;
    let account = Account::create(&fixtures.client, NAMESPACE, "chaos", &Grants::default()).await?;
    let socket = plane.sandbox().new_path("csi", "sock");
    let plugin = &Plugin::start(&socket, Options::new(MOCK_DRIVER), Script::default()).await?;
    let (client, record) = (lean_client(&plane)?, &Record::new());
    let observer = Observer::start(&client).await?;
    let users = Users::arrive(fixtures, record, args.claims as usize, dice.fork()).await?;
    let mut fleet = Fleet::new(&plane, account, &socket, record.started);
    for _ in 0..args.replicas {
        fleet.add(sidecar.clone(), &args.flags).await?;
    }

    let fleet = &RefCell::new(fleet);
    let driver_started = Duration::ZERO;
    let mut trial = Trial { args, fixtures, plugin, record, fleet, users, driver_started };
    let (history, mut faults) = tokio::select! {
        outcome = trial.run(dice) => outcome?,
        Err(error) = record.follow_claims(observer) => return Err(error),
        Err(error) = record.follow_calls(plugin, &client) => return Err(error),
        Err(error) = trial::tend(fleet) => return Err(error),
    };
    let mut judgement = judge(&history);
    if judgement.violations.is_empty() && history.quiet_from.is_some() {
        judgement.violations.extend(tokio::select! {
            outcome = trial.restore_etcd(&plane) => outcome?,
            Err(error) = trial::tend(fleet) => return Err(error),
        });
        faults.insert(Fault::EtcdRestore, 1);
    }
    let (calls, mut fleet) = (plugin.calls(), fleet.borrow_mut());
    fleet.disband();
    for life in &mut fleet.lives {
        life.calls = calls.iter().filter(|call| call.caller == Some(life.id)).count();
    }
    let summary = Summary {
        seed,
        seconds: args.duration.as_secs_f64(),
        strict_quota: args.strict_quota,
        edits: trial.users.edits,
        faults,
        calls: Calls::count(&calls, judgement.late_calls),
        claims: endings(&history),
        processes: std::mem::take(&mut fleet.lives),
        violations: fleet.crashes.drain(..).chain(judgement.violations).collect(),
    };
    args.output.print(&summary)?;
    Ok(if summary.violations.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
