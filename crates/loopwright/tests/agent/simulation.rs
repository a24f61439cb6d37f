//! A random model, faulty tools, a fickle user and crashes, all drawn from one seed.
//!
//! `SEEDS=0..1000000` chooses the seeds, and `SEEDS=17..18` repeats a failure.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use loopwright::Answer;
use loopwright::core::{Finish, State};
use loopwright::journal::Questions;
use loopwright::model::{Profile, Reply, Request};
use loopwright::testing::{self, Scripted};
use loopwright::{
    Access, Agent, Approval, Call, CallStatus, Decision, Ending, Error, Event, Failure, FailureKind, Limits, Part,
    Record, Task, Tool, ToolError,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::support::{assert_well_formed, paused_runtime};

const STEP_LIMIT: u64 = 6;

#[derive(Deserialize, JsonSchema)]
struct Job {
    /// Unique to a call, and the seed of what the tool does.
    ticket: u64,
}

#[derive(Default)]
struct World {
    /// How often each ticket's tool began.
    begun: HashMap<u64, u32>,
    running: Vec<&'static str>,
    overlapped: bool,
}

struct Running(Arc<Mutex<World>>, &'static str);

impl Drop for Running {
    fn drop(&mut self) {
        let running = &mut self.0.lock().unwrap().running;
        running.remove(running.iter().position(|name| *name == self.1).unwrap());
    }
}

fn tool(name: &'static str, world: &Arc<Mutex<World>>) -> Tool {
    let world = world.clone();
    Tool::new(name, "A job.", move |Job { ticket }| {
        let running = Running(world.clone(), name);
        let mut world = world.lock().unwrap();
        *world.begun.entry(ticket).or_default() += 1;
        world.overlapped |= world.running.iter().any(|other| name != "look" || *other != "look");
        world.running.push(name);
        async move {
            let (_running, mut rng) = (running, Rng::with_seed(ticket));
            tokio::time::sleep(Duration::from_millis(rng.u64(..3_000))).await;
            match rng.u8(..8) {
                0 => Err(ToolError::new("It failed.")),
                1 => std::panic::resume_unwind(Box::new("It panicked.")),
                2 => Ok("long ".repeat(rng.usize(..900))),
                3 => Ok(String::new()),
                _ => Ok(format!("Job {ticket} is done.")),
            }
        }
    })
}

fn model(name: &str, mut rng: Rng) -> Scripted {
    let window = rng.choice([1_500, 3_000, 100_000]).unwrap();
    let respond = move |request: &Request| {
        let failure = |kind| Err(Failure::new(kind, "It broke."));
        match rng.u8(..32) {
            0 | 1 => failure(FailureKind::Transient),
            2 => {
                failure(rng.choice([FailureKind::Permanent, FailureKind::Unreachable, FailureKind::Overflow]).unwrap())
            }
            3 => Ok(Reply::default()),
            4 => Ok(Reply { finish: Finish::CutOff, ..testing::says("Hal") }),
            5..13 => Ok(testing::says("Done.")),
            _ if request.tools.is_empty() => Ok(testing::says("Notes.")),
            _ => {
                Ok(Reply { parts: (0..rng.u8(1..4)).map(|_| Part::Call(call(&mut rng))).collect(), ..Reply::default() })
            }
        }
    };
    Scripted::new().named(name).with_profile(Profile { window, ..Profile::default() }).afterwards(respond)
}

fn call(rng: &mut Rng) -> Call {
    let name = rng.choice(["look", "look", "look", "change", "change", "risk", "Change", "no such"]).unwrap();
    let ticket = rng.u64(..1 << 50);
    let arguments = match rng.u8(..12) {
        0 => json!("{\"ticket\": 1"),
        1 => json!({"wrong": true}),
        2 => json!(format!("{{ticket: '{ticket}'}}")),
        _ => json!({"ticket": ticket}),
    };
    Call::new(rng.choice(["", "call_0", "call_1"]).unwrap(), name, arguments)
}

/// Lives through one conversation, and checks the rules. `crash` says after how many events each sitting dies.
async fn simulate(seed: u64, mut crash: impl FnMut(&mut Rng) -> Option<u32>) -> Vec<Record> {
    fastrand::seed(seed);
    let (mut rng, world) = (Rng::with_seed(seed), Arc::default());
    let models = [model("first:model", rng.fork()), model("second:model", rng.fork())];
    let ask_first =
        |call: &Call, _: &Access| if call.name == "risk" { Decision::Ask("risk".into()) } else { Decision::Allow };
    let agent = Agent::builder(models[0].clone())
        .fallback(models[1].clone())
        .tools([tool("look", &world).read_only(), tool("change", &world), tool("risk", &world)])
        .rule(ask_first)
        .limits(Limits { steps: STEP_LIMIT, seconds: rng.choice([None, None, Some(6)]).unwrap(), ..Limits::default() })
        .build()
        .unwrap();
    let (conversation, journal) = (agent.conversation("c"), agent.journal());

    let (mut records, mut ending, mut answers) = (Vec::new(), None, Vec::<Answer>::new());
    for sitting in 0.. {
        assert!(sitting < 500, "the run never ends");
        let has_task = records.iter().any(|record: &Record| matches!(record.event, Event::TaskStarted { .. }));
        let waiting = Questions::of(&records).waiting();
        if !answers.is_empty() && rng.u8(..8) == 0 {
            testing::crash_after(journal, u32::MAX);
            let repeated = conversation.answer(rng.choice(&answers).unwrap().clone()).await;
            assert!(matches!(repeated, Ok(_) | Err(Error::Stale(_))), "{repeated:?}");
            (records, ending) = (journal.records("c").unwrap(), None);
            continue;
        }
        let task = match &ending {
            _ if !waiting.is_empty() && rng.u8(..6) > 1 => {
                let approval = if rng.bool() { Approval::Yes } else { Approval::No(None) };
                answers.push(approval.to(&rng.choice(&waiting).unwrap().call));
                conversation.answer(answers[answers.len() - 1].clone())
            }
            None | Some(Ending::Interrupted) if has_task && rng.u8(..8) > 0 => conversation.resume(),
            None | Some(Ending::Waiting { .. } | Ending::Interrupted) => conversation.send("Do the jobs."),
            Some(_) if rng.u8(..4) == 0 || !waiting.is_empty() => conversation.send("Do more."),
            Some(_) => break,
        };
        testing::crash_after(journal, crash(&mut rng).unwrap_or(u32::MAX));
        ending = match sit(task, &mut rng).await {
            Err(Error::Store { .. }) => None,
            outcome => Some(outcome.unwrap().ending),
        };
        // Lets the tools of a dead process be dropped.
        tokio::time::sleep(Duration::from_millis(1)).await;
        let stored = journal.records("c").unwrap_or_default();
        assert!(stored.starts_with(&records), "a recorded event was lost");
        records = stored;
    }

    check_calls(&records, &world.lock().unwrap());
    check_state(&records);
    models.iter().for_each(|model| check_requests(&model.requests()));
    assert_eq!(agent.replay(&records).divergence, None);
    records
}

async fn sit(task: Task, rng: &mut Rng) -> loopwright::Result<loopwright::Outcome> {
    let patience = Duration::from_millis(if rng.u8(..6) == 0 { rng.u64(..5_000) } else { 1 << 30 });
    let (canceller, mut outcome) = (task.canceller(), task.into_future());
    if let Ok(outcome) = tokio::time::timeout(patience, &mut outcome).await {
        return outcome;
    }
    canceller.cancel();
    outcome.await
}

fn check_calls(records: &[Record], world: &World) {
    let (mut calls, mut results, mut started, mut approved) =
        (Vec::new(), HashMap::new(), HashSet::new(), HashSet::new());
    let mut deferred = HashSet::new();
    for record in records {
        match &record.event {
            Event::ModelReplied { parts, .. } => calls.extend(parts.iter().filter_map(Part::as_call)),
            Event::CallStarted { call, .. } => _ = started.insert(call),
            Event::CallApproved { call, .. } => _ = approved.insert(call),
            Event::CallDeferred { call } => _ = deferred.insert(call),
            Event::CallFinished { result, .. } => {
                assert!(results.insert(&result.call, result.status).is_none(), "two results")
            }
            _ => {}
        }
    }
    // A later call that is the same takes over the question of a deferred one.
    calls.retain(|call| results.contains_key(&call.id) || !deferred.contains(&call.id));
    assert!(calls.len() == results.len() && !world.overlapped && world.running.is_empty());
    for call in calls {
        let begun = call.arguments["ticket"].as_u64().and_then(|ticket| world.begun.get(&ticket)).copied().unwrap_or(0);
        assert!(begun <= 1 || call.name == "look", "a side effect happened twice");
        assert!(begun == 0 || started.contains(&call.id), "a call ran before its start was recorded");
        assert!(begun == 0 || call.name != "risk" || approved.contains(&call.id), "a call ran without approval");
        assert!(begun > 0 || results[&call.id] != CallStatus::Ok, "a call that never ran succeeded");
        assert!(begun == 0 || results[&call.id] != CallStatus::Denied, "a denied call ran");
    }
}

/// The state keeps to the limit, stays small, and is the same after a trip through JSON.
fn check_state(records: &[Record]) {
    let (early, late) = records.split_at(records.len() / 2);
    let saved = serde_json::to_string(&State::fold(early)).unwrap();
    assert!(saved.len() < 2_000);
    let mut state: State = serde_json::from_str(&saved).unwrap();
    for record in late {
        state.apply(record);
        assert!(state.task_steps() <= STEP_LIMIT);
    }
    assert_eq!(state, State::fold(records));
}

fn check_requests(requests: &[Request]) {
    requests.iter().for_each(assert_well_formed);
    for [earlier, later] in requests.array_windows() {
        let same_epoch =
            earlier.epoch_start == 0 && later.epoch_start == 0 && !earlier.tools.is_empty() && !later.tools.is_empty();
        // A request that got no reply can still have words added to its last turn.
        let settled = &earlier.messages[..earlier.messages.len() - 1];
        assert!(!same_epoch || later.messages.starts_with(settled), "a request did not only grow");
    }
}

fn for_each_seed(usual: std::ops::Range<u64>, simulate: impl AsyncFn(u64)) {
    let chosen = std::env::var("SEEDS").ok().map(|seeds| {
        let (first, end) = seeds.split_once("..").expect("SEEDS is FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    for seed in chosen.unwrap_or(usual) {
        let lived =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| paused_runtime().block_on(simulate(seed))));
        assert!(lived.is_ok(), "repeat this with SEEDS={seed}..{}", seed + 1);
    }
}

#[test]
fn the_rules_hold_under_random_faults_and_crashes() {
    for_each_seed(0..2_000, async |seed| drop(simulate(seed, |rng| (rng.u8(..3) > 0).then(|| rng.u32(..20))).await));
}

#[test]
fn the_rules_hold_with_a_crash_at_every_event() {
    for_each_seed(0..25, async |seed| {
        for event in 0..simulate(seed, |_| None).await.len() as u32 {
            let mut once = Some(event);
            simulate(seed, |_| once.take()).await;
        }
    });
}

#[test]
fn a_seed_always_gives_the_same_events() {
    for_each_seed(0..50, async |seed| {
        let events = async || {
            simulate(seed, |rng| Some(rng.u32(..30))).await.into_iter().map(|record| record.event).collect::<Vec<_>>()
        };
        assert_eq!(events().await, events().await);
    });
}
