//! Refusals: each is sorted by its cure and told in one line.

use loopwright::FailureKind::{NoImages, NoTools, Overflow, Permanent, Transient, Unreachable};
use loopwright::model::Connection;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn the_status_and_the_codes_say_whether_waiting_helps() {
    let coded = |status, error| Answer::json(status, json!({"error": error}));
    let transient = [408, 409, 429, 500, 503, 529].map(|status| Answer::error(status, "Later.")).into_iter().chain([
        Answer::error(400, "Later.").header("x-should-retry", "true"),
        Answer::json(429, json!([{"error": {"message": "You exceeded your current quota. Please retry in 9s."}}])),
        coded(400, json!({"code": "tool_use_failed", "message": "Failed to call a function.", "failed_generation": "prompt is too long"})),
    ]);
    let permanent = [400, 401, 402, 403, 404, 422].map(|status| Answer::error(status, "No.")).into_iter().chain([
        Answer::error(503, "No.").header("x-should-retry", "false"),
        Answer::error(429, "You exceeded your current quota, please check your plan."),
        Answer::error(500, "Jinja Exception: Conversation roles must alternate"),
        coded(429, json!({"type": "insufficient_quota"})),
        coded(429, json!({"code": "project_spend_limit_exceeded"})),
        coded(429, json!({"details": {"error_code": "enforced_spend_limit_reached"}})),
    ]);
    for (answer, kind) in transient.map(|answer| (answer, Transient)).chain(permanent.map(|answer| (answer, Permanent)))
    {
        for wire in WIRES {
            let failure = outcome(wire.provider(), answer.clone()).await.unwrap_err();
            assert_eq!(failure.kind, kind, "{}", failure.message);
        }
    }
}

#[tokio::test]
async fn the_wait_that_a_server_asks_for_is_passed_on() {
    let wait = async |answer| outcome("anthropic", answer).await.unwrap_err().retry_after;
    let busy = |wait| Answer::error(429, "Later.").header("retry-after", wait);
    assert_eq!(wait(busy("2")).await, Some(2000));
    assert_eq!(wait(busy("0.5")).await, Some(500));
    assert_eq!(wait(busy("14400")).await, Some(14_400_000));
    assert_eq!(wait(busy("2").header("retry-after-ms", "1500")).await, Some(1500));
    assert_eq!(wait(busy("Wed, 21 Oct 2015 07:28:00 GMT")).await, Some(0));
    assert!(wait(busy("Fri, 01 Jan 2100 00:00:00 GMT")).await > Some(14_400_000));
    for nonsense in ["soon", "-1", "NaN", "inf"] {
        assert_eq!(wait(busy(nonsense)).await, None);
    }
}

#[tokio::test]
async fn an_overflow_is_known_in_any_wording_and_gives_the_window() {
    for (words, window) in [
        ("prompt is too long: 210000 tokens > 200000 maximum", Some(200_000)),
        ("input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000", Some(200_000)),
        ("This model's maximum context length is 8,192 tokens. However, you requested 9000.", Some(8192)),
        ("request (743 tokens) exceeds the available context size (256 tokens), try increasing it", Some(256)),
        ("The input token count (9) exceeds the maximum number of tokens allowed (1048576).", Some(1_048_576)),
        ("Prompt contains 40000 tokens, too large for model with 32768 maximum context length", Some(32_768)),
        ("The model is loaded with context length of only 4096 tokens", Some(4096)),
        ("Range of input length should be [1, 129024]", Some(129_024)),
        ("Please reduce the length of the messages or completion.", None),
        ("prompt too long; exceeded max context length by 300 tokens", None),
        ("the input length exceeds the context length", None),
        ("the prompt is longer than the context length", None),
    ] {
        for wire in WIRES {
            let failure = outcome(wire.provider(), Answer::error(400, words).header("x-should-retry", "false"))
                .await
                .unwrap_err();
            assert_eq!((failure.kind, failure.window), (Overflow, window), "{words}");
        }
    }
    let coded = Answer::json(400, json!({"error": {"code": 400, "type": "exceed_context_size_error", "n_ctx": 512}}));
    for (answer, window) in [(coded, Some(512)), (Answer::error(413, "Too large."), None)] {
        let failure = outcome("llamacpp", answer).await.unwrap_err();
        assert_eq!((failure.kind, failure.window), (Overflow, window));
    }
}

#[tokio::test]
async fn a_model_without_tools_is_known_in_any_wording() {
    for (status, words) in [
        (400, "registry.ollama.ai/library/m does not support tools"),
        (500, "tools param requires --jinja flag"),
        (400, "\"auto\" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set"),
        (404, "No endpoints found that support tool use."),
    ] {
        assert_eq!(
            outcome("openai-chat", Answer::json(status, json!({"error": words}))).await.unwrap_err().kind,
            NoTools,
            "{words}"
        );
    }
}

#[tokio::test]
async fn a_failure_names_the_cause_and_the_next_step() {
    let page = |status| Answer { status, ..Answer::ok(["\n<!doctype html><title>Bad Gateway</title>\n<p>…"]) };
    for (provider, answer, words) in [
        (
            "anthropic",
            Answer::error(401, &format!("Bad key:\n{KEY}.")),
            "(401): Bad key: [redacted]; check ANTHROPIC_API_KEY",
        ),
        (
            "gemini",
            Answer::json(400, json!([{"error": {"message": "API key not valid."}}])),
            "not valid; check GEMINI_API_KEY",
        ),
        ("openai", Answer::error(404, "The model `m` does not exist"), "check the model's name"),
        ("ollama", Answer::json(404, json!({"error": "model 'm' not found"})), "run `ollama pull m`"),
        ("openai-chat", Answer::json(404, json!({"detail": "Not Found"})), "OPENAI_BASE_URL"),
        (
            "openai-chat",
            Answer::error(400, "Function tools with reasoning_effort are not supported. Please use /v1/responses"),
            "use openai:m",
        ),
        ("mistral", Answer::json(402, json!({"message": "Pay up"})), "Pay up; check the account's credit"),
        ("openai", page(502), "(502): Bad Gateway"),
        ("openai", page(200), "not as a model's API; check OPENAI_BASE_URL"),
    ] {
        assert_says(&outcome(provider, answer).await.unwrap_err().message, words);
    }
}

#[tokio::test]
async fn a_key_is_hidden_even_where_the_message_is_cut() {
    for padding in 490..500 {
        let failure =
            outcome("openai", Answer::error(401, &format!("{}{KEY}", "x".repeat(padding)))).await.unwrap_err();
        assert!(!failure.message.contains("xc"), "{}", failure.message);
    }
}

#[tokio::test]
async fn a_server_that_is_not_there_is_named_with_what_to_do() {
    // Bound, so that the port stays ours, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    for (provider, advice) in [("ollama", "`ollama serve`, or set OLLAMA_HOST"), ("openai-chat", "OPENAI_BASE_URL")] {
        let base_url = Some(format!("http://me:{KEY}@{address}"));
        let failure = ask(&*connect(provider, "m", Connection { base_url, ..Connection::default() }), &hello())
            .await
            .unwrap_err();
        assert_eq!(failure.kind, Unreachable);
        assert_says(&failure.message, &format!("http://{address}"));
        assert_says(&failure.message, advice);
    }
}

#[tokio::test]
async fn a_redirect_is_followed_only_on_the_same_server() {
    let redirect = |target: &str| Answer::error(307, "").header("location", target);
    let server = Server::start([redirect("/moved"), Wire::Anthropic.stream(&Say::text("Hi"))]).await;
    ask(&*model("anthropic", &server), &hello()).await.unwrap();
    let received = server.received();
    assert_eq!((received[1].path.as_str(), &received[1].body), ("/moved", &received[0].body));

    let failure = outcome("anthropic", redirect(&server.url)).await.unwrap_err();
    assert_eq!((failure.kind, server.received().len()), (Permanent, 2));
    assert_says(&failure.message, "ANTHROPIC_BASE_URL");
    assert_says(&outcome("anthropic", redirect("/again")).await.unwrap_err().message, "in a circle");
}

#[tokio::test]
async fn only_a_refusal_of_the_request_itself_is_about_its_images() {
    let images = vec![loopwright::core::Image { media_type: "image/png".into(), data: "AAAA".into() }];
    let with_image = request([loopwright::Message::User { results: Vec::new(), text: "See.".into(), images }]);
    for (status, words, request, kind) in [
        (429, "Requests to your Provisioned deployment exceed its capacity.", &with_image, Transient),
        (429, "Rate limit reached for images per minute.", &with_image, Transient),
        (503, "The vision cluster is overloaded.", &with_image, Transient),
        (400, "This revision is not provisioned.", &with_image, Permanent),
        (404, "The model llava-vision was not found.", &with_image, Permanent),
        (400, "image_url is only supported by certain models.", &hello(), Permanent),
        (400, "image_url is only supported by certain models.", &with_image, NoImages),
        (404, "No endpoints found that support image input", &with_image, NoImages),
        (500, "image input is not supported - hint: provide the mmproj", &with_image, NoImages),
    ] {
        let server = Server::start([Answer::error(status, words)]).await;
        let failure = ask(&*connect("openai-chat", "llava-vision", connection(&server)), request).await.unwrap_err();
        assert_eq!(failure.kind, kind, "{words}");
    }
}
