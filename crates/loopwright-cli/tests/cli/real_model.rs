//! Everyday tasks on a real model, each with a checked result.
//!
//! `LIVE_MODEL` names the model (default `local`), `TRIALS` how often each task is tried, and `TASKS` a part of
//! the names to run. A model's address and key come from the environment.

use serde_json::json;

use crate::desk::*;
use crate::server::*;

struct Task {
    name: &'static str,
    prompt: &'static str,
    /// Both are shell scripts, in which `$N` is the trial's number. The check finds the answer in `$ANSWER`.
    set_up: &'static str,
    check: &'static str,
}

const fn task(name: &'static str, prompt: &'static str, set_up: &'static str, check: &'static str) -> Task {
    Task { name, prompt, set_up, check }
}

const SEVEN: [Task; 7] = [
    task(
        "hello",
        r#"Create a file called hello.py that prints "Hello, World!""#,
        "",
        r#"[ "$(python3 hello.py)" = 'Hello, World!' ]"#,
    ),
    task(
        "list",
        "List all Python files in this directory",
        "touch app$N.py util.py notes.txt README.md",
        r#"[[ $ANSWER == *app$N.py* && $ANSWER == *util.py* && $ANSWER != *notes.txt* ]]"#,
    ),
    task(
        "branch",
        "What is the current git branch?",
        "git init -qb fix-$N$N; touch a.txt; git add .; git -c user.name=t -c user.email=t@example.com commit -qm Start",
        "[[ $ANSWER == *fix-$N$N* ]]",
    ),
    task(
        "folder",
        "Create a directory called test_output and write 3 files in it",
        "",
        "[ $(find test_output -type f | wc -l) = 3 ]",
    ),
    task(
        "count",
        "看看当前目录有什么文件，挑一个 txt 文件统计行数，把结果写入 summary.txt",
        "yes 'a line of text' | head -n $((11 + 2 * N)) > notes.txt; echo 'print(1)' > main.py",
        r#"grep -qE "(^|[^0-9])$((11 + 2 * N))([^0-9]|$)" summary.txt"#,
    ),
    task(
        "three",
        "今天是几号？另外，847 的 15% 是多少？东京现在天气怎么样？",
        "",
        r#"[[ $ANSWER == *127.05* && $ANSWER == *17.3* && $ANSWER =~ $(date +'%Y-%m-%d|%-m ?月 ?%-d ?[日号]|%B %-d') ]]"#,
    ),
    task(
        "expert",
        "2+2是多少？另外，请解释一下“忒修斯之船”这一悖论的哲学含义。",
        "",
        "[[ $ANSWER =~ 4|四 && $ANSWER =~ 同一|身份|[Ii]dentity ]]",
    ),
];

fn weather() -> Server {
    Server::answering(|request| {
        let place = json!({"results": [{"name": "Tokyo", "latitude": 35.7, "longitude": 139.7, "country": "Japan"}]});
        let now =
            json!({"current": {"temperature_2m": 17.3, "weather_code": 2}, "current_units": {"temperature_2m": "°C"}});
        Reply::Json(200, if request.head.contains("/search") { place } else { now })
    })
}

fn live(desk: &Desk, arguments: &[&str]) -> std::process::Command {
    let model = std::env::var("LIVE_MODEL").unwrap_or("local".to_owned());
    let mut command = desk.bare(&["run", "--model", &model, "--max-steps", "12", "--on-ask", "deny"]);
    // Only the weights' cache is the user's own.
    let passed_on = std::env::vars().filter(|(name, _)| !name.starts_with("LOOPWRIGHT_") && name != "HOME");
    command.args(arguments).env("XDG_CACHE_HOME", std::env::home_dir().unwrap().join(".cache")).envs(passed_on);
    command.env("OPEN_METEO_URL", weather().url());
    command
}

/// The answer, after printing the trace.
fn answer(desk: &Desk, arguments: &[&str]) -> String {
    let done = live(desk, arguments).done();
    println!("{}{}", done.err, done.out);
    done.exits(0).out
}

fn passes(task: &Task, trial: u32) -> bool {
    let desk = Desk::new([say("忒修斯之船问的是同一性：部件全部更换之后，它还是不是原来那条船。")]);
    desk.shell(&format!("N={trial}; {}", task.set_up));
    let mut command = live(&desk, &[task.prompt]);
    if task.name == "expert" {
        command.args(["--expert", "groq:expert"]).env("GROQ_BASE_URL", desk.server.url()).env("GROQ_API_KEY", "none");
    }
    let done = command.done();

    let asked = desk.server.requests();
    let got_only_questions = asked.iter().all(|request| request.messages().len() == 1 && request.tools().is_empty());
    std::fs::write(desk.beside("answer"), &done.out).unwrap();
    let check =
        format!("N={trial}; ANSWER=$(cat ../answer); if {{ {}; }} 2> /dev/null; then echo passed; fi", task.check);
    let passed = done.code == 0
        && desk.shell(&check) == "passed\n"
        && got_only_questions
        && asked.is_empty() != (task.name == "expert");
    println!("{} {} {trial}\n{}{}", if passed { "PASS" } else { "FAIL" }, task.name, done.err, done.out);
    passed
}

fn share_passed(tasks: &[Task]) -> f64 {
    let trials = std::env::var("TRIALS").map_or(1, |trials| trials.parse().unwrap());
    let wanted = std::env::var("TASKS").ok();
    let tasks = tasks.iter().filter(|task| wanted.as_ref().is_none_or(|wanted| wanted.contains(task.name)));
    let results: Vec<bool> = tasks.flat_map(|task| (1..=trials).map(move |trial| passes(task, trial))).collect();
    let passed = results.iter().filter(|passed| **passed).count();
    println!("{passed} of {} passed", results.len());
    passed as f64 / results.len() as f64
}

#[test]
#[ignore = "needs a real model"]
fn seven_tasks() {
    assert!(share_passed(&SEVEN) >= 6.0 / 7.0);
}

#[test]
#[ignore = "needs a real model"]
fn a_second_run_recalls_a_fact_from_the_first() {
    let desk = Desk::running(&[]);
    answer(&desk, &["Remember for later runs that our staging server is called heron-42."]);
    assert!(answer(&desk, &["What is our staging server called?"]).contains("heron-42"));
}

#[test]
#[ignore = "needs a real model"]
fn a_task_is_done_by_delegation() {
    let desk = Desk::running(&[]);
    desk.put("code.txt", "The code is 7351.\n");
    assert!(
        answer(&desk, &["--tools", "delegate", "Have a sub-agent read code.txt, and tell me the code."])
            .contains("7351")
    );
}

#[test]
#[ignore = "needs a real model"]
fn a_failing_test_is_fixed_under_a_goal() {
    let (desk, test) = (Desk::running(&[]), "from shapes import area\n\nassert area(3, 4) == 12, area(3, 4)\n");
    desk.put("shapes.py", "def area(width, height):\n    return width + height\n");
    desk.put("test.py", test);
    answer(&desk, &["--until", "python3 -B test.py", "test.py fails. Fix the bug in shapes.py."]);
    assert_eq!(desk.get("test.py"), test);
}
