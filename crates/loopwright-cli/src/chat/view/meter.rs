//! What a conversation has used so far: steps, money and the window.

use loopwright::Event;
use loopwright::core::Bill;

#[derive(Default)]
pub struct Meter {
    pub steps: u64,
    /// A sub-agent's spending enters it only when that is done.
    pub bill: Bill,
    /// What sub-agents have spent that is not in the bill yet.
    unbilled: f64,
    /// In percent.
    pub window_used: Option<u64>,
}

impl Meter {
    pub fn count(&mut self, event: &Event) {
        for charge in event.charges() {
            self.bill.add(charge);
            self.unbilled =
                (self.unbilled - charge.cost_usd.filter(|_| charge.agent.is_some()).unwrap_or(0.0)).max(0.0);
        }
        match event {
            Event::ModelReplied { charge, window, .. } => {
                self.steps += 1;
                self.window_used = (*window > 0).then(|| charge.tokens.total().saturating_mul(100).div_ceil(*window));
            }
            Event::Summarized { summary: Some(_), .. } => self.window_used = None,
            Event::TaskEnded { .. } => self.unbilled = 0.0,
            _ => {}
        }
    }

    pub fn count_child(&mut self, event: &Event) {
        let its_own = event.charges().iter().filter(|charge| charge.agent.is_none());
        self.unbilled += its_own.filter_map(|charge| charge.cost_usd).sum::<f64>();
    }

    pub fn cost(&self) -> Option<f64> {
        self.bill.cost_usd().map(|billed| billed + self.unbilled)
    }
}
