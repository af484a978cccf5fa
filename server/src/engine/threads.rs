//! The async runtime, and its pool of threads for work that blocks.

use std::any::Any;

use ekiden_schemas::{Code, Refusal};
use futures_util::FutureExt;
use tokio::task::JoinHandle;

use crate::Result;

pub(crate) const BLOCKING_THREADS: usize = 16;

type AnyValue = Box<dyn Any + Send>;

/// Runs work that may block away from the runtime's own threads. A panic becomes an `internal` refusal.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let value = blocking_erased(Box::new(|| Ok(Box::new(work()?)))).await?;
    Ok(*value.downcast().expect("the work gave a value of this type"))
}

/// Tokio's task is thousands of lines for each type that it is used with, so it is used with one.
async fn blocking_erased(work: Box<dyn FnOnce() -> Result<AnyValue> + Send>) -> Result<AnyValue> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| {
        Err(if error.is_panic() {
            Refusal::after_panic()
        } else {
            Code::Unavailable.because("ekiden is shutting down.")
        })
    })
}

/// Starts a task. Its future is boxed, for the same reason as in [`blocking_erased`].
pub(crate) fn spawn(task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
    tokio::spawn(task.boxed())
}

/// The runtime of every command but `serve`: one thread, and more only while they block.
pub(crate) fn runtime() -> Result<tokio::runtime::Runtime> {
    let built =
        tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(BLOCKING_THREADS).build();
    built.map_err(|error| Code::Unavailable.because(format!("ekiden cannot start: {error}.")))
}
