//! `.env`. Other programs share the file, so only the lines that set one of our variables are judged.

use std::path::Path;

use loopwright::report::Report;
use loopwright::{dotenv, text};

use super::environment;
use crate::error::{Error, Result};
use crate::setting::{Setting, Source, checked};

const LARGEST: u64 = 1 << 20;

/// A key or an address that the file sets to what cannot be used. That matters only to a run that needs it.
#[derive(Debug, Clone)]
pub(crate) struct Unusable {
    pub name: String,
    pub message: String,
}

/// Its text, or none if it is missing, sealed, a pipe or a folder. That is a common name for a Python environment.
pub fn text_of(path: &Path, report: &mut dyn Report) -> String {
    match text::read_bytes(path, LARGEST).as_deref().map(text::decode) {
        Ok(decoded) if !decoded.text.contains('\0') => return decoded.text.into_owned(),
        Ok(_) => report.left(path, "it is encrypted, or not text"),
        Err(error) if path.exists() && !path.is_dir() => report.left(path, &error.to_string()),
        Err(_) => {}
    }
    String::new()
}

pub(super) fn read(path: &Path, report: &mut dyn Report) -> Result<(Vec<Setting>, Vec<Unusable>)> {
    let (mut settings, mut unusable) = (Vec::<Setting>::new(), Vec::<Unusable>::new());
    for variable in dotenv::variables(&text_of(path, report)) {
        let name = variable.name.to_uppercase();
        let Some(ours) = environment::setting_name(&name) else { continue };
        let source = Source::File(path.to_owned(), variable.line);
        // As in a shell, the last line wins. An empty value is a template's blank.
        if variable.value.as_deref() != Ok("") {
            settings.retain(|earlier| earlier.name != ours);
            unusable.retain(|earlier| earlier.name != ours);
        }
        match variable.value {
            Ok(value) => settings.extend((!value.is_empty()).then(|| Setting::new(ours, value, source))),
            // Such a line is for us alone, and may be a restriction.
            Err(problem) if name.starts_with("LOOPWRIGHT_") => {
                return Err(Error::usage(format!("{name} {problem}")).at(source));
            }
            Err(problem) => {
                report.left(path, &format!("line {}: {name} {problem}", variable.line));
                unusable.push(Unusable { message: format!("{source}: {name} {problem}"), name });
            }
        }
    }
    Ok((checked(settings)?, unusable))
}
