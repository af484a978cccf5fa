//! Every network door, on one port and behind one guard.

mod active_tokens;
mod connection;
mod guard;
mod sign_in;
mod url_options;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{ConnectInfo, State},
    http::StatusCode,
    middleware,
    routing::{any, get, post},
};
use ekiden_schemas::{
    BoardName, Code,
    admin::{CreateBoard, ListBoards},
    kanban::List,
};
use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

pub(crate) use self::guard::Policy;
use self::{
    active_tokens::ActiveTokens,
    connection::{Connection, ConnectionListener},
    guard::{Guard, Reach},
    sign_in::SignIn,
};
use super::{a2a, acp, dashboard, markdown, mcp, rpc, transfer, worker};
use crate::{
    Result,
    tools::{BLOCKING_THREADS, LocalCaller, OpenHome, Session},
};

/// How long a shutdown waits for the last replies to be read.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

/// Where a server can be reached.
#[derive(serde::Serialize)]
pub(crate) struct Addresses {
    pub(crate) url: String,
    /// Signs the dashboard in, once.
    pub(crate) link: Option<String>,
}

/// Serves until SIGINT or SIGTERM. `host` is whoever started the server, whose board is that of a call that names none.
///
/// `bridges` runs beside the doors, and ends by itself at the shutdown.
pub(crate) fn serve(
    host: &Arc<Session>,
    listen: SocketAddr,
    policy: Policy,
    a2a: a2a::Options,
    bridges: impl Future<Output = ()> + Send + 'static,
    announce: impl FnOnce(&Addresses),
) -> Result<()> {
    if policy.no_auth && !listen.ip().is_loopback() {
        return Err(Code::Forbidden
            .because(format!("--no-auth would let anyone who reaches {listen} run code as you."))
            .next("Listen on 127.0.0.1, or use tokens."));
    }
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime =
        builder.worker_threads(4).max_blocking_threads(BLOCKING_THREADS).enable_all().build().map_err(cannot_start)?;
    let served = runtime.block_on(async {
        let home = host.open_home();
        let mut interrupt = signal(SignalKind::interrupt()).map_err(cannot_start)?;
        let mut terminate = signal(SignalKind::terminate()).map_err(cannot_start)?;
        let listener = ConnectionListener::bind(listen).await.map_err(|error| {
            Code::Unavailable
                .because(format!("ekiden cannot listen on {listen}: {error}."))
                .next("Give --listen another.")
        })?;
        let url = url(listener.address);
        let all_closed = listener.all_closed();
        let local = LocalCaller {
            board: Some(default_board(host).await?),
            folder: std::env::current_dir().ok(),
            ..LocalCaller::default()
        };
        let code = if policy.no_auth { None } else { home.new_sign_in_code()? };
        let link = code.as_ref().map(|code| format!("{url}/#code={code}"));
        let sign_in = Arc::new(SignIn::new(home.clone(), code));
        let tokens = Arc::new(ActiveTokens::new(home.clone(), local));
        let reach = if listen.ip().is_loopback() { Reach::Loopback } else { Reach::Network };
        let guard = Arc::new(Guard { policy, tokens: tokens.clone(), reach });
        announce(&Addresses { url, link });

        crate::tools::spawn(home.run_timers());
        let bridges = tokio::spawn(bridges);
        let shutdown = host.shutdown();
        let service = routes(host, guard, sign_in, &a2a::Door::new(host.clone(), a2a))
            .into_make_service_with_connect_info::<Connection>();
        tokio::spawn(
            axum::serve(listener, service).with_graceful_shutdown(shutdown.clone().cancelled_owned()).into_future(),
        );
        let served = tokio::select! {
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
            refusal = host.on_each_change(|| tokens.drop_revoked().map(Ok)) => Err(refusal),
        };
        shutdown.cancel();
        tokio::time::timeout(SHUTDOWN_GRACE, futures_util::future::join(all_closed, bridges)).await.ok();
        served
    });
    runtime.shutdown_timeout(SHUTDOWN_GRACE);
    served
}

/// The board of whoever starts a server. That of a repository is made now, since a token's calls come from no folder.
async fn default_board(host: &Arc<Session>) -> Result<BoardName> {
    if let Some(own) = host.allowed_boards().first() {
        return Ok(own.clone());
    }
    let current = host.call_silently(List { limit: Some(1), ..List::default() }).await?.board;
    if !host.call_silently(ListBoards::default()).await?.boards.iter().any(|board| board.board == current) {
        host.call_silently(CreateBoard::default()).await?;
    }
    Ok(current)
}

fn routes(host: &Session, guard: Arc<Guard>, sign_in: Arc<SignIn>, a2a: &a2a::Door) -> Router {
    let shutdown = host.shutdown();
    let guarded = Router::new()
        .merge(a2a.guarded_routes())
        .route("/mcp", any(mcp::route::handle))
        .route("/acp", get(acp::upgrade))
        .route("/rpc", rpc::route(shutdown))
        .route(worker::PATH, get(worker::upgrade))
        .route("/export", get(transfer::export))
        .route("/import", post(transfer::import))
        .route("/session", get(sign_in::describe))
        .route("/markdown", post(markdown::parse_each))
        .route_layer(middleware::from_fn_with_state(guard.clone(), guard::check_token));
    let restart_admission_timer = |ConnectInfo(connection): ConnectInfo<Connection>,
                                   request: axum::extract::Request| async move {
        connection.close_unless_admitted();
        request
    };
    guarded
        .merge(a2a.public_routes())
        .route("/session", post(sign_in::redeem).with_state(sign_in))
        .route_layer(middleware::from_fn_with_state(guard, guard::check_host_and_origin))
        .route("/health", get(health).with_state(host.open_home()))
        .merge(dashboard::routes())
        .layer(middleware::map_request(restart_admission_timer))
}

async fn health(State(home): State<OpenHome>) -> (StatusCode, Json<Value>) {
    let is_healthy = home.is_healthy();
    (if is_healthy { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(json!({"ok": is_healthy})))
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
