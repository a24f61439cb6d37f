//! Trees and teams that crash at seeded points, and are resumed until they answer.

use loopwright::model::{Reply, Request};
use loopwright::testing::{self, calls, says};
use loopwright::{Agent, Limits, Message, Outcome, Part, Staff, Status};
use proptest::prelude::*;
use serde_json::json;

use crate::support::*;
use crate::teams::teammate_of;

fn through_crashes(agent: &Agent, crashes: &[u32]) -> Outcome {
    paused_runtime().block_on(async {
        for (number, events) in crashes.iter().chain([&u32::MAX]).enumerate() {
            // The first is late enough for the task to be stored.
            testing::crash_after(agent.journal(), events.saturating_add(if number == 0 { 4 } else { 0 }));
            let conversation = agent.conversation("c");
            let ended = if number == 0 { conversation.send("Go.") } else { conversation.resume() }.await;
            if let Some(outcome) = ended.ok().filter(|outcome| outcome.status() == Status::Answered) {
                return outcome;
            }
        }
        panic!("it never answered: {:?}", agent.conversation("c").resume().await)
    })
}

/// The delegations of the last step that were interrupted, once more.
fn unfinished(request: &Request) -> Reply {
    let [.., reply, answer] = &request.messages[..] else { unreachable!() };
    let (Message::Assistant { parts, .. }, Message::User { results, .. }) = (&**reply, &**answer) else {
        unreachable!()
    };
    let failed = parts
        .iter()
        .filter_map(Part::as_call)
        .zip(results)
        .filter(|(_, result)| !["Done.", "sent"].contains(&&*result.text));
    calls(failed.filter(|(call, _)| call.name == "delegate").map(|(call, _)| ("delegate", call.arguments.clone())))
}

fn roomy() -> Limits {
    Limits { steps: 10_000, ..Limits::default() }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: proptest::test_runner::RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_tree_redoes_no_side_effect_and_bills_every_reply(crashes in prop::collection::vec(0..40u32, 0..8)) {
        let model = Slow::new(|request| match (task_of(request), step_of(request)) {
            (task, 0) if task.len() < 5 => calls(["a", "b"].map(|part| ("delegate", json!({"task": format!("{task}{part}")})))),
            (task, 0) => call("send", json!({"text": task})),
            _ => Some(unfinished(request)).filter(|again| !again.parts.is_empty()).unwrap_or(says("Done.")),
        });
        let log = Log::default();
        let agent = Agent::builder(model).tool(Staff::new(log.tools(), []).delegate()).limits(roomy()).build().unwrap();
        let outcome = through_crashes(&agent, &crashes);

        let mut runs = vec![outcome.run.clone()];
        let (mut tokens, mut count, mut sent) = (0, 0, log.lines());
        while let Some(run) = runs.pop() {
            runs.extend(agent.journal().children(&run).unwrap().into_iter().map(|child| child.id));
            let records = agent.journal().records(&run).unwrap();
            let replies: Vec<_> = records.iter().filter(|record| matches!(record.event, loopwright::Event::ModelReplied { .. })).collect();
                        tokens += replies.iter().map(|record| record.event.charges()[0].tokens.total()).sum::<u64>();
            count += 1;
        }
        sent.sort();
        prop_assert_eq!(sent, ["Go.aa", "Go.ab", "Go.ba", "Go.bb"]);
        prop_assert_eq!((count, outcome.bill.tokens().total()), (7, tokens));
    }

    #[test]
    fn a_team_does_each_task_once_and_in_order(
        earlier in prop::collection::vec(any::<prop::sample::Index>(), 11),
        crashes in prop::collection::vec(0..50u32, 0..8),
    ) {
        let before: Vec<usize> = earlier.iter().enumerate().map(|(task, index)| index.index(task + 1)).collect();
        let later = before.iter().enumerate().map(|(task, before)| json!({"id": (task + 1).to_string(), "text": "Do it.", "after": [before.to_string()]}));
        let tasks: Vec<_> = later.chain([json!({"id": "0", "text": "Do it."})]).collect();
        let model = Slow::new(move |request| match (teammate_of(request), news_of(request).split_once("Your task (")) {
            (None, _) if step_of(request) == 0 => {
                let starts = ["a", "b", "c"].map(|name| ("start_teammate", json!({"name": name})));
                calls(starts.into_iter().chain([("add_tasks", json!({"tasks": tasks}))]))
            }
            (Some(_), Some((_, task))) => call("send", json!({"text": task.split_once(')').unwrap().0})),
            _ => says("Done."),
        });
        let log = Log::default();
        let agent = Agent::builder(model).team(Staff::new(log.tools(), [])).limits(roomy()).build().unwrap();
        let _ = through_crashes(&agent, &crashes);

        let done = log.lines();
        let place = |task: usize| done.iter().position(|id| *id == task.to_string());
        prop_assert_eq!(done.len(), 12, "{:?}", done);
        prop_assert!(before.iter().enumerate().all(|(task, before)| place(*before).is_some() && place(*before) < place(task + 1)), "{:?}", done);
    }
}
