//! What was typed is what is sent.

use std::os::unix::fs::PermissionsExt;

use super::*;

const PIXEL: &[u8] = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

/// Answers with the number of the request.
fn counting() -> Desk {
    let mut count = 0;
    Desk::at(Server::answering(move |_| {
        count += 1;
        say(&format!("Reply {count}."))
    }))
}

/// Types `keys` when no task runs, and gives what the model gets.
#[track_caller]
fn sent(pty: &mut Pty, desk: &Desk, keys: &str) -> String {
    let reply = format!("Reply {}.", desk.server.requests().len() + 1);
    pty.after(READY, "").then(keys).after(&reply, "").then("");
    last_said(desk)
}

fn images_sent(desk: &Desk) -> usize {
    desk.server.last().body.to_string().matches("data:image/gif").count()
}

/// The chat, with a shell script as a program of this name.
pub fn with_program(desk: &Desk, name: &str, script: &str) -> Pty {
    desk.put(&format!("../bin/{name}"), format!("#!/bin/sh\n{script}"));
    std::fs::set_permissions(desk.beside("bin").join(name), PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", desk.beside("bin").display(), std::env::var("PATH").unwrap());
    Pty::start(desk.command(&[]).env("PATH", path).env("EDITOR", "editor --wait"), 80)
}

#[test]
fn a_paste_arrives_as_it_was_and_a_long_one_is_folded() {
    let desk = counting();
    desk.put("a.txt", "private");
    let mut pty = chat(&desk, &[]);
    for text in ["RUN a && \\\n\tb \\\\\n\nc", r"C:\Users\me\", "  indented\n", "e\u{301} 👩‍👩‍👧 \x1b[2J"] {
        assert_eq!(sent(&mut pty, &desk, &(pasted(text) + "\r")), text);
    }
    let long: String = (0..3_000).map(|line| format!("line {line} @a.txt \\\n")).collect();
    pty.after("", &format!("See {}{}\x7f!", pasted(&long), pasted(&long))).after("› See [Pasted 3,000 lines]!", "");
    assert_eq!(sent(&mut pty, &desk, "\r"), format!("See {long}!"));
    assert!(!pty.bytes().contains("line 2999") && !pty.bytes().contains("\x1b[2J"));
}

#[test]
fn a_paste_that_the_terminal_does_not_mark_arrives_whole() {
    let desk = counting();
    let mut pty = chat(&desk, &[]);
    for (line_end, last) in [("\r", "third"), ("\r\n", "fourth"), ("\n", "fifth")] {
        let text = format!("all: \\\n\tcc @none\t-o\n{last}");
        pty.after(READY, &text.replace('\n', line_end)).after(&format!("  {last}"), "");
        assert_eq!(sent(&mut pty, &desk, "\r"), text);
    }
    for line in ["a\tb\tc".to_owned(), "word ".repeat(600)] {
        assert_eq!(sent(&mut pty, &desk, &format!("{line}\r\n")), line);
    }
    assert!(pty.text().contains("[Pasted 3,000 characters]"));
    assert_eq!(sent(&mut pty, &desk, "next\r"), "next");
}

#[test]
fn text_that_only_looks_like_a_command_is_a_message() {
    let desk = counting();
    let mut pty = chat(&desk, &[]);
    for text in
        ["![shot](a.png)\ntouch made", "/* a comment */", "/etc is full", "/etc/none: why?", " /clear", " !touch made"]
    {
        assert_eq!(sent(&mut pty, &desk, &(pasted(text) + "\r")), text);
    }
    assert!(!desk.path("made").exists());
}

#[test]
fn keys_edit_the_draft_and_recall_earlier_messages() {
    let desk = counting();
    let mut pty = Pty::start(desk.command(&[]).env("NO_COLOR", "1"), 24);
    pty.after(READY, "你好🙂e\u{301}").after("你好🙂e", "");
    eventually("the cursor stands after them", || pty.column() == 9);
    assert_eq!(sent(&mut pty, &desk, "\x7f\x1b[D\x7f\r"), "你🙂");
    pty.resize(100);
    for (keys, text) in [
        ("one two three\x17\x01\x19 \x05four\r", "three one two four"),
        ("a.b c\x1bb\x1bb\x1bdx\x0b\x1f\r", "a.x c"),
        ("up\ndown\x1b\rend\x1b[13;2u!\x1b[A\x1b[A\x1b[A?\r", "u?p\ndown\nend\n!"),
        ("dropped\x03kept\r", "kept"),
        ("\x1b[A\x1b[A\r", "dropped"),
        ("mine\x1b[A\x1b[B\r", "mine"),
    ] {
        assert_eq!(sent(&mut pty, &desk, keys), text);
    }
    pty.after("", "joined\\\r").after("› joined\n", "");
    assert_eq!(sent(&mut pty, &desk, "up\r"), "joined\nup");
    assert!(!pty.bytes().contains("\x1b[38;") && !pty.bytes().contains("\x1b[36m"));

    let mut later = chat(&desk, &[]);
    later.after(READY, "\x12END u?\r").after("› u?p", "");
    assert_eq!(sent(&mut later, &desk, "\r"), "u?p\ndown\nend\n!");
}

#[test]
fn the_draft_can_be_written_in_an_editor() {
    let desk = counting();
    let mut pty = with_program(&desk, "editor", r#"printf ', and %s\n' "$1" >> "$2""#);
    pty.after(READY, "this\x07").after("› this, and --wait", "");
    assert_eq!(sent(&mut pty, &desk, "\r"), "this, and --wait");
}

#[test]
fn a_mention_attaches_however_its_name_is_written() {
    let desk = counting();
    desk.put("my notes/a (1).txt", "one\ntwo\nthree\nfour\n");
    desk.put("my notes/deep/b.txt", "");
    desk.put("../user/home.txt", "at home");
    let whole = "one\ntwo\nthree\nfour";
    let cases = [
        (r"@my\ notes/a\ \(1\).txt", whole),
        (r#"see @"my notes/a (1).txt", please"#, whole),
        ("(@'my notes/a (1).txt':2-3)", "two\nthree"),
        ("is @my notes/a (1).txt right?", whole),
        ("@my notes/a (1).txt#L3-L9.", "three\nfour"),
        ("看@~/home.txt:1。好", "at home"),
        ("看@~/home.txt的内容", "at home"),
        ("at @my notes/a (1).txt:2:15: why?", "two"),
        ("@~/home.txt's end", "at home"),
        ("@'my notes/deep/',@~/home.txt", "at home"),
        ("@'my notes/'", "a (1).txt\ndeep/\ndeep/b.txt"),
    ];
    let lines: String = cases.iter().map(|(line, _)| format!("{line}\n")).collect();
    assert!(!desk.command(&[]).fed(lines.as_bytes()).exits(0).out.contains("nothing"));
    for (said, (line, content)) in desk.server.last().said_by("user").into_iter().zip(cases) {
        assert!(said.starts_with(line) && said.ends_with(&format!(">\n{content}\n</attachment>")), "{said}");
    }
    assert_eq!(desk.server.requests().len(), cases.len());
}

#[test]
fn a_mention_that_attaches_nothing_says_why() {
    let desk = counting();
    desk.put("a.txt", "one\n");
    desk.put("b.bin", [0, 159, 0, 1, 2]);
    desk.shell("mkfifo pipe");
    let text = "@gone.txt @a.txt:5-6 @b.bin @pipe me@example.com @ all";
    let mut pty = Pty::start(&mut desk.command(&[]), 160);
    assert_eq!(sent(&mut pty, &desk, &format!("{text}\r")), text);
    assert_shows(&pty, &["@gone.txt attaches nothing", "has only 1 line", "@b.bin attaches nothing", "no plain file"]);
    assert_eq!(pty.text().matches("attaches nothing").count(), 4);
}

#[test]
fn a_name_is_completed_fuzzily() {
    let desk = counting();
    for name in
        ["src/deep/user_service.txt", "src/other.txt", "my docs/read me.txt", "built/user_service.txt", "../user/h.txt"]
    {
        desk.put(name, format!("content of {name}"));
    }
    desk.put(".gitignore", "built\n");
    let mut pty = chat(&desk, &[]);
    pty.after(READY, "@usrserv").after("❯ src/deep/user_service.txt", "");
    assert!(!pty.text().contains("built/"));
    pty.after("", "\r").after("› @src/deep/user_service.txt", "@myd\t\t@built/\t@~/\t");
    let said = sent(&mut pty, &desk, "\r");
    assert!(
        said.starts_with(r#"@src/deep/user_service.txt @"my docs/read me.txt" @built/user_service.txt @~/h.txt "#),
        "{said}"
    );
    assert_eq!(said.matches("content of").count(), 4);

    // Enter takes no name that the menu has not shown.
    assert_eq!(sent(&mut pty, &desk, "ask @othr\r"), "ask @othr");
}

#[test]
fn a_message_in_mid_task_brings_its_files_and_images() {
    let desk = Desk::new([bash(&waiting_for("go")), say("Done.")]);
    desk.put("a.txt", "the notes");
    desk.put("shot 1.gif", PIXEL);
    let mut pty = chat(&desk, &[]);
    pty.after(READY, "Go\r").after("until [", "see @shot\\ 1.gif and @a.txt\r").after("at the next step", "");
    desk.put("go", "");
    pty.after("Done.", "");
    assert!(desk.server.last().body.to_string().contains("the notes") && images_sent(&desk) == 1);
    assert_eq!(desk.server.requests().len(), 2);
}

#[test]
fn an_image_is_dropped_or_pasted() {
    let desk = counting();
    desk.put("../Screen Shot.gif", PIXEL);
    let path = desk.beside("Screen Shot.gif").display().to_string();
    let script = format!("cat '{path}'");
    let mut pty = with_program(&desk, if cfg!(target_os = "macos") { "osascript" } else { "wl-paste" }, &script);
    let drops =
        [path.replace(' ', "\\ ") + " ", format!("'{path}' '{path}'"), format!("file://{}", path.replace(' ', "%20"))];
    pty.after(READY, &drops.map(|dropped| pasted(&dropped)).concat()).after("[Image: Screen Shot.gif]", "\x16");
    pty.after("clipboard]", "");
    sent(&mut pty, &desk, "\r");
    assert_eq!(images_sent(&desk), 5);

    sent(&mut pty, &desk, &format!("'{path}' \r"));
    assert_eq!(images_sent(&desk), 6, "a drop that the terminal does not mark");
}
