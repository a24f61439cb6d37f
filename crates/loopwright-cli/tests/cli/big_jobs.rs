use serde_json::{Value, json};

use crate::desk::*;
use crate::server::*;

fn background(command: &str) -> Reply {
    call("bash", json!({"command": command, "background": true}))
}

fn news(request: &Request) -> &str {
    request.messages().last().unwrap()["content"].as_str().unwrap()
}

fn teammate(request: &Request) -> Option<&str> {
    request.said_by("system")[0].split_once(", a teammate")?.0.rsplit(' ').next()
}

#[test]
fn a_job_can_be_read_and_stopped_and_its_end_comes_through_the_inbox() {
    let desk = Desk::new([
        background("echo ready; touch one; sleep 600"),
        background("until [ -e go ]; do sleep 0.05; done; echo last words; exit 7"),
        bash("until [ -e one ]; do sleep 0.05; done; touch go; sleep 1"),
        call("job", json!({"id": 1, "wait_seconds": 0})),
        call("job", json!({"id": 1, "stop": true})),
        call("job", json!({"id": 9})),
        say("Done."),
    ]);
    let results = desk.results(&[]);
    assert_eq!(results[3], "Job 1: still running\noutput:\nready");
    assert!(!results[4].contains("still running") && results[5].contains("no job 9"), "{results:?}");
    let said = desk.server.last().said_by("user").concat();
    assert!(said.contains("exit code 7\nlast words") && said.matches(") ended").count() == 1, "{said}");
}

#[test]
fn later_commands_reach_a_jobs_server_which_ends_with_the_run() {
    let mark = format!("mark-{}", std::process::id());
    let serve = format!(
        "python3 -c 'import socket; s = socket.create_server((\"127.0.0.1\", 0)); open(\"port\", \"w\").write(str(s.getsockname()[1])); c = s.accept()[0]; c.send(b\"hello\\n\"); s.accept()' {mark}"
    );
    let desk = Desk::new([
        background(&serve),
        bash("until [ -s port ]; do sleep 0.05; done; head -1 < /dev/tcp/127.0.0.1/$(cat port)"),
        say("Done."),
        say("Done."),
    ]);
    assert!(desk.results(&[])[1].contains("hello"));
    eventually("the job is gone", || !is_running(&mark));
}

#[test]
fn a_goal_holds_the_answer_back_until_its_check_passes() {
    let desk = Desk::new([say("Done."), bash("echo 2 > value"), say("Done now.")]);
    let check = "touch ../outside; grep -q 2 value || { echo wrong value; exit 1; }";
    let result = desk.run(&["run", "--json", "--until", check, "Go"]).exits(0).result();
    assert_eq!((&result["text"], &result["changed_files"]), (&json!("Done now."), &json!(["value"])));
    assert!(news(&desk.server.requests()[1]).contains("wrong value") && !desk.beside("outside").exists());

    desk.run(&["run", "--until", "false", "Go"]).exits(3).says("still fails");
    desk.run(&["run", "--until", "sleep 600", "--until-timeout", "1", "--max-steps", "1", "Go"]).exits(3);
}

#[test]
fn a_role_file_sets_a_childs_prompt_model_and_tools() {
    let desk = Desk::new([call("delegate", json!({"task": "Look.", "agent": "critic"})), say("Flawed."), say("Done.")]);
    desk.put(".claude/agents/critic.md", "---\r\nname: critic\r\ndescription: Finds flaws\r\ntools: Read, Grep\r\nmodel: openai-chat:other\r\n---\r\nBe harsh.\r\n");
    desk.run(&["run", "Go"]).exits(0).says("critic-1");
    let child = &desk.server.requests()[1];
    assert!(child.said_by("system")[0].contains("Be harsh.") && child.body["model"] == "other", "{}", child.body);
    assert_eq!(
        (child.tools().len(), child.said_by("user"), desk.server.results()),
        (2, vec!["Look."], vec!["Flawed.".into()])
    );
    assert!(!desk.server.last().tools().contains(&"start_teammate"));
}

/// A lead that starts these teammates and adds these tasks. The text of a task is the command that does it.
fn team(teammates: Vec<Value>, tasks: Vec<Value>) -> Desk {
    let starts = teammates.into_iter().map(|teammate| ("start_teammate", teammate));
    let first = calls(&starts.chain([("add_tasks", json!({"tasks": tasks}))]).collect::<Vec<_>>());
    Desk::at(Server::answering(move |request| {
        let task = request.said_by("user").into_iter().rev().find_map(|said| said.split_once("): ")?.1.lines().next());
        match (teammate(request), request.messages().len()) {
            (None, 2) => first.clone(),
            (Some(_), _) if news(request).starts_with("Your task") => bash(task.unwrap()),
            // After a kill it looks before it tries again.
            (Some(_), _) if !news(request).contains("exit code 0") => {
                bash(&format!("grep -qx {} log || {}", task.unwrap().split(' ').nth(1).unwrap(), task.unwrap()))
            }
            _ => say("Done."),
        }
    }))
}

#[test]
fn a_team_of_eight_clears_two_hundred_tasks_through_twenty_kills() {
    let mut random = fastrand::Rng::with_seed(6);
    let before: Vec<Vec<usize>> =
        (0..200).map(|task| (0..task.min(2)).map(|_| random.usize(..task)).collect()).collect();
    let tasks = before.iter().enumerate().map(|(task, before)| {
        json!({"id": task.to_string(), "text": format!("echo {task} >> log"), "after": before.iter().map(usize::to_string).collect::<Vec<_>>()})
    });
    let desk = team((0..8).map(|number| json!({"name": format!("m{number}")})).collect(), tasks.collect());
    desk.put("log", "");
    let mut arguments = vec!["run", "--id", "r", "--team", "--max-steps", "5000", "Go"];
    for kill in 1..=20 {
        let mut child = desk.command(&arguments).stderr(std::process::Stdio::null()).spawn().unwrap();
        let so_far = desk.get("log").lines().count();
        eventually("more tasks are done", || desk.get("log").lines().count() > so_far.max(kill * 4));
        child.kill().and_then(|()| child.wait()).unwrap();
        arguments = vec!["resume", "r"];
    }
    desk.run(&arguments).exits(0);
    let done: Vec<usize> = desk.get("log").lines().map(|line| line.parse().unwrap()).collect();
    let place = |task: &usize| done.iter().position(|done| done == task).unwrap();
    assert_eq!(done.len(), 200);
    assert!(before.iter().enumerate().all(|(task, before)| before.iter().all(|before| place(before) < place(&task))));
}

#[test]
fn work_in_a_worktree_is_merged_or_kept() {
    let teammates = ["a", "b"].map(|name| json!({"name": name, "worktree": true}));
    let tasks =
        ["a", "b"].map(|name| json!({"id": name, "owner": name, "text": format!("echo {name} > shared; sleep 1")}));
    let desk = team(teammates.into(), tasks.into());
    desk.shell(
        "git init -q; echo 0 > shared; git add .; git -c user.name=t -c user.email=t@example.com commit -qm Start",
    );
    desk.results(&["--team"]);
    let kept = desk.shell("git show $(git branch --list 'loopwright/*' --format '%(refname)'):shared");
    let mut both = [desk.get("shared"), kept];
    both.sort();
    assert_eq!((both, desk.shell("git status --short")), (["a\n".to_owned(), "b\n".to_owned()], String::new()));
    assert!(desk.server.last().said_by("user").concat().contains("could not be merged"));
}

fn one_task_in_a_worktree() -> Desk {
    let desk =
        team(vec![json!({"name": "a", "worktree": true})], vec![json!({"id": "1", "text": "echo new > shared"})]);
    desk.shell(
        "git init -q; echo old > shared; git add .; git -c user.name=t -c user.email=t@example.com commit -qm Start",
    );
    desk
}

#[test]
fn a_merge_is_asked_about_with_its_diff_and_takes_none_of_the_teams_steps() {
    for (answer, content) in [("approve", "new\n"), ("deny", "old\n")] {
        let desk = one_task_in_a_worktree();
        let options = ["--team", "--mode", "ask", "--allow", "bash", "--max-steps", "6"];
        desk.command(&["run", "--id", "r", "Go"]).args(options).done().exits(4).says("a merge of").says("+new");
        assert_eq!(desk.get("shared"), "old\n");
        desk.run(&[answer, "r"]).exits(0);
        assert_eq!(desk.get("shared"), content);
    }
}

#[test]
fn a_deny_rule_holds_against_a_merge() {
    let desk = one_task_in_a_worktree();
    desk.results(&["--team", "--deny", &format!("write_file({})", desk.path("shared").display())]);
    assert_eq!(desk.get("shared"), "old\n");
    assert!(desk.server.last().said_by("user").concat().contains("rule denies this"));
}

#[test]
fn a_merge_is_rewound_like_any_other_change() {
    let desk = one_task_in_a_worktree();
    desk.results(&["--team", "--id", "r"]);
    assert_eq!(desk.get("shared"), "new\n");
    desk.run(&["rewind", "r", "--to", "0"]).exits(0);
    assert_eq!(desk.shell("cat shared; git log --format=%s; git status --short"), "old\nStart\n");
}

#[test]
fn a_worktree_says_what_it_lacks_merges_where_it_came_from_and_keeps_ignored_output() {
    let work = "echo new > shared; echo figures > report.out; until git show-ref -q go; do sleep 0.02; done";
    let desk = team(vec![json!({"name": "a", "worktree": true})], vec![json!({"id": "1", "text": work})]);
    desk.shell(
        "git init -qb feature; echo old > shared; echo '*.out' > .gitignore; git add .; touch draft
         git -c user.name=t -c user.email=t@example.com commit -qm Start",
    );
    let run = desk.command(&["run", "--team", "--id", "r", "Go"]).spawn().unwrap();
    eventually("the teammate works", || desk.server.requests().iter().any(|request| teammate(request).is_some()));
    desk.shell("git checkout -qb release; git tag go");
    finish(run).exits(0);
    assert_eq!(desk.shell("cat shared; git show release:shared feature:shared"), "old\nold\nnew\n");
    assert!(desk.server.results()[0].contains("draft") && news(&desk.server.last()).contains("report.out"));
    assert_eq!(desk.shell("cat ../data/worktrees/*/report.out"), "figures\n");
    desk.run(&["delete", "r"]).exits(0);
    assert_eq!(desk.shell("ls ../data/worktrees; git worktree list | wc -l").trim(), "1");
}
