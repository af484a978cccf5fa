//! The link to a runner in this process, or to one request of a runner on a worker. It hands each message to the rules, and does the waiting for them.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use ekiden_core::{
    protocol::{self, Pending, Progress, remote},
    rules::{
        common::boards,
        context::Ctx,
        runs::{tickets::TicketedRequest, unconfined},
    },
    store::Topic,
};
use ekiden_runner::Link;
use ekiden_schemas::{
    RunId, Timestamp,
    protocol::{Order, Question, Report},
};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{Engine, WaitStep, blocking, decisions::Watched, machine};
use crate::Result;

/// How often a run that waits for a check makes sure that the check is not lost, since nobody would tell it.
const RECOVERY_INTERVAL: Duration = Duration::from_secs(30);
/// Between attempts to reach a store that is unavailable. That ends no run.
pub(super) const RETRY_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct LocalLink {
    engine: Arc<Engine>,
    run: RunId,
    request: Option<TicketedRequest>,
    /// Started by the first [`Link::listen`].
    listener: tokio::sync::Mutex<Option<Listener>>,
    retry_at: Mutex<Option<Timestamp>>,
}

struct Listener {
    orders: mpsc::Receiver<Order>,
    _task: AbortOnDropHandle<()>,
}

impl LocalLink {
    pub(super) fn new(engine: &Arc<Engine>, run: RunId) -> Arc<Self> {
        Self::with(engine, run, None)
    }

    pub(super) fn for_request(engine: &Arc<Engine>, request: TicketedRequest) -> Arc<Self> {
        Self::with(engine, request.ticket.run, Some(request))
    }

    fn with(engine: &Arc<Engine>, run: RunId, request: Option<TicketedRequest>) -> Arc<Self> {
        Arc::new(Self {
            engine: engine.clone(),
            run,
            request,
            listener: tokio::sync::Mutex::default(),
            retry_at: Mutex::default(),
        })
    }

    /// The end of the back-off or the quota hold that began as the run finished.
    pub(super) fn retry_at(&self) -> Option<Timestamp> {
        *self.retry_at.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// One step toward the answer to a question. A worker that asks again is taken through the same steps.
    async fn advance(
        &self,
        step: u32,
        rule: impl FnOnce(&Ctx, RunId) -> Result<Progress> + Send + 'static,
    ) -> Result<Progress> {
        let request = self.request.clone();
        let engine = self.engine.clone();
        let run = self.run;
        blocking(move || {
            engine.write_as_server(|ctx| match request {
                Some(request) => request.once(ctx, &step.to_string(), || rule(ctx, run)),
                None => rule(ctx, run),
            })
        })
        .await
    }

    async fn wait_for(&self, pending: &Pending) -> Result<()> {
        let last_recovery = Arc::new(Mutex::new(Instant::now()));
        let check = || {
            let engine = self.engine.clone();
            let run = self.run;
            let pending = pending.clone();
            let last_recovery = last_recovery.clone();
            blocking(move || {
                let mut last_recovery = last_recovery.lock().unwrap_or_else(PoisonError::into_inner);
                if last_recovery.elapsed() >= RECOVERY_INTERVAL {
                    *last_recovery = Instant::now();
                    engine.recover()?;
                }
                if engine.read(&engine.own_scope()?, |ctx| pending.is_over(ctx, run))? {
                    return Ok(WaitStep::Done(()));
                }
                Ok(WaitStep::AgainWithin(
                    pending.deadline().map_or(RECOVERY_INTERVAL, machine::until).min(RECOVERY_INTERVAL),
                ))
            })
        };
        self.engine.wait_until(Topic::Run(self.run), check).await
    }
}

impl LocalLink {
    fn sync_decisions(&self) -> Result<()> {
        let scope = self.engine.own_scope()?;
        let watched =
            self.engine.read(&scope, |ctx| Watched::of(ctx, boards::existing(ctx, &ctx.run(self.run)?.board)?))?;
        watched.map_or(Ok(()), |watched| self.engine.sync_decisions(&scope, &watched))
    }
}

#[async_trait]
impl Link for LocalLink {
    fn report(&self, report: Report) -> Result<Order> {
        if matches!(report, Report::StartingAgent { .. })
            && let Err(refusal) = self.sync_decisions()
        {
            tracing::warn!(%refusal, "the agent starts with what was last read of DECISIONS.toml");
        }
        if let Some(request) = &self.request {
            return self.engine.write_as_server(|ctx| remote::on_report(ctx, request, report));
        }
        let answer = self.engine.write_as_server(|ctx| protocol::on_report(ctx, self.run, report))?;
        if answer.retry_at.is_some() {
            *self.retry_at.lock().unwrap_or_else(PoisonError::into_inner) = answer.retry_at;
        }
        Ok(answer.order)
    }

    async fn ask(&self, question: Question) -> Result<Order> {
        let mut step = 0;
        let mut progress = self.advance(step, |ctx, run| protocol::on_question(ctx, run, question)).await?;
        loop {
            match progress {
                Progress::Answered(order) => return Ok(order),
                Progress::Waiting(pending) => {
                    self.wait_for(&pending).await?;
                    step += 1;
                    progress = self.advance(step, |ctx, run| protocol::resume(ctx, run, pending)).await?;
                }
            }
        }
    }

    async fn listen(&self) -> Order {
        let mut listener = self.listener.lock().await;
        let listener = listener.get_or_insert_with(|| {
            // With room for one, notifications that come while the runner is busy make a single order.
            let (sender, orders) = mpsc::channel(1);
            Listener {
                orders,
                _task: AbortOnDropHandle::new(super::spawn(send_orders(self.engine.clone(), self.run, sender))),
            }
        });
        listener.orders.recv().await.unwrap_or(Order::Stop { reason: None })
    }
}

/// Sends an order now, and whenever the run's topic is notified. It returns once the home is gone.
async fn send_orders(engine: Arc<Engine>, run: RunId, orders: mpsc::Sender<Order>) {
    let check = || async {
        let engine = engine.clone();
        orders.send(blocking(move || next_order(&engine, run)).await?).await.ok();
        Ok(WaitStep::<Infallible>::NotYet)
    };
    while engine.exists() {
        let Err(refusal) = engine.wait_until(Topic::Run(run), check).await;
        tracing::warn!(%refusal, "the run's state could not be read");
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

fn next_order(engine: &Engine, run: RunId) -> Result<Order> {
    // What the run's own calls have made ready is started here, outside its keeper, and so outlives it.
    engine.dispatch()?;
    match engine.read(&engine.own_scope()?, |ctx| protocol::unasked_order(ctx, run))? {
        Some(order) => Ok(order),
        None => {
            Ok(engine.write_as_server(|ctx| unconfined::start_next(ctx, run))?.map_or(Order::GoOn, Order::RunCommand))
        }
    }
}
