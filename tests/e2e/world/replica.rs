//! One running sidecar, as a kubelet or Prometheus would see it.

use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::Arc;

use csi_modifier::lab::port::http_get;
use csi_modifier::lab::sandbox::{Process, Signal};
use csi_modifier::lab::wait::WAIT_LIMIT;

use super::until;

/// Also offers the [`Process`]'s `log`, `signal`, `kill`, `pid` and `exit_status`.
#[derive(Clone)]
pub struct Replica {
    process: Arc<Process>,
    pub endpoint: SocketAddr,
}

impl Deref for Replica {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Replica {
    pub fn new(process: Process, endpoint: SocketAddr) -> Self {
        Self { process: Arc::new(process), endpoint }
    }

    /// The status and body of a GET, once it listens.
    pub async fn get(&self, path: &str) -> (u16, String) {
        self.until_get(path, |_, _| true).await
    }

    pub async fn until_get(&self, path: &str, wanted: impl Fn(u16, &str) -> bool) -> (u16, String) {
        let accepts = |reply: &Option<(u16, String)>| {
            reply.as_ref().is_some_and(|(status, body)| wanted(*status, body))
        };
        until(path, || http_get(self.endpoint, path), accepts).await.unwrap()
    }

    pub async fn until_ready(&self) {
        self.until_get("/readyz", |status, _| status == 200).await;
    }

    /// The sum of the series of metric `name` whose labels include `labels`, each as `key="value"`.
    pub async fn metric(&self, name: &str, labels: &[&str]) -> Option<f64> {
        let (_, page) = self.get("/metrics").await;
        page.lines()
            .filter(|line| line.strip_prefix(name).is_some_and(|it| it.starts_with(['{', ' '])))
            .filter(|line| labels.iter().all(|label| line.contains(label)))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .reduce(|sum, value| sum + value)
    }

    pub async fn until_metric(&self, name: &str, labels: &[&str], value: f64) {
        until(name, || self.metric(name, labels), |now| *now == Some(value)).await;
    }

    /// Waits until it has logged `text`, and returns the whole log.
    pub async fn until_logged(&self, text: &str) -> String {
        until(text, || async { self.log() }, |log| log.contains(text)).await
    }

    /// Ends it as a kubelet would, and returns the log, which only then is sure to be whole.
    pub async fn stop(&self) -> String {
        self.signal(Signal::TERM);
        assert_eq!(self.exit_code().await, Some(0));
        self.log()
    }

    /// Waits for it to exit. `None` means that a signal ended it.
    pub async fn exit_code(&self) -> Option<i32> {
        let status = tokio::time::timeout(WAIT_LIMIT, self.exited()).await;
        status.expect("the sidecar did not exit").code()
    }
}
