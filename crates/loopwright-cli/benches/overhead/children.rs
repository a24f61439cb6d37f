//! Eight sub-agents that each wait a second for the model, beside one.

use std::time::Duration;

use loopwright::model::{Deltas, Model, Profile, Reply, Request};
use loopwright::testing::{Scripted, says};
use loopwright::{Agent, Failure, Journal, async_trait};
use serde_json::json;

use crate::{median_of_five, time_to_answer, unlimited};

struct TakesASecond;

#[async_trait]
impl Model for TakesASecond {
    fn name(&self) -> &str {
        "scripted:slow"
    }

    async fn profile(&self) -> Profile {
        Profile::default()
    }

    async fn reply(&self, _: &Request, _: &Deltas) -> Result<Reply, Failure> {
        tokio::time::sleep(Duration::from_secs(1)).await;
        Ok(says("Done."))
    }
}

pub async fn measure() {
    let data = tempfile::tempdir().unwrap();
    let child = Agent::builder(TakesASecond).build().unwrap().as_tool("child", "Works.");
    let time_of = async |children: u32| {
        let calls = || (0..children).map(|number| ("child", json!({"task": format!("Part {number}.")})));
        let agent = || unlimited(Scripted::new().calls(calls()).say("Done.")).tool(child.clone());
        median_of_five(async || time_to_answer(agent().journal(Journal::open(data.path()).unwrap())).await).await
    };
    let (one, eight) = (time_of(1).await, time_of(8).await);
    println!("children: one takes {one:.2?}, eight {eight:.2?}; ratio {:.2}", eight.div_duration_f64(one));
}
