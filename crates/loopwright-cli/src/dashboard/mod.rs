//! The dashboard's server. The page draws everything from runs' events; this only hands them over.

mod data;
mod page;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{Path, Query, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use loopwright::{Approval, CancellationToken, Ending, Journal, Outcome};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub use page::export;

use crate::follow::interruption;
use crate::question::allow_always;
use crate::settings::{Always, Home, Saved, Settings};
use crate::stop::{Exit, Result, Stop};
use crate::{assemble, terminal};

struct Dashboard {
    journal: Journal,
    token: String,
    port: u16,
    interrupted: CancellationToken,
}

type Shared = State<Arc<Dashboard>>;

pub async fn listen(port: u16) -> Result<(TcpListener, SocketAddr)> {
    let listener = TcpListener::bind(("127.0.0.1", port)).await;
    let bound = listener.and_then(|listener| listener.local_addr().map(|address| (listener, address)));
    bound.map_err(|error| {
        Stop::usage(format!("cannot listen on port {port}: {error}; choose another, or 0 for a free one"))
    })
}

pub fn new_token() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| Stop::failed(format!("cannot make a token: {error}")))?;
    Ok(format!("{:032x}", u128::from_be_bytes(bytes)))
}

pub async fn serve(port: u16) -> Result<()> {
    let ((listener, address), token, interrupted) = (listen(port).await?, new_token()?, interruption()?);
    let url = format!("http://{address}/{token}/");
    let dashboard = Arc::new(Dashboard {
        journal: Home::find()?.journal()?,
        token,
        port: address.port(),
        interrupted: interrupted.clone(),
    });
    let routes = Router::new()
        .route("/{token}/", get(async || page::live().map(Html)))
        .route("/{token}/runs", get(runs))
        .route("/{token}/runs/{id}", get(run))
        .route("/{token}/runs/{id}/steps/{step}", get(step))
        .route("/{token}/runs/{id}/steps/{step}/messages", get(messages))
        .route("/{token}/runs/{id}/answer", post(answer))
        .layer(middleware::from_fn_with_state(dashboard.clone(), guard))
        .with_state(dashboard);
    terminal::print(&url)?;
    let served = interrupted.run_until_cancelled(axum::serve(listener, routes).into_future()).await;
    served.unwrap_or(Ok(())).map_err(|error| Stop::failed(format!("cannot serve: {error}")))
}

/// The token keeps out other users of this machine, and the two headers other sites in this user's browser.
async fn guard(State(dashboard): Shared, request: Request, next: Next) -> Response {
    let is_ours = |value: &header::HeaderValue, scheme: &str| {
        ["127.0.0.1", "localhost"].iter().any(|host| *value == format!("{scheme}{host}:{}", dashboard.port))
    };
    let (host, origin) = (request.headers().get(header::HOST), request.headers().get(header::ORIGIN));
    // Hashes are compared in constant time.
    let given = blake3::hash(request.uri().path().split('/').nth(1).unwrap_or_default().as_bytes());
    if given != blake3::hash(dashboard.token.as_bytes())
        || !host.is_some_and(|host| is_ours(host, ""))
        || origin.is_some_and(|origin| !is_ours(origin, "http://"))
    {
        return (StatusCode::FORBIDDEN, "Open the address that `loopwright dashboard` printed.").into_response();
    }
    let headers = [
        ("cache-control", "no-store"),
        ("referrer-policy", "same-origin"),
        ("x-frame-options", "DENY"),
        ("x-content-type-options", "nosniff"),
    ];
    (headers, next.run(request).await).into_response()
}

impl IntoResponse for Stop {
    fn into_response(self) -> Response {
        (
            if self.exit == Exit::Usage { StatusCode::BAD_REQUEST } else { StatusCode::INTERNAL_SERVER_ERROR },
            self.message,
        )
            .into_response()
    }
}

async fn read(
    dashboard: Arc<Dashboard>,
    read: impl FnOnce(&Journal) -> Result<Value> + Send + 'static,
) -> Result<Json<Value>> {
    let read = tokio::task::spawn_blocking(move || read(&dashboard.journal)).await;
    read.map_err(|error| Stop::failed(error.to_string()))?.map(Json)
}

#[derive(Deserialize)]
struct Part {
    #[serde(default)]
    search: String,
    /// How many runs, or steps.
    count: usize,
}

async fn runs(State(dashboard): Shared, Query(Part { search, count }): Query<Part>) -> Result<Json<Value>> {
    read(dashboard, move |journal| {
        journal.search(search.trim(), 0..count)?.iter().map(|run| data::glance(journal, run)).collect()
    })
    .await
}

async fn run(
    State(dashboard): Shared,
    Path((_, id)): Path<(String, String)>,
    Query(part): Query<Part>,
) -> Result<Json<Value>> {
    read(dashboard, move |journal| data::run(journal, &id, part.count as u64)).await
}

async fn step(State(dashboard): Shared, Path((_, id, step)): Path<(String, String, u64)>) -> Result<Json<Value>> {
    read(dashboard, move |journal| data::step(journal, &id, step)).await
}

async fn messages(State(dashboard): Shared, Path((_, id, step)): Path<(String, String, u64)>) -> Result<Json<Value>> {
    read(dashboard, move |journal| data::messages(journal, &id, step)).await
}

#[derive(Deserialize)]
struct Answer {
    answer: String,
    /// The question that the user saw, which must still be the one that waits.
    question: Value,
}

/// The run goes on in this process.
async fn answer(
    State(dashboard): Shared,
    Path((_, id)): Path<(String, String)>,
    Json(given): Json<Answer>,
) -> Result<Json<Value>> {
    let records = dashboard.journal.records(&id)?;
    let question = match Outcome::of_records(&records).map(|outcome| outcome.ending) {
        Some(Ending::Waiting { question, .. }) if json!(question) == given.question => question,
        _ => return Err(Stop::usage("that question is no longer waiting")),
    };
    let settings = Settings::load(Vec::new(), None, Some(&Saved::of(&records)))?;
    let approval = match crate::question::approval(&given.answer) {
        Approval::Always => allow_always(&question, &Always::of(&settings.home, &settings.workspace)),
        approval => approval,
    };
    let (started, has_started) = tokio::sync::oneshot::channel();
    let going_on = tokio::spawn(async move {
        let start = |agent: &loopwright::Agent| {
            let _ = started.send(());
            agent.conversation(id).answer(approval).stopped_by(dashboard.interrupted.clone())
        };
        assemble::in_the_background(&settings, start).await.inspect_err(|stop| terminal::error(&stop.message))
    });
    if has_started.await.is_err() {
        drop(going_on.await.map_err(|error| Stop::failed(error.to_string()))??);
    }
    Ok(Json(json!({})))
}
