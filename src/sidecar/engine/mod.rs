//! The loop that owns all state: it folds messages into the caches, asks `decide` what each claim
//! needs, and starts those effects. It never waits for one; their ends come back as messages.

mod advance;
mod classes;
mod effects;
mod pods;
mod results;
mod workers;
mod world;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until, timeout_at};

use self::advance::Work;
use self::classes::ClassNews;
use self::effects::{Effects, Ended};
use self::workers::Workers;
use self::world::World;
use super::driver::Link;
use super::flags::Settings;
use super::health::{Health, Part};
use super::metrics::{Metrics, WorkMetrics};
use crate::cluster::client::Client;
use crate::cluster::events::Recorder;
use crate::cluster::request::Resource;
use crate::cluster::watch::{Change, Collection, follow};
use crate::cluster::wire;
use crate::decide::Name;
use crate::decide::call::Kind;
use crate::decide::objects::claim::Key;
use crate::decide::reconcile::memory::Memory;
use crate::decide::reconcile::situation::Readiness;
use crate::decide::time::Time;

/// How long calls in flight may take once we are asked to stop.
const LAST_CALLS: Duration = Duration::from_secs(5);
/// How much longer their answers may take to be stored.
const LAST_WRITES: Duration = Duration::from_secs(3);

/// All go through one channel, so the start of a list is ordered against the answers to writes.
pub enum Message {
    Claims(Change<wire::Claim>),
    Volumes(Change<wire::Volume>),
    Classes(ClassNews),
    Pods(Name, Change<wire::Pod>),
    /// `None` when the connection is lost.
    Driver(Option<Link>),
    Leading,
    Ended(Box<Ended>),
}

pub struct Engine {
    world: World,
    /// Only the claims that have something to do or to wait for.
    work: HashMap<Key, Box<Work>>,
    works_begun: u64,
    timers: BTreeSet<(Time, Key)>,
    workers: Workers,
    effects: Effects,
    recorder: Recorder,
    metrics: WorkMetrics,
    health: Arc<Health>,
    resync_period: Option<Duration>,
    _watches: [Task; 2],
}

/// A task that ends with its owner.
struct Task(JoinHandle<()>);

impl Task {
    fn spawn(future: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(future))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Engine {
    pub fn new(
        settings: &Settings,
        link: Link,
        client: &Client,
        recorder: Recorder,
        metrics: Arc<Metrics>,
        health: Arc<Health>,
        inbox: mpsc::Sender<Message>,
    ) -> Self {
        let (claims, volumes) =
            (Collection::all(Resource::CLAIMS), Collection::all(Resource::VOLUMES));
        let metrics = metrics.for_work();
        let mut engine = Self {
            world: World::new(&settings.config, &link.name),
            work: HashMap::new(),
            works_begun: 0,
            timers: BTreeSet::new(),
            workers: Workers::new(settings.workers, metrics.queue.clone()),
            recorder,
            metrics,
            health,
            resync_period: settings.resync_period,
            _watches: [
                Task::spawn(follow(client.clone(), claims, inbox.clone(), Message::Claims)),
                Task::spawn(follow(client.clone(), volumes, inbox.clone(), Message::Volumes)),
            ],
            effects: Effects {
                client: client.clone(),
                inbox,
                link: link.clone(),
                extra_metadata: settings.extra_modify_metadata,
            },
        };
        engine.driver_changed(Some(link));
        engine
    }

    /// Works until `stop`, and then for as long as it takes to finish what is in flight.
    pub async fn run(mut self, mut inbox: mpsc::Receiver<Message>, stop: impl Future<Output = ()>) {
        let mut stop = std::pin::pin!(stop);
        let next_resync = |period: Option<Duration>| period.map(|period| Instant::now() + period);
        let mut resync = next_resync(self.resync_period);
        loop {
            tokio::select! {
                () = self.turn(&mut inbox, resync) => {}
                () = &mut stop => break,
            }
            if resync.is_some_and(|due| due <= Instant::now()) {
                self.advance_all();
                resync = next_resync(self.resync_period);
            }
        }

        self.world.readiness = Readiness::Stopping;
        self.revisit(Memory::api_server_is_back);
        let last_call = Instant::now() + LAST_CALLS;
        while self.world.has_calls_in_flight()
            && timeout_at(last_call, self.turn(&mut inbox, None)).await.is_ok()
        {}
        let last_write = Instant::now() + LAST_WRITES;
        while self.work.values().any(|work| work.is_storing())
            && timeout_at(last_write, self.turn(&mut inbox, None)).await.is_ok()
        {}
    }

    /// Waits for a message, a claim's timer or `deadline`, and then does all that is due.
    async fn turn(&mut self, inbox: &mut mpsc::Receiver<Message>, deadline: Option<Instant>) {
        let timer = self.timers.first().map(|(due, _)| self.world.clock.instant(*due));
        let alarm = async {
            match timer.into_iter().chain(deadline).min() {
                Some(due) => sleep_until(due).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            Some(message) = inbox.recv() => self.receive(message),
            () = alarm => {}
        }
        let now = self.world.clock.now().steady;
        while self.timers.first().is_some_and(|(due, _)| *due <= now)
            && let Some((_, key)) = self.timers.pop_first()
        {
            self.advance(&key);
        }
        self.hand_out_workers();
    }

    fn receive(&mut self, message: Message) {
        let affected = match message {
            Message::Claims(change) => {
                self.health.follow_cache(Part::Claims, &change);
                if matches!(change, Change::Recovered) {
                    self.revisit(Memory::api_server_is_back);
                }
                self.world.index.claims_changed(change)
            }
            Message::Volumes(change) => {
                self.health.follow_cache(Part::Volumes, &change);
                self.world.index.volumes_changed(change)
            }
            Message::Classes(news) => {
                let has_other_work = self.world.config.capabilities.expand.is_some();
                if self.world.classes.apply(news, &self.health, has_other_work) {
                    self.revisit(|_| {});
                }
                return;
            }
            Message::Pods(namespace, change) => self.world.pods.apply(&namespace, change),
            Message::Driver(link) => return self.driver_changed(link),
            Message::Leading => return self.advance_all(),
            Message::Ended(ended) => self.effect_ended(*ended),
        };
        for key in &affected {
            self.advance(key);
        }
    }

    fn driver_changed(&mut self, link: Option<Link>) {
        if self.world.readiness == Readiness::Stopping {
            return;
        }
        let Some(link) = link else {
            self.world.readiness = Readiness::DriverAway;
            return self.revisit(|_| {});
        };
        self.world.readiness = Readiness::Ready;
        let offer_changed =
            std::mem::replace(&mut self.world.config.capabilities, link.capabilities)
                != link.capabilities;
        if link.capabilities.modify {
            self.world.classes.watch(&self.effects.client, &self.effects.inbox, &self.health);
        } else {
            self.world.classes.stop_watching(&self.health);
        }
        self.effects.link = link;
        self.revisit(Memory::driver_reconnected);
        if offer_changed {
            self.advance_all();
        }
    }

    /// Tells every claim that has work some news, and looks at it again.
    fn revisit(&mut self, tell: impl Fn(&mut Memory)) {
        self.work.values_mut().for_each(|work| tell(&mut work.memory));
        for key in self.work.keys().cloned().collect::<Vec<_>>() {
            self.advance(&key);
        }
        self.hand_out_workers();
    }

    fn advance_all(&mut self) {
        // Nearly all claims are at rest, and copying every key would be a spike in memory.
        let needs_a_look = |key: &&Key| {
            self.world.situation(key).is_some_and(|at| {
                self.metrics.backlog.observe(&at, self.is_leader());
                !Memory::default().plan(&at).is_at_rest()
            })
        };
        for key in self.world.index.claim_keys().filter(needs_a_look).cloned().collect::<Vec<_>>() {
            self.advance(&key);
        }
        self.hand_out_workers();
    }

    /// A claim that gets a worker may give up another, so this goes on until none is handed out.
    fn hand_out_workers(&mut self) {
        while let Some((kind, key, seat)) =
            Kind::BOTH.into_iter().find_map(|kind| self.workers.next(kind))
        {
            if let Some(work) = self.work.get_mut(&key) {
                work.seats[kind] = seat;
                self.advance(&key);
            }
        }
    }

    fn is_leader(&self) -> bool {
        !self.effects.client.term().is_over()
    }
}
