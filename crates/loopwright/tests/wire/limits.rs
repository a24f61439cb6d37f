//! What a model is known to take, from the catalogue, the user or its server: images, schemas and sizes.

use std::io::Cursor;

use base64::Engine;
use loopwright::model::{Connection, KnownModel, Price, Provider, Request};
use loopwright::{Agent, Limits, Message, Prompt, image};
use serde_json::{Value, json};

use crate::support::*;

fn picture(width: u32, format: ::image::ImageFormat) -> loopwright::core::Image {
    let mut bytes = Cursor::new(Vec::new());
    ::image::RgbaImage::new(width, 4).write_to(&mut bytes, format).unwrap();
    image::from_bytes(bytes.get_ref()).unwrap()
}

/// The media type and the width of each image in a request to Chat Completions.
fn images_in(body: &str) -> Vec<(String, u32)> {
    let found = body.split("data:").skip(1).map(|url| url.split('"').next().unwrap().split_once(";base64,").unwrap());
    let width =
        |data| ::image::load_from_memory(&base64::prelude::BASE64_STANDARD.decode(data).unwrap()).unwrap().width();
    found.map(|(kind, data)| (kind.to_owned(), width(data))).collect()
}

#[tokio::test]
async fn over_the_limit_only_the_older_images_go() {
    let refusal = |words| vec![Answer::error(400, words)];
    for (provider, name, refusals, kept) in [
        ("mistral", "mistral-medium-latest", vec![], 4),
        ("deepseek", "deepseek-v4-pro", vec![], 0),
        ("groq", "m", refusal("Too many images provided.  This model supports up to 3 images"), 2),
        ("mistral", "m", refusal("Total number of images exceeds the maximum allowed of 8."), 4),
        ("openai-chat", "m", refusal("At most 1 image(s) may be provided in one request."), 1),
        ("openai-chat", "m", refusal("Exceeded maximum number of images (6) allowed in the request."), 3),
        ("openai-chat", "m", refusal("An image may have at most 33177600 pixels."), 0),
    ] {
        let seen = || Wire::Chat.stream(&Say::text("Seen."));
        let server = Server::start([vec![seen()], refusals, vec![seen()]].concat()).await;
        let agent = Agent::builder(connect(provider, name, connection(&server)));
        let agent = agent.limits(Limits { retries: 0, ..Limits::default() }).build().unwrap();
        for widths in [1..=8, 9..=9] {
            let prompt =
                widths.map(|width| picture(width, ::image::ImageFormat::Png)).fold(Prompt::new("Look."), Prompt::image);
            assert_eq!(agent.conversation("run").send(prompt).await.unwrap().text, "Seen.");
        }
        let last = server.received().pop().unwrap().body;
        let widths: Vec<u32> = images_in(&last).into_iter().map(|(_, width)| width).collect();
        assert_eq!(
            (widths, last.matches("was left out").count() as u32),
            ((10 - kept..10).collect(), 9 - kept),
            "{provider}:{name}"
        );
        assert_eq!(agent.replay(&agent.journal().records("run").unwrap()).divergence, None);
    }
}

#[tokio::test]
async fn an_image_gets_the_type_and_the_size_that_the_model_takes() {
    let images = [::image::ImageFormat::Gif, ::image::ImageFormat::WebP].map(|format| picture(100, format)).into();
    let request = request([Message::User { results: Vec::new(), text: "Look.".into(), images }]);
    for (provider, name, side, expected) in [
        ("openai-chat", "gpt-4o", None, [("image/gif", 100), ("image/webp", 100)]),
        ("xai", "grok-4.3", None, [("image/png", 100), ("image/jpeg", 100)]),
        ("openai-chat", "m", Some(50), [("image/png", 50), ("image/jpeg", 50)]),
    ] {
        let (server, mut known) = (Server::start([Answer::error(400, "Enough.")]).await, KnownModel::default());
        known.max_image_side = side;
        let request = Request { scratch: Default::default(), ..request.clone() };
        ask(&*connect(provider, name, Connection { known, ..connection(&server) }), &request).await.unwrap_err();
        assert_eq!(images_in(&server.received()[0].body), expected.map(|(kind, width)| (kind.to_owned(), width)));
    }
}

#[tokio::test]
async fn an_answers_schema_goes_in_each_vendors_field_if_its_grammar_can_say_it() {
    let size = json!({"type": ["integer", "null"], "minimum": 0});
    let file = json!({"type": "object", "properties": {"size": size, "kind": {"oneOf": [{"const": "a"}]}}, "required": ["size"]});
    let list_of = |items: Value| json!({"type": "object", "properties": {"files": {"type": "array", "items": items}}, "$defs": {"file": file}});
    let close = |properties, required| json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
    let closed_file =
        close(json!({"size": {"type": ["integer", "null"]}, "kind": {"anyOf": [{"enum": ["a"]}]}}), json!(["size"]));
    let closed = close(json!({"files": {"type": "array", "items": closed_file}}), json!([]));
    for (provider, name, field) in [
        ("anthropic", "claude-sonnet-5-6", "/output_config/format/schema"),
        ("google", "gemini-3.8-flash", "/generationConfig/responseJsonSchema"),
        ("xai", "grok-4.3", "/response_format/json_schema/schema"),
        ("bedrock", "us.anthropic.claude-sonnet-5-6", "/outputConfig/textFormat/structure/jsonSchema/schema"),
    ] {
        let in_the_field = async |items| {
            let body = sent(provider, name, &Request { answer_schema: Some(list_of(items)), ..hello() }).await;
            body.pointer(field).map(|schema| schema.as_str().map_or(schema.clone(), |text| text.parse().unwrap()))
        };
        assert_eq!(in_the_field(json!({"$ref": "#/$defs/file"})).await.as_ref(), Some(&closed), "{name}");
        let map = json!({"type": "object", "additionalProperties": {"type": "string"}});
        for open in [map, json!({}), json!(true), json!({"$ref": "#"}), json!({"type": "array", "prefixItems": []})] {
            assert_eq!(in_the_field(open).await, None, "{name}");
        }
    }
    for (provider, name) in
        [("google", "gemini-2.5-pro"), ("anthropic", "claude-3-7-sonnet-20250219"), ("gemini", "gemini-3.8-flash")]
    {
        let typed = Request { answer_schema: Some(closed.clone()), ..hello() };
        assert_eq!(sent(provider, name, &typed).await, sent(provider, name, &hello()).await);
    }
}

#[tokio::test]
async fn every_row_is_found_and_the_users_entry_outranks_it() {
    for known in KnownModel::all() {
        assert_eq!(KnownModel::find(known.provider, known.name).as_ref(), Some(&known));
    }
    let mut known = KnownModel::default();
    known.window = Some(50_000);
    let server = Server::start([Answer::error(500, "Do not ask.")]).await;
    for (provider, name, input) in [("anthropic", "", 2.0), ("vertex", "gemini-3.5-flash", 1.5), ("llamacpp", "m", 0.0)]
    {
        let profile =
            connect(provider, name, Connection { known: known.clone(), ..connection(&server) }).profile().await;
        assert_eq!((profile.window, profile.price.unwrap().input), (50_000, input));
    }
    assert!(server.received().is_empty());
    let by_its_address = Connection { base_url: Some("https://api.deepseek.com/v1".into()), ..connection(&server) };
    assert!(connect("openai-chat", "deepseek-flash", by_its_address).profile().await.price.is_some());
}

#[tokio::test]
async fn each_kind_of_server_lists_its_chat_models() {
    let gemini = |name, method| json!({"name": name, "inputTokenLimit": 9, "supportedGenerationMethods": [method]});
    for (provider, pages, paths, price) in [
        (
            "openrouter",
            json!([{"data": [{"id": "a", "name": "A", "context_length": 9, "pricing": {"prompt": "0.0000003", "completion": "0.000015"}}]}]),
            vec!["/models"],
            Some(Price::new(0.3, 15.0)),
        ),
        (
            "vllm",
            json!([{"data": [{"id": "a", "max_model_len": 9}, {"id": "text-embedding"}]}]),
            vec!["/models"],
            Some(Price::FREE),
        ),
        ("together", json!([[{"id": "a", "context_length": 9}]]), vec!["/models"], None),
        (
            "mistral",
            json!([{"data": [{"id": "a", "max_context_length": 9}, {"id": "ocr", "capabilities": {"completion_chat": false}}]}]),
            vec!["/models"],
            None,
        ),
        (
            "anthropic",
            json!([{"data": [], "has_more": true, "last_id": "z"}, {"data": [{"id": "a", "max_input_tokens": 9}]}]),
            vec!["/v1/models?limit=1000", "/v1/models?limit=1000&after_id=z"],
            None,
        ),
        (
            "google",
            json!([{"models": [gemini("models/a", "generateContent"), gemini("models/b", "predict")]}]),
            vec!["/v1beta/models?pageSize=1000"],
            None,
        ),
    ] {
        let server = Server::start(pages.as_array().unwrap().iter().map(|page| Answer::json(200, page.clone()))).await;
        let served = Provider::find(provider).unwrap().served_models(&connection(&server)).await.unwrap();
        let found: Vec<_> = served.iter().map(|model| (&*model.name, model.known.window, model.known.price)).collect();
        assert_eq!(found, [("a", Some(9), price)], "{provider}");
        assert_eq!(server.received().iter().map(|request| &*request.path).collect::<Vec<_>>(), paths);
    }
}
