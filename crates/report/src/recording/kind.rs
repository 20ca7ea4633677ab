//! Whose a result is, and what kind of run made it. These decide which result is shown.

use super::{Condition, Machine, Recording, State};

/// What a run of `lab --program` is filed under, since it is no result of `lab`.
pub const LAB_PROGRAM: &str = "lab_program";

impl Recording {
    /// The experiment that it is a result of.
    pub fn subject(&self) -> &str {
        let of_program = self.figures.iter().any(|figure| figure.id == "program");
        if self.example == "lab" && of_program { LAB_PROGRAM } else { &self.example }
    }

    pub fn spoilers(&self) -> impl Iterator<Item = &Condition> {
        self.conditions.iter().filter(|condition| condition.state == State::Spoils)
    }

    pub fn is_spoiled(&self) -> bool {
        self.spoilers().next().is_some()
    }

    /// A word for each way in which it is less than a full run, the worst first.
    pub(crate) fn shortcomings(&self) -> Vec<&'static str> {
        let shrunk = !self.workload.shrunk.is_empty();
        let all =
            [(self.is_spoiled(), "spoiled"), (self.quick, "quick"), (shrunk, "shrunk")];
        all.into_iter().filter_map(|(applies, word)| applies.then_some(word)).collect()
    }

    /// Of two results of one machine, the one of lower rank is the better.
    pub(crate) fn rank(&self) -> (bool, bool, usize) {
        (self.is_spoiled(), self.quick, self.workload.shrunk.len())
    }
}

impl Machine {
    /// Cores and memory are not compared, since they change with a container's limits.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let agree = |a: &Option<String>, b: &Option<String>| {
            a.is_none() || b.is_none() || a == b
        };
        match self.gpu.is_some() == other.gpu.is_some() {
            true => {
                self.gpu == other.gpu
                    && agree(&self.gpu_id, &other.gpu_id)
                    && agree(&self.gpu_address, &other.gpu_address)
                    && agree(&self.cpu, &other.cpu)
            }
            // One saw no GPU, so only the host can show that they are one machine.
            false => self.cpu == other.cpu && self.memory_bytes == other.memory_bytes,
        }
    }

    /// Its name, with whatever tells it from another of that name.
    pub(crate) fn full_name(&self) -> String {
        match &self.gpu_address {
            Some(address) => format!("{} at {address}", self.name()),
            None => self.name().into(),
        }
    }
}
