//! Results that are shown next to each other: the book's, and one or two machines'.

use crate::recording::folder::{MachineResults, Recordings};
use crate::recording::{Figure, Machine, Recording};

/// The book's own recordings go by this name, and no others do.
pub const REFERENCE: &str = "Reference";

/// As many as a figure can show beside the reference.
pub const MOST_DRAWN: usize = 4;

/// One machine's recordings, by example.
#[derive(Clone, Debug, Default)]
pub struct Results {
    pub name: String,
    pub recordings: Recordings,
    /// Runs that are newer than those, and less full.
    pub newer: Recordings,
    /// Files that may be among them, but cannot be read.
    pub damaged: Vec<String>,
    /// Whether there may be some that this visitor is not shown.
    pub is_withheld: bool,
    /// What is wrong with them as a whole, in sentences.
    pub troubles: Vec<String>,
}

/// One recording, and whose it is.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub name: &'a str,
    pub recording: &'a Recording,
    /// Whether it was measured by other code than the reference was: an edit, or another release.
    pub is_other_code: bool,
}

impl Results {
    pub fn reference(recordings: Recordings) -> Self {
        Self { name: REFERENCE.into(), recordings, ..Self::default() }
    }

    /// The machines of one folder. Where `name` gives two the same, the later ones get a number.
    pub fn of_machines(
        machines: Vec<MachineResults>,
        name: impl Fn(&MachineResults) -> String,
    ) -> Vec<Self> {
        let mut counts = std::collections::HashMap::new();
        Vec::from_iter(machines.into_iter().map(|machine| {
            let name = name(&machine);
            let number = *counts
                .entry(name.clone())
                .and_modify(|count| *count += 1)
                .or_insert(1);
            let MachineResults { best, newest: mut newer, damaged, .. } = machine;
            newer.retain(|subject, one| best.get(subject) != Some(one));
            let name = if number == 1 { name } else { format!("{name} {number}") };
            Self { name, recordings: best, newer, damaged, ..Self::default() }
        }))
    }

    /// What the verdict rests on: the newest run of each experiment, since the link last changed.
    pub fn newest(&self) -> Self {
        let mut recordings = self.recordings.clone();
        recordings.extend(self.newer.clone());
        let width = |machine: &Machine| machine.link.map(|link| link.width);
        let now = self.machine().and_then(width);
        recordings.retain(|_, one| {
            now.zip(width(&one.machine)).is_none_or(|(now, then)| now == then)
        });
        let (name, damaged, troubles) =
            (self.name.clone(), self.damaged.clone(), self.troubles.clone());
        Self { name, recordings, damaged, troubles, ..Self::default() }
    }

    /// Says which is which, if one folder's results are of several machines.
    pub fn told_apart(all: &[Self]) -> Option<String> {
        let each = all.iter().filter_map(|one| {
            Some(format!("{} is {}", one.name, one.machine()?.full_name()))
        });
        (all.len() > 1).then(|| {
            format!(
                "The folder holds results of several machines or GPUs: {}.",
                Vec::from_iter(each).join("; ")
            )
        })
    }

    /// "This machine, NVIDIA H200".
    pub fn title(&self) -> String {
        format!(
            "{}, {}",
            self.name,
            self.machine().map_or("with no results", Machine::name)
        )
    }

    /// As the latest example describes it, preferring one that had a GPU.
    pub fn machine(&self) -> Option<&Machine> {
        let rank = |recording: &&Recording| {
            let machine = &recording.machine;
            (machine.cuda.is_some(), machine.gpu.is_some(), recording.date.clone())
        };
        self.recordings
            .values()
            .chain(self.newer.values())
            .max_by_key(rank)
            .map(|recording| &recording.machine)
    }
}

/// The recordings of `example` in `all`, which begins with the reference.
pub fn sides<'a>(all: &'a [Results], example: &str) -> Vec<Side<'a>> {
    let reference = all.first().and_then(|first| first.recordings.get(example));
    let side = |results: &'a Results| {
        let recording = results.recordings.get(example)?;
        let is_other_code =
            reference.is_some_and(|r| r.fingerprint != recording.fingerprint);
        Some(Side { name: &results.name, recording, is_other_code })
    };
    all.iter().filter_map(side).collect()
}

/// The sides that have `figure`, each with its own description of it.
pub(super) fn showing<'a>(
    sides: &[Side<'a>],
    figure: &Figure,
) -> Vec<(Side<'a>, &'a Figure)> {
    let own = |side: &Side<'a>| {
        let mut figures = side.recording.figures.iter();
        Some((*side, figures.find(|f| f.id == figure.id && f.kind == figure.kind)?))
    };
    sides.iter().filter_map(own).collect()
}

impl<'a> Side<'a> {
    pub fn reference(recording: &'a Recording) -> Self {
        Self::alone(REFERENCE, recording)
    }

    /// With no reference to differ from.
    pub fn alone(name: &'a str, recording: &'a Recording) -> Self {
        Self { name, recording, is_other_code: false }
    }

    /// A word for each reason not to compare it directly with the reference.
    pub fn marks(&self) -> Vec<&'static str> {
        let mut marks = self.recording.shortcomings();
        marks.extend(self.is_other_code.then_some(if self.recording.edited {
            "edited"
        } else {
            "other release"
        }));
        marks
    }

    /// "Your machine (quick, edited)".
    pub fn tag(&self) -> String {
        match &self.marks()[..] {
            [] => self.name.into(),
            marks => format!("{} ({})", self.name, marks.join(", ")),
        }
    }

    /// Where it was measured, and anything unusual about the run.
    pub fn provenance(&self) -> String {
        let (machine, day) = (self.recording.machine.name(), self.recording.day());
        let place = match self.name {
            REFERENCE => format!("Recorded on {machine}."),
            name => format!("{name}: {machine}, {day}."),
        };
        place + &self.caveats()
    }

    /// A sentence for each of its marks, each after a space.
    pub(super) fn caveats(&self) -> String {
        let mut text = String::from_iter(self.recording.quick.then_some(" Quick run."));
        let cuts = &self.recording.workload.shrunk;
        text.extend(cuts.iter().map(|cut| format!(" Shrunk: {cut}.")));
        text.extend(
            self.recording
                .spoilers()
                .map(|one| format!(" Spoiled: {}.", one.found.replace('`', ""))),
        );
        text.extend(self.is_other_code.then_some(match self.recording.edited {
            true => " Edited: its code is not the reference's.",
            false => " Measured with another release's code than the reference.",
        }));
        text
    }
}
