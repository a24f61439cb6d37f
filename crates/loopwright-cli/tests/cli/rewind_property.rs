//! Two runs, a user, kills and rewinds take turns at random on tracked, ignored and big files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use fastrand::Rng;
use rustix::process::Signal;

use crate::desk::*;
use crate::rewind::obedient;

const RUNS: [&str; 2] = ["a", "b"];
const NAMES: [&str; 7] = ["one", "two", "src/one", "src/two", "data/one", "data/two", "x.db"];

/// The hash of each file's content, by its name.
type Files = BTreeMap<String, String>;

fn files_in(folder: &Path, prefix: &str) -> Files {
    let mut files = Files::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let name = format!("{prefix}{}", entry.file_name().display());
        match name.as_str() {
            ".git" | "node_modules" => {}
            _ if entry.path().is_dir() => files.extend(files_in(&entry.path(), &format!("{name}/"))),
            _ => drop(files.insert(name, blake3::hash(&std::fs::read(entry.path()).unwrap()).to_string())),
        }
    }
    files
}

fn differing(one: &Files, other: &Files) -> BTreeSet<String> {
    one.keys().chain(other.keys()).filter(|name| one.get(*name) != other.get(*name)).cloned().collect()
}

/// A task that has not been rewound.
struct Task {
    steps_before: u64,
    /// Its place in the log.
    turn: usize,
    files_before: Files,
    files_after: Files,
    changed: BTreeSet<String>,
}

struct World {
    desk: Desk,
    random: Rng,
    tasks: [Vec<Task>; 2],
    /// Who did what, and the files that it changed.
    log: Vec<(String, BTreeSet<String>)>,
    /// Every content that a run or a rewind has taken out of the workspace.
    taken: BTreeSet<String>,
}

impl World {
    fn files(&self) -> Files {
        files_in(&self.desk.path(""), "")
    }

    fn command(&mut self) -> String {
        let [name, other] = [(); 2].map(|()| self.random.choice(NAMES).unwrap());
        let [folder, elsewhere] = [(); 2].map(|()| self.random.choice(["src", "data"]).unwrap());
        let text = format!("turn-{}-{}", self.log.len(), self.random.u32(..));
        let command = match self.random.u8(..11) {
            0 | 1 => format!("echo {text} > {name}"),
            2 => format!("echo {text} >> {name}"),
            3 => format!("(echo {text}; head -c 1100000 /dev/zero) > {name}"),
            4 => format!("echo {text} > new; mv new {name}"),
            5 => format!("rm {name}"),
            6 => format!("mv {name} {other}"),
            7 => format!("cp {name} {other}"),
            8 => format!("rm -r {folder}"),
            9 => format!("rm -r {elsewhere}; mv {folder} {elsewhere}"),
            _ => "git clean -fdxq -e node_modules".to_owned(),
        };
        format!("mkdir -p src data; {command}; true")
    }

    /// Does `work`, and gives the files that it changed.
    fn turn(&mut self, what: String, work: impl FnOnce(&Desk)) -> BTreeSet<String> {
        let before = self.files();
        work(&self.desk);
        let changed = differing(&before, &self.files());
        if !what.starts_with("user") {
            self.taken.extend(changed.iter().filter_map(|name| before.get(name).cloned()));
        }
        self.log.push((what, changed.clone()));
        changed
    }

    fn user(&mut self) {
        let (command, before) = (self.command(), self.files());
        let changed =
            self.turn(format!("user: {command}"), |desk| drop(desk.program("bash").args(["-c", &command]).done()));
        // What the user destroys with their own hands, no run has to keep.
        changed.iter().filter_map(|name| before.get(name)).for_each(|content| _ = self.taken.remove(content));
    }

    fn task(&mut self, run: usize, is_killed: bool) {
        let listed = self.desk.run(&["list", "--json"]).lines();
        let steps = listed.iter().find(|info| info["id"] == RUNS[run]).map(|info| info["steps"].as_u64().unwrap());
        let (turn, files_before) = (self.log.len(), self.files());
        let end = if is_killed { format!("touch node_modules/{turn}; sleep 30") } else { "true".to_owned() };
        let command = format!("{}; {}; {end}", self.command(), self.command());
        let changed = self.turn(format!("run {}: {command}", RUNS[run]), |desk| {
            let start: &[&str] = if steps.is_some() { &["resume"] } else { &["run", "--id"] };
            let process =
                desk.command(start).args([RUNS[run], "--mode", ["auto", "full"][run], &command]).spawn().unwrap();
            if is_killed {
                eventually("it sleeps", || desk.path(&format!("node_modules/{turn}")).exists());
                signal(&process, Signal::KILL);
            }
            finish(process).exits(if is_killed { -1 } else { 0 });
        });
        let files_after = self.files();
        self.tasks[run].push(Task { steps_before: steps.unwrap_or(0), turn, files_before, files_after, changed });
    }

    fn rewind(&mut self, run: usize) {
        let (id, first, before) = (RUNS[run], self.random.usize(..self.tasks[run].len()), self.files());
        let (Task { steps_before, turn, .. }, mut said) = (&self.tasks[run][first], String::new());
        let (step, turn, now) = (steps_before.to_string(), *turn, self.log.len());
        let changed = self.turn(format!("rewind {id} to {step}"), |desk| {
            said = desk.run(&["rewind", id, "--to", &step]).exits(0).out
        });

        let (undone, after) = (&self.tasks[run][first..], self.files());
        let context = format!("{said}\n{:#?}", self.log);
        let own: BTreeSet<&String> = undone.iter().flat_map(|task| &task.changed).collect();
        let others = (turn..now).filter(|turn| undone.iter().all(|task| task.turn != *turn)).collect::<Vec<_>>();
        for name in &changed {
            assert!(own.contains(name), "the run had not changed {name}\n{context}");
            let was_there = |files: &Files| files.get(name) == before.get(name);
            let left_by_the_run = undone.iter().any(|task| task.changed.contains(name) && was_there(&task.files_after));
            assert!(
                left_by_the_run || said.contains(&format!("{name} (uncertain)")),
                "{name} was someone else's\n{context}"
            );
        }
        if others.is_empty() {
            assert_eq!(after, undone[0].files_before, "{context}");
        }
        if self.random.u8(..3) == 0 {
            self.turn(format!("undo {id}"), |desk| drop(desk.run(&["rewind", id, "--undo"]).exits(0)));
            assert_eq!(self.files(), before, "{context}");
        } else {
            self.tasks[run].truncate(first);
        }
    }

    fn assert_that_all_is_in_reach(&self) {
        RUNS.iter().for_each(|run| drop(self.desk.run(&["diff", run, "--export", &format!("../export/{run}")])));
        let in_reach: BTreeSet<String> = [self.files(), files_in(&self.desk.beside("export"), "")]
            .into_iter()
            .flat_map(Files::into_values)
            .collect();
        assert!(self.taken.is_subset(&in_reach), "{:?} is lost\n{:#?}", self.taken.difference(&in_reach), self.log);
    }
}

fn play(seed: u64) {
    println!("seed {seed}");
    let (desk, random) = (obedient(), Rng::with_seed(seed));
    desk.shell(
        "git init -q; printf 'data/\\n*.db\\nnode_modules/\\n' > .gitignore; mkdir src data node_modules
         for name in one src/one data/one x.db; do echo $name > $name; done; git add -A; seq 200000 | tee two > data/two; echo >> two",
    );
    let mut world = World { desk, random, tasks: Default::default(), log: Vec::new(), taken: BTreeSet::new() };
    for _ in 0..20 {
        let run = usize::from(world.random.u8(..3) == 0);
        match world.random.u8(..10) {
            0 | 1 => world.user(),
            2..=4 if !world.tasks[run].is_empty() => world.rewind(run),
            kind => world.task(run, kind == 9),
        }
    }
    world.assert_that_all_is_in_reach();
}

/// `SEEDS=0..500` tries more.
#[test]
fn no_content_gets_out_of_reach_and_a_rewind_changes_only_what_its_run_did() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..4".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    (first.parse().unwrap()..end.parse().unwrap()).for_each(play);
}
