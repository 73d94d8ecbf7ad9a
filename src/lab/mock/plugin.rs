//! A running plugin and its socket.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{JoinHandle, JoinSet};

use super::backend::Volume;
use super::connection;
use super::driver::Driver;
use super::event::Event;
use super::options::Options;
use super::playback::Playback;
use super::record::Call;
use super::script::Script;
use crate::decide::call::Code;

/// Serves until it is stopped or dropped.
pub struct Plugin {
    socket: PathBuf,
    driver: Arc<Driver>,
    server: Mutex<Option<Server>>,
}

struct Server {
    task: JoinHandle<()>,
    _stops_when_dropped: oneshot::Sender<()>,
}

impl Plugin {
    pub async fn start(socket: &Path, options: Options, script: Script) -> Result<Self> {
        Self::start_reporting(socket, options, script, None).await
    }

    pub(super) async fn start_reporting(
        socket: &Path,
        options: Options,
        script: Script,
        events: Option<mpsc::UnboundedSender<Event>>,
    ) -> Result<Self> {
        let driver = Arc::new(Driver::new(options, script, events));
        let plugin = Self { socket: socket.into(), driver, server: Mutex::default() };
        plugin.restart().await?;
        Ok(plugin)
    }

    /// The new script holds for calls that arrive from now on. Its counts and times start at zero.
    pub fn set_script(&self, script: Script) {
        let mut state = self.driver.state();
        state.backend.declare(&script);
        state.playback = Playback::new(script);
    }

    /// Every modify and expand call so far, in the order of arrival.
    pub fn calls(&self) -> Vec<Call> {
        self.calls_from(0)
    }

    pub fn calls_from(&self, sequence: usize) -> Vec<Call> {
        self.with_calls(|calls| calls.get(sequence..).unwrap_or_default().to_vec())
    }

    /// Reads the record without copying it. This holds a lock, so `read` must not use the plugin.
    pub fn with_calls<T>(&self, read: impl FnOnce(&[Call]) -> T) -> T {
        read(&self.driver.state().calls)
    }

    /// Ticks whenever the record changes.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.driver.changes.subscribe()
    }

    pub fn volume(&self, id: &str) -> Option<Volume> {
        self.driver.state().backend.volume(id).cloned()
    }

    /// Answers the volume's hanging calls, and returns their number. With OK they change the volume,
    /// even if their caller has gone.
    pub fn release(&self, volume_id: &str, code: Code) -> usize {
        self.driver.release(volume_id, code)
    }

    /// Cuts every connection, abandons unfinished work and removes the socket.
    pub async fn stop(&self) {
        if let Some(task) = self.begin_to_stop() {
            let _ = task.await;
        }
    }

    /// Stops if need be, then serves again with the same record, volumes and script.
    pub async fn restart(&self) -> Result<()> {
        self.stop().await;
        let listener = listen(&self.socket)
            .await
            .with_context(|| format!("cannot listen on {}", self.socket.display()))?;
        self.driver.state().is_running = true;
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(accept(listener, self.driver.clone(), stopped));
        *self.server.lock() = Some(Server { task, _stops_when_dropped: stop });
        Ok(())
    }

    fn begin_to_stop(&self) -> Option<JoinHandle<()>> {
        let server = self.server.lock().take()?;
        let _ = fs::remove_file(&self.socket);
        self.driver.halt();
        Some(server.task)
    }
}

impl Drop for Plugin {
    fn drop(&mut self) {
        self.begin_to_stop();
    }
}

/// Replaces a socket that a dead process has left at `path`, but no live socket or other file.
async fn listen(path: &Path) -> Result<UnixListener> {
    if let Ok(found) = fs::symlink_metadata(path) {
        if !found.file_type().is_socket() {
            bail!("it exists and is not a socket");
        }
        match UnixStream::connect(path).await {
            Ok(_) => bail!("another process is listening there"),
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
                fs::remove_file(path)?
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(UnixListener::bind(path)?)
}

async fn accept(listener: UnixListener, driver: Arc<Driver>, mut stopped: oneshot::Receiver<()>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            _ = &mut stopped => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((socket, _)) => drop(connections.spawn(connection::serve(socket, driver.clone()))),
                // The likely cause is a lack of file descriptors, which ends when a connection closes.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            },
        }
    }
    connections.shutdown().await;
}
