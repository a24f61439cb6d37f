//! `list_files` and `search_files`.

use serde_json::json;

use crate::bench::{Bench, utf16};

/// A result without its notes of what was left out.
fn found(result: String) -> String {
    result.split("\n[Left out").next().unwrap().to_owned()
}

fn project() -> Bench {
    let bench = Bench::new();
    bench.put(".gitignore", "build/\n");
    for name in ["b.py", "a.txt", "src/deep/c.py", "build/d.py", ".git/e.py"] {
        bench.put(name, "first\nneedle\n");
    }
    bench
}

#[tokio::test]
async fn a_listing_is_one_level_deep_unless_it_has_a_glob() {
    let bench = project();
    for (arguments, expected) in [
        (json!({}), ".gitignore\na.txt\nb.py\nsrc/"),
        (json!({"directory": "", "glob": ""}), ".gitignore\na.txt\nb.py\nsrc/"),
        (json!({"path": "src"}), "src/deep/"),
        (json!({"directory": "build"}), "build/d.py"),
        (json!({"glob": "*.py"}), "b.py\nsrc/deep/c.py"),
        (json!({"glob": "./*.py"}), "b.py"),
        (json!({"directory": "src", "glob": "deep/*.py"}), "src/deep/c.py"),
        (json!({"directory": "src", "glob": "src/**/*.py"}), "src/deep/c.py"),
    ] {
        assert_eq!(found(bench.call("list_files", arguments.clone()).await.success()), expected, "{arguments}");
    }
    assert!(bench.call("list_files", json!({"glob": "*.rs"})).await.success().starts_with("No files matching *.rs"));
    assert!(bench.call("list_files", json!({"glob": "[a"})).await.failure().starts_with("Bad glob"));
    assert!(bench.call("list_files", json!({"directory": "srcs"})).await.failure().contains("Did you mean src?"));
}

#[tokio::test]
async fn a_search_is_sorted_and_leaves_out_ignored_and_binary_files() {
    let bench = project();
    bench.put("binary", b"\0needle\n");
    let found = bench.call("search_files", json!({"pattern": "ne+dle"})).await.success();
    assert_eq!(
        found,
        "a.txt:2:needle\nb.py:2:needle\nsrc/deep/c.py:2:needle\n[Left out, as ignored by git: build/. Name one to look in it.]\n[Left out, as binary: binary.]"
    );
    let bad = bench.call("search_files", json!({"pattern": "f("})).await.failure();
    assert!(bad.starts_with("Bad regex: unclosed group"), "{bad}");
}

#[tokio::test]
async fn a_search_sees_through_the_conventions_of_a_file() {
    let bench = Bench::new();
    for bytes in [b"\xEF\xBB\xBFneedle\r\n".to_vec(), utf16("needle\r\n", true), b"needle\n\xE9".to_vec()] {
        bench.put("f", bytes);
        assert_eq!(
            bench.call("search_files", json!({"pattern": "^needle$", "path": "f"})).await.success(),
            "f:1:needle"
        );
    }
}

#[tokio::test]
async fn long_results_are_cut_with_a_note() {
    let bench = Bench::new();
    (0..600).for_each(|number| bench.put(&format!("many/{number}"), "hay"));
    bench.put("minified", format!("{0}needle{0}", "中".repeat(50_000)));
    assert!(bench.call("list_files", json!({"directory": "many"})).await.success().contains("first 500"));
    assert!(bench.call("search_files", json!({"pattern": "hay"})).await.success().contains("first 200"));
    let found = bench.call("search_files", json!({"pattern": "needle"})).await.success();
    assert!(found.len() < 300 && found.contains("中needle中"), "{found}");
}

#[tokio::test]
async fn a_search_takes_a_glob_and_shows_context_or_only_names() {
    let bench = project();
    bench.put("b.py", "needle\n2\n3\n4\nneedle\nneedle\n");
    for (mut arguments, expected) in [
        (json!({"glob": "*.{txt,md}"}), "a.txt:2:needle"),
        (json!({"glob": "!*.py"}), "a.txt:2:needle"),
        (json!({"glob": "src/**"}), "src/deep/c.py:2:needle"),
        (json!({"files_only": true, "context": 3}), "a.txt\nb.py\nsrc/deep/c.py"),
        (
            json!({"glob": "*.py", "context": 1}),
            "b.py:1:needle\nb.py-2-2\n--\nb.py-4-4\nb.py:5:needle\nb.py:6:needle\n--\nsrc/deep/c.py-1-first\nsrc/deep/c.py:2:needle",
        ),
    ] {
        arguments["pattern"] = "needle".into();
        assert_eq!(found(bench.call("search_files", arguments.clone()).await.success()), expected, "{arguments}");
    }
    let none = bench.call("search_files", json!({"pattern": "needle", "glob": "*.go", "context": 2})).await.success();
    assert!(none.starts_with("No matches in files that fit *.go."), "{none}");
}

#[tokio::test]
async fn a_search_that_is_cut_keeps_the_first_files_by_name() {
    let bench = Bench::new();
    let names: Vec<_> = (0..900).map(|number| format!("{:02}/{number:03}", number / 30)).collect();
    names.iter().for_each(|name| bench.put(name, "hay"));
    for _ in 0..3 {
        let found = bench.call("search_files", json!({"pattern": "hay", "files_only": true})).await.success();
        assert_eq!(found.rsplit_once("\n[Only").unwrap().0, names[..200].join("\n"));
    }
    assert!(bench.call("search_files", json!({"pattern": "hay", "context": 1})).await.success().contains("[Only"));
}

#[cfg(unix)]
#[tokio::test]
async fn what_git_tracks_is_seen_although_a_rule_fits_it() {
    let bench = Bench::new();
    bench.put(".gitignore", "*.log\ndist/\nout/*\n");
    bench.put(".venv/.gitignore", "*\n");
    ["a.log", "b.log", "dist/deep/kept", "dist/deep/made", "out/made", ".venv/lib"]
        .iter()
        .for_each(|name| bench.put(name, "needle"));
    let script = "git init -q && git add -f a.log dist/deep/kept";
    assert!(
        std::process::Command::new("sh").args(["-c", script]).current_dir(bench.path("")).status().unwrap().success()
    );
    let search = async |path: &str| {
        bench.call("search_files", json!({"pattern": "needle", "path": path, "files_only": true})).await.success()
    };
    assert_eq!(
        search(".").await,
        "a.log\ndist/deep/kept\n[Left out, as ignored by git: .venv/.gitignore, .venv/lib, b.log, dist/deep/made, out/made. Name one to look in it.]"
    );
    for (folder, all) in [("dist", "dist/deep/kept\ndist/deep/made"), ("out", "out/made"), (".venv", ".venv/lib")] {
        assert_eq!(search(folder).await, all);
    }
}

#[tokio::test]
async fn a_search_says_where_it_could_not_read_the_words() {
    let bench = Bench::new();
    bench.put("gbk.c", b"// \xd3\xc3\xbb\xa7\xc3\xfb\n");
    bench.put("plain.c", "// 密码\n");
    let none = bench.call("search_files", json!({"pattern": "用户名"})).await.success();
    assert!(none.ends_with("[Not UTF-8, so only ASCII can be found in: gbk.c. Use iconv with grep.]"), "{none}");
}
