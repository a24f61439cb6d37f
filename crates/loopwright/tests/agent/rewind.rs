use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use loopwright::journal::Rewound;
use loopwright::testing::{self, Scripted};
use loopwright::{Agent, Event, Journal, Mode, Policy, Tool, tools};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::text_of;

struct Project {
    folder: TempDir,
    home: TempDir,
    model: Scripted,
    agent: Agent,
}

fn bash(command: &str) -> (&'static str, Value) {
    ("bash", json!({"command": command}))
}

impl Project {
    fn new(set_up: &str) -> Self {
        let (folder, home, model) = (TempDir::new().unwrap(), TempDir::new().unwrap(), Scripted::new());
        let path = folder.path().join("a");
        let scribble = Tool::new("scribble", "Could change anything.", move |_: Value| {
            std::future::ready(fs::write(&path, "scribbled").map(|()| "ok").map_err(Into::into))
        });
        let builder = Agent::builder(model.clone())
            .tools(tools::standard())
            .tool(scribble)
            .policy(Policy::new(Mode::Full))
            .snapshots();
        let builder =
            builder.workspace(folder.path()).journal(Journal::open(home.path()).unwrap()).secret("canary-123456");
        let project = Self { agent: builder.build().unwrap(), folder, home, model };
        project.by_hand(set_up);
        project
    }

    fn by_hand(&self, script: &str) {
        let status = std::process::Command::new("bash").args(["-ec", script]).current_dir(self.folder.path()).status();
        assert!(status.unwrap().success());
    }

    /// A task of one step for each call, and one for the answer.
    async fn task<const N: usize>(&self, run: &str, calls: [(&str, Value); N]) {
        calls.into_iter().fold(self.model.clone(), |model, (tool, arguments)| model.call(tool, arguments)).say("Done.");
        assert_eq!(self.agent.conversation(run).send("Go.").await.unwrap().text, "Done.");
    }

    fn rewind(&self, step: u64) -> Rewound {
        self.agent.journal().rewind("c", step).unwrap()
    }

    /// Every path, with its mode and content.
    fn files(&self) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
        everything_in(self.folder.path())
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    fn stores(&self, text: &str) -> bool {
        let stored = ["changes", "snapshots"].map(|name| everything_in(&self.home.path().join(name)));
        stored
            .iter()
            .flat_map(BTreeMap::values)
            .any(|(_, bytes)| bytes.windows(text.len()).any(|window| window == text.as_bytes()))
    }
}

fn everything_in(folder: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()) {
        let metadata = path.symlink_metadata().unwrap();
        let content = match fs::read_link(&path) {
            Ok(target) => target.into_os_string().into_encoded_bytes(),
            Err(_) => fs::read(&path).unwrap_or_default(),
        };
        if metadata.is_dir() {
            found.extend(everything_in(&path));
        }
        found.insert(path, (metadata.permissions().mode(), content));
    }
    found
}

fn conflicts(rewound: &Rewound) -> Vec<String> {
    rewound.conflicts.iter().map(|(path, why)| format!("{}: {why}", path.file_name().unwrap().display())).collect()
}

#[tokio::test]
async fn files_and_conversation_go_back_to_any_step_and_forward_again() {
    let project = Project::new(
        "mkdir -p src/deep empty; echo a > a; echo b > src/deep/b; echo x > tool; chmod 755 tool; ln -s a link",
    );
    let mut states = vec![project.files()];
    for call in [
        ("write_file", json!({"path": "new/folder/c", "content": "c"})),
        ("edit_file", json!({"path": "a", "old": "a", "new": "A"})),
        // macOS takes no name that is not UTF-8.
        bash("rm -r src empty link; chmod 600 tool; echo d > src; ln -s tool link; printf z > $'odd\\xff' || true"),
        bash("rm a; mkdir a; mv tool a/"),
    ] {
        project.task("c", [call]).await;
        states.push(project.files());
    }
    let records = project.agent.journal().records("c").unwrap();
    for (tasks, state) in states.iter().enumerate() {
        let rewound = project.rewind(2 * tasks as u64);
        assert_eq!((&project.files(), conflicts(&rewound), rewound.gaps), (state, vec![], vec![]));
        assert_eq!(project.agent.journal().undo_rewind("c").unwrap().steps, 8);
        assert_eq!((&project.files(), &project.agent.journal().records("c").unwrap()), (&states[4], &records));
    }
    assert!(project.agent.journal().undo_rewind("c").is_err());

    project.rewind(1);
    project.task("c", []).await;
    let request = text_of(&project.model.requests().pop().unwrap());
    assert!(request.contains("new/folder/c") && !request.contains("mv tool"));
    assert_eq!(project.agent.journal().runs().unwrap()[0].steps, 2);
    assert_eq!(project.agent.replay(&project.agent.journal().records("c").unwrap()).divergence, None);
}

#[tokio::test]
async fn what_someone_else_changed_is_kept() {
    let project = Project::new("for name in own between after; do echo old > $name; done");
    project.task("c", [bash("for name in between after; do echo run >> $name; done; mkdir made")]).await;
    project.by_hand("echo user >> own; echo user >> between; echo user > made/note; echo user > fresh");
    project.task("c", [bash("echo run >> between")]).await;
    project.by_hand("echo user >> after");

    assert_eq!(
        conflicts(&project.rewind(0)),
        [
            "after: someone else has changed it too",
            "between: it goes back only to what someone else made of it meanwhile",
            "made: it still holds note"
        ]
    );
    let texts = ["own", "between", "after", "made/note", "fresh"].map(|name| project.read(name));
    assert_eq!(texts, ["old\nuser\n", "old\nrun\nuser\n", "old\nrun\nuser\n", "user\n", "user\n"]);
}

#[tokio::test]
async fn a_folder_that_became_a_link_is_not_written_through() {
    let (project, outside) = (Project::new("mkdir d; echo old > d/f"), TempDir::new().unwrap());
    project.task("c", [bash("rm d/f; chmod 700 d")]).await;
    project.by_hand(&format!("rmdir d; ln -s {} d", outside.path().display()));
    assert_eq!(
        conflicts(&project.rewind(0)),
        ["d: someone else has changed it too", "f: its folder is now a link or a file"]
    );
    assert!(everything_in(outside.path()).is_empty());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn keys_are_never_stored_and_their_loss_is_told_in_that_step() {
    let project = Project::new(
        "git init -q; echo TOKEN=private-1 > .env; echo TOKEN=private-2 > .env.local; echo canary-123456 > key
         echo TOKEN=shared > .env.test; git add .env.test",
    );
    project
        .task("c", [bash("echo >> .env; rm key .env.test; mv .env.local .env.old; echo TOKEN=private-3 > .env.new")])
        .await;
    assert!(text_of(&project.model.requests().pop().unwrap()).contains("[Rewind cannot restore .env, key: "));
    let names: Vec<_> =
        conflicts(&project.rewind(0)).iter().map(|line| line.split(':').next().unwrap().to_owned()).collect();
    assert_eq!(names, [".env", ".env.new", "key"]);
    assert_eq!([".env.local", ".env.test"].map(|name| project.read(name)), ["TOKEN=private-2\n", "TOKEN=shared\n"]);
    assert!(!project.stores("canary") && !project.stores("private-"));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn edits_and_rewinds_keep_extended_attributes() {
    use loopwright::xattr;

    let project = Project::new("echo old | tee edited deleted > untagged");
    let paths = ["edited", "deleted", "untagged"].map(|name| project.folder.path().join(name));
    let tags = xattr::Xattrs::from([(b"user.tag".to_vec(), b"keep".to_vec())]);
    paths.iter().for_each(|path| xattr::replace_all(path, &tags).unwrap());
    let edit = ("edit_file", json!({"path": "edited", "old": "old", "new": "new"}));
    project.task("c", [edit, bash("rm deleted; cp untagged copy; mv copy untagged")]).await;
    assert_eq!(xattr::all(&paths[0]).unwrap(), tags);
    project.rewind(0);
    assert!(paths.iter().all(|path| xattr::all(path).unwrap() == tags) && project.read("edited") == "old\n");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_tool_that_names_no_files_is_scanned_unless_the_workspace_is_huge() {
    let project = Project::new("echo old > a");
    project.task("c", [("scribble", json!({}))]).await;
    let rewound = project.rewind(0);
    assert_eq!((project.read("a"), rewound.uncertain.len()), ("old\n".to_owned(), 1));

    let project = Project::new("for n in $(seq 110); do truncate -s 10M $n; done; echo old | tee a > b");
    project.task("c", [("scribble", json!({})), ("edit_file", json!({"path": "b", "old": "old", "new": "new"}))]).await;
    assert!(project.rewind(0).gaps[0].contains("1 GB"));
    assert_eq!([project.read("a"), project.read("b")], ["scribbled", "old\n"]);
    assert!(everything_in(project.home.path()).values().all(|(_, bytes)| bytes.len() < 5 << 20));
}

#[tokio::test]
async fn a_rewind_can_be_undone_after_the_run_has_gone_on() {
    let project = Project::new("echo first > a");
    project.task("c", [bash("echo second | tee a > b")]).await;
    let before = project.files();
    project.rewind(0);
    project.task("c", [bash("echo third | tee a > c")]).await;
    project.agent.journal().undo_rewind("c").unwrap();
    assert_eq!(project.files(), before);
    let export = TempDir::new().unwrap();
    project.agent.journal().export_files("c", export.path()).unwrap();
    assert_eq!(fs::read_to_string(export.path().join("1/c")).unwrap(), "third\n");
}

#[tokio::test]
async fn a_record_that_is_gone_is_not_taken_for_no_change() {
    let project = Project::new("echo old > a");
    project.task("c", [bash("echo new > a")]).await;
    fs::remove_dir_all(project.home.path().join("changes")).unwrap();
    assert!(project.rewind(0).gaps[0].contains("not in this store"));
}

#[tokio::test]
async fn a_call_that_a_crash_cut_off_is_undone_too() {
    let project = Project::new("echo old > a");
    project.task("trial", [bash("true")]).await;
    let events = project.agent.journal().records("trial").unwrap();
    let before_result = events.iter().position(|record| matches!(record.event, Event::CallFinished { .. })).unwrap();
    testing::crash_after(project.agent.journal(), before_result as u32);
    project.model.clone().calls([bash("echo new > a")]);
    assert!(project.agent.conversation("c").send("Go.").await.is_err() && project.read("a") == "new\n");
    project.rewind(0);
    assert_eq!(project.read("a"), "old\n");
}

#[tokio::test]
async fn reading_takes_no_snapshot_and_deleting_frees_what_no_other_run_needs() {
    let project = Project::new("echo first-content > a");
    project.task("c", [("read_file", json!({"path": "a"})), ("list_files", json!({}))]).await;
    assert!(!project.stores("first-content"));

    project.task("c", [bash("echo second-content > a"), bash("echo third-content > a")]).await;
    let journal = project.agent.journal();
    journal.fork("c", 4, Some("fork")).unwrap();
    project.rewind(4);
    journal.delete("c").unwrap();
    assert!(project.stores("first-content") && !project.stores("third-content"));
    journal.rewind("fork", 0).unwrap();
    assert_eq!(project.read("a"), "first-content\n");
    journal.delete("fork").unwrap();
    assert!(!project.stores("-content"));
}
