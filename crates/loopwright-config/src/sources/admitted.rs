//! Which settings of a file count, by whether it is trusted.

use std::path::PathBuf;

use loopwright::report::Findings;

use super::ProjectFile;
use super::dotenv::Unusable;
use crate::error::Result;
use crate::home::Home;
use crate::hooks::OthersFile;
use crate::options::Options;
use crate::setting::Setting;

/// What came of the files that need trust.
#[derive(Default)]
pub(crate) struct Admitted {
    /// The settings that wait for `loopwright trust`.
    pub ignored: Vec<Setting>,
    pub untrusted: Vec<PathBuf>,
    pub others: Vec<OthersFile>,
    pub unusable: Vec<Unusable>,
    pub findings: Findings,
}

impl Admitted {
    /// The settings of `file` that count.
    pub fn admit(&mut self, file: ProjectFile, user: &Options, home: &Home) -> Result<Vec<Setting>> {
        let is_trusted = file.settings.is_empty() || file.is_trusted(user, home);
        let (taken, left): (Vec<_>, Vec<_>) =
            file.settings.iter().cloned().partition(|one| is_trusted || !file.needs_trust(one, user));
        self.ignored.extend(left);
        self.untrusted.extend((!is_trusted).then(|| file.path.clone()));
        self.others.extend(file.foreign.map(|(dialect, project)| (file.path, dialect, project)));
        self.unusable.extend(file.unusable);
        self.findings.0.extend(file.findings.0);
        taken.into_iter().map(|setting| setting.resolve(&file.folder)).collect()
    }
}
