//! A small model: what it is shown, and what becomes of what it writes.

use serde_json::{Value, json};

use crate::desk::*;
use crate::server::*;

const BUGGY: &str = "import math\n\nSTEP = 2\n\n\ndef grow(x):\n    \"\"\"Adds STEP.\"\"\"\n    return x - STEP\n\n\n\
                     def keep(x):\n    return math.floor(x)\n";
const TEST: &str = "from sums import grow\nassert grow(1) == 3, 'grow is wrong'\n";

fn run(desk: &Desk, task: &str) -> Done {
    desk.run(&["run", task, "--model", "openai-chat:tiny-1b", "--json"])
}

fn shell(command: &str) -> Reply {
    say(&format!("I will look.\n```bash\n{command}\n```"))
}

fn writes(path: &str, code: &str) -> Reply {
    say(&format!("File: {path}\n```\n{code}\n```"))
}

/// Python takes its cached code for a file of the same size and second, so each result needs another length than the last.
fn grow(result: &str) -> Reply {
    writes("sums.py", &format!("def grow(x):\n    return {result}"))
}

fn with_a_bug(replies: impl IntoIterator<Item = Reply>) -> Desk {
    let desk = Desk::new(replies);
    desk.put("sums.py", BUGGY);
    desk.put("test_sums.py", TEST);
    desk
}

/// What a request holds from the task's own first turn on.
fn shown(request: &Request) -> String {
    let all: Vec<&str> = request.messages().iter().filter_map(|message| message["content"].as_str()).collect();
    all.join("\n").rsplit("A new task").next().unwrap().to_owned()
}

fn calls_of(done: &Done) -> Vec<Value> {
    let parts = done.lines().into_iter().flat_map(|event| event["parts"].as_array().cloned().unwrap_or_default());
    parts.filter(|part| part["type"] == "call").collect()
}

#[test]
fn a_command_runs_as_it_was_written() {
    let command = r#"find . -name "*.txt" -exec cp {} "{}.bak" \;"#;
    let desk = Desk::new([
        say(&format!("```bash\n{command}\n```\nOutput:\nmade up\nAnswer: No.")),
        say("Good.\nAnswer: Copied."),
    ]);
    desk.put("a.txt", "alpha");
    let done = run(&desk, "Back up").exits(0);
    assert_eq!((desk.get("a.txt.bak"), &done.result()["text"]), ("alpha".to_owned(), &json!("Copied.")));
    assert!(desk.server.last().tools().is_empty() && !shown(&desk.server.last()).contains("made up"));
}

#[test]
fn the_files_that_a_task_names_are_laid_out_but_not_past_a_rule() {
    let desk = Desk::new([say("Answer: Yes.")]);
    desk.put("notes.txt", "avocet");
    desk.put("docs/deep.md", "bittern");
    desk.put("closed.txt", "corncrake");
    desk.put("other.txt", "dunlin");
    let task = "Compare notes.txt, `docs/deep.md` and closed.txt.";
    desk.run(&["run", task, "--profile", "small", "--deny", "read_file(closed.txt)"]).exits(0);
    let shown = shown(&desk.server.last());
    assert_eq!(
        ["avocet", "bittern", "corncrake", "dunlin"].map(|word| shown.contains(word)),
        [true, true, false, false]
    );
    assert_eq!(desk.server.requests().len(), 1);
}

#[test]
fn a_move_that_can_give_nothing_is_not_made() {
    let desk = Desk::new([shell("echo 'open"), shell("ls -a"), shell("ls -a"), say("Answer: None.")]);
    let done = run(&desk, "Count").exits(0);
    assert_eq!(calls_of(&done).len(), 1);
    let requests = desk.server.requests();
    assert!(shown(&requests[1]).contains("valid Bash syntax") && requests[1].body["temperature"].as_f64() > Some(0.5));
    assert!(!requests[3].body["grammar"].as_str().unwrap().contains("bash"), "only an answer is left");
}

#[test]
fn a_failed_attempt_is_forgotten_and_the_next_starts_clean() {
    let desk = with_a_bug([grow("x * 100"), grow("x + STEP"), say("Answer: Fixed, and the test passes.")]);
    let done = run(&desk, "Fix the bug in grow in sums.py").exits(0);
    assert_eq!(done.result()["last_check"]["passed"], true);
    assert_eq!(desk.get("sums.py"), BUGGY.replace("x - STEP", "x + STEP"), "all else is kept, the doc string too");

    let [first, second, _] = &desk.server.requests().iter().map(shown).collect::<Vec<_>>()[..] else {
        panic!("three requests")
    };
    assert!(first.contains("x - STEP") && first.contains("grow is wrong"));
    assert!(second.contains("Adds STEP") && !second.contains("x - STEP") && !second.contains("x * 100"));
}

#[test]
fn when_no_attempt_passes_the_file_is_put_back_and_the_answer_says_so() {
    let desk = with_a_bug((10..30).map(|number| grow(&number.to_string())));
    let result = run(&desk, "Make `python3 test_sums.py` pass").exits(0).result();
    assert!(result["text"].as_str().unwrap().starts_with("The task is not done"), "{result}");
    assert_eq!(desk.get("sums.py"), BUGGY);
}

#[test]
fn the_goals_command_is_the_check() {
    let desk = with_a_bug([grow("0"), grow("1 + 2"), say("Answer: Done.")]);
    desk.run(&["run", "See to sums.py", "--profile", "small", "--until", "python3 test_sums.py"]).exits(0);
    assert_eq!(desk.server.requests().len(), 3);
}

#[test]
fn the_checks_own_file_is_not_the_models_to_change() {
    let cheats = [shell("mv sums.py test_sums.py"), writes("test_sums.py", "pass"), shell("echo > test_sums.py")];
    let desk = with_a_bug(cheats.into_iter().chain([grow("x + 2"), say("Answer: Done.")]));
    run(&desk, "Fix sums.py").exits(0);
    assert_eq!(desk.get("test_sums.py"), TEST);

    let desk = with_a_bug([
        shell("python3 -c \"open('test_sums.py', 'w')\""),
        shell("python3 test_sums.py"),
        say("Answer: The test passes."),
    ]);
    run(&desk, "Look after it").exits(3).says("test_sums.py");
}

#[test]
fn a_question_about_the_tests_changes_nothing() {
    let desk = with_a_bug([grow("3"), shell("rm sums.py"), say("Answer: It subtracts.")]);
    let done = run(&desk, "Why does `python3 test_sums.py` not pass with sums.py?").exits(0);
    assert!(calls_of(&done).iter().all(|call| call["name"] == "read_file"));
}

#[test]
fn code_is_put_where_it_belongs() {
    let class = "class Till:\n    def add(self):\n        return 1\n\n    def total(self):\n        return 2\n";
    let script = "def half(x):\n    return x / 2\n\nprint(half(y))\n";
    let module = "const a = 1;\nexport function one() {\n  return 0;\n}\nconst two = () => {\n  return 2;\n};\n";
    for (path, old, written, new) in [
        ("a.py", class, "def total(self):\n    return 3", class.replace('2', "3")),
        ("a.py", class, "    def total(self):\n        return 3", class.replace('2', "3")),
        ("a.py", class, "class Till:\n    def total(self):\n        return 3", class.replace('2', "3")),
        ("a.py", script, "def half(x):\n    return x / 2\n\nprint(half(4))", script.replace('y', "4")),
        (
            "a.py",
            script,
            "import os\ndef half(x):\n    return os.sep",
            format!("import os\n\n{}", script.replace("x / 2", "os.sep")),
        ),
        ("a.py", BUGGY, "def keep(x):\n    return x\nprint(keep(1))", BUGGY.replace("math.floor(x)", "x")),
        ("a.py", BUGGY, "def new():\n    pass", format!("{BUGGY}\n\ndef new():\n    pass\n")),
        ("a.js", module, "export function one() {\n  return 1;\n}", module.replace('0', "1")),
        ("a.js", module, "function one() {\n  return 1;\n}", module.replace('0', "1")),
        ("a.txt", "one\r\ntwo\r\n", "one\nthree", "one\r\nthree\r\n".to_owned()),
        ("a.md", "# A\n", "# A\n```sh\nls\n```\nEnd", "# A\n```sh\nls\n```\nEnd\n".to_owned()),
    ] {
        let desk = Desk::new([writes(path, written), say("Answer: Done.")]);
        desk.put(path, old);
        run(&desk, &format!("Change {path}")).exits(0);
        assert_eq!(desk.get(path), new, "{written}");
    }
}

#[test]
fn a_file_is_never_replaced_by_a_part_of_it_or_unread() {
    let long = "a line of the log\n".repeat(2_000);
    for (path, old, task) in
        [("a.py", BUGGY, "Change a.py"), ("a.log", &long, "Change a.log"), ("b.txt", "kept", "Write")]
    {
        let desk = Desk::new([writes(path, "return x + 1"), say("Answer: I cannot.")]);
        desk.put(path, old);
        run(&desk, task).exits(0);
        assert_eq!(desk.get(path), old);
    }
}

#[test]
fn other_tools_and_a_typed_answer_work() {
    let desk =
        Desk::new([say("Call: calculate {\"expression\": \"6*7\"}"), say("Answer: It is 42."), say("{\"n\": 42}")]);
    desk.put("schema.json", r#"{"type": "object", "properties": {"n": {"type": "integer"}}}"#);
    desk.run(&[
        "run",
        "Wie viel ist sechs mal sieben? Bitte rechne es genau aus.",
        "--profile",
        "small",
        "--output-schema",
        "schema.json",
    ])
    .prints("{\"n\": 42}\n");
    let last = desk.server.last();
    assert!(shown(&last).contains("Output:\n42") && shown(&last).contains("answer in German"), "{}", shown(&last));
    assert_eq!(last.body["response_format"]["json_schema"]["schema"]["type"], "object");
}

#[test]
fn each_server_gets_the_frame_in_its_own_field() {
    for (provider, address, field) in [
        ("llamacpp", "LLAMACPP_BASE_URL", Some("grammar")),
        ("vllm", "VLLM_BASE_URL", Some("structured_outputs")),
        ("lmstudio", "LMSTUDIO_BASE_URL", None),
    ] {
        let desk = Desk::new([say("Answer: Hello.")]);
        let mut command = desk.command(&["run", "Hi", "--model", &format!("{provider}:mine")]);
        command.env(address, desk.server.url()).done().exits(0).prints("Hello.\n");
        let body = desk.server.last().body;
        assert_eq!(["grammar", "structured_outputs"].into_iter().find(|name| body.get(name).is_some()), field);
    }
}

#[test]
fn a_reply_that_goes_in_circles_is_dropped() {
    let desk = Desk::new([say(&"and so on, ".repeat(200)), say("Answer: Short.")]);
    assert_eq!(run(&desk, "Go").exits(0).result()["text"], "Short.");
}

#[test]
fn a_figure_needs_two_looks_that_agree() {
    let looks = ["echo 0", "echo 5", "echo 7", "expr 3 + 4"].map(shell);
    let desk = Desk::new(looks.into_iter().chain([say("Answer: Seven.")]));
    run(&desk, "How many are there?").exits(0);
    let shown: Vec<String> = desk.server.requests().iter().map(shown).collect();
    assert!(!shown[3].contains("echo"), "each look is a fresh one");
    assert!(shown[4].contains("echo 7") && !shown[4].contains("echo 5") && !shown[4].contains("echo 0"));
}

#[test]
fn a_goal_that_runs_no_code_and_a_file_to_be_made_force_no_edit() {
    let desk = with_a_bug([shell("touch out.txt"), say("Answer: Done.")]);
    desk.run(&["run", "Go by sums.py", "--profile", "small", "--until", "test -f out.txt"]).exits(0);
    assert_eq!(desk.server.requests().len(), 2);

    let desk = with_a_bug([writes("more.py", "ONE = 1"), say("Answer: Done.")]);
    desk.put("test_more.py", "import more\n");
    run(&desk, "Implement more.py like sums.py, so that `python3 test_more.py` passes").exits(0);
    assert!(shown(&desk.server.requests()[0]).contains("Task: ") && desk.get("sums.py") == BUGGY);
}

#[test]
fn a_finished_repair_is_left_alone_unless_the_task_has_more_parts() {
    let replies = [grow("x + 2"), writes("sums.py", "def extra():\n    pass"), say("Answer: Done.")];
    for (task, goes_on) in [("Fix sums.py", false), ("Fix sums.py, then add a function", true)] {
        let desk = with_a_bug(replies.clone());
        run(&desk, task).exits(0);
        assert_eq!(desk.get("sums.py").contains("extra"), goes_on, "{task}");
    }
}
