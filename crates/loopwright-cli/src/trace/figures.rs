//! Tokens, money and time, as people read them.

use loopwright::{Bill, Charge, Millis, Status, Tokens};

pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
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

pub fn status(status: Status) -> String {
    format!("{status:?}").to_lowercase()
}

fn tokens(tokens: Tokens) -> String {
    let about = if tokens.estimated { "~" } else { "" };
    let cached = if tokens.cache_read > 0 { format!(" ({} cached)", count(tokens.cache_read)) } else { String::new() };
    format!("{about}{} tokens in{cached}, {about}{} out", count(tokens.input), count(tokens.output))
}

pub fn charge(charge: &Charge) -> String {
    format!("{} · {}", tokens(charge.tokens), cost(charge.cost_usd))
}

/// One line, and one more for each model if there are several.
pub fn totals(steps: u64, bill: &Bill, millis: Millis) -> String {
    let line =
        format!("{} · {} · {} · {}", plural(steps, "step"), tokens(bill.tokens()), cost(bill.cost_usd()), time(millis));
    let shares = bill.lines().iter().filter(|_| bill.lines().len() > 1);
    shares.fold(line, |lines, share| format!("{lines}\n  {} · {}", share.model, charge(share)))
}
