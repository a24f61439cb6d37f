//! What a task may cost by default.

use serde_json::json;

use crate::desk::*;
use crate::pty::Pty;
use crate::server::*;

/// Each reply costs a dollar.
const PRICE: [&str; 2] = ["--price", "scripted=1000,0"];

fn counting_to(last: usize) -> Desk {
    let sums = (1..last).map(|number| call("calculate", json!({"expression": number.to_string()})));
    Desk::new(sums.chain([say("Counted.")]))
}

#[test]
fn a_task_is_warned_then_stopped_at_twenty_dollars_and_can_go_on() {
    let desk = counting_to(30);
    desk.command(&["run", "Go", "--id", "one"]).args(PRICE).done().exits(3).says("resume one --max-cost 40.00");
    assert_eq!(desk.server.requests().len(), 20);
    assert_eq!(desk.server.last().said_by("user").concat().matches("This task stops after $2.00 more").count(), 1);
    desk.run(&["resume", "one", "--max-cost", "40"]).exits(0).prints("Counted.\n");
}

#[test]
fn the_chat_asks_whether_to_go_on() {
    let desk = counting_to(30);
    let mut chat = Pty::start(&mut desk.command(&PRICE), 200);
    chat.after("scripted · ", "Go\r").after("Go on for as much again?", "y\r").after("Counted.", "");
    assert_eq!(desk.server.requests().len(), 30);
}

#[test]
fn an_unknown_price_stops_nothing_and_hides_no_known_one() {
    counting_to(150).run(&["run", "Go"]).exits(0).prints("Counted.\n");
    counting_to(150).run(&["run", "Go", "--profile", "small"]).exits(3).says("100 steps");

    let questions: Vec<_> =
        (0..40).map(|number| ("ask_cloud_expert", json!({"question": number.to_string()}))).collect();
    let desk = Desk::at(Server::answering(move |request| match request.body["model"] == "dear" {
        true => say("Advice."),
        false => calls(&questions),
    }));
    desk.run(&["run", "Go", "--expert", "openai-chat:dear", "--price", "dear=1000,0"]).exits(3).says("limit of $20");
    assert!(desk.server.requests().len() <= 41, "{}", desk.server.requests().len());
}

#[test]
fn an_untrusted_project_cannot_raise_the_limit() {
    let desk = counting_to(30);
    desk.put(".loopwright/config.toml", "max_cost = 500");
    desk.command(&["run", "Go"]).args(PRICE).done().exits(3).says("ignored max_cost");
}

#[test]
fn old_results_are_masked_in_batches_only_where_that_is_cheaper() {
    let rewrites = |price: &str| {
        let reads = (0..90).map(|file| call("read_file", json!({"path": format!("{file}.txt")})));
        let desk = Desk::new(reads.chain([say("Read.")]));
        (0..90).for_each(|file| {
            desk.put(&format!("{file}.txt"), format!("{file} is the number of this file\n").repeat(300))
        });
        desk.run(&["run", "Go", "--context-window", "1000000", "--price", price]).exits(0);
        let requests = desk.server.requests();
        requests.windows(2).filter(|pair| !pair[1].messages().starts_with(pair[0].messages())).count()
    };
    assert!((1..10).contains(&rewrites("scripted=3,15,0.3")));
    assert_eq!((rewrites("scripted=3,15,0"), rewrites("scripted=0,0")), (0, 0));
}
