//! Reading what Python sends, and refusing what is wrong with it.

use pyo3::{PyErr, PyResult};
use serde::de::DeserializeOwned;

pyo3::import_exception!(loopwright.errors, UsageError);

/// Reads arguments. The error names the one that is wrong.
pub fn parse<T: DeserializeOwned>(json: &[u8]) -> PyResult<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json)).map_err(|error| {
        // The user never saw the JSON, so a place in it means nothing.
        let message = error.to_string();
        usage(message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem))
    })
}

pub fn usage(problem: impl ToString) -> PyErr {
    UsageError::new_err(problem.to_string())
}
