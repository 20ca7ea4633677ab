//! A diagnosis in words, and as the terminal shows it.

use super::evidence::{Copies, Things, rate};
use super::trace::function;
use super::{Diagnosis, Finding, NO_CAUSE, Shares, WORTH_FIXING};
use inflight_report::render::table::Table;
use inflight_report::render::{printable, terminal, units};
use std::iter::once;

/// The least share of its steps for which a GPU that is called busy has been working.
const BUSY: f64 = 0.85;

pub(crate) const CAVEAT: &str = "Savings are predictions, from replaying the trace without each fault. They do not \
    add up, since one fault can hide another. The profiler itself slows the host.";

fn time(us: f64) -> String {
    units::time(us * 1e3)
}

fn paragraph(text: &str, indent: &str) -> String {
    terminal::paragraph(text, indent, indent)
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
        let gpu = self.gpu.as_ref().map_or(String::new(), |name| format!(", {name}"));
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
        verdict.extend(self.lacks.map(|lack| format!(" {lack}")));
        verdict
    }

    pub(crate) fn headline(&self, rank: usize, finding: &Finding) -> String {
        let share = units::percent(finding.saves_us / self.step_us);
        format!(
            "{rank}. {}: {} a step ({share})",
            finding.title,
            time(finding.saves_us)
        )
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
        words.extend(
            evidence
                .operator
                .iter()
                .map(|name| format!(". The longest is in {}", function(name))),
        );
        words.extend(
            evidence
                .python
                .iter()
                .map(|frame| format!(". It is inside {}", function(frame))),
        );
        let at = if evidence.things == Things::Pauses {
            "The call that ends it is at"
        } else {
            "Most of it is at"
        };
        words.extend(evidence.line.iter().map(|line| format!(". {at} {line}")));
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
        for (rank, finding) in (1..).zip(&one.findings) {
            text += &format!("{}\n", one.headline(rank, finding));
            text += &paragraph(&one.evidence(finding), "   ");
            let (words, before_command) = finding.remedy.paragraphs();
            text.extend(words.into_iter().map(|words| paragraph(words, "   ")));
            let as_code = |line: &str| {
                format!("       {}", printable(line)).trim_end().to_owned() + "\n"
            };
            text.extend(
                finding.remedy.code.iter().flat_map(|code| code.lines()).map(as_code),
            );
            text.extend(book.map(|book| format!("   {book}{}\n", finding.chapter)));
            text.extend(before_command.map(|words| paragraph(words, "   ")));
            text.extend(finding.remedy.confirm.as_deref().map(as_code));
            text += "\n";
        }
        text.extend(
            (!one.copies.is_empty()).then(|| terminal::table(&one.copies()) + "\n"),
        );
    }
    text + &paragraph(CAVEAT, "")
}
