//! The agent: it looks up a customer's orders, and pays refunds once the staff have agreed.

use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::Pool;
use loopwright::model::Model;
use loopwright::{Agent, Call, ContextTool, Decision, Guardrail, Journal, Question, RunLimits, Scope, Transcript};

pub const TABLES: &str = "
    SELECT pg_advisory_xact_lock(1);
    CREATE TABLE IF NOT EXISTS orders (customer text, item text, dollars int);
    CREATE TABLE IF NOT EXISTS refunds (key text PRIMARY KEY, customer text, dollars int);";

/// Who has signed in. The model cannot name another customer, because tools take the id from here.
pub struct Customer {
    pub id: String,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    dollars: i32,
}

pub fn agent(model: impl Model, journal: Journal, pool: Pool) -> loopwright::Result<Agent<Customer>> {
    let shop = pool.clone();
    let orders =
        ContextTool::new("orders", "List the customer's orders.", async move |Nothing {}, who: Arc<Customer>| {
            let query = "SELECT item || ' for $' || dollars FROM orders WHERE customer = $1";
            let rows = shop.get().await?.query(query, &[&who.id]).await?;
            Ok(rows.iter().map(|row| row.get(0)).collect::<Vec<String>>())
        });
    let refund =
        ContextTool::scoped("refund", "Refund.", async move |Refund { dollars }, who: Arc<Customer>, scope: Scope| {
            pay(&pool, &scope.idempotency_key(), &who.id, dollars).await?;
            Ok(format!("Refunded ${dollars}."))
        });
    let question =
        |Refund { dollars }, _: &Scope| Question { action: format!("refund ${dollars}"), ..Question::default() };

    Agent::builder(model)
        .context::<Customer>()
        .journal(journal)
        .system("You are a shop's support. Be brief. Never say that a refund is paid before its result has come.")
        .instructions(|customer| format!("The customer is {}.", customer.id))
        .tool(orders.read_only())
        .tool(refund.irreversible().idempotent().with(|tool| tool.asks(question)))
        .context_rule(async |call: Call, _| match call.arguments["dollars"].as_i64() {
            Some(..=0 | 10_001..) => Decision::Deny("A refund is of $1 to $10,000.".into()),
            _ => Decision::Allow,
        })
        .guardrail(NoCardNumbers)
        .hide_tool_errors()
        .run_limits(RunLimits { tokens: Some(2_000_000), ..RunLimits::default() })
        .build()
}

/// With the key, a second try pays nothing more: here, or on the replica that takes over after a crash.
async fn pay(pool: &Pool, key: &str, customer: &str, dollars: i32) -> anyhow::Result<()> {
    let insert = "INSERT INTO refunds VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    let attempt = async || anyhow::Ok(pool.get().await?.execute(insert, &[&key, &customer, &dollars]).await.map(drop)?);
    for _ in 0..30 {
        if attempt().await.is_ok() {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    attempt().await
}

struct NoCardNumbers;

#[loopwright::async_trait]
impl Guardrail for NoCardNumbers {
    async fn on_prompt(&self, prompt: &mut String, _: &Transcript, _: &Scope) -> Result<(), String> {
        mask(prompt)
    }

    async fn on_answer(&self, answer: &mut String, _: &Transcript, _: &Scope) -> Result<(), String> {
        mask(answer)
    }
}

fn mask(text: &mut String) -> Result<(), String> {
    let is_a_card = |word: &str| word.chars().filter(char::is_ascii_digit).count() >= 13;
    *text = text.split(' ').map(|word| if is_a_card(word) { "[card]" } else { word }).collect::<Vec<_>>().join(" ");
    Ok(())
}
