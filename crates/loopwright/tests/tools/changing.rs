//! `write_file` and `edit_file`.

use std::fs;
#[cfg(unix)]
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::bench::{Bench, Call, utf16};

fn read(path: &str) -> Call {
    ("read_file", json!({"path": path}))
}

fn write(path: &str, content: &str) -> Call {
    ("write_file", json!({"path": path, "content": content}))
}

fn edit(path: &str, old: &str, new: &str) -> Call {
    ("edit_file", json!({"path": path, "old": old, "new": new}))
}

#[tokio::test]
async fn a_new_file_gets_its_folders_and_exactly_its_content() {
    let bench = Bench::new();
    assert_eq!(bench.last([write("a/b/c.txt", "é\r\n中")]).await.success(), "Wrote a/b/c.txt (2 lines).");
    assert_eq!(bench.get("a/b/c.txt"), "é\r\n中".as_bytes());
    assert_eq!(fs::read_dir(bench.path("a/b")).unwrap().count(), 1);
    assert!(bench.last([write("d/", "")]).await.failure().contains("folder"));
}

#[tokio::test]
async fn a_change_that_breaks_json_says_so_and_no_other_does() {
    let bench = Bench::new();
    for (name, before, new, warns) in [
        ("a.json", "[1]", "1,", true),
        ("A.JSON", "\u{feff}[1]\r\n", "1,", true),
        ("a.json", "[1]", "2", false),
        ("a.json", "[1] // A comment.", "1,", false),
        ("a.txt", "[1]", "1,", false),
    ] {
        for change in [edit(name, "1", new), write(name, &format!("[{new}]"))] {
            bench.put(name, before);
            let report = bench.last([read(name), change]).await.success();
            assert_eq!(report.contains("no longer valid JSON"), warns, "{name}, {before}: {report}");
        }
    }
}

#[cfg(feature = "syntax")]
#[tokio::test]
async fn an_edit_that_breaks_a_file_names_its_language_and_the_line() {
    let bench = Bench::new();
    let python = "def f(a):\n    b = 1\n    return a\n";
    for (name, text, sound, broken, expected) in [
        ("a.py", python, "b = 2; c = 3", "b = (1", "Python"),
        ("a.py", python, "b = [\n  2]", "b = 1\n      c = 2", "Python: wrong indentation near line 3"),
        ("a.py", python, "if a: b = 1", "if a:", "Python: no indented block"),
        ("a.py", python, "print(1)", "print 1", "Python"),
        ("a.js", "let a;\nb = 1;\n", "b = <p>{a}</p>", "b = {1", "JavaScript"),
        ("a.ts", "let a: number;\nb = 1;\n", "b = <string>a", "b = = 1", "TypeScript: a syntax error near line 2"),
        ("a.tsx", "b = 1;\n", "b = <p>{a as string}</p>", "b = <p>", "TypeScript"),
        ("a.rs", "fn f() {\n    let b = 1;\n}\n", "b = 2", "b = (1", "Rust: a missing `)` near line 2"),
        ("a.go", "package a\nvar b = 1", "b = 2", "b = func( {", "Go"),
        ("a.toml", "a = 0\nb = 1\n", "b = 2", "a = 1", "TOML: duplicate key at line 2"),
        ("a.yml", "a: !Ref x\n---\nc: b = 1\n", "[2]", "[1", "YAML"),
    ] {
        bench.put(name, text);
        let report = bench.last([edit(name, "b = 1", sound)]).await.success();
        assert!(!report.contains("valid"), "{report}");
        bench.put(name, text);
        let report = bench.last([edit(name, "b = 1", broken)]).await.success();
        assert!(report.contains(&format!("no longer valid {expected}")), "{report}");
    }
}

#[tokio::test]
async fn an_edit_shows_the_changed_lines_but_not_to_a_small_model() {
    let text = "a\nb\nc\nx\nd\ne\nf\ng\nh\nx\n";
    let all = || ("edit_file", json!({"path": "f", "old": "x", "new": "y\nz", "replace_all": true}));
    let lines = "\n2\tb\n3\tc\n4\ty\n5\tz\n6\td\n7\te\n--\n9\tg\n10\th\n11\ty\n12\tz";
    for (bench, shown) in [(Bench::new(), lines), (Bench::small(), "")] {
        bench.put("f", text);
        assert_eq!(bench.last([all()]).await.success(), format!("Edited f at lines 4, 10.{shown}"));
    }
    let bench = Bench::new();
    bench.put("f", "x\n".repeat(100));
    assert!(bench.last([all()]).await.success().ends_with("40\tz\n[And 160 lines more.]"));
}

#[tokio::test]
async fn line_numbers_that_are_copied_into_a_change_do_not_go_unnoticed() {
    let bench = Bench::new();
    bench.put("f", "one\n\ttwo\n");
    for old in ["1\tone\n2\t\ttwo", "ne\n     2\t\ttwo"] {
        assert!(bench.last([edit("f", old, "1\tuno")]).await.failure().contains("line numbers"));
    }
    assert!(bench.last([read("f"), write("f", "1\tuno\n2\tdos\n")]).await.success().contains("start with numbers"));
    // In a table, the numbers are the file's own.
    assert!(!bench.last([edit("f", "2\tdos", "2\ttwo\n3\tthree")]).await.success().contains("numbers"));
}

#[tokio::test]
async fn edits_and_rewrites_keep_the_conventions_of_a_file() {
    let cases: [(Vec<u8>, Vec<u8>); 5] = [
        (b"\xEF\xBB\xBFa\r\nb\r\n".into(), b"\xEF\xBB\xBFa\r\nx\r\nb\r\n".into()),
        (b"a\r\nb\n".into(), b"a\r\nx\r\nb\n".into()),
        (b"a\rb\r".into(), b"a\rx\rb\r".into()),
        (utf16("a\r\nb\r\n", true), utf16("a\r\nx\r\nb\r\n", true)),
        (utf16("a\nb\n", false), utf16("a\nx\nb\n", false)),
    ];
    let bench = Bench::new();
    for (before, after) in cases {
        for change in [edit("f", "a\nb", "a\nx\nb"), edit("f", "a", "a\r\nx"), write("f", "a\nx\nb\n")] {
            bench.put("f", &before);
            bench.last([read("f"), change.clone()]).await.success();
            assert_eq!(bench.get("f"), after, "{change:?}");
        }
    }
}

#[tokio::test]
async fn bytes_that_are_not_utf8_survive() {
    let bench = Bench::new();
    bench.put("f", b"n=1\n# ol\xE9\n");
    bench.last([edit("f", "n=1", "n=2")]).await.success();
    for lossy in [write("f", "n=3\n# ol\u{fffd}\n"), edit("f", "n=2", "n=é")] {
        assert!(bench.last([read("f"), lossy]).await.failure().contains("not UTF-8"));
    }
    assert_eq!(bench.get("f"), b"n=2\n# ol\xE9\n");

    // In Shift-JIS, the second byte of the long vowel mark is `[`.
    let source = b"int a[1]; // \x83\x66\x81\x5b\x83\x5e\n";
    bench.put("f", source);
    let every = ("edit_file", json!({"path": "f", "old": "[", "new": "(", "replace_all": true}));
    for garbling in [every, write("f", "int a[2]; // データ\n")] {
        assert!(bench.last([read("f"), garbling]).await.failure().contains("iconv"));
    }
    assert_eq!(bench.get("f"), source);
}

#[tokio::test]
async fn a_miss_over_a_look_alike_names_it() {
    let bench = Bench::new();
    for (stored, typed, named) in [
        ("x\nit’s so", "it's so", "Line 2 looks the same, but has ’ (U+2019) in place of ' (U+0027)."),
        ("a\u{a0}b", "a b", "the space U+00A0 in place of the space U+0020"),
        ("a\u{200b}b c", "ab c", "an invisible U+200B"),
        ("a - b", "a – b", "- (U+002D) in place of – (U+2013)"),
        ("a pаss", "a pass", "а (U+0430) in place of a (U+0061)"),
        ("cafe\u{301}", "café", "(U+0065 U+0301) in place of é (U+00E9)"),
    ] {
        bench.put("f", stored);
        let failure = bench.last([edit("f", typed, "new")]).await.failure();
        assert!(failure.contains(named), "{failure}");
        let found = bench.call("search_files", json!({"pattern": typed})).await.success();
        assert!(found.contains(named.split("but has ").last().unwrap()), "{found}");
    }
    bench.put("it’s", "");
    assert!(bench.last([read("it's")]).await.failure().contains("U+2019"));
}

#[tokio::test]
async fn a_name_is_found_however_its_accents_are_stored() {
    let bench = Bench::new();
    bench.put("e\u{301}te\u{301}/cafe\u{301}.txt", "old");
    bench.last([read("été/café.txt"), write("été/café.txt", "new")]).await.success();
    assert_eq!(bench.get("e\u{301}te\u{301}/cafe\u{301}.txt"), b"new");
    assert_eq!(bench.call("list_files", json!({"glob": "café*"})).await.success(), "e\u{301}te\u{301}/cafe\u{301}.txt");
}

#[cfg(unix)]
#[tokio::test]
async fn modes_and_links_stay() {
    let bench = Bench::new();
    for mode in [0o755, 0o600] {
        bench.put("f", "old");
        fs::set_permissions(bench.path("f"), PermissionsExt::from_mode(mode)).unwrap();
        bench.last([edit("f", "old", "new")]).await.success();
        assert_eq!(bench.path("f").metadata().unwrap().permissions().mode() & 0o777, mode);
    }
    symlink("f", bench.path("soft")).unwrap();
    bench.last([edit("soft", "new", "newer")]).await.success();
    assert!(bench.path("soft").is_symlink() && bench.get("f") == b"newer");

    fs::hard_link(bench.path("f"), bench.path("hard")).unwrap();
    bench.last([edit("hard", "newer", "x")]).await.success();
    assert_eq!([bench.get("f"), bench.get("hard")], [b"x"; 2]);
    assert_eq!(fs::read_dir(bench.path("")).unwrap().count(), 3);
}

#[tokio::test]
async fn a_refused_change_leaves_the_old_content_and_no_stray_file() {
    let bench = Bench::new();
    bench.put("f", "old");
    let mut permissions = bench.path("f").metadata().unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(bench.path("f"), permissions).unwrap();
    for change in [edit("f", "old", "new"), write("f", "new")] {
        assert!(bench.last([read("f"), change]).await.failure().contains("read-only"));
    }
    bench.last([write("f/below", "x")]).await.failure();
    bench.call("write_file", json!({"path": "g", "content": "x", "append": true})).await.failure();
    assert_eq!(bench.get("f"), b"old");
    assert_eq!(fs::read_dir(bench.path("")).unwrap().count(), 1);
}

/// A limit on the size of files stands in for a full disk. It binds a whole process, so a copy of the test runs under it.
#[cfg(unix)]
#[tokio::test]
async fn a_write_that_fails_halfway_leaves_the_old_content() {
    if std::env::var_os("LOOPWRIGHT_TEST_LIMITED").is_none() {
        let script = "trap '' XFSZ; ulimit -f 1024; LOOPWRIGHT_TEST_LIMITED=1 exec \"$0\" a_write_that_fails_halfway";
        let copy = std::process::Command::new("bash")
            .args(["-c", script])
            .arg(std::env::current_exe().unwrap())
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&copy.stdout);
        return assert!(report.contains("ok. 1 passed"), "{report}");
    }
    let bench = Bench::new();
    bench.put("alone", "x".repeat(2000));
    bench.put("linked", "x".repeat(2000));
    fs::hard_link(bench.path("linked"), bench.path("twin")).unwrap();
    for name in ["alone", "linked"] {
        let swelling = json!({"path": name, "old": "x", "new": "y".repeat(1000), "replace_all": true});
        assert!(bench.call("edit_file", swelling).await.failure().contains("too large"));
        assert_eq!(bench.get(name), [b'x'; 2000]);
    }
    assert_eq!(fs::read_dir(bench.path("")).unwrap().count(), 3);
}

#[tokio::test]
async fn edits_in_one_reply_land_in_order_under_any_name() {
    let bench = Bench::new();
    bench.put("f", "a\nb\n");
    bench.steps([vec![edit("f", "a", "1"), edit("./f", "b", "2"), edit("f", "1\n2", "1\n2\n3")]]).await;
    assert_eq!(bench.get("f"), b"1\n2\n3\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn agents_that_edit_one_file_at_once_lose_nothing() {
    for other_name in ["f", "hard"] {
        let bench = Bench::new();
        bench.put("f", (0..24).map(|number| format!("<{number}>\n")).collect::<String>());
        if other_name != "f" {
            fs::hard_link(bench.path("f"), bench.path(other_name)).unwrap();
        }
        let agents =
            (0..24).map(|number| bench.last([edit(["f", other_name][number % 2], &format!("<{number}>"), "x")]));
        for outcome in futures::future::join_all(agents).await {
            outcome.success();
        }
        assert_eq!(bench.get("f"), "x\n".repeat(24).as_bytes());
    }
}

#[tokio::test]
async fn content_that_the_model_has_not_seen_is_not_overwritten() {
    let bench = Bench::new();
    bench.put("f", "a\n");
    assert!(bench.last([write("f", "new")]).await.failure().contains("read_file first"));
    let user = || ("bash", json!({"command": "echo b >> f"}));
    assert!(bench.last([read("f"), user(), write("f", "new")]).await.failure().contains("has changed"));
    bench.last([read("f"), user(), edit("f", "a", "c"), write("f", "new")]).await.failure();
    assert_eq!(bench.get("f"), b"c\nb\nb\n");
}

#[tokio::test]
async fn content_that_is_known_or_absent_may_be_overwritten() {
    let bench = Bench::new();
    bench.put("f", "");
    bench.last([write("f", "1\n"), write("f", "2\n"), edit("f", "2", "3"), write("./f", "4\n5\n")]).await.success();
    bench.last([write("f", "4\n5\n")]).await.success();
    let page = ("read_file", json!({"path": "f", "limit": 1}));
    bench.last([page, ("bash", json!({"command": "touch f"})), write("f", "6\n")]).await.success();
    bench.steps([vec![read("f"), write("f", "7\n")]]).await;
    assert_eq!(bench.get("f"), b"7\n");
}

#[tokio::test]
async fn a_redaction_mark_is_not_written_over_a_key() {
    let key = "canary-0123456789abcdef";
    let bench = Bench::new().with(move |agent| agent.secret(key));
    bench.put("f", format!("KEY={key}\n"));
    let shown = bench.last([read("f")]).await.success();
    assert!(bench.last([read("f"), write("f", &format!("{shown}MORE=1\n"))]).await.failure().contains("redaction"));
    assert_eq!(bench.get("f"), format!("KEY={key}\n").as_bytes());
}

#[tokio::test]
async fn an_edit_must_name_one_place_or_ask_for_all() {
    let bench = Bench::new();
    bench.put("f", "x = 1\ndef total(items):\n    return sum(items)\nx = 1\naaa\n");
    assert!(bench.last([edit("f", "x = 1", "x = 2")]).await.failure().contains("lines 1, 4"));
    assert!(bench.last([edit("f", "aa", "b")]).await.failure().contains("more than once"));
    let missed = bench.last([edit("f", "def total(items):\n\treturn sum(items)", "")]).await.failure();
    assert!(missed.ends_with("line 2:\ndef total(items):\n    return sum(items)"), "{missed}");
    let all = json!({"path": "f", "old": "x = 1\n", "new": "", "replace_all": true});
    assert_eq!(bench.call("edit_file", all).await.success().lines().next(), Some("Edited f at lines 1, 4."));
    assert_eq!(bench.get("f"), b"def total(items):\n    return sum(items)\naaa\n");
}

#[cfg(unix)]
#[tokio::test]
async fn links_do_not_lead_out_of_the_workspace() {
    let refuse = |_: &loopwright::Call, _: &loopwright::Question| loopwright::Approval::No(None);
    let bench = Bench::new().with(move |agent| agent.policy(loopwright::Policy::default()).approver(refuse));
    let outside = Bench::new();
    outside.put("a", "private");
    symlink(outside.path(""), bench.path("out")).unwrap();
    symlink(outside.path("new"), bench.path("dangling")).unwrap();
    for call in [read("out/a"), write("out/new", "x"), write("dangling", "x"), edit("out/a", "private", "x")] {
        assert_eq!(bench.last([call]).await.0.status, loopwright::CallStatus::Denied);
    }
    assert!(!outside.path("new").exists() && outside.get("a") == b"private");
    assert!(bench.call("search_files", json!({"pattern": "private"})).await.success().starts_with("No matches"));
    assert_eq!(bench.call("list_files", json!({"glob": "*"})).await.success(), "dangling\nout");
}
