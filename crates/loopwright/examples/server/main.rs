//! A support service with refunds. Start any number of replicas on one database, and send any request to any of them.
//!
//! `DATABASE_URL=postgres://… STAFF_TOKEN=… cargo run --features postgres --example server -- MODEL [ADDRESS]`
//!
//! | Request | From | Does |
//! |---|---|---|
//! | `POST /chat`, `/ag-ui`, `/vercel` | a customer | takes `{"messages": [{"id", "role", "content"}]}`, and streams |
//! | `GET /chat`, `DELETE /chat` | a customer | follows the latest task again; cancels it |
//! | `GET /approvals` | staff | lists the refunds that wait |
//! | `POST /approvals/RUN` | staff | takes `{"approval": "yes", "call": …, "by": …}` |
//!
//! It trusts the header `x-customer`, as a service does behind a gateway that signs customers in.

mod support;

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::StreamExt;
use futures::stream::BoxStream;
use loopwright::client::{ChatRequest, ClientStream, HEADERS};
use loopwright::store::Postgres;
use loopwright::{Agent, Answer, Conversation, Error, Journal, Options, Pending, model};

use support::Customer;

#[derive(Clone)]
struct Service {
    agent: Agent<Customer>,
    staff_token: String,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let setting = |name| std::env::var(name).map_err(|_| anyhow::anyhow!("set {name}"));
    let (url, staff_token) = (setting("DATABASE_URL")?, setting("STAFF_TOKEN")?);
    let journal = Journal::new(Postgres::new(&url).lease_time(Duration::from_secs(5)).connect().await?);
    let shop = deadpool_postgres::Config { url: Some(url), ..Default::default() };
    let pool = shop.create_pool(None, deadpool_postgres::tokio_postgres::NoTls)?;
    pool.get().await?.batch_execute(support::TABLES).await?;
    let model = model::from_env(&std::env::args().nth(1).unwrap_or("anthropic".into()))?;
    let service = Service { agent: support::agent(model, journal, pool)?, staff_token };
    tokio::spawn(service.clone().take_over_abandoned_runs());

    let routes = Router::new()
        .route("/chat", post(chat).get(follow).delete(cancel))
        .route("/ag-ui", post(ag_ui))
        .route("/vercel", post(vercel))
        .route("/approvals", get(waiting))
        .route("/approvals/{run}", post(answer));
    let listener = tokio::net::TcpListener::bind(std::env::args().nth(2).unwrap_or("127.0.0.1:0".into())).await?;
    println!("http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, routes.with_state(service)).await?)
}

impl Service {
    /// Each customer has one run, of the same name. A message that comes while it works waits for its turn.
    fn conversation(&self, run: &str) -> Conversation {
        let options = Options::new().wait_for_turn(Duration::from_secs(30));
        self.agent.conversation_with(run, Customer { id: run.to_owned() }).with(options)
    }

    fn of_customer(&self, headers: &HeaderMap) -> Result<Conversation, Refusal> {
        let id = headers.get("x-customer").and_then(|id| id.to_str().ok());
        Ok(self.conversation(id.ok_or(Refusal(StatusCode::UNAUTHORIZED, "sign in"))?))
    }

    fn admit_staff(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let is_staff =
            headers.get("authorization").is_some_and(|given| *given == format!("Bearer {}", self.staff_token));
        is_staff.then_some(()).ok_or(Refusal(StatusCode::FORBIDDEN, "staff only"))
    }

    /// Once this returns, the message is stored.
    async fn send(&self, headers: &HeaderMap, request: &ChatRequest) -> Result<ClientStream, Refusal> {
        let task = self.of_customer(headers)?.send(request.prompt()?).detached();
        Ok(task.started().await?.for_client().show_tool("refund"))
    }

    /// Every replica does this. Whichever comes first drives such a run, and the others only follow it.
    async fn take_over_abandoned_runs(self) {
        loop {
            for run in self.agent.journal().abandoned().await.unwrap_or_default() {
                self.conversation(&run.id).join().detach();
            }
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
    }
}

type Reply<T = Response> = Result<T, Refusal>;

async fn chat(State(service): State<Service>, headers: HeaderMap, Json(request): Json<ChatRequest>) -> Reply {
    stream(service.send(&headers, &request).await?.sse())
}

async fn ag_ui(State(service): State<Service>, headers: HeaderMap, Json(request): Json<ChatRequest>) -> Reply {
    stream(service.send(&headers, &request).await?.ag_ui(&request.thread, &request.run))
}

async fn vercel(State(service): State<Service>, headers: HeaderMap, Json(request): Json<ChatRequest>) -> Reply {
    stream(service.send(&headers, &request).await?.vercel())
}

async fn follow(State(service): State<Service>, headers: HeaderMap) -> Reply {
    stream(service.of_customer(&headers)?.join().detached().started().await?.for_client().show_tool("refund").sse())
}

async fn cancel(State(service): State<Service>, headers: HeaderMap) -> Reply<()> {
    Ok(service.of_customer(&headers)?.cancel().await?)
}

async fn waiting(State(service): State<Service>, headers: HeaderMap) -> Reply<Json<Vec<Pending>>> {
    service.admit_staff(&headers)?;
    Ok(Json(service.agent.journal().waiting().await?))
}

async fn answer(
    State(service): State<Service>,
    Path(run): Path<String>,
    headers: HeaderMap,
    Json(answer): Json<Answer>,
) -> Reply<StatusCode> {
    service.admit_staff(&headers)?;
    service.conversation(&run).answer(answer).detached().started().await?.detach();
    Ok(StatusCode::ACCEPTED)
}

fn stream(frames: BoxStream<'static, String>) -> Reply {
    Ok((HEADERS, Body::from_stream(frames.map(Ok::<_, Infallible>))).into_response())
}

/// A client gets the kind of an error, and never its text.
struct Refusal(StatusCode, &'static str);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Usage(_) | Error::Refused(_) => StatusCode::BAD_REQUEST,
            Error::NoSuchRun(_) => StatusCode::NOT_FOUND,
            Error::Stale(_) => StatusCode::CONFLICT,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, error.kind())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}
