//! The virtual clock, and all that is still to happen.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::decide::call::Kind;
use crate::decide::engine::{Collection, Effect, Input};
use crate::decide::objects::quantity::Bytes;
use crate::decide::reconcile::effect::RequestError;
use crate::decide::time::Time;

/// One life of one replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub replica: usize,
    pub life: u32,
}

#[derive(Debug)]
pub enum Happening {
    /// For a process, once it is not frozen.
    At(Process, Arrival),
    /// A request reaches the API server. Only a sender that still waits is answered.
    Serve(Process, Box<Effect>, Sender),
    /// The backend finishes work for which nobody waits. The number tells one such job from the next.
    Land(usize, Kind, u64, Bytes),
    Kubelet(usize),
    Start(usize),
    Edit,
    Fault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    Waits,
    HasGivenUp,
}

#[derive(Debug)]
pub enum Arrival {
    Input(Box<Input>),
    /// The next update that a watch has for the process.
    Watch(Collection),
    List(Collection),
    Tick,
}

#[derive(Default)]
pub struct Agenda {
    pub now: Time,
    pub steps: u64,
    scheduled: u64,
    happenings: BTreeMap<(Time, u64), Happening>,
}

impl Agenda {
    pub fn at(&mut self, time: Time, happening: Happening) {
        self.scheduled += 1;
        self.happenings.insert((time.max(self.now), self.scheduled), happening);
    }

    pub fn after(&mut self, delay: Duration, happening: Happening) {
        self.at(self.now + delay, happening);
    }

    /// The API server is killed: every answer on its way becomes a broken connection.
    pub fn drop_answers(&mut self) {
        let broken = || RequestError::Unknown("connection reset".into());
        for happening in self.happenings.values_mut() {
            let Happening::At(_, Arrival::Input(input)) = happening else { continue };
            match &mut **input {
                Input::Response { result, .. } => *result = Err(broken()),
                Input::Lease(result) => *result = Err(broken()),
                _ => {}
            }
        }
    }

    /// Moves the clock to the next happening, or else to `limit`.
    pub fn next(&mut self, limit: Time) -> Option<Happening> {
        let next = self.happenings.first_entry().filter(|next| next.key().0 <= limit);
        self.now = next.as_ref().map_or(limit, |next| next.key().0);
        self.steps += 1;
        next.map(|next| next.remove())
    }
}

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}
