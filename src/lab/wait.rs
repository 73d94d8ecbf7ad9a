//! Waiting for a condition that offers nothing to watch.

use std::time::Duration;

/// How long anything may take. Only a failure waits this long, so it allows for a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Asks `probe` again and again until it has an answer. `None` means that [`PATIENCE`] ran out.
pub async fn poll<T, F: Future<Output = Option<T>>>(mut probe: impl FnMut() -> F) -> Option<T> {
    let answer = async {
        loop {
            if let Some(answer) = probe().await {
                return answer;
            }
            tokio::time::sleep(Duration::from_millis(40)).await;
        }
    };
    tokio::time::timeout(PATIENCE, answer).await.ok()
}
