//! When a program has said enough for the model to go on.

use std::time::Duration;

use loopwright::Scope;
use loopwright::sandbox::Console;
use regex::Regex;
use tokio::time::{Instant, sleep};

const POLL: Duration = Duration::from_millis(50);
/// Output comes in bursts, and one is over after so long a pause. After a prompt, a shorter one is enough.
const PAUSE: Duration = Duration::from_millis(1200);
const PAUSE_AT_A_PROMPT: Duration = Duration::from_millis(300);
/// For a program that never pauses.
const LONGEST_BURST: Duration = Duration::from_secs(5);
/// A message from the user ends a wait, but the answer to a key still gets this long.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);

pub(in crate::features::tools) enum Awaited {
    Output,
    Pattern(Regex),
    End,
}

impl Awaited {
    /// Is ready once that has come, or the user has something to say. `typed` is what the terminal will echo.
    pub async fn arrival(&self, console: &Console, typed: &str, scope: &Scope) {
        let (began, mut looked_at, mut came_at) = (Instant::now(), None, None);
        while began.elapsed() < SHORTEST_WAIT || scope.inbox().steering().is_empty() {
            let active_at = console.active_at();
            if came_at.is_none() && looked_at.replace(active_at) != Some(active_at) && self.has_come(console, typed) {
                came_at = Some(Instant::now());
            }
            let (pause, burst) = match self {
                Self::Output => (if console.shows_a_prompt() { PAUSE_AT_A_PROMPT } else { PAUSE }, LONGEST_BURST),
                _ => (POLL, PAUSE_AT_A_PROMPT),
            };
            if came_at.is_some_and(|came_at| active_at.elapsed() >= pause || came_at.elapsed() >= burst) {
                return;
            }
            sleep(POLL).await;
        }
    }

    fn has_come(&self, console: &Console, typed: &str) -> bool {
        let echo = if console.is_full_screen() { "" } else { typed };
        let news = || console.peek().map(|output| without_echo(&output, echo));
        match self {
            Self::Output => news().is_some_and(|news| !news.trim().is_empty() || console.shows_a_prompt()),
            // A screen that has been read still shows what it showed.
            Self::Pattern(pattern) if typed.is_empty() && console.is_full_screen() => {
                console.screen().is_some_and(|screen| pattern.is_match(&screen))
            }
            Self::Pattern(pattern) => news().is_some_and(|news| pattern.is_match(&news)),
            Self::End => false,
        }
    }
}

fn without_echo(output: &str, typed: &str) -> String {
    typed.lines().fold(output.to_owned(), |output, line| output.replacen(line.trim(), "", 1))
}
