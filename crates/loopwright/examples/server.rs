//! One agent serves many conversations over HTTP. Each is reopened by its id, and brings a typed context.
//!
//! `cargo run --example server -- MODEL`, then `curl -N -d 'What is in my basket?' ADDRESS/customer-1`

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use axum::routing::post;
use futures::{StreamExt, stream};
use loopwright::{Agent, ContextTool, Task, model};

struct Customer {
    id: String,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // The model cannot name another customer: the id comes from the context, not from its arguments.
    let basket =
        ContextTool::new("basket", "List the customer's basket.", async |Nothing {}, customer: Arc<Customer>| {
            Ok(format!("{} has 2 kg of apples.", customer.id))
        });
    let model = model::from_env(&std::env::args().nth(1).unwrap_or("anthropic".into()))?;
    let agent = Agent::builder(model).context::<Customer>().tool(basket.read_only()).build()?;

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, Router::new().route("/{id}", post(chat)).with_state(agent)).await?)
}

/// When the client leaves, the task is dropped, which cancels it.
async fn chat(State(agent): State<Agent<Customer>>, Path(id): Path<String>, message: String) -> impl IntoResponse {
    let task = agent.conversation_with(&id, Customer { id: id.clone() }).send(message);
    Sse::new(stream::unfold(Some(task), next_event).boxed())
}

async fn next_event(task: Option<Task>) -> Option<(Result<Event, axum::Error>, Option<Task>)> {
    let mut task = task?;
    match task.update().await {
        Some(update) => Some((Event::default().json_data(update), Some(task))),
        None => task.await.err().map(|error| (Event::default().event("error").json_data(error.to_string()), None)),
    }
}
