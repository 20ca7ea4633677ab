//! Claims about the hardware, and how evidence decides them.

use super::Race;
use super::stats::Estimate;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub id: String,
    #[serde(default)]
    pub statement: String,
    pub basis: Basis,
    /// The page of CUDA's documentation that guarantees it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    pub verdict: Verdict,
    /// What was seen, or why the claim was skipped.
    #[serde(default)]
    pub evidence: String,
    /// What was compared, in words and with both values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sentence: Option<String>,
    /// The id of the figure that shows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub figure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Guaranteed,
    Observed,
}

/// In order of precedence when two findings are joined.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Holds,
    Unclear,
    Skipped,
    Fails,
}

impl Claim {
    /// Until it is given its words, its id stands for them.
    pub fn observed(id: &str, Finding { verdict, evidence }: Finding) -> Self {
        let (statement, basis) = (id.replace('_', " "), Basis::Observed);
        Self {
            id: id.into(),
            statement,
            basis,
            source: None,
            verdict,
            evidence,
            sentence: None,
            figure: None,
        }
    }

    /// Two verdicts can be compared only if this is the same. A release or an edit may test
    /// something else under an old id.
    pub fn key(&self) -> (&str, &str) {
        (&self.id, &self.statement)
    }
}

impl Basis {
    pub fn word(self) -> &'static str {
        match self {
            Self::Guaranteed => "guaranteed",
            Self::Observed => "observed",
        }
    }
}

impl Verdict {
    pub fn of_the_opposite(self) -> Self {
        match self {
            Self::Holds => Self::Fails,
            Self::Fails => Self::Holds,
            other => other,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Holds => "holds",
            Self::Unclear => "unclear",
            Self::Skipped => "skipped",
            Self::Fails => "fails",
        }
    }
}

/// A verdict with its evidence.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub verdict: Verdict,
    pub evidence: String,
}

impl Finding {
    /// For what is counted and not timed, and so is never unclear.
    pub fn exact(holds: bool, evidence: impl Into<String>) -> Self {
        let verdict = if holds { Verdict::Holds } else { Verdict::Fails };
        Self { verdict, evidence: evidence.into() }
    }

    pub fn skipped(reason: impl Into<String>) -> Self {
        Self { verdict: Verdict::Skipped, evidence: reason.into() }
    }

    /// Skipped instead, on a machine with too few cores for the claim to apply.
    pub fn given_cores(self, needed: u32, cores: u32) -> Self {
        match cores >= needed {
            true => self,
            false => {
                Self::skipped(format!("it needs {needed} cores, and there are {cores}"))
            }
        }
    }

    pub fn and(self, other: Self) -> Self {
        let evidence = format!("{}; {}", self.evidence, other.evidence);
        Self { verdict: self.verdict.max(other.verdict), evidence }
    }
}

impl Estimate {
    pub fn above(self, bound: f64) -> Finding {
        self.judge(bound, f64::INFINITY, format!("above {bound}"))
    }

    pub fn below(self, bound: f64) -> Finding {
        self.judge(f64::NEG_INFINITY, bound, format!("below {bound}"))
    }

    pub fn between(self, low: f64, high: f64) -> Finding {
        self.judge(low, high, format!("{low} to {high}"))
    }

    /// Holds if the whole interval is inside the range, fails if all of it is outside.
    fn judge(self, low: f64, high: f64, needed: String) -> Finding {
        let verdict = if self.low > low && self.high < high {
            Verdict::Holds
        } else if self.high < low || self.low > high {
            Verdict::Fails
        } else {
            Verdict::Unclear
        };
        let places = if self.median.abs() < 0.1 { 3 } else { 2 };
        let evidence = format!(
            "ratio {:.places$} (95% interval {:.places$} to {:.places$}), needs {needed}",
            self.median, self.low, self.high
        );
        Finding { verdict, evidence }
    }
}

impl Race {
    pub fn always(&self) -> Finding {
        self.finding(|corrupted| corrupted == self.wrong.len())
    }

    pub fn sometimes(&self) -> Finding {
        self.finding(|corrupted| corrupted > 0)
    }

    pub fn never(&self) -> Finding {
        self.finding(|corrupted| corrupted == 0)
    }

    fn finding(&self, expected: impl Fn(usize) -> bool) -> Finding {
        let (corrupted, trials) = (self.corrupted_trials(), self.wrong.len());
        Finding::exact(
            expected(corrupted),
            format!("{corrupted} of {trials} trials wrong"),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_whole_interval_decides() {
        let estimate = Estimate { median: 1.5, low: 1.2, high: 1.8 };
        assert_eq!(estimate.above(1.0).verdict, Verdict::Holds);
        assert_eq!(estimate.above(1.3).verdict, Verdict::Unclear);
        assert_eq!(estimate.above(2.0).verdict, Verdict::Fails);
        assert_eq!(estimate.below(2.0).verdict, Verdict::Holds);
        assert_eq!(estimate.below(1.0).verdict, Verdict::Fails);
        assert_eq!(estimate.between(1.0, 1.6).verdict, Verdict::Unclear);
        assert_eq!(
            estimate.above(1.0).and(estimate.below(1.0)).verdict,
            Verdict::Fails
        );
    }

    #[test]
    fn too_few_samples_decide_nothing() {
        assert_eq!(Estimate::of([9.0; 3]).above(1.0).verdict, Verdict::Unclear);
        assert_eq!(Estimate::of([9.0; 3]).below(1.0).verdict, Verdict::Unclear);
    }
}
