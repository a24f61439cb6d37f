//! The web tools, against servers that each test starts.

use std::collections::HashMap;

use axum::extract::Query;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, Redirect};
use axum::routing::{get, post};
use axum::{Json, Router};
use loopwright::tools::{self, SearchService, WeatherService};
use loopwright::{Access, Call, Decision, Mode, Policy, Rule, Tool};
use serde_json::{Value, json};

use crate::bench::{Bench, Outcome};

type Parameters = Query<HashMap<String, String>>;

/// The `host:port` of a new server.
async fn serve(routes: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async { axum::serve(listener, routes).await });
    address
}

fn offering(tool: Tool) -> Bench {
    Bench::new().with(move |agent| agent.tool(tool.clone()))
}

/// A bench on which only these local servers may be reached.
fn allowing(hosts: &[&str]) -> Bench {
    let policy = hosts.iter().try_fold(Policy::new(Mode::Auto), |policy, host| policy.allow_net(host)).unwrap();
    offering(tools::web_fetch()).with(move |agent| agent.policy(policy.clone()))
}

async fn fetch(bench: Bench, url: &str) -> Outcome {
    bench.call("web_fetch", json!({"url": url})).await
}

async fn fetch_served(kind: &'static str, body: impl Into<Vec<u8>>) -> Outcome {
    let body = body.into();
    let host = serve(Router::new().route("/", get(async move || ([("content-type", kind)], body)))).await;
    fetch(allowing(&[&host]), &format!("http://{host}")).await
}

#[test]
fn all_twelve_tools_cost_little_to_describe() {
    let web = [
        tools::web_fetch(),
        tools::get_weather(WeatherService::default()),
        tools::web_search(SearchService::brave("k")),
    ];
    let specs: Vec<_> = tools::small().iter().chain(&web).map(|tool| tool.spec().clone()).collect();
    let json = serde_json::to_string(&specs).unwrap();
    assert!(specs.len() == 12 && json.len() < 3300, "{} bytes: {json}", json.len());
}

#[tokio::test]
async fn pages_become_markdown_and_other_text_stays_as_it_is() {
    let page = "<style>p{}</style><script>hidden()</script><h1>Title</h1><p>See <a href='/x'>this</a>.";
    assert_eq!(fetch_served("text/html", page).await.success(), "# Title\n\nSee [this](/x).");
    assert_eq!(fetch_served("application/json", r#"{"a": "<b>"}"#).await.success(), r#"{"a": "<b>"}"#);
    assert!(fetch_served("application/pdf", "%PDF").await.failure().contains("application/pdf"));
}

#[tokio::test]
async fn the_charset_comes_from_the_header_or_the_page() {
    assert_eq!(fetch_served("text/plain; charset=ISO-8859-1", b"ol\xE9").await.success(), "olé");
    assert_eq!(fetch_served("text/html", b"<META charset=\"GBK\"><p>\xB6\xAB\xBE\xA9").await.success(), "东京");
}

#[tokio::test]
async fn absurd_pages_are_bounded() {
    assert_eq!(fetch_served("text/html", "<div>".repeat(500) + "deep").await.success(), "deep");
    for depth in [600, 500_000] {
        assert!(fetch_served("text/html", "<div>".repeat(depth)).await.failure().contains("nested too deeply"));
    }
    let huge = fetch_served("text/plain", "x".repeat(6 << 20)).await.success();
    assert!(huge.len() <= 30_000 && huge.ends_with("5 MB were fetched.]"));
}

#[tokio::test]
async fn a_local_server_is_refused_under_any_name_until_it_is_allowed() {
    let host = serve(Router::new().route("/", get(async || "private"))).await;
    for name in ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"] {
        let unguarded = offering(tools::web_fetch());
        let refusal = fetch(unguarded, &format!("http://{}", host.replace("127.0.0.1", name))).await;
        assert!(refusal.failure().contains("--allow-net"), "{name}");
    }
    let by_name = host.replace("127.0.0.1", "localhost");
    assert_eq!(fetch(allowing(&[&by_name]), &format!("http://{by_name}")).await.success(), "private");
    assert!(fetch(allowing(&[]), "file:///f").await.failure().contains("http://"));
}

/// Any rule has to be asked about a new host, so a redirect to one must come back as a call.
struct NoOpinion;

#[loopwright::async_trait]
impl Rule for NoOpinion {
    async fn decide(&self, _: &Call, _: &Access) -> Decision {
        Decision::Allow
    }
}

#[tokio::test]
async fn every_redirect_is_checked() {
    let other = serve(Router::new().route("/", get(async || "elsewhere"))).await;
    let away = Redirect::to(&format!("http://{other}/"));
    let routes = Router::new()
        .route("/old", get(Redirect::to("/new")))
        .route("/new", get(Html("moved")))
        .route("/loop", get(Redirect::to("/loop")))
        .route("/away", get(away));
    let host = serve(routes).await;
    let visit = async |bench, path: &str| fetch(bench, &format!("http://{host}{path}")).await;

    assert_eq!(visit(allowing(&[&host]), "/old").await.success(), "moved");
    assert!(visit(allowing(&[&host]), "/loop").await.failure().contains("too many"));
    assert!(visit(allowing(&[&host]), "/missing").await.failure().starts_with("HTTP 404"));
    assert!(
        visit(allowing(&[&host, &other]).with(|agent| agent.rule(NoOpinion)), "/away")
            .await
            .success()
            .ends_with(&format!("web_fetch with http://{other}/"))
    );
    assert!(visit(allowing(&[&host]), "/away").await.success().contains("redirects elsewhere"));
    let policy = Policy::new(loopwright::Mode::Full).allow_net(&host).unwrap();
    let unasked = allowing(&[]).with(move |agent| agent.policy(policy.clone()));
    assert!(visit(unasked, "/away").await.failure().contains(&format!("--allow-net {other}")));
    assert_eq!(visit(allowing(&[&host, &other]), "/away").await.success(), "elsewhere");
}

#[tokio::test]
async fn weather_is_found_for_a_city_in_any_script() {
    let places = async |Query(query): Parameters| {
        Json(match (query["name"].as_str(), query["language"].as_str()) {
            ("东京", "zh") => {
                json!({"results": [{"name": "东京", "country": "日本", "latitude": 35.7, "longitude": 139.7}]})
            }
            ("Paris", "en") => {
                json!({"results": [{"name": "Paris"}, {"name": "Paris", "admin1": "Texas", "latitude": 33.7}]})
            }
            _ => json!({"generationtime_ms": 0.1}),
        })
    };
    let forecast = async |Query(query): Parameters| {
        if query["latitude"] == "0.0" {
            return (StatusCode::TOO_MANY_REQUESTS, Json(json!({"error": true, "reason": "Daily limit"})));
        }
        let now = json!({"temperature_2m": 21.5, "weather_code": 2, "wind_speed_10m": null});
        (StatusCode::OK, Json(json!({"current": now, "daily": {"time": ["2030-01-01"], "temperature_2m_max": [23]}})))
    };
    let host = serve(Router::new().route("/v1/search", get(places)).route("/v1/forecast", get(forecast))).await;
    let service =
        WeatherService { geocoding_url: format!("http://{host}"), forecast_url: format!("http://{host}/v1/forecast") };
    let bench = offering(tools::get_weather(service));
    let weather = async |city: &str| bench.call("get_weather", json!({"city": city})).await;

    let expected = "东京, 日本\nNow: partly cloudy, 21.5°C\n2030-01-01: high 23°C\nWeather data by Open-Meteo.com";
    assert_eq!(weather("东京").await.success(), expected);
    assert!(weather("Paris, Texas").await.success().starts_with("Paris, Texas\n"));
    assert!(weather("Paris").await.failure().contains("Daily limit"));
    assert!(weather("Nowhere").await.failure().contains("No place"));
}

const KEY: &str = "canary-0123456789abcdef";

async fn search(service: &SearchService, query: &str) -> Outcome {
    offering(tools::web_search(service.clone())).call("web_search", json!({"query": query})).await
}

#[tokio::test]
async fn three_search_services_give_the_same_list() {
    let hit = || json!([{"title": "Rust", "url": "https://example.com/", "content": "Fast & safe"}]);
    let brave = async |headers: HeaderMap, Query(query): Parameters| {
        assert_eq!(headers["x-subscription-token"], KEY);
        let hit =
            json!({"title": "Rust", "url": "https://example.com/", "description": "<strong>Fast</strong> &amp; safe"});
        Json(if query["q"] == "rust" { json!({"web": {"results": [hit]}}) } else { json!({}) })
    };
    let tavily = async move |headers: HeaderMap, Json(body): Json<Value>| {
        assert_eq!(headers["authorization"], format!("Bearer {KEY}"));
        Json(json!({"results": if body["query"] == "rust" { hit() } else { json!([]) }}))
    };
    let searxng = async move |Query(query): Parameters| {
        assert_eq!(query["format"], "json");
        Json(json!({"results": if query["q"] == "rust" { hit() } else { json!([]) }}))
    };
    let routes = Router::new().route("/res/v1/web/search", get(brave)).route("/search", post(tavily).get(searxng));
    let base = format!("http://{}/", serve(routes).await);
    let keyed = [SearchService::brave(KEY), SearchService::tavily(KEY)].map(|service| service.base_url(&base));
    for service in keyed.iter().chain([&SearchService::searxng(&base)]) {
        assert_eq!(search(service, "rust").await.success(), "Rust\nhttps://example.com/\nFast & safe");
        assert!(search(service, "nothing").await.success().starts_with("No results"));
    }
}

#[tokio::test]
async fn a_failed_search_says_why_and_hides_the_key() {
    let wrong_key = (StatusCode::UNAUTHORIZED, Json(json!({"detail": {"error": format!("Invalid key {KEY}")}})));
    let routes = Router::new()
        .route("/search", post(wrong_key).get(StatusCode::FORBIDDEN))
        .route("/down/search", get(Json(json!({"results": [], "unresponsive_engines": [["a", "timeout"]]}))));
    let base = format!("http://{}", serve(routes).await);
    let refusal = search(&SearchService::tavily(KEY).base_url(&base), "rust").await.failure();
    assert!(refusal.contains("Invalid key") && !refusal.contains(KEY), "{refusal}");
    assert!(search(&SearchService::searxng(&base), "rust").await.failure().contains("search.formats"));
    assert!(search(&SearchService::searxng(base + "/down"), "rust").await.failure().contains("did not answer"));
}
