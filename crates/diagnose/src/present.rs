//! A diagnosis in words, and as the terminal shows it.

use super::evidence::{Copies, Things, rate};
use super::kernels::Kernel;
use super::phases::Phase;
use super::scenes::Whose;
use super::sites::Site;
use super::trace::function;
use super::{Diagnosis, Finding, NO_CAUSE, Shares, WORTH_FIXING};
use inflight_report::render::table::Table;
use inflight_report::render::{printable, terminal, units};
use std::iter::once;

/// The least share of its steps for which a GPU that is called busy has been working.
const BUSY: f64 = 0.85;
/// From this share of a step, its kernels are listed.
const MOSTLY_KERNELS: f64 = 0.7;

pub(crate) const CAVEAT: &str = "Savings are predictions, from replaying the trace without each fault. They do not \
    add up, since one fault can hide another. The profiler itself slows the host.";

pub(crate) fn time(us: f64) -> String {
    units::time(us * 1e3)
}

fn paragraph(text: &str, indent: &str) -> String {
    terminal::paragraph(text, indent, indent)
}

/// Without its namespaces and arguments, and cut to fit a row.
pub(crate) fn kernel_name(name: &str) -> String {
    const WIDTH: usize = 50;
    let parts = ["void ", "at::native::", "(anonymous namespace)::", "cutlass::"];
    let name = printable(
        &parts.iter().fold(name.to_owned(), |name, part| name.replace(part, "")),
    );
    match name.char_indices().nth(WIDTH) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name,
    }
}

impl Finding {
    /// For its bars in a timeline.
    pub(crate) fn label(&self) -> String {
        let place = self.sites.first().and_then(|site| site.place.as_ref());
        let source = place
            .and_then(|place| place.source.as_deref()?.split(" #").next())
            .map(str::trim);
        let short = source.filter(|source| source.len() <= 24).map(String::from);
        let words = || self.kind.map(|kind| kind.replace('_', " "));
        short
            .filter(|_| self.kind != Some("automatic_collection"))
            .or_else(words)
            .or(place.map(|place| format!("{}()", place.function)))
            .unwrap_or("work on the host".into())
    }
}

impl Site {
    pub(crate) fn brief(&self) -> String {
        let frame = self.inside.first().or(self.place.as_ref());
        frame.map_or(
            self.operator.clone().unwrap_or("an unknown line".into()),
            |frame| format!("{}:{}", frame.file, frame.line.unwrap_or(0)),
        )
    }

    /// The line, its source, the library's frames within it and then its callers.
    fn lines(&self, shows_share: bool) -> Vec<String> {
        let Some(place) = &self.place else { return Vec::new() };
        let whose = match self.whose {
            Whose::Launcher => "",
            Whose::GilHolder => ", on the thread that holds the GIL",
            Whose::AwaitedThread => ", on the thread that it waits for",
            Whose::LoaderWorker => ", in a worker",
            Whose::NextCall => ", which is the call after the pause",
        };
        let share = if shows_share {
            format!(" ({})", units::percent(self.share))
        } else {
            String::new()
        };
        let mut lines = vec![format!("{place}{whose}{share}")];
        lines.extend(place.source.iter().map(|source| format!("    {source}")));
        let inside = self
            .operator
            .iter()
            .cloned()
            .chain(self.inside.iter().map(ToString::to_string));
        lines.extend(inside.map(|name| format!("  inside {name}")));
        lines.extend(
            self.callers.iter().map(|caller| format!("  called from {caller}")),
        );
        lines
    }
}

pub(crate) fn site_lines(sites: &[Site]) -> Vec<String> {
    let own = sites.iter().filter(|site| site.whose != Whose::LoaderWorker).count();
    let mut lines = Vec::new();
    for (at, site) in sites.iter().enumerate() {
        let is_repeat =
            sites[..at].iter().any(|earlier| earlier.callers == site.callers);
        let site = Site {
            callers: if is_repeat { Vec::new() } else { site.callers.clone() },
            ..site.clone()
        };
        lines.extend(site.lines(own > 1 || site.share < 0.9));
    }
    lines
}

impl Diagnosis {
    pub(crate) fn each(&self) -> impl Iterator<Item = &Self> {
        once(self).chain(&self.other_devices)
    }

    pub(crate) fn is_fine(&self) -> bool {
        let Shares { kernels_us, device_copies_us, turnaround_us, .. } = self.step;
        self.cause == NO_CAUSE
            && kernels_us + device_copies_us + turnaround_us >= BUSY * self.step_us
    }

    pub(crate) fn heading(&self) -> String {
        let gpu = self
            .gpu
            .as_ref()
            .filter(|name| !name.is_empty())
            .map_or(String::new(), |name| format!(", {name}"));
        let steps = if self.steps == 1 {
            "1 step".into()
        } else {
            format!("{} steps", self.steps)
        };
        format!("GPU {}{gpu}: {steps}", self.device)
    }

    pub(crate) fn verdict(&self) -> String {
        let (step, fixed) = (time(self.step_us), time(self.fixed_step_us));
        let share = |us: f64| units::percent(us / self.step_us.max(f64::MIN_POSITIVE));
        let cause = self.findings.first().filter(|_| self.cause != NO_CAUSE);
        let mut verdict = match cause {
            Some(first) => format!(
                "{}. Fixing that would take a step from {step} to about {}.",
                first.title,
                time(self.step_us - first.saves_us)
            ),
            None if self.is_fine() => format!(
                "The GPU is kept busy, and no one fix would save 5% of a step. A step takes \
                 {step}, and kernels run for {} of it.",
                share(self.step.kernels_us)
            ),
            None => format!(
                "No one fix was found that would save 5% of a step, but kernels run for only {} \
                 of its {step}.",
                share(self.step.kernels_us)
            ),
        };
        let (traced, untraced) = cause
            .map_or((self.step_us, self.untraced_step_us), |cause| {
                (self.step_us - cause.saves_us, cause.untraced_step_us)
            });
        if untraced < 0.95 * traced {
            verdict += &format!(
                " With no profiler to slow the host, expect a step of about {}.",
                time(untraced)
            );
        }
        if cause.is_some() && self.untraced_step_us - untraced < WORTH_FIXING * untraced
        {
            verdict += " The profiler may be why this costs so much, so time the loop without \
                it, before the fix and after.";
        }
        let after_the_first =
            self.step_us - self.findings.first().map_or(0.0, |one| one.saves_us);
        if self.fixed_step_us < 0.95 * after_the_first {
            verdict += &format!(
                " All the fixes together would take the traced step to about {fixed}."
            );
        }
        if self.windows > 1 {
            verdict += &format!(
                " The steps are from {} windows of one process.",
                self.windows
            );
        }
        if self.worst_step_us > 1.25 * self.step_us {
            verdict += &format!(
                " Those are means: the longest step takes {}.",
                time(self.worst_step_us)
            );
        }
        if self.start_up_us > 0.0 {
            let first = match self.start_up_steps {
                0 => "it".into(),
                1 => "the first step".into(),
                count => format!("the first {count} steps"),
            };
            verdict += &format!(
                " Start-up is left out: {first} took {}.",
                time(self.start_up_us)
            );
        }
        if self.after_steps_us > 0.0 {
            verdict += &format!(
                " Other work follows the last step for {}, and is not judged.",
                time(self.after_steps_us)
            );
        }
        if self.step.unrecorded_us > 0.1 * self.step_us {
            verdict += &format!(
                " For {} of the step, queued work waits behind something that is not in the trace, such as \
                 earlier steps or another process.",
                share(self.step.unrecorded_us)
            );
        }
        if self.step.unexplained_idle_us > 0.1 * self.step_us {
            verdict += &format!(
                " For {} of the step the GPU is idle for some other reason, such as a slow host, \
                 or work that the profiler did not record.",
                share(self.step.unexplained_idle_us)
            );
        }
        if self.skipped_events > 0 {
            verdict += &format!(
                " Events that were not valid JSON were skipped: {}.",
                self.skipped_events
            );
        }
        if self.dropped_records > 0 {
            verdict += &format!(
                " CUPTI dropped {} records, so the GPU may look idle where it was not.",
                self.dropped_records
            );
        }
        verdict.extend(self.why_unsampled.iter().map(|why| format!(" The host was not sampled throughout ({why}), so a pause may be given to the call after it.")));
        verdict.extend(self.lacks.map(|lack| format!(" {lack}")));
        verdict
    }

    pub(crate) fn cost(&self, finding: &Finding) -> String {
        let phase = if self.phases.len() > 1 {
            format!(", mostly in {}", finding.phase.words())
        } else {
            String::new()
        };
        format!(
            "It costs {} a step ({}), or {} of the job's {}{phase}.",
            time(finding.saves_us),
            units::percent(finding.saves_us / self.step_us),
            time(1e6 * finding.saves_seconds),
            time(self.step_us * self.steps as f64)
        )
    }

    /// The words and the command that end every remedy which touches a wait.
    pub(crate) fn confirmation(&self) -> Option<(&str, &str)> {
        self.findings.iter().find_map(|one| {
            one.remedy.paragraphs().1.zip(one.remedy.confirm.as_deref())
        })
    }

    pub(crate) fn phases(&self) -> Option<Table> {
        let row = |one: &Phase| {
            vec![
                one.name.words().into(),
                units::count(one.count as f64),
                time(one.us),
                time(one.us / one.count.max(1) as f64),
                units::percent(one.idle_us / one.us.max(f64::MIN_POSITIVE)),
            ]
        };
        (self.phases.len() > 1).then(|| Table {
            head: ["Phase", "times", "in all", "each", "GPU idle"]
                .map(String::from)
                .into(),
            rows: self.phases.iter().map(row).collect(),
        })
    }

    /// Only where they are what is left to shorten.
    pub(crate) fn kernels(&self) -> Option<Table> {
        let row = |one: &Kernel| {
            vec![
                kernel_name(&one.name),
                units::count(one.launches.round().max(1.0)),
                time(one.us),
                units::percent(one.us / self.step_us),
            ]
        };
        (self.step.kernels_us >= MOSTLY_KERNELS * self.step_us
            && !self.kernels.is_empty())
        .then(|| Table {
            head: ["Kernel", "launches", "a step", "share"].map(String::from).into(),
            rows: self.kernels.iter().take(5).map(row).collect(),
        })
    }

    pub(crate) fn evidence(&self, finding: &Finding) -> String {
        let evidence = &finding.evidence;
        // What comes in only some steps is given for them all.
        let steps =
            if evidence.count.is_multiple_of(self.steps) { self.steps } else { 1 };
        let (each, whole) = (
            |total: f64| total / steps as f64,
            format!("The {} steps have", self.steps),
        );
        let (subject, count) = (
            if steps == self.steps { "A step has" } else { &whole },
            units::count(each(evidence.count as f64)),
        );
        let things = match evidence.things {
            Things::Copies => ["copy", "copies"],
            Things::Kernels => ["kernel", "kernels"],
            Things::Calls => ["call", "calls"],
            Things::Pauses => ["pause", "pauses"],
        }[usize::from(count != "1")];
        let mut words = format!(
            "{subject} {count} such {things}, lasting {} in all",
            time(each(evidence.us))
        );
        words.extend(
            evidence.bytes.map(|bytes| {
                format!(", for {}", units::size(each(bytes as f64).round()))
            }),
        );
        words.extend(
            evidence
                .bytes_per_second
                .map(|rate| format!(" at {}", units::bandwidth(rate))),
        );
        if evidence.things == Things::Copies
            && finding.saves_us * self.steps as f64 > 2.0 * evidence.us
        {
            words += ". Most of the cost is the time for which the GPU stands idle before and after";
        }
        words.extend(finding.part_of.map(|place| {
            format!(". All of this is among the copies of finding {}", place + 1)
        }));
        let has_place = finding.sites.iter().any(|site| site.place.is_some());
        let scopes =
            evidence.operator.iter().chain(&evidence.python).filter(|_| !has_place);
        words.extend(
            scopes.map(|name| format!(". The longest is in {}", function(name))),
        );
        words + "."
    }

    pub(crate) fn copies(&self) -> Table {
        let row = |one: &Copies| {
            vec![
                format!("{:?}, {:?}", one.direction, one.memory).to_lowercase(),
                units::count(one.count as f64),
                one.bytes.map_or("not given".into(), |bytes| units::size(bytes as f64)),
                time(one.us),
                rate(one.bytes, one.us).map_or(String::new(), units::bandwidth),
            ]
        };
        let head = ["All copies", "count", "bytes", "time", "rate"];
        Table {
            head: head.map(String::from).into(),
            rows: self.copies.iter().map(row).collect(),
        }
    }
}

/// Each file's name and diagnosis, the slowest first. It is empty for one alone.
pub fn comparison(all: &[(String, &Diagnosis)]) -> String {
    let [(slowest, _), _, ..] = all else { return String::new() };
    let row = |(name, one): &(String, &Diagnosis)| {
        vec![
            printable(name),
            time(one.step_us),
            time(one.own_step_us()),
            one.cause.into(),
        ]
    };
    let head =
        ["Trace", "step", "less communication", "cause"].map(String::from).into();
    let table = terminal::table(&Table { head, rows: all.iter().map(row).collect() });
    format!(
        "{table}\n{}\n",
        paragraph(&format!("The slowest is {slowest}. This is its diagnosis."), "")
    )
}

/// `book` is the address that links start with.
pub fn text(diagnosis: &Diagnosis, book: Option<&str>) -> String {
    let mut text = String::new();
    for one in diagnosis.each() {
        let shares = &one.figures.figures[0];
        text += &format!(
            "{}\n\n{}\n",
            printable(&one.heading()),
            paragraph(&one.verdict(), "")
        );
        text += &format!(
            "{}\n{}\n",
            shares.title,
            terminal::table(&Table::of_figure(&one.figures, shares))
        );
        text.extend(one.phases().map(|table| terminal::table(&table) + "\n"));
        let as_code = |line: &str| {
            format!("       {}", printable(line)).trim_end().to_owned() + "\n"
        };
        let places = |sites| {
            Some(String::from_iter(site_lines(sites).iter().map(|line| as_code(line))))
                .filter(|lines| !lines.is_empty())
                .map(|lines| format!("\n{lines}\n"))
        };
        for (rank, finding) in (1..).zip(&one.findings) {
            text += &format!("{rank}. {}\n", finding.title);
            text += &paragraph(
                &format!("{} {}", one.cost(finding), one.evidence(finding)),
                "   ",
            );
            text.extend(places(&finding.sites));
            let (words, _) = finding.remedy.paragraphs();
            text.extend(words.into_iter().enumerate().map(|(at, words)| {
                terminal::paragraph(
                    words,
                    if at == 0 { "   Fix: " } else { "   " },
                    "   ",
                )
            }));
            text.extend(
                finding.remedy.code.iter().flat_map(|code| code.lines()).map(as_code),
            );
            text.extend(book.map(|book| format!("   {book}{}\n", finding.chapter)));
            text += "\n";
        }
        if let Some((words, command)) = one.confirmation() {
            text += &format!("{}{}\n", paragraph(words, ""), as_code(command));
        }
        if let Some(table) = one.kernels() {
            text += &(terminal::table(&table) + "\n");
            for advice in &one.kernel_advice {
                text += &paragraph(&advice.remedy, "");
                text += &places(&advice.sites).unwrap_or("\n".into());
            }
        }
        text.extend(
            (!one.copies.is_empty()).then(|| terminal::table(&one.copies()) + "\n"),
        );
    }
    text + &paragraph(CAVEAT, "")
}
