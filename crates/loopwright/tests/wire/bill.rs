//! What a reply costs, however its host counts.

use loopwright::model::{Connection, KnownModel, Price, Provider};
use loopwright::{Agent, Ending, Limit, Limits};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn each_hosts_counts_and_costs_are_read() {
    for (more, output, cost) in [
        (json!({"total_tokens": 5_900}), 5_000, None),
        (json!({"cost": 0.25, "cost_details": {"upstream_inference_cost": 0.25}}), 10, Some(0.25)),
        (json!({"cost": 0.25, "is_byok": true, "cost_details": {"upstream_inference_cost": 0.5}}), 10, Some(0.75)),
        (json!({"cost": {"total_cost": 0.5}}), 10, Some(0.5)),
        (json!({"estimated_cost": 0.5}), 10, Some(0.5)),
        (json!({"cost_in_usd_ticks": 2_500_000_000_u64}), 10, Some(0.25)),
    ] {
        let mut usage = more.clone();
        (usage["prompt_tokens"], usage["completion_tokens"]) = (json!(900), json!(10));
        let body = json!({"choices": [{"message": {"content": "Hello."}}], "usage": usage});
        let reply = outcome("openai-chat", Answer::json(200, body)).await.unwrap();
        assert_eq!((reply.tokens.unwrap().output, reply.cost_usd), (output, cost), "{more}");
    }
}

#[tokio::test]
async fn a_cost_is_read_in_anthropics_format_and_beside_the_counts() {
    for (provider, body) in [
        ("anthropic", json!({"type": "message", "content": [], "usage": {"input_tokens": 9, "cost": 0.5}})),
        ("openai-chat", json!({"choices": [{"message": {"content": "Hello."}}], "cost": {"diem": 0, "usd": 0.5}})),
    ] {
        assert_eq!(outcome(provider, Answer::json(200, body)).await.unwrap().cost_usd, Some(0.5), "{provider}");
    }
}

#[tokio::test]
async fn a_reply_that_was_cut_counts_against_the_limit() {
    for wire in WIRES.into_iter().filter(|wire| *wire != Wire::Ollama) {
        let server = Server::start([wire.unfinished("Half a").then(End::Cut), wire.stream(&Say::text("Whole."))]).await;
        let dear = Connection { price: Some(Price::new(1e6, 1e6)), ..connection(&server) };
        let limits = Limits { cost_usd: Some(1.0), ..Limits::default() };
        let agent = Agent::builder(connect(wire.provider(), "m", dear)).limits(limits).build().unwrap();
        let outcome = agent.run("Hello").await.unwrap();
        assert_eq!((outcome.ending, server.received().len()), (Ending::Limit { limit: Limit::Cost }, 1));
    }
}

#[tokio::test]
async fn every_row_of_the_catalogue_is_sound_and_names_a_provider() {
    let all: Vec<KnownModel> = KnownModel::all().collect();
    assert!(all.len() > 2_000);
    for known in &all {
        assert!(Provider::find(known.provider).is_some(), "{known:?}");
        assert!(known.price.is_none_or(|price| price.input >= 0.0 && price.output >= 0.0), "{known:?}");
    }
    for provider in Provider::all().iter().filter(|provider| provider.default_model.is_some()) {
        let environment = Some([("AWS_REGION".into(), "eu-west-1".into())].into());
        let model =
            provider.connect("", Connection { key: Some(KEY.into()), environment, ..Connection::default() }).unwrap();
        let profile = model.profile().await;
        assert!(profile.price.is_some() && profile.window > 128_000, "{}", model.name());
    }
}
