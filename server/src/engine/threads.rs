//! The async runtime, and the threads for work that blocks.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc},
    thread,
    time::Duration,
};

use ekiden_schemas::{Code, Refusal};
use tokio::{runtime::Runtime, sync::oneshot};
use tokio_util::sync::CancellationToken;

use crate::Result;

pub(crate) const BLOCKING_THREADS: usize = 16;

/// How long [`serve_one_client`] lets work hold up all else.
const LONGEST_HOLD_UP: Duration = Duration::from_millis(2);

type AnyValue = Box<dyn Any + Send>;
type Work = Box<dyn FnOnce() -> Result<AnyValue> + Send>;

struct Job {
    work: Work,
    result: oneshot::Sender<Result<AnyValue>>,
}

/// Leads to the thread of [`serve_one_client`], while that is free to take a job.
static FREE_THREAD: Mutex<Option<oneshot::Sender<Job>>> = Mutex::new(None);

fn free_thread() -> MutexGuard<'static, Option<oneshot::Sender<Job>>> {
    FREE_THREAD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs work that may block, where it holds up no task for long. A panic becomes an `internal` refusal.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let value = blocking_erased(Box::new(|| Ok(Box::new(work()?)))).await?;
    Ok(*value.downcast().expect("the work gave a value of this type"))
}

/// Tokio's task is thousands of lines for each type that it is used with, so it is used with one.
async fn blocking_erased(work: Work) -> Result<AnyValue> {
    let shutting_down = || Code::Unavailable.because("ekiden is shutting down.");
    let free = free_thread().take();
    if let Some(thread) = free {
        let (result, received) = oneshot::channel();
        thread.send(Job { work, result }).ok();
        return received.await.unwrap_or_else(|_| Err(shutting_down()));
    }
    let joined = tokio::task::spawn_blocking(work).await;
    joined.unwrap_or_else(|error| Err(if error.is_panic() { Refusal::after_panic() } else { shutting_down() }))
}

/// The runtime of every command but `serve`: one thread, and more only while they block.
pub(crate) fn runtime() -> Result<Runtime> {
    let built =
        tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(BLOCKING_THREADS).build();
    built.map_err(|error| cannot_start(&error))
}

fn cannot_start(error: &std::io::Error) -> Refusal {
    Code::Unavailable.because(format!("ekiden cannot start: {error}."))
}

/// Runs a door to its end. Work that is still blocked then is left to the end of the process.
///
/// Going to another thread and back takes as long as a short call. So the thread that runs the tasks steps out of the
/// runtime to do a [`blocking`] job itself, and if that takes long, the calling thread runs the tasks meanwhile.
pub(crate) fn serve_one_client(door: impl Future<Output = ()> + Send + 'static) -> Result<()> {
    let runtime = Arc::new(runtime()?);
    let ended = CancellationToken::new();
    let ends = ended.clone().drop_guard();
    let served = runtime.spawn(async {
        door.await;
        drop(ends);
    });
    let (started, jobs) = mpsc::channel();
    let serve = {
        let (runtime, ended) = (runtime.clone(), ended.clone());
        move || {
            run_tasks_and_jobs(&runtime, &ended, &started);
            // By the time that `jobs` ends, the runtime must have one owner again.
            drop((runtime, started));
        }
    };
    thread::Builder::new().spawn(serve).map_err(|error| cannot_start(&error))?;
    for done in jobs {
        if !done.is_cancelled() {
            thread::sleep(LONGEST_HOLD_UP);
        }
        if !done.is_cancelled() && runtime.block_on(ended.run_until_cancelled(done.cancelled())).is_none() {
            break;
        }
    }
    let outcome = runtime.block_on(served).map_err(|_| Refusal::after_panic());
    // A thread that is still in a job keeps the runtime.
    if let Some(runtime) = Arc::into_inner(runtime) {
        runtime.shutdown_background();
    }
    outcome
}

/// Sends `started` a token for each job, which is cancelled when that is done.
fn run_tasks_and_jobs(runtime: &Runtime, ended: &CancellationToken, started: &mpsc::Sender<CancellationToken>) {
    loop {
        let (free, job) = oneshot::channel();
        *free_thread() = Some(free);
        let Some(Ok(Job { work, result })) = runtime.block_on(ended.run_until_cancelled(job)) else { return };
        let done = CancellationToken::new();
        started.send(done.clone()).ok();
        let _context = runtime.enter();
        result.send(catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Refusal::after_panic()))).ok();
        done.cancel();
    }
}
