//! `approve` and `deny` name their call.

use serde_json::json;

use crate::desk::*;
use crate::server::*;

fn pay(name: &str) -> Reply {
    call("write_file", json!({"path": name, "content": "paid"}))
}

fn call_of(done: Done) -> String {
    done.exits(4).result()["call"].as_str().unwrap().to_owned()
}

#[test]
fn an_approval_that_is_sent_twice_approves_one_call() {
    let desk = Desk::new([pay("small"), pay("huge"), say("Done.")]);
    let small = call_of(desk.run(&["run", "--json", "--id", "r", "--mode", "ask", "Go"]));
    let [huge, again] =
        [(); 2].map(|()| call_of(desk.run(&["approve", "r", "--json", "--call", &small, "--by", "ada"])));
    assert_eq!(huge, again);
    desk.run(&["approve", "r"]).exits(2).says(&huge);
    desk.run(&["deny", "r", "--call", &small]).exits(2).says("another answer");
    desk.run(&["approve", "r", "--call", "nothing", "--always"]).exits(2).says("does not wait");
    assert!(desk.path("small").exists() && !desk.path("huge").exists());

    let other = json!({"path": "modest", "content": "paid"}).to_string();
    desk.run(&["approve", "r", "--call", &huge, "--arguments", &other]).exits(0);
    assert!(desk.path("modest").exists() && !desk.path("huge").exists());
    assert!(desk.run(&["show", "r"]).out.contains("approved by ada"));
}

#[test]
fn a_call_goes_on_waiting_through_a_new_message() {
    let desk = Desk::new([pay("refund"), say("Not yet."), say("Paid.")]);
    let paused = desk.run(&["run", "--id", "r", "--mode", "ask", "Go"]).exits(4);
    let command = paused.err.split("To go on: loopwright ").nth(1).unwrap().split(',').next().unwrap().to_owned();
    desk.run(&["resume", "r", "Any news?"]).exits(0).says(&command);
    assert_eq!(desk.run(&["list", "--status", "waiting", "--json"]).lines()[0]["id"], "r");
    assert_eq!(desk.run(&command.split(' ').collect::<Vec<_>>()).exits(0).out, "Paid.\n");
    assert_eq!(desk.get("refund"), "paid");
    desk.run(&["replay", "r"]).exits(0);
}
