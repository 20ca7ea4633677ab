//! Results that are shown next to each other: the book's, and one or two machines'.

use crate::recording::folder::Recordings;
use crate::recording::{Figure, Machine, Recording};

/// The book's own recordings go by this name, and no others do.
pub const REFERENCE: &str = "Reference";

/// One machine's recordings, by example.
#[derive(Clone, Debug, Default)]
pub struct Results {
    pub name: String,
    pub recordings: Recordings,
    /// What is wrong with them as a whole, in sentences.
    pub troubles: Vec<String>,
}

/// One recording, and whose it is.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub name: &'a str,
    pub recording: &'a Recording,
    /// Whether it was measured by other code than the reference was.
    pub edited: bool,
}

impl Results {
    pub fn reference(recordings: Recordings) -> Self {
        Self { name: REFERENCE.into(), recordings, troubles: Vec::new() }
    }

    /// The machines of one folder. The first goes by `name`, and the others by a number too.
    pub fn of_machines(name: &str, machines: Vec<Recordings>) -> Vec<Self> {
        let named = |(number, recordings)| Self {
            name: if number == 1 { name.into() } else { format!("{name} {number}") },
            recordings,
            troubles: Vec::new(),
        };
        (1..).zip(machines).map(named).collect()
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
        self.recordings.values().max_by_key(rank).map(|recording| &recording.machine)
    }
}

/// The recordings of `example` in `all`, which begins with the reference.
pub fn sides<'a>(all: &'a [Results], example: &str) -> Vec<Side<'a>> {
    let reference = all.first().and_then(|first| first.recordings.get(example));
    let side = |results: &'a Results| {
        let recording = results.recordings.get(example)?;
        let edited = reference.is_some_and(|r| r.fingerprint != recording.fingerprint);
        Some(Side { name: &results.name, recording, edited })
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
        Self { name: REFERENCE, recording, edited: false }
    }

    /// A word for each reason not to compare it directly with the reference.
    pub fn marks(&self) -> Vec<&'static str> {
        let mut marks = self.recording.shortcomings();
        marks.extend(self.edited.then_some("edited"));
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
        text.extend(self.edited.then_some(" Edited: its code is not the reference's."));
        text
    }
}
