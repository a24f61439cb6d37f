//! The request for one attempt on one model.

use loopwright_core::Purpose;

use super::config::Config;
use crate::base::text::fingerprint;
use crate::model::{Request, RequestOptions, ToolChoice};
use crate::records::transcript::Transcript;

impl Config {
    /// What `run` asks of the model at this `place` among the agent's models.
    pub fn request_for(&self, run: &str, place: usize, purpose: Purpose, transcript: &Transcript) -> Request {
        Request {
            effort: self.effort,
            cache_key: Some(fingerprint(run.as_bytes())),
            options: self.options_for(place, purpose, transcript),
            ..transcript.request_for(purpose)
        }
    }

    fn options_for(&self, place: usize, purpose: Purpose, transcript: &Transcript) -> RequestOptions {
        let all = &self.request;
        // Headers and fields are meant for one vendor, and may hold its key.
        let options = if place == 0 {
            all.clone()
        } else {
            RequestOptions { temperature: all.temperature, ..Default::default() }
        };
        // A call that is forced at every step would leave no way to answer.
        let holds = |choice: &ToolChoice| {
            purpose == Purpose::Step && (*choice == ToolChoice::None || transcript.calls_made() == 0)
        };
        RequestOptions { tool_choice: all.tool_choice.clone().filter(holds), ..options }
    }
}
