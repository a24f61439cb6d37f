//! The dashboard's server. The page draws everything from runs' events; this only hands them over.

mod data;
mod page;

use std::sync::Arc;

use axum::extract::{Path, Query, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use loopwright::journal::Questions;
use loopwright::{Approval, CancellationToken, Event, Journal, Pending};
use loopwright_config::{Error, Exit, Home, Result, SavedSettings, Settings};
use serde::Deserialize;
use serde_json::{Value, json};

pub use page::export;

use crate::loopback::{listen, new_token};
use crate::question::{allow_always, parse_answer, signed};
use crate::signals::on_interrupt;
use crate::trace::figures;
use crate::{setup, terminal};

struct Dashboard {
    journal: Journal,
    token: String,
    port: u16,
    interrupted: CancellationToken,
}

type Shared = State<Arc<Dashboard>>;

pub async fn serve(port: u16) -> Result<()> {
    let ((listener, address), token, interrupted) = (listen(port).await?, new_token()?, on_interrupt()?);
    let url = format!("http://{address}/{token}/");
    let dashboard = Arc::new(Dashboard {
        journal: Home::find()?.journal()?,
        token,
        port: address.port(),
        interrupted: interrupted.clone(),
    });
    let routes = Router::new()
        .route("/{token}/", get(async || page::live().map(Html).map_err(error_response)))
        .route("/{token}/runs", get(runs))
        .route("/{token}/runs/{id}", get(run))
        .route("/{token}/runs/{id}/steps/{step}", get(step))
        .route("/{token}/runs/{id}/steps/{step}/messages", get(messages))
        .route("/{token}/runs/{id}/answer", post(answer))
        .layer(middleware::from_fn_with_state(dashboard.clone(), guard))
        .with_state(dashboard);
    terminal::print(&url)?;
    let served = interrupted.run_until_cancelled(axum::serve(listener, routes).into_future()).await;
    served.unwrap_or(Ok(())).map_err(|error| Error::failed(format!("cannot serve: {error}")))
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

fn error_response(error: Error) -> (StatusCode, String) {
    (if error.exit == Exit::Usage { StatusCode::BAD_REQUEST } else { StatusCode::INTERNAL_SERVER_ERROR }, error.message)
}

async fn read(dashboard: Arc<Dashboard>, read: impl FnOnce(&Journal) -> Result<Value> + Send + 'static) -> Response {
    let read = tokio::task::spawn_blocking(move || read(&dashboard.journal)).await;
    read.map_err(|error| Error::failed(error.to_string())).flatten().map(Json).map_err(error_response).into_response()
}

#[derive(Deserialize)]
struct Range {
    #[serde(default)]
    search: String,
    /// How many runs, or steps.
    count: usize,
}

async fn runs(State(dashboard): Shared, Query(Range { search, count }): Query<Range>) -> Response {
    read(dashboard, move |journal| {
        journal.search(search.trim(), 0..count)?.iter().map(|run| Ok(figures::run_json(journal, run)?)).collect()
    })
    .await
}

async fn run(State(dashboard): Shared, Path((_, id)): Path<(String, String)>, Query(part): Query<Range>) -> Response {
    read(dashboard, move |journal| data::run(journal, &id, part.count as u64)).await
}

async fn step(State(dashboard): Shared, Path((_, id, step)): Path<(String, String, u64)>) -> Response {
    read(dashboard, move |journal| data::step(journal, &id, step)).await
}

async fn messages(State(dashboard): Shared, Path((_, id, step)): Path<(String, String, u64)>) -> Response {
    read(dashboard, move |journal| data::messages(journal, &id, step)).await
}

#[derive(Deserialize)]
struct Answer {
    answer: String,
    /// The question that the user saw, which must still be the one that waits.
    question: Value,
    call: Option<String>,
}

async fn answer(
    State(dashboard): Shared,
    Path((_, id)): Path<(String, String)>,
    Json(given): Json<Answer>,
) -> Response {
    resume(dashboard, id, given).await.map(|()| Json(json!({}))).map_err(error_response).into_response()
}

/// Returns once the run goes on, in this process.
async fn resume(dashboard: Arc<Dashboard>, id: String, given: Answer) -> Result<()> {
    let records = dashboard.journal.records(&id)?;
    if !records.iter().any(|record| matches!(record.event, Event::SettingsSaved { .. })) {
        return Err(Error::usage("another program made this run and has its tools; answer the question there"));
    }
    let seen = Questions::of(&records).waiting().into_iter().find(|pending| {
        given.call.as_ref().is_none_or(|call| *call == pending.call)
            && given.question["action"] == pending.question.action
    });
    let Pending { call, question, .. } = seen.ok_or_else(|| Error::usage("that question is no longer waiting"))?;
    let settings = Settings::load(Vec::new(), None, Some(&SavedSettings::of(&records)))?;
    let approval = match parse_answer(&given.answer, &question) {
        Approval::Always => allow_always(&question, &settings.allowed_rules()),
        approval => approval,
    };
    let (started, has_started) = tokio::sync::oneshot::channel();
    let going_on = tokio::spawn(async move {
        let start = |agent: &loopwright::Agent| {
            let _ = started.send(());
            agent.conversation(id).answer(signed(approval, Some(call), None)).stopped_by(dashboard.interrupted.clone())
        };
        setup::run_unattended(&settings, start).await.inspect_err(|error| terminal::error(&error.message))
    });
    if has_started.await.is_err() {
        drop(going_on.await.map_err(|error| Error::failed(error.to_string()))??);
    }
    Ok(())
}
