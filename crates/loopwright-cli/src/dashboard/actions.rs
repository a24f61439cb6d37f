//! What the page can do to a run: answer its question, rewind it, and stop it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use loopwright::journal::{Questions, Rewound};
use loopwright::model::Absent;
use loopwright::{Agent, Answer, Approval, Question};
use loopwright_config::{AllowedRules, Error, Result, SavedSettings, Settings};
use serde::Deserialize;
use serde_json::{Value, json};

use super::changes::name_in;
use super::summary::is_ours;
use super::{Dashboard, Reply, RunPath, Shared};
use crate::question::{allow_always, signed};
use crate::{setup, terminal};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Yes,
    Always,
    No,
    Reply,
}

#[derive(Deserialize)]
pub struct Given {
    /// The id of the question that the user saw, and what it said.
    call: String,
    action: String,
    answer: Choice,
    #[serde(default)]
    words: String,
}

pub async fn answer(State(dashboard): Shared, Path((_, id)): RunPath, Json(given): Json<Given>) -> Reply {
    let question = question_in(&dashboard, &id, &given.call).await?.filter(|question| question.action == given.action);
    let question = question.ok_or_else(|| Error::usage("that question is no longer waiting"))?;
    let words = Some(given.words.trim().to_owned()).filter(|words| !words.is_empty());
    let approval = match given.answer {
        Choice::Always if !question.rules.is_empty() => Approval::Always,
        Choice::Yes | Choice::Always => Approval::Yes,
        Choice::No => Approval::No(words),
        Choice::Reply => Approval::Reply(words.ok_or_else(|| Error::usage("the answer is empty; write one"))?),
    };
    let rules = match approval {
        Approval::Always => Some(allowed_rules(&dashboard, &id).await?),
        _ => None,
    };
    let answer = signed(approval, Some(given.call), None);
    if !dashboard.journal.pass_answer(&id, &answer).await.map_err(Error::from)? {
        go_on(dashboard, id, answer).await?;
    }
    // No rule is saved for an answer that was refused.
    rules.iter().for_each(|rules| _ = allow_always(&question, rules));
    Ok(Json(json!({})))
}

async fn question_in(dashboard: &Dashboard, id: &str, call: &str) -> Result<Option<Question>> {
    let waiting = Questions::of(&dashboard.journal.load(id).await?).waiting();
    Ok(waiting.into_iter().find(|pending| pending.call == call).map(|pending| pending.question))
}

/// The saved rules of the main agent's workspace, also when a sub-agent asks.
async fn allowed_rules(dashboard: &Dashboard, id: &str) -> Result<AllowedRules> {
    let main = dashboard.journal.main_run(id).await?;
    let saved = SavedSettings::of(&dashboard.journal.load(&main).await?);
    Ok(Settings::load(Vec::new(), None, Some(&saved))?.allowed_rules())
}

/// Has a paused run go on in this process. Returns once the answer is recorded.
async fn go_on(dashboard: Arc<Dashboard>, id: String, answer: Answer) -> Result<()> {
    if !dashboard.read(&id, |run| Ok(is_ours(run.main()))).await? {
        return Err(Error::usage("another program made this run and has its tools; answer the question there"));
    }
    let settings = Settings::load(Vec::new(), None, Some(&SavedSettings::of(&dashboard.journal.load(&id).await?)))?;
    let (run, call, interrupted) = (id.clone(), answer.call.clone().unwrap_or_default(), dashboard.interrupted.clone());
    let going_on = tokio::spawn(async move {
        let start = |agent: &Agent| agent.conversation(run).answer(answer).stopped_by(interrupted);
        setup::run_unattended(&settings, start).await.inspect_err(|error| terminal::error(&error.message))
    });
    while question_in(&dashboard, &id, &call).await?.is_some() {
        if going_on.is_finished() {
            return going_on.await.map_err(|error| Error::failed(error.to_string()))?.map(drop);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

#[derive(Deserialize)]
pub struct Rewind {
    /// Without one, the latest rewind is undone.
    step: Option<u64>,
    /// The plan that the user agreed to. Without one, the plan is returned and nothing is done.
    agreed: Option<Value>,
}

pub async fn rewind(State(dashboard): Shared, Path((_, id)): RunPath, Json(wanted): Json<Rewind>) -> Reply {
    let rewind = move |Dashboard { journal, interrupted, .. }: &Dashboard| {
        let plan = wanted.step.map_or_else(|| journal.plan_undo(&id), |step| journal.plan_rewind(&id, step))?;
        let run = journal.run(&id)?;
        let account = |rewound: &Rewound| account(rewound, run.steps, &run.workspace);
        match (account(&plan.summary()), wanted.agreed) {
            (planned, None) => Ok(planned),
            (planned, Some(agreed)) if planned == agreed => Ok(account(&plan.apply(interrupted)?)),
            _ => Err(Error::usage("the run or its files have changed meanwhile, so nothing was done; look again")),
        }
    };
    Ok(Json(dashboard.blocking(rewind).await?))
}

fn account(rewound: &Rewound, steps_before: u64, workspace: &std::path::Path) -> Value {
    let name = |path: &PathBuf| name_in(workspace, path);
    let names = |paths: &[PathBuf]| paths.iter().map(name).collect::<Value>();
    let conflicts: Value = rewound.conflicts.iter().map(|(path, why)| format!("{}: {why}", name(path))).collect();
    json!({
        "steps_before": steps_before, "steps": rewound.steps, "restored": names(&rewound.restored),
        "removed": names(&rewound.removed), "uncertain": names(&rewound.uncertain), "conflicts": conflicts,
        "gaps": rewound.gaps,
    })
}

pub async fn stop(State(dashboard): Shared, Path((_, id)): RunPath) -> Reply {
    let stopped = async {
        // A cancel that nobody is there to read would stop the run when it is resumed.
        if dashboard.journal.is_live(&id)? {
            Agent::builder(Absent).journal(dashboard.journal.clone()).build()?.conversation(id).cancel().await?;
        }
        Ok::<_, Error>(Json(json!({})))
    };
    Ok(stopped.await?)
}
