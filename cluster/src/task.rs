//! Spawns the server's tasks.
//!
//! The compiler generates tokio's task code again for each type of future, and copies the code of an
//! `async fn` into each codegen unit that awaits or drops it. Both make the build slow. So tasks are
//! spawned as one boxed type, and the large futures that cross modules are boxed too.

use futures_util::FutureExt;

pub(crate) fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(task.boxed());
}

/// Runs `work` to its end, also if this future is dropped.
pub(crate) async fn complete<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> T {
    let (sender, outcome) = tokio::sync::oneshot::channel();
    spawn(async { drop(sender.send(work.await)) });
    match outcome.await {
        Ok(outcome) => outcome,
        // The runtime is shutting down.
        Err(_) => std::future::pending().await,
    }
}
