//! The library with no default features.
#![cfg(test)]

use loopwright::testing::{Scripted, results};
use loopwright::{Access, Agent, Approval, CallStatus, Tool, tools};
use serde_json::json;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    dollars: u8,
}

#[tokio::test]
async fn arguments_and_answers_are_held_to_their_types_and_no_file_is_touched() {
    let refund = Tool::new("refund", "Refund.", async |Refund { dollars }| Ok(dollars)).irreversible();
    let save = Tool::new("save", "Save.", async |_: Refund| Ok(()));
    let save = save.access(|_: Refund, workspace| Ok(Access::writes(workspace.resolve("notes")?)));
    let [wrong, right] = [300, 20].map(|dollars| json!({"dollars": dollars}));
    let model = Scripted::new().calls([("refund", wrong.clone()), ("save", right.clone()), ("refund", right.clone())]);
    let model = model.say("Paid.").say(wrong.to_string()).say(right.to_string());
    let agent = Agent::builder(model).tools([refund, save, tools::calculate(), tools::ask_user()]).build().unwrap();

    let conversation = agent.conversation("c");
    assert!(conversation.send("Refund.").await.unwrap().problem().is_some());
    let call = conversation.waiting().await.unwrap().remove(0).call;
    assert_eq!(conversation.answer(Approval::Yes.to(call)).await.unwrap().text, "Paid.");
    let statuses = Vec::from_iter(results(agent.journal(), "c").unwrap().iter().map(|result| result.status));
    assert_eq!(statuses, [CallStatus::Failed, CallStatus::Denied, CallStatus::Ok]);
    assert_eq!(conversation.ask::<Refund>("How much?").await.unwrap().dollars, 20);
}

#[test]
fn a_bound_that_could_not_be_checked_is_refused() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Capped {
        #[schemars(range(max = 100))]
        dollars: u32,
    }
    let refund = Tool::new("refund", "Refund.", async |Capped { dollars }| Ok(dollars));
    let refused = Agent::builder(Scripted::new()).tool(refund).build().err().unwrap();
    assert!(refused.to_string().contains("feature `schema`"));
}
