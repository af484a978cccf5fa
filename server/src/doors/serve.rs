//! Every network door, on one port and behind one guard.

mod guard;
mod guests;
mod line;
mod sign_in;
mod visitor;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::ConnectInfo,
    middleware,
    routing::{any, get, post},
};
use ekiden_schemas::Code;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

pub(crate) use self::guard::Policy;
use self::{
    guard::Guard,
    guests::Guests,
    line::{Line, Lines},
    sign_in::SignIn,
};
pub(super) use self::{guard::refuse, guests::Guest, visitor::Visitor};
use super::{dashboard, mcp, rpc};
use crate::{
    Result,
    engine::Engine,
    tools::{Local, Session},
};

/// How long a shutdown waits for the last replies to be read.
const PARTING: Duration = Duration::from_secs(5);

/// Where a server can be reached.
#[derive(serde::Serialize)]
pub(crate) struct Addresses {
    pub(crate) url: String,
    /// Signs the dashboard in, once.
    pub(crate) link: Option<String>,
}

/// Serves until SIGINT or SIGTERM. `host` is whoever started the server, whose board is that of a call that names none.
pub(crate) fn serve(
    host: &Arc<Session>,
    listen: SocketAddr,
    policy: Policy,
    announce: impl FnOnce(&Addresses),
) -> Result<()> {
    if policy.no_auth && !listen.ip().is_loopback() {
        return Err(Code::Forbidden.because(format!(
            "--no-auth would let anyone who reaches {listen} run code as you. Listen on 127.0.0.1, or use tokens."
        )));
    }
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(4).max_blocking_threads(16).enable_all().build().map_err(cannot_start)?;
    let served = runtime.block_on(async {
        let engine = &host.engine;
        let mut interrupt = signal(SignalKind::interrupt()).map_err(cannot_start)?;
        let mut terminate = signal(SignalKind::terminate()).map_err(cannot_start)?;
        let lines = Lines::bind(listen).await.map_err(|error| {
            Code::Unavailable.because(format!("ekiden cannot listen on {listen}: {error}. Give --listen another."))
        })?;
        let (url, all_closed) = (url(lines.address), lines.all_closed());
        let local = Local {
            board: Some(guests::default_board(host).await?),
            folder: std::env::current_dir().ok(),
            ..Local::default()
        };
        let sign_in = Arc::new(SignIn::new(engine.clone(), policy.no_auth)?);
        let guests = Guests::watch(engine.clone(), local).await?;
        let guard = Guard { policy, guests, is_public: !listen.ip().is_loopback() };
        announce(&Addresses { link: sign_in.code().map(|code| format!("{url}/#code={code}")), url });

        tokio::spawn(engine.clone().keep_time());
        let service = routes(engine, Arc::new(guard), sign_in).into_make_service_with_connect_info::<Line>();
        let closing = engine.closing.clone().cancelled_owned();
        tokio::spawn(axum::serve(lines, service).with_graceful_shutdown(closing).into_future());
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        engine.closing.cancel();
        tokio::time::timeout(PARTING, all_closed).await.ok();
        Ok(())
    });
    runtime.shutdown_timeout(PARTING);
    served
}

fn routes(engine: &Engine, guard: Arc<Guard>, sign_in: Arc<SignIn>) -> Router {
    let guarded = Router::new()
        .route("/mcp", any(mcp::network::handle))
        .route("/acp", get(super::acp::upgrade))
        .route("/rpc", rpc::route(engine))
        .route("/session", get(sign_in::describe))
        .route_layer(middleware::from_fn_with_state(guard.clone(), guard::check_token));
    let renew = |ConnectInfo(line): ConnectInfo<Line>, request: axum::extract::Request| async move {
        line.expire_unless_admitted();
        request
    };
    guarded
        .route("/session", post(sign_in::redeem).with_state(sign_in))
        .route_layer(middleware::from_fn_with_state(guard, guard::check_place))
        .route("/health", get(Json(json!({"ok": true}))))
        .merge(dashboard::routes())
        .layer(middleware::map_request(renew))
}

/// No client can connect to "every address", but it can to loopback, which is one of them.
fn url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        let loopback =
            if address.is_ipv4() { std::net::Ipv4Addr::LOCALHOST.into() } else { std::net::Ipv6Addr::LOCALHOST.into() };
        address.set_ip(loopback);
    }
    format!("http://{address}")
}

#[expect(clippy::needless_pass_by_value, reason = "it is given to map_err")]
fn cannot_start(error: std::io::Error) -> ekiden_schemas::Refusal {
    Code::Unavailable.because(format!("The server cannot start: {error}."))
}
