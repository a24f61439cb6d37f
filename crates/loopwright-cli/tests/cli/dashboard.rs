use serde_json::json;

use crate::desk::*;
use crate::server::*;

const MARKUP: &str = "</script><img src=x onerror=\"document.title='hacked'\">";

#[test]
fn only_its_own_address_gets_in() {
    let desk = Desk::running(&[]);
    let serving = Serving::start(&mut desk.command(&["dashboard"]));
    let (url, wrong) = (serving.line.as_str(), format!("{}0/runs?count=1", serving.line.trim_end_matches('/')));
    assert!(url.starts_with("http://127.0.0.1:"));
    let tries = [(url, &[][..]), (&wrong, &[]), (url, &["Host: example.com"]), (url, &["Origin: http://example.com"])];
    assert_eq!(tries.map(|(url, headers)| status_of(url, headers)), [200, 403, 403, 403]);
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn in_a_browser_runs_are_found_read_compared_and_approved() {
    let desk = Desk::new([
        call("write_file", json!({"path": "<b>.txt", "content": MARKUP})),
        call("delegate", json!({"task": "Look closer."})),
        say("Looked."),
        say(MARKUP),
        say("Another way."),
        bash("touch approved"),
        say("Went on."),
    ]);
    desk.run(&["run", "--id", "first", &format!("Tidy {MARKUP}")]).exits(0);
    desk.run(&["fork", "first", "--at", "1", "--id", "second", "Try again."]).exits(0);
    desk.run(&["run", "--id", "asks", "--mode", "ask", "Touch it"]).exits(4);
    desk.put("export.html", desk.run(&["show", "first", "--html"]).exits(0).out);
    let serving = Serving::start(&mut desk.command(&["dashboard"]));
    desk.program("python3").args([&script("browse.py"), &serving.line, MARKUP]).done().exits(0);
    assert!(desk.path("approved").exists());
}
