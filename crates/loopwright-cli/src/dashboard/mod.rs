//! The dashboard's server: its routes, and who may use them. All that it shows is read from the journal.

mod actions;
mod address;
mod changes;
mod diff;
mod fold;
mod list;
mod markdown;
mod open;
mod page;
mod requests;
mod resource;
mod steps;
mod summary;

use std::sync::Arc;

use axum::extract::{Path, Query, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use loopwright::{CancellationToken, Journal};
use loopwright_config::{Error, Exit, Home, Result};
use serde_json::Value;

pub use page::export;

use crate::signals::on_interrupt;
use crate::terminal;
use address::Address;
use resource::{Part, Resource};

/// A run with this many steps takes a while to read, so the latest few of them are read before anybody asks.
const LONG: u64 = 500;
const READ_AHEAD: usize = 4;

struct Dashboard {
    journal: Journal,
    runs: open::OpenRuns,
    texts: list::Texts,
    address: Address,
    interrupted: CancellationToken,
}

type Shared = State<Arc<Dashboard>>;
/// The token and the id, in a path.
type RunPath = Path<(String, String)>;

/// An error, as the page is told of it.
struct Refusal(Error);

type Reply<T = Json<Value>> = std::result::Result<T, Refusal>;

pub async fn serve(port: u16) -> Result<()> {
    let (home, interrupted) = (Home::find()?, on_interrupt()?);
    let journal = home.journal()?;
    let (listener, address) = Address::listen(&home, port).await?;
    let (url, runs, texts) = (address.url(), open::OpenRuns::default(), list::Texts::default());
    let dashboard = Arc::new(Dashboard { journal, runs, texts, address, interrupted: interrupted.clone() });
    let routes = Router::new()
        .route("/{token}/", get(async || page::live().map(Html).map_err(Refusal)))
        .route("/{token}/runs", get(all_runs))
        .route("/{token}/runs/{id}", get(run))
        .route("/{token}/runs/{id}/{resource}", get(part_of_run))
        .route("/{token}/runs/{id}/steps/{step}", get(one_step))
        .route("/{token}/runs/{id}/wire", get(wire))
        .route("/{token}/runs/{id}/patch", get(patch))
        .route("/{token}/runs/{id}/export", get(exported))
        .route("/{token}/runs/{id}/answer", post(actions::answer))
        .route("/{token}/runs/{id}/rewind", post(actions::rewind))
        .route("/{token}/runs/{id}/stop", post(actions::stop))
        .fallback(elsewhere)
        .layer(middleware::from_fn_with_state(dashboard.clone(), guard))
        .with_state(dashboard.clone());
    std::thread::spawn(move || dashboard.read_ahead());
    terminal::print(&url)?;
    let served = interrupted.run_until_cancelled(axum::serve(listener, routes).into_future()).await;
    served.unwrap_or(Ok(())).map_err(|error| Error::failed(format!("cannot serve: {error}")))
}

impl Dashboard {
    /// Errors are dropped here, since the page gets them when it asks for the run.
    fn read_ahead(&self) {
        for run in self.journal.runs().unwrap_or_default().iter().filter(|run| run.steps >= LONG).take(READ_AHEAD) {
            let _ = self.runs.read(&self.journal, &run.id, |run| Resource::Changes.of(run, &Part::default()));
        }
    }

    /// Runs `work` on a thread of its own, because reading the journal blocks.
    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let dashboard = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&dashboard)).await;
        done.map_err(|error| Error::failed(error.to_string()))?
    }

    async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        id: &str,
        read: impl FnOnce(&open::OpenRun) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let id = id.to_owned();
        self.blocking(move |dashboard| dashboard.runs.read(&dashboard.journal, &id, read)).await
    }
}

/// The token keeps out other users of this machine, and the two headers other sites in this user's browser.
async fn guard(State(dashboard): Shared, request: Request, next: Next) -> Response {
    let (address, headers) = (&dashboard.address, request.headers());
    if !address.has_token(request.uri().path().split('/').nth(1).unwrap_or_default())
        || !headers.get(header::HOST).is_some_and(|host| address.is_named("", host.as_bytes()))
        || headers.get(header::ORIGIN).is_some_and(|origin| !address.is_named("http://", origin.as_bytes()))
    {
        let advice = "This is not the dashboard's address. Open the one that `loopwright dashboard` printed.";
        return (StatusCode::FORBIDDEN, advice).into_response();
    }
    let headers = [
        ("cache-control", "no-store"),
        ("referrer-policy", "same-origin"),
        ("x-frame-options", "DENY"),
        ("x-content-type-options", "nosniff"),
    ];
    (headers, next.run(request).await).into_response()
}

/// The page itself says that there is no such address, and where to go instead.
async fn elsewhere(State(dashboard): Shared, request: Request) -> Redirect {
    let is_bare = request.uri().path().matches('/').count() == 1;
    Redirect::temporary(&format!("{}{}", dashboard.address.path(), if is_bare { "" } else { "#/unknown" }))
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status =
            if self.0.exit == Exit::Usage { StatusCode::BAD_REQUEST } else { StatusCode::INTERNAL_SERVER_ERROR };
        (status, self.0.message).into_response()
    }
}

async fn all_runs(State(dashboard): Shared, Query(wanted): Query<list::Wanted>) -> Reply {
    Ok(Json(dashboard.blocking(move |dashboard| list::runs(dashboard, &wanted)).await?))
}

async fn run(State(dashboard): Shared, Path((_, id)): RunPath) -> Reply {
    Ok(Json(dashboard.read(&id, summary::summary).await?))
}

async fn part_of_run(
    State(dashboard): Shared,
    Path((_, id, resource)): Path<(String, String, Resource)>,
    Query(part): Query<Part>,
) -> Reply {
    Ok(Json(dashboard.read(&id, move |run| resource.of(run, &part)).await?))
}

async fn one_step(State(dashboard): Shared, Path((_, id, step)): Path<(String, String, u64)>) -> Reply {
    Ok(Json(dashboard.read(&id, move |run| resource::step_with_diffs(run, step)).await?))
}

async fn wire(State(dashboard): Shared, Path((_, id)): RunPath, Query(part): Query<Part>) -> Reply {
    let (earlier, saved) = dashboard
        .read(&id, move |run| requests::what_led_to(run, part.scope(run)?.agent, part.place.unwrap_or(0)))
        .await?;
    Ok(Json(serde_json::json!(loopwright_config::wire_request(&earlier, &saved).await?)))
}

async fn patch(State(dashboard): Shared, Path((_, id)): RunPath) -> Reply<Vec<u8>> {
    Ok(dashboard.blocking(move |dashboard| Ok(dashboard.journal.patch(&id)?.0)).await?)
}

async fn exported(State(dashboard): Shared, Path((_, id)): RunPath) -> Reply<Html<String>> {
    Ok(Html(dashboard.blocking(move |dashboard| export(&dashboard.journal, &id)).await?))
}
