//! What 1,000 skills and roles add to a whole run of the command, of one step. `LOOPWRIGHT_BIN` can name another build.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use crate::steps::serve;

const ROUNDS: usize = 21;

pub fn measure() {
    let cases = [(0, 0, "work"), (500, 500, "work"), (1_000, 0, "work"), (0, 1_000, "work"), (500, 500, "home")];
    let roots = cases.map(|(skills, roles, place)| {
        let root = tempfile::tempdir().unwrap();
        ["work", "home"].iter().for_each(|folder| std::fs::create_dir(root.path().join(folder)).unwrap());
        fill(&root.path().join(place).join(".claude"), skills, roles);
        root
    });
    // In turns, so that other work on the machine falls on all alike.
    let mut best = cases.map(|_| (Duration::MAX, 0));
    for _ in 0..ROUNDS {
        roots.iter().zip(&mut best).for_each(|(root, best)| *best = run(root.path()).min(*best));
    }
    for ((skills, roles, place), (time, bytes)) in cases.iter().zip(best) {
        let more = time.saturating_sub(best[0].0);
        println!(
            "skills: {skills} skills and {roles} roles in {place}: {time:.1?}, {more:.1?} more; a request of {bytes} bytes"
        );
    }
}

/// Files of 6 KB, which is usual in public collections.
fn fill(folder: &Path, skills: usize, roles: usize) {
    let put = |path: String, name: String, fields: &str| {
        let purpose = format!("Use it for work on {name}: it plans, checks and reports. ").repeat(4);
        let body = "Read the task, then do the next step with care.\n".repeat(125);
        std::fs::create_dir_all(folder.join(&path).parent().unwrap()).unwrap();
        std::fs::write(folder.join(path), format!("---\nname: {name}\ndescription: {purpose}\n{fields}---\n{body}"))
            .unwrap();
    };
    (0..skills)
        .for_each(|n| put(format!("skills/skill-{n}/SKILL.md"), format!("skill-{n}"), "allowed-tools: Read Grep\n"));
    let fields = "tools: Read, Grep, Glob, Bash(git diff:*)\nmodel: sonnet\n";
    (0..roles).for_each(|n| put(format!("agents/{}/role-{n}.md", n / 50), format!("role-{n}"), fields));
}

/// The time of a run, and the size of its request.
fn run(root: &Path) -> (Duration, usize) {
    let (sizes, sent) = channel();
    let mut command =
        Command::new(std::env::var("LOOPWRIGHT_BIN").unwrap_or(env!("CARGO_BIN_EXE_loopwright").to_owned()));
    command.args(["run", "--model", "openai-chat:scripted", "--profile", "strong", "--context-window", "200000", "Go"]);
    command.current_dir(root.join("work")).stdin(Stdio::null()).env_clear().env("HOME", root.join("home"));
    command.env("OPENAI_BASE_URL", format!("http://{}", serve(0, sizes)));
    let start = Instant::now();
    let output = command.output().unwrap();
    let time = start.elapsed();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    (time, sent.try_iter().max().unwrap())
}
