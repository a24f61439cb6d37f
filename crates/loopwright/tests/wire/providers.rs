//! The table of providers: settings, addresses, keys, windows and prices.

use loopwright::Error;
use loopwright::model::{Connection, Price, Profile, Provider};
use serde_json::json;

use crate::support::*;

#[test]
fn bad_settings_are_refused_with_the_variable_to_mend() {
    for (provider, model, base_url, key, words) in [
        ("anthropic", "m", None, None, "set ANTHROPIC_API_KEY"),
        ("gemini", "m", None, Some("  "), "set GEMINI_API_KEY"),
        ("openai-chat", "m", None, None, "set OPENAI_API_KEY"),
        ("openai", "m", None, Some("canary-123\nx"), "OPENAI_API_KEY"),
        ("openai", "m", None, Some("“canary-123”"), "OPENAI_API_KEY"),
        ("openai", "m", Some("localhost:1/canary-123"), Some(KEY), "OPENAI_BASE_URL"),
        ("azure", "m", None, Some(KEY), "set AZURE_OPENAI_BASE_URL"),
        ("bedrock", "m", None, Some(KEY), "set AWS_REGION"),
        ("bedrock", "m", Some("http://localhost:1"), None, "set AWS_BEARER_TOKEN_BEDROCK"),
        ("vertex", "claude-sonnet-5-6", None, Some(KEY), "set GOOGLE_CLOUD_PROJECT"),
        ("ollama", "", None, None, "ollama:NAME"),
    ] {
        let connection =
            Connection { base_url: base_url.map(Into::into), key: key.map(Into::into), ..Connection::default() };
        let Err(Error::Usage(message)) = Provider::find(provider).unwrap().connect(model, connection) else {
            panic!("{provider} should have been refused for {words}");
        };
        assert_says(&message, words);
    }
}

#[test]
fn a_key_is_a_secret_unless_it_is_a_placeholder() {
    let with_key = |key: &str| Connection { key: Some(key.into()), ..Connection::default() };
    assert_says(&format!("{:?}", with_key(KEY)), "[hidden]");
    assert_eq!(connect("openai", "m", with_key(&format!(" {KEY}\n"))).secrets(), [KEY]);
    assert!(connect("openai", "m", with_key("none")).secrets().is_empty());
}

#[tokio::test]
async fn every_provider_posts_to_its_path_with_its_key() {
    for provider in Provider::all() {
        let (wire, path) = match provider.name {
            "anthropic" | "minimax" => (Wire::Anthropic, "v1/messages"),
            "google" | "vertex" | "bedrock" => continue,
            "openai" | "azure" | "chatgpt" => (Wire::Responses, "responses"),
            "ollama" => (Wire::Ollama, "api/chat"),
            _ => (Wire::Chat, "chat/completions"),
        };
        let server = Server::start([wire.stream(&Say::everything())]).await;
        let base_url = Some(format!("{}/under/?version=1", server.url));
        let model = connect(provider.name, "m:7b", Connection { base_url, ..connection(&server) });
        assert_eq!(model.name(), format!("{}:m:7b", provider.name));
        assert_eq!(ask(&*model, &hello()).await, Ok(Say::everything().reply()));
        let request = &server.received()[0];
        assert_eq!(request.path, format!("/under/{path}?version=1"));
        assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
        if wire == Wire::Anthropic {
            assert_eq!([&request.headers["x-api-key"], &request.headers["anthropic-version"]], [KEY, "2026-10-21"]);
        }
    }
}

#[tokio::test]
async fn a_compatible_server_needs_no_key() {
    let server = Server::start([Wire::Chat.stream(&Say::text("Hi"))]).await;
    ask(&*connect("openai-chat", "m", Connection { key: None, ..connection(&server) }), &hello()).await.unwrap();
    assert!(!server.received()[0].headers.contains_key("authorization"));
}

#[tokio::test]
async fn loopback_is_never_reached_through_a_proxy() {
    let proxy = Server::start([Answer::error(502, "Not through here.")]).await;
    // The variables belong to the whole process, so the test above runs again in one of its own.
    let mut test = tokio::process::Command::new(std::env::current_exe().unwrap());
    test.args(["--exact", "providers::a_compatible_server_needs_no_key"]).env_remove("NO_PROXY").env_remove("no_proxy");
    let output = test.env("HTTP_PROXY", &proxy.url).env("http_proxy", &proxy.url).output().await.unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    assert!(proxy.received().is_empty());
}

#[tokio::test]
async fn a_cloud_models_profile_comes_from_the_table_with_no_request() {
    let server = Server::start([Answer::error(500, "Do not ask.")]).await;
    let profile = async |provider, model| connect(provider, model, connection(&server)).profile().await;
    for (provider, model, window, input) in [
        ("anthropic", "", 1_000_000, 2.0),
        ("anthropic", "claude-haiku-4-5-20251001", 200_000, 1.0),
        ("openai", "gpt-6.2-sol-2026-11-02", 922_000, 2.0),
        ("openai-chat", "gpt-4o-mini", 128_000, 0.15),
    ] {
        let profile = profile(provider, model).await;
        assert_eq!((profile.window, profile.price.unwrap().input), (window, input), "{model}");
    }
    for unknown in ["m", "gpt-6.2-sol-pro", "gpt-4o-2"] {
        assert_eq!(profile("openai", unknown).await, Profile::default());
    }
    let price = Some(Price::new(1.0, 2.0));
    assert_eq!(connect("groq", "m", Connection { price, ..connection(&server) }).profile().await.price, price);
    assert!(server.received().is_empty());
}

#[tokio::test]
async fn a_server_of_ones_own_is_free_and_tells_its_window() {
    for (provider, path, answer, window) in [
        ("llamacpp", "/props", json!({"default_generation_settings": {"n_ctx": 8192}}), 8192),
        (
            "vllm",
            "/v1/models",
            json!({"data": [{"id": "x", "max_model_len": 1}, {"id": "m", "max_model_len": 9000}]}),
            9000,
        ),
        ("lmstudio", "/api/v0/models", json!({"data": [{"id": "m", "loaded_context_length": 4096}]}), 4096),
        ("llamacpp", "/props", json!("nonsense"), 32_768),
    ] {
        let server = Server::start([Answer::json(200, answer)]).await;
        let base_url = Some(format!("{}/v1", server.url));
        let profile = connect(provider, "m", Connection { base_url, ..Connection::default() }).profile().await;
        assert_eq!((profile.window, profile.max_output, profile.price), (window, window / 4, Some(Price::FREE)));
        assert_eq!(server.received()[0].path, path);
    }
}
