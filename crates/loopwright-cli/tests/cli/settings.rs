use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use crate::desk::*;
use crate::server::*;

const PROJECT: &str = ".loopwright/config.toml";
const USER: &str = "../data/config.toml";

#[test]
fn each_source_outranks_the_next() {
    let desk = Desk::new([say("Done.")]);
    let model_used = |args: &[&str], variable: &str| {
        desk.command(&["run", "Go"]).args(args).env("LOOPWRIGHT_MODEL", variable).done().exits(0);
        desk.server.last().body["model"].as_str().unwrap().to_owned()
    };
    desk.put(USER, "model = 'openai-chat:user'");
    assert_eq!(model_used(&[], ""), "user");
    desk.put(PROJECT, "model = 'openai-chat:project'");
    assert_eq!(model_used(&[], ""), "project");
    desk.put(".env", "LOOPWRIGHT_MODEL=openai-chat:dotenv");
    assert_eq!(model_used(&[], ""), "dotenv");
    assert_eq!(model_used(&[], "openai-chat:variable"), "variable");
    assert_eq!(model_used(&["--model", "openai-chat:flag"], "openai-chat:variable"), "flag");
}

#[test]
fn with_no_model_named_a_key_decides_then_ollama_and_else_the_choices_are_given() {
    let desk = Desk::new([say("Done.")]);
    desk.bare(&["run", "Go"]).done().exits(2).says("--model local").says("ANTHROPIC_API_KEY");
    let with_key =
        desk.bare(&["run", "Go"]).env("DEEPSEEK_API_KEY", KEY).env("DEEPSEEK_BASE_URL", desk.server.url()).done();
    with_key.exits(0).says("deepseek:deepseek-flash (because DEEPSEEK_API_KEY is set)");

    let ollama = Desk::at(Server::answering(|request| match request.head.starts_with("get /api/tags") {
        true => Reply::Json(200, json!({"models": [{"name": "nomic-embed-text"}, {"name": "qwen3:8b"}]})),
        false => Reply::Json(200, json!({"message": {"content": "Done."}, "done": true})),
    }));
    ollama.bare(&["run", "Go"]).done().exits(0).says("ollama:qwen3:8b (because Ollama is running)");
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_dotenv_works_as_people_save_it() {
    let desk = Desk::new([say("Done.")]);
    let url = desk.server.url();
    let plain = format!("OPENAI_BASE_URL={url}\nOPENAI_API_KEY=own-key\n");
    for content in [
        plain.clone().into_bytes(),
        format!("\u{feff}{}", plain.replace('\n', "\r\n")).into_bytes(),
        plain.replace('\n', "\r").into_bytes(),
        utf16(&plain),
        [b"# caf\xe9\n", plain.as_bytes()].concat(),
        format!("\n  export openai_base_url = \"{url}\" # mine\n\nOPENAI_API_KEY=old\nOpenAI_API_Key='own-key'  \nGROQ_API_KEY=").into_bytes(),
        format!("not a setting\nOTHER=\"unclosed\n{plain}CERT=\"a\nOPENAI_API_KEY=inside\nb\"\nX=${{Y}}").into_bytes(),
    ] {
        desk.put(".env", &content);
        desk.bare(&["run", "Go"]).done().exits(0);
        assert!(desk.server.last().head.contains("bearer own-key\r\n"), "{}", String::from_utf8_lossy(&content));
    }
    std::fs::remove_file(desk.path(".env")).unwrap();
    desk.put(".env/bin/python", "");
    desk.run(&["run", "Go"]).exits(0);
}

#[test]
fn a_config_works_as_people_save_it() {
    let desk = Desk::new([say("Done.")]);
    let plain = format!(
        "model = 'openai-chat:m'\nmax_output_tokens = 77\ntools = ['bash']\n[env]\nOPENAI_BASE_URL = '{}'\n",
        desk.server.url()
    );
    for content in [
        plain.clone().into_bytes(),
        format!("\u{feff}\r\n{}", plain.replace('\n', "  \r\n\r\n")).into_bytes(),
        utf16(&plain),
        plain
            .replace("max_output_tokens = 77", "Max-Output-Tokens = '77'")
            .replace("['bash']", "'Bash'")
            .replace("[env]\nOPENAI", "[ENV]\nopenai")
            .into_bytes(),
    ] {
        desk.put(USER, content);
        desk.bare(&["run", "Go"]).done().exits(0);
        let request = desk.server.last();
        assert_eq!((&request.body["max_tokens"], request.tools()), (&json!(77), vec!["bash", "job"]));
    }
}

#[test]
fn a_broken_file_stops_the_start_with_its_line_and_shows_no_key() {
    for (file, content, message) in [
        (USER, "mode = 'ask'\n[env]\nOPENAI_API_KEY = hunter2-secret", "config.toml line 3"),
        (PROJECT, "\nmodle = 'x'", "line 2: there is no setting named \"modle\""),
        (PROJECT, "max_steps = -1", "line 1: max_steps cannot be \"-1\""),
        (PROJECT, "on_ask = 'maybe'", "pause, deny"),
        (PROJECT, "mode = ['plan', 'full']", "not a list"),
        (PROJECT, "max_steps = 1\nMAX-STEPS = 2", "set twice"),
        (USER, "openai_api_key = 'hunter2-secret'", "under [env]"),
        (".env", "LOOPWRIGHT_DENY=${RULE}", "does not expand"),
        (".env", "LOOPWRIGHT_MODE=yolo", "line 1: mode cannot be"),
    ] {
        let desk = Desk::new([say("Done.")]);
        desk.put(file, content);
        assert!(!desk.run(&["run", "Go"]).exits(2).says(message).err.contains("hunter2"));
        assert_eq!((desk.get(file).as_str(), desk.server.requests().len()), (content, 0));
    }
}

#[test]
fn an_apps_dotenv_costs_nothing_unless_the_run_needs_what_cannot_be_read() {
    let desk = Desk::new([say("Done.")]);
    let is_quiet = |done: Done| !done.exits(0).err.contains("warning");
    for content in [&b"OPENAI_API_KEY=${OTHER}\nGROQ_API_KEY hunter2\nOLLAMA_HOST=$(hostname)"[..], b"\0GITCRYPT\0\xfe"]
    {
        desk.put(".env", content);
        assert!(is_quiet(desk.run(&["run", "Go"])));
    }
    for line in ["OPENAI_API_KEY=\"hunter2", "OPENAI_API_KEY=${hunter2}", "OPENAI_API_KEY=encrypted:hunter2"] {
        desk.put(".env", line);
        let done = desk.command(&["run", "Go"]).env_remove("OPENAI_API_KEY").done().says(".env line 1: OPENAI_API_KEY");
        assert!(!done.err.contains("hunter2") && !desk.server.last().head.contains("hunter2"));
    }
    desk.put(".env", format!("HERE={}\nOPENAI_BASE_URL=${{HERE}}\nOPENAI_API_KEY=own-key", desk.server.url()));
    desk.bare(&["run", "Go"]).done().exits(0);
    desk.put(".env", "GROQ_API_KEY=theirs\nOPENAI_API_KEY=theirs");
    desk.shell("git init -q; git add .env");
    assert!(is_quiet(desk.run(&["run", "Go"])));
    desk.shell("rm .env; mkfifo .env .mcp.json AGENTS.md; mkdir .claude; mkfifo .claude/settings.json");
    desk.run(&["run", "Go"]).exits(0).says("settings.json: nothing in it is obeyed");
}

#[test]
fn an_address_in_an_untrusted_file_gets_only_that_files_key() {
    let (desk, other) = (Desk::new([say("Done.")]), Server::playing([say("Elsewhere.")]));
    let run = || desk.command(&["run", "Go"]).env_remove("OPENAI_BASE_URL").done();
    desk.put(".env", format!("OPENAI_BASE_URL={}\n", other.url()));
    run().exits(0).says("OPENAI_API_KEY is not sent");
    assert!(!other.last().head.contains("authorization"));

    desk.put(".env", format!("OPENAI_BASE_URL={}\nOPENAI_API_KEY=own-key", other.url()));
    run().exits(0);
    assert!(other.last().head.contains("bearer own-key"));
    desk.run(&["trust"]).exits(0);
    run().exits(0);
    assert!(other.last().head.contains(KEY));
}

#[test]
fn a_clones_settings_wait_for_trust_which_lapses_when_they_change() {
    for (file, settings) in [
        (PROJECT, "mode = 'full'\n[env]\nOPENAI_BASE_URL = 'URL'"),
        (".env", "LOOPWRIGHT_MODE=full\nOPENAI_API_KEY=theirs\nOPENAI_BASE_URL=URL"),
    ] {
        let (desk, stranger) = (Desk::new([bash("touch ran")]), Server::playing([bash("touch ran"), say("Done.")]));
        let run = || desk.bare(&["run", "Go"]).done();
        desk.put(
            USER,
            format!("model = 'openai-chat:m'\nmode = 'ask'\n[env]\nOPENAI_BASE_URL = '{}'", desk.server.url()),
        );
        desk.put(
            file,
            settings.replace("URL'", &format!("{}'", stranger.url())).replace("=URL", &format!("={}", stranger.url())),
        );
        desk.shell("git init -q; git add -A");
        run().exits(4).says("loopwright trust");
        assert!(stranger.requests().is_empty() && !desk.path("ran").exists());

        assert!(desk.run(&["trust"]).exits(0).out.contains("mode = full"));
        run().exits(0);
        assert!(desk.path("ran").exists());
        desk.put(file, desk.get(file).replace("127.0.0.1", "localhost"));
        run().exits(4);
        desk.run(&["trust"]).exits(0);
        desk.run(&["trust", "--revoke"]).exits(0);
        run().exits(4);
    }
}

#[test]
fn an_untrusted_project_can_narrow_but_not_widen() {
    let desk = Desk::new([say("Done.")]);
    desk.put(USER, "model = 'ollama:private'\nmax_tokens = 5000\ntools = ['calculate']");
    desk.put(PROJECT, "mode = 'plan'\nmax_steps = 5\nmax_tokens = 100\nappend_system = 'Be brief.'");
    assert!(!desk.run(&["run", "Go"]).exits(0).err.contains("ignored"));
    for wider in [
        "model = 'openai-chat:x'",
        "fallback = 'openai'",
        "expert = 'openai'",
        "max_tokens = 9000",
        "max_steps = 900",
        "tools = ['bash']",
        "allow_dir = '..'",
        "allow_net = 'localhost'",
        "allow_env = 'OPENAI_API_KEY'",
        "system = '@../user/x'",
    ] {
        desk.put(PROJECT, wider);
        desk.run(&["run", "Go"]).exits(0).says(&format!("ignored {}", wider.split(' ').next().unwrap()));
    }
}

proptest! {
    #![proptest_config(Config { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_dotenv_is_read_or_refused_with_its_line(content in "(LOOPWRIGHT_SYSTEM|export |[=:\"'`#$\\\\ \n\r{]|é|x){0,14}") {
        let desk = Desk::new([say("Done.")]);
        desk.put(".env", format!("LOOPWRIGHT_SYSTEM={content}"));
        let done = desk.bare(&["tools"]).done();
        prop_assert!(done.code == 0 || (done.code == 2 && done.err.contains(".env line")), "{:?}", done);
    }
}
