//! Which launches to measure. A patched kernel is ten or more times slower, and so is the rest of
//! its module. So only those that must be are measured at any cost, and others within a budget.

use crate::check::kernels::launch::Given;
use crate::check::kernels::observations::{MOST_SIGNATURES, Observations};
use crate::check::torch::switch;
use crate::shared::os;

/// The first so many launches of a kernel, and signatures, show whether it is regular.
const FIRST: usize = 4;
/// A kernel is measured for so many launches after a verdict has needed its footprint.
const AFTER_A_DOUBT: u64 = 64;
/// In nanoseconds: what there is to spend at first, and the most that can be saved up.
const ALLOWANCE: i64 = 100_000_000;
/// It grows by one part in this many of the time that passes.
const INCOME: u64 = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    No,
    /// If there is time to spend, and its module can be patched without a wait.
    IfCheap,
    Yes,
}

/// For the kernel's next launch, whatever its arguments.
pub fn of_kernel(seen: &Observations) -> Need {
    let is_in_doubt =
        seen.needed_at.is_some_and(|at| seen.launches < at + AFTER_A_DOUBT);
    let varies = seen.is_irregular || seen.is_indirect;
    match () {
        _ if is_in_doubt && varies => Need::Yes,
        _ if is_in_doubt
            || switch::is_on() && (varies || seen.launches < FIRST as u64) =>
        {
            Need::IfCheap
        }
        _ => Need::No,
    }
}

pub fn of_launch(given: &Given) -> Need {
    let seen = given.kernel.seen();
    let signatures = seen.by_signature.len();
    let is_new = signatures < MOST_SIGNATURES
        && !seen.by_signature.contains_key(&given.signature);
    let has_new_role = given
        .operands
        .iter()
        .any(|one| !one.may_be_leftover && seen.role(one).is_none());
    let own = match () {
        _ if !switch::is_on() && seen.lessons_from_operators > 0 => Need::No,
        _ if seen.measurements_begun == 0 => Need::Yes,
        _ if has_new_role && seen.measurements_begun == seen.measurements_ended => {
            Need::Yes
        }
        _ if !is_new || given.is_indexed() || !switch::is_on() => Need::No,
        _ if signatures < FIRST => Need::Yes,
        _ => Need::IfCheap,
    };
    own.max(of_kernel(&seen))
}

/// About how many nanoseconds a patch adds to a launch, from an H100.
pub fn cost(threads: usize) -> i64 {
    30_000 + (threads.min(1 << 40) / 2) as i64
}

pub struct Budget {
    left: i64,
    counted_at: u64,
}

impl Budget {
    pub fn new() -> Self {
        Self { left: ALLOWANCE, counted_at: os::now() }
    }

    pub fn spend(&mut self, nanoseconds: i64) {
        self.left = (self.left - nanoseconds).max(-ALLOWANCE);
    }

    pub fn allows(&mut self, need: Need) -> bool {
        if need == Need::IfCheap {
            let now = os::now();
            let earned = (now - std::mem::replace(&mut self.counted_at, now)) / INCOME;
            self.left = (self.left + earned as i64).min(ALLOWANCE);
        }
        need == Need::Yes || need == Need::IfCheap && self.left > 0
    }
}
