//! Waiting for a condition that offers nothing to watch.

use std::time::Duration;

/// How long anything may take. Only a failure waits this long, so it allows for a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Asks `probe` again and again until it has an answer. `None` means that [`PATIENCE`] ran out.
pub async fn poll<T, F: Future<Output = Option<T>>>(probe: impl FnMut() -> F) -> Option<T> {
    poll_for(PATIENCE, probe).await
}

/// Like [`poll`], for what is slower. It asks less and less often, down to once a second.
pub async fn poll_for<T, F: Future<Output = Option<T>>>(
    patience: Duration,
    mut probe: impl FnMut() -> F,
) -> Option<T> {
    let answer = async {
        let mut pause = Duration::from_millis(40);
        loop {
            if let Some(answer) = probe().await {
                return answer;
            }
            tokio::time::sleep(pause).await;
            if patience > PATIENCE {
                pause = (pause * 2).min(Duration::from_secs(1));
            }
        }
    };
    tokio::time::timeout(patience, answer).await.ok()
}
