//! Drives the core as the sidecar does, for one claim and its volume.

pub mod kubelet;
pub mod object;
pub mod scenario;
pub mod shared;

use std::sync::{Arc, LazyLock};

use self::object::{Fate, Object};
use self::shared::Shared;
use crate::decide::Name;
use crate::decide::call::{Code, Failure, Kind, Origin, PerKind};
use crate::decide::objects::claim::{Claim, Key, Uid};
use crate::decide::objects::quantity::Bytes;
use crate::decide::objects::volume::{Access, AccessMode, Class, Classes, Volume};
use crate::decide::reconcile::effect::{
    self, Call, Event, Goal, Reply, Request, Step, VolumeChange,
};
use crate::decide::reconcile::memory::{Memory, Plan};
use crate::decide::reconcile::situation::{
    Capabilities, Config, Expander, Readiness, Situation, Usage,
};
use crate::decide::time::{Now, Stamp, Time};

pub const DRIVER: &str = "disks.example.com";
pub const CLASSES: [&str; 3] = ["a", "b", "c"];
pub const START: Now = Now { steady: Time(1_000_000), wall: Stamp(1_700_000_000) };

static KEY: LazyLock<Key> = LazyLock::new(|| key("data"));

pub fn key(name: &str) -> Key {
    Key { namespace: "team".into(), name: name.into() }
}

pub const fn gi(count: u64) -> Bytes {
    Bytes(count << 30)
}

pub fn failure(code: Code, origin: Origin) -> Failure {
    Failure { code, origin, message: "it failed".into() }
}

/// The core's view of a volume, and the fields that it only writes.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Pv {
    pub view: Volume,
    pub class: Option<Name>,
    pub pre_resize_capacity: Option<Bytes>,
}

impl Pv {
    fn changed(&self, change: &VolumeChange) -> Self {
        let mut after = self.clone();
        match change {
            VolumeChange::Class(class) => after.class = Some(class.clone()),
            VolumeChange::Capacity { grow_to, pre_resize_capacity } => {
                after.view.capacity = grow_to.unwrap_or(self.view.capacity);
                after.pre_resize_capacity = pre_resize_capacity.or(self.pre_resize_capacity);
            }
            VolumeChange::DropPreResizeCapacity => after.pre_resize_capacity = None,
        }
        after.view.has_pre_resize_capacity = after.pre_resize_capacity.is_some();
        after
    }
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Setting {
    pub config: Config,
    pub classes: Option<Classes>,
    pub usage: Usage,
    pub readiness: Readiness,
    pub now: Now,
}

impl Setting {
    pub fn add_class(&mut self, name: &str, driver: &str) {
        let parameters = [("tier".to_owned(), name.to_owned())].into();
        let class = Arc::new(Class { driver: driver.into(), parameters });
        self.classes.get_or_insert_default().insert(name.into(), class);
    }
}

/// A call whose answer the sidecar is waiting for.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Flight {
    pub claim: Uid,
    pub goal: Goal,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Harness {
    pub claim: Object<Claim>,
    pub volume: Object<Pv>,
    pub setting: Shared<Setting>,
    pub memory: Shared<Memory>,
    pub flights: PerKind<Option<Flight>>,
}

impl Harness {
    /// A settled claim of 1Gi with this class, and a driver that can modify and expand.
    pub fn new(class: Option<&str>) -> Self {
        let class = class.map(Name::from);
        let claim = Claim {
            volume: "pv-1".into(),
            spec: class.clone(),
            current: class.clone(),
            request: gi(1),
            capacity: gi(1),
            ..Claim::default()
        };
        let view = Volume {
            claim: KEY.clone(),
            claim_uid: Some(claim.uid.clone()),
            capacity: gi(1),
            access: Access { modes: [AccessMode::ReadWriteOnce].into(), ..Access::default() }
                .into(),
            ..Volume::default()
        };
        let capabilities = Capabilities {
            modify: true,
            expand: Some(Expander::Controller),
            ..Capabilities::default()
        };
        let mut setting = Setting {
            config: Config { driver: DRIVER.into(), capabilities, ..Config::default() },
            classes: None,
            usage: Usage::Unknown,
            readiness: Readiness::Ready,
            now: START,
        };
        CLASSES.iter().for_each(|name| setting.add_class(name, DRIVER));
        Self {
            claim: Object::new(claim),
            volume: Object::new(Pv { view, class, pre_resize_capacity: None }),
            setting: setting.into(),
            memory: Shared::default(),
            flights: PerKind::default(),
        }
    }

    pub fn edit_access(&mut self, change: impl FnOnce(&mut Access)) {
        self.volume.edit(|pv| change(Arc::make_mut(&mut pv.view.access)));
        self.volume.catch_up();
    }

    pub fn with_core<T>(&mut self, run: impl FnOnce(&mut Memory, &Situation) -> T) -> T {
        let Setting { config, classes, usage, readiness, now } = &*self.setting;
        let at = Situation {
            key: &KEY,
            claim: &self.claim.cached,
            volume: &self.volume.cached.view,
            classes: classes.as_ref(),
            usage: *usage,
            calls: PerKind::from_fn(|kind| self.flights[kind].is_some()),
            readiness: *readiness,
            config,
            now: *now,
        };
        run(&mut self.memory, &at)
    }

    /// `planner` is [`Memory::plan`], or a wrapper around it.
    pub fn plan(&mut self, planner: impl FnOnce(&mut Memory, &Situation) -> Plan) -> Plan {
        self.with_core(|memory, at| {
            let plan = if at.volume.is_bound_to(at.key, &at.claim.uid) {
                planner(memory, at)
            } else {
                Plan { steps: PerKind::from_fn(|_| Step::Rest), events: Vec::new() }
            };
            if plan.is_at_rest() {
                *memory = Memory::default();
            }
            plan
        })
    }

    /// The watch, or a read, brings the live object.
    pub fn catch_up(&mut self, object: effect::Object) {
        let (claim, volume) = (&self.claim, &self.volume);
        let is_another = match object {
            effect::Object::Claim => claim.cached.uid != claim.stored.uid,
            effect::Object::Volume => volume.cached.view.uid != volume.stored.view.uid,
        };
        if is_another {
            self.memory = Shared::default();
        }
        match object {
            effect::Object::Claim => self.claim.catch_up(),
            effect::Object::Volume => self.volume.catch_up(),
        }
    }

    /// Whether this is a write from the stored version.
    pub fn can_land(&self, request: &Request) -> bool {
        match request {
            Request::WriteClaim { .. } => !self.claim.behind,
            Request::WriteVolume(_) => !self.volume.behind,
            Request::Read(_) | Request::ReadSecret(_) => false,
        }
    }

    pub fn request(&mut self, kind: Kind, request: Request, fate: Fate) -> Option<Event> {
        let result = match &request {
            Request::WriteClaim { after, .. } => self.claim.write((**after).clone(), fate),
            Request::WriteVolume(change) => {
                self.volume.write(self.volume.cached.changed(change), fate)
            }
            Request::Read(object) => fate.heard().inspect(|()| self.catch_up(*object)),
            Request::ReadSecret(_) => fate.heard(),
        };
        self.with_core(|memory, at| memory.request_ended(kind, request, result, at))
    }

    pub fn call(&mut self, call: &Call) -> Event {
        let (claim, goal) = (self.claim.cached.uid.clone(), call.goal());
        let event = self.with_core(|memory, at| memory.call_started(call, at));
        let earlier = self.flights[goal.kind()].replace(Flight { claim, goal: goal.clone() });
        assert_eq!(earlier, None, "two calls of one kind are in flight");
        event
    }

    pub fn answer(&mut self, kind: Kind, result: Result<Reply, Failure>) -> Option<Event> {
        let flight = self.flights[kind].take().expect("a call in flight");
        if flight.claim != self.claim.cached.uid {
            return None;
        }
        self.with_core(|memory, at| memory.call_ended(kind, result, at))
    }

    /// Also a change of leader. The driver goes on with whatever it was sent.
    pub fn restart(&mut self) {
        self.memory = Shared::default();
        self.flights = PerKind::default();
    }

    /// Deletes the claim, makes another with its name and spec, and binds the volume to that.
    pub fn recreate_claim(&mut self) {
        let uid = Uid::Other(format!("{}+", self.claim.stored.uid).into());
        let capacity = self.volume.stored.view.capacity;
        self.volume.edit(|pv| pv.view.claim_uid = Some(uid.clone()));
        self.claim.edit(|claim| {
            let Claim { volume, spec, request, .. } = claim.clone();
            *claim = Claim { uid, volume, spec, request, capacity, ..Claim::default() };
        });
    }
}
