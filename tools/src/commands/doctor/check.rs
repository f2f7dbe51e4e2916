//! The result of one check.

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Ok,
    /// It works, in a lesser way.
    Warning,
    /// It does not work.
    Problem,
}

#[derive(Serialize)]
pub(super) struct Check {
    pub(super) name: &'static str,
    pub(super) status: Status,
    pub(super) finding: String,
    pub(super) remedy: Option<String>,
}

impl Check {
    pub(super) fn ok(name: &'static str, finding: impl Into<String>) -> Self {
        Self { name, status: Status::Ok, finding: finding.into(), remedy: None }
    }

    pub(super) fn warning(
        name: &'static str,
        finding: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self { name, status: Status::Warning, finding: finding.into(), remedy: Some(remedy.into()) }
    }

    pub(super) fn problem(
        name: &'static str,
        finding: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self { status: Status::Problem, ..Self::warning(name, finding, remedy) }
    }

    /// A problem in the words with which an open would fail.
    pub(super) fn refusal(name: &'static str, error: barelog::OpenError) -> Self {
        match error {
            barelog::OpenError::Unsupported { cause, remedy, .. } => {
                Self::problem(name, cause, remedy)
            }
            error => Self::problem(name, error.to_string(), "check the path and its permissions"),
        }
    }
}
