//! One race, as `races.json` gives it.

use crate::advice::{self, Advice, Facts};
use crate::edits::Edit;
use crate::libraries::{Libraries, Library};
use crate::logs::Process;
use crate::provoke::Provoked;
use crate::side::Side;
use inflight_attach::Places;
use inflight_wire::log::{self, Aim, Doubt};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Race {
    #[serde(flatten)]
    pub facts: Facts,
    #[serde(flatten, skip_deserializing)]
    pub advice: Advice,
    /// Why it is only possible.
    pub doubt: Option<String>,
    pub count: u64,
    pub processes: Vec<u32>,
    pub test: Option<String>,
    pub address: String,
    pub bytes: Option<u64>,
    pub first: Side,
    pub second: Side,
    /// The one that both sides lie in.
    pub library: Option<Library>,
    #[serde(default)]
    pub edits: Vec<Edit>,
    pub provoked: Option<Provoked>,
    /// The first few of the others with the same cause, and how many there are.
    #[serde(default)]
    pub related: Vec<Race>,
    #[serde(default)]
    pub related_count: usize,
    #[serde(skip)]
    pub aims: Vec<Aim>,
    /// Whether a wait for all of the first side's stream is no wider than it need be.
    #[serde(skip)]
    pub needs_whole_stream: bool,
    /// The interpreter that ran it.
    #[serde(skip)]
    pub program: String,
}

fn reason(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::NoSanitizer => {
            "A kernel was given this buffer, and its bytes could not be measured, because NVIDIA's Sanitizer API is missing, refuses this GPU, or was turned off by --cupti. Install it with `pip install nvidia-cuda-sanitizer-api`, or `nvidia-cuda-sanitizer-api-cu12` for CUDA 12."
        }
        Doubt::Unfinished => {
            "A kernel was given this buffer, and the process ended before that kernel's bytes were read back. Make the program wait for the GPU before it ends."
        }
        Doubt::Unmeasured => {
            "A kernel was given this buffer, and that launch was not measured, so it is not known which bytes it used. It is measured again once it has been in doubt, and when a program starts, so a shorter run may decide it. For a graph, try a run without it."
        }
        Doubt::TensorMap => {
            "A kernel was given this buffer, and may use it through a tensor map (TMA). No patch sees which bytes that reads or writes."
        }
        Doubt::TooFine => {
            "Both sides use parts of this buffer that lie too close together to tell apart."
        }
        Doubt::SharedPart => {
            "Two processes use parts of this buffer, and it is not known whether those overlap."
        }
        Doubt::NoMessage => {
            "(1) had ended in this run, but its process sent no message and recorded no shared event that the other then waited for. If they signal through memory that one of them polls, they are ordered."
        }
    }
}

impl Race {
    /// Each side's process is given, and they are mostly the same.
    pub(crate) fn new(
        race: &log::Race,
        count: u64,
        owners: [&Process; 2],
        places: &mut Places,
        libraries: &mut Libraries,
    ) -> Self {
        let (first, second) = (
            Side::new(&race.first, owners[0], places),
            Side::new(&race.second, owners[1], places),
        );
        let facts = advice::facts(race, [&first, &second], owners);
        let mut processes = Vec::from(owners.map(|process| process.id));
        processes.dedup();
        let mut new = Self {
            advice: Advice::default(),
            facts,
            doubt: race.doubt.map(|doubt| reason(doubt).into()),
            count,
            processes,
            test: Some(race.test.clone()).filter(|test| !test.is_empty()),
            address: format!("{:#x}", race.address),
            bytes: Some(race.bytes as u64).filter(|&bytes| bytes > 1),
            library: libraries.of([&first, &second]),
            first,
            second,
            edits: Vec::new(),
            provoked: None,
            related: Vec::new(),
            related_count: 0,
            aims: vec![race.aim.clone()],
            needs_whole_stream: race.is_last_of_stream,
            program: owners[0].program.clone(),
        };
        new.advise();
        new
    }

    pub fn advise(&mut self) {
        self.advice = advice::of(self);
        self.related.iter_mut().for_each(Self::advise);
    }

    pub fn sides(&self) -> [&Side; 2] {
        [&self.first, &self.second]
    }
}

/// For pairs that would race but for a wait: each with its advice and its edits.
pub fn explained(pairs: &[(&log::Race, &Process)], places: &mut Places) -> Vec<Race> {
    let mut libraries = Libraries::default();
    let mut all = Vec::from_iter(pairs.iter().map(|&(pair, process)| {
        Race::new(pair, 1, [process; 2], places, &mut libraries)
    }));
    crate::edits::suggest(&mut all, places);
    all
}
