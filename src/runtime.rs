//! Runs a program's main future.

/// One thread is plenty for work that is nearly all waiting, and needs the least memory.
pub fn block_on<T>(main: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(main);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
