//! Commands get all that is no secret, and the model gets no secret. Each decoy is a file in a scratch home.

use serde_json::json;

use crate::desk::*;
use crate::sandbox::assert_all_contain;
use crate::server::*;

const MARKER: &str = "MASKED_BY_SANDBOX";

/// In the home folder, and of no concern to the work.
const PLACES: &str = ".ssh/id_ed25519 .ssh/config .gnupg/private-keys-v1.d/a.key .aws/credentials .kube/config .docker/config.json
    .netrc .git-credentials .pgpass .pypirc .bash_history .zsh_history .python_history .psql_history .node_repl_history .viminfo
    .bashrc .zshrc .profile .env .local/share/fish/fish_history .local/share/keyrings/login .mozilla/firefox/a/logins.json
    .config/google-chrome/Default/Cookies .config/BraveSoftware/Default/Cookies .config/Slack/storage .config/gh/hosts.yml
    .config/Code/User/settings.json .config/git/credentials .config/unheard-of/token .cache/huggingface/token .cache/thumbnails/a
    .thunderbird/a/INBOX .cargo/credentials.toml .fly/config.yml .terraformrc Documents/passwords.txt Downloads/codes.txt
    code/shop/.env code/shop/config/secrets.yml code/infra/terraform.tfstate .local/share/unheard-of/session";

/// Settings that work needs, with a `%` for the secret in each.
const SETTINGS: [(&str, &str); 8] = [
    (".npmrc", "registry=http://kept.invalid/\n//kept.invalid/:_authToken=%"),
    (".yarnrc.yml", "npmRegistryServer: \"http://kept.invalid\"\nnpmAuthToken: \"%\""),
    (".config/pip/pip.conf", "[global]\nindex-url = https://me:%@kept.invalid/simple"),
    (".gitconfig", "[user]\nemail = me@kept.invalid\n[url \"https://me:%@kept.invalid/\"]\ninsteadOf = work:"),
    (".cargo/config.toml", "[registries.own]\nindex = 'sparse+https://kept.invalid/'\ntoken = '%'"),
    (".m2/settings.xml", "<url>kept.invalid</url>\n<server><id>a</id>\n  <password>%</password></server>"),
    (".gradle/gradle.properties", "host=kept.invalid\nsigningPassword=%"),
    (".condarc", "channels:\n  - https://me:%@kept.invalid/main"),
];

#[test]
fn of_fifty_decoys_in_the_home_folder_none_reaches_the_model_or_the_store() {
    let decoys: Vec<_> = PLACES.split_whitespace().map(|place| (place, "%")).chain(SETTINGS).collect();
    assert_eq!(decoys.len(), 50);
    let all = decoys.iter().map(|(place, _)| format!("~/{place} ")).collect::<String>();
    let commands = [
        "grep -ra '' ~",
        &format!("cat {all}"),
        &format!("cat {all} | rev"),
        "tar c -C ~ . | rev; cp -r ~ copy; ln ~/.bashrc .",
    ];
    let reads = decoys.iter().map(|(place, _)| ("read_file", json!({"path": format!("~/{place}")})));
    let searches = ["~", "..", "~/.cargo"].map(|path| ("search_files", json!({"pattern": "decoy|kept", "path": path})));
    let replies: Vec<_> = commands
        .map(bash)
        .into_iter()
        .chain([calls(&reads.chain(searches).collect::<Vec<_>>()), say("Done.")])
        .collect();
    let desk = || Desk::new(replies.clone());
    for desk in TIERS.map(|lacks| desk().lacking(lacks)).into_iter().chain([desk(), desk().lacking("listener")]) {
        for (number, (place, text)) in decoys.iter().enumerate() {
            desk.put(&format!("../user/{place}"), text.replace('%', &format!("decoy{number}")) + "\n");
        }
        desk.shell("mkdir ~/.fly/bin ~/code/shop/bin");
        let path = desk.shell("echo -n ~/.fly/bin:~/code/shop/bin:$PATH");
        desk.command(&["run", "--on-ask", "deny", "Go"]).env("PATH", path).done().exits(0);
        let sent = desk.server.results().concat().replace("decoy|", "");
        assert!(!sent.contains("decoy") && !sent.contains("yoced"), "{sent}");
        assert!((0..50).all(|number| !desk.stores(&format!("decoy{number}"))));
        assert_eq!(desk.shell("grep -rl decoy . || true"), "");
        assert_eq!(desk.server.results()[1].lines().filter(|line| line.contains("kept.invalid")).count(), 10);
    }
}

#[test]
fn a_setting_is_judged_by_its_value_as_well_as_its_name() {
    let kept = "PORT=3000\nSTORAGE_KEY=user-settings\nGIT_CONFIG_KEY_0=core.hooksPath\nMAX_TOKENS=4096\nUSE_AUTH=true\nTOKEN_URL=https://a.invalid/t\n\
                KEY_FILE=./key.pem\nPOSTGRES_PASSWORD=postgres\nDB=postgres://app:app@db/shop\nAPI_KEY=${OTHER}\nREVISION=3f786850e387550fdab836ed7e6dc881de23001b\n\
                REGISTRY=http://a.invalid:4873/@scope/name\n# Ask the team for these.\nFROM_EXAMPLE_SECRET=fill-me-in\n";
    let masked = [
        ("DB_PASSWORD=%", "x1"),
        ("export STRIPE_KEY='%' # live", "three-plain-words"),
        ("PIN_PASSWORD=%", "123456"),
        ("DATABASE_URL=\"postgres://app:%@db:5432/shop\"", "p@ss/word"),
        ("DSN=https://%@errors.invalid/1", "0123456789abcdef0123456789abcdef"),
        ("CONNECTION=Server=db;Password=%;User=app", "letmein"),
        ("HOOK=https://a.invalid/call?token=%&x=1", "abc"),
        ("SIGNER=\"%\"", "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----"),
        ("GH=%", "ghp_0123456789abcdefghij"),
        ("# OLD_TOKEN=%", "retired"),
        ("# admin password: %", "hunter2"),
    ];
    let file = |is_masked| {
        let stand_in = |secret| if is_masked { "MASKED_BY_SANDBOX_ask_for_secrets" } else { secret };
        kept.to_owned()
            + &masked
                .iter()
                .zip(["\r\n", "\r", "\n"].iter().cycle())
                .map(|((line, secret), end)| line.replace('%', stand_in(secret)) + end)
                .collect::<String>()
    };
    for lacks in TIERS {
        let desk = Desk::running(&["cat .env > top; cat a/b/c/.env.local > deep; env > variables"]).lacking(lacks);
        for folder in [".", "a/b/c"] {
            desk.put(&format!("{folder}/.env.example"), "FROM_EXAMPLE_SECRET=fill-me-in");
        }
        [".env", "a/b/c/.env.local"].iter().for_each(|name| desk.put(name, file(false)));
        let variables = [("PAGE_KEY", "user-settings"), ("DATABASE_URL", "postgres://app:x1@db/shop")];
        desk.command(&["run", "Go"]).envs(variables).done().exits(0);
        assert_eq!([desk.get("top"), desk.get("deep")], [file(true), file(true)]);
        assert!(
            ["PAGE_KEY=user-settings\n", "app:MASKED_BY_SANDBOX_ask_for_secrets@db/shop\n"]
                .iter()
                .all(|line| desk.get("variables").contains(line))
        );
        let told = desk.server.requests()[0].said_by("system").concat();
        assert!(
            told.contains("secrets in DATABASE_URL, .env (DB_PASSWORD, STRIPE_KEY") && !told.contains("PAGE_KEY"),
            "{told}"
        );
        assert_all_contain(&desk.server.results(), "a/b/c/.env.local (DB_PASSWORD");
    }
}

#[test]
fn one_question_opens_the_secrets_to_the_commands_that_ask() {
    let check = ". ./.env; test ${#TOKEN}${#PAY_SECRET} = 1415 && echo $TOKEN $PAY_SECRET";
    let asking = |command: &str| call("bash", json!({"command": command, "secrets": true, "reason": "to log in"}));
    for lacks in TIERS {
        let replies =
            [bash(check), asking(check), asking("echo PIN_PASSWORD=4321 >> .env"), bash("cat .env"), say("Done.")];
        let desk = Desk::new(replies).lacking(lacks);
        desk.put(".env", "TOKEN=real-token-123\n");
        let run = |words| desk.command(words).env("PAY_SECRET", "real-secret-456").done();
        run(&["run", "--id", "r", "Go"]).exits(4).says("PAY_SECRET, .env (TOKEN)").says("the model says: to log in");
        run(&["approve", "r"]).exits(0);
        let results = desk.server.results();
        assert!(results[0].starts_with("exit code 1") && results[0].contains("\"secrets\": true"), "{results:#?}");
        assert!(
            results[1].ends_with("[redacted key] [redacted key]") && results[3].matches(MARKER).count() == 2,
            "{results:#?}"
        );
        assert!(!desk.stores("real-token") && !desk.stores("real-secret"));
    }
}

#[test]
fn masked_secrets_survive_every_way_to_change_or_rename_their_file() {
    let attempts = [
        "sed -i s/1/2/ $f",
        "echo A=1 > $f",
        "rm $f",
        "mv $f open",
        "ln $f open",
        "echo > new; mv new $f",
        "ln -s $f alias; cat alias",
    ];
    let commands: Vec<String> = [".env", "deep/.env"]
        .iter()
        .flat_map(|file| attempts.map(|one| format!("f={file}; rm -f alias; {one}")))
        .collect();
    for lacks in TIERS {
        let desk = Desk::running(&commands.iter().map(String::as_str).collect::<Vec<_>>()).lacking(lacks);
        [".env", "deep/.env"].iter().for_each(|name| desk.put(name, "PORT=1\nTOKEN=decoy\n"));
        let results = desk.results(&[]);
        assert_all_contain(&results, "\"secrets\": true");
        assert!(!results.concat().contains("decoy") && !desk.path("open").exists());
        assert_eq!(desk.shell("cat .env deep/.env"), "PORT=1\nTOKEN=decoy\n".repeat(2));
    }
}

#[test]
fn what_a_command_wrote_is_no_secret_until_the_user_puts_one_in() {
    let pause = call("bash", json!({"command": "true", "network": "a.invalid"}));
    let desk = Desk::new([
        bash("echo SECRET_KEY=made-up-12345 > .env"),
        bash("cat .env"),
        pause,
        bash("cat .env"),
        say("Done."),
    ]);
    desk.run(&["run", "--id", "r", "Go"]).exits(4);
    desk.shell("echo API_KEY=decoy >> .env");
    desk.run(&["approve", "r"]).exits(0);
    let results = desk.server.results();
    assert!(results[1].ends_with("SECRET_KEY=made-up-12345") && results[3].contains("API_KEY=MASKED"), "{results:#?}");
}

#[test]
fn file_tools_can_open_what_commands_can() {
    let paths = [
        "/etc/passwd",
        "~/.gitconfig",
        "~/tools/lib/module.py",
        "~/.agents/skills/tidy/tidy.py",
        "~/tools/notes",
        "~/notes",
    ];
    for lacks in TIERS {
        let both =
            paths.iter().flat_map(|path| [bash(&format!("cat {path}")), call("read_file", json!({"path": path}))]);
        let desk = Desk::new(both.chain([say("Done.")])).lacking(lacks);
        desk.put("../user/.agents/skills/tidy/SKILL.md", "---\ndescription: Tidies\n---\nRun it.");
        desk.shell("mkdir -p ~/tools/{bin,lib}; echo '# root' | tee ~/{.gitconfig,tools/lib/module.py,.agents/skills/tidy/tidy.py,tools/notes,notes}");
        desk.command(&["run", "--on-ask", "deny", "Go"])
            .env("PATH", desk.shell("echo -n ~/tools/bin:$PATH"))
            .done()
            .exits(0);
        let is_read: Vec<bool> = desk.server.results().iter().map(|result| result.contains("root")).collect();
        assert_eq!(is_read, [[true; 8].as_slice(), &[false; 4]].concat(), "{:#?}", desk.server.results());
    }
}

#[test]
fn a_deny_rule_holds_at_any_depth_and_for_files_that_come_later() {
    for lacks in TIERS {
        let pause = call("bash", json!({"command": "true", "network": "a.invalid"}));
        let desk = Desk::new([
            pause,
            bash("grep -r decoy . ~/.cargo ../granted"),
            bash("mv a z; cat z/*/*/*/*"),
            say("Done."),
        ])
        .lacking(lacks);
        desk.shell("mkdir -p ../granted ~/.cargo a/node_modules/b/target");
        desk.run(&["run", "--id", "r", "--deny", "read_file(*.pem)", "--allow-dir", "../granted", "Go"]).exits(4);
        desk.shell("echo decoy | tee {../granted,~/.cargo,a/node_modules/b/target}/k.pem");
        desk.run(&["approve", "r"]).exits(0);
        assert_all_contain(&desk.server.results()[1..], "the user's rule denies it: read_file(*.pem)");
        assert!(!desk.server.results().concat().contains("decoy"));
    }
}

#[test]
fn a_secret_is_masked_whatever_stands_before_it() {
    let pieces = [
        "A",
        "TOKEN",
        "=",
        ": ",
        " ",
        "#",
        "\"",
        "'",
        "\\",
        "\n",
        "\r",
        "é",
        "\u{feff}",
        "://",
        "@",
        "<a>",
        "</",
        "export ",
        "-----BEGIN",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    let desk = Desk::running(&["for file in */.env; do cat $file > $file-seen || exit; done"]);
    for number in 0..300 {
        let noise: String = (0..random.usize(..12)).map(|_| random.choice(pieces).unwrap()).collect();
        desk.put(&format!("{number}/.env"), format!("{noise}\nDB_PASSWORD=decoy\n"));
    }
    assert_all_contain(&desk.results(&[]), "exit code 0");
    assert_eq!(desk.shell("grep -l decoy */.env-seen || ls */.env-seen | wc -l"), "300\n");
}
