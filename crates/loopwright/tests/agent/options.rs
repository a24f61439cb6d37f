//! What differs from one task or conversation to the next: options, the context, and the agent in charge.

use std::sync::Arc;

use loopwright::model::ToolChoice;
use loopwright::testing::{Scripted, says};
use loopwright::{
    Agent, Approval, Call, Cause, ContextTool, Decision, Ending, Event, FailureKind, Limit, Limits, Options, Outcome,
    RunLimits, Tool,
};
use serde_json::json;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn options_hold_for_one_task_even_across_a_pause() {
    let (model, other) =
        (Scripted::new().call("refund", dollars(1)).say("Paid.").say("Plain."), Scripted::new().say("Other."));
    let agent = Agent::builder(model.clone()).system("Be kind.").tool(refund(&Log::default())).build().unwrap();
    let options = Options::new()
        .temperature(0.25)
        .tool_choice(ToolChoice::Tool("refund".into()))
        .header("x-api-key", "a-tenants-own-key")
        .extra_body("user", "u1")
        .instructions("Speak French.")
        .limits(Limits { steps: 7, ..Limits::default() });
    let call = waits_for(agent.conversation("c").with(options).send("Refund.").await);
    assert_eq!(agent.conversation("c").answer(Approval::Yes.to(call)).await.unwrap().limits.steps, 7);
    assert_eq!(agent.conversation("c").send("Thanks.").await.unwrap().limits.steps, 100);
    let borrowed = agent.conversation("c").with(Options::new().model(other.named("other:model")));
    assert_eq!(borrowed.send("Again.").await.unwrap().text, "Other.");

    let [first, second, third] = &model.requests()[..] else { panic!("three requests") };
    assert_eq!((first.options.tool_choice.is_some(), first.options.headers.len()), (true, 1));
    assert_eq!((&second.options.tool_choice, second.options.temperature), (&None, Some(0.25)));
    assert_eq!(
        (second.system_text(), &second.options.extra_body["user"]),
        ("Be kind.\n\nSpeak French.".into(), &json!("u1"))
    );
    assert_eq!((third.system_text(), &third.options), ("Be kind.".into(), &Default::default()));
    let records = agent.journal().records("c").unwrap();
    assert!(!json!(records).to_string().contains("own-key"));
    assert_eq!(agent.replay(&records).divergence, None);
}

#[tokio::test]
async fn a_tool_choice_holds_where_the_model_ignores_it() {
    let (log, send) = (Log::default(), || json!({"text": "x"}));
    let model = Scripted::new().call("send", send()).say("Fine.").say("No need.").call("send", send()).say("Sent.");
    let agent = builder(&model, &log).build().unwrap();
    let with = |choice| agent.conversation("c").with(Options::new().tool_choice(choice)).send("Go.");
    assert_eq!((with(ToolChoice::None).await.unwrap().text, log.lines().len()), ("Fine.".into(), 0));
    assert_eq!((with(ToolChoice::Required).await.unwrap().text, log.lines().len()), ("Sent.".into(), 1));
    assert!(with(ToolChoice::Tool("sned".into())).await.unwrap_err().to_string().contains("does not offer"));
}

#[tokio::test]
async fn a_runs_limits_span_its_tasks() {
    let model = Scripted::new().afterwards(|_| Ok(says("Yes.")));
    let agent = Agent::builder(model).run_limits(RunLimits { steps: Some(2), ..RunLimits::default() }).build().unwrap();
    let mut endings = Vec::new();
    for run in ["a", "a", "a", "b"] {
        endings.push(agent.conversation(run).send("Go.").await.unwrap().ending);
    }
    assert_eq!(endings, [Ending::Answered, Ending::Answered, Ending::Limit { limit: Limit::Steps }, Ending::Answered]);
    let few_tokens = Options::new().run_limits(RunLimits { tokens: Some(1), ..RunLimits::default() });
    assert_eq!(
        agent.conversation("b").with(few_tokens).send("Go.").await.unwrap().ending,
        Ending::Limit { limit: Limit::Tokens }
    );
}

struct Customer {
    name: &'static str,
    may_have: u64,
}

#[tokio::test]
async fn the_context_reaches_instructions_toolboxes_rules_and_the_approver() {
    let model = Scripted::new().afterwards(|request| {
        Ok(if step_of(request) == 0 { call("refund", dollars(50)) } else { says(news_of(request)) })
    });
    let pay = || {
        ContextTool::new("refund", "Refund.", async |_: Dollars, who: Arc<Customer>| Ok(format!("Paid {}.", who.name)))
    };
    let agent = Agent::builder(model.clone())
        .context::<Customer>()
        .instructions(|customer| format!("You serve {}.", customer.name))
        .context_tools(async move |customer: Arc<Customer>| Vec::from_iter((customer.may_have > 0).then(pay)))
        .context_rule(async |call: Call, customer: Arc<Customer>| match call.arguments["dollars"].as_u64() {
            Some(dollars) if dollars <= customer.may_have => Decision::Allow,
            _ => Decision::Ask("it is over the allowance".into()),
        })
        .context_approver(async |_, _, customer: Arc<Customer>| {
            Approval::No(Some(format!("not for {}", customer.name)))
        })
        .build()
        .unwrap();
    for (name, may_have, told) in
        [("ann", 100, "Paid ann."), ("bob", 10, "not for bob"), ("cy", 0, "no tool named refund")]
    {
        let conversation = agent.conversation_with(name, Customer { name, may_have });
        assert!(conversation.send("Refund.").await.unwrap().text.contains(told));
        assert_eq!(model.requests().pop().unwrap().system_text(), format!("You serve {name}."));
        assert_eq!(conversation.replay(&agent.journal().records(name).unwrap()).await.divergence, None);
    }
    let records = agent.journal().records("bob").unwrap();
    assert!(
        agent
            .conversation_with("x", Customer { name: "bob", may_have: 100 })
            .replay(&records)
            .await
            .divergence
            .is_some()
    );
    assert!(agent.replay(&records).divergence.unwrap().difference.contains("without a context"));
}

#[tokio::test(start_paused = true)]
async fn a_handoff_is_recorded_and_holds_for_later_tasks() {
    let billing = Scripted::new().call("refund", dollars(5)).call("transfer_to_desk", json!({})).say("Billing paid.");
    let (desk, log) = (Scripted::new().call("transfer_to_billing", json!({})).say("Desk here."), Log::default());
    let specialist = Agent::builder(billing.clone()).name("billing").system("You bill.").tool(refund(&log));
    let specialist = specialist.handoff_to("desk", "Anything else.").build().unwrap();
    let agent = Agent::builder(desk.clone()).name("desk").handoff(&specialist, "Money.").build().unwrap();

    let call = waits_for(agent.conversation("c").send("Refund.").await);
    assert_eq!((task_of(&billing.requests()[0]), &*billing.requests()[0].system), ("Refund.".into(), "You bill."));
    assert_eq!(agent.conversation("c").send("Something else.").await.unwrap().text, "Desk here.");
    // The call is billing's, and the conversation is the desk's.
    let _ = desk.clone().say("It is paid.");
    assert_eq!(agent.conversation("c").answer(Approval::Yes.to(call)).await.unwrap().text, "It is paid.");
    assert_eq!(log.lines(), ["debit 5", "credit 5"]);

    let records = agent.journal().records("c").unwrap();
    let agents = records
        .iter()
        .filter_map(|it| if let Event::EpochStarted(epoch) = &it.event { Some(&*epoch.agent) } else { None });
    assert_eq!(agents.collect::<Vec<_>>(), ["desk", "billing", "desk", "billing", "desk"]);
    assert_eq!(agent.replay(&records).divergence, None);
}

#[tokio::test]
async fn an_answer_that_fits_its_schema_and_cannot_be_read_goes_back() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Host {
        #[schemars(with = "String")]
        address: std::net::Ipv4Addr,
    }
    let model = Scripted::new().say(r#"{"address": "300.1.1.1"}"#).say(r#"{"address": "192.0.2.1"}"#);
    let host: Host = Agent::builder(model.clone()).build().unwrap().ask("Which?").await.unwrap();
    assert_eq!(host.address.octets(), [192, 0, 2, 1]);
    assert!(news_of(&model.requests()[1]).contains("invalid IPv4"));
}

#[tokio::test(start_paused = true)]
async fn a_failure_has_a_cause_and_an_outcome_survives_json() {
    let model = Scripted::new().afterwards(|_| Err(loopwright::Failure::new(FailureKind::Unreachable, "down")));
    let outcome = Agent::builder(model).build().unwrap().run("Go.").await.unwrap();
    assert_eq!(outcome.cause, Some(Cause::Unavailable));
    assert_eq!(serde_json::from_value::<Outcome>(json!(outcome)).unwrap(), outcome);
}

#[tokio::test]
async fn a_tool_can_capture_a_pool() {
    #[derive(Clone)]
    struct Pool(Arc<str>);
    impl Pool {
        async fn query(&self, key: &str) -> anyhow::Result<String> {
            Ok(format!("{key} in {}", self.0))
        }
    }
    let pool = Pool("shop".into());
    let find = Tool::new("find", "Find.", async move |Text { text }| Ok(pool.query(&text).await?));
    let model = Scripted::new().calls(["a", "b"].map(|text| ("find", json!({"text": text})))).say("Found.");
    let ran = run_with(model, |builder| builder.tool(find)).await;
    assert_eq!([&ran.results[0].text, &ran.results[1].text], ["a in shop", "b in shop"]);
}
