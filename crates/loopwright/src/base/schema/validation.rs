//! Checking values against all that a schema says.

pub(super) use jsonschema::Validator;
use serde_json::Value;

use super::Schema;
use crate::base::text::one_line;

const MOST_PROBLEMS: usize = 5;

impl Schema {
    // Compiled on first use, so that a tool that is never called costs nothing at start-up.
    pub(super) fn validator(&self) -> &Result<Validator, String> {
        self.0.1.get_or_init(|| jsonschema::validator_for(self.json()).map_err(|error| error.to_string()))
    }

    /// What is wrong with `value`, naming each place, or `None` if it fits.
    pub fn problems(&self, value: &Value) -> Option<String> {
        let validator = match self.validator() {
            Ok(validator) => validator,
            Err(problem) => return Some(format!("the schema itself is broken: {problem}")),
        };
        let problems = validator.iter_errors(value).take(MOST_PROBLEMS).map(|error| {
            let problem = error.masked_with(one_line(&error.instance().to_string(), 60)).to_string();
            match error.instance_path().to_string().strip_prefix('/') {
                Some(place) => format!("`{place}`: {problem}"),
                None => problem,
            }
        });
        problems.reduce(|all, problem| format!("{all}; {problem}"))
    }

    /// Why this build could not hold values to it.
    pub(crate) fn why_unenforced(&self) -> Option<String> {
        None
    }
}
