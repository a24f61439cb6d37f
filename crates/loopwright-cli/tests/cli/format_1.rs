//! A store that an earlier version wrote opens whole. `tests/stores/format-1/README.md` says what it holds.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::desk::*;
use crate::server::*;

const WRITTEN_AT: &str = "/tmp/loopwright-format-1";

/// A desk with a copy of the store and of its workspace, in which every stored path leads to that copy.
pub fn desk(replies: impl IntoIterator<Item = Reply>) -> Desk {
    let root = tempfile::Builder::new().prefix("loopwright-").rand_bytes(8).tempdir_in("/tmp").unwrap();
    let path = root.path().canonicalize().unwrap().to_str().unwrap().to_owned();
    assert_eq!(path.len(), WRITTEN_AT.len(), "a path of another length would damage the databases");
    let desk = Desk::inside(root, Server::playing(replies));
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores/format-1"), Path::new(&path), &path);

    let memory = desk.beside("data/memory").read_dir().unwrap().next().unwrap().unwrap().path();
    let hash = blake3::hash(format!("{path}/work").as_bytes()).to_hex();
    fs::rename(&memory, memory.with_file_name(format!("work-{}", &hash[..16]))).unwrap();
    desk
}

fn copy(from: &Path, to: &Path, root: &str) {
    if from.is_dir() {
        fs::create_dir_all(to).unwrap();
        return from
            .read_dir()
            .unwrap()
            .flatten()
            .for_each(|file| copy(&file.path(), &to.join(file.file_name()), root));
    }
    let mut bytes = fs::read(from).unwrap();
    while let Some(start) = bytes.windows(root.len()).position(|window| window == WRITTEN_AT.as_bytes()) {
        bytes[start..][..root.len()].copy_from_slice(root.as_bytes());
    }
    fs::write(to, bytes).unwrap();
    fs::set_permissions(to, Permissions::from_mode(0o644)).unwrap();
}

/// The chat's id was drawn at random.
fn chat(desk: &Desk) -> String {
    let runs = desk.run(&["list", "--json"]).lines();
    runs.iter().find(|run| run["title"] == "Count").unwrap()["id"].as_str().unwrap().to_owned()
}

#[test]
fn every_run_is_listed_and_shown() {
    let desk = desk([say("Unused.")]);
    let runs = desk.run(&["list", "--json"]).exits(0).lines();
    let statuses: Vec<&str> = runs.iter().map(|run| run["status"].as_str().unwrap()).collect();
    assert_eq!(statuses, ["waiting", "answered", "answered", "answered", "answered", "answered"]);
    for (run, parts) in [
        ("edits", ["✓ edit_file", "rm old.txt", "Edited."]),
        ("fork", ["✓ edit_file", "> Stop here", "Forked."]),
        ("parent", ["✓ delegate", "sub-agent parent", "It is 42."]),
        ("team", ["writer has joined", "sub-agent team", "The team is done."]),
        (&chat(&desk), ["seq 300", "summarised", "Summed up."]),
        ("paused", ["> Write a file", "? ", "waiting"]),
    ] {
        let shown = desk.run(&["show", run]).exits(0).out;
        assert!(parts.iter().all(|part| shown.contains(part)), "{shown}");
        assert!(!desk.run(&["show", run, "--json"]).exits(0).out.contains(WRITTEN_AT));
    }
    let page = |run| desk.run(&["show", run, "--html"]).exits(0).out;
    assert!(page("edits").contains(r#""-one","+two""#) && page("parent").contains("6*7"));
    assert!(page("team").contains("echo team > team.txt"));
    assert!(desk.run(&["memory"]).exits(0).out.starts_with("style.md: Indent with tabs."));
}

#[test]
fn every_run_replays_with_the_prompt_and_tools_that_it_recorded() {
    let desk = desk([say("Unused.")]);
    let journal = loopwright::Journal::open(desk.beside("data")).unwrap();
    let mut runs = journal.runs().unwrap();
    runs.extend(["parent", "team"].map(|run| journal.children(run).unwrap().remove(0)));
    assert_eq!(runs.len(), 8);
    for run in runs {
        let replay = loopwright::Replay::with(&journal.records(&run.id).unwrap(), |_, _| {});
        assert_eq!(
            (replay.divergence, replay.outcome.map(|outcome| outcome.status())),
            (None, run.status),
            "{}",
            run.id
        );
    }
}

#[test]
fn the_waiting_call_is_approved_and_runs() {
    let desk = desk([say("Written.")]);
    desk.run(&["approve", "paused"]).exits(0).prints("Written.\n");
    assert_eq!(desk.get("approved.txt"), "approved\n");
    assert!(desk.server.last().said_by("system")[0].contains("Indent with tabs."));
}

#[test]
fn a_fork_a_team_and_a_compacted_run_go_on() {
    let desk = desk([say("More.")]);
    let sent = |run: &str| {
        desk.run(&["resume", run, "Go on"]).exits(0).prints("More.\n");
        desk.server.last().body["messages"].to_string()
    };
    let (fork, compacted) = (sent("fork"), sent(&chat(&desk)));
    assert!(fork.contains("notes.txt") && fork.contains("Forked.") && !fork.contains("rm old.txt"), "{fork}");
    assert!(compacted.contains("had numbers counted") && !compacted.contains("seq 300"), "{compacted}");
    assert!(sent("team").contains("writer has joined"));
    assert_eq!(desk.server.requests().len(), 3);
}

#[test]
fn snapshots_rewind_and_the_rewind_is_undone() {
    let desk = desk([say("Unused.")]);
    let files = || desk.shell("grep . *");
    let at_the_end = files();
    desk.run(&["rewind", "edits", "--to", "1"]).exits(0);
    assert_eq!(files(), "notes.txt:two\nold.txt:old\nteam.txt:team\n");
    desk.run(&["rewind", "edits", "--undo"]).exits(0);
    assert_eq!(files(), at_the_end);
    desk.run(&["rewind", "edits", "--to", "0"]).exits(0);
    desk.run(&["rewind", "team", "--to", "0"]).exits(0);
    assert_eq!(files(), "notes.txt:one\nold.txt:old\n");
}

#[test]
fn its_team_cannot_be_forked_halfway() {
    let desk = desk([say("Unused.")]);
    desk.run(&["fork", "team", "--at", "1"]).exits(2).says("halfway");
    desk.run(&["fork", "team", "--at", "0"]).exits(0);
}
