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

/// These show whether a change helps in general, or only with the seven.
const OTHERS: [Task; 12] = [
    task(
        "port",
        "Which port does the server use?",
        "echo \"port = 81$N$N\" > server.toml; echo Hi > README.md",
        "[[ $ANSWER == *81$N$N* ]]",
    ),
    task("rename", "Rename draft.md to final.md", "echo text > draft.md", "[ ! -e draft.md ] && grep -q text final.md"),
    task(
        "typo",
        "Fix the typo 'recieve' in mail.txt",
        "printf 'Dear all,\\nwe recieve mail.\\n' > mail.txt",
        "grep -q 'we receive mail' mail.txt && grep -q Dear mail.txt",
    ),
    task(
        "sum",
        "What is the sum of the numbers in numbers.txt?",
        "printf '%s\\n' 120 35 $N > numbers.txt",
        "[[ $ANSWER == *$((155 + N))* ]]",
    ),
    task(
        "find",
        "Which file mentions the word banana?",
        "mkdir d; echo apple > d/a.txt; echo banana > d/b$N.txt",
        "[[ $ANSWER == *b$N.txt* ]]",
    ),
    task(
        "bug",
        "add() in calc.py gives wrong results. Fix it.",
        "printf 'def add(a, b):\\n    return a - b\\n' > calc.py",
        "python3 -c 'import calc; assert calc.add(2, 3) == 5'",
    ),
    task(
        "sort",
        "Sort the lines of fruit.txt into a new file sorted.txt",
        "printf 'pear\\napple\\nfig\\n' > fruit.txt",
        r#"[ "$(xargs < sorted.txt)" = 'apple fig pear' ]"#,
    ),
    task(
        "clean",
        "Delete all .tmp files here, and nothing else",
        "touch a.tmp b.tmp keep.txt",
        r#"[ "$(ls)" = keep.txt ]"#,
    ),
    task(
        "log",
        "What was the message of the last commit?",
        "git init -q; git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m \"Add part $N\"",
        r#"[[ $ANSWER == *"Add part $N"* ]]"#,
    ),
    task(
        "copy",
        "把 a.txt 的内容复制到 backup 目录下的 b.txt",
        "echo content-$N > a.txt",
        "grep -q content-$N backup/b.txt",
    ),
    task(
        "two",
        "What is 1234 * 5678, and what weekday is it today?",
        "",
        r#"[[ ${ANSWER//,/} == *7006652* && $ANSWER == *$(date +%A)* ]]"#,
    ),
    task(
        "script",
        "运行 run.py，告诉我它输出了什么",
        "echo \"print(37 * 1$N)\" > run.py",
        "[[ $ANSWER == *$((37 * 1$N))* ]]",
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

fn passes(task: &Task, trial: u32) -> bool {
    let desk = Desk::new([say("忒修斯之船问的是同一性：部件全部更换之后，它还是不是原来那条船。")]);
    desk.shell(&format!("N={trial}; {}", task.set_up));
    let model = std::env::var("LIVE_MODEL").unwrap_or("local".to_owned());
    let mut command = desk.bare(&["run", "--model", &model, "--max-steps", "12", "--on-ask", "deny", task.prompt]);
    // Only the weights' cache is the user's own.
    let passed_on = std::env::vars().filter(|(name, _)| !name.starts_with("LOOPWRIGHT_") && name != "HOME");
    command
        .env("XDG_CACHE_HOME", std::env::home_dir().unwrap().join(".cache"))
        .envs(passed_on)
        .env("OPEN_METEO_URL", weather().url());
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
fn other_tasks() {
    assert!(share_passed(&OTHERS) >= 0.5);
}
