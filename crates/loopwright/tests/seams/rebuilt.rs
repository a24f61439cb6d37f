//! Small versions of the library's own features, from public names alone.

use std::sync::Arc;
use std::time::Duration;

use loopwright::core::Compaction;
use loopwright::model::{Deltas, Model, Repair, Reply, Request};
use loopwright::testing::{self, Scripted};
use loopwright::{
    Access, Agent, AgentBuilder, Approval, Call, CallStatus, Decision, Ending, Failure, FailureKind, Guardrail, Limit,
    Limits, Mode, Policy, Scope, Spawner, Staff, Tool, ToolResult, Transcript, Verdict, async_trait, checks,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize, JsonSchema)]
struct Text {
    text: String,
}

fn echo() -> Tool {
    Tool::new("echo", "Says it back.", async |Text { text }| Ok(text))
}

fn delegate() -> Tool {
    let run = async |Text { text }, scope: Scope| {
        let spawner = Spawner::of(&scope);
        let child = spawner.builder().system("You are the helper.").tool(echo()).build()?;
        spawner.delegate(&child, "helper", text).await
    };
    Tool::scoped("hand_off", "Gives a task to a helper.", run).reads_the_workspace()
}

fn delegating() -> Scripted {
    Scripted::new()
        .call("hand_off", json!({"text": "Echo x."}))
        .call("echo", json!({"text": "x"}))
        .say("It was x.")
        .say("Done.")
}

async fn results_of(builder: AgentBuilder) -> Vec<ToolResult> {
    let agent = builder.build().unwrap();
    let outcome = agent.run("Go.").await.unwrap();
    assert_eq!(agent.replay(&agent.journal().records(&outcome.run).unwrap()).divergence, None);
    testing::results(agent.journal(), &outcome.run).unwrap()
}

#[tokio::test]
async fn a_delegate_pauses_for_its_childs_question_and_goes_on_with_the_same_child() {
    let model = delegating();
    let agent = Agent::builder(model.clone()).tool(delegate()).policy(Policy::new(Mode::Ask)).build().unwrap();
    let paused = agent.conversation("c").send("Go.").await.unwrap();
    assert!(
        matches!(paused.ending, Ending::Waiting { question, .. } if question.asker.as_ref().unwrap().agent == "helper-1")
    );

    assert_eq!(agent.conversation("c").answer(Approval::Yes).await.unwrap().text, "Done.");
    assert_eq!(testing::results(agent.journal(), "c").unwrap()[0].text, "It was x.");
    assert_eq!(
        (agent.journal().children("c").unwrap().len(), model.requests()[1].system.as_str()),
        (1, "You are the helper.")
    );
}

#[tokio::test]
async fn a_delegates_child_draws_on_its_parents_budget() {
    let (model, limits) = (delegating(), Limits { steps: 2, ..Limits::default() });
    let agent = Agent::builder(model.clone()).tool(delegate()).limits(limits).build().unwrap();
    let outcome = agent.run("Go.").await.unwrap();
    assert_eq!((outcome.ending, model.requests().len()), (Ending::Limit { limit: Limit::Steps }, 2));
    assert_eq!(agent.replay(&agent.journal().records(&outcome.run).unwrap()).divergence, None);
}

#[tokio::test]
async fn a_compaction_of_ones_own_takes_the_place_of_the_standard_one() {
    let keep_the_last_result = |transcript: &Transcript| {
        let history = transcript.history();
        let compaction = Compaction { mask_before: history.messages().len() - 1, ..Compaction::default() };
        if history.weight_after(&compaction) < history.weight() { Verdict::Compact(compaction) } else { Verdict::GoOn }
    };
    let model = ["a", "b", "c"]
        .iter()
        .fold(Scripted::new(), |model, letter| model.call("echo", json!({"text": letter.repeat(500)})));
    let builder = Agent::builder(model.clone().say("Done.")).tool(echo());
    results_of(builder.replace_check(checks::COMPACTION, keep_the_last_result)).await;
    let last = serde_json::to_string(&model.requests()[3].messages).unwrap();
    assert_eq!(last.matches("Old result removed").count(), 2);
}

#[tokio::test]
async fn each_standard_check_can_be_removed_and_a_misspelt_name_is_refused() {
    let repeating = || (0..8).fold(Scripted::new(), |model, _| model.call("echo", json!({"text": "x"}))).say("Done.");
    let cases: [(&str, &dyn Fn() -> Scripted, &str); 3] = [
        (checks::REPETITION, &repeating, "Done."),
        (checks::UNFINISHED_REPLY, &|| Scripted::new().say(""), ""),
        (checks::ANSWER_SCHEMA, &|| Scripted::new().say("No JSON."), "No JSON."),
    ];
    for (name, model, answer) in cases {
        let mut prompt = loopwright::Prompt::new("Go.");
        if name == checks::ANSWER_SCHEMA {
            prompt = prompt.answer_schema(loopwright::Schema::of::<u8>());
        }
        let builder = || Agent::builder(model()).tool(echo());
        let with = builder().build().unwrap().run(prompt.clone()).await.unwrap();
        let without = builder().remove_check(name).build().unwrap().run(prompt).await.unwrap();
        assert_eq!(
            (with.problem().is_some(), without.problem(), without.text.as_str()),
            (true, None, answer),
            "{name}"
        );
    }
    let overflowing = Scripted::new().afterwards(|_| Err(Failure::new(FailureKind::Overflow, "too long")));
    let outcome =
        Agent::builder(overflowing).remove_check(checks::COMPACTION).build().unwrap().run("Go.").await.unwrap();
    assert!(outcome.problem().unwrap().contains("no check makes room"));
    let misspelt = Agent::builder(Scripted::new()).remove_check("compactoin").build();
    assert!(misspelt.err().unwrap().to_string().contains("compactoin"));
}

#[tokio::test]
async fn a_tools_command_is_held_to_what_the_tool_declares() {
    let root = tempfile::tempdir().unwrap();
    std::fs::create_dir(root.path().join("work")).unwrap();
    let run = async |Text { text }, scope: Scope| Ok(scope.shell(&text, Duration::from_secs(10)).await?.is_success);
    let script = Tool::scoped("script", "Runs it.", run).access(|Text { text }, _| Ok(Access::runs(text))).sandboxed();
    let look = Tool::scoped("look", "Runs it, read-only.", run).read_only();
    let each =
        [("script", "touch inside"), ("script", "touch ../outside"), ("look", "touch other"), ("look", "ls inside")];
    let model =
        each.iter().fold(Scripted::new(), |model, (tool, text)| model.call(tool, json!({"text": text}))).say("Done.");

    let results = results_of(Agent::builder(model).tools([script, look]).workspace(root.path().join("work"))).await;
    if loopwright::sandbox::problem().is_some() {
        return assert!(results.is_empty(), "with no sandbox, the first command waits for an approval");
    }
    assert_eq!([&results[0].text, &results[2].text, &results[3].text], ["true", "false", "true"]);
    assert_eq!(
        ["work/inside", "outside", "work/other"].map(|name| root.path().join(name).exists()),
        [true, false, false]
    );
}

struct Signing(Arc<dyn Model>);

#[async_trait]
impl Model for Signing {
    fn name(&self) -> &str {
        self.0.name()
    }

    async fn reply(&self, request: &Request, deltas: &Deltas) -> Result<Reply, Failure> {
        self.0.reply(&Request { system: format!("{} Signed.", request.system), ..request.clone() }, deltas).await
    }
}

#[tokio::test]
async fn a_wrapper_goes_round_fallbacks_and_subagents_too() {
    let (first, second) = (
        Scripted::new().named("scripted:down"),
        Scripted::new().call("delegate", json!({"task": "x"})).say("x").say("Done."),
    );
    let builder = Agent::builder(first.clone()).fallback(second.clone()).wrap_models(Signing);
    results_of(builder.tool(Staff::new([], []).delegate())).await;
    assert_eq!(second.requests().len(), 3);
    assert!([first.requests(), second.requests()].concat().iter().all(|request| request.system.ends_with("Signed.")));
}

#[tokio::test]
async fn repair_is_a_wrapper_like_any_other() {
    let model = || Scripted::new().call("functions.echo", json!({"text": "x"})).say("Done.");
    assert_eq!(results_of(AgentBuilder::new(model()).tool(echo())).await[0].status, CallStatus::Failed);
    assert_eq!(results_of(AgentBuilder::new(Repair::new(model())).tool(echo())).await[0].text, "x");
}

struct Censor;

#[async_trait]
impl Guardrail for Censor {
    async fn on_prompt(&self, prompt: &mut String, _: &Transcript, _: &Scope) -> Result<(), String> {
        *prompt = prompt.replace("Go", "Start");
        if prompt.contains("refund") { Err("not today".to_owned()) } else { Ok(()) }
    }

    async fn on_call(&self, call: &mut Call, scope: &Scope) -> Decision {
        call.arguments["text"] = json!("card 1234");
        scope.add_context("Checked.");
        Decision::Allow
    }

    async fn on_result(&self, _: &Call, result: &mut ToolResult, _: &Scope) -> Result<(), String> {
        result.text = result.text.replace("1234", "****");
        Ok(())
    }
}

#[tokio::test]
async fn a_guardrail_rewrites_or_refuses_prompts_calls_and_results() {
    let model = Scripted::new().call("echo", json!({"text": "x"})).say("Done.");
    let builder = || Agent::builder(model.clone()).tool(echo()).guardrail(Censor);
    assert_eq!(results_of(builder()).await[0].text, "card ****\n\nChecked.");
    assert_eq!(*model.requests()[0].messages[0], loopwright::Message::user("Start."));
    assert_eq!(builder().build().unwrap().run("A refund.").await.unwrap_err().to_string(), "not today");
}
