//! An answer belongs to one question.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use loopwright::journal::Calls;
use loopwright::testing::{self, Scripted};
use loopwright::{
    Access, Agent, AgentBuilder, Approval, Call, CallStatus, Decision, Error, Policy, Scope, Status, Tool,
};
use serde_json::json;

use crate::support::*;

fn shop(model: &Scripted, log: &Log) -> AgentBuilder {
    Agent::builder(model.clone()).tool(refund(log))
}

fn paid(log: &Log) -> Vec<String> {
    log.lines().iter().filter_map(|line| Some(line.strip_prefix("credit ")?.to_owned())).collect()
}

#[tokio::test(start_paused = true)]
async fn a_yes_that_comes_twice_pays_once() {
    let (model, log) = (Scripted::new().call("refund", dollars(20)).call("refund", dollars(5000)), Log::default());
    let agent = shop(&model, &log).build().unwrap();
    let yes = Approval::Yes.to(waits_for(agent.conversation("c").send("Refund.").await));

    let [first, second] = [(); 2].map(|()| agent.conversation("c").answer(yes.clone()));
    let next = waits_for(first.await);
    assert_eq!(waits_for(second.await), next);
    assert_eq!(waits_for(agent.conversation("c").answer(yes.clone()).await), next);

    let changed_mind = Approval::No(None).to(yes.call.unwrap());
    for stale in [Approval::Yes.into(), Approval::Yes.to("another"), changed_mind] {
        assert!(matches!(agent.conversation("c").answer(stale).await, Err(Error::Stale(_))));
    }
    assert_eq!(paid(&log), ["20"]);
}

#[tokio::test(start_paused = true)]
async fn a_yes_with_no_name_counts_only_for_what_its_handle_has_shown() {
    let model = Scripted::new().call("refund", dollars(1)).call("refund", dollars(2)).say("Done.");
    let log = Log::default();
    let agent = shop(&model, &log).build().unwrap();
    waits_for(agent.conversation("c").send("Refund.").await);
    let approver = agent.conversation("c");
    waits_for(approver.answer(Approval::Yes).await);
    assert!(matches!(agent.conversation("c").answer(Approval::Yes).await, Err(Error::Stale(_))));
    assert_eq!(approver.answer(Approval::Yes).await.unwrap().text, "Done.");
    assert_eq!(paid(&log), ["1", "2"]);
}

#[tokio::test(start_paused = true)]
async fn a_question_outlasts_new_messages_and_other_questions() {
    let model = Scripted::new().call("refund", dollars(20)).say("Not yet.").call("refund", dollars(900));
    let (model, log) = (model.say("The $20 is paid.").say("The $900 is not."), Log::default());
    let agent = shop(&model, &log).build().unwrap();
    let conversation = agent.conversation("c");
    let small = waits_for(conversation.send("Refund $20.").await);
    assert_eq!(conversation.send("Any news?").await.unwrap().text, "Not yet.");
    let big = waits_for(conversation.send("Make it $900.").await);

    let waiting = agent.journal().waiting().await.unwrap();
    let listed = Vec::from_iter(waiting.iter().map(|it| (&*it.run, &it.call, &it.arguments)));
    assert_eq!(listed, [("c", &small, &dollars(20)), ("c", &big, &dollars(900))]);
    assert!(matches!(conversation.answer(Approval::Yes).await, Err(Error::Stale(_))));

    assert_eq!(conversation.answer(Approval::Yes.to(small)).await.unwrap().text, "The $20 is paid.");
    assert!(news_of(&model.requests()[3]).contains("Paid $20."));
    assert_eq!(conversation.answer(Approval::No(None).to(big)).await.unwrap().text, "The $900 is not.");
    assert_eq!((paid(&log), agent.journal().waiting().await.unwrap()), (vec!["20".to_owned()], vec![]));
    model.requests().iter().for_each(assert_well_formed);
    assert_eq!(agent.replay(&agent.journal().records("c").unwrap()).divergence, None);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_made_again_while_it_waits_is_one_question() {
    let (model, log) =
        (Scripted::new().call("refund", dollars(20)).call("refund", dollars(20)).say("Paid."), Log::default());
    let conversation = shop(&model, &log).build().unwrap().conversation("c");
    let call = waits_for(conversation.send("Refund.").await);
    assert_eq!(waits_for(conversation.send("Well?").await), call);
    assert_eq!(conversation.answer(Approval::Yes.to(call)).await.unwrap().text, "Paid.");
    assert_eq!((paid(&log).len(), conversation.waiting().await.unwrap()), (1, vec![]));
}

#[tokio::test(start_paused = true)]
async fn rules_are_asked_again_and_see_the_approvers_arguments() {
    let (frozen, log) = (Arc::new(AtomicBool::new(false)), Log::default());
    let is_frozen = frozen.clone();
    let rule =
        move |call: &Call, _: &Access| match is_frozen.load(Ordering::Relaxed) || call.arguments["dollars"] == 666 {
            true => Decision::Deny("Frozen.".into()),
            false => Decision::Allow,
        };
    let model = Scripted::new().afterwards(|request| {
        Ok(if step_of(request) == 0 { call("refund", dollars(50)) } else { testing::says(news_of(request)) })
    });
    let agent = shop(&model, &log).rule(rule).build().unwrap();
    let yes = async |run: &str| Approval::Yes.to(waits_for(agent.conversation(run).send("Refund.").await));

    let edit = yes("edited").await.by("ada");
    let wrong = agent.conversation("edited").answer(edit.clone().with_arguments(json!({"dollars": "ten"}))).await;
    assert!(wrong.unwrap_err().to_string().contains("still waits"));
    let told = agent.conversation("edited").answer(edit.with_arguments(dollars(10))).await.unwrap().text;
    assert!(told.starts_with("Paid $10.") && told.contains("approver changed"), "{told}");
    let call = Calls::all(&agent.journal().records("edited").unwrap()).remove(0);
    assert_eq!((call.receipt.clone().unwrap().by.as_deref(), &call.call().arguments), (Some("ada"), &dollars(10)));

    let forbidden = yes("forbidden").await.with_arguments(dollars(666));
    assert_eq!(agent.conversation("forbidden").answer(forbidden).await.unwrap().text, "Frozen.");
    let late = yes("late").await;
    frozen.store(true, Ordering::Relaxed);
    assert_eq!(agent.conversation("late").answer(late).await.unwrap().text, "Frozen.");
    assert_eq!(paid(&log), ["10"]);
}

#[tokio::test(start_paused = true)]
async fn each_question_of_a_sub_agent_has_its_own_name() {
    let (child, log) =
        (Scripted::new().call("refund", dollars(20)).call("refund", dollars(5000)).say("Both."), Log::default());
    let billing = shop(&child, &log).build().unwrap().as_tool("billing", "Bill.");
    let model = Scripted::new().call("billing", json!({"task": "Refund."})).say("Not yet.").say("Done.");
    let conversation = Agent::builder(model).tool(billing).build().unwrap().conversation("c");
    let small = waits_for(conversation.send("Refund.").await);
    assert_eq!(conversation.send("Any news?").await.unwrap().text, "Not yet.");
    let big = waits_for(conversation.answer(Approval::Yes.to(&small)).await);
    assert_eq!(waits_for(conversation.answer(Approval::Yes.to(&small)).await), big);
    assert_eq!(conversation.answer(Approval::No(None).to(big)).await.unwrap().text, "Done.");
    assert_eq!(paid(&log), ["20"]);
}

#[tokio::test(start_paused = true)]
async fn an_approved_refund_is_paid_whole_whenever_its_client_leaves() {
    for millis in [None, Some(0), Some(500)] {
        let (model, log) = (Scripted::new().call("refund", dollars(20)).say("Done."), Log::default());
        let agent = shop(&model, &log).build().unwrap();
        let conversation = agent.conversation("c");
        let task = conversation.answer(Approval::Yes.to(waits_for(conversation.send("Refund.").await)));
        if let Some(millis) = millis {
            tokio::time::sleep(Duration::from_millis(millis)).await;
        }
        drop(task);
        assert_eq!(conversation.join().await.unwrap().status(), Status::Interrupted);
        assert_eq!(log.lines(), ["debit 20", "credit 20"]);
        assert_eq!(testing::results(agent.journal(), "c").unwrap()[0].status, CallStatus::Ok);
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_at_any_event_an_idempotent_call_has_run_under_one_key() {
    for events in 0..8 {
        let log = Log::default();
        let keys = log.clone();
        let pay = Tool::scoped("refund", "Refund.", async move |_: Dollars, scope: Scope| {
            keys.push(scope.idempotency_key());
            Ok("Paid.")
        });
        let model = Scripted::new().call("refund", dollars(20)).afterwards(|_| Ok(testing::says("Done.")));
        let agent = Agent::builder(model).tool(pay.irreversible().idempotent()).build().unwrap();
        let yes = Approval::Yes.to(waits_for(agent.conversation("c").send("Refund.").await));
        testing::crash_after(agent.journal(), events);
        assert!(agent.conversation("c").answer(yes.clone()).await.is_err());
        assert_eq!(agent.conversation("c").answer(yes).await.unwrap().text, "Done.");
        let mut keys = log.lines();
        keys.dedup();
        assert_eq!((keys.len(), testing::results(agent.journal(), "c").unwrap()[0].status), (1, CallStatus::Ok));
    }
}

#[tokio::test(start_paused = true)]
async fn replay_notices_that_an_approval_is_no_longer_asked_for() {
    let (model, log) = (Scripted::new().call("refund", dollars(20)).say("Done."), Log::default());
    let ask = |_: &Call, _: &Access| Decision::Ask("it is money".into());
    let plain = || Tool::new("refund", "Refund.", async |_: Dollars| Ok("Paid."));
    let by_rule = Agent::builder(Scripted::new().call("refund", dollars(20)).say("Done.")).tool(plain()).rule(ask);
    for agent in [shop(&model, &log), by_rule].map(|builder| builder.build().unwrap()) {
        let conversation = agent.conversation("c");
        let _ = conversation.answer(Approval::Yes.to(waits_for(conversation.send("Refund.").await))).await.unwrap();
        let records = agent.journal().records("c").unwrap();
        assert_eq!(agent.replay(&records).divergence, None);
        let allowed = shop(&model, &log).policy(Policy::default().allow("refund".parse().unwrap()));
        for careless in [Agent::builder(model.clone()).tool(plain()), allowed] {
            let divergence = careless.build().unwrap().replay(&records).divergence.unwrap();
            assert!(divergence.difference.contains("refund would now be run with no question"), "{divergence}");
        }
    }
}

/// Takes the question, and never answers it.
struct Away(tokio::sync::mpsc::UnboundedSender<String>);

#[loopwright::async_trait]
impl loopwright::Approver for Away {
    async fn approve(&self, _: &Call, question: &loopwright::Question) -> Approval {
        self.0.send(question.id.clone()).unwrap();
        std::future::pending().await
    }
}

#[tokio::test(start_paused = true)]
async fn a_question_that_is_open_at_an_approver_takes_one_answer_from_elsewhere() {
    let model = Scripted::new().call("refund", dollars(20)).call("refund", dollars(5000)).say("Done.");
    let (log, (sender, mut asked)) = (Log::default(), tokio::sync::mpsc::unbounded_channel());
    let agent = shop(&model, &log).approver(Away(sender)).build().unwrap();
    let (task, journal) = (agent.conversation("c").send("Refund."), agent.journal());

    let first = asked.recv().await.unwrap();
    for _ in 0..2 {
        assert!(journal.pass_answer("c", &Approval::Yes.to(&first).by("ada")).await.unwrap());
    }
    let second = asked.recv().await.unwrap();
    for stale in [Approval::No(None).to(&first), Approval::Yes.to("another")] {
        assert!(matches!(journal.pass_answer("c", &stale).await, Err(Error::Stale(_))));
    }
    assert!(matches!(journal.pass_answer("c", &Approval::Yes.into()).await, Err(Error::Usage(_))));
    assert!(journal.pass_answer("c", &Approval::No(None).to(second)).await.unwrap());

    assert_eq!((&*task.await.unwrap().text, paid(&log)), ("Done.", vec!["20".to_owned()]));
    let calls = Calls::all(&journal.records("c").unwrap());
    assert_eq!(calls[0].receipt.as_ref().unwrap().by.as_deref(), Some("ada"));
    assert_eq!(journal.store().mail(None).await.unwrap(), []);
}
