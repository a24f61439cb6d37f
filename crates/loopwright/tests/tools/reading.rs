//! `read_file`.

use std::io::Write;

use serde_json::{Value, json};

use crate::bench::{Bench, Outcome, utf16};

async fn read(bench: &Bench, path: &str) -> Outcome {
    bench.call("read_file", json!({"path": path})).await
}

/// Reads the file `f` by doing what each page's note says.
async fn read_in_pages(bench: &Bench) -> String {
    let (mut whole, mut arguments) = (String::new(), json!({"path": "f"}));
    loop {
        let page = bench.call("read_file", arguments).await.success();
        let Some((text, note)) = page.rsplit_once("\n[Line") else { return whole + &page };
        arguments = json!({"path": "f"});
        for (name, value) in note.trim_end_matches(".]").split(' ').filter_map(|word| word.split_once('=')) {
            arguments[name] = value.parse::<Value>().unwrap();
        }
        whole += text;
        whole += if arguments.get("column").is_some() { "" } else { "\n" };
    }
}

#[tokio::test]
async fn a_file_that_fits_comes_back_as_it_is() {
    let (bench, text) = (Bench::small(), "a line\n".repeat(6000));
    bench.put("f", &text);
    assert_eq!(read(&bench, "f").await.success(), text);
}

#[tokio::test]
async fn offset_and_limit_count_lines() {
    let bench = Bench::small();
    bench.put("f", "a\nb\nc\nd");
    let page =
        async |offset, limit| bench.call("read_file", json!({"path": "f", "offset": offset, "limit": limit})).await;
    assert_eq!(page(2, 2).await.success(), "b\nc\n[Lines 2-3 of 4. For more, call read_file with offset=4.]");
    assert_eq!(page(4, u64::MAX).await.success(), "d");
    assert!(page(u64::MAX, 1).await.failure().contains("has 4 lines"));
}

#[tokio::test]
async fn the_notes_lead_through_a_whole_file_even_within_a_huge_line() {
    let bench = Bench::small();
    let lines: String = (0..20_000).map(|number| format!("{number}\n")).collect();
    let text = format!("{lines}a{}\nlast\n", "中".repeat(50_000));
    bench.put("f", &text);
    assert!(read_in_pages(&bench).await == text);
}

#[tokio::test]
async fn one_line_of_300_megabytes_is_read_a_page_at_a_time() {
    let bench = Bench::small();
    let mut file = std::fs::File::create(bench.path("f")).unwrap();
    file.write_all(&[b'x'; 200_000]).unwrap();
    file.set_len(300 << 20).unwrap();
    let page = read(&bench, "f").await.success();
    assert!(page.starts_with("xxx") && page.contains("offset=1 and column="));
}

#[tokio::test]
async fn text_is_read_however_it_was_saved() {
    let bench = Bench::small();
    for bytes in [b"\xEF\xBB\xBFa\nb\n".to_vec(), b"a\rb\r".to_vec(), utf16("a\nb\n", true), utf16("a\nb\n", false)] {
        bench.put("f", bytes);
        assert_eq!(read(&bench, "f").await.success(), "a\nb\n");
    }
    bench.put("f", b"ol\xE9\n");
    assert!(read(&bench, "f").await.success().starts_with("ol\u{fffd}\n[The file is not UTF-8"));
    bench.put("f", "");
    assert_eq!(read(&bench, "f").await.success(), "[The file is empty.]");
}

#[cfg(unix)]
#[tokio::test]
async fn what_is_not_a_text_file_is_refused_with_advice() {
    let bench = Bench::small();
    bench.put("src/image.png", b"\x89PNG\0\0");
    assert!(std::process::Command::new("mkfifo").arg(bench.path("pipe")).status().unwrap().success());
    assert!(read(&bench, "src/image.png").await.failure().contains("binary"));
    assert!(read(&bench, "src").await.failure().contains("list_files"));
    for (tool, arguments) in [
        ("read_file", json!({"path": "pipe"})),
        ("write_file", json!({"path": "pipe", "content": "x"})),
        ("search_files", json!({"path": "pipe", "pattern": "x"})),
    ] {
        assert!(bench.call(tool, arguments).await.failure().contains("ordinary file"));
    }
}

#[tokio::test]
async fn a_missing_file_names_near_ones_or_what_the_folder_holds() {
    let bench = Bench::small();
    bench.put("src/main.py", "");
    assert_eq!(read(&bench, "mian.py").await.failure(), "mian.py does not exist. Did you mean src/main.py?");
    assert!(read(&bench, "src/x/notes.txt").await.failure().ends_with("The folder `src` holds src/main.py."));
}

#[tokio::test]
async fn pages_fit_a_small_window() {
    let bench = Bench::small().with(|agent| agent.context_window(4096).max_output_tokens(256));
    let text = "a line of text\n".repeat(1000) + &"é".repeat(8000);
    bench.put("f", &text);
    assert!(read(&bench, "f").await.success().len() < 10_000);
    assert!(read_in_pages(&bench).await == text);
}

#[tokio::test]
async fn numbered_pages_fit_their_room_and_miss_no_line() {
    let bench = Bench::new();
    bench.put("f", "a\r\n\n\tb");
    assert_eq!(read(&bench, "f").await.success(), "1\ta\r\n2\t\n3\t\tb");
    bench.put("f", "x\n".repeat(20_000));
    assert!(read_in_pages(&bench).await == (1..=20_000).map(|number| format!("{number}\tx\n")).collect::<String>());
}

#[tokio::test]
async fn a_key_of_several_lines_is_redacted_and_shifts_no_number() {
    let key = "first half of it\nsecond half of it";
    let bench = Bench::new()
        .with(move |agent| agent.tool(loopwright::tools::ask_cloud_expert(loopwright::model::Absent).secret(key)));
    bench.put("f", format!("a\n{key}\nb\n"));
    assert_eq!(read(&bench, "f").await.success(), "1\ta\n2\t[redacted key]\n4\tb\n");
}
