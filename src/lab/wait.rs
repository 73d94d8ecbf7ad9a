//! Waiting for a condition that offers nothing to watch.

use std::time::{Duration, Instant};

/// How long anything may take. Only a failure waits this long, so it allows for a busy machine.
pub const WAIT_LIMIT: Duration = Duration::from_secs(60);
const SHORTEST_PAUSE: Duration = Duration::from_millis(40);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Asks `probe` again and again until it has an answer. `None` means that [`WAIT_LIMIT`] ran out.
pub async fn poll<T, F: Future<Output = Option<T>>>(probe: impl FnMut() -> F) -> Option<T> {
    poll_for(WAIT_LIMIT, probe).await
}

/// Like [`poll`], for what is slower.
pub async fn poll_for<T, F: Future<Output = Option<T>>>(
    limit: Duration,
    mut probe: impl FnMut() -> F,
) -> Option<T> {
    let started = Instant::now();
    let answer = async {
        loop {
            if let Some(answer) = probe().await {
                return answer;
            }
            // A long wait asks less often, as each question takes time from what it waits for.
            tokio::time::sleep((started.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
    };
    tokio::time::timeout(limit, answer).await.ok()
}
