//! What an evaluation came to.

use std::collections::BTreeSet;
use std::fmt;

use loopwright::Outcome;
use serde::{Deserialize, Serialize};

use super::suite::Task;
use crate::terminal;
use crate::trace::figures;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Trial {
    /// Its setting's place among those that are compared.
    pub setting: usize,
    pub task: String,
    pub trial: u32,
    pub run: String,
    /// `None` if it could not be run.
    pub passed: Option<bool>,
    pub note: String,
    pub steps: u64,
    pub tokens: u64,
    pub cost_usd: Option<f64>,
    pub seconds: f64,
}

impl Trial {
    pub fn new(setting: usize, task: &str, trial: u32, run: &str) -> Self {
        Self { setting, task: task.to_owned(), trial, run: run.to_owned(), ..Self::default() }
    }

    pub fn with_figures(self, Outcome { steps, bill, millis, .. }: &Outcome) -> Self {
        Self {
            steps: *steps,
            tokens: bill.tokens().total(),
            cost_usd: bill.cost_usd(),
            seconds: *millis as f64 / 1000.0,
            ..self
        }
    }

    pub fn verdict(&self) -> &'static str {
        self.passed.map_or("error", |passed| if passed { "pass" } else { "fail" })
    }
}

#[derive(Serialize)]
pub struct Report {
    settings: Vec<Summary>,
    trials: Vec<Trial>,
    pub broken: Vec<Broken>,
}

#[derive(Serialize)]
pub struct Broken {
    task: String,
    problem: String,
}

/// Steps, tokens, cost and time are means over the trials that ran.
#[derive(Serialize)]
struct Summary {
    label: String,
    #[serde(flatten)]
    all: Rate,
    steps: f64,
    tokens: f64,
    cost_usd: Option<f64>,
    seconds: f64,
    by_tag: Vec<(String, Rate)>,
    /// Trials that it passed and the first setting failed, and the reverse.
    won: usize,
    lost: usize,
}

#[derive(Serialize)]
struct Rate {
    passed: usize,
    trials: usize,
    pass_rate: f64,
    interval: [f64; 2],
}

impl Rate {
    /// The interval is Wilson's, at 95%. Repeats of one task are much alike, so it counts tasks, not trials.
    fn of(trials: &[&Trial]) -> Self {
        const Z: f64 = 1.96;
        let passed = trials.iter().filter(|trial| trial.passed == Some(true)).count();
        let tasks = trials.iter().map(|trial| &trial.task).collect::<BTreeSet<_>>().len() as f64;
        let rate = passed as f64 / trials.len().max(1) as f64;
        let spread = Z * (rate * (1.0 - rate) * tasks + Z * Z / 4.0).sqrt();
        let interval =
            [-spread, spread].map(|spread| ((rate * tasks + Z * Z / 2.0 + spread) / (tasks + Z * Z)).clamp(0.0, 1.0));
        Self { passed, trials: trials.len(), pass_rate: rate, interval }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [rate, low, high] =
            [self.pass_rate, self.interval[0], self.interval[1]].map(|share| (share * 100.0).round());
        write!(
            formatter,
            "{:>9}  {:>14}",
            format!("{}/{}", self.passed, self.trials),
            format!("{rate}% ({low}-{high})")
        )
    }
}

impl Report {
    pub fn new(
        labels: impl Iterator<Item = String>,
        tasks: &[Task],
        mut trials: Vec<Trial>,
        broken: Vec<(String, String)>,
    ) -> Self {
        trials
            .sort_by(|one, other| (one.setting, &one.task, one.trial).cmp(&(other.setting, &other.task, other.trial)));
        let tags: BTreeSet<&String> = tasks.iter().flat_map(|task| &task.tags).collect();
        let first = |like: &Trial| {
            trials
                .iter()
                .find(|it| (it.setting, &it.task, it.trial) == (0, &like.task, like.trial))
                .and_then(|it| it.passed)
        };
        let summary = |(place, label)| {
            let ran: Vec<&Trial> =
                trials.iter().filter(|trial| trial.setting == place && trial.passed.is_some()).collect();
            let mean = |sum: f64| sum / ran.len().max(1) as f64;
            let with_tag = |tag: &String| {
                let has_it =
                    |trial: &&Trial| tasks.iter().any(|task| task.name == trial.task && task.tags.contains(tag));
                (tag.clone(), Rate::of(&ran.iter().copied().filter(has_it).collect::<Vec<_>>()))
            };
            let flipped =
                |to: bool| ran.iter().filter(|trial| trial.passed == Some(to) && first(trial) == Some(!to)).count();
            Summary {
                label,
                all: Rate::of(&ran),
                steps: mean(ran.iter().map(|trial| trial.steps as f64).sum()),
                tokens: mean(ran.iter().map(|trial| trial.tokens as f64).sum()),
                cost_usd: ran.iter().map(|trial| trial.cost_usd).sum::<Option<f64>>().map(mean),
                seconds: mean(ran.iter().map(|trial| trial.seconds).sum()),
                by_tag: tags.iter().copied().map(with_tag).collect(),
                won: flipped(true),
                lost: flipped(false),
            }
        };
        let settings = labels.enumerate().map(summary).collect();
        Self { settings, trials, broken: broken.into_iter().map(|(task, problem)| Broken { task, problem }).collect() }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.settings.iter().map(|setting| setting.label.chars().count()).max().unwrap_or(0).max(16);
        write!(formatter, "{:width$}     PASSED  RATE (95% CI)   STEPS   TOKENS      COST  SECONDS", "SETTING")?;
        for (place, Summary { label, all, steps, tokens, cost_usd, seconds, by_tag, won, lost }) in
            self.settings.iter().enumerate()
        {
            let (tokens, cost) = (figures::count(*tokens as u64), figures::cost(*cost_usd).replace("cost ", ""));
            write!(formatter, "\n{label:width$}  {all}  {steps:5.1}  {tokens:>7}  {cost:>8}  {seconds:7.1}")?;
            by_tag.iter().try_for_each(|(tag, rate)| write!(formatter, "\n  {tag:0$}{rate}", width))?;
            if place > 0 {
                write!(formatter, "\n  beside the first setting: {won} more passed, {lost} more failed")?;
            }
        }
        for trial in self.trials.iter().filter(|trial| trial.passed != Some(true)) {
            write!(
                formatter,
                "\n{}: {} (run {}): {}",
                trial.verdict(),
                trial.task,
                trial.run,
                terminal::one_line(&trial.note, 100)
            )?;
        }
        self.broken.iter().try_for_each(|Broken { task, problem }| {
            write!(formatter, "\nbroken: {task}: {}", terminal::one_line(problem, 200))
        })
    }
}
