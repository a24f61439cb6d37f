//! Tokens, money and time, as people read them.

use loopwright::Status;
use loopwright::core::{Bill, Charge, Millis, Tokens};
use loopwright::journal::{Journal, RunInfo};

pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub fn bytes(count: u64) -> String {
    bytesize::ByteSize(count).display().si().to_string()
}

pub fn plural(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub fn cost(dollars: Option<f64>) -> String {
    match dollars {
        None => "cost unknown".to_owned(),
        Some(0.0) => "$0".to_owned(),
        Some(..0.0001) => "<$0.0001".to_owned(),
        Some(dollars @ ..1.0) => format!("${dollars:.4}"),
        Some(dollars) => format!("${dollars:.2}"),
    }
}

pub fn time(millis: Millis) -> String {
    match millis {
        ..1_000 => format!("{millis} ms"),
        1_000..120_000 => format!("{:.1} s", millis as f64 / 1000.0),
        _ => format!("{} min {} s", millis / 60_000, millis / 1000 % 60),
    }
}

pub fn ago(moment: Millis) -> String {
    match jiff::Timestamp::now().as_millisecond().cast_unsigned().saturating_sub(moment) / 60_000 {
        0 => "just now".to_owned(),
        minutes @ ..120 => format!("{minutes} min ago"),
        minutes @ ..2_880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1_440),
    }
}

pub fn status(status: Status) -> String {
    format!("{status:?}").to_lowercase()
}

/// A run that has not ended is "running" or "unfinished".
pub fn run_status(journal: &Journal, run: &RunInfo) -> loopwright::Result<String> {
    Ok(match run.status {
        Some(ended) => status(ended),
        None if journal.is_live(&run.id)? => "running".to_owned(),
        None => "unfinished".to_owned(),
    })
}

/// A run as `list --json` and the dashboard show it.
pub fn run_json(journal: &Journal, run: &RunInfo) -> loopwright::Result<serde_json::Value> {
    let mut json = serde_json::json!(run);
    json["status"] = run_status(journal, run)?.into();
    Ok(json)
}

fn tokens(tokens: Tokens) -> String {
    let about = if tokens.estimated { "~" } else { "" };
    let cached = if tokens.cache_read > 0 { format!(" ({} cached)", count(tokens.cache_read)) } else { String::new() };
    format!("{about}{} tokens in{cached}, {about}{} out", count(tokens.input), count(tokens.output))
}

pub fn charge(charge: &Charge) -> String {
    format!("{} · {}", tokens(charge.tokens), cost(charge.cost_usd))
}

/// One line, and one more for each model and sub-agent if there are several.
pub fn totals(steps: u64, bill: &Bill, millis: Millis) -> String {
    format!("{} · {} · {}{}", plural(steps, "step"), sum(bill), time(millis), shares(bill))
}

pub fn bill(bill: &Bill) -> String {
    sum(bill) + &shares(bill)
}

fn sum(bill: &Bill) -> String {
    format!("{} · {}", tokens(bill.tokens()), cost(bill.cost_usd()))
}

fn shares(bill: &Bill) -> String {
    let lines = bill.lines().iter().filter(|_| bill.lines().len() > 1).map(|share| {
        let agent = share.agent.as_ref().map(|agent| format!("{agent} · ")).unwrap_or_default();
        format!("\n  {agent}{} · {}", share.model, charge(share))
    });
    lines.collect()
}

/// Empty once the work is done.
pub fn progress(label: &str, done: u64, total: u64) -> String {
    const CELLS: u128 = 20;
    match (u128::from(done) * 100).checked_div(total.into()) {
        Some(100..) => String::new(),
        Some(percent) => {
            let bar: String = (0..CELLS).map(|cell| if cell < percent * CELLS / 100 { '█' } else { '░' }).collect();
            format!("{bar} {percent}% {label}")
        }
        None => label.to_owned(),
    }
}
