//! The ways in which a world can differ from the usual one.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use csi_modifier::lab::plane;
use tokio::sync::OnceCell;

use super::{Account, Fixtures, Grants, Options, Plane, Plugin, Proxy, Script, World};

const FULL_PLANE: plane::Options = plane::Options { quota: true, audit: true };

/// Started by the first test that asks, and cleaned up by its watchdog when the tests end.
pub async fn shared_plane() -> Arc<Plane> {
    static PLANE: OnceCell<anyhow::Result<Arc<Plane>>> = OnceCell::const_new();
    match PLANE.get_or_init(|| async { Plane::start(FULL_PLANE).await.map(Arc::new) }).await {
        Ok(plane) => plane.clone(),
        Err(error) => panic!("the control plane did not start: {error:#}"),
    }
}

type AlterOptions = Box<dyn FnOnce(&mut Options)>;

#[derive(Default)]
#[must_use]
pub struct Setup {
    script: Script,
    plugin: Option<AlterOptions>,
    args: Vec<String>,
    grants: Grants,
    driver: Option<String>,
    proxied: bool,
    private_plane: bool,
}

impl Setup {
    pub fn script(mut self, script: &str) -> Self {
        self.script = Script::parse(script).unwrap();
        self
    }

    /// Alters the plugin's options, such as its capabilities.
    pub fn plugin(mut self, alter: impl FnOnce(&mut Options) + 'static) -> Self {
        self.plugin = Some(Box::new(alter));
        self
    }

    /// Flags for every sidecar of the world.
    pub fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(|&arg| arg.into()));
        self
    }

    pub fn grants(mut self, grants: Grants) -> Self {
        self.grants = grants;
        self
    }

    /// A fixed name for the driver. No other test on the same plane may use it.
    pub fn driver(mut self, name: &str) -> Self {
        self.driver = Some(name.into());
        self
    }

    /// Puts the sidecars behind [`World::proxy`].
    pub fn proxied(mut self) -> Self {
        self.proxied = true;
        self
    }

    /// A control plane of its own, which costs seconds, and on which nothing counts quota.
    pub fn private_plane(mut self) -> Self {
        self.private_plane = true;
        self
    }

    /// Starts the plugin and one sidecar. The sidecar may not be ready yet.
    pub async fn start(self) -> World {
        let world = self.without_sidecar().await;
        world.start_sidecar(&[]);
        world
    }

    /// Starts the plugin alone, for a test that prepares claims first.
    pub async fn without_sidecar(self) -> World {
        static WORLDS: AtomicU32 = AtomicU32::new(1);
        let name = format!("w{}", WORLDS.fetch_add(1, Ordering::Relaxed));
        let driver = self.driver.unwrap_or(format!("{name}.csi.example.com"));
        let plane = if self.private_plane {
            Arc::new(Plane::start(plane::Options { quota: false, ..FULL_PLANE }).await.unwrap())
        } else {
            shared_plane().await
        };
        let fixtures = Fixtures::create(&plane, &name, &driver).await.unwrap();
        let account = Account::create(&fixtures.client, &name, &name, &self.grants).await.unwrap();
        let mut options = Options::new(&driver);
        if let Some(alter) = self.plugin {
            alter(&mut options);
        }
        let socket = plane.sandbox().new_path("csi", "sock");
        let plugin = Plugin::start(&socket, options, self.script).await.unwrap();
        let proxy =
            if self.proxied { Some(Proxy::start(plane.address()).await.unwrap()) } else { None };
        let replicas = Mutex::default();
        World { plugin, socket, fixtures, account, plane, args: self.args, proxy, replicas }
    }
}
