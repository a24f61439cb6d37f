use loopwright::testing::Scripted;
use loopwright::{Agent, Error, Event, Replay, Tool};
use serde_json::json;

use crate::support::*;

async fn three_steps(log: &Log) -> (Agent, Scripted) {
    let model = Scripted::new().call("send", json!({"text": "one"})).call("send", json!({"text": "two"})).say("Done.");
    let agent = builder(&model, log).system("Be brief.").build().unwrap();
    assert_eq!(agent.conversation("c").send("Go.").await.unwrap().steps, 3);
    (agent, model)
}

#[tokio::test]
async fn an_export_replays_to_the_same_outcome_with_no_model_and_no_effect() {
    let log = Log::default();
    let (agent, model) = three_steps(&log).await;
    let lines: Vec<String> =
        agent.journal().records("c").unwrap().iter().map(|record| json!(record).to_string()).collect();
    let replay = agent.replay(&Replay::read(&(lines.join("\r\n") + "\r\n\r\n")).unwrap());
    assert_eq!((replay.divergence, replay.events), (None, lines.len()));
    assert_eq!(replay.outcome.unwrap(), agent.conversation("c").resume().await.unwrap());
    assert_eq!((log.lines().len(), model.requests().len()), (2, 3));

    assert!(Replay::read(&lines.join("\n")[..900]).unwrap_err().to_string().contains("is not an event of a run"));
    assert!(Replay::read(&lines[1..].join("\n")).is_err());
    assert!(
        Replay::read(&lines[0].replace("\"format\":", "\"format\":9")).unwrap_err().to_string().contains("upgrade")
    );
}

#[tokio::test]
async fn replay_names_the_first_step_whose_request_would_differ() {
    let (agent, model) = three_steps(&Log::default()).await;
    let mut records = agent.journal().records("c").unwrap();
    let divergence = |agent: &Agent, records: &[_]| agent.replay(records).divergence.unwrap().to_string();

    let reworded = builder(&model, &Log::default()).system("Be long.").build().unwrap();
    assert_eq!(divergence(&reworded, &records), "step 1 differs: the request has another system prompt");
    let extra = Tool::new("extra", "More.", async |_: Nothing| Ok(()));
    let extended = builder(&model, &Log::default()).system("Be brief.").tool(extra).build().unwrap();
    assert!(divergence(&extended, &records).contains("extra differs"));

    let last_result = records.iter_mut().rev().find_map(|record| match &mut record.event {
        Event::CallFinished { result, .. } => Some(result),
        _ => None,
    });
    last_result.unwrap().text = "changed".into();
    assert!(divergence(&agent, &records).starts_with("step 3 differs"));
}

#[tokio::test]
async fn a_fork_shares_steps_bills_them_once_and_outlives_its_source() {
    let log = Log::default();
    let (agent, model) = three_steps(&log).await;
    let (journal, source) = (agent.journal(), agent.journal().records("c").unwrap());
    for (step, sees) in [(0, vec![]), (1, vec!["Go.", "one"]), (3, vec!["Go.", "one", "two", "Done."])] {
        let fork = journal.fork("c", step, None).unwrap();
        model.clone().say("Other.");
        let outcome = agent.conversation(&fork).send("Try this.").await.unwrap();
        let request = text_of(&model.requests().pop().unwrap());
        let seen: Vec<&str> =
            ["Go.", "one", "two", "Done."].into_iter().filter(|text| request.contains(&format!("\"{text}"))).collect();
        let listed = journal.runs().unwrap().into_iter().find(|run| run.id == fork).unwrap();
        assert_eq!((seen, listed.steps, listed.tokens), (sees, step + 1, outcome.bill.tokens().total()));
    }
    assert_eq!((journal.records("c").unwrap(), log.lines().len()), (source, 2));
    assert!(journal.fork("c", 4, None).unwrap_err().to_string().contains("choose from 0 to 3"));
    assert!(journal.fork("c", 1, Some("c")).unwrap_err().to_string().contains("already a run"));

    journal.fork("c", 2, Some("kept")).unwrap();
    journal.delete("c").unwrap();
    assert!(matches!(journal.records("c"), Err(Error::NoSuchRun(_))));
    model.clone().say("Went on.");
    assert_eq!(agent.conversation("kept").resume().await.unwrap().text, "Went on.");
    assert_eq!(agent.replay(&journal.records("kept").unwrap()).divergence, None);
}
