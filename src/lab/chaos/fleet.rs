//! The replicas, each behind its own proxy, and the part of the kubelet that restarts them.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;

use super::history::{Freeze, WORKERS};
use super::log_pipe::LogPipe;
use super::violation::{Promise, Violation};
use crate::lab::load::footprint::Footprint;
use crate::lab::plane::{Account, Plane, Proxy};
use crate::lab::sandbox::{Process, Signal};
use crate::lab::sidecar::Sidecar;

/// external-resizer takes all of these too.
const FLAGS: [&str; 9] = [
    "--leader-election",
    "--leader-election-lease-duration=4s",
    "--leader-election-renew-deadline=3s",
    "--leader-election-retry-period=500ms",
    "--timeout=1s",
    "--retry-interval-start=200ms",
    "--retry-interval-max=2s",
    "--kube-api-qps=1000",
    "--kube-api-burst=1000",
];

const RESTART_DELAY: Duration = Duration::from_millis(500);
const SECONDS_BETWEEN_SAMPLES: f64 = 1.0;
/// What Go and Rust exit with on a panic.
const PANICS: [i32; 2] = [2, 101];

/// One process, from its start to its end. Times are in seconds, from the start of the run.
#[derive(Default, Serialize)]
pub struct Life {
    pub id: u32,
    pub started: f64,
    pub seconds: f64,
    /// These are counted when the run is over.
    pub calls: usize,
    pub end: String,
    pub samples: Vec<Sample>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sample {
    pub at: f64,
    pub resident_mib: f64,
    pub descriptors: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Fault {
    Kill,
    Terminate,
    Freeze,
    ApiCut,
    ApiSilence,
    DriverRestart,
    DeadConnections,
    /// Every replica loses the API server at once.
    ApiOutage,
    Forbidden,
    LogUnread,
    /// A restore rewrites the history, so it comes once, after all else has been judged.
    EtcdRestore,
}

struct Replica {
    sidecar: Sidecar,
    proxy: Proxy,
    log: LogPipe,
    running: Option<(Process, usize)>,
    was_signalled: bool,
    /// When the replica's outage ends, or its next process starts.
    recovers: Option<Duration>,
}

pub struct Fleet<'a> {
    plane: &'a Plane,
    pub account: Account,
    socket: &'a Path,
    started: Instant,
    replicas: Vec<Replica>,
    pub lives: Vec<Life>,
    pub freezes: Vec<Freeze>,
    pub crashes: Vec<Violation>,
}

impl<'a> Fleet<'a> {
    pub fn new(plane: &'a Plane, account: Account, socket: &'a Path, started: Instant) -> Self {
        let (replicas, lives, freezes, crashes) = Default::default();
        Self { plane, account, socket, started, replicas, lives, freezes, crashes }
    }

    /// `flags` come last, and so override ours.
    pub async fn add(&mut self, sidecar: Sidecar, flags: &[std::ffi::OsString]) -> Result<()> {
        let proxy = Proxy::start(self.plane.address()).await?;
        let pipe = self.plane.sandbox().new_path("stderr", "pipe");
        let log = LogPipe::create(&pipe)?;
        let sidecar = sidecar
            .stderr_to(pipe)
            .args(FLAGS)
            .args([format!("--workers={WORKERS}")])
            .args(flags)
            .env("HOSTNAME", format!("replica-{}", self.replicas.len()))
            .through(proxy.address());
        let replica =
            Replica { sidecar, proxy, log, running: None, was_signalled: false, recovers: None };
        self.replicas.push(replica);
        Ok(())
    }

    /// Ends the outages that are over, replaces what has exited, and takes samples.
    pub fn tend(&mut self) -> Result<()> {
        let now = self.started.elapsed();
        for replica in &mut self.replicas {
            if replica.recovers.is_some_and(|at| at <= now) {
                replica.recovers = None;
                replica.proxy.restore();
                replica.log.resume();
                if let Some((process, _)) = &replica.running {
                    process.signal(Signal::CONT);
                    let freeze = self.freezes.iter_mut().rfind(|it| it.process == process.pid());
                    if let Some(freeze) = freeze.filter(|it| it.until == Duration::MAX) {
                        freeze.until = now;
                    }
                }
            }
            let Some((process, life)) = &replica.running else {
                if replica.recovers.is_none() {
                    let process = replica.sidecar.start(self.plane, &self.account, self.socket)?;
                    self.lives.push(Life {
                        id: process.pid(),
                        started: now.as_secs_f64(),
                        end: "still running".into(),
                        ..Life::default()
                    });
                    replica.running = Some((process, self.lives.len() - 1));
                    replica.was_signalled = false;
                }
                continue;
            };
            let (life, at) = (&mut self.lives[*life], now.as_secs_f64());
            life.seconds = at - life.started;
            let sampled = life.samples.last().map_or(life.started, |it| it.at);
            let exit_status = process.exit_status();
            replica.log.drain(process.log_path())?;
            if let Some(status) = exit_status {
                life.end = status.to_string();
                self.crashes.extend(crash(process, status, replica.was_signalled));
                replica.running = None;
                replica.recovers = replica.recovers.max(Some(now + RESTART_DELAY));
            } else if at >= sampled + SECONDS_BETWEEN_SAMPLES
                && let Ok(Footprint { resident_mib, descriptors, .. }) = Footprint::of(process)
            {
                life.samples.push(Sample { at, resident_mib, descriptors });
            }
        }
        Ok(())
    }

    /// The processes that run and suffer from no fault.
    pub fn healthy(&self) -> Vec<u32> {
        let healthy = self.replicas.iter().filter(|it| it.recovers.is_none() && !it.was_signalled);
        healthy.filter_map(|replica| Some(replica.running.as_ref()?.0.pid())).collect()
    }

    pub fn running(&self) -> Vec<u32> {
        self.replicas.iter().filter_map(|replica| Some(replica.running.as_ref()?.0.pid())).collect()
    }

    /// A fault that passes lasts for `length`. Those that aim at no one process are left alone.
    pub fn strike(&mut self, pid: u32, fault: Fault, length: Duration) {
        let now = self.started.elapsed();
        let is_it = |it: &&mut Replica| it.running.as_ref().is_some_and(|it| it.0.pid() == pid);
        let Some(replica) = self.replicas.iter_mut().find(is_it) else { return };
        let signal = |signal| replica.running.iter().for_each(|it| it.0.signal(signal));
        match fault {
            Fault::Kill | Fault::Terminate => {
                signal(if fault == Fault::Kill { Signal::KILL } else { Signal::TERM });
                replica.was_signalled = true;
                return;
            }
            Fault::Freeze => {
                signal(Signal::STOP);
                self.freezes.push(Freeze { process: pid, from: now, until: Duration::MAX });
            }
            Fault::ApiCut => replica.proxy.cut(),
            Fault::ApiSilence => replica.proxy.blackhole(),
            Fault::DeadConnections => replica.proxy.swallow(),
            Fault::LogUnread => replica.log.stall(),
            Fault::ApiOutage | Fault::DriverRestart | Fault::Forbidden | Fault::EtcdRestore => {
                return;
            }
        }
        replica.recovers = Some(now + length);
    }

    /// Kills every process for good.
    pub fn disband(&mut self) {
        self.replicas.clear();
    }

    pub fn failure(&self, what: &str) -> anyhow::Error {
        if let Some(crash) = self.crashes.first() {
            notice!("The log of the sidecar ends with:\n{}", crash.history.join("\n"));
            return anyhow::anyhow!("the sidecar {what}: {}", crash.what);
        }
        let running = self.replicas.iter().find_map(|replica| replica.running.as_ref());
        running.map_or(anyhow::anyhow!("the sidecar {what}"), |(process, _)| process.failure(what))
    }
}

/// A replica that loses its lease exits too, and that is no crash.
fn crash(process: &Process, status: ExitStatus, was_signalled: bool) -> Option<Violation> {
    let has_panicked = status.code().is_some_and(|code| PANICS.contains(&code));
    (has_panicked || (status.signal().is_some() && !was_signalled)).then(|| Violation {
        promise: Promise::NoCrash,
        subject: format!("process {}", process.pid()),
        what: format!("it ended with {status}"),
        history: process.log_tail(20).lines().map(String::from).collect(),
    })
}
