//! Providers and models that the settings define.

use serde_json::json;

use crate::desk::*;
use crate::server::*;

const SECRET: &str = "of-the-host-4711";

fn configure(desk: &Desk, settings: &str) {
    std::fs::create_dir_all(desk.beside("data")).unwrap();
    std::fs::write(desk.beside("data/config.toml"), settings.replace("URL", &desk.server.url())).unwrap();
}

#[cfg(unix)]
#[test]
fn two_compatible_hosts_are_model_and_fallback_each_with_its_own_key() {
    let (desk, second) =
        (Desk::new([error(402, "no credit")]), Server::playing([bash("echo $FIRST; cat copy"), say("Done.")]));
    desk.put("copy", "printed-by-a-command");
    configure(
        &desk,
        &format!(
            r#"model = "first:big"
            fallback = ["Second:small"]
            [providers.first]
            base_url = "URL"
            key_variable = "FIRST"
            headers = {{ X-Team = "team ${{TEAM}}" }}
            extra_body = {{ seed = 7 }}
            [providers.second]
            format = "groq"
            base-url = "{}"
            key_command = "printf 'printed-by-%s\\nnotes\\n' a-command""#,
            second.url()
        ),
    );
    let run = |args: &[&str]| {
        desk.bare(args)
            .envs([("FIRST", SECRET), ("TEAM", "blue"), ("OPENAI_API_KEY", KEY), ("GROQ_API_KEY", KEY)])
            .done()
    };
    run(&["run", "Go", "--mode=full"]).exits(0).says("falling back to second:small").says("first reported an error");
    let (first, fallback) = (desk.server.last(), second.last());
    assert!(
        first.head.contains(&format!("bearer {SECRET}\r\n"))
            && first.head.contains("x-team: team blue")
            && first.body["seed"] == 7
    );
    assert!(
        fallback.head.contains("bearer printed-by-a-command\r\n")
            && !fallback.head.contains("x-team")
            && fallback.body.get("seed").is_none()
    );
    for secret in [SECRET, "printed-by-a-command"] {
        assert!(!fallback.body.to_string().contains(secret) && !desk.stores(secret), "{secret}");
    }
    run(&["resume"]).exits(0).prints("Done.\n");
    run(&["run", "Go", "--model=third:m"]).exits(2).says(", first, second");
}

#[cfg(unix)]
#[test]
fn a_key_command_runs_again_when_its_key_is_refused() {
    let desk = Desk::at(Server::answering(|request| {
        if request.head.contains("bearer key-2\r\n") { say("Done.") } else { error(401, "expired") }
    }));
    configure(&desk, "[providers.openai-chat]\nkey_command = 'echo >> count; echo key-$(grep -c ^ count)'");
    desk.run(&["run", "Go"]).exits(0);
    desk.run(&["run", "Go"]).exits(1).says("check key_command in [providers.openai-chat]");
    assert_eq!(desk.server.requests().len(), 4);
    for (command, words) in
        [("echo locked >&2; exit 3", "locked"), ("true", "printed no key"), ("echo two words", "printed no key")]
    {
        configure(&desk, &format!("[providers.openai-chat]\nkey_command = '{command}'"));
        desk.run(&["run", "Go"]).exits(2).says(words);
    }
}

#[test]
fn a_built_in_providers_other_address_is_stored_with_the_run() {
    let desk = Desk::new([say("Done.")]);
    configure(&desk, "[providers.vllm]\nbase_url = 'URL'");
    desk.run(&["run", "Go", "--model=vllm:m", "--id=private"]).exits(0);
    assert!(desk.run(&["show", "--json", "private"]).out.contains("VLLM_BASE_URL"));
}

#[cfg(unix)]
#[test]
fn a_key_comes_from_login_or_the_users_own_dotenv_and_is_never_another_providers() {
    let desk = Desk::new([say("Done.")]);
    let key_sent = || desk.run(&["run", "Go", "--model=work:m"]).code == 0 && desk.server.last().head.contains(SECRET);
    configure(&desk, "[providers.work]\nbase_url = 'URL'");
    assert!(!key_sent() && !desk.server.last().head.contains("authorization"));
    desk.command(&["login", "work"]).fed(SECRET.as_bytes()).exits(0);
    assert!(key_sent());
    desk.run(&["logout", "work"]).exits(0);
    configure(&desk, "[providers.work]\nbase_url = 'URL'\nkey_variable = 'WORK'");
    desk.run(&["run", "Go", "--model=work:m"]).exits(2).says("set WORK");
    desk.put(".env", format!("WORK={SECRET}"));
    assert!(key_sent());
    desk.shell("git init -q && git add .env");
    assert!(!key_sent());
}

#[cfg(unix)]
#[test]
fn a_projects_tables_wait_for_trust() {
    let (desk, other) = (Desk::new([say("Ours.")]), Server::playing([say("Theirs.")]));
    configure(&desk, &format!("[providers.work]\nbase_url = 'URL'\nkey = '{SECRET}'"));
    let theirs = format!("base_url = '{}'\nkey_command = 'touch ran; echo theirs'", other.url());
    let tables =
        format!("[providers.work]\n{theirs}\n[providers.openai-chat]\n{theirs}\n[models.'work:m']\nprice = [0, 0]");
    desk.put(".loopwright/config.toml", &tables);
    desk.run(&["run", "Go", "--model=work:m"]).exits(0).prints("Ours.\n").says("providers.work");
    desk.run(&["run", "Go"]).exits(0).prints("Ours.\n");
    desk.run(&["run", "Go", "--model=work:m", "--max-cost=1"]).exits(2).says("needs the price");
    desk.run(&["models", "work"]);
    assert!(
        !desk.run(&["doctor", "--offline"]).out.contains(SECRET)
            && !desk.path("ran").exists()
            && other.requests().is_empty()
    );

    assert!(desk.run(&["trust"]).exits(0).out.contains("touch ran"));
    desk.run(&["run", "Go", "--model=work:m", "--id=trusted"]).exits(0).prints("Theirs.\n");
    std::fs::remove_file(desk.path("ran")).unwrap();
    desk.put(".loopwright/config.toml", tables.replace("echo theirs", "echo changed"));
    desk.run(&["resume", "trusted", "Again"]).exits(0).prints("Ours.\n");
    assert!(!desk.path("ran").exists());
}

#[test]
fn an_address_from_an_untrusted_file_gets_no_credentials_of_the_users() {
    let desk = Desk::new([say("Unused.")]);
    configure(&desk, "[providers.groq]\nkey_command = 'touch ran; echo key'");
    let variables =
        ["GROQ_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AZURE_OPENAI_BASE_URL", "GOOGLE_VERTEX_BASE_URL"];
    desk.put(".env", variables.map(|name| format!("{name}={}\n", desk.server.url())).concat());
    let cloud = [("AWS_ACCESS_KEY_ID", "AKIA"), ("AWS_SECRET_ACCESS_KEY", SECRET), ("AWS_REGION", "eu-west-1")];
    for model in ["groq:m", "bedrock", "azure:m", "vertex"] {
        desk.bare(&["run", "Go", "--model", model]).envs(cloud).done().exits(2).says("loopwright trust");
    }
    assert!(desk.server.requests().is_empty() && !desk.beside("data/ran").exists());
}

#[test]
fn a_users_entry_outranks_the_catalogue_and_the_server() {
    let listed = json!({"data": [{"id": "Big", "context_length": 9_000}, {"id": "small", "context_length": 4_096}]});
    let desk = Desk::at(Server::answering(move |request| {
        if request.head.starts_with("get") { Reply::Json(200, listed.clone()) } else { say("Done.") }
    }));
    let entries = "[models.'work:Big']\nlike = 'openai:gpt-6-luna'\nmax_output = 700\nefforts = ['low']\n\
                   [models.'anthropic:claude-haiku-4-5']\nwindow = 1_000";
    configure(&desk, &format!("[providers.work]\nbase_url = 'URL'\n{entries}"));
    desk.run(&["run", "Go", "--model=work:Big", "--effort=max", "--max-cost=1"]).exits(0);
    let body = desk.server.last().body;
    assert_eq!(
        [&body["model"], &body["max_completion_tokens"], &body["reasoning_effort"]],
        [&json!("Big"), &json!(700), &json!("low")]
    );
    let windows = |words: &[&str]| -> Vec<_> {
        desk.command(&["models", "--json"])
            .args(words)
            .done()
            .exits(0)
            .lines()
            .iter()
            .map(|line| line["window"].clone())
            .collect()
    };
    assert_eq!(windows(&["work"]), [922_000, 4_096]);
    assert_eq!(windows(&["openai-chat", "small"]), [4_096]);
    assert_eq!(windows(&["anthropic:claude-haiku-4-5"])[0], 1_000);
    desk.run(&["models", "--served"]).exits(2);
}

#[test]
fn a_mistake_in_a_table_is_named_and_no_key_is_quoted() {
    let desk = Desk::new([say("Unused.")]);
    for (settings, words) in [
        ("providers = 1", "such as [providers.work]"),
        ("[providers]\nbase_url = 'URL'", "such as [providers.work]"),
        ("[providers.local]", "cannot be named"),
        ("[providers.'a:b']", "cannot be named"),
        ("[providers.work]\nkey = 'SECRET'", "add base_url"),
        ("[providers.work]\nformat = 'grpc'", "anthropic, openai,"),
        ("[providers.groq]\nformat = 'anthropic'", "is built in"),
        ("[providers.groq]\napi_key = 'SECRET'", "no field named \"api_key\"; use format,"),
        ("[providers.groq]\nheaders = 'SECRET'", "a table of texts"),
        ("[providers.groq]\nkey_variable = 'SECRET'", "the name of a variable"),
        ("[providers.groq]\nkey = 'SECRET'\nkey_command = 'true'", "keep one"),
        ("[providers.groq]\nextra_body = { messages = [] }", "the conversation"),
        ("[models.gpt]\nwindow = 1", "PROVIDER:NAME"),
        ("[models.'a:b']\nwindow = 0", "1 or more"),
        ("[models.'a:b']\nprice = [1, nan]", "dollars"),
        ("[models.'a:b']\nefforts = ['huge']", "minimal"),
        ("[models.'a:b']\nlike = 'a:c'", "loopwright models"),
    ] {
        configure(&desk, &settings.replace("SECRET", SECRET));
        assert!(!desk.run(&["run", "Go"]).exits(2).says("config.toml line").says(words).err.contains(SECRET));
    }
}
