//! The main job, in a way that every system can do it. The commands need nothing but Bash itself.

use serde_json::json;

use crate::desk::Desk;
use crate::server::{bash, call, say};

#[test]
fn a_task_changes_files_and_is_rewound_and_deleted() {
    let edit = call("edit_file", json!({"path": "src/a.txt", "old": "old", "new": "new"}));
    let write = call("write_file", json!({"path": "docs/b.txt", "content": "b\n"}));
    let desk = Desk::new([edit, write, bash("echo changed > src/c.txt; echo d > d.txt"), say("Done.")]);
    desk.put("src/a.txt", "old\r\n");
    desk.put("src/c.txt", "c\n");
    desk.run(&["run", "Go", "--id", "job", "--mode", "full"]).exits(0).prints("Done.\n");
    assert_eq!(["src/a.txt", "docs/b.txt", "src/c.txt"].map(|name| desk.get(name)), ["new\r\n", "b\n", "changed\n"]);

    let diff = desk.run(&["diff", "job"]).exits(0).out;
    assert!(diff.contains("+++ b/src/a.txt") && diff.contains("+changed"), "{diff}");
    desk.run(&["rewind", "job", "--to", "0"]).exits(0);
    assert_eq!(["src/a.txt", "src/c.txt"].map(|name| desk.get(name)), ["old\r\n", "c\n"]);
    assert!(!desk.path("docs").exists() && !desk.path("d.txt").exists());

    desk.run(&["delete", "job"]).exits(0);
    for stored in ["data/changes", "data/snapshots"] {
        assert_eq!(desk.beside(stored).read_dir().into_iter().flatten().count(), 0, "{stored}");
    }
}

#[test]
fn a_command_waits_for_its_approval() {
    let desk = Desk::running(&["echo made > out"]);
    // With no sandbox, even the usual mode asks.
    desk.run(&["run", "Go", "--id", "job", "--mode", if cfg!(windows) { "auto" } else { "ask" }]).exits(4);
    assert!(!desk.path("out").exists());
    desk.run(&["approve", "job"]).exits(0).prints("Done.\n");
    assert_eq!(desk.get("out"), "made\n");
}
